"""The settings for a replay: the user's own, less what would reach outside it or make it do nothing."""

from collections.abc import Callable
from functools import reduce
from typing import get_args

from dost_plugin.core.errors import DostError
from dost_plugin.engine.plugins import Plugins
from dost_plugin.reports.replay.transcript import Json
from dost_plugin.settings.document import Layer
from dost_plugin.settings.schema import Settings
from dost_plugin.settings.source import disabled_by_environment, load_settings

_PRESETS = get_args(Settings.model_fields["preset"].annotation)
_IGNORED = {("store",), ("enabled",), ("manual",)}


def replay_settings(presets: list[str], notify: Callable[[str], None]) -> list[Json]:
    """A mapping for `Dost` for each preset; with none, for the user's own."""
    for preset in presets:
        if preset not in _PRESETS:
            raise DostError(f"There is no preset {preset!r}. Choose from {', '.join(_PRESETS)}.")
    if disabled_by_environment():
        raise DostError("DOST_DISABLED is set, so a replay would change nothing. Unset it first.")
    layers = load_settings(Plugins(notify).sections)
    for notice in layers.notices():
        notify(notice)
    ignored = _IGNORED | ({("preset",)} if presets else set())

    def written(layer: Layer) -> Json:
        mapping: Json = {}
        for key, entry in layer.items():
            calls_a_model = key[0] == "judgment" and key[-1] == "model"
            if entry.document in layers.documents and key not in ignored and not calls_a_model:
                section = reduce(lambda outer, name: outer.setdefault(str(name), {}), key[:-1], mapping)
                section[str(key[-1])] = entry.value
        return mapping

    models: dict[str, Layer] = {}
    for glob, layer in layers.sections:
        models.setdefault(glob, {}).update(layer)
    common = {
        **written(layers.entries("")),
        "models": {glob: written(layer) for glob, layer in models.items()},
    }
    # No model calls `recall` here, so its encoder need not be loaded.
    common.setdefault("judgment", {}).setdefault("recall", {})["encoder"] = None
    return [{**common, "preset": preset} for preset in presets or [layers.settings("").preset]]
