"""pi."""

from dost_plugin.reading.forms import Form, Markup, Voice

MARKUP = Markup(
    messages=[
        Form(Voice.LASTING, r'<skill name="([^"\n]*)".*</skill>', subject=r"skill \1"),
        Form(
            Voice.LASTING,
            r"The conversation history before this point was compacted.*</summary>",
            subject="summary",
        ),
        Form(Voice.REPORT, r"The following is a summary of a branch.*</summary>"),
        Form(Voice.OUTPUT, r"Ran `[^\n]*`\n(?:```\n.*\n```|\(no output\))(?:\n\nCommand exited[^\n]*)?\Z"),
    ],
    exit_codes=[r"(?m)^Command exited with code (?P<code>-?\d{1,10})\s*\Z"],
    silences=[r"\(no output\)"],
    changes=[r"Successfully (?:replaced|wrote) "],
)
