"""Lists the strategies that a host started in this folder would have."""

from dataclasses import dataclass

from dost_plugin.engine.plugins import Plugins
from dost_plugin.settings.source import load_settings


@dataclass(frozen=True)
class Loaded:
    name: str
    enabled: bool
    stage: str
    hooks: list[str]
    origin: str


def loaded() -> tuple[list[Loaded], list[str], list[str]]:
    """Return the strategies in the order in which they run, the errors in loading them, and any notices."""
    problems: list[str] = []
    plugins = Plugins(problems.append)
    layers = load_settings(plugins.sections)
    config = layers.settings("")
    tools = {plugin.name: [f"tool {tool.name}"] for plugin, tool in plugins.with_tools(config)}

    rows = [
        Loaded(
            plugin.name,
            plugin.settings(config).enabled,
            plugin.stage.name if "before_request" in plugin.hooks else "-",
            [*sorted(plugin.hooks), *tools.get(plugin.name, ())],
            plugin.origin,
        )
        for plugin in sorted(plugins, key=lambda plugin: plugin.place)
    ]
    return rows, problems, layers.notices()
