"""Anthropic's cache markers.

Claude caches a prefix of the request only where a block with `cache_control` ends it, and a request may
have four such markers. Hosts put theirs at the start and the end. After a rewrite in the middle, the cache
would then hold nothing of the unchanged steps, so DOST puts the spare markers on those.
"""

from collections.abc import Sequence
from typing import Any

from dost_plugin.core.conversation import Json
from dost_plugin.providers.formats.content import THINKING_TYPES

MARKER = "cache_control"
_MAX_MARKERS = 4


def last_marker(body: Json) -> Json | None:
    """Return the marker that covers the history. Only the ends are searched, since hosts mark those."""
    messages = body["messages"]
    ends = {**body, "messages": [*messages[:2], *messages[2:][-3:]]}
    return next((block[MARKER] for block in reversed(_markable_blocks(ends)) if _is_marked(block)), None)


def marked_lifetime(body: Json) -> float:
    """Return the cache lifetime in seconds that the markers ask for, or 0 for the default."""
    marker = last_marker(body) or {}
    return 3600 if marker.get("ttl") == "1h" else 0


def without_marker(block: Json) -> Json:
    return {name: value for name, value in block.items() if name != MARKER}


def add_spare_markers(view: Json, original: Json, stable_steps: Sequence[list[Json]]) -> None:
    """Mark the end of the system prompt, then the end of each stable step, while there are markers left."""
    system = view.get("system")
    system_is_marked = isinstance(system, list) and any(map(_is_marked, system))
    if system_is_marked and not stable_steps:
        return
    host_marker = last_marker(original)
    if host_marker is None:
        return  # this host does not want caching

    ends = [] if system_is_marked else [_end_of_head(view)]
    ends += map(_end_of_step, stable_steps)
    wanted = [block for block in ends if block is not None]
    wanted_ids = set(map(id, wanted))
    blocks = [block for block in _markable_blocks(view) if MARKER in block or id(block) in wanted_ids]
    for block in wanted:
        marked = list(filter(_is_marked, blocks))
        if _is_marked(block) or len(marked) >= _MAX_MARKERS:
            continue
        # Longer lifetimes must come first. Copying the next marker keeps that order at the lowest price.
        position = next(number for number, other in enumerate(blocks) if other is block)
        neighbours = [*filter(_is_marked, blocks[position:]), *marked[-1:]]
        block[MARKER] = dict(neighbours[0][MARKER] if neighbours else host_marker)


def _end_of_head(view: Json) -> Json | None:
    if view.get("system"):
        return _last_block(view, "system")
    tools = [tool for tool in view.get("tools") or () if not tool.get("defer_loading")]
    return tools[-1] if tools else None


def _end_of_step(messages: Sequence[Json]) -> Json | None:
    for message in reversed(messages):
        # A system message may have no content, and one that is to be cleared can carry no marker.
        if message.get("content") and "clear_at" not in message:
            return _last_block(message, "content")
    return None


def _last_block(holder: Json, field: str) -> Json | None:
    """Return the last block of a field, if it can carry a marker. A string is turned into a block first."""
    if isinstance(holder[field], str) and holder[field].strip():
        holder[field] = [{"type": "text", "text": holder[field]}]
    block = holder[field][-1] if holder[field] else None
    return block if isinstance(block, dict) and block.get("type") not in THINKING_TYPES else None


def _is_marked(block: object) -> bool:
    return isinstance(block, dict) and isinstance(block.get(MARKER), dict)


def _markable_blocks(body: Json) -> list[Json]:
    """Return all that can carry a marker, in the cache's order. A marker on the body itself marks its end."""
    found: list[Json] = []
    for field in ("tools", "system", "messages"):
        if isinstance(body.get(field), list):
            _collect_blocks(body[field], found)
    return [*found, body]


def _collect_blocks(blocks: list[Any], found: list[Json]) -> None:
    for block in blocks:
        if isinstance(block, dict):
            if isinstance(content := block.get("content"), list):
                _collect_blocks(content, found)
            found.append(block)
