"""Removes noise: terminal escapes, redrawn progress frames, and a host's bookkeeping."""

import re

from dost_plugin.reading import ESCAPES

# A colour can be all that tells a stopped service from a running one, and DOST cannot know when it is.
ESCAPES_NOTE = "[DOST: terminal escapes removed]"

_CURSOR_MOVES = re.compile(r"(?<=\S)(?:\x1b\[[\d;]{0,12}[A-HJKdf]){0,3}\x1b\[[\d;]{0,12}[A-Hdf]")
_PROGRESS = re.compile(
    r"(?<![\w.,;\t/:-])(?:(?P<percent>\d{1,3}(?:\.\d{1,3})?) ?%|(?P<done>\d{1,12})/(?P<total>\d{1,12}))"
    r"(?![\w/\t]|[,;]\S)"
)
_BAR = re.compile(r"[\s#=>.*|\u2500-\u259f\u2800-\u28ff-]+")
_FIGURE = re.compile(r"[\d?][\d.,:?]*(?: ?(?:[kKMGT]i?B?|B|bytes)\b)?")
_LONGEST_FRAME = 500
_CODEX_HEADER = re.compile(
    r"(?:Command: (?:.*\n){1,60}?)?Chunk ID: \w+\nWall time: (?P<seconds>\d{1,9}\.\d+) seconds\n"
    r"(?:Process exited with code (?P<code>-?\d+)|(?P<running>Process running with session ID \d+))\n"
    r"(?:Original token count: \d+\n)?Output:\n"
)


def remove_terminal_noise(text: str) -> str:
    plain = text
    if "\x1b" in text:
        # A move of the cursor separates what stands on either side of it.
        plain = ESCAPES.sub("", _CURSOR_MOVES.sub(" ", text))
    has_lost_escapes = plain != text
    if "\r" in plain:
        plain = "\n".join(map(_drop_redrawn_frames, plain.split("\n")))
    return f"{ESCAPES_NOTE}\n{plain}" if has_lost_escapes else plain


def _drop_redrawn_frames(line: str) -> str:
    """A carriage return can also end a line or be a stray character, so all other pieces stay."""
    kept: list[str] = []
    for piece in line.split("\r"):
        if kept and _redraws(piece, kept[-1]):
            kept.pop()
        kept.append(piece)
    return "\r".join(kept)


def _redraws(frame: str, earlier: str) -> bool:
    """Whether both show the progress of one task, which the earlier frame had not yet finished."""
    if max(len(frame), len(earlier)) > _LONGEST_FRAME:
        return False
    now = _PROGRESS.search(frame)
    before = _PROGRESS.search(earlier)
    if now is None or before is None or now["total"] != before["total"]:
        return False
    # The label may hold a figure that names the task, as in `Epoch 3:`.
    if _BAR.sub("", frame[: now.start()]) != _BAR.sub("", earlier[: before.start()]):
        return False
    if _without_figures(frame) != _without_figures(earlier):
        return False
    return _share_done(before) < 1 and _share_done(before) <= _share_done(now)


def _without_figures(frame: str) -> str:
    return _BAR.sub("", _FIGURE.sub("", frame))


def _share_done(progress: re.Match[str]) -> float:
    if progress["percent"]:
        return float(progress["percent"]) / 100
    return int(progress["done"]) / max(int(progress["total"]), 1)


def shorten_header(header: str) -> str:
    """Drop the chunk id, the token count, the echoed command and a time under a second."""
    match = _CODEX_HEADER.fullmatch(header)
    if match is None:
        return header
    seconds = float(match["seconds"])
    wall_time = f"Wall time: {seconds:.1f} seconds"
    if match["running"]:
        return f"{wall_time}\n{match['running']}\nOutput:\n"
    if seconds >= 1:
        return f"Exit code: {match['code']}\n{wall_time}\nOutput:\n"
    return f"Exit code: {match['code']}\nOutput:\n"
