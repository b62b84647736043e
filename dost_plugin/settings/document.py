"""A settings file as plain data that remembers its lines, read under fixed limits."""

import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dost_plugin.core.errors import SettingsError, printable

MAX_BYTES = 128 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000
"""The most values that a file may hold, counted with every YAML alias expanded."""

Key = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


@dataclass(frozen=True)
class Document:
    """One source of settings: a file, a preset or a mapping."""

    name: str
    data: Mapping[str, Any]
    folder: Path
    """The folder from which the document's relative paths start."""
    lines: Mapping[Key, int] = field(default_factory=dict)
    trusted: bool = True

    def place(self, key: Key) -> str:
        """Returns `FILE:LINE` for a key, or for the closest section around it."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.name}:{self.lines[key]}" if key else self.name


@dataclass(frozen=True)
class Entry:
    """A value, and where it was written."""

    value: Any
    document: Document
    key: Key

    @property
    def place(self) -> str:
        return self.document.place(self.key)

    def mistake(self, problem: str, within: Key = ()) -> str:
        """Returns an error message that starts with this entry's file, line and key."""
        return f"{self.document.place((*self.key, *within))}: {dotted(self.key)}: {problem}"


Layer = dict[Key, Entry]
"""Settings as a flat mapping, with one entry for each."""


def dotted(key: Key) -> str:
    return printable(".".join(str(part)[:80] for part in key))


def read(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would block
            raise SettingsError(f"{path}: not a regular file")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise SettingsError(f"{path}: larger than the limit of {MAX_BYTES // 1024} KB")
    return content


def parse(content: bytes, path: Path, *, name: str = "", trusted: bool = True) -> Document:
    name = name or str(path)
    try:
        loader = _Loader(content)  # given bytes, PyYAML reads UTF-8 or UTF-16 by the byte-order mark
        root = loader.get_single_node()
        data = loader.convert(root, ()) if root else None
    except yaml.MarkedYAMLError as error:
        raise SettingsError(f"{name}:{_explain(error)}") from error
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise SettingsError(f"{name}:{line}: {error.reason}; save the file as plain UTF-8 text") from error
    if not isinstance(data, dict | None):
        raise SettingsError(f"{name}:1: expected lines of the form `setting: value`")
    return Document(name, data or {}, path.parent, loader.lines, trusted)


def _explain(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    assert mark is not None
    text = ", ".join(filter(None, [error.context, error.problem]))
    if error.context_mark and error.context_mark.line != mark.line:
        text += f" (begun on line {error.context_mark.line + 1})"
    if "alias" in text and "limit" not in text:
        text += "; put a value that starts with * in quotes"
    elif "escape" in text:
        text += "; put a value with backslashes in single quotes"
    elif r"'\t'" in text:
        text += "; use spaces, not tabs"
    elif "\xa0" in (mark.buffer or ""):
        text += "; replace the file's non-breaking spaces with plain ones"
    return f"{mark.line + 1}: {printable(text)}"


def _mistake(mark: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.BaseLoader):
    """Builds no objects, and leaves `off`, `no` and `1:30` as text, for each setting's type to read."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self.lines: dict[Key, int] = {}
        self._depth = 0
        self._values = 0

    def _limit(self, mark: Any, depth: int, values: int) -> None:
        if depth > MAX_DEPTH:
            raise _mistake(mark, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise _mistake(mark, f"more than the limit of {MAX_VALUES:,} values, with aliases expanded")

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self._depth += 1
        self._limit(self.get_mark(), self._depth, 0)
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def convert(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        self._values += 1
        self._limit(node.start_mark, depth, self._values)
        if node.tag not in (self.DEFAULT_SCALAR_TAG, self.DEFAULT_SEQUENCE_TAG, self.DEFAULT_MAPPING_TAG):
            raise _mistake(
                node.start_mark, "YAML tags are not read; put a value that starts with ! in quotes"
            )
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain(node.value)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        self.lines.update({(*key, at): item.start_mark.line + 1 for at, item in enumerate(node.value)})
        return [self.convert(item, (*key, at), depth + 1) for at, item in enumerate(node.value)]

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        data: dict[str, Any] = {}
        seen: dict[str, int] = {}
        # `<<: *anchor` comes first, wherever it stands, so that the mapping's own keys win.
        for label, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            if not isinstance(label, yaml.ScalarNode):
                raise _mistake(label.start_mark, "a key must be a name")
            name, line = label.value, label.start_mark.line + 1
            if name in seen:
                problem = f"{dotted((*key, name))} is set twice, here and on line {seen[name]}; keep one"
                raise _mistake(label.start_mark, problem)
            seen[name] = line
            if name != "<<":
                self.lines[(*key, name)] = line
                data[name] = self.convert(value, (*key, name), depth)
                continue
            for part in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(part, yaml.MappingNode):
                    raise _mistake(label.start_mark, "only mappings can be merged with <<")
                data.update(self.convert(part, key, depth))
        return data


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    # `100.000` stays text: as a count of tokens, it must not be read as 100.
    if re.fullmatch(r"-?\d+\.\d+", text) and not re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        return float(text)
    return text
