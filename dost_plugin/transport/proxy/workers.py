"""The threads on which the proxy calls the engine, whose methods block.

Under Python's global lock, many calls at once finish no sooner, and they starve whichever holds the
store. So calls run one at a time. Each gets a time slice. A call that outlasts its slice, such as the
first request of a very long session, counts as slow: the next call starts beside it, and the slow one
pauses whenever another call is within its slice. The engine marks where it can pause with `pacing`.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dost_plugin.core import pacing

T = TypeVar("T")

_SLICE_SECONDS = 0.02
_LONGEST_SLICE_SECONDS = 0.25
_MOST_PAUSE_RATIO = 3
"""A slow call pauses for others at most this many times as long as it has worked."""
_SWITCH_SECONDS = 0.00005
"""How long a slow call may keep the global lock from a thread that wants it.

Python's default is 5 ms, which a quick call would have to wait after each of its reads and writes.
"""


class Workers:
    def __init__(self) -> None:
        self._slice = asyncio.Lock()
        self._no_slice_running = threading.Event()
        self._slow_calls: set[object] = set()
        self._default_switch_seconds = sys.getswitchinterval()
        self._threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="dost")
        self._background = ThreadPoolExecutor(max_workers=1, thread_name_prefix="dost-later")

    async def run(self, call: Callable[[], T]) -> T:
        async with self._slice:
            self._no_slice_running.clear()
            running = asyncio.wrap_future(self._threads.submit(self._run_with_pauses, call))
            seconds = min(_LONGEST_SLICE_SECONDS, _SLICE_SECONDS * (1 + len(self._slow_calls)))
            try:
                await asyncio.wait([running], timeout=seconds)
            finally:
                if not running.done():
                    self._slow_calls.add(call)
                    self._set_switch_interval()
                    running.add_done_callback(lambda _: self._end_slow_call(call))
                self._no_slice_running.set()
        return await asyncio.shield(running)  # A thread cannot be cancelled, even if its client has left.

    def later(self, call: Callable[[], None]) -> None:
        """Run a call that no request waits for."""
        self._background.submit(call)

    def finish(self) -> None:
        """Wait for every call to end."""
        self._threads.shutdown()
        self._background.shutdown()
        sys.setswitchinterval(self._default_switch_seconds)

    def _run_with_pauses(self, call: Callable[[], T]) -> T:
        started = time.thread_time()
        paused = 0.0

        def pause() -> None:
            nonlocal paused
            if call in self._slow_calls and not self._no_slice_running.is_set():
                allowed = _MOST_PAUSE_RATIO * (time.thread_time() - started) - paused
                pause_started = time.monotonic()
                self._no_slice_running.wait(max(0, allowed))
                paused += time.monotonic() - pause_started

        pacing.pause.set(pause)
        return call()

    def _end_slow_call(self, call: object) -> None:
        self._slow_calls.discard(call)
        self._set_switch_interval()

    def _set_switch_interval(self) -> None:
        seconds = self._default_switch_seconds
        if self._slow_calls:
            # Each waiting thread wakes once an interval, so with many slow calls the default is better.
            seconds = min(seconds, _SWITCH_SECONDS * len(self._slow_calls) ** 2)
        sys.setswitchinterval(seconds)
