"""The settings in force: they follow the files as those change, and outlive a file that is broken."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import SettingsError
from dost_plugin.settings import paths
from dost_plugin.settings.document import Document, Entry, parse, read
from dost_plugin.settings.fields import Strategies
from dost_plugin.settings.files import (
    Code,
    File,
    Files,
    plugin_code,
    plugin_paths,
    plugins_named_in,
    read_plugin,
)
from dost_plugin.settings.layers import Layers
from dost_plugin.settings.schema import Settings

StrategyLoader = Callable[[list[Code] | None], Strategies]
"""Loads these plugin files, or with None keeps those that it has, and returns every strategy."""


def load_settings(strategies: StrategyLoader, file: Path | None = None) -> Layers:
    """Loads the settings of the current folder once, as a command does. Raises SettingsError for a mistake.

    With `file`, that file alone lies over the defaults.
    """
    source = SettingsSource(
        file, project=Path.cwd(), home=paths.home(), strategies=strategies, notify=lambda text: None
    )
    return source.load()


def trust_project(files: Files, file: File, strategies: StrategyLoader) -> list[Entry]:
    """Trusts a project's file and its plugins, and returns the entries that count only because of that."""
    document = parse(file.content, file.path)
    code = [read_plugin(path) for path in plugin_paths(document.data.get("plugins"), document.folder)]
    user = files.user()
    below = [user.parse()] if user else []
    users_code = list(plugin_code(user)) if user else []
    known = strategies(users_code + code)
    Layers([*below, document], known)  # This raises for a mistake, so a broken file is never trusted.
    allowed = Layers([*below, replace(document, trusted=False)], known).untrusted
    files.trust(file, {one.path: one.source for one in code if one.source is not None})
    return allowed


def disabled_by_environment() -> bool:
    return os.environ.get("DOST_DISABLED", "").strip().lower() not in ("", "0", "false", "no", "off")


class SettingsSource:
    """Settings from a mapping, from one named file, or (`None`) from the user's and the project's files."""

    def __init__(
        self,
        source: Mapping[str, Any] | str | os.PathLike[str] | None,
        *,
        project: Path,
        home: Path,
        strategies: StrategyLoader,
        notify: Callable[[str], None],
    ) -> None:
        self._strategies = strategies
        self._notify = notify
        self._given: list[Document] = []
        self._readers: list[Callable[[], File | None]] = []
        if source is None:
            files = Files(project, home)
            self._readers = [files.user, files.project]
        elif isinstance(source, Mapping):
            self._given = [Document("settings", source, project)]
        else:
            path = Path(source).expanduser().absolute()
            self._readers = [lambda: File(path, read(path))]
        self._lock = threading.Lock()
        self._last_seen: tuple[object, Strategies] | None = None
        self._told: set[str] = set()
        self._salvaged: Settings | None = None
        self._good: Layers | None = None if source is None else self.load()

    def load(self) -> Layers:
        """Returns the settings as they are now, with their origins. Raises SettingsError for a mistake."""
        files = self._files()
        code = self._code(files)
        return self._layers(files, code, self._strategies(code))

    def current(self, model: str = "") -> Settings | None:
        """Returns the same object for as long as nothing changes, or None if requests must pass through."""
        settings = None if disabled_by_environment() else self.written(model)
        return settings if settings and settings.enabled else None

    def written(self, model: str = "") -> Settings | None:
        """Returns the settings as `current` does, but also while DOST is switched off."""
        with self._lock:
            messages = self._refresh()
            try:
                settings = self._good.settings(model) if self._good else None
            except SettingsError as error:  # Sections that are each right can disagree with one another.
                settings = None
                messages.append(f"{error}\nRequests for this model pass through unchanged.")
            messages = [message for message in messages if message not in self._told]
            self._told.update(messages)
        for message in messages:
            self._notify(message)
        return settings

    def salvaged(self) -> Settings | None:
        """Returns the settings that still keep secrets out of requests while a broken file lets them pass."""
        if self._good or disabled_by_environment():
            return None
        return self._salvaged if self._salvaged and self._salvaged.enabled else None

    def _files(self) -> list[File]:
        """Reads the files that exist, weakest first. A timestamp could miss a quick second save."""
        return [file for reader in self._readers if (file := reader())]

    def _code(self, files: list[File]) -> list[Code]:
        given = (path for one in self._given for path in plugin_paths(one.data.get("plugins"), one.folder))
        return [*map(read_plugin, given), *(code for file in files for code in plugin_code(file))]

    def _layers(self, files: list[File], code: list[Code], strategies: Strategies) -> Layers:
        layers = Layers([*self._given, *(file.parse() for file in files)], dict(strategies))
        loaded = {one.path for one in code}
        if all(path in loaded for file in files for path in plugins_named_in(file)):
            # Each plugin file was trusted by itself, so the list of them needs no notice.
            layers.untrusted = [entry for entry in layers.untrusted if entry.key != ("plugins",)]
        return layers

    def _refresh(self) -> list[str]:
        """Takes in any change to the files, and returns the messages for the user."""
        try:
            files = self._files()
            code = self._code(files)
        except SettingsError as error:
            strategies = dict(self._strategies(None))
            return self._fall_back(error, strategies) if self._changed(str(error), strategies) else []
        strategies = dict(self._strategies(code))
        if not self._changed(files, strategies):
            return []
        try:
            self._good = self._layers(files, code, strategies)
        except SettingsError as error:
            return self._fall_back(error, strategies)
        return self._good.notices()

    def _changed(self, files: object, strategies: Strategies) -> bool:
        before = self._last_seen
        self._last_seen = files, strategies
        if before and before[0] != files:
            self._told.clear()  # After a save, a problem that is still there is worth telling again.
        return before != self._last_seen

    def _fall_back(self, error: SettingsError, strategies: Strategies) -> list[str]:
        """Finds the best settings to use while a file is broken."""
        last_good = self._good
        self._good = None
        if last_good:
            with suppress(SettingsError):  # They are built again, as a strategy may have been registered.
                self._good = Layers(last_good.documents, strategies)
                return [f"{error}\nThe last good settings stay until this is mended."]
        files, strategies = self._readable_files()
        try:
            own = Layers([file.parse() for file in files if not file.copies], strategies)
        except SettingsError:
            with suppress(SettingsError):  # A strategy may have a setting with no default.
                self._salvaged = Layers([], strategies).settings("")
        else:
            self._salvaged = own.settings("")
            # A project must not be able to switch off the user's strategies by shipping a broken file.
            if own.documents and own.users_strategies:
                self._good = own
                return [f"{error}\nOnly your own settings apply until this is mended."]
        return [f"{error}\nRequests pass through unchanged until this is mended."]

    def _readable_files(self) -> tuple[list[File], Strategies]:
        """Returns the files that can be read, and the strategies once the plugins of those are loaded."""
        files: list[File] = []
        code: list[Code] = []
        for reader in self._readers:
            with suppress(SettingsError):
                if file := reader():
                    files.append(file)
                    code += plugin_code(file)
        return files, dict(self._strategies(code))
