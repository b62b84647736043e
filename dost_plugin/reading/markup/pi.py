"""pi."""

from dost_plugin.reading.markup import Markup, Speaker, TextPattern

MARKUP = Markup(
    messages=[
        TextPattern(Speaker.HOST_RULE, r'<skill name="([^"\n]*)".*</skill>', subject=r"skill \1"),
        TextPattern(
            Speaker.HOST_RULE,
            r"The conversation history before this point was compacted.*</summary>",
            subject="summary",
        ),
        TextPattern(Speaker.OTHER_AGENT, r"The following is a summary of a branch.*</summary>"),
        TextPattern(
            Speaker.COMMAND, r"Ran `[^\n]*`\n(?:```\n.*\n```|\(no output\))(?:\n\nCommand exited[^\n]*)?\Z"
        ),
    ],
    exit_codes=[r"(?m)^Command exited with code (?P<code>-?\d{1,10})\s*\Z"],
    empty_outputs=[r"\(no output\)"],
    edit_confirmations=[r"Successfully (?:replaced|wrote) "],
)
