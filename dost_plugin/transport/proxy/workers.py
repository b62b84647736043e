"""Threads for the engine, whose calls block."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dost_plugin.core import pacing

T = TypeVar("T")

_TURN_SECONDS, _LONGEST_TURN = 0.02, 0.25
_PATIENCE = 3
"""A slow call pauses for others at most this many times as long as it has worked."""
_HANDOVER_SECONDS = 0.00005
"""How long a slow call may keep the global lock from a thread that wants it. Python's own is 5 ms, which a
quick request would wait for after each of its many reads and writes."""


class Workers:
    """Runs calls one at a time. One that outlasts its turn goes on behind the others, and pauses for them.

    Many at once finish no sooner under Python's global lock, and starve whichever holds the store.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._between_turns = threading.Event()
        self._slow: set[object] = set()
        self._usual_handover = sys.getswitchinterval()
        self._threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="dost")
        self._background = ThreadPoolExecutor(max_workers=1, thread_name_prefix="dost-later")

    async def run(self, work: Callable[[], T]) -> T:
        async with self._turn:
            self._between_turns.clear()
            running = asyncio.wrap_future(self._threads.submit(self._pausing, work))
            try:
                await asyncio.wait(
                    [running], timeout=min(_LONGEST_TURN, _TURN_SECONDS * (1 + len(self._slow)))
                )
            finally:
                if not running.done():
                    self._slow.add(work)
                    self._set_handover()
                    running.add_done_callback(lambda _: self._ended(work))
                self._between_turns.set()
        return await asyncio.shield(running)  # a thread goes on, though its client has left

    def later(self, work: Callable[[], None]) -> None:
        """For work that no request waits for."""
        self._background.submit(work)

    def finish(self) -> None:
        self._threads.shutdown()
        self._background.shutdown()
        sys.setswitchinterval(self._usual_handover)

    def _pausing(self, work: Callable[[], T]) -> T:
        started, paused = time.thread_time(), 0.0

        def pause() -> None:
            nonlocal paused
            if work in self._slow and not self._between_turns.is_set():
                since = time.monotonic()
                self._between_turns.wait(max(0, _PATIENCE * (time.thread_time() - started) - paused))
                paused += time.monotonic() - since

        pacing.pause.set(pause)
        return work()

    def _ended(self, work: object) -> None:
        self._slow.discard(work)
        self._set_handover()

    def _set_handover(self) -> None:
        """Each waiting thread wakes this often, so with many the usual time is the better one."""
        usual, slow = self._usual_handover, len(self._slow)
        sys.setswitchinterval(min(usual, _HANDOVER_SECONDS * slow**2) if slow else usual)
