"""Rolling summaries, written in the background and kept in the store. Handed to strategies."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from dost_plugin.conversation import Step
from dost_plugin.summariser import summarise


@dataclass(frozen=True)
class Summary:
    last: int
    """The index of the last step that it covers."""
    text: str
    """Empty where the model failed."""
    time: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In dollars, where the model's prices are known."""
    inherited: bool = False


class Shelf(Protocol):
    @property
    def clock(self) -> Callable[[], float]: ...

    def summaries(self) -> dict[str, Summary]: ...

    def save_summary(self, key: str, summary: Summary) -> None: ...


class Summaries:
    """One session's. At most one is being written at a time."""

    complete = staticmethod(summarise)
    """Calls the model and blocks, so it belongs inside `write`."""

    def __init__(self, shelf: Shelf, notify: Callable[[str], None]) -> None:
        self._shelf = shelf
        self._notify = notify
        self._writer: threading.Thread | None = None
        self._started = ""

    def of(self, history: Sequence[Step]) -> list[Summary]:
        """Every attempt at this history, oldest first."""
        stored = self._shelf.summaries().items()
        mine = (s for key, s in stored if s.last < len(history) and history[s.last].key == key)
        return sorted(mine, key=lambda summary: summary.last)

    def latest(self, history: Sequence[Step]) -> Summary | None:
        """Of the attempts that succeeded."""
        return next((summary for summary in reversed(self.of(history)) if summary.text), None)

    def wait(self) -> None:
        if self._writer:
            self._writer.join()

    def start(self, key: str, write: Callable[[float], Summary]) -> None:
        """Calls `write` with the time, off the request path, and stores its summary under the step's key."""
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
