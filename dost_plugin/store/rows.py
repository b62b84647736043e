"""From a stored row back to its class. Another version of DOST may have added fields to it."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

MALFORMED = (TypeError, LookupError, ValueError, AttributeError)
"""What reading a row of the wrong shape raises."""


def load(kind: type[T], row: Mapping[str, Any], **parsed: Any) -> T:
    """Ignores unknown fields, and makes JSON's lists the tuples that they were."""
    known = _names(kind)  # type: ignore[arg-type]
    return kind(
        **{name: _tuples(row[name]) for name in row if name in known and name not in parsed}, **parsed
    )


def dump(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _names(type(value))}  # type: ignore[arg-type]


@cache
def _names(kind: Any) -> dict[str, None]:
    return dict.fromkeys(field.name for field in fields(kind))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
