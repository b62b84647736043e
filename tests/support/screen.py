"""A host's own screen, in a terminal that a tmux server of the test's own provides."""

import shlex
import subprocess
import tempfile
import time
from contextlib import contextmanager

from tests.support.hosts import program


class Screen:
    def __init__(self, socket, env):
        self._tmux, self._env = [program("tmux"), "-u", "-f", "/dev/null", "-S", socket], env

    def tmux(self, *args):
        return subprocess.run([*self._tmux, *args], env=self._env, capture_output=True, text=True).stdout

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def wait(self, wanted):
        return self._until(lambda shown: wanted in " ".join(shown.split()), f"{wanted!r} never showed")

    def wait_until_gone(self, text):
        return self._until(lambda shown: text not in shown, f"{text!r} stayed")

    def settle(self):
        """A host that is at work keeps something on the screen moving."""
        self._until(lambda shown: time.sleep(1.5) or shown == self.text(), "it never came to rest")

    def _until(self, holds, complaint):
        deadline = time.monotonic() + 120
        while not holds(shown := self.text()):
            assert time.monotonic() < deadline, f"{complaint}:\n{shown}"
            time.sleep(0.2)
        return shown

    def choose(self, option):
        """A dialog that has only just opened can miss a key, so it is pressed until the dialog goes."""
        self.wait(option)

        def is_gone(shown):
            if option in shown:
                self.tmux("send-keys", "Enter")
                time.sleep(3)
            return option not in shown

        self._until(is_gone, f"{option!r} stayed")

    def enter(self, line):
        self.tmux("send-keys", "-l", line)
        self.wait(line)
        time.sleep(0.5)  # else a host takes the line and its Enter for one paste
        self.tmux("send-keys", "Enter")


@contextmanager
def screen(command, env, cwd, columns=100, rows=40):
    with tempfile.TemporaryDirectory() as folder:  # the path of a socket must be short
        terminal = Screen(f"{folder}/tmux", env)
        size = ("-x", str(columns), "-y", str(rows))
        terminal.tmux("new-session", "-d", "-c", str(cwd), *size, f"exec {shlex.join(command)}")
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")
