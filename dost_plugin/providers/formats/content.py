"""Helpers for reading and changing the content of messages.

In OpenAI's and Anthropic's formats, content is a string or a list of blocks, each with a `type`.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from dost_plugin.core.conversation import MAX_NESTING, Json, Kind, strings
from dost_plugin.reading import is_reminder

JsonPath = tuple[int | str, ...]
"""The keys that lead from a step's list of messages to a value inside it."""
T = TypeVar("T")

THINKING_TYPES = ("thinking", "redacted_thinking")
_TEXT_TYPES = ("text", "input_text", "output_text")
_MEDIA_TYPES = (
    "image",
    "image_url",
    "input_image",
    "document",
    "file",
    "input_file",
    "input_audio",
    "video_url",
)
# DOST does not read these blocks, but knows that they matter no longer than the step that holds them.
_FOLDABLE_TYPES = (
    "server_tool_use",
    "mcp_tool_use",
    "tool_use",
    "tool_result",
    "search_result",
    "fallback",
    "refusal",
    "reasoning",
    *THINKING_TYPES,
)
# The length of these fields says nothing of the tokens that they cost.
_UNCOUNTED_FIELDS = (
    "encrypted_content",
    "encrypted_index",
    "cache_control",
    "thoughtSignature",
    "thought_signature",
)
_IMAGE_TOKENS = 1_500
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{100,}+=*")


@dataclass(frozen=True, slots=True)
class WirePart:
    """A part as a format finds it in a message. The parser makes a `Part` of it, with the same fields."""

    kind: Kind
    text: str
    path: JsonPath
    call_id: str = ""
    tool: str = ""
    is_error: bool = False
    size: int = 0
    tokens: int | None = None
    """The part's size, where `text` only describes it. Otherwise the parser counts the text."""
    from_script: bool = False
    """It is a call that a script on the provider's side made, and not the model."""
    unknown: bool = False
    """DOST does not know what this is for, so it must stay in view."""
    signed: bool = False
    """The provider has signed the reply that holds it."""


def clone(value: T, levels: int = MAX_NESTING) -> T:
    """Copy a JSON value. This is several times quicker than `deepcopy`."""
    if levels < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {k: v if type(v) is str else clone(v, levels - 1) for k, v in value.items()}  # type: ignore[return-value]
    if isinstance(value, list):
        return [clone(item, levels - 1) for item in value]  # type: ignore[return-value]
    return value


def dump(value: object) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def locate(messages: list[Json], path: JsonPath) -> tuple[Any, Any]:
    """Return the container in which a path ends, and the key within it."""
    container: Any = messages
    for key in path[:-1]:
        container = container[key]
    return container, path[-1]


# Reading


def is_text(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str)


def text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if is_text(block))
    return "" if content is None else dump(content)


def is_from_script(call: Json) -> bool:
    caller = call.get("caller")
    return isinstance(caller, dict) and caller.get("type") != "direct"


def content_parts(kind: Kind, content: object, path: JsonPath) -> Iterator[WirePart]:
    """Yield a part for each block. Text blocks get this kind."""
    if isinstance(content, list):
        for position, block in enumerate(content):
            yield block_part(kind, block, (*path, position))
    elif isinstance(content, str) and content:
        yield text_part(kind, content, path)


def result_parts(
    content: object, path: JsonPath, call_id: object, is_error: bool = False
) -> Iterator[WirePart]:
    """Yield one part for all the text of a tool result, then one for each of its other blocks."""
    yield WirePart("result", text_of(content), path, str(call_id or ""), is_error=is_error)
    if isinstance(content, list):
        for position, block in enumerate(content):
            if not is_text(block):
                yield block_part("result", block, (*path, position))


def text_part(kind: Kind, text: str, path: JsonPath) -> WirePart:
    if kind == "user" and is_reminder(text):
        kind = "reminder"
    return WirePart(kind, text, path)


def block_part(kind: Kind, block: Any, path: JsonPath) -> WirePart:
    if is_text(block):
        return text_part(kind, block["text"], (*path, "text"))
    block_type = str(block.get("type")) if isinstance(block, dict) else ""
    if block_type not in _MEDIA_TYPES:
        is_foldable = block_type in _FOLDABLE_TYPES or block_type.endswith("_tool_result")
        return opaque_part(block, path, unknown=not is_foldable)
    match block.get("source"):
        case {"type": "text", "data": str(text)}:
            return WirePart("document", text, (*path, "source", "data"))
        case {"type": "content"}:
            return opaque_part(block, path)
    urls_and_types = (text for text in strings(block) if "/" in text[:40])
    name = block.get("filename") or block.get("title") or next(urls_and_types, "")
    return media_part(block, path, str(name), is_image="image" in block_type)


def media_part(block: Json, path: JsonPath, name: str, *, is_image: bool) -> WirePart:
    """Describe an image or a file. Its tokens are an estimate, since DOST does not decode it."""
    size = sum(map(len, strings(block)))
    label = name[:100].removeprefix("data:").partition(";")[0]
    tokens = _IMAGE_TOKENS if is_image else max(_IMAGE_TOKENS, size // 1_000)
    description = f"{'image' if is_image else 'file'} {label}, {size * 3 // 4_000} kB"
    return WirePart("media", description, path, size=size, tokens=tokens)


def opaque_part(value: object, path: JsonPath, *, unknown: bool = False) -> WirePart:
    """Describe something that DOST counts but never changes."""
    return WirePart("opaque", dump(_countable(value)), path, unknown=unknown)


def _countable(value: object) -> object:
    """Return a value without its encrypted and encoded fields."""
    if isinstance(value, list):
        return [_countable(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for key, item in value.items():
        is_encoded = key == "data" and isinstance(item, str) and _BASE64.fullmatch(item)
        if not is_encoded and key not in _UNCOUNTED_FIELDS:
            fields[key] = _countable(item)
    return fields


# Changing. Each function returns new content.


def replace_text(content: object, text: str, block_type: str) -> object:
    """Replace all the text. It goes in the last text block, since that one may carry a cache marker."""
    if not isinstance(content, list):
        return text
    last = next((block for block in reversed(content) if is_text(block)), None)
    if last is None:
        return append_block(content, text, block_type)
    blocks = []
    for block in content:
        if block is last:
            blocks.append({**block, "text": text})
        elif not is_text(block):
            blocks.append(block)
    return blocks


def append_text(content: object, text: str, block_type: str) -> object:
    """Add a line to the text with which the content ends."""
    if not isinstance(content, list):
        return f"{text_of(content)}\n{text}" if content else text
    if content and is_text(content[-1]) and "citations" not in content[-1]:
        return [*content[:-1], {**content[-1], "text": f"{content[-1]['text']}\n{text}"}]
    return append_block(content, text, block_type)


def append_block(content: object, text: str, block_type: str) -> list[Any]:
    """Add a text block. The blocks that were there stay as they are."""
    if not isinstance(content, list):
        content = [{"type": block_type, "text": content}] if content else []
    return [*content, {"type": block_type, "text": text}]
