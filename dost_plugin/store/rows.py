"""Converts between dataclasses and stored rows. Another version of DOST may have added fields to a row."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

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


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _as_tuple(items: list[Any]) -> tuple[Any, ...]:
    return tuple(_as_tuple(item) if type(item) is list else item for item in items)
