"""Rolling summaries, written in the background and kept in the store. Handed to strategies."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from dost_plugin.core.conversation import Step
from dost_plugin.core.services import Summary
from dost_plugin.providers.models import profile
from dost_plugin.providers.summariser import summarise
from dost_plugin.settings.schema import ModelSettings
from dost_plugin.store.thread import is_blanked


class Shelf(Protocol):
    @property
    def clock(self) -> Callable[[], float]: ...

    def summaries(self) -> dict[str, Summary]: ...

    def save_summary(self, key: str, summary: Summary) -> None: ...


class Summaries:
    """The `SummaryService` of one session. At most one is being written at a time."""

    complete = staticmethod(summarise)

    def __init__(self, shelf: Shelf, notify: Callable[[str], None]) -> None:
        self._shelf = shelf
        self._notify = notify
        self._writer: threading.Thread | None = None
        self._started = ""

    def of(self, history: Sequence[Step]) -> list[Summary]:
        stored = self._shelf.summaries().items()
        mine = (s for key, s in stored if s.last < len(history) and history[s.last].key == key)
        return sorted(
            (summary for summary in mine if _holds(summary, history)), key=lambda summary: summary.last
        )

    def latest(self, history: Sequence[Step]) -> Summary | None:
        return next((summary for summary in reversed(self.of(history)) if summary.text), None)

    def window(self, model: str) -> int:
        return profile(model, ModelSettings()).window

    def wait(self) -> None:
        if self._writer:
            self._writer.join()

    def start(self, key: str, write: Callable[[float], Summary]) -> None:
        if key == self._started or (self._writer and self._writer.is_alive()):
            return
        self._started = key

        def run() -> None:
            try:
                self._shelf.save_summary(key, write(self._shelf.clock()))
            except Exception as error:  # nothing above this thread would report it
                self._notify(f"The summary was lost: {error} The digest serves without it.")

        self._writer = threading.Thread(target=run, name="dost-summary", daemon=True)
        self._writer.start()


def _holds(summary: Summary, history: Sequence[Step]) -> bool:
    pairs = zip(history, summary.contents, strict=False)
    return all(step.content.startswith(content) or is_blanked(step) for step, content in pairs)
