"""Runs a host as if DOST were not there: on the same terminal, with its signals and its exit code."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGBREAK", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")


async def run_process(command: Sequence[str], env: Mapping[str, str]) -> int:
    """The exit code, or as in a shell 128 plus the number of the signal that ended the process."""
    with subprocess.Popen(command, env=env) as child, ExitStack() as handlers:

        def pass_on(number: int, frame: object) -> None:
            # A terminal signals the host itself, and a second Ctrl-C would tell most hosts to quit.
            if signal.Signals(number).name not in _FROM_KEYBOARD or not _holds_terminal():
                child.send_signal(number)

        for number in signal.Signals:
            if number.name in _PASSED_ON:
                handlers.callback(signal.signal, number, signal.signal(number, pass_on))
        code = await asyncio.to_thread(child.wait)
    return code if code >= 0 else 128 - code


def _holds_terminal() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
