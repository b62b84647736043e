"""What `dost doctor` says of OpenCode."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from dost_plugin.hosts.opencode.install import PluginEntry, installed
from dost_plugin.reports.live.finding import Finding

_BYPASS = "OPENCODE_EXPERIMENTAL_NATIVE_LLM"


def check(project: Path) -> Iterator[Finding]:
    entries = installed(project)
    yield from map(_entry, entries)
    if not entries and shutil.which("opencode"):
        yield Finding(
            "warning", "opencode", "The plugin is not enabled here.", "Run `dost install opencode`."
        )
    if entries and os.environ.get(_BYPASS, "").lower() in ("1", "true"):
        yield Finding("problem", "opencode", f"With {_BYPASS} set, requests bypass the plugin.", "Unset it.")


def _entry(entry: PluginEntry) -> Finding:
    program = entry.python or "dost"
    missing = entry.plugin if not entry.plugin.is_file() else None if shutil.which(program) else program
    if missing:
        fix = "Run `dost install opencode` again (with --global for OpenCode's own folder)."
        return Finding("problem", "opencode", f"{entry.file} needs {missing}, which is not there.", fix)
    return Finding("ok", "opencode", f"The plugin is enabled in {entry.file}.")
