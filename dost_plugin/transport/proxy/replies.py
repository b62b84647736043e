"""Reads a model's reply as it passes: its usage, its calls to MCP servers, and whether it says "too long"."""

import re
from contextlib import suppress
from typing import Any

from dost_plugin.providers.refusals import says_too_long
from dost_plugin.transport.proxy import bodies
from dost_plugin.transport.proxy.framing import Framing

MAX_HELD = 16 * 2**20
"""An event, or a reply that is not a stream, past this size goes on unread."""

_WORTH_PARSING = re.compile(rb'"usage": ?\{|"tool_use"')
_PREAMBLE = ("response.created", "response.queued", "response.in_progress", "keepalive", "ping")


class Reply:
    """Takes a reply's bytes, and gives them back unchanged as soon as a client could use them.

    That is each whole event of a stream, and otherwise the whole body. The one thing kept back is a
    refusal for length that comes before any content, since a second try can take its place.
    """

    def __init__(self, framing: Framing, encoding: str = "") -> None:
        self.usage: dict[str, Any] = {}
        self.mcp_calls: list[tuple[str, str]] = []
        """The id and the name of each."""
        self.refusal = b""
        self._framing = framing
        self._encoding = encoding
        self._readable = not (framing.streamed and encoding)
        self._begun = False
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """What may go to the client now. An empty chunk marks the end of the reply."""
        if self.refusal:
            self.refusal += chunk
            return b""
        searched = len(self._held)
        self._held += chunk
        self._readable &= len(self._held) <= MAX_HELD
        if not self._readable:
            return self._take(len(self._held))

        start = 0
        for end in self._framing.ends(self._held, searched) if chunk else [len(self._held)]:
            if self._refuses(self._framing.payload(bytes(self._held[start:end]))):
                ready = self._take(start)
                self.refusal = self._take(len(self._held))
                return ready
            start = end
        return self._take(start)

    def _take(self, size: int) -> bytes:
        taken = bytes(self._held[:size])
        del self._held[:size]
        return taken

    def _refuses(self, payload: bytes) -> bool:
        """Reads one event, or a whole body, and says if it is a refusal for length."""
        if self._begun and not _WORTH_PARSING.search(payload):
            return False
        data: dict[str, Any] = {}
        with suppress(bodies.Unreadable, bodies.TooLarge):
            data = bodies.parse(payload, self._encoding)
        inner = data.get("response") or data.get("message")
        whole = inner if isinstance(inner, dict) else data

        is_error = "error" in (data.get("type"), data.get("object")) or ("message" in data and whole is data)
        if not self._begun and says_too_long(str(whole.get("error") or (is_error and data))):
            return True
        self._begun |= bool(data) and data.get("type") not in _PREAMBLE

        if isinstance(usage := whole.get("usage"), dict):
            # Anthropic's later counts supersede the first, but may leave some out.
            self.usage |= {name: count for name, count in usage.items() if count is not None}
        blocks: list[Any] = (
            whole["content"] if isinstance(whole.get("content"), list) else [data.get("content_block")]
        )
        self.mcp_calls += [(str(block.get("id")), block["name"]) for block in filter(_calls_mcp, blocks)]
        return False


def _calls_mcp(block: Any) -> bool:
    name = isinstance(block, dict) and block.get("type") == "tool_use" and block.get("name")
    return isinstance(name, str) and "__" in name
