"""Threads for the engine, whose calls block."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_TURN_SECONDS = 0.25


class Workers:
    """Runs calls one at a time, except that a slow one does not keep the next waiting.

    Many at once finish no sooner under Python's global lock, and starve whichever holds the store.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="dost")
        self._background = ThreadPoolExecutor(max_workers=1, thread_name_prefix="dost-later")

    async def run(self, work: Callable[[], T]) -> T:
        async with self._turn:
            running = asyncio.wrap_future(self._threads.submit(work))
            await asyncio.wait([running], timeout=_TURN_SECONDS)
        return await running

    def later(self, work: Callable[[], None]) -> None:
        """For work that no request waits for."""
        self._background.submit(work)

    def finish(self) -> None:
        self._threads.shutdown()
        self._background.shutdown()
