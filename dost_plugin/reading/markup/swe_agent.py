"""SWE-agent and mini-swe-agent."""

from dost_plugin.reading.markup import Markup, Speaker, TextPattern

MARKUP = Markup(
    messages=[TextPattern(Speaker.COMMAND, r"(?:<returncode>|OBSERVATION:).*")],
    output_prefixes=[
        r"<returncode>-?\d+</returncode>\n<output>\n?",
        r"OBSERVATION:\s*(?:Here's the result of running `cat -n` on .*\n)?",
    ],
    output_suffixes=[r"\n?</output>\Z"],
    empty_outputs=[r"Your command ran successfully and did not produce any output\."],
    exit_codes=[r'\A(?:<returncode>|\{\s*"returncode": ?)(?P<code>-?\d{1,10})'],
)
