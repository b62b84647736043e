"""Reads aider's `.aider.chat.history.md`, as Chat Completions requests. One file holds many chats.

The user's lines start with `####`, aider's own with `>`, and all others are the model's. The files in
the chat are not recorded, and there is no time but that of each chat's start.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from dost_plugin.core.conversation import Json
from dost_plugin.hosts.transcripts.saved import Place, SavedFile
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.replay.transcript import UNTIMED_GAP, RecordedRequest, Transcript, parse_time
from dost_plugin.settings.paths import repository

FILES = ("*.md",)

_START = re.compile(r"^# aider chat started at (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d).*\n?", re.MULTILINE)
_MODEL = re.compile(r"^(?:Main model|Models?): (\S+)", re.MULTILINE)
_TOKENS = re.compile(r"^Tokens: .* sent.*", re.MULTILINE)
_COUNT = re.compile(r"(\d[\d,]*(?:\.\d+)?)(k?) (sent|cache write|cache hit|received)")
_STATUS = re.compile(
    r"^(?:Applied edit to |Commit \w+ |You can use /undo |Tokens: |Cost: ).*\n?", re.MULTILINE
)
_ASKING = re.compile(r"/(?:ask|code|architect|context) ")
_COMMAND = re.compile(r"/[a-z-]+(?: |$)|!")
_ADDED = re.compile(r"^Added \d+ lines? of output to the chat", re.MULTILINE)
_RUNNING = re.compile(r"/(?:run|test|lint)\b|!")


def place() -> Place:
    """aider keeps one history for each repository, so this is the current one's."""
    return Place(repository(Path.cwd()) or Path.cwd(), ".aider.chat.history.md")


def recognises(file: SavedFile) -> bool:
    return not file.text.lstrip().startswith(("{", "[")) and bool(_START.search(file.text))


def read(file: SavedFile) -> Iterator[Transcript]:
    _, *pieces = _START.split(file.text)
    for started, lines in zip(pieces[::2], pieces[1::2], strict=True):
        chat = _Chat(started)
        handlers = {"user": chat.user, "command": chat.command, "aider": chat.output, "model": chat.reply}
        for speaker, run in groupby(_lines_by_speaker(lines), key=lambda line: line[0]):
            handlers[speaker]("\n".join(line for _, line in run))
        yield chat.transcript


def _lines_by_speaker(text: str) -> Iterator[tuple[str, str]]:
    """Yield each line with its speaker. Blank lines are dropped, since they do not show whose they are."""
    lines = [line for line in text.split("\n") if line.strip()]
    # Two final spaces tell aider's marks from the model's Markdown, unless an editor has trimmed them.
    ending = "  " if any(line.startswith("#### ") and line.endswith("  ") for line in lines) else ""
    speaker = "aider"
    in_output = False
    for line in lines:
        ended = line.endswith(ending)
        if line.startswith("#### ") and ended:
            line = line[5:]
            if speaker != "user":
                asking = _ASKING.match(line)
                speaker = "command" if _COMMAND.match(line) and not asking else "user"
                line = line[asking.end() :] if asking else line
        elif line[:2] in (">", "> ") and (ended or speaker == "command"):
            speaker = "aider"
            line = line[2:]
        elif not in_output:  # of a command's output, only the first line is quoted
            speaker = "model"
        in_output = speaker == "aider" and not ended
        yield speaker, line.rstrip()


def _usage(line: str) -> Usage | None:
    """Read a line of token counts, which aider rounds to two or three digits."""
    found = _COUNT.findall(line)
    counts = {name: round(float(n.replace(",", "")) * (1000 if k else 1)) for n, k, name in found}
    sent, hit, written = (counts.get(name, 0) for name in ("sent", "cache hit", "cache write"))
    return Usage(max(sent, hit + written), hit, written, counts.get("received", 0)) if sent else None


class _Chat:
    """Rebuilds one chat's history, from each speaker's run of lines."""

    def __init__(self, started: str) -> None:
        self.transcript = Transcript("aider", f"Chat of {started}", runs_tools=False)
        self._time = 0.0
        with self.transcript.skipping_malformed():
            self._time = parse_time(started, 0)
        self._model = ""
        self._history: list[Json] = []
        self._shell_command = ""
        self._feedback = ""

    def user(self, text: str) -> None:
        self._feedback = ""
        self._shell_command = ""
        self._history.append({"role": "user", "content": text})

    def command(self, lines: str) -> None:
        self._feedback = ""
        for line in lines.split("\n"):
            self._shell_command = line if _RUNNING.match(line) else ""
            if line in ("/clear", "/reset"):
                self._history = []
            elif not self._shell_command:
                self.transcript.skipped["command"] += 1

    def output(self, text: str) -> None:
        if model := _MODEL.search(text):
            self._model = model[1]
        for usage in filter(None, map(_usage, _TOKENS.findall(text))):
            if self.transcript.requests and not self.transcript.requests[-1].usage:
                self.transcript.requests[-1].usage = usage
            else:  # it belongs to a reply that left no text
                self.transcript.add_side_request(self._model, usage)
        self._feedback = _STATUS.sub("", text).strip()
        if self._shell_command:
            self._feedback = f"{self._shell_command}\n{self._feedback}"
            if _ADDED.search(text):
                self._history.append({"role": "user", "content": self._feedback})

    def reply(self, text: str) -> None:
        if not self._history or self._history[-1]["role"] != "user":
            # The model spoke unasked, so aider had sent it what came before: lint errors or a failed edit.
            self._history.append({"role": "user", "content": self._feedback or "Continue."})
        self._time += UNTIMED_GAP
        body = {"model": self._model, "messages": list(self._history)}
        self.transcript.requests.append(RecordedRequest(body, "chat", self._time, reply=text))
        self._history.append({"role": "assistant", "content": text})
        self._feedback = ""
        self._shell_command = ""
