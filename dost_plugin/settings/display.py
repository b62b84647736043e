"""Settings as they are shown to a person: in the units that they write, and without secrets."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from dost_plugin.settings.document import Entry, Key, dotted
from dost_plugin.settings.fields import Setting
from dost_plugin.settings.layers import Layers
from dost_plugin.settings.schema import Section, Settings, StrategySettings
from dost_plugin.settings.source import disabled_by_environment
from dost_plugin.settings.values import MULTIPLES, SECONDS, Duration, Share, Tokens

_SECRET_NAME = re.compile(r"(?i)(?:api.?key|password|secret|(?<![a-z])token|authorization)$")
# The second form is a password with an unescaped slash. Neither may hide the real host from `dost trust`.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/?#\\\s]*|[^/?#\\\s:]*:(?!\d*[/?#\\])\S*)@")
_QUERY_VALUE = re.compile(r"(?<==)[^&]+")


@dataclass(frozen=True)
class SettingRow:
    """One setting as `dost config check` shows it."""

    key: str
    value: Any
    """The value as JSON data."""
    text: str
    """The value as a user would write it in YAML."""
    origin: str


def in_force(layers: Layers, model: str) -> Iterator[SettingRow]:
    """Yields every setting with its value for this model, and the place that the value came from."""
    entries = layers.entries(model)
    data = layers.settings(model).model_dump(by_alias=True, serialize_as_any=True)
    for key, setting in layers.tree.walk():
        if key == ("enabled",) and disabled_by_environment():
            yield SettingRow("enabled", False, "false", "DOST_DISABLED")
        elif isinstance(setting, Setting):
            value = data
            for name in key:
                value = value[name]
            value = redacted(plain(value), key[-1])
            origin = entries[key].place if key in entries else "default"
            yield SettingRow(dotted(key), value, as_yaml(with_unit(setting, value)), origin)


def overridden(layers: Layers, model: str) -> Iterator[tuple[Entry, str]]:
    """Yields each entry of the user's files that does less than it says, with a sentence on why."""
    settings = layers.settings(model)
    winners = layers.entries(model)
    for key, entry in layers.written_for(model):
        winner = winners[key]
        is_added_to = key[0] == "plugins" or (key[0] == "protect" and not winner.document.trusted)
        if winner.value != entry.value and not is_added_to:
            yield entry, f"It has no effect, because {winner.place} sets it too."
        elif reason := _overriding_setting(settings, key):
            yield entry, reason


def _overriding_setting(settings: Settings, key: Key) -> str | None:
    if not settings.enabled and key[0] not in ("enabled", "store"):
        return "It has no effect, because enabled is false."
    if settings.manual and key[0] == "planner":
        return "It has no effect, because manual is true."
    section: Any = settings
    for name in key[:-1]:
        section = section[name] if isinstance(section, dict) else getattr(section, str(name), None)
        if isinstance(section, StrategySettings) and not section.enabled and key[-1] != "enabled":
            return f"It has no effect, because {dotted(key[:2])} is off."
    return section.overridden(settings).get(str(key[-1])) if isinstance(section, Section) else None


def plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str)


def redacted(value: Any, name: str = "") -> Any:
    """Returns a setting's value with its passwords and keys replaced by stars."""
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


def with_unit(setting: Setting, value: Any) -> Any:
    """Returns a number with its unit, such as `30d` for 2592000, if the setting's type can read that back."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not value:
        return value
    if setting.is_a(Share) and value <= 1:
        return f"{value * 100:g}%"
    units: dict[str, int] = {}
    if setting.is_a(Duration):
        units = SECONDS
    elif setting.is_a(Tokens):
        units = {"k": MULTIPLES["k"], "M": MULTIPLES["m"]}
    whole = [f"{int(value // size)}{unit}" for unit, size in units.items() if value % size == 0]
    return whole[-1] if whole else value


def as_yaml(value: Any) -> str:
    """Returns a value as one line of YAML. A text of several lines needs double quotes for that."""
    for style in (None, '"'):
        text = yaml.safe_dump(
            [value], default_flow_style=True, default_style=style, width=math.inf, allow_unicode=True
        )
        if text.count("\n") == 1:
            break
    return text.strip()[1:-1]
