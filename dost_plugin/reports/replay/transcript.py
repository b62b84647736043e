"""A recorded session, as the list of requests that its host sent. Every host's reader produces this."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.providers.formats import Api
from dost_plugin.providers.usage import Usage

UNTIMED_GAP = 5.0
"""The seconds assumed between messages that carry no time. It is short enough to keep a cache warm."""
_LATEST_SECONDS = 1e11  # the year 5138; as milliseconds it is 1973
INTERRUPTED = "[The call was interrupted]"
"""The result of a call that a transcript leaves unanswered."""


@dataclass
class RecordedRequest:
    body: Json
    api: Api
    time: float
    agent: str = ""
    """The subagent that sent it; empty for the main conversation."""
    reserved: int = 0
    """Tokens that were sent too, but that DOST's adapter keeps from the engine, such as aider's files."""
    usage: Usage | None = None
    """What the provider counted, or None if that was not recorded."""
    written_long: int = 0
    """The part of `usage.written` that went into the one-hour cache."""
    reply: str = ""
    """What the model said, apart from its calls. No later request holds a final answer."""


@dataclass
class Transcript:
    host: str
    title: str = ""
    requests: list[RecordedRequest] = field(default_factory=list)
    side_requests: int = 0
    """The requests for titles, commit messages and the host's compactions. They cost the same with DOST."""
    side_usage: list[tuple[str, Usage]] = field(default_factory=list)
    """The model and usage of each side request whose usage was recorded."""
    failed_calls: set[str] = field(default_factory=set)
    """The ids of calls that the host knew to have failed, where the request itself does not say so."""
    window: int | None = None
    complete: bool = False
    """Whether the bodies hold the host's system prompt and tool schemas, as captured requests do."""
    runs_tools: bool = True
    """Whether the host could run DOST's own tools."""
    attachment_tokens: int = 0
    """What the host would add to every request once DOST's tools were attached, beyond their schemas."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The records that the reader passed over, by kind."""
    session: str = ""
    """The host's id for the session, by which DOST's store would know it."""

    def add_side_request(self, model: str = "", usage: Usage | None = None) -> None:
        self.side_requests += 1
        if usage:
            self.side_usage.append((model, usage))

    @property
    def has_usage(self) -> bool:
        return any(request.usage for request in self.requests)

    @contextmanager
    def skipping_malformed(self) -> Iterator[None]:
        """Skip a record that lacks the expected shape, so that the rest of the file is still read."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            self.skipped["malformed record"] += 1


def parse_time(stamp: str | float | None, previous: float) -> float:
    """Read a time in ISO 8601, or in Unix seconds or milliseconds. With none, follow `previous` closely."""
    if not stamp:
        return previous + UNTIMED_GAP
    if isinstance(stamp, str):
        return datetime.fromisoformat(stamp).timestamp()
    return stamp / 1000 if stamp > _LATEST_SECONDS else float(stamp)


class NoSessionError(DostError):
    """The file is sound, but holds nothing to replay."""
