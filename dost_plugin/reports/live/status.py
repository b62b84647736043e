"""A session in one line, for a host's status line."""

from dost_plugin.reports.wording import counted, tokens
from dost_plugin.store.journal import Journal


def status_line(journal: Journal) -> str:
    """Such as "DOST: sent 41K of 180K tokens (77% less), 2 pins". It reads only a few rows."""
    controls, record = journal.controls(), journal.record()
    if controls.off:
        return "DOST: off for this session"
    if record is None:
        sent = "ready"
    elif record.held_out:
        sent = "this session is held out, and goes unpruned"
    elif (saved := 1 - record.figures.tokens / max(record.figures.raw_tokens, 1)) < 0.01:
        sent = f"sent {tokens(record.figures.tokens)} tokens, nothing saved yet"
    else:
        sizes = f"{tokens(record.figures.tokens)} of {tokens(record.figures.raw_tokens)}"
        sent = f"sent {sizes} tokens ({saved:.0%} less)"
    return f"DOST: {sent}" + (f", {counted(len(controls.pins), 'pin')}" if controls.pins else "")
