"""The tree of known settings, and what a field's annotation says about how to read its value."""

from collections import abc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeGuard, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dost_plugin.settings.schema import Settings, StrategySettings
from dost_plugin.settings.values import NEEDS_TRUST, Pattern

BUILT_IN = "built in"
TIERS = ("rules", "judgment")
_LISTS = (tuple, list, set, frozenset, abc.Sequence)


class StrategyInfo(NamedTuple):
    """What the settings need to know about a strategy."""

    tier: str
    settings_class: type[StrategySettings]
    origin: str = BUILT_IN
    """Where it comes from. For a strategy in a plugin file, this is the file's path."""
    may_mask: bool = False
    """Whether it has one of the hooks with which secrets are masked."""


Strategies = Mapping[str, StrategyInfo]


@dataclass(frozen=True)
class Setting:
    """One value in the YAML."""

    info: FieldInfo

    def has(self, *parts: object) -> bool:
        """Whether one of these types, markers or literals occurs anywhere in the annotation."""
        found = [*self.info.metadata, *_parts(self.info.annotation, set())]
        return any(type(one) is type(part) and one == part for one in found for part in parts)

    def is_a(self, kind: Any) -> bool:
        """Whether the setting has this type from `values.py`. Each type is known by its validator."""
        return self.has(get_args(kind)[-1])

    def is_path(self, value: Any) -> bool:
        """A model or a program may be given by name, or by a path that starts with a dot."""
        if (
            self.needs_trust
            and not self.is_a(Pattern)
            and str(value).startswith(("./", "../", ".\\", "..\\"))
        ):
            return True
        return self.has(Path) and value is not None

    @property
    def needs_trust(self) -> bool:
        return self.has(NEEDS_TRUST)

    @property
    def optional(self) -> bool:
        return NoneType in get_args(self.info.annotation)

    @property
    def is_choice(self) -> bool:
        """Whether the setting is a switch, or one of a few fixed words."""
        return self.info.annotation is bool or get_origin(self.info.annotation) is Literal

    @property
    def is_list(self) -> bool:
        kinds = [self.info.annotation]
        if self.optional:
            kinds = [kind for kind in get_args(kinds[0]) if kind is not NoneType]
        return all((get_origin(kind) or kind) in _LISTS for kind in kinds)

    def read(self, value: Any) -> Any:
        """Returns what a person meant by `value`, in a form that pydantic can validate."""
        if isinstance(value, bool) and not self.has(bool, Any, value):
            value = "on" if value else "off"  # Otherwise `true` would pass for the number 1.
        word = value.lower() if isinstance(value, str) else None
        if word in ("off", "none", "no", "never") and not self.has(bool, word):
            if self.is_list:
                return []
            if self.optional:
                return None
        if self.is_list and isinstance(value, str | int | float | Path):
            return [value]
        return word if word and self.has(word) else value


@dataclass(frozen=True)
class Group:
    """A section of the YAML."""

    description: str
    members: dict[str, "Group | Setting"] = field(default_factory=dict)
    needs_trust: bool = False

    def walk(self, key: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], "Group | Setting"]]:
        for name, member in self.members.items():
            yield (*key, name), member
            if isinstance(member, Group):
                yield from member.walk((*key, name))


def tree(strategies: Strategies) -> Group:
    """Returns every known setting: the general ones, and a section for each of these strategies."""
    root = _group(Settings)
    for tier in TIERS:
        members = {name: _group(one.settings_class) for name, one in strategies.items() if one.tier == tier}
        root.members[tier] = Group(Settings.model_fields[tier].description or "", dict(members))
    return root


def _group(model: type[BaseModel], needs_trust: bool = False) -> Group:
    group = Group("" if model is StrategySettings else model.__doc__ or "", needs_trust=needs_trust)
    for name, info in model.model_fields.items():
        if _is_model(info.annotation):
            group.members[info.alias or name] = _group(info.annotation, NEEDS_TRUST in info.metadata)
        else:
            group.members[info.alias or name] = Setting(info)
    return group


def _is_model(annotation: Any) -> TypeGuard[type[BaseModel]]:
    return (
        get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)
    )


def _parts(annotation: Any, seen: set[Any]) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument, seen)
    if _is_model(annotation) and annotation not in seen:
        seen.add(annotation)
        for info in annotation.model_fields.values():
            yield from info.metadata
            yield from _parts(info.annotation, seen)
