"""Loads the embedding models while a host starts, so that they are ready for its first request."""

import threading
import time

from dost_plugin import Dost

_LONGEST_WAIT = 5  # Seconds. That loads a model from disk, and a download goes on in the background.


class Warming:
    def __init__(self, dost: Dost) -> None:
        self._deadline = time.monotonic() + _LONGEST_WAIT
        self._thread = threading.Thread(target=dost.warm_up, name="dost-warming", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join(max(0, self._deadline - time.monotonic()))
