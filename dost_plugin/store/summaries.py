"""Rolling summaries, which are written in the background and kept in the store."""

import threading
from collections.abc import Callable, Sequence

from dost_plugin.core.conversation import Step
from dost_plugin.core.errors import StoreError
from dost_plugin.core.services import Summary
from dost_plugin.providers.models import profile
from dost_plugin.providers.summariser import summarise
from dost_plugin.settings.schema import ModelSettings
from dost_plugin.store.conversation import is_blanked
from dost_plugin.store.journal import Journal


class Summaries:
    """The `SummaryService` of one session. It writes one summary at a time."""

    complete = staticmethod(summarise)

    def __init__(self, journal: Journal, notify: Callable[[str], None]) -> None:
        self._journal = journal
        self._notify = notify
        self._writer: threading.Thread | None = None
        self._started = ""

    def of(self, history: Sequence[Step]) -> list[Summary]:
        try:
            stored = self._journal.summaries()
        except StoreError:
            # The backstop must be able to write a digest during an outage too.
            return []
        summaries = [summary for key, summary in stored.items() if _is_about(history, key, summary)]
        return sorted(summaries, key=lambda summary: summary.last)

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
                self._journal.save_summary(key, write(self._journal.clock()))
            except Exception as error:  # Nothing else would report an error on this thread.
                self._notify(f"The summary was lost: {error} The digest serves without it.")

        self._writer = threading.Thread(target=run, name="dost-summary", daemon=True)
        self._writer.start()


def _is_about(history: Sequence[Step], key: str, summary: Summary) -> bool:
    """Whether the summary was written from these steps, and not from a run that got other results."""
    if summary.last >= len(history) or history[summary.last].key != key:
        return False
    pairs = zip(history, summary.contents, strict=False)
    return all(step.content.startswith(content) or is_blanked(step) for step, content in pairs)
