"""Adds DOST's plugin to OpenCode's config file, takes it out again, and checks it for `dost doctor`."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Finding
from dost_plugin.hosts.editing import installs
from dost_plugin.hosts.editing.config_file import ConfigFile
from dost_plugin.settings import paths

PLUGIN = paths.HOOKS / "opencode" / "dost.js"
_MARKER = "hooks/opencode/dost.js"
_SCHEMA = "https://opencode.ai/config.json"
_BYPASS = "OPENCODE_EXPERIMENTAL_NATIVE_LLM"


class PluginEntry(NamedTuple):
    """A place where the plugin is enabled. Without `python`, it runs the `dost` command on PATH."""

    file: Path
    plugin: Path
    python: str | None


def install(everywhere: bool) -> Iterator[str]:
    folder = _global_folder() if everywhere else Path.cwd()
    with installs.editing("opencode", folder) as editing:
        existing = [editing.file(path) for path in _config_files(folder) if path.exists()]
        # Of the global files, one's `plugin` list replaces another's, so join the list that is there.
        existing.sort(key=lambda file: (not _entries(file.get_saved()), file.get_saved("plugin") is None))
        file = existing[0] if existing else editing.file(folder / "opencode.json")
        earlier = _entries(file.get_saved())
        options = _options(next(iter(earlier.values()), None)) | {"python": sys.executable}
        entry = [PLUGIN.as_uri(), options]

        if file.is_blank():
            editing.set_value(file.path, ("$schema",), _SCHEMA)
        if unrecorded := _entries(file.get()):  # one that 0.2.0 or the user added keeps its position
            editing.adopt_item(file.path, ("plugin", min(unrecorded)), entry, _MARKER)
        else:
            editing.add_item(file.path, ("plugin",), entry, _MARKER)
    yield f"DOST is enabled in {file.path}. Restart OpenCode to load it."


def uninstall(everywhere: bool) -> Iterator[str]:
    folders = installs.places("opencode", Path.cwd(), _global_folder(), *_projects_with_plugin())
    wanted = [folder for folder in folders if everywhere or folder.resolve() == Path.cwd().resolve()]
    enabled = [folder for folder in wanted if installs.record_of("opencode", folder) or _entries_in(folder)]
    yield from installs.each_place(enabled, _uninstall_from)
    if enabled:
        yield "An open session keeps DOST. If it is long, run /compact there before you restart."
    else:
        yield f"DOST was not enabled in OpenCode{'' if everywhere else ' in this folder'}."
    remaining = [*installed(Path.cwd()), *(entry for folder in folders for entry in _entries_in(folder))]
    for file in dict.fromkeys(entry.file for entry in remaining):
        yield f"It is still enabled in {file}."


def check(project: Path) -> Iterator[Finding]:
    entries = installed(project)
    yield from map(_check_entry, entries)
    if not entries and shutil.which("opencode"):
        yield Finding(
            "warning", "opencode", "The plugin is not enabled here.", "Run `dost install opencode`."
        )
    if entries and os.environ.get(_BYPASS, "").lower() in ("1", "true"):
        yield Finding("problem", "opencode", f"With {_BYPASS} set, requests bypass the plugin.", "Unset it.")


def installed(project: Path) -> list[PluginEntry]:
    """Return the entries that apply in a project: its own, its parents' in the repository, and the user's."""
    folders = [*paths.up_to_repository(project), _global_folder()]
    return [entry for folder in folders for entry in _entries_in(folder)]


def _uninstall_from(folder: Path) -> list[str]:
    with installs.editing("opencode", folder) as editing:
        files = [editing.file(path) for path in _config_files(folder)]
        for file in files:
            unrecorded = _entries(file.get())
            for index in reversed(unrecorded):
                file.remove(("plugin", index))
            if unrecorded:
                file.remove_if_empty(("plugin",))
            if (
                unrecorded
                and file.text == f'{{\n  "$schema": "{_SCHEMA}"\n}}\n'
                and not file.path.is_symlink()
            ):
                file.text = None  # 0.2.0 made this file
    return [f"DOST is removed from {file.path}." for file in files if _entries(file.get_saved())]


def _projects_with_plugin() -> list[Path]:
    """Find the installs of 0.2.0, which kept no record, through the projects of the stored sessions."""
    from dost_plugin.reports.sessions import Sessions

    if not paths.home().exists():
        return []
    projects: set[Path] = set()
    with suppress(DostError):
        for session in Sessions(lambda notice: None).everywhere():
            if session.latest.host in ("opencode", "") and session.project:
                projects.update(paths.up_to_repository(Path(session.project)))
    found = []
    for folder in sorted(projects):
        with suppress(DostError):  # a broken config in some old project is none of DOST's business
            if _entries_in(folder):
                found.append(folder)
    return found


def _check_entry(entry: PluginEntry) -> Finding:
    program = entry.python or "dost"
    if entry.plugin.is_file() and shutil.which(program):
        return Finding("ok", "opencode", f"The plugin is enabled in {entry.file}.")
    missing = program if entry.plugin.is_file() else entry.plugin
    fix = "Run `dost install opencode` again (with --global for OpenCode's own folder)."
    return Finding("problem", "opencode", f"{entry.file} needs {missing}, which is not there.", fix)


def _global_folder() -> Path:
    """OpenCode follows the XDG layout on every system."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"


def _config_files(folder: Path) -> list[Path]:
    """Return the files that OpenCode reads in a project's folder or in its own, the strongest first."""
    names = ["opencode.jsonc", "opencode.json"]
    if folder == _global_folder():
        return [folder / name for name in (*names, "config.json")]
    return [parent / name for parent in (folder / ".opencode", folder) for name in names]


def _entries_in(folder: Path) -> list[PluginEntry]:
    found = []
    for file in _config_files(folder):
        for entry in _entries(ConfigFile(file).get()).values():
            location = _location(entry)
            if location.startswith("file:"):
                location = url2pathname(urlsplit(location).path)
            found.append(PluginEntry(file, file.parent / location, _options(entry).get("python")))
    return found


def _entries(config: dict[str, Any]) -> dict[int, Any]:
    """Return DOST's entries in a config's list of plugins, by their index."""
    plugins = config.get("plugin")
    return {
        index: entry
        for index, entry in enumerate(plugins if isinstance(plugins, list) else [])
        if _location(entry).replace("\\", "/").endswith(_MARKER)
    }


def _location(entry: Any) -> str:
    """An entry is a path, or a pair of a path and options."""
    return str(entry[0] if entry and isinstance(entry, list) else entry)


def _options(entry: Any) -> dict[str, Any]:
    return next((part for part in entry if isinstance(part, dict)), {}) if isinstance(entry, list) else {}
