"""OpenHands."""

from dost_plugin.reading.forms import Markup

MARKUP = Markup(
    wrappers=[r"Here's the result of running `cat -n` on .*\n"],
    closers=[
        r"(?:\n?\[(?:The command completed|Current working|Python interpreter|Command finished).*\])+\Z"
    ],
    exit_codes=[r"\[Command finished with exit code (?P<code>-?\d{1,10})\]\s*\Z"],
    folder_listings=[r"(?:OBSERVATION:\s*)?Here's the files and directories"],
    changes=[r"File created successfully|The file .{1,1000} has been edited"],
    inert_tools=["think", "task_tracker"],
)
