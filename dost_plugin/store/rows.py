"""Converts dataclasses to stored rows, rows and names to bytes, and each of them back.

Another version of DOST may have added fields to a row. Any string that JSON allows survives, lone surrogates
included.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

COMPRESS_FROM = 1_500  # Bytes. The record that every request writes and reads is usually smaller.
_ZLIB_MARK = b"x"  # Every zlib stream starts with this byte, and no JSON text does.
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

UNREADABLE = (zlib.error, UnicodeDecodeError, json.JSONDecodeError)
"""What decoding raises for bytes that this module did not write."""
MALFORMED = (TypeError, LookupError, ValueError, AttributeError)
"""The exceptions that reading a row of the wrong shape raises."""


def load(kind: type[T], row: Mapping[str, Any], **parsed: Any) -> T:
    """Builds a dataclass from a row, and from the fields that the caller has `parsed` itself.

    Unknown fields are ignored, and JSON's lists become the tuples that they were.
    """
    for name in _field_names(kind):  # type: ignore[arg-type]
        if name in row and name not in parsed:
            value = row[name]
            parsed[name] = _as_tuple(value) if type(value) is list else value
    return kind(**parsed)


def dump(value: Any) -> dict[str, Any]:
    """Returns a dataclass's fields. Unlike `dataclasses.asdict`, it copies nothing inside them."""
    return {name: getattr(value, name) for name in _field_names(type(value))}  # type: ignore[arg-type]


def encode_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def decode_name(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def encode_row(value: Any) -> bytes:
    data = encode_name(_to_json(value))
    return data if len(data) < COMPRESS_FROM else zlib.compress(data, level=1)


def decode_row(data: bytes) -> Any:
    return json.loads(decode_name(zlib.decompress(data) if data.startswith(_ZLIB_MARK) else data))


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _as_tuple(items: list[Any]) -> tuple[Any, ...]:
    return tuple(_as_tuple(item) if type(item) is list else item for item in items)
