"""Finds the files to replay, and hands each to the reader that recognises it."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Host, TranscriptReader, host_named, hosts_with
from dost_plugin.hosts.transcripts import generic
from dost_plugin.hosts.transcripts.saved import NOT_JSON, SavedFile
from dost_plugin.reports.replay.transcript import NoSessionError, Transcript

_JSON_FILES = ("*.json", "*.jsonl", "*.ndjson", "*.json.gz", "*.jsonl.gz", "*.jsonl.zst")
_NEVER_ENTERED = {".git", ".venv", "node_modules"}


def host_paths(host: str) -> list[Path]:
    """Find the files or folders in which a host has saved its sessions on this machine."""
    place = host_named(host).transcripts().place()
    if found := sorted(place.folder.glob(place.pattern)):
        return found
    advice = f"Set {place.variable}, or name the files." if place.variable else "Name the files."
    raise DostError(f"No sessions of {host} at {place.folder / place.pattern}. {advice}")


def files_in(paths: Iterable[Path]) -> list[Path]:
    """List each file once, leaving out those that are read along with another, such as a subagent's log."""
    readers = _readers()
    patterns = [*_JSON_FILES, *(pattern for reader in readers for pattern in reader.patterns)]
    found: dict[str, Path] = {}
    for path in paths:
        for file in _walk(path, patterns) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    covered = {other for reader in readers for file in found.values() for other in reader.companions(file)}
    return [file for file in found.values() if file not in covered]


def read(path: Path) -> Iterator[Transcript]:
    """Yield the sessions in a file. Raises `DostError` if there is none."""
    file = SavedFile(path)
    found = False
    malformed = 0
    for transcript in _reader_of(file)(file):
        transcript.skipped += file.skipped
        malformed += transcript.skipped["malformed record"] + transcript.skipped[NOT_JSON]
        if transcript.requests:
            found = True
            yield transcript
    if malformed and not found:
        raise DostError(f"no request is left after skipping its malformed records ({malformed:,})")
    if not found:
        raise NoSessionError("it holds no reply from a model, so there is no request to replay")


def _readers() -> list[TranscriptReader]:
    return [host.transcripts() for host in hosts_with(Host.transcripts).values()]


def _reader_of(file: SavedFile) -> Callable[[SavedFile], Iterator[Transcript]]:
    for reader in _readers():
        if reader.recognises(file):
            return reader.read
    if generic.is_capture(file):
        return generic.read_capture
    if generic.is_message_list(file):
        return generic.read_message_list
    if not file.text.strip():
        raise NoSessionError("it is empty")
    if file.skipped[NOT_JSON]:
        raise NoSessionError("it is neither JSON, JSON Lines nor a host's chat history")
    raise NoSessionError(
        f"it is not a transcript of a known host ({', '.join(hosts_with(Host.transcripts))}),"
        " a file of captured requests or a list of messages"
    )


def _walk(root: Path, patterns: list[str]) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - _NEVER_ENTERED)
        files = (Path(folder, name) for name in sorted(names))
        yield from (file for file in files if any(map(file.match, patterns)) and file.is_file())
