"""Edits JSON in place, with the comments and trailing commas that some hosts allow."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from dost_plugin.hosts.editing import KeyPath

EMPTY = "{\n}\n"

# Only a token that is neither space nor a comment fills the group.
_TOKEN = re.compile(r'\s+|//[^\r\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*+"|[\w.+-]+|.)', re.DOTALL)
_END = re.compile("()")
_LINE_COMMENT = re.compile(r"[ \t]*//[^\r\n]*")
_CLOSERS = {"{": "}", "[": "]"}


def load(text: str) -> Any:
    return _parse(text).value


def dump(value: Any) -> str:
    """Return the source text of a value, on one line."""
    return json.dumps(value)


def source_at(text: str, path: KeyPath) -> str:
    """Return an existing value as it was typed."""
    node, _ = _descend(text, path)
    return text[node.value_start : node.end]


def put(text: str, path: KeyPath, source: str) -> str:
    """Set the value at a path, and make the objects that lead to it."""
    node, missing = _descend(text, path)
    if not missing:
        return text[: node.value_start] + source + text[node.end :]
    for key in reversed(missing[1:]):
        source = f"{{{dump(key)}: {source}}}"
    return _add_child(text, node, f"{dump(missing[0])}: {source}")


def append(text: str, path: KeyPath, value: Any) -> str:
    """Add an item to the array at a path, which need not exist yet."""
    node, missing = _descend(text, path)
    if missing:
        return put(text, path, dump([value]))
    return _add_child(text, node, dump(value))


def remove(text: str, path: KeyPath) -> str:
    """Remove the value at a path, with its comma and the space before it. This undoes an addition."""
    parent, _ = _descend(text, path[:-1])
    child, _ = _descend(text, path)
    start = len(text[: child.start].rstrip())
    rest = text[child.end if child.comma is None else child.comma + 1 :]
    follows_comment = "//" in text[text.rfind("\n", 0, start) + 1 : start]
    may_move_up = re.match(r"[ \t]*[\r\n]", rest) or (rest[:1] in _CLOSERS.values() and not follows_comment)
    if "\n" in text[start : child.start] and not may_move_up:
        start = child.start  # the rest of this line stays where it is

    comma = child.comma
    if comma is None and len(parent.children) > 1:
        comma = parent.children[-2].comma
    cuts = [(start, child.end)]
    if comma is not None:
        cuts.append((comma, comma + 1))
    for begin, end in sorted(cuts, reverse=True):
        text = text[:begin] + text[end:]
    return text


@dataclass
class _Node:
    """A value and its offsets in the text. A member of an object starts at its key."""

    value: Any
    start: int
    value_start: int
    end: int
    children: list["_Node"] = field(default_factory=list)
    key: str | int | None = None
    comma: int | None = None
    """The offset of the comma that follows it."""


def _descend(text: str, path: KeyPath) -> tuple[_Node, KeyPath]:
    """Follow a path as far as it exists. Return the last node, and the keys that are left."""
    node = _parse(text)
    for depth, key in enumerate(path):
        matches = [child for child in node.children if child.key == key]
        if not matches:
            return node, path[depth:]
        node = matches[-1]  # of two equal keys, parsers take the last
    return node, ()


def _add_child(text: str, parent: _Node, source: str) -> str:
    """Add an element or a member at the end of an array or object, laid out like the last one there."""
    if text == EMPTY:
        return f"{{\n  {source}\n}}\n"
    if not parent.children:
        closer = len(text[: parent.end - 1].rstrip(" \t"))
        return text[:closer] + source + text[closer:]
    last = parent.children[-1]
    indent = text[text.rfind("\n", 0, last.start) + 1 : last.start]
    after = last.end if last.comma is None else last.comma + 1
    gap = " "
    if not indent.strip():
        gap = ("\r\n" if "\r\n" in text else "\n") + indent
        if comment := _LINE_COMMENT.match(text, after):
            after = comment.end()  # the comment belongs to the line that it is on
    if last.comma is not None:
        return f"{text[:after]}{gap}{source},{text[after:]}"
    return f"{text[: last.end]},{text[last.end : after]}{gap}{source}{text[after:]}"


def _parse(text: str) -> _Node:
    """Raises `json.JSONDecodeError`, which names the line."""
    tokens = _tokens(text)
    root = _parse_value(next(tokens), tokens)
    _expect(next(tokens), "")
    return root


def _tokens(text: str) -> Iterator[re.Match[str]]:
    """Yield the tokens, and after them an empty one for as long as the parser asks."""
    yield from (token for token in _TOKEN.finditer(text) if token[1])
    while end := _END.match(text, len(text)):
        yield end


def _parse_value(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
    if first[1] not in _CLOSERS:
        try:
            return _Node(json.loads(first[1], strict=False), first.start(), first.start(), first.end())
        except ValueError:
            raise _unexpected(first) from None
    is_object = first[1] == "{"
    children: list[_Node] = []
    token = next(tokens)
    while token[1] != _CLOSERS[first[1]]:
        if is_object:
            child = _parse_member(token, tokens)
        else:
            child = _parse_value(token, tokens)
            child.key = len(children)
        children.append(child)
        token = next(tokens)
        if token[1] == ",":
            child.comma = token.start()
            token = next(tokens)
        else:
            _expect(token, _CLOSERS[first[1]])
    value: Any = [child.value for child in children]
    if is_object:
        value = {child.key: child.value for child in children}
    return _Node(value, first.start(), first.start(), token.end(), children)


def _parse_member(key: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
    if not key[1].startswith('"'):
        raise _unexpected(key)
    name = _parse_value(key, tokens).value
    _expect(next(tokens), ":")
    node = _parse_value(next(tokens), tokens)
    node.key = name
    node.start = key.start()
    return node


def _expect(token: re.Match[str], wanted: str) -> None:
    if token[1] != wanted:
        raise _unexpected(token)


def _unexpected(token: re.Match[str]) -> json.JSONDecodeError:
    found = repr(token[1][:40]) if token[1] else "end of file"
    return json.JSONDecodeError(f"unexpected {found}", token.string, token.start())
