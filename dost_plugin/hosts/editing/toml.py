"""Edits TOML with tomlkit, so that comments, order and spacing stay.

tomlkit is given one section at a time: the lines between two table headers. Given a whole file, it would
gather the tables of an array in one place, and would delete the comments that follow a table along with it.
"""

import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from typing import Any

import tomlkit

from dost_plugin.hosts.editing import KeyPath, value_at


def load(text: str) -> Any:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        last_line = text.count("\n") + 1
        raise ValueError(str(error).replace("at end of document", f"at line {last_line}")) from error


def dump(value: Any) -> str:
    """Return the source text of a value, on one line."""
    array = tomlkit.array()
    array.append(value)
    return array.as_string()[1:-1]


def source_at(text: str, path: KeyPath) -> str:
    """Return an existing value as it was typed."""
    section = _File(text).holder_of(path)
    if section is None:
        return dump(value_at(load(text), path))
    value = value_at(tomlkit.parse(section.body), section.relative(path))
    return str(tomlkit.item(value).as_string())


def put(text: str, path: KeyPath, source: str) -> str:
    """Set the value at a path, and make the tables that lead to it."""
    file = _File(text)
    value = tomlkit.value(source)
    for depth in range(len(path), 0, -1):
        if section := file.holder_of(path[:depth]):
            # The value or an ancestor is inline or has a dotted key, so no header can extend it.
            parent = path[: min(depth, len(path) - 1)]
            for key in reversed(path[len(parent) + 1 :]):
                value = tomlkit.value(dump({key: value.unwrap()}))
            document = tomlkit.parse(section.body)
            value_at(document, section.relative(parent))[path[len(parent)]] = value
            section.body = document.as_string()
            return file.text()
    if isinstance(value, dict):
        file.add_section(f"[{_dotted(path)}]", value.unwrap())
    elif section := file.section_at(path[:-1]):
        section.add_line(f"{_dotted(path[-1:])} = {source}\n")
    else:
        file.add_section(f"[{_dotted(path[:-1])}]", {path[-1]: value.unwrap()})
    return file.text()


def append(text: str, path: KeyPath, value: Any) -> str:
    """Add an item to the array at a path, which need not exist yet."""
    file = _File(text)
    if section := file.holder_of(path):
        document = tomlkit.parse(section.body)
        value_at(document, section.relative(path)).append(tomlkit.value(dump(value)))
        section.body = document.as_string()
    elif not isinstance(value, dict) or any(file.holder_of(path[:depth]) for depth in range(len(path))):
        return put(text, path, dump([value]))
    else:
        file.add_section(f"[[{_dotted(path)}]]", value)
    return file.text()


def remove(text: str, path: KeyPath) -> str:
    """Remove the value at a path. Comments on lines of their own stay."""
    file = _File(text)
    for section in file.sections:
        if section.path[: len(path)] == path:
            items = tomlkit.parse(section.body).body
            section.header = ""
            section.body = "".join(item.as_string() for key, item in items if key is None)
        elif section.holds(path):
            document = tomlkit.parse(section.body)
            del value_at(document, section.relative(path[:-1]))[path[-1]]
            section.body = document.as_string()
            if not section.body and file.has_tables_below(section.path):
                section.header = ""  # those tables imply this one
    return file.text()


@dataclass
class _Section:
    path: KeyPath
    header: str
    body: str = ""

    def relative(self, path: KeyPath) -> KeyPath:
        return path[len(self.path) :]

    def holds(self, path: KeyPath) -> bool:
        """Say whether the value at this path stands in the section's own lines."""
        if len(path) <= len(self.path) or path[: len(self.path)] != self.path:
            return False
        return value_at(tomllib.loads(self.body), self.relative(path)) is not None

    def add_line(self, line: str) -> None:
        """Add the line at the top, since the comments at the bottom describe the next table."""
        schema = re.match(r"#:schema.*\n", self.body)  # editors look for it on the first line
        start = schema.end() if schema else 0
        self.body = self.body[:start] + line + self.body[start:]


class _File:
    """A file's sections. Each of their lines ends in LF, and `text` restores the file's own line ends."""

    def __init__(self, text: str) -> None:
        self._uses_crlf = "\n" in text and text.count("\n") == text.count("\r\n")
        self._lacks_final_newline = bool(text) and not text.endswith("\n")
        if self._uses_crlf:
            text = text.replace("\r\n", "\n")
        if self._lacks_final_newline:
            text += "\n"

        self.sections = [_Section((), "")]
        array_lengths: Counter[KeyPath] = Counter()
        for line in re.findall(r"[^\n]*\n", text):
            # Inside a string or an array that spans lines, the text so far is not valid by itself.
            if line.lstrip().startswith("[") and _is_valid(self.sections[-1].body):
                self.sections.append(_Section(_header_path(line, array_lengths), line))
            else:
                self.sections[-1].body += line

    def holder_of(self, path: KeyPath) -> _Section | None:
        return next((section for section in self.sections if section.holds(path)), None)

    def section_at(self, path: KeyPath) -> _Section | None:
        return next((section for section in self.sections if section.path == path), None)

    def has_tables_below(self, path: KeyPath) -> bool:
        """Say whether a table, which is no item of an array, has sections for its own tables."""
        if not path or isinstance(path[-1], int):
            return False
        return any(other.path[: len(path)] == path and other.path != path for other in self.sections)

    def add_section(self, header: str, table: dict[Any, Any]) -> None:
        body = "".join(f"{_dotted((key,))} = {dump(value)}\n" for key, value in table.items())
        self.sections.append(_Section((), f"{header}\n", body))

    def text(self) -> str:
        text = "".join(section.header + section.body for section in self.sections)
        if self._lacks_final_newline:
            text = text.removesuffix("\n")
        return text.replace("\n", "\r\n") if self._uses_crlf else text


def _header_path(header: str, array_lengths: Counter[KeyPath]) -> KeyPath:
    """Return the path of the table that a header opens. Below an array, that is in its latest table."""
    path: KeyPath = ()
    table: Any = tomllib.loads(header)
    while table:
        [(key, table)] = table.items()
        path = (*path, key)
        if isinstance(table, list):
            array_lengths[path] += 1
            table = None
        if array_lengths[path]:
            path = (*path, array_lengths[path] - 1)
    return path


def _dotted(path: KeyPath) -> str:
    return ".".join(tomlkit.key(key).as_string() for key in path if isinstance(key, str))


def _is_valid(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
