"""Loads encoders in the background, so that no request waits for a model."""

from __future__ import annotations

import atexit
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dost_plugin.retrieval import files

if TYPE_CHECKING:
    from dost_plugin.retrieval.models import Encoder

TOOL_ENCODER = "Xenova/all-MiniLM-L6-v2"
RECALL_ENCODER = "minishlab/potion-base-8M"
RETRY_AFTER = 86400
"""Seconds before a failed download is tried again."""

_loads: dict[str, _LoaderThread] = {}
_loads_lock = threading.Lock()
_in_native_code = threading.Lock()
_exiting = threading.Event()


@contextmanager
def native_code() -> Iterator[None]:
    """Mark a brief section of a background thread that the end of the process must wait for.

    The threads are daemons, so that exit never waits for a download. But Python aborts if it exits while a
    daemon thread is inside native code.
    """
    if _exiting.is_set():
        raise SystemExit  # This ends the thread quietly.
    with _in_native_code:
        yield


@atexit.register
def _wait_for_native_code() -> None:
    _exiting.set()
    _in_native_code.acquire(timeout=10)


class Encoders:
    """Hands out encoders by hub id or folder. A process loads each model once."""

    def __init__(self, home: Path, notify: Callable[[str], None]) -> None:
        self.home = home
        self.patient = False
        """A caller who has waited for a model wants it used, so the tools' vectors are waited for too."""
        self._notify = notify
        self._loads: dict[str, _LoaderThread] = {}
        self._announced: set[str] = set()

    def get(self, name: str | None) -> Encoder | None:
        """Return the encoder without blocking, or None while it loads and if it cannot be had."""
        if not name:
            return None
        load = self._load(name)
        if load.downloading and name not in self._announced:
            self._announced.add(name)
            self._notify(f"Downloading the encoder {name}. Until it is ready, search uses keywords alone.")
        return load.encoder

    def wait(self, name: str | None) -> Encoder | None:
        """Block until the model is ready or has failed."""
        if not name:
            return None
        self.patient = True
        load = self._load(name)
        load.join()
        return load.encoder

    def problem(self, name: str) -> str | None:
        """Say why a model that was asked for is not in use."""
        return self._load(name).problem

    def _load(self, name: str) -> _LoaderThread:
        with _loads_lock:
            if name not in self._loads:
                if name not in _loads or _loads[name].problem:
                    _loads[name] = _LoaderThread(name, self.home, self._notify)
                    _loads[name].start()
                self._loads[name] = _loads[name]
            return self._loads[name]


class _LoaderThread(threading.Thread):
    def __init__(self, model: str, home: Path, notify: Callable[[str], None]) -> None:
        super().__init__(name="dost-encoder", daemon=True)
        self._model = model
        self._notify = notify
        self._failure_file = home / "failed-downloads" / hashlib.sha256(model.encode()).hexdigest()[:16]
        self.downloading = False
        self.encoder: Encoder | None = None
        self.problem: str | None = None

    def run(self) -> None:
        try:
            with native_code():
                found = files.on_disk(self._model)
            if not found and self._failed_lately():
                self.problem = self._failure_file.read_text(encoding="utf-8")  # The user was told then.
                return
            found = found or self._download()
            with native_code():
                self.encoder = _open(found)
        except Exception as error:  # The libraries raise many kinds, and each means keywords alone.
            self.problem = self.problem or self._explain(error)
            self._notify(self.problem)

    def _failed_lately(self) -> bool:
        return self._failure_file.is_file() and time.time() - self._failure_file.stat().st_mtime < RETRY_AFTER

    def _download(self) -> files.ModelFiles:
        self.downloading = True
        try:
            return files.download(self._model)
        except Exception as error:
            self.problem = f"{self._explain(error)} To try again within a day, delete {self._failure_file}."
            with suppress(OSError):  # A home that cannot be written only costs a retry.
                self._failure_file.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._failure_file.parent.mkdir(exist_ok=True)
                self._failure_file.write_text(self.problem, encoding="utf-8")
            raise
        finally:
            self.downloading = False

    def _explain(self, error: Exception) -> str:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        return f"The encoder {self._model} is not available ({cause}), so search uses keywords alone."


def _open(found: files.ModelFiles) -> Encoder:
    from dost_plugin.retrieval.models import OnnxEncoder, StaticEncoder

    if found.weights.suffix == ".onnx":
        return OnnxEncoder(found.weights, found.tokenizer)
    return StaticEncoder(found.weights)
