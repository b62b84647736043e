"""Keeps the facts that the user has pinned in view."""

from collections.abc import Iterator

from dost_plugin.core.conversation import fingerprint
from dost_plugin.core.edits import Edit, Note, Withdraw
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.reasons import RewriteReason
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.settings.schema import StrategySettings

PROJECT_PINS = "pins"
"""The key under which a project keeps the pins that apply to all its sessions."""


class Pins(Strategy):
    class Settings(StrategySettings):
        """Keeps the facts given to `dost pin` in view."""

    name = "pins"
    stage = Stage.FOLLOW

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Edit]:
        pins = [*(request.project.get(PROJECT_PINS) or ()), *request.controls.pins]
        wanted = {fingerprint(text): text for text in pins}
        for note in request.view.notes(self.name):
            if wanted.pop(note.topic, None) is None:
                yield Withdraw(note, urgent=True, reason=RewriteReason.PIN_REMOVED)
        # A pin goes on the earliest step that is not cached. After a fold that is the first step, which no
        # later fold reaches.
        step = (request.fresh or request.history[-1:])[0]
        for topic, text in wanted.items():
            note_text = f"[DOST: the user has pinned this] {text}"
            yield Note(
                step.index, note_text, topic=topic, urgent=True, movable=True, reason=RewriteReason.PIN_ADDED
            )
