"""Settings as they are shown to a person: in the units that they write, and without secrets."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from dost_plugin.settings.document import dotted
from dost_plugin.settings.fields import Setting
from dost_plugin.settings.layers import Layers
from dost_plugin.settings.values import MULTIPLES, SECONDS, Duration, Share, Tokens

_SECRET_NAME = re.compile(r"(?i)(?:api.?key|password|secret|(?<![a-z])token|authorization)$")
# The second form is a password with an unescaped slash. Neither may hide the real host from `dost trust`.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/?#\\\s]*|[^/?#\\\s:]*:(?!\d*[/?#\\])\S*)@")
_QUERY_VALUE = re.compile(r"(?<==)[^&]+")


@dataclass(frozen=True)
class Shown:
    key: str
    value: Any
    """Fit for JSON."""
    text: str
    """Fit for YAML."""
    origin: str


def in_force(layers: Layers, model: str) -> Iterator[Shown]:
    settings, entries = layers.settings(model), layers.entries(model)
    data = settings.model_dump(by_alias=True, serialize_as_any=True)
    for key, setting in layers.tree.walk():
        if isinstance(setting, Setting):
            value = data
            for name in key:
                value = value[name]
            value = redacted(plain(value), key[-1])
            origin = entries[key].place if key in entries else "default"
            yield Shown(dotted(key), value, as_yaml(humane(setting, value)), origin)


def plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str)


def redacted(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: redacted(one, str(key)) for key, one in value.items()}
    if isinstance(value, list):
        return [redacted(one, name) for one in value]
    if isinstance(value, str) and _SECRET_NAME.search(name):
        return "***"
    if isinstance(value, str) and re.match(r"\s*[\w+.-]+://", value):
        address, mark, query = _CREDENTIALS.sub("***@", value, count=1).partition("?")
        return address + mark + _QUERY_VALUE.sub("***", query)
    return value


def humane(setting: Setting, value: Any) -> Any:
    """`30d` for 2592000, where the setting's type reads it back."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not value:
        return value
    if setting.is_a(Share) and value <= 1:
        return f"{value * 100:g}%"
    units = SECONDS if setting.is_a(Duration) else MULTIPLES if setting.is_a(Tokens) else {}
    whole = [f"{int(value // size)}{unit}" for unit, size in units.items() if value % size == 0]
    return whole[-1].replace("m", "M" if units is MULTIPLES else "m") if whole else value


def as_yaml(value: Any) -> str:
    """On one line, which takes double quotes where a text has several."""
    for style in (None, '"'):
        text = yaml.safe_dump(
            [value], default_flow_style=True, default_style=style, width=math.inf, allow_unicode=True
        )
        if text.count("\n") == 1:
            break
    return text.strip()[1:-1]
