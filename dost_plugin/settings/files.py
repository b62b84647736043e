"""Finds the settings files and the plugin files that they name, and records which the user has trusted."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import platformdirs

from dost_plugin.core.errors import SettingsError
from dost_plugin.settings.document import Document, parse, read
from dost_plugin.settings.paths import up_to_repository

PROJECT_FILE = ".dost.yaml"


@dataclass(frozen=True)
class File:
    """A settings file as it is now. Equal files give equal settings."""

    path: Path
    content: bytes
    trusted: bool = True
    copies: Path | None = None
    """For a project's file, the folder that holds its plugins as the user trusted them."""

    def approved(self, plugin: Path) -> bytes | None:
        """Returns a plugin's code as it was when the user trusted it, or None if they never did."""
        with suppress(OSError):
            return (self.copies / _digest(os.fsencode(plugin)).decode()).read_bytes() if self.copies else None
        return None

    def parse(self) -> Document:
        # Even an error message would show a part of whatever the link points at.
        if not self.trusted and not self.path.resolve().is_relative_to(self.path.parent):
            raise SettingsError(f"{self.path}: a link to a file outside the project; `dost trust` allows it")
        return parse(self.content, self.path, trusted=self.trusted)


def user_file() -> Path:
    return platformdirs.user_config_path("dost") / "config.yaml"


class Files:
    """The user's file and the project's: the closest `.dost.yaml`, up to the root of the repository."""

    def __init__(self, project: Path, home: Path) -> None:
        self._home = home
        self._user = _spellings(user_file())
        self._project = [_spellings(folder / PROJECT_FILE) for folder in up_to_repository(project.resolve())]

    def user(self) -> File | None:
        path = _existing(self._user)
        return File(path, read(path)) if path else None

    def project(self) -> File | None:
        path = next(filter(None, map(_existing, self._project)), None)
        if path is None:
            return None
        content = read(path)
        try:
            trusted = self._receipt(path).read_bytes() == _digest(content)
        except OSError:
            trusted = False
        return File(path, content, trusted, self._receipt(path).with_suffix(".plugins"))

    def trust(self, file: File, plugins: Mapping[Path, bytes] = {}) -> None:
        """Trust this content at this path, with these plugins, and no other."""
        receipt = self._receipt(file.path)
        try:
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            receipt.parent.mkdir(mode=0o700, exist_ok=True)
            receipt.write_bytes(_digest(file.content))
            copies = receipt.with_suffix(".plugins")
            sources = {copies / _digest(os.fsencode(path)).decode(): code for path, code in plugins.items()}
            for copy, source in sources.items():
                copies.mkdir(exist_ok=True)
                copy.write_bytes(source)
            for copy in set(copies.glob("*")) - sources.keys():
                copy.unlink()
        except OSError as error:
            raise SettingsError(f"cannot record the trust in {receipt.parent}: {error.strerror}") from error

    def distrust(self, file: File) -> None:
        self._receipt(file.path).unlink(missing_ok=True)
        shutil.rmtree(self._receipt(file.path).with_suffix(".plugins"), ignore_errors=True)

    def _receipt(self, path: Path) -> Path:
        return self._home / "trusted" / _digest(os.fsencode(path)).decode()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _spellings(path: Path) -> tuple[Path, Path]:
    return path, path.with_suffix(".yml")


def _existing(spellings: tuple[Path, Path]) -> Path | None:
    found = [path for path in spellings if os.path.lexists(path)]
    if len(found) > 1:
        raise SettingsError(f"both {found[0]} and {found[1].name} exist; keep one")
    return found[0] if found else None


@dataclass(frozen=True)
class Code:
    """The version of a plugin file that may run."""

    path: Path
    source: bytes | None
    """The code to run, or None if no version of the file may run."""
    problem: str = ""


def plugin_code(file: File) -> Iterator[Code]:
    """Yields the code of each plugin that a settings file names.

    A project's code runs as it was when the user trusted it, whatever has become of the YAML since.
    Otherwise a `git pull` would run a stranger's code, and a saved setting would switch off a mask.
    """
    for path in plugins_named_in(file):
        approved = file.approved(path)
        if file.copies and approved is None and not file.trusted:
            continue  # The notice about the untrusted YAML covers this plugin.
        code = read_plugin(path)
        if file.copies and code.source is not None and code.source != approved:
            outcome = "is not loaded" if approved is None else "runs as it was then"
            problem = f"The plugin {path} has changed since it was trusted, and {outcome}."
            code = Code(path, approved, f"{problem} Read it, then run `dost trust`.")
        yield code


def read_plugin(path: Path) -> Code:
    try:
        return Code(path, read(path))
    except SettingsError as error:
        return Code(path, None, f"A plugin could not be loaded, and is skipped. {error}")


@lru_cache(maxsize=64)
def plugins_named_in(file: File) -> tuple[Path, ...]:
    document = file.parse()
    return plugin_paths(document.data.get("plugins"), document.folder)


def plugin_paths(value: object, folder: Path) -> tuple[Path, ...]:
    """Returns the files that a `plugins` setting names. `Layers` reports a value of any other kind."""
    names = value if isinstance(value, list | tuple) else [value]
    named = (name for name in names if isinstance(name, str | Path) and name not in ("off", "none", "no"))
    try:
        return tuple(dict.fromkeys((folder / Path(name).expanduser()).resolve() for name in named))
    except (OSError, RuntimeError, ValueError):
        return ()
