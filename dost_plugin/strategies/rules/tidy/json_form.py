"""A shorter way to write JSON, and its inverse.

The short text is JSON without spaces, with three additions:

- An array of objects with the same keys is one template, which holds all that they share, and a row each.
- A long string that holds JSON is written as that JSON, after a note.
- A long string of many lines stands between lines of three quotes, without escapes.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dost_plugin.strategies.rules.tidy.forms import MARKUP_LINE, ShortForm

_UNINDENTED_NOTE = "[DOST: JSON shown without its indentation]\n"
_NESTED_NOTE = "[DOST: a string of this JSON:]"
_TABLE_START = re.compile(r"\[\n\[DOST: (\d+) objects ")
_TABLE_NOTE_END = "; each line fills the _ in order]\n"
_BLOCK_START = '"""\n'
_BLOCK_END = '\n"""'
_BLANK = object()

_FEWEST_ROWS = 3
_MOST_COLUMNS = 16  # In a longer row, the model would lose count.
_LONG = 200  # Characters that make a string, or the repeats of a template, worth a note.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f]")
_SURROGATE = re.compile("[\ud800-\udfff]")  # Half of a pair can only be sent as an escape.


@dataclass(frozen=True)
class _Layout:
    """How a JSON text was printed."""

    indent: str | None
    separators: tuple[str, str]
    ensure_ascii: bool
    ending: str

    def dump(self, value: Any) -> str:
        text = json.dumps(
            value, indent=self.indent, separators=self.separators, ensure_ascii=self.ensure_ascii
        )
        return text + self.ending


def shorten_json(text: str) -> ShortForm | None:
    layouts: list[_Layout] = []  # Of the text, and then of each string of JSON in it.
    try:
        short = _write_document(text, layouts)
    except RecursionError:
        return None
    if short is None or _SURROGATE.search(short):
        return None
    if layouts[0].indent:
        short = _UNINDENTED_NOTE + short
    return ShortForm(short, lambda short: _Reader(short.removeprefix(_UNINDENTED_NOTE), layouts).document())


def _parse(text: str) -> tuple[Any, _Layout] | None:
    """Return the value and a layout that prints it as this very text. `1.10` or a repeated key has none."""
    if not text.startswith(("{", "[")):
        return None
    try:
        value = json.loads(text)
    except ValueError:
        return None
    indentation = re.match(r".\n([ \t]+)", text)
    indent = indentation[1] if indentation else None
    ending = text[len(text.rstrip()) :]
    for separators in ((",", ": "), (", ", ": "), (",", ":")):
        layout = _Layout(indent, separators, text.isascii(), ending)
        if layout.dump(value) == text:
            return value, layout
    return None


# Writing


def _write_document(text: str, layouts: list[_Layout]) -> str | None:
    parsed = _parse(text)
    if parsed is None:
        return None
    value, layout = parsed
    layouts.append(layout)
    return _write(value, layouts)


def _write(value: Any, layouts: list[_Layout]) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_plain(key)}:{_write(item, layouts)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        if table := _write_table(value):
            return table
        items = [_write(item, layouts) for item in value]
        # Long items get a line each, so that a clip falls between them.
        separator = ",\n" if sum(map(len, items)) > _LONG * len(items) else ","
        return "[" + separator.join(items) + "]"
    if isinstance(value, str) and len(value) > _LONG:
        if nested := _write_document(value, layouts):
            return _NESTED_NOTE + nested
        is_safe = '"""' not in value and not _UNPRINTABLE.search(value) and not MARKUP_LINE.search(value)
        if is_safe and value.count("\n") > 4:
            return _BLOCK_START + value + _BLOCK_END
    return _plain(value)


def _plain(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _write_table(objects: Sequence[Any]) -> str | None:
    if len(objects) < _FEWEST_ROWS or not _have_same_keys(objects):
        return None
    columns: list[list[str]] = []
    template = _write_template(objects, columns)
    if not 0 < len(columns) <= _MOST_COLUMNS or len(template) * (len(objects) - 1) < _LONG:
        return None
    rows = "\n".join(",".join(row) for row in zip(*columns, strict=True))
    return f"[\n[DOST: {len(objects)} objects {template}{_TABLE_NOTE_END}{rows}\n]"


def _write_template(values: Sequence[Any], columns: list[list[str]]) -> str:
    """Write what the values share, with `_` where they differ. Each `_` adds a column to `columns`."""
    if _have_same_keys(values):
        fields = (
            f"{_plain(key)}:{_write_template([value[key] for value in values], columns)}" for key in values[0]
        )
        return "{" + ",".join(fields) + "}"
    cells = [_plain(value) for value in values]
    if len(set(cells)) == 1:
        return cells[0]
    columns.append(cells)
    return "_"


def _have_same_keys(values: Sequence[Any]) -> bool:
    return all(isinstance(value, dict) and list(value) == list(values[0]) for value in values)


# Reading back


class _Reader:
    """Parses the short text. It raises ValueError where that is malformed."""

    def __init__(self, text: str, layouts: Sequence[_Layout]) -> None:
        self._text = text
        self._position = 0
        self._layouts = list(layouts)

    def document(self) -> str:
        layout = self._layouts.pop(0)
        return layout.dump(self._value())

    def _value(self) -> Any:
        if self._skip(_NESTED_NOTE):
            return self.document()
        if self._skip(_BLOCK_START):
            return self._read_until(_BLOCK_END)
        if table := _TABLE_START.match(self._text, self._position):
            self._position = table.end()
            return self._table(int(table[1]))
        if self._skip("{"):
            return dict(self._field() for _ in self._items_until("}"))
        if self._skip("["):
            return [self._value() for _ in self._items_until("]")]
        if self._skip("_"):
            return _BLANK
        value, self._position = json.JSONDecoder().raw_decode(self._text, self._position)
        return value

    def _field(self) -> tuple[str, Any]:
        key = self._value()
        self._read_until(":")
        return key, self._value()

    def _items_until(self, closer: str) -> Iterator[None]:
        while not self._skip(closer):
            yield
            if self._skip(","):
                self._skip("\n")

    def _table(self, length: int) -> list[Any]:
        template = self._value()
        self._read_until(_TABLE_NOTE_END)
        rows = [json.loads("[" + self._read_until("\n") + "]") for _ in range(length)]
        self._read_until("]")
        return [_fill(template, row) for row in rows]

    def _skip(self, expected: str) -> bool:
        is_there = self._text.startswith(expected, self._position)
        if is_there:
            self._position += len(expected)
        return is_there

    def _read_until(self, end: str) -> str:
        start = self._position
        stop = self._text.index(end, start)
        self._position = stop + len(end)
        return self._text[start:stop]


def _fill(template: Any, cells: list[Any]) -> Any:
    if template is _BLANK:
        return cells.pop(0)
    if isinstance(template, dict):
        return {key: _fill(value, cells) for key, value in template.items()}
    return template
