"""Finds the files to replay, and hands each to the reader that recognises it."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from dost_plugin import hosts
from dost_plugin.core.errors import DostError
from dost_plugin.hosts.transcripts import captures, messages
from dost_plugin.hosts.transcripts.saved import NOT_JSON, SavedFile
from dost_plugin.reports.replay.transcript import NoSessionError, Transcript

_JSON_FILES = ("*.json", "*.jsonl", "*.ndjson", "*.json.gz", "*.jsonl.gz", "*.jsonl.zst")
_NEVER_ENTERED = {".git", ".venv", "node_modules"}


def host_paths(host: str) -> list[Path]:
    place = hosts.load(host, "transcripts").place()
    if found := sorted(place.folder.glob(place.pattern)):
        return found
    advice = f"Set {place.variable}, or name the files." if place.variable else "Name the files."
    raise DostError(f"No sessions of {host} at {place.folder / place.pattern}. {advice}")


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Each file once, less those that are read along with another."""
    readers = _readers()
    patterns = [*_JSON_FILES, *(pattern for reader in readers for pattern in getattr(reader, "FILES", ()))]
    found: dict[str, Path] = {}
    for path in paths:
        for file in _walk(path, patterns) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    finders = [reader.companions for reader in readers if hasattr(reader, "companions")]
    covered = {other for companions in finders for file in found.values() for other in companions(file)}
    return [file for file in found.values() if file not in covered]


def read(path: Path) -> Iterator[Transcript]:
    """The sessions in a file. Raises `DostError` where there is none."""
    file = SavedFile(path)
    found, malformed = False, 0
    for transcript in _reader_of(file).read(file):
        transcript.skipped += file.skipped
        malformed += transcript.skipped["malformed record"]
        if transcript.requests:
            found = True
            yield transcript
    if malformed and not found:
        raise DostError(f"no request is left after skipping its malformed records ({malformed:,})")
    if not found:
        raise NoSessionError("it holds no reply from a model, so there is no request to replay")


def _readers() -> list[ModuleType]:
    return [hosts.load(host, "transcripts") for host in hosts.having("transcripts")]


def _reader_of(file: SavedFile) -> ModuleType:
    for reader in (*_readers(), captures, messages):
        if reader.recognises(file):
            return reader
    if file.skipped[NOT_JSON]:
        raise NoSessionError("it is neither JSON, JSON Lines nor a host's chat history")
    raise NoSessionError(
        f"it is not a transcript of a known host ({', '.join(hosts.having('transcripts'))}),"
        " a file of captured requests or a list of messages"
    )


def _walk(root: Path, patterns: list[str]) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - _NEVER_ENTERED)
        files = (Path(folder, name) for name in sorted(names))
        yield from (file for file in files if any(map(file.match, patterns)) and file.is_file())
