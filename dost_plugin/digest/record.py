"""The digest's account of what was asked and done, as items that a budget can take or leave."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from dost_plugin.conversation import Call, Step
from dost_plugin.digest.ledger import Entry, Ledger
from dost_plugin.reading.calls import subject
from dost_plugin.reading.output import is_machine_text
from dost_plugin.reading.text import clip, one_line, quoted, sentences
from dost_plugin.reading.verdicts import error_line
from dost_plugin.request import Request
from dost_plugin.summaries import Summary
from dost_plugin.tokens import estimate

_WHOLE_MESSAGE = 1_200  # tokens; more is pasted material
_LATEST_STEPS = 12
_LATEST_ANSWERS = 12
_LATEST_ENTRIES = 8
_STANDING = re.compile(
    r"(?i)\b(?:never|always|do not|don['’]?t|must|from now on|avoid|remember|forbidden|not allowed|make sure"
    r"|only use|nie(?:mals)?|immer|nicht|jamais|toujours|nunca|siempre|никогда|всегда)\b|不要|禁止|必须|しないで"
)
_CODE = re.compile(r"(?m)^(?:\S{1,300}\n)?```[^`]*```|^#{1,6} |\*\*")


class Rank(IntEnum):
    """What a tight budget keeps first."""

    CURRENT_REQUEST = auto()
    STANDING_INSTRUCTION = auto()
    STATE = auto()
    MESSAGE = auto()
    OLD_ENTRY = auto()
    SUMMARY = auto()
    CONCLUSION = auto()


class Section(Enum):
    CONVERSATION = "## The conversation since the first request"
    SUMMARIES = "## Summaries"
    LEDGER = "## Ledger"
    OUTCOMES = "## Tests and errors"
    STEPS = "## The last folded steps"


@dataclass(frozen=True)
class Item:
    rank: Rank
    section: Section
    place: tuple[float, ...]
    """Its order in the section. Of two items in one place, the later is a fuller form of the earlier."""
    step: int
    text: str
    group: str = ""
    """Neighbours with the same group share a line that starts with it."""


class Record:
    def __init__(self, request: Request, hidden: Sequence[Step], budget: int) -> None:
        self._request, self._hidden, self._budget = request, hidden, budget
        self._ledger = request.index(Ledger)
        self.root = self._ledger.paths.root()

    def items(self, summary: Summary | None) -> Iterator[Item]:
        yield from self._messages()
        yield from self._answers(summary.last if summary else 0)
        yield from self._summaries(summary)
        yield from self._files()
        yield from self._state()
        yield from self._steps()

    def _messages(self) -> Iterator[Item]:
        spoken = (step for step in reversed(self._request.history) if _speaks(step))
        latest = next(spoken, None)
        for step in filter(_speaks, self._hidden):
            current = step is latest
            label = f"{self._at(step.index)}The user{', in the CURRENT request' * current}:"
            most = self._budget // 2 if current else min(_WHOLE_MESSAGE, self._budget // 2)
            words, hint = step.words, self._request.recall_hint(step)
            rules = _standing(words)
            if (size := estimate(words)) > most:
                words = clip(words, len(words) * (most if current else most // 2) // size, hint)
                words += "".join(f"\n… {rule}" for rule in rules if rule not in words)
            attached = "".join(f"\n(attached: {part.text})" for part in step.parts if part.kind == "media")
            place = (step.index, 1)
            if rules and not current and len(part := " … ".join(rules)) < len(words):
                text = f"{label[:-1]}, in part:\n{quoted(part, 'user')}"
                yield Item(Rank.STANDING_INSTRUCTION, Section.CONVERSATION, place, step.index, text)
                rules = []
            rank = Rank.CURRENT_REQUEST if current else Rank.STANDING_INSTRUCTION if rules else Rank.MESSAGE
            yield Item(
                rank, Section.CONVERSATION, place, step.index, f"{label}\n{quoted(words, 'user')}{attached}"
            )

    def _answers(self, summarised: int) -> Iterator[Item]:
        answers = [step for step in self._hidden if step.words and len(step.reply) > 5][-_LATEST_ANSWERS:]
        for age, step in enumerate(reversed(answers)):
            if age < 2 or step.index > summarised:
                said = sentences(" ".join(_CODE.sub("", step.reply[:4_000]).split()), 700 if age < 2 else 220)
                yield Item(
                    Rank.CONCLUSION,
                    Section.CONVERSATION,
                    (step.index, 0),
                    step.index,
                    f"You answered: {said}",
                )

    def _summaries(self, summary: Summary | None) -> Iterator[Item]:
        if summary:
            text = f"A summary model's notes, which may be wrong:\n{quoted(summary.text)}"
            yield Item(Rank.SUMMARY, Section.SUMMARIES, (0,), summary.last, text)
        hidden = {step.number for step in self._hidden}
        spans = [
            (index, span) for index, span in self._ledger.summaries if span.last in hidden and span.first
        ]
        for number, (index, span) in enumerate(spans):
            first, last = span.first or 0, span.last or 0
            nested = any((s.first or 0) <= first and last <= (s.last or 0) for _, s in spans[number + 1 :])
            if not nested:
                text = f"{self._at(index)}Your own, of m{first}-m{last}:\n{quoted(span.summary)}"
                yield Item(Rank.SUMMARY, Section.SUMMARIES, (1, number), index, text)

    def _files(self) -> Iterator[Item]:
        ledger = self._ledger
        verbs = ("Created", "Edited", "Deleted")
        for age, change in enumerate(reversed(ledger.changes.values())):
            place, path = (verbs.index(change.verb), -age), self._short(change.path)
            yield Item(_by_age(age), Section.LEDGER, place, change.step, path, f"{change.verb}: ")
        for age, entry in enumerate(reversed(ledger.renames)):
            yield Item(_by_age(age // 4), Section.LEDGER, (3, -age), entry.step, entry.text, "Renamed: ")
        for age, entry in enumerate(reversed(ledger.commits[-20:])):
            yield Item(_by_age(age * 3), Section.LEDGER, (4, -age), entry.step, f"Commit: {entry.text}")

    def _state(self) -> Iterator[Item]:
        ledger, now = self._ledger, len(self._request.history)
        if ledger.todos and (
            ledger.todos_step < 0 or any(s.index == ledger.todos_step for s in self._hidden)
        ):
            todos = "".join(f"\n- [{status}] {one_line(text, 200)}" for text, status in ledger.todos.values())
            yield Item(Rank.STATE, Section.LEDGER, (5,), now, f"To-do list:{todos}")
        if test := ledger.test:
            stale = any(change.step > test.step for change in ledger.changes.values())
            text = f"{self._at(test.step)}Latest test run: {self._entry(test)}{' Files have changed since.' * stale}"
            yield Item(Rank.STATE, Section.OUTCOMES, (0,), now, text)
        for age, error in enumerate(list(reversed(ledger.errors.values()))[:4]):
            text = f"{self._at(error.step)}Failed, with no success since: {self._entry(error)}"
            yield Item(_by_age(age * 4), Section.OUTCOMES, (1, -age), error.step, text)

    def _steps(self) -> Iterator[Item]:
        for step in [s for s in self._hidden if s.calls or is_machine_text(s.words)][-_LATEST_STEPS:]:
            said = (
                [f'"{sentences(" ".join(step.reply[:1_000].split()), 200)}"']
                if step.reply and step.calls
                else []
            )
            made = [self._call(call) for call in step.calls[:3]] + ["…"] * (len(step.calls) > 3)
            if not step.calls:
                made = [
                    f"output: {one_line(step.words, 120)} … {one_line(step.words[-300:].splitlines()[-1], 120)}"
                ]
            text = self._at(step.index) + " ".join([*said, "; ".join(made)])
            yield Item(Rank.CONCLUSION, Section.STEPS, (step.index,), step.index, text)

    def _call(self, call: Call) -> str:
        failure = f" → failed: {error_line(call.output)}" if self._request.failed(call) else ""
        return self._short(f"{call.tool} {one_line(self._short(subject(call)), 100)}{failure}")

    def _entry(self, entry: Entry) -> str:
        return self._short(f"{entry.text} ({entry.quote})." if entry.quote else f"{entry.text}.")

    def _short(self, text: str) -> str:
        return text.replace(self.root, "") if self.root else text

    def _at(self, index: int) -> str:
        step = self._request.history[index]
        return f"{step.handle} " if self._request.view.has_handle(step) else ""


def _speaks(step: Step) -> bool:
    return bool(step.words) and not is_machine_text(step.words)


def _by_age(age: int) -> Rank:
    return Rank.STATE if age < _LATEST_ENTRIES else Rank.OLD_ENTRY


def _standing(words: str) -> list[str]:
    """The sentences that read as lasting instructions."""
    pieces = re.split(r"(?<=[.!?。])\s+|\n", words[:100_000])
    return [piece for piece in pieces if len(piece) < 400 and _STANDING.search(piece)][:8]
