"""Writes `default.yaml`, the JSON Schema and the reference in the docs, all from the settings classes."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import TypeAdapter

from dost_plugin.settings.display import as_yaml, humane, plain
from dost_plugin.settings.fields import TIERS, Group, Setting, Strategies, tree

_WIDTH = 100
_MARKER = "<!-- The rest is written by `dost config generate`. -->"
_MODELS = "Settings for some models only, by a glob of the model's name. Any setting can stand here."
_SWITCH = {"anyOf": [{"type": "boolean"}, {"enum": ["on", "off", "yes", "no"]}]}
_OFF = {"enum": ["off", False]}


def generated(checkout: Path, strategies: Strategies) -> dict[Path, str]:
    """What each generated file of a checkout should hold."""
    root, page = tree(strategies), checkout / "docs" / "settings.md"
    manual = page.read_text(encoding="utf-8").partition(_MARKER)[0]
    return {
        checkout / "config" / "default.yaml": default_yaml(root),
        checkout / "config" / "schema.json": json_schema(root),
        page: f"{manual}{_MARKER}\n" + "".join(f"{line}\n" for line in _tables(root)),
    }


def default_yaml(root: Group) -> str:
    lines = [
        "# yaml-language-server: $schema=schema.json",
        "# Every setting at its default; written by `dost config generate`, and not read by DOST.",
        "# Copy only the lines that you change into your own file: a copied value overrides the preset.",
        "",
        *_yaml_lines(root, ""),
        "",
        f"# {_MODELS}",
        "models: {}",
    ]
    return "\n".join(lines) + "\n"


def json_schema(root: Group) -> str:
    definitions: dict[str, Any] = {}
    section = _schema(root, definitions)
    definitions |= section["properties"]
    section["properties"] = {name: {"$ref": f"#/definitions/{name}"} for name in root.members}
    models = {"description": _MODELS, "type": ["object", "null"], "additionalProperties": section}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **section,
        "description": "Settings for DOST.",
        "properties": {**section["properties"], "models": models},
        "definitions": definitions,
    }
    return json.dumps(schema, indent=2) + "\n"


def _about(member: Group | Setting) -> str:
    """The first paragraph of its docstring, with what the annotation adds."""
    text = member.description if isinstance(member, Group) else member.info.description or ""
    text = " ".join(text.split("\n\n")[0].split())
    if isinstance(member, Setting) and get_origin(member.info.annotation) is Literal:
        choices = [f"`{choice}`" for choice in get_args(member.info.annotation)]
        if not all(choice in text for choice in choices):
            text += f" One of {', '.join(choices)}."
    return text + (" Needs trust." if member.needs_trust else "")


def _default(setting: Setting) -> Any:
    if setting.info.is_required():
        return None
    return humane(setting, plain(setting.info.get_default(call_default_factory=True)))


def _yaml_lines(group: Group, indent: str) -> Iterator[str]:
    for name, member in group.members.items():
        if isinstance(member, Group):
            yield ""
        if not (indent and name == "enabled"):
            prefix = f"{indent}# "
            yield from textwrap.wrap(_about(member), _WIDTH, initial_indent=prefix, subsequent_indent=prefix)
        if isinstance(member, Group):
            yield f"{indent}{name}:"
            yield from _yaml_lines(member, indent + "  ")
            continue
        value = _default(member)
        line = f"{indent}{name}: {as_yaml(value)}"
        if len(line) > _WIDTH and isinstance(value, list):
            yield f"{indent}{name}:"
            yield from (f"{indent}  - {as_yaml(item)}" for item in value)
        else:
            yield line


def _tables(group: Group, key: tuple[str, ...] = ()) -> Iterator[str]:
    yield from ["", f"### `{'.'.join(key)}`", "", _about(group)] if key else ["", "### General"]
    settings = {name: one for name, one in group.members.items() if isinstance(one, Setting)}
    if settings:
        yield from ["", "| Setting | Default | Meaning |", "|---|---|---|"]
    for name, setting in settings.items():
        value = as_yaml(_default(setting))
        shown = "unset" if value == "null" else f"`{value}`" if len(value) < 60 else "see `default.yaml`"
        yield (
            "| "
            + " | ".join(cell.replace("|", r"\|") for cell in (f"`{name}`", shown, _about(setting)))
            + " |"
        )
    for name, member in group.members.items():
        if isinstance(member, Group):
            yield from _tables(member, (*key, name))


def _schema(
    member: Group | Setting, definitions: dict[str, Any], key: tuple[str, ...] = ()
) -> dict[str, Any]:
    about = {"description": _about(member)}
    if isinstance(member, Setting):
        return {**about, "default": _default(member), "anyOf": _forms(member, definitions)}
    is_tier = len(key) == 1 and key[0] in TIERS
    section = {
        "type": ["object", "null"],
        "properties": {name: _schema(one, definitions, (*key, name)) for name, one in member.members.items()},
        "additionalProperties": is_tier,  # for the strategies of other packages
    }
    if key and (is_tier or "enabled" in member.members):
        return {**about, "anyOf": [section, _OFF if is_tier else _SWITCH]}
    return {**about, **section}


def _forms(setting: Setting, definitions: dict[str, Any]) -> list[dict[str, Any]]:
    """The field's own schema, and the other forms that `Setting.read` takes."""
    info = setting.info
    if info.annotation is bool:
        return [_SWITCH]
    annotation: Any = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
    schema = TypeAdapter(annotation).json_schema(ref_template="#/definitions/{model}")
    definitions |= schema.pop("$defs", {})
    forms = [schema, *([schema["items"]] if "items" in schema else [])]
    return [*forms, _OFF] if setting.optional or setting.is_list else forms
