"""The strategies that DOST has: built in, from `dost` entry points, registered, and from plugin files."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

import pluggy

from dost_plugin.core import hookspecs
from dost_plugin.core.errors import DostError
from dost_plugin.core.strategy import Stage, Strategy, Tool
from dost_plugin.engine.loading import built_in, load_failure, strategies_in
from dost_plugin.settings.fields import StrategyInfo
from dost_plugin.settings.files import Code
from dost_plugin.settings.schema import Settings, StrategySettings


@dataclass(frozen=True)
class Plugin:
    name: str
    tier: str
    stage: Stage
    settings_class: type[StrategySettings]
    strategy: Any
    origin: str
    hooks: Mapping[str, pluggy.HookImpl]

    @property
    def place(self) -> tuple[int, int]:
        """When its `before_request` runs. The other hooks come before every stage."""
        hook = self.hooks.get("before_request")
        return (self.stage, hook.trylast - hook.tryfirst) if hook else (0, 0)

    def is_on(self, config: Settings) -> bool:
        return self.name in getattr(config, self.tier) and self.settings(config).enabled

    def settings(self, config: Settings) -> StrategySettings:
        settings: StrategySettings = getattr(config, self.tier)[self.name]
        return settings


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """pluggy inspects every attribute, and most are Python's own."""
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


class Plugins:
    """Their order is the order in which they run: built in, installed, registered, and from files."""

    def __init__(self, notify: Callable[[str], None] = lambda text: None) -> None:
        self._manager = _Manager("dost")
        self._manager.add_hookspecs(hookspecs)
        self._plugins: dict[str, Plugin] = {}
        self._code: list[Code] = []
        self._notify = notify
        self._found: tuple[object, object, dict[str, list[tuple[Plugin, pluggy.HookImpl]]]] = None, None, {}
        """The implementations of each hook, for the strategies and settings last asked about."""
        for strategy in built_in():
            self.register(strategy, origin="built in")
        for entry in entry_points(group="dost"):
            try:
                self.register(
                    entry.load(), entry.name, f"package {entry.dist.name if entry.dist else entry.module}"
                )
            except Exception as error:
                notify(f"The strategy {entry.name} could not be loaded, and is skipped: {error}")

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self._plugins.values())

    def register(self, strategy: object, name: str = "", origin: str = "registered") -> None:
        if inspect.isclass(strategy):
            strategy = strategy()
        written = getattr(strategy, "__name__", type(strategy).__name__).rpartition(".")[2]
        name = (
            getattr(strategy, "name", "") or name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", written).lower()
        )
        tier, stage, settings = (
            getattr(strategy, a, getattr(Strategy, a)) for a in ("tier", "stage", "Settings")
        )
        if name in self._plugins:
            raise DostError(f"There is already a strategy named {name}. Give this one another `name`.")
        if tier not in ("rules", "judgment") or not issubclass(settings, StrategySettings):
            raise DostError(
                f"{name} needs a `tier` of rules or judgment, and `Settings` from StrategySettings."
            )
        stage = Stage(stage)
        try:
            self._manager.register(strategy, name)
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            self._manager.unregister(name=name)
            raise DostError(f"The strategy {name} does not fit DOST's hooks: {error}") from error
        hooks = {caller.name: caller for caller in self._manager.get_hookcallers(strategy) or ()}
        own = {h: impl for h in hooks for impl in hooks[h].get_hookimpls() if impl.plugin_name == name}
        self._plugins = {**self._plugins, name: Plugin(name, tier, stage, settings, strategy, origin, own)}

    def _load(self, files: list[Code]) -> None:
        """A file that has changed is loaded again. If it is now broken, its last good version stays."""
        before, self._code = self._code, files
        named = {str(code.path) for code in files if code.source is not None}
        for code in before:
            if str(code.path) not in named:
                self._unload(code)
        for code in (code for code in files if code not in before):
            if code.problem:
                self._notify(code.problem)
            if code.source is not None:
                earlier = [plugin for plugin in self if plugin.origin == str(code.path)]
                try:
                    strategies = strategies_in(code.path, code.source)
                    self._unload(code)
                    for strategy in strategies:
                        name = code.path.stem if inspect.ismodule(strategy) else ""
                        self.register(strategy, name, str(code.path))
                except (Exception, SystemExit) as error:
                    self._unload(code)
                    for plugin in earlier:
                        self.register(plugin.strategy, plugin.name, plugin.origin)
                    self._notify(load_failure(code.path, error, had_loaded=bool(earlier)))

    def _unload(self, code: Code) -> None:
        for plugin in self:
            if plugin.origin == str(code.path):
                self._manager.unregister(name=plugin.name)
        self._plugins = {plugin.name: plugin for plugin in self if plugin.origin != str(code.path)}

    def name_of(self, strategy: object) -> str | None:
        """The name under which this strategy, or one of its class, is registered."""
        found = (p.name for p in self._plugins.values() if strategy in (p.strategy, type(p.strategy)))
        return next(found, None)

    def sections(self, files: list[Code] | None = None) -> dict[str, StrategyInfo]:
        """Each strategy's tier and settings class, by name, once the plugin `files` are loaded."""
        if files is not None and files != self._code:
            self._load(files)
        return {
            name: StrategyInfo(
                plugin.tier,
                plugin.settings_class,
                plugin.origin,
                may_mask="withhold" in plugin.hooks or "after_tool_result" in plugin.hooks,
            )
            for name, plugin in self._plugins.items()
        }

    def enabled(self, config: Settings) -> list[Plugin]:
        return [plugin for plugin in self if plugin.is_on(config)]

    def with_tools(self, config: Settings) -> Iterator[tuple[Plugin, Tool]]:
        owners: dict[str, str] = {}
        for plugin in self:
            if hasattr(plugin.strategy, "answer") and plugin.is_on(config):
                try:
                    tool = Tool(**vars(plugin.strategy.tool(config)))
                    if (owner := owners.setdefault(tool.name, plugin.name)) != plugin.name:
                        raise DostError(f"the strategy {owner} already has a tool named {tool.name}.")
                except Exception as error:
                    self._notify(failure(plugin.name, error))
                else:
                    yield plugin, tool

    def tools(self, config: Settings) -> list[Tool]:
        return [tool for _, tool in self.with_tools(config)]

    def idle_tools(self, config: Settings, *, every: bool) -> set[str]:
        """Of the strategies that are switched off, or with `every` of all."""
        names = set()
        for plugin in self._plugins.values():
            if hasattr(plugin.strategy, "answer") and (every or not plugin.is_on(config)):
                with suppress(Exception):  # `with_tools` reports it, if it matters
                    names.add(plugin.strategy.tool(config).name)
        return names

    def implementations(self, hook: str, config: Settings) -> list[tuple[Plugin, pluggy.HookImpl]]:
        """The engine calls them itself, so that one failure stops no other."""
        plugins, its_config, found = self._found
        if plugins is not self._plugins or its_config is not config:
            self._found = plugins, its_config, found = self._plugins, config, {}
        if hook not in found:
            pairs = [(plugin, plugin.hooks[hook]) for plugin in self.enabled(config) if hook in plugin.hooks]
            found[hook] = sorted(pairs, key=lambda pair: pair[1].trylast - pair[1].tryfirst)
        return found[hook]


def failure(name: str, error: BaseException | type[BaseException]) -> str:
    cause = f"{error.__name__}." if isinstance(error, type) else f"{type(error).__name__}: {error}"
    return f"The strategy {name} failed, and was skipped. {cause}"
