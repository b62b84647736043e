"""The chance that an old excerpt or name is needed in the next steps, from a few signals.

Both are logistic models. `benchmarks/fit_ranking.py` fits their weights to recorded sessions.
"""

from math import exp, log1p
from operator import mul
from typing import NamedTuple

from dost_plugin.digest.evidence import Evidence, Name
from dost_plugin.digest.sources import Excerpt, Source

_LATEST = 6  # steps that count as what the agent is doing now
_NEVER = 300  # the age of what has not happened


class ExcerptSignals(NamedTuple):
    base: float
    age: float
    written: float
    """The share of its lines that the agent wrote or quoted."""
    written_age: float
    names_said: float
    """Rare names that it shares with the latest replies, calls and user messages."""
    names_just_said: float
    names_shown: float
    """The same, with the latest results."""
    defines: float
    prose: float
    size: float
    file: float
    file_age: float
    file_edits: float
    file_size: float
    top_of_file: float
    command: float
    command_runs: float
    editing: float
    new_turn: float


class NameSignals(NamedTuple):
    base: float
    age: float
    used_age: float
    uses: float
    sightings: float
    path: float
    known_file: float
    dotted: float
    length: float
    in_file: float
    file_age: float
    file_edits: float
    editing: float


EXCERPT_WEIGHTS = ExcerptSignals(-4, -0.5, 2, 0, 1, 0, 0.3, 1, -1, 0, 1, -0.3, 0, 0, 0, 0, 1, 1, 0)
NAME_WEIGHTS = NameSignals(-3, -0.5, -0.3, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0)


class Ranking:
    """As of the latest step."""

    def __init__(self, evidence: Evidence, *, new_turn: bool) -> None:
        self._evidence, self._new_turn = evidence, new_turn
        self._now = len(evidence.traces) - 1
        latest = evidence.traces[-_LATEST:]
        self._editing = sum(trace.edits for trace in evidence.traces[-10:]) / 10
        self._said: dict[str, float] = {}
        self._shown: dict[str, float] = {}
        self._file_seen: dict[Source, int] = {}
        for index, trace in enumerate(latest, self._now - len(latest) + 1):
            fading = 0.75 ** (self._now - index)
            self._weigh(self._said, trace.said, fading)
            self._weigh(self._shown, trace.shown, fading / (1 + len(trace.shown) / 30))
            self._file_seen.update(dict.fromkeys(trace.files, index))
        self._just_said: dict[str, float] = {}
        self._weigh(self._just_said, latest[-1].said, 1)
        self._called = {name.rpartition(".")[2] for trace in latest for name in trace.said}
        self._called.update(name.rpartition(".")[2] for name in latest[-1].shown)

    def excerpt_chance(self, excerpt: Excerpt) -> float:
        return _logistic(EXCERPT_WEIGHTS, self.excerpt_signals(excerpt))

    def name_chance(self, text: str, name: Name) -> float:
        return _logistic(NAME_WEIGHTS, self.name_signals(text, name))

    def excerpt_signals(self, excerpt: Excerpt) -> ExcerptSignals:
        text, source, quoted = excerpt.text, excerpt.source, self._evidence.quoted
        file, command = source.kind == "file", source.kind == "command"
        written = [] if command else [quoted[key] for key in quoted.keys() & text.keys]
        return ExcerptSignals(
            base=1,
            age=self._age(excerpt.step),
            written=len(written) / len(text.keys),
            written_age=self._age(max(written, default=-1)),
            names_said=_overlap(self._said, text.names),
            names_just_said=_overlap(self._just_said, text.names),
            names_shown=_overlap(self._shown, text.names),
            defines=not text.defines.isdisjoint(self._called),
            prose=text.prose and not command,
            size=log1p(text.tokens),
            file=file,
            file_age=file and self._file_age(source),
            file_edits=log1p(source.edits),
            file_size=log1p(len(source.lines)),
            top_of_file=file and 0 < excerpt.start < 20,
            command=command,
            command_runs=command and log1p(source.uses - 1),
            editing=self._editing,
            new_turn=self._new_turn,
        )

    def name_signals(self, text: str, name: Name) -> NameSignals:
        path, file = "/" in text, name.source
        return NameSignals(
            base=1,
            age=self._age(name.seen),
            used_age=self._age(name.used),
            uses=log1p(name.uses),
            sightings=log1p(name.sightings),
            path=path,
            known_file=file is not None and file.label == text,
            dotted="." in text and not path,
            length=log1p(len(text)),
            in_file=file is not None,
            file_age=self._file_age(file) if file else 0,
            file_edits=log1p(file.edits) if file else 0,
            editing=self._editing,
        )

    def _age(self, step: int) -> float:
        return log1p(self._now - step if step >= 0 else _NEVER)

    def _file_age(self, file: Source) -> float:
        return self._age(max(file.touched, self._file_seen.get(file, 0)))

    def _weigh(self, weights: dict[str, float], names: frozenset[str], weight: float) -> None:
        known = self._evidence.names
        for name in names:
            weights[name] = max(weights.get(name, 0), weight / known[name].sightings ** 0.5)


def _overlap(weights: dict[str, float], names: frozenset[str]) -> float:
    shared = weights.keys() & names
    return log1p(4 * sum(weights[name] for name in sorted(shared))) if shared else 0


def _logistic(weights: tuple[float, ...], signals: tuple[float, ...]) -> float:
    return 1 / (1 + exp(-sum(map(mul, weights, signals))))
