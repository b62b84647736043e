"""What the engine does for a strategy that needs more than the conversation. A `Request` holds each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from dost_plugin.core.conversation import Step


@dataclass(frozen=True)
class Summary:
    """One attempt by the summary model."""

    last: int
    """The index of the last step that it covers."""
    text: str
    """The summary, or "" if the model failed."""
    time: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """What the call cost in dollars, if the model's prices are known."""
    inherited: bool = False
    contents: tuple[str, ...] = ()
    """The start of each step's `content`, since two runs can have the same calls and other results."""


@dataclass(frozen=True)
class Completion:
    """A model's answer."""

    text: str
    complete: bool
    """False when the model was stopped, as at its output cap."""
    input_tokens: int
    output_tokens: int
    cost: float | None
    """What the call cost in dollars, if the model's prices are known."""


class SummaryService(Protocol):
    """One session's summaries, written in the background and kept in the store."""

    def of(self, history: Sequence[Step]) -> list[Summary]:
        """Returns every attempt to summarise a start of this history, oldest first."""

    def latest(self, history: Sequence[Step]) -> Summary | None:
        """Returns the latest attempt that succeeded."""

    def start(self, key: str, write: Callable[[float], Summary]) -> None:
        """Calls `write` with the time, on another thread, and stores its summary under the step's key."""

    def window(self, model: str) -> int:
        """Returns a model's context window, in tokens."""

    def complete(
        self,
        model: str,
        instructions: str,
        text: str,
        *,
        api_base: str | None,
        max_tokens: int,
        timeout: float,
        example: tuple[str, str] | None = None,
    ) -> Completion:
        """Calls a model and blocks, so it belongs inside `write`. `example` is a request and its reply."""


class EncoderService(Protocol):
    """Embedding models, loaded in the background."""

    home: Path
    """The folder in which vectors may be cached."""
    patient: bool
    """Whether the caller has chosen to wait for models, as a replay does."""

    def get(self, name: str | None) -> Any:
        """Returns the encoder with this hub id or folder, or None until it is ready. It never blocks."""


class ProjectService(Protocol):
    """What the sessions of one project share. Nothing in it crosses projects or tenants."""

    def get(self, key: str) -> Any:
        """Returns the JSON kept under a key, or None. Start the key with your strategy's name."""

    def put(self, key: str, value: Any) -> None:
        """Keeps a little JSON for the project's other sessions, and later ones."""

    def earlier(self) -> Iterator[tuple[str, Sequence[Step]]]:
        """Yields the id and the steps of each of the project's other sessions, the latest first.

        For a conversation that nobody has named, it yields nothing.
        """

    def step_times(self, session: str | None = None) -> dict[int, float]:
        """By step number, the Unix time at which each step of a session was first sent. None is this one."""

    def now(self) -> float:
        """The Unix time, on the clock that `step_times` uses."""
