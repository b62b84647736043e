"""Writes config/default.yaml, config/schema.json and the tables of docs/settings.md from the source."""

import textwrap
from pathlib import Path

from dost_plugin.engine.plugins import Plugins
from dost_plugin.settings.display import as_yaml
from dost_plugin.settings.fields import Group, Setting, tree
from dost_plugin.settings.json_schema import MODELS_DESCRIPTION, default_of, describe, json_schema

ROOT = Path(__file__).parents[1]
WIDTH = 100
MARKER = "<!-- The rest is written by `python docs/make_settings.py`. -->"
MAIN_SETTINGS = [
    "preset",
    "enabled",
    "protect.files",
    "protect.tools",
    "planner.patience",
    "planner.max_tokens",
    "digest.detail",
    "rules.tidy.max_tokens",
    "model.window",
    "keep_sessions",
]
TABLE_HEAD = ["", "| Setting | Default | Meaning |", "|---|---|---|"]


def generated():
    """Returns what each generated file should hold."""
    root = tree(Plugins().sections())
    page = ROOT / "docs" / "settings.md"
    manual = page.read_text(encoding="utf-8").partition(MARKER)[0]
    settings = {".".join(key): member for key, member in root.walk()}
    main = ["", "## The ten that most people need", *TABLE_HEAD]
    main += [row(name, settings[name]) for name in MAIN_SETTINGS]
    advanced = ["", "## Advanced", "", "Every strategy under `rules` and `judgment` also has `enabled`."]
    advanced += tables(root)
    return {
        ROOT / "config" / "default.yaml": default_yaml(root),
        ROOT / "config" / "schema.json": json_schema(root),
        page: manual + "\n".join([MARKER, *main, *advanced, ""]),
    }


def default_yaml(root):
    lines = [
        "# yaml-language-server: $schema=schema.json",
        "# Every setting at its default; written by docs/make_settings.py, and not read by DOST.",
        "# Copy only the lines that you change into your own file: a copied value overrides the preset.",
        "",
        *yaml_lines(root, ""),
        "",
        f"# {MODELS_DESCRIPTION}",
        "models: {}",
    ]
    return "\n".join(lines) + "\n"


def yaml_lines(group, indent):
    for name, member in group.members.items():
        if isinstance(member, Group):
            yield ""
        if not (indent and name == "enabled"):
            prefix = f"{indent}# "
            yield from textwrap.wrap(describe(member), WIDTH, initial_indent=prefix, subsequent_indent=prefix)
        if isinstance(member, Group):
            yield f"{indent}{name}:"
            yield from yaml_lines(member, indent + "  ")
            continue
        value = default_of(member)
        line = f"{indent}{name}: {as_yaml(value)}"
        if len(line) > WIDTH and isinstance(value, list):
            yield f"{indent}{name}:"
            yield from (f"{indent}  - {as_yaml(item)}" for item in value)
        else:
            yield line


def tables(group, key=()):
    yield from ["", f"### `{'.'.join(key)}`", "", describe(group)] if key else ["", "### General"]
    rows = [
        row(name, member)
        for name, member in group.members.items()
        if isinstance(member, Setting) and name != "enabled" and ".".join((*key, name)) not in MAIN_SETTINGS
    ]
    if rows:
        yield from [*TABLE_HEAD, *rows]
    for name, member in group.members.items():
        if isinstance(member, Group):
            yield from tables(member, (*key, name))


def row(name, setting):
    value = as_yaml(default_of(setting))
    default = f"`{value}`" if len(value) < 60 else "see `default.yaml`"
    cells = [f"`{name}`", "unset" if value == "null" else default, describe(setting)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
