"""aider, whose model has no tools: it edits in its replies, and hears of the outcome in the user's role."""

from dost_plugin.reading.markup import Markup, Speaker, TextPattern

_REJECTED = r"# \d+ SEARCH/REPLACE blocks? failed[^\n]*|UnifiedDiff(?:NoMatch|NotUnique)[^\n]*"
_ACCEPTED = r"I committed the changes with git hash |I updated the files\.\Z"
_OUTPUT = (
    r"I ran this command:\n\n[^\n]*\n\nAnd got this output:|Output from [^\n]*(?<!:)\n"
    r"|# Fix any errors below|## Running: "
    r"|I have \*added these files to the chat\*|Here are summaries of some files present in my git"
)

MARKUP = Markup(
    messages=[
        # The rest of a rejection quotes the file as it soon no longer is.
        TextPattern(Speaker.HOST_NOTICE, rf"({_REJECTED}).*", r"\1", without_tools=True),
        TextPattern(
            Speaker.HOST_NOTICE,
            rf"(?:{_ACCEPTED}|I didn't see any properly formatted edits).*",
            without_tools=True,
        ),
        TextPattern(Speaker.COMMAND, rf"(?:{_OUTPUT}).*", without_tools=True),
    ],
    accepted_edits=[_ACCEPTED],
)
