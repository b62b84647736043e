"""`dost config check`, `dost init` and `dost trust`."""

from functools import partial
from pathlib import Path

import click

from dost_plugin.cli._terminal import json_option, print_json, say
from dost_plugin.core.errors import DostError
from dost_plugin.settings import paths
from dost_plugin.settings.presets import describe_presets

_PRESETS = describe_presets("\n# ")
_STARTER = f"""\
# Settings for DOST. A saved change counts from the next request; `dost config check` shows the result.

# {_PRESETS}
# preset: balanced

# What must always stay in view.
# protect:
#   files: ["docs/plan.md"]
#   tools: ["mcp__tracker__*"]

# Any strategy can be switched off.
# rules:
#   purge_errors: off

# Settings for some models only.
# models:
#   "qwen*":
#     model:
#       window: 32k
"""


@click.group()
def config() -> None:
    """Check the settings."""


@config.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--model", default="", help="Apply the per-model sections that match this model.")
@click.option("--changed", is_flag=True, help="Leave out the settings that are at their default.")
@json_option
def check(file: Path | None, model: str, changed: bool, as_json: bool) -> None:
    """Show the settings in force, where each came from, and which of yours another one overrides.

    With FILE, that file alone lies over the defaults. Exits with 1 on a mistake.
    """
    from dost_plugin.engine.plugins import Plugins
    from dost_plugin.settings.display import in_force, overridden
    from dost_plugin.settings.document import dotted
    from dost_plugin.settings.files import user_file
    from dost_plugin.settings.source import load_settings

    problems: list[str] = []
    layers = load_settings(Plugins(problems.append).sections, file)
    # A section for an unknown strategy is no mistake while the plugin that may claim it waits for trust.
    awaits_trust = any(entry.key == ("plugins",) for entry in layers.untrusted)
    if problems or (layers.unclaimed and not awaits_trust):
        raise DostError("\n".join([*problems, *layers.unclaimed]))
    rows = [row for row in in_force(layers, model) if not changed or row.origin != "default"]
    overrides = list(dict.fromkeys(entry.mistake(reason) for entry, reason in overridden(layers, model)))
    files = [document.name for document in layers.documents]
    if as_json:
        settings = {row.key: {"value": row.value, "origin": row.origin} for row in rows}
        untrusted = [dotted(entry.key) for entry in layers.untrusted]
        print_json({"files": files, "settings": settings, "untrusted": untrusted, "overridden": overrides})
        return
    say(f"Files: {', '.join(files)}" if files else f"No .dost.yaml here, and no {user_file()}.")
    if layers.sections and not model:
        say(f"Per-model sections, applied with --model: {', '.join(glob for glob, _ in layers.sections)}")
    say()
    for row in rows:
        setting = f"{row.key}: {row.text}"
        if row.origin == "default" and len(setting) > 60:
            setting = setting[:57] + "..."
        say(f"{setting:60}  # {row.origin}")
    for notice in [*overrides, *layers.notices()]:
        say(f"\n{notice}")


@config.command()
def schema() -> None:
    """Print the JSON Schema, with the strategies of other installed packages."""
    from dost_plugin.engine.plugins import Plugins
    from dost_plugin.settings.fields import tree
    from dost_plugin.settings.json_schema import json_schema

    click.echo(json_schema(tree(Plugins().sections())), nl=False)


@click.command()
@click.option("--global", "for_user", is_flag=True, help="Write your own file, which holds for all projects.")
def init(for_user: bool) -> None:
    """Write a short, commented .dost.yaml."""
    from dost_plugin.settings.files import PROJECT_FILE, user_file

    path = user_file() if for_user else Path.cwd() / PROJECT_FILE
    for taken in (path, path.with_suffix(".yml")):
        if taken.exists() or taken.is_symlink():
            raise DostError(f"{taken} exists already; `dost config check` shows what it sets")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A project's file gets committed, so it holds no path of this machine.
        schema = f"# yaml-language-server: $schema={(paths.CONFIG / 'schema.json').as_uri()}\n"
        path.write_text(schema + _STARTER if for_user else _STARTER, encoding="utf-8")
    except OSError as error:
        raise DostError(f"cannot write {path}: {error.strerror}") from error
    say(f"Wrote {path}. Every setting is explained in {paths.CONFIG / 'default.yaml'}")


@click.command()
@click.option("--revoke", is_flag=True, help="End the trust.")
def trust(revoke: bool) -> None:
    """Let this project's .dost.yaml set everything, until it changes.

    Until then it cannot name an endpoint, a model, code, prompts, regular expressions or a file outside the
    project, and it cannot undo your own settings.
    """
    from dost_plugin.engine.plugins import Plugins
    from dost_plugin.settings.display import as_yaml, plain, redacted
    from dost_plugin.settings.document import dotted
    from dost_plugin.settings.files import Files
    from dost_plugin.settings.source import trust_project

    files = Files(Path.cwd(), paths.home())
    file = files.project()
    if file is None:
        raise DostError("this project has no .dost.yaml; `dost init` writes one")
    if revoke:
        files.distrust(file)
        say(f"{file.path} is no longer trusted.")
        return
    allowed = trust_project(files, file, Plugins(partial(say, err=True)).sections)
    say(f"Trusted {file.path} until it changes.")
    for entry in allowed:
        say(f"  {dotted(entry.key)}: {as_yaml(redacted(plain(entry.value), str(entry.key[-1])))}")
    if allowed:
        say("These settings now count. `dost trust --revoke` undoes that.")
    else:
        say("None of its settings needs trust.")


COMMANDS = [config, init, trust]
