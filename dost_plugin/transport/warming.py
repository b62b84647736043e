"""Encoders that are ready by a host's first request."""

import threading
import time

from dost_plugin import Dost

_MOST_SECONDS = 5  # enough to load a model from disk; a download goes on in the background


class Warming:
    def __init__(self, dost: Dost) -> None:
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._thread = threading.Thread(target=dost.warm_up, name="dost-warming", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join(max(0, self._deadline - time.monotonic()))
