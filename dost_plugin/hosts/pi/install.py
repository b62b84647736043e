"""Puts one small file among pi's extensions, which loads the real extension from DOST's installation."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import Finding
from dost_plugin.hosts.editing import installs
from dost_plugin.settings.paths import HOOKS

_SOURCE = HOOKS / "pi"
_PATHS_LINE = re.compile(r"^const INSTALLED = (\{.*\})\r?$", re.MULTILINE)
_INSTALL_AGAIN = "Run `dost install pi`."


def folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().absolute()


def loader(agent_folder: Path | None = None) -> Path:
    return (agent_folder or folder()) / "extensions" / "dost.js"


def install(everywhere: bool) -> Iterator[str]:
    file = loader()
    if file.exists() and _paths_in(file) is None:
        raise DostError(f"{file} was not written by DOST, and was left as it is. Rename it, and try again.")
    paths = json.dumps({"extension": str(_SOURCE / "dost.js"), "python": sys.executable})
    template = (_SOURCE / "loader.js").read_text(encoding="utf-8")
    with installs.editing("pi", folder()) as editing:
        editing.add_file(file, _PATHS_LINE.sub(lambda _: f"const INSTALLED = {paths}", template))
    yield f"DOST is enabled in {file}, for every project. Start pi, or type /reload in it."


def uninstall(everywhere: bool) -> Iterator[str]:
    places = installs.places("pi", folder())
    enabled = [place for place in places if installs.record_of("pi", place) or _paths_in(loader(place))]
    yield from installs.each_place(enabled, _uninstall_from)
    if enabled:
        yield "An open session keeps DOST. If it is long, run /compact there before you restart."
    else:
        yield "DOST was not enabled in pi."


def check(project: Path) -> Iterator[Finding]:
    paths = _paths_in(loader())
    if paths is None:
        if shutil.which("pi"):
            yield Finding("warning", "pi", "The extension is not installed.", _INSTALL_AGAIN)
    elif missing := [path for path in paths.values() if not Path(path).is_file()]:
        yield Finding("problem", "pi", f"{loader()} needs {missing[0]}, which is not there.", _INSTALL_AGAIN)
    else:
        yield Finding("ok", "pi", f"Requests pass through the extension {loader()}, with no proxy.")
        yield Finding(
            "note",
            "pi",
            "They go around DOST under `pi --no-extensions`, where `pi config` has it switched off, "
            "and with a model on Google's, Mistral's, Bedrock's or pi's own API.",
        )


def _uninstall_from(agent_folder: Path) -> list[str]:
    with installs.editing("pi", agent_folder) as editing:
        file = editing.file(loader(agent_folder))
        # The content decides, since 0.2.0 kept no record, and the user may have reused the name.
        file.text = None if _paths_in(file.path) else file.saved_text
    return [f"DOST is removed from {agent_folder}."]


def _paths_in(file: Path) -> dict[str, str] | None:
    """Return the `extension` and the `python` that a loader names, or None if the file is not DOST's."""
    try:
        found = _PATHS_LINE.search(file.read_text(encoding="utf-8-sig"))
        return dict(json.loads(found[1])) if found else None
    except (FileNotFoundError, ValueError):
        return None
    except OSError as error:
        raise DostError(f"Cannot read {file}: {error.strerror}.") from error
