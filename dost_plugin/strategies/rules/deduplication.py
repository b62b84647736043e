"""Of calls with the same tool and arguments, only the latest result stays."""

from collections.abc import Iterator

from dost_plugin.conversation import Call
from dost_plugin.edits import Replace
from dost_plugin.hookspecs import hookimpl
from dost_plugin.reading.output import says_unchanged
from dost_plugin.request import Request
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.strategy import Strategy
from dost_plugin.tokens import count

# Such calls are alike, yet each returns what no other does.
_STREAMS = ("write_stdin", "pty_read", "bashoutput", "taskoutput", "wait", "wait_agent")


class Deduplication(Strategy):
    class Settings(StrategySettings):
        """Of calls with the same tool and arguments, only the latest result stays."""

    name = "deduplication"

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Replace]:
        view = request.view
        good: set[str] = set()
        failing: set[str] = set()
        for call in reversed([call for step in view.steps for call in step.calls]):
            if call.result is None or not view.intact(call.result.at) or call.tool.lower() in _STREAMS:
                continue
            failed = request.failed(call)
            if call.signature in good or (failed and call.signature in failing):
                yield from self._supersede(request, call, failed)
            elif failed:
                failing.add(call.signature)
            elif view.replacement(call.result.at) or not says_unchanged(call):
                good.add(call.signature)

    def _supersede(self, request: Request, call: Call, failed: bool) -> Iterator[Replace]:
        assert call.result
        hint = request.recall_hint(request.history[call.step])
        note = f"[DOST: {'failed, and ' * failed}superseded by the same call later.{hint}]"
        if request.view.size(call.result) > count(note):
            yield Replace(call.result.at, note, reason="the same call was made again")
