"""SWE-agent and mini-swe-agent."""

from dost_plugin.reading.forms import Form, Markup, Voice

MARKUP = Markup(
    messages=[Form(Voice.OUTPUT, r"(?:<returncode>|OBSERVATION:).*")],
    wrappers=[
        r"<returncode>-?\d+</returncode>\n<output>\n?",
        r"OBSERVATION:\s*(?:Here's the result of running `cat -n` on .*\n)?",
    ],
    closers=[r"\n?</output>\Z"],
    silences=[r"Your command ran successfully and did not produce any output\."],
    exit_codes=[r'\A(?:<returncode>|\{\s*"returncode": ?)(?P<code>-?\d{1,10})'],
)
