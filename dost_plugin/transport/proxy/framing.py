"""The three ways in which a reply is cut into pieces of JSON: not at all, as SSE, and as AWS's frames."""

import base64
import re
from contextlib import suppress

from dost_plugin.transport.proxy import bodies


class Framing:
    """A reply that is one piece."""

    content_type = "application/json"
    streamed = False

    def ends(self, held: bytearray, searched: int) -> list[int]:
        """Where whole pieces end. None ends in the first `searched` bytes."""
        return []

    def payload(self, piece: bytes) -> bytes:
        return piece.strip(b"[] \r\n") if piece.startswith(b"[") else piece  # Gemini's errors come in a list


class Events(Framing):
    content_type = "text/event-stream"
    streamed = True
    _END = re.compile(rb"\n\r?\n")

    def ends(self, held: bytearray, searched: int) -> list[int]:
        return [end.end() for end in self._END.finditer(held, max(0, searched - 2))]

    def payload(self, piece: bytes) -> bytes:
        return b"\n".join(line[5:] for line in piece.splitlines() if line.startswith(b"data:"))


class Frames(Framing):
    """Each is its size, its headers' size and a checksum, in four bytes each; headers; JSON; a checksum."""

    content_type = "application/vnd.amazon.eventstream"
    streamed = True
    _PRELUDE, _CHECKSUM = 12, 4

    def ends(self, held: bytearray, searched: int) -> list[int]:
        ends: list[int] = []
        at = 0
        while at + self._PRELUDE <= len(held):
            size = int.from_bytes(held[at : at + 4])
            if size < self._PRELUDE + self._CHECKSUM:
                return [*ends, len(held)]  # no frame at all, which is for the client to say
            if (at := at + size) <= len(held):
                ends.append(at)
        return ends

    def payload(self, piece: bytes) -> bytes:
        """A chunk holds an event of the Messages API in base64. An exception holds its message."""
        outer = piece[self._PRELUDE + int.from_bytes(piece[4:8]) : -self._CHECKSUM]
        with suppress(bodies.Unreadable, KeyError, TypeError, ValueError):
            return base64.b64decode(bodies.parse(outer)["bytes"])
        return outer


def named(content_type: str) -> Framing:
    return next((kind for kind in (Events, Frames) if kind.content_type == content_type), Framing)()


def seen_in(start: bytes) -> Framing:
    """For a reply that names no type, as ChatGPT's may not, its first byte tells."""
    if start.startswith(b"\0"):
        return Frames()
    return Events() if start.lstrip(b"\r\n")[:1] in (b"d", b"e", b"i", b"r", b":") else Framing()
