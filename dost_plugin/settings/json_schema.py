"""The JSON Schema with which editors complete and check a settings file."""

import json
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import TypeAdapter

from dost_plugin.settings.display import plain, with_unit
from dost_plugin.settings.fields import TIERS, Group, Setting

MODELS_DESCRIPTION = "Any settings, for those models only whose names match a glob."
_SWITCH = {"anyOf": [{"type": "boolean"}, {"enum": ["on", "off", "yes", "no"]}]}
_OFF = {"enum": ["off", False]}


def json_schema(root: Group) -> str:
    definitions: dict[str, Any] = {}
    section = _schema(root, definitions)
    definitions |= section["properties"]
    section["properties"] = {name: {"$ref": f"#/definitions/{name}"} for name in root.members}
    models = {"description": MODELS_DESCRIPTION, "type": ["object", "null"], "additionalProperties": section}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **section,
        "description": "Settings for DOST.",
        "properties": {**section["properties"], "models": models},
        "definitions": definitions,
    }
    return json.dumps(schema, indent=2) + "\n"


def describe(member: Group | Setting) -> str:
    """Returns the first paragraph of a setting's docstring, with its choices and whether it needs trust."""
    text = member.description if isinstance(member, Group) else member.info.description or ""
    text = " ".join(text.split("\n\n")[0].split())
    if isinstance(member, Setting) and get_origin(member.info.annotation) is Literal:
        choices = [f"`{choice}`" for choice in get_args(member.info.annotation)]
        if not all(choice in text for choice in choices):
            text += f" One of {', '.join(choices)}."
    return text + (" Needs trust." if member.needs_trust else "")


def default_of(setting: Setting) -> Any:
    if setting.info.is_required():
        return None
    return with_unit(setting, plain(setting.info.get_default(call_default_factory=True)))


def _schema(
    member: Group | Setting, definitions: dict[str, Any], key: tuple[str, ...] = ()
) -> dict[str, Any]:
    about = {"description": describe(member)}
    if isinstance(member, Setting):
        return {**about, "default": default_of(member), "anyOf": _forms(member, definitions)}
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
    """Returns the field's own schema, and the other forms that `Setting.read` takes."""
    info = setting.info
    if info.annotation is bool:
        return [_SWITCH]
    annotation: Any = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
    schema = TypeAdapter(annotation).json_schema(ref_template="#/definitions/{model}")
    definitions |= schema.pop("$defs", {})
    forms = [schema, *([schema["items"]] if "items" in schema else [])]
    return [*forms, _OFF] if setting.optional or setting.is_list else forms
