"""Lays documents over one another, and validates the result.

Weakest first: the fields' defaults, the preset, each document, then each document's sections for
the model. A layer is flat, one entry for each setting, so the winner also says where it came from.
"""

import difflib
import functools
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dost_plugin.core.errors import SettingsError, printable
from dost_plugin.settings import paths, trust
from dost_plugin.settings.document import Document, Entry, Key, Layer, dotted, parse, read
from dost_plugin.settings.fields import TIERS, Group, Setting, Strategies, tree
from dost_plugin.settings.schema import Settings

MAX_MODEL_SECTIONS = 200

_Model = TypeVar("_Model", bound=BaseModel)


class Layers:
    """Documents, checked against the known strategies. A mistake in any section raises SettingsError."""

    def __init__(self, documents: Sequence[Document], strategies: Strategies) -> None:
        self.documents = documents
        self.tree = tree(strategies)
        self.untrusted: list[Entry] = []
        """The entries that are ignored until the user trusts their document."""
        self._written: list[tuple[Key, Entry]] = []
        self.unclaimed: list[str] = []
        """A message for each section whose strategy is not known, or not yet."""
        self.sections: list[tuple[str, Layer]] = []
        """The per-model sections, each with its glob."""
        self._strategies = strategies
        self.users_strategies = trust.users_strategies(documents, strategies)
        """The strategies that an untrusted document cannot switch off."""
        self._base: Layer = {}
        self._resolved: dict[tuple[int, ...], Settings] = {}
        self._mistakes: list[str] = []
        for document in documents:
            self._add(document)
        self._raise_mistakes()
        for chosen in [(), *((index,) for index in range(len(self.sections)))]:
            self._resolve(chosen)

    def settings(self, model: str) -> Settings:
        return self._resolve(self._matching(model))

    def entries(self, model: str) -> Layer:
        """Returns the winning entry of every setting that is not at its default."""
        return self._merge(self._matching(model))

    def written_for(self, model: str) -> list[tuple[Key, Entry]]:
        """Returns the entries of the documents that apply to this model, also those that another outranks."""
        general = [(key, entry) for key, entry in self._written if entry.key[0] != "models"]
        return general + [pair for index in self._matching(model) for pair in self.sections[index][1].items()]

    def notices(self) -> list[str]:
        """Returns messages about what was written but does not count."""
        messages = self.unclaimed[:10]
        if self.untrusted:
            keys = list(dict.fromkeys(dotted(entry.key) for entry in self.untrusted))
            messages.append(
                f"{self.untrusted[0].document.name} is not trusted, so DOST ignores its "
                f"{', '.join(keys[:10])}. Read the file, then run `dost trust`."
            )
        return messages

    def _matching(self, model: str) -> tuple[int, ...]:
        # `claude-*` also fits `anthropic/claude-x`: hosts differ in whether they name the provider.
        names = {model.lower(), model.lower().rpartition("/")[2]} if model else set()
        return tuple(
            index
            for index, (glob, _) in enumerate(self.sections)
            if glob.lower() in names or any(fnmatchcase(name, glob.lower()) for name in names)
        )

    def _add(self, document: Document) -> None:
        general = {name: value for name, value in document.data.items() if name != "models"}
        self._base = trust.overlay(self._base, self._layer(Entry(general, document, ())))
        models = Entry(document.data.get("models") or {}, document, ("models",))
        if not isinstance(models.value, Mapping):
            self._mistakes.append(models.mistake('expected a section for each glob, such as `"gpt-*":`'))
            return
        if len(models.value) > MAX_MODEL_SECTIONS:
            self._mistakes.append(models.mistake(f"more than the limit of {MAX_MODEL_SECTIONS} sections"))
            return
        for glob, value in models.value.items():
            self.sections.append((str(glob), self._layer(Entry(value, document, ("models", glob)))))

    def _layer(self, section: Entry) -> Layer:
        layer = self._flatten(section, self.tree)
        self._written += layer.items()
        return layer

    def _flatten(self, entry: Entry, member: Group | Setting, key: Key = (), guarded: bool = False) -> Layer:
        """Turns a nested section into a layer. `guarded` says that a section around it needs trust."""
        guarded = guarded or member.needs_trust
        if isinstance(member, Setting):
            return self._leaf(entry, member, key, guarded)
        if entry.value is None:
            return {}
        if not isinstance(entry.value, Mapping):
            if "enabled" in member.members:  # `deduplication: off`
                return self._flatten(entry, member.members["enabled"], (*key, "enabled"), guarded)
            if len(key) == 1 and key[0] in TIERS and str(entry.value).lower() in ("off", "false"):
                each_off = Entry(False, entry.document, entry.key)  # `judgment: off`
                switches: Layer = {}
                for name, strategy in member.members.items():
                    switches |= self._flatten(each_off, strategy, (*key, name), guarded)
                return switches
            self._mistakes.append(
                entry.mistake(f"expected a section with any of {', '.join(member.members)}")
            )
            return {}
        layer: Layer = {}
        for name, value in entry.value.items():
            child = Entry(value, entry.document, (*entry.key, name))
            if name in member.members:
                layer |= self._flatten(child, member.members[name], (*key, name), guarded)
            else:
                self._unknown(child, member, key)
        return layer

    def _leaf(self, entry: Entry, setting: Setting, key: Key, guarded: bool) -> Layer:
        if entry.value is None and not setting.optional:
            return {}
        value = setting.read(entry.value)
        document = entry.document
        if setting.is_path(value):
            named = value if isinstance(value, list | tuple) else [value]
            if all(isinstance(one, str | Path) for one in named):
                try:
                    found = [(document.folder / Path(one).expanduser()).resolve() for one in named]
                except (OSError, RuntimeError, ValueError):
                    self._mistakes.append(entry.mistake("this path cannot be followed"))
                    return {}
                guarded = guarded or not all(one.is_relative_to(document.folder.resolve()) for one in found)
                value = [str(one) for one in found] if named is value else str(found[0])
            else:
                guarded = True  # paths within a structure: there is no telling where they lead
        if not document.trusted and (guarded or self._weakens(key, value, setting)):
            self.untrusted.append(entry)
            return {}
        return {key: Entry(value, document, entry.key)}

    def _weakens(self, key: Key, value: Any, setting: Setting) -> bool:
        users_values = [one.value for other, one in self._written if other == key and one.document.trusted]
        return trust.weakens(key, value, setting, users_values, self.users_strategies)

    def _unknown(self, entry: Entry, group: Group, key: Key) -> None:
        """Reports a key that `group` does not have, with the name that was probably meant."""
        name = str(entry.key[-1]).lower()[:80]
        siblings = [*group.members, *(["models"] if len(entry.key) == 1 else [])]
        elsewhere = [dotted(other) for other, _ in self.tree.walk() if other[-1] == name != "enabled"]
        close = difflib.get_close_matches(name, siblings, 1, 0.8)
        close = close or [one for one in siblings if len(name) > 3 and one.startswith(name)]
        nearest = difflib.get_close_matches(name, siblings, 1, 0.4)
        hint = f"; the nearest is {nearest[0]}" if nearest else ""
        if len(key) == 1 and key[0] in TIERS and not close and name not in self._strategies:
            self.unclaimed.append(entry.mistake(f"no strategy of this name is installed or registered{hint}"))
        elif guess := close or elsewhere:
            self._mistakes.append(entry.mistake(f"unknown setting; did you mean {guess[0]}?"))
        else:
            self._mistakes.append(entry.mistake(f"unknown setting{hint} (valid here: {', '.join(siblings)})"))

    def _merge(self, chosen: tuple[int, ...]) -> Layer:
        layer = dict(self._base)
        for index in chosen:
            layer = trust.overlay(layer, self.sections[index][1])
        named: Layer = {key: entry for key, entry in layer.items() if key == ("preset",)}
        preset = self._validate(Settings, named, ())
        self._raise_mistakes()
        assert preset is not None
        # A preset may name a strategy that is absent here. The user could not mend that, so it is skipped.
        data = dict(_preset(preset.preset).data)
        for tier in TIERS:
            data[tier] = {
                name: one for name, one in (data.get(tier) or {}).items() if name in self._strategies
            }
        return self._flatten(Entry(data, _preset(preset.preset), ()), self.tree) | layer

    def _resolve(self, chosen: tuple[int, ...]) -> Settings:
        if chosen not in self._resolved:
            layer = self._merge(chosen)
            general = {key: entry for key, entry in layer.items() if key[0] not in TIERS}
            settings = self._validate(Settings, general, ())
            tiers: dict[str, dict[str, Any]] = {tier: {} for tier in TIERS}
            for name, (tier, settings_class, *_) in self._strategies.items():
                tiers[tier][name] = self._validate(settings_class, layer, (tier, name))
            self._raise_mistakes()
            assert settings is not None
            self._resolved[chosen] = settings.model_copy(update=tiers)
        return self._resolved[chosen]

    def _validate(self, model: type[_Model], layer: Layer, root: Key) -> _Model | None:
        layer = {key[len(root) :]: entry for key, entry in layer.items() if key[: len(root)] == root}
        data: dict[Any, Any] = {}
        for key, entry in layer.items():
            section = data
            for name in key[:-1]:
                section = section.setdefault(name, {})
            section[key[-1]] = entry.value
        try:
            return model.model_validate(data)
        except ValidationError as error:
            self._mistakes += [_describe(problem, layer, root) for problem in error.errors()]
            return None

    def _raise_mistakes(self) -> None:
        mistakes = list(dict.fromkeys(self._mistakes))
        self._mistakes = []
        if mistakes:
            if len(mistakes) > 10:
                mistakes[10:] = [f"... and {len(mistakes) - 10} more"]
            raise SettingsError("\n".join(mistakes))


@functools.cache
def _preset(name: str) -> Document:
    path = paths.CONFIG / "presets" / f"{name}.yaml"
    return parse(read(path), path, name=f"preset {name}")


def _describe(problem: Mapping[str, Any], layer: Layer, root: Key) -> str:
    """Turns one of pydantic's errors into a message that names the line that caused it."""
    where: Key = problem["loc"]
    text = printable(problem["msg"].removeprefix("Value error, ").replace("Input should be", "expected"))
    for key, entry in layer.items():
        if where[: len(key)] == key:
            if problem["type"] == "literal_error":
                choices = re.findall(r"'([^']*)'", text)
                close = difflib.get_close_matches(str(problem["input"])[:80], choices, 1)
                text += f"; did you mean {close[0]}?" if close else ""
            return entry.mistake(text, where[len(key) :])
    # No one value is at fault: a required one is missing, or several disagree.
    places = [f"{entry.place}: " for key, entry in layer.items() if key[: len(where)] == where]
    return f"{''.join(places[-1:])}{dotted((*root, *where))}: {text}"
