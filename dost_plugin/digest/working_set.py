"""Chooses the old text that is worth its tokens, and sets it out by source, in line order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

from dost_plugin.digest.evidence import Evidence
from dost_plugin.digest.lines import names_in, telling
from dost_plugin.digest.ranking import Ranking
from dost_plugin.digest.sources import Excerpt, Source
from dost_plugin.reading.text import fenced
from dost_plugin.request import Request
from dost_plugin.tokens import estimate

_HEADING_TOKENS = 35


class WorkingSet:
    """For one view. `shows` says which steps it has, and `texts` are what DOST has added to it."""

    def __init__(self, request: Request, shows: Callable[[int], bool], texts: Iterable[str]) -> None:
        self.evidence = request.index(Evidence)
        self.ranking = Ranking(self.evidence)
        self._history, self._shows = request.history, shows
        self._handles = request.view.toolbox.uses_handles
        contents = [_contents(text) for text in texts]
        self._lines = set[str]().union(*(lines for lines, _ in contents))
        self._names = set[str]().union(*(names for _, names in contents))

    def excerpts(self, candidates: Iterable[Excerpt], bar: float, budget: int) -> str:
        """`bar` is the least chance of being needed, for each thousand tokens."""
        rated = []
        for excerpt in candidates:
            if self._is_news(excerpt):
                worth = 1000 * self.ranking.excerpt_chance(excerpt) / excerpt.text.tokens
                if worth >= bar:
                    rated.append((worth, excerpt))
        chosen: dict[Source, list[Excerpt]] = {}
        for _, excerpt in sorted(rated, key=lambda pair: -pair[0]):
            heading = excerpt.source not in chosen and excerpt.source.kind != "command"
            cost = excerpt.text.tokens + _HEADING_TOKENS * heading + 4
            if cost <= budget and self._is_news(excerpt):
                budget -= cost
                chosen.setdefault(excerpt.source, []).append(self._trimmed(excerpt))
                self._lines |= excerpt.text.keys
        text = "\n".join(self._blocks(chosen))
        self._names |= _contents(text)[1]
        return text

    def names(self, candidates: Iterable[str], bar: float, budget: int) -> str:
        rated = []
        for text in candidates:
            name = self.evidence.names[text]
            if text not in self._names and not self._shows(name.seen):
                worth = 1000 * self.ranking.name_chance(text, name) / (1 + estimate(text))
                if worth >= bar:
                    rated.append((-worth, text))
        chosen = []
        for _, text in sorted(rated):
            if (budget := budget - 1 - estimate(text)) < 0:
                break
            chosen.append(text)
        inside = {piece for text in chosen for piece in _pieces(text)}
        kinds = groupby(sorted(set(chosen) - inside, key=lambda t: ("/" not in t, t)), key=lambda t: "/" in t)
        return "\n".join(f"{'Paths' if path else 'Names'}: {' '.join(texts)}" for path, texts in kinds)

    def _hidden(self, key: str) -> bool:
        return key not in self._lines and not self._shows(self.evidence.seen.get(key, -1))

    def _is_news(self, excerpt: Excerpt) -> bool:
        """Whether it has a line that is out of view, and none that is known to be out of date."""
        keys, removed = excerpt.text.keys, self.evidence.removed
        if self._shows(excerpt.step) and excerpt.source.kind != "file":
            return False
        if excerpt.source.kind != "file" and any(removed[k] > excerpt.step for k in removed.keys() & keys):
            return False
        return any(map(self._hidden, keys))

    def _trimmed(self, excerpt: Excerpt) -> Excerpt:
        """Without those lines at its ends that are in view, where they are several."""
        keys = [next(iter(telling([line])), None) for line in excerpt.lines]
        shown = [n for n, key in enumerate(keys) if key and not self._hidden(key)]
        hidden = [n for n, key in enumerate(keys) if key and self._hidden(key)]
        before, after = [n for n in shown if n < hidden[0]], [n for n in shown if n > hidden[-1]]
        first = before[-1] + 1 if len(before) > 2 else 0
        stop = after[0] if len(after) > 2 else len(keys)
        return replace(excerpt, start=excerpt.start + first, lines=excerpt.lines[first:stop])

    def _blocks(self, chosen: dict[Source, list[Excerpt]]) -> Iterator[str]:
        sources = sorted(chosen, key=lambda source: (source.kind == "file", source.touched, source.label))
        commands = [self._body(chosen[source]) for source in sources if source.kind == "command"]
        if commands:
            yield "Commands that you ran:\n" + fenced("\n".join(commands))
        for source in sources:
            if source.kind != "command":
                yield f"{source.label} ({self._provenance(source, chosen[source])}):\n{fenced(self._body(chosen[source]))}"

    def _provenance(self, source: Source, excerpts: list[Excerpt]) -> str:
        oldest, newest = min(e.step for e in excerpts), max(e.step for e in excerpts)
        when = f"from {self._history[newest].handle}" if self._handles else "from earlier"
        if source.kind != "file":
            return when
        if source.doubted > oldest:
            return f"{when}; a command has changed the file since, so read it before you edit"
        if self.evidence.checkout > oldest:
            return f"{when}; git may have changed the file since"
        return f"{when}, with your edits applied" if source.edits else f"{when}; you have not changed it"

    def _body(self, excerpts: list[Excerpt]) -> str:
        lines: list[str] = []
        following = None
        for excerpt in sorted(excerpts, key=lambda e: (e.start < 0, e.start)):
            placed = excerpt.source.kind == "file" and excerpt.start > 0
            if excerpt.start != following and (lines or (placed and excerpt.start > 1)):
                while lines and not lines[-1].strip():
                    lines.pop()
                lines.append(f"⋮ line {excerpt.start}" if placed else "⋮")
            lines += excerpt.lines
            following = excerpt.start + len(excerpt.lines)
        return "\n".join(lines).strip("\n")


@lru_cache(maxsize=64)
def _contents(text: str) -> tuple[frozenset[str], frozenset[str]]:
    names = names_in(text)
    return telling(text.split("\n")), names.union(*map(_pieces, names))


def _pieces(name: str) -> Iterator[str]:
    """The shorter names that one can read in a path or a qualified name."""
    for at, char in enumerate(name):
        if char in "/." and at:
            yield name[:at]
            yield name[at + 1 :]
