"""Content as all three formats have it: a string, or a list of blocks."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from dost_plugin.core.conversation import MOST_NESTING, Json, Kind, strings
from dost_plugin.reading.reminders import is_reminder

Path = tuple[int | str, ...]
T = TypeVar("T")

_TEXT = ("text", "input_text", "output_text")
_MEDIA = ("image", "image_url", "input_image", "document", "file", "input_file", "input_audio", "video_url")
_IMAGE_TOKENS = 1_500
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{100,}+=*")
# DOST does not read these blocks, but knows that they matter no longer than the step that holds them.
_STEP_BLOCKS = (
    "server_tool_use",
    "mcp_tool_use",
    "tool_use",
    "tool_result",
    "search_result",
    "fallback",
    "refusal",
    "thinking",
    "redacted_thinking",
    "reasoning",
)
THINKING = ("thinking", "redacted_thinking")


@dataclass(frozen=True, slots=True)
class Piece:
    """A part as a format finds it, before it is placed in the history."""

    kind: Kind
    text: str
    path: Path
    call_id: str = ""
    tool: str = ""
    is_error: bool = False
    size: int = 0
    tokens: int | None = None
    """Set where the text is only a description."""
    caller: object = None
    """For a call, the wire's word on who made it."""
    unknown: bool = False
    """DOST does not know what this is for, so it must stay in view."""


def clone(value: T, levels: int = MOST_NESTING) -> T:
    """A copy of JSON that shares only its strings; several times quicker than `deepcopy`."""
    if levels < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {k: v if type(v) is str else clone(v, levels - 1) for k, v in value.items()}  # type: ignore[return-value]
    if isinstance(value, list):
        return [clone(item, levels - 1) for item in value]  # type: ignore[return-value]
    return value


class Stencil:
    """JSON that is copied on every request. Knowing its shape makes that much quicker than `clone`."""

    def __init__(self, value: Any) -> None:
        """It takes the value over, and nobody may change it."""
        self._holders: list[Any] = [value]
        self._links: list[tuple[int, Any, int]] = []
        for parent, holder in enumerate(self._holders):  # which grows as it goes
            for key, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
                if isinstance(item, dict | list):
                    self._links.append((parent, key, len(self._holders)))
                    self._holders.append(item)

    def copy(self) -> Any:
        copies = [holder.copy() for holder in self._holders]
        for parent, key, child in self._links:
            copies[parent][key] = copies[child]
        return copies[0]


def dump(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def locate(messages: list[Json], path: Path) -> tuple[Any, Any]:
    """The container that a path ends in, and the last key."""
    node: Any = messages
    for key in path[:-1]:
        node = node[key]
    return node, path[-1]


def is_text(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in _TEXT and isinstance(block.get("text"), str)


def text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if is_text(block))
    return "" if content is None else dump(content)


def with_text(content: object, text: str, block_type: str) -> object:
    """Content with other text. The last text block takes it, since that one may carry a cache marker."""
    if not isinstance(content, list):
        return text
    last = next((block for block in reversed(content) if is_text(block)), None)
    if last is None:
        return [*content, {"type": block_type, "text": text}]
    return [{**b, "text": text} if b is last else b for b in content if b is last or not is_text(b)]


def extended(content: object, text: str, block_type: str) -> object:
    """Content with more text at its end."""
    if not isinstance(content, list):
        return f"{text_of(content)}\n{text}" if content else text
    if content and is_text(content[-1]) and "citations" not in content[-1]:
        return [*content[:-1], {**content[-1], "text": f"{content[-1]['text']}\n{text}"}]
    return [*content, {"type": block_type, "text": text}]


def with_block(content: object, text: str, block_type: str) -> list[Any]:
    """Return the content with one more text block. The blocks that were there stay as they are."""
    if not isinstance(content, list):
        content = [{"type": block_type, "text": content}] if content else []
    return [*content, {"type": block_type, "text": text}]


def text_piece(kind: Kind, text: str, path: Path) -> Piece:
    if kind == "user" and is_reminder(text):
        kind = "reminder"
    return Piece(kind, text, path)


def block_piece(kind: Kind, block: Any, path: Path) -> Piece:
    if is_text(block):
        return text_piece(kind, block["text"], (*path, "text"))
    block_type = str(block.get("type")) if isinstance(block, dict) else ""
    if block_type not in _MEDIA:
        known = block_type in _STEP_BLOCKS or block_type.endswith("_tool_result")
        return opaque_piece(block, path, unknown=not known)
    match block.get("source"):
        case {"type": "text", "data": str(text)}:
            return Piece("document", text, (*path, "source", "data"))
        case {"type": "content"}:
            return opaque_piece(block, path)
    texts = list(strings(block))
    size = sum(map(len, texts))
    name = block.get("filename") or block.get("title") or next((s for s in texts if "/" in s[:40]), "")
    label = str(name)[:100].removeprefix("data:").partition(";")[0]
    is_image = "image" in block["type"]
    tokens = _IMAGE_TOKENS if is_image else max(_IMAGE_TOKENS, size // 1_000)
    description = f"{'image' if is_image else 'file'} {label}, {size * 3 // 4_000} kB"
    return Piece("media", description, path, size=size, tokens=tokens)


def opaque_piece(value: object, path: Path, *, unknown: bool = False) -> Piece:
    """Something that DOST does not understand. Its encrypted fields say nothing of its size."""
    return Piece("opaque", dump(_readable(value)), path, unknown=unknown)


def content_pieces(kind: Kind, content: object, path: Path) -> Iterator[Piece]:
    if isinstance(content, list):
        for number, block in enumerate(content):
            yield block_piece(kind, block, (*path, number))
    elif isinstance(content, str) and content:
        yield text_piece(kind, content, path)


def result_pieces(content: object, path: Path, call_id: object, is_error: bool = False) -> Iterator[Piece]:
    yield Piece("result", text_of(content), path, str(call_id or ""), is_error=is_error)
    if isinstance(content, list):
        yield from (block_piece("result", b, (*path, n)) for n, b in enumerate(content) if not is_text(b))


def _readable(value: object) -> object:
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items() if not _is_unreadable(key, item)}
    return [_readable(item) for item in value] if isinstance(value, list) else value


def _is_unreadable(key: str, value: object) -> bool:
    encoded = key == "data" and isinstance(value, str) and _BASE64.fullmatch(value)
    return bool(encoded) or key in ("encrypted_content", "encrypted_index", "cache_control")
