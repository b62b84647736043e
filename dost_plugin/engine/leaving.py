"""What goes out when DOST is switched off in a session that it has changed."""

from collections.abc import Callable

from dost_plugin.core.conversation import Json
from dost_plugin.providers.formats.parsing import Body, parse_steps
from dost_plugin.providers.formats.rendering import without_thinking
from dost_plugin.store.journal import Journal


def let_go(body: Body, journal: Callable[[], Journal]) -> Json:
    """The request as it came, less the thinking that was signed against views: that would be refused."""
    format = body.format
    if not (format.binds_thinking(body.json) and any(map(format.signed_thinking, body.messages))):
        return dict(body.json)
    history, _ = parse_steps(body, (), measure=len)
    rows = journal().get(("records", step.key) for step in history)
    served = [step.index for step in history if ("records", step.key) in rows]
    # The step after the last view holds its reply. Later ones were signed against what goes out here.
    signed = history[: served[-1] + 2] if served else []
    return without_thinking(body, sum(len(step.messages) for step in signed))
