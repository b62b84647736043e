"""Questions that a host asks its provider only while it has no base URL, and that DOST asks in its place."""

import hashlib
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

_Answer = TypeVar("_Answer")
_LIFETIME_SECONDS = 3600


class Lookups(Generic[_Answer]):
    """Keeps each answer in memory for an hour. A question that raises is asked again."""

    def __init__(self) -> None:
        self._answers: dict[bytes, tuple[float, _Answer]] = {}

    async def get(self, key: object, ask: Callable[[], Awaitable[_Answer]]) -> _Answer:
        digest = hashlib.sha256(ascii(key).encode()).digest()  # the key holds a credential
        now = time.time()
        self._answers = {known: kept for known, kept in self._answers.items() if kept[0] > now}
        if digest in self._answers:
            return self._answers[digest][1]
        answer = await ask()
        self._answers[digest] = (now + _LIFETIME_SECONDS, answer)
        return answer


def only_headers(headers: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}
