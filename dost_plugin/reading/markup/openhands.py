"""OpenHands."""

from dost_plugin.reading.markup import Markup

MARKUP = Markup(
    output_prefixes=[r"Here's the result of running `cat -n` on .*\n"],
    output_suffixes=[
        r"(?:\n?\[(?:The command completed|Current working|Python interpreter|Command finished).*\])+\Z"
    ],
    exit_codes=[r"\[Command finished with exit code (?P<code>-?\d{1,10})\]\s*\Z"],
    folder_listings=[r"(?:OBSERVATION:\s*)?Here's the files and directories"],
    edit_confirmations=[r"File created successfully|The file .{1,1000} has been edited"],
    conversation_tools=["think", "task_tracker"],
)
