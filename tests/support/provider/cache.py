"""The prompt cache, as the providers' docs describe it."""

import re
import time
from dataclasses import dataclass

from tests.support.provider.picture import blocks, picture, system_blocks, uncached
from tests.support.provider.signatures import digest, plain

LOOKBACK = 20  # blocks, before each marker
MINIMUM = 1024
GEMINI_MINIMUM = 4096
CLAUDE_MINIMUMS = {r"opus-4-[56]|haiku-4-5": 4096, r"opus-4-7": 2048, r"opus-5|fable|-5-5": 512, "": MINIMUM}
_CHARGES_WRITES = re.compile(r"gpt-(?:5\.[6-9]|[6-9])")


@dataclass(frozen=True)
class CacheUse:
    """What became of a request's input tokens."""

    fresh: int = 0
    read: int = 0
    written: int = 0  # at the usual price
    written_long: int = 0  # for an hour, or for 12

    def cost(self, read=0.1, write=1.25, write_long=2.0):
        """In fresh tokens."""
        return self.fresh + read * self.read + write * self.written + write_long * self.written_long


class Cache:
    """Messages caches only where a marker says so; OpenAI's and Google's wires cache by themselves.

    `lifetime` overrides what the model and the request would give, as Azure's 300 does. With 0, nothing hits.
    """

    def __init__(self, clock=time.time, lifetime=None):
        self.clock, self.lifetime = clock, lifetime
        self._entries = {}  # by the digest of a prefix: (tokens, lifetime, last use)

    def use(self, request):
        return self._marked(request) if request.api == "messages" else self._automatic(request)

    def _hit(self, key):
        """The tokens of a live entry, which the hit renews; else 0."""
        tokens, lifetime, used = self._entries.get(key, (0, 0, 0))
        if not tokens or self.clock() - used >= (lifetime if self.lifetime is None else self.lifetime):
            return 0
        self._entries[key] = tokens, lifetime, self.clock()
        return tokens

    def _automatic(self, request):
        body, total, read = request.body, 0, 0
        key = model = body.get("model") or ""
        long = (body.get("prompt_cache_options") or {}).get("ttl") == "12h"
        retention = body.get("prompt_cache_retention") or (
            "24h" if re.match(r"gpt-(4\.1|[5-9])", model) else ""
        )
        lifetime = 43_200 if long else 86_400 if "deepseek" in model else 1_800 if retention == "24h" else 300
        minimum = GEMINI_MINIMUM if request.api == "gemini" else MINIMUM
        for piece in request.pieces:
            key, total = digest([key, piece]), total + piece[1]
            if total >= minimum:
                read = self._hit(key) or read
                self._entries[key] = total, lifetime, self.clock()
        if total < MINIMUM or not _CHARGES_WRITES.search(model):
            read -= read % 128
            return CacheUse(total - read, read)
        return CacheUse(0, read, 0, total - read) if long else CacheUse(0, read, total - read)

    def _marked(self, request):
        body = request.body
        least = next(size for name, size in CLAUDE_MINIMUMS.items() if re.search(name, body.get("model", "")))
        places = list(_places(body))
        if body.get("cache_control"):
            places[-1].marker = places[-1].marker or body["cache_control"]
        marked = [(number, place) for number, place in enumerate(places) if place.marker]
        read = 0
        for number, place in marked:
            near = (p for p in reversed(places[: number + 1]) if place.position - p.position < LOOKBACK)
            read = max(read, next(filter(None, (self._hit(p.key) for p in near)), 0))
        long = short = read
        for _, place in marked:
            tokens = place.tokens(body)
            if tokens >= least:
                hour = place.marker.get("ttl") == "1h"
                self._entries[place.key] = tokens, 3_600 if hour else 300, self.clock()
                long, short = max(long, tokens if hour else 0), max(short, tokens)
        return CacheUse(request.tokens - short, read, short - long, long - read)


@dataclass
class _Place:
    """The end of a block, and so of a prefix."""

    key: str
    position: int
    marker: dict | None
    message: int  # -2 in the tools, -1 in the system prompt
    block: int

    def tokens(self, body):
        if self.message < 0:
            system = system_blocks(body)[: self.block + 1] if self.message == -1 else None
            return picture({**body, "system": system, "messages": []}, "messages").tokens
        *earlier, last = body["messages"][: self.message + 1]
        last = {**last, "content": blocks(last["content"])[: self.block + 1]}
        return picture({**body, "messages": [*earlier, last]}, "messages").tokens


def _places(body):
    """Tools, then system, then messages. A change to one loses all that follows it."""
    tools = body.get("tools") or []
    defers = any(tool.get("defer_loading") for tool in tools)  # the first deferred tool adds to the prompt
    sections = [
        (-2, "", [tool for tool in tools if not tool.get("defer_loading")]),
        (-1, "", system_blocks(body)),
    ]
    options = [body.get("tool_choice"), body.get("thinking")]
    sections += [(n, [m["role"], options], blocks(m.get("content"))) for n, m in enumerate(body["messages"])]
    key, position, previous = digest([body.get("model"), defers]), 0, None
    for message, context, content in sections:
        for number, block in enumerate(content):
            kind = block.get("type")
            position += not (kind == previous and kind in ("tool_use", "tool_result"))  # a run counts once
            inner = blocks(block.get("content")) if kind == "tool_result" else []
            marker = next(filter(None, (b.get("cache_control") for b in (block, *inner))), None)
            key, previous = digest([key, context, uncached(plain(block))]), kind
            yield _Place(key, position, marker, message, number)
