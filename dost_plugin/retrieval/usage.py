"""A project's record of the tools that it calls, and the bonus that this adds to a tool's score.

The record fades with use and not with time, so a holiday costs it nothing.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

# benchmarks/tool_learning.py measures what a change to these does.
HALF_LIFE = 100
"""After this many uses of any tool, an earlier use counts half."""
USE_BONUS = 0.1
"""The most that being in use adds to a tool's score."""
WORD_BONUS = 0.4
"""The most that is added if a request shares words with those for which the tool was called."""

_LEAST_WEIGHT = 0.1
_MOST_TOOLS = 100
_MOST_WORDS = 80
_MOST_WORDS_PER_USE = 20
_MOST_PARTNERS = 6


class ToolUsage(BaseModel):
    calls: int = 0
    weight: float = 0
    """The number of turns that used the tool, each counting for less as it fades."""
    words: str = ""
    """Hashes of the words in those turns' requests, the latest first."""
    partners: list[str] = []
    """The tools that were called in the same turns, the latest first."""


class UsageRecord(BaseModel):
    tools: dict[str, ToolUsage] = {}
    """By name, with the greatest weight first."""

    def add_use(self, name: str, terms: Sequence[str], partners: Sequence[str]) -> None:
        """Count a turn's first call to a tool. Later ones do not count, so a loop cannot fade the rest."""
        for other in self.tools.values():
            other.weight = round(other.weight * 0.5 ** (1 / HALF_LIFE), 4)
        usage = self.tools.setdefault(name, ToolUsage())
        usage.weight += 1
        hashes = _hash_words(terms)[:_MOST_WORDS_PER_USE]
        usage.words = " ".join(_newest_first(hashes, usage.words.split(), _MOST_WORDS))
        usage.partners = _newest_first(partners, usage.partners, _MOST_PARTNERS)
        for partner_name in partners:
            if partner := self.tools.get(partner_name):
                partner.partners = _newest_first([name], partner.partners, _MOST_PARTNERS)
        self._drop_faded(keep=name)

    def _drop_faded(self, keep: str) -> None:
        by_weight = sorted(self.tools, key=lambda name: -self.tools[name].weight)
        others = [name for name in by_weight if name != keep and self.tools[name].weight >= _LEAST_WEIGHT]
        kept = {keep, *others[: _MOST_TOOLS - 1]}
        self.tools = {name: self.tools[name] for name in by_weight if name in kept}

    def bonuses(self, terms: Sequence[str]) -> dict[str, float]:
        """Return what to add to each known tool's score, for a request with these terms."""
        asked = set(_hash_words(terms))
        shared = {name: sorted(asked.intersection(usage.words.split())) for name, usage in self.tools.items()}
        tools_with = Counter(word for words in shared.values() for word in words)
        bonuses = {}
        for name, usage in self.tools.items():
            evidence = sum(1 / tools_with[word] for word in shared[name])  # A word of many tools says little.
            likeness = evidence / (evidence + 2)
            familiarity = usage.weight / (usage.weight + 0.25)
            bonuses[name] = familiarity * (USE_BONUS + WORD_BONUS * likeness)
        return bonuses

    def partners(self, names: Iterable[str]) -> list[str]:
        return [partner for name in names if name in self.tools for partner in self.tools[name].partners]


def _hash_words(terms: Iterable[str]) -> list[str]:
    """The record outlives sessions, so a word gets 16 bits: enough to know it again, too few to spell it."""
    return list(dict.fromkeys(f"{zlib.crc32(term.encode()) & 0xFFFF:x}" for term in terms))


def _newest_first(new: Iterable[str], old: Iterable[str], most: int) -> list[str]:
    return list(dict.fromkeys([*new, *old]))[:most]
