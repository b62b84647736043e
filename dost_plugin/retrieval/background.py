"""Background work that neither holds up the end of the process nor crashes it.

The threads are daemons, so exit never waits for a download. But Python aborts if it exits while a daemon
is inside native code, so exit does wait for the brief `native` section that is under way.
"""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_busy = threading.Lock()
_exiting = threading.Event()


@contextmanager
def native() -> Iterator[None]:
    if _exiting.is_set():
        raise SystemExit  # ends this thread quietly
    with _busy:
        yield


@atexit.register
def _finish() -> None:
    _exiting.set()
    _busy.acquire(timeout=10)
