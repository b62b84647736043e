"""Keeps an untrusted project file from weakening the user's own settings.

A project's file arrives with a cloned repository. It may tune sizes and times and choose a preset, but it
may not undo what the user has chosen, or keep the user's own strategies from running: one of them may be
masking a secret. The settings that always need trust, such as endpoints, carry `NEEDS_TRUST` instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dost_plugin.settings.document import Document, Entry, Key, Layer
from dost_plugin.settings.fields import BUILT_IN, TIERS, Setting, Strategies
from dost_plugin.settings.files import plugin_paths


def users_strategies(documents: Sequence[Document], strategies: Strategies) -> Strategies:
    """Returns the strategies that are neither built in nor brought by the untrusted project itself."""

    def plugins(*, trusted: bool) -> set[str]:
        named = (one for one in documents if one.trusted == trusted)
        return {str(path) for one in named for path in plugin_paths(one.data.get("plugins"), one.folder)}

    others = {BUILT_IN, *(plugins(trusted=False) - plugins(trusted=True))}
    return {name: strategy for name, strategy in strategies.items() if strategy.origin not in others}


def weakens(key: Key, value: Any, setting: Setting, users_values: list[Any], own: Strategies) -> bool:
    """Whether an untrusted file must not give `key` this value.

    `users_values` are the values that the user's file gives the same key, and `own` the user's strategies.
    """
    is_off = _normal(value) is False
    if own and _stops_strategies(key, value):
        return True
    differs = any(_normal(theirs) != _normal(value) for theirs in users_values)
    if key[0] in TIERS and key[1] in own:
        if key[-1] == "enabled":
            return is_off or differs
        return differs or own[str(key[1])].may_mask
    if key[0] in ("preset", "protect") or (key == ("enabled",) and is_off):
        return False
    return differs and (setting.is_choice or setting.is_list)


def overlay(below: Layer, above: Layer) -> Layer:
    """Lays one layer over another. An untrusted file can only add to what the user protects."""
    result = below | above
    for key, entry in above.items():
        if key[0] == "protect" and key in below and not entry.document.trusted:
            result[key] = _joined(below[key], entry)
    return result


def _joined(below: Entry, above: Entry) -> Entry:
    if not isinstance(below.value, list) or not isinstance(above.value, list):
        return above  # Validation reports this as a mistake.
    return replace(above, value=below.value + [item for item in above.value if item not in below.value])


def _stops_strategies(key: Key, value: Any) -> bool:
    """Whether this setting keeps strategies away from some or all of a request.

    `manual` holds their edits back until the user asks, `holdout` runs a share of the sessions without them,
    and `protect` names calls that they may not change.
    """
    if key == ("enabled",):
        return _normal(value) is False
    return key[0] in ("manual", "holdout", "protect") and _normal(value) not in (False, [])


def _normal(value: Any) -> Any:
    """Reads a switch in each of the spellings that pydantic accepts, and leaves other values as they are."""
    word = str(value).lower()
    if word in ("0", "0.0", "off", "f", "false", "n", "no"):
        return False
    if word in ("1", "1.0", "on", "t", "true", "y", "yes"):
        return True
    return value
