"""Loads the strategies: the built-in ones, those of installed packages, and those in plugin files."""

import importlib
import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from dost_plugin.core import hookspecs
from dost_plugin.core.conversation import fingerprint
from dost_plugin.core.errors import DostError
from dost_plugin.core.strategy import Stage, Strategy, Tool
from dost_plugin.settings.fields import StrategyInfo
from dost_plugin.settings.files import Code
from dost_plugin.settings.schema import Settings, StrategySettings


@dataclass(frozen=True)
class Plugin:
    """A registered strategy."""

    name: str
    tier: str
    stage: Stage
    settings_class: type[StrategySettings]
    strategy: Any
    origin: str
    """`built in`, `registered`, the name of a package, or the path of a file."""
    hooks: Mapping[str, pluggy.HookImpl]

    @property
    def place(self) -> tuple[int, int]:
        """Sorts strategies by when their `before_request` runs. One without that hook comes first."""
        hook = self.hooks.get("before_request")
        return (self.stage, _order(hook)) if hook else (0, 0)

    @property
    def has_tool(self) -> bool:
        return hasattr(self.strategy, "answer")

    def is_on(self, config: Settings) -> bool:
        return self.name in getattr(config, self.tier) and self.settings(config).enabled

    def settings(self, config: Settings) -> StrategySettings:
        settings: StrategySettings = getattr(config, self.tier)[self.name]
        return settings


Implementations = list[tuple[Plugin, pluggy.HookImpl]]


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        # pluggy inspects every attribute. Skipping Python's own makes registration quicker.
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


class Plugins:
    """The strategies, in the order in which they run: built in, installed, registered, and from files.

    pluggy checks each against the hook specifications. The engine calls the hooks itself, so that one
    strategy's failure stops no other, and each sees the edits of those before it.
    """

    def __init__(self, notify: Callable[[str], None] = lambda text: None) -> None:
        self._manager = _Manager("dost")
        self._manager.add_hookspecs(hookspecs)
        self._plugins: dict[str, Plugin] = {}
        """It is replaced and never changed in place, since other threads may be reading it."""
        self._files: list[Code] = []
        self._notify = notify
        self._cache: tuple[object, object, dict[str, Implementations]] = (None, None, {})
        """The plugins and settings last asked about, and the implementations of each hook for them."""
        self._sections: tuple[object, dict[str, StrategyInfo]] = (None, {})
        for strategy in _built_in():
            self.register(strategy, origin="built in")
        for entry in entry_points(group="dost"):
            try:
                package = entry.dist.name if entry.dist else entry.module
                self.register(entry.load(), entry.name, f"package {package}")
            except Exception as error:
                notify(f"The strategy {entry.name} could not be loaded, and is skipped: {error}")

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self._plugins.values())

    def register(self, strategy: object, name: str = "", origin: str = "registered") -> None:
        """Adds a class, an instance or a module. Raises `DostError` if it is not a valid strategy."""
        if inspect.isclass(strategy):
            strategy = strategy()
        name = getattr(strategy, "name", "") or name or _default_name(strategy)
        tier = getattr(strategy, "tier", Strategy.tier)
        settings_class = getattr(strategy, "Settings", Strategy.Settings)
        stage = Stage(getattr(strategy, "stage", Strategy.stage))
        if name in self._plugins:
            raise DostError(f"There is already a strategy named {name}. Give this one another `name`.")
        if tier not in ("rules", "judgment") or not issubclass(settings_class, StrategySettings):
            raise DostError(
                f"{name} needs a `tier` of rules or judgment, and `Settings` from StrategySettings."
            )
        _refuse_wrappers(strategy, name)
        try:
            self._manager.register(strategy, name)
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            self._manager.unregister(name=name)
            raise DostError(f"The strategy {name} does not fit DOST's hooks: {error}") from error
        hooks = {
            caller.name: hook
            for caller in self._manager.get_hookcallers(strategy) or ()
            for hook in caller.get_hookimpls()
            if hook.plugin_name == name
        }
        self._plugins = {
            **self._plugins,
            name: Plugin(name, tier, stage, settings_class, strategy, origin, hooks),
        }

    def name_of(self, strategy: object) -> str | None:
        """Returns the name under which this strategy, or an instance of this class, is registered."""
        for plugin in self:
            if strategy in (plugin.strategy, type(plugin.strategy)):
                return plugin.name
        return None

    def sections(self, files: list[Code] | None = None) -> dict[str, StrategyInfo]:
        """Loads these plugin files, and returns what the settings need to know of each strategy, by name."""
        if files is not None and files != self._files:
            self._load_files(files)
        plugins = self._plugins
        if self._sections[0] is not plugins:
            sections = {
                name: StrategyInfo(
                    plugin.tier,
                    plugin.settings_class,
                    plugin.origin,
                    may_mask="withhold" in plugin.hooks or "after_tool_result" in plugin.hooks,
                )
                for name, plugin in plugins.items()
            }
            self._sections = (plugins, sections)
        return dict(self._sections[1])

    def enabled(self, config: Settings) -> list[Plugin]:
        return [plugin for plugin in self if plugin.is_on(config)]

    def implementations(self, hook: str, config: Settings) -> Implementations:
        """Returns the implementations of a hook by the strategies that are on, in the order to call them."""
        plugins, cached_config, by_hook = self._cache
        if plugins is not self._plugins or cached_config is not config:
            by_hook = {}
            self._cache = (self._plugins, config, by_hook)
        if hook not in by_hook:
            pairs = [(plugin, plugin.hooks[hook]) for plugin in self.enabled(config) if hook in plugin.hooks]
            by_hook[hook] = sorted(pairs, key=lambda pair: _order(pair[1]))
        return by_hook[hook]

    # Tools

    def with_tools(self, config: Settings) -> Iterator[tuple[Plugin, Tool]]:
        """Yields each strategy that is on and offers the model a tool, with that tool."""
        owners: dict[str, str] = {}
        for plugin in self:
            if not (plugin.has_tool and plugin.is_on(config)):
                continue
            try:
                tool = Tool(**vars(plugin.strategy.tool(config)))  # This fails if it is not like a `Tool`.
                owner = owners.setdefault(tool.name, plugin.name)
                if owner != plugin.name:
                    raise DostError(f"the strategy {owner} already has a tool named {tool.name}.")
            except Exception as error:
                self._notify(failure_message(plugin.name, error))
            else:
                yield plugin, tool

    def tools(self, config: Settings) -> list[Tool]:
        return [tool for _, tool in self.with_tools(config)]

    def idle_tools(self, config: Settings, *, every: bool) -> set[str]:
        """Returns the names of the tools of the strategies that are off, or with `every` of them all."""
        names = set()
        for plugin in self:
            if plugin.has_tool and (every or not plugin.is_on(config)):
                with suppress(Exception):  # `with_tools` reports the error once the strategy is on.
                    names.add(plugin.strategy.tool(config).name)
        return names

    # Plugin files

    def _load_files(self, files: list[Code]) -> None:
        before = self._files
        self._files = files
        readable = {code.path for code in files if code.source is not None}
        for code in before:
            if code.path not in readable:
                self._unload(code.path)
        for code in files:
            if code in before:
                continue
            if code.problem:
                self._notify(code.problem)
            if code.source is not None:
                self._load_file(code.path, code.source)

    def _load_file(self, path: Path, source: bytes) -> None:
        """Loads a file that is new or has changed. If it is broken, its last good version stays."""
        earlier = [plugin for plugin in self if plugin.origin == str(path)]
        try:
            strategies = _strategies_in(path, source)
            self._unload(path)
            for strategy in strategies:
                self.register(strategy, path.stem if inspect.ismodule(strategy) else "", str(path))
        except (Exception, SystemExit) as error:
            self._unload(path)
            for plugin in earlier:
                self.register(plugin.strategy, plugin.name, plugin.origin)
            self._notify(_load_failure(path, error, had_loaded=bool(earlier)))

    def _unload(self, path: Path) -> None:
        for plugin in self:
            if plugin.origin == str(path):
                self._manager.unregister(name=plugin.name)
        self._plugins = {plugin.name: plugin for plugin in self if plugin.origin != str(path)}


def failure_message(name: str, error: BaseException | type[BaseException]) -> str:
    cause = f"{error.__name__}." if isinstance(error, type) else f"{type(error).__name__}: {error}"
    return f"The strategy {name} failed, and was skipped. {cause}"


def _order(hook: pluggy.HookImpl) -> int:
    if hook.tryfirst == hook.trylast:
        return 0
    return -1 if hook.tryfirst else 1


def _default_name(strategy: object) -> str:
    """Returns the name of the strategy's class or module, in snake_case."""
    written = getattr(strategy, "__name__", type(strategy).__name__).rpartition(".")[2]
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", written).lower()


def _refuse_wrappers(strategy: object, name: str) -> None:
    """A wrapper's `yield` would be taken for an edit, and there is no single call for it to wrap."""
    holders = [strategy] if inspect.ismodule(strategy) else type(strategy).__mro__[:-1]
    for holder in holders:
        for attribute, value in vars(holder).items():
            options = getattr(value, "dost_impl", {}) if inspect.isfunction(value) else {}
            if options.get("wrapper") or options.get("hookwrapper"):
                raise DostError(
                    f"`{attribute}` of the strategy {name} is a hook wrapper, which DOST does not support. "
                    "To run before or after other strategies, use `@hookimpl(tryfirst=True)` or "
                    "`@hookimpl(trylast=True)`, or set the strategy's `stage`."
                )


def _built_in() -> Iterator[object]:
    """Yields every strategy in `strategies/`. The judgment tier goes first, so the rules see its edits."""
    for tier in ("judgment", "rules"):
        package = importlib.import_module(f"dost_plugin.strategies.{tier}")
        for found in pkgutil.iter_modules(package.__path__):
            # A strategy that needs several files is a package, with its class in `strategy.py`.
            module = f"{found.name}.strategy" if found.ispkg else found.name
            yield from _strategy_classes(importlib.import_module(f"{package.__name__}.{module}"))


def _strategies_in(path: Path, source: bytes) -> list[object]:
    """Runs `source`, which may be an earlier version of the file. Bare hooks make the module a strategy."""
    module = ModuleType(f"dost_file_{fingerprint(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pydantic look for it there.
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    found: list[object] = [*_strategy_classes(module)]
    if _has_hooks(module):
        found.append(module)
    if not found:
        raise DostError("it has no `Strategy` class and no `@hookimpl` function")
    return found


def _strategy_classes(module: ModuleType) -> list[type]:
    """Returns those that the module itself defines, less base classes, whose names start with `_`."""
    classes = dict.fromkeys(value for value in vars(module).values() if inspect.isclass(value))
    return [
        kind
        for kind in classes
        if kind.__module__ == module.__name__
        and not kind.__name__.startswith("_")
        and (issubclass(kind, Strategy) or _has_hooks(kind))
    ]


def _has_hooks(holder: object) -> bool:
    return any(inspect.isfunction(value) and hasattr(value, "dost_impl") for value in vars(holder).values())


def _load_failure(path: Path, error: BaseException, *, had_loaded: bool) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    where = f", line {frames[-1].lineno}" if frames else ""
    outcome = "so its earlier version runs" if had_loaded else "and is skipped"
    return f"The plugin {path} could not be loaded, {outcome}. {type(error).__name__}{where}: {error}"
