"""Reads a model's reply as it passes: its usage, its calls to MCP servers, and whether it says "too long"."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

from dost_plugin.providers.refusals import says_too_long
from dost_plugin.transport.proxy import bodies

MAX_HELD = 16 * 2**20
"""An event, or a reply that is not a stream, of more than this many bytes is passed on unread."""

_WORTH_PARSING = re.compile(rb'"usage(?:Metadata)?": ?\{|"tool_use"')
_EVENTS_BEFORE_CONTENT = ("response.created", "response.queued", "response.in_progress", "keepalive", "ping")


class Framing:
    """How a reply is cut into pieces of JSON. This base class is for a reply that is one piece."""

    content_type = "application/json"
    streamed = False

    def ends(self, held: bytearray, searched: int) -> list[int]:
        """Return the offsets at which whole pieces end. No piece ends in the first `searched` bytes."""
        return []

    def payload(self, piece: bytes) -> bytes:
        """Return the JSON inside a piece."""
        return piece.strip(b"[] \r\n") if piece.startswith(b"[") else piece  # Gemini's errors come in a list.


class ServerSentEvents(Framing):
    content_type = "text/event-stream"
    streamed = True
    _BLANK_LINE = re.compile(rb"\n\r?\n")

    def ends(self, held: bytearray, searched: int) -> list[int]:
        return [match.end() for match in self._BLANK_LINE.finditer(held, max(0, searched - 2))]

    def payload(self, piece: bytes) -> bytes:
        lines = (line for line in piece.splitlines() if line.startswith(b"data:"))
        return b"\n".join(line.removeprefix(b"data:") for line in lines)


class JsonArray(Framing):
    """Gemini's stream where the client does not ask for events: one JSON array, sent an item at a time.

    Google indents it, so an item ends where a brace stands at the start of a line.
    """

    streamed = True
    _END_OF_ITEM = re.compile(rb"\n\}")

    def ends(self, held: bytearray, searched: int) -> list[int]:
        return [match.end() for match in self._END_OF_ITEM.finditer(held, max(0, searched - 1))]

    def payload(self, piece: bytes) -> bytes:
        """An array that is not indented arrives as one piece. Its last item has the usage."""
        with suppress(ValueError, IndexError, RecursionError):
            return json.dumps(json.loads(b"[%s]" % piece.strip(b"[], \r\n"))[-1]).encode()
        return b""


class AwsFrames(Framing):
    """AWS's binary event stream.

    A frame starts with a prelude of three numbers of four bytes each: its own size, the size of its
    headers, and a checksum. The headers, the JSON and another checksum follow.
    """

    content_type = "application/vnd.amazon.eventstream"
    streamed = True
    _PRELUDE = 12
    _CHECKSUM = 4

    def ends(self, held: bytearray, searched: int) -> list[int]:
        ends: list[int] = []
        offset = 0
        while offset + self._PRELUDE <= len(held):
            size = int.from_bytes(held[offset : offset + 4])
            if size < self._PRELUDE + self._CHECKSUM:
                return [*ends, len(held)]  # This is no frame. Pass it on, and let the client complain.
            offset += size
            if offset <= len(held):
                ends.append(offset)
        return ends

    def payload(self, piece: bytes) -> bytes:
        """A normal frame holds an event of the Messages API in base64. An exception holds its message."""
        outer = piece[self._PRELUDE + int.from_bytes(piece[4:8]) : -self._CHECKSUM]
        with suppress(bodies.Unreadable, KeyError, TypeError, ValueError):
            return base64.b64decode(bodies.parse(outer)["bytes"])
        return outer


def framing_named(content_type: str) -> Framing:
    for framing in (ServerSentEvents, AwsFrames):
        if framing.content_type == content_type:
            return framing()
    return Framing()


def framing_seen_in(start: bytes) -> Framing:
    """Tell the framing from a reply's first byte. ChatGPT's replies may have no Content-Type."""
    if start.startswith(b"\0"):
        return AwsFrames()
    # A line of an event starts with `data`, `event`, `id`, `retry` or a colon.
    if start.lstrip(b"\r\n").startswith((b"d", b"e", b"i", b"r", b":")):
        return ServerSentEvents()
    return Framing()


class Reply:
    """Takes a reply's bytes, and gives them back unchanged as soon as a client could use them.

    For a stream that is after each whole event, and otherwise after the whole body. The one thing held
    back is a refusal for length that comes before any content, since a second try can take its place.
    """

    def __init__(self, framing: Framing, encoding: str = "") -> None:
        self.usage: dict[str, Any] = {}
        self.mcp_calls: list[tuple[str, str]] = []
        """The id and the tool's name of each call to an MCP server."""
        self.refusal = b""
        """The bytes that were held back."""
        self.refusal_text = ""
        """The provider's words in them."""
        self._framing = framing
        self._encoding = encoding
        self._is_readable = not (framing.streamed and encoding)
        self._has_content = False
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """Return what may go to the client now. An empty chunk marks the end of the reply."""
        if self.refusal:
            self.refusal += chunk
            return b""
        searched = len(self._held)
        self._held += chunk
        if len(self._held) > MAX_HELD:
            self._is_readable = False
        if not self._is_readable:
            return self._take(len(self._held))

        start = 0
        ends = self._framing.ends(self._held, searched) if chunk else [len(self._held)]
        for end in ends:
            is_refusal = self._read(self._framing.payload(bytes(self._held[start:end])))
            if is_refusal:
                ready = self._take(start)
                self.refusal = self._take(len(self._held))
                return ready
            start = end
        return self._take(start)

    def _take(self, size: int) -> bytes:
        taken = bytes(self._held[:size])
        del self._held[:size]
        return taken

    def _read(self, payload: bytes) -> bool:
        """Note the usage and the calls in one event or a whole body. Say if it is a refusal for length."""
        if self._has_content and not _WORTH_PARSING.search(payload):
            return False
        try:
            event = bodies.parse(payload, self._encoding)
        except (bodies.Unreadable, bodies.TooLarge):
            return False
        # The first and last events of a stream hold the reply as an object inside them.
        inner = event.get("response") or event.get("message")
        message = inner if isinstance(inner, dict) else event

        if not self._has_content and says_too_long(error := _error_in(event, message)):
            self.refusal_text = error
            return True
        if event and event.get("type") not in _EVENTS_BEFORE_CONTENT:
            self._has_content = True

        if isinstance(usage := message.get("usage") or message.get("usageMetadata"), dict):
            # Anthropic's later counts replace the first ones, but may leave some out.
            self.usage |= {name: count for name, count in usage.items() if count is not None}
        content = message.get("content")
        blocks: list[Any] = content if isinstance(content, list) else [event.get("content_block")]
        self.mcp_calls += [(str(block.get("id")), block["name"]) for block in blocks if _is_mcp_call(block)]
        return False


def _error_in(event: dict[str, Any], message: dict[str, Any]) -> str:
    """Return the text of the error that an event reports, in any provider's shape."""
    if message.get("error"):
        return str(message["error"])
    is_typed_as_error = "error" in (event.get("type"), event.get("object"))
    is_bare_message = "message" in event and message is event
    return str(event) if is_typed_as_error or is_bare_message else ""


def _is_mcp_call(block: Any) -> bool:
    if not isinstance(block, dict) or block.get("type") != "tool_use":
        return False
    return isinstance(block.get("name"), str) and "__" in block["name"]
