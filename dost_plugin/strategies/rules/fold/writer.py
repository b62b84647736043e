"""Gathers all that a digest could say, fits it to the budget, and sets it out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dost_plugin.core.conversation import Step
from dost_plugin.core.edits import Fold
from dost_plugin.core.request import Request
from dost_plugin.core.services import Summary
from dost_plugin.core.tokens import count_tokens, estimate_tokens
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.budgets import Allowance, Entry
from dost_plugin.strategies.rules.fold.file_index import file_entries
from dost_plugin.strategies.rules.fold.state import state_entries
from dost_plugin.strategies.rules.fold.story import Story
from dost_plugin.strategies.rules.fold.task_source import TaskSources

_HEADINGS = {
    "story": "## What happened",
    "state": "## State at the end of these steps",
    "files": "## Files at the end of these steps (scripts may have read or changed others)",
}
_END = "[DOST: end of the record.]"
_FRAME_TOKENS = 80  # the headings, and the lines that say what there was no room for


@dataclass(frozen=True)
class Digest:
    """The digest of the steps from the second to `last`, except those in `keep`."""

    request: Request
    last: int
    keep: tuple[int, ...]
    budget: int
    """In tokens."""

    @staticmethod
    def until(request: Request, last: int, keep: Iterable[int] = ()) -> "Digest":
        """Plan a digest up to step `last`, or further where that step is inside an earlier fold."""
        last = max([last, *(fold.last for fold in request.view.folds if fold.first <= last)])
        wanted = request.config.digest.max_tokens
        if summary := _summary(request):  # It comes on top, so that the user's words never depend on it.
            wanted += estimate_tokens(summary.text) + 30
        left = request.room - request.view.tokens_between(last + 1, len(request.history))
        budget = int(min(wanted, budgets.MOST_OF_ROOM * request.room, max(0.6 * left, request.room / 16)))
        return Digest(request, last, request.staying(1, last, keep), budget)

    def proposal(self, reason: str) -> Fold:
        """Return a fold whose text is written only if it lands. Until then its size is a guess."""
        folds = self.request.view.folds
        earlier = sum(fold.tokens + fold.system_tokens for fold in folds if fold.last <= self.last)
        size = min(self.budget, budgets.likely_tokens(earlier, self.tokens_to_fold()))
        write = partial(self.write, reason)
        return replace(self._empty_fold(reason), write=write, estimate=size)

    def _empty_fold(self, reason: str) -> Fold:
        # The digest stands after the calls that stay, so that it never reports a call before the call itself.
        history = self.request.history
        calls = (index for index in self.keep if index < self._last_hidden and history[index].calls)
        return Fold(1, self.last, "", self.keep, after=max(calls, default=0), digest=True, reason=reason)

    @property
    def _last_hidden(self) -> int:
        """The digest tells of nothing after this step. Any later ones of its span stay in view."""
        return next((index for index in range(self.last, 0, -1) if index not in self.keep), 0)

    def tokens_to_fold(self) -> int:
        """Return the tokens of the steps that are in view now, and would not be after this fold."""
        view = self.request.view
        steps = (step for step in view.steps if 0 < step.index <= self.last and step.index not in self.keep)
        return sum(map(view.step_tokens, steps))

    def write(self, reason: str) -> Fold:
        fold = self._fold(reason)
        size = count_tokens(fold.text) + count_tokens(fold.system) + count_tokens(fold.user_text)
        if size > 1.05 * self.budget > 0:  # The estimates were off, as they are for hashes and tables.
            fold = replace(self, budget=self.budget * self.budget // size)._fold(reason)
        return fold

    def _fold(self, reason: str) -> Fold:
        request = self.request
        kept = set(self.keep)
        steps = [step for step in request.history[1 : self.last + 1] if step.index not in kept]
        in_system = request.config.digest.place == "system"
        intro = self._intro(steps)
        entries = self._entries(steps, in_system=in_system)
        chosen = budgets.fit(
            entries,
            last=self.last,
            budget=self.budget - estimate_tokens(intro) - _FRAME_TOKENS,
            detail=request.config.digest.detail,
            folded=sum(step.tokens for step in steps),
        )

        system = self._sections([entry for entry in chosen if in_system and not entry.from_tool])
        if system:
            system.insert(0, request.prompt("digest_system"))
        messages = [entry.user_text for entry in chosen if entry.user_text]
        if messages:
            messages.insert(0, request.prompt("digest_messages"))
            # An older step, or the call that carries the record, would otherwise read as the reply to them.
            messages.append(request.prompt("digest_messages_end"))
        sections = self._sections([entry for entry in chosen if not in_system or entry.from_tool])
        text = "\n\n".join([intro, *self._left_out(entries, chosen), *sections, _END])
        fold = self._empty_fold(reason)
        return replace(fold, text=text, system="\n\n".join(system), user_text="\n".join(messages))

    def _entries(self, steps: Sequence[Step], *, in_system: bool) -> list[Entry]:
        request = self.request
        hidden = {step.index for step in steps}
        last = self._last_hidden
        story = request.index(Story)
        # A digest that quotes tools goes in a tool result, where the user's words would lose their authority.
        apart = not in_system and any(step.calls for step in steps)
        return [
            *story.entries(request, hidden, last),
            *story.message_entries(request, hidden, last, self.budget, apart=apart),
            *story.summary_entries(request, hidden, _summary(request)),
            *request.index(TaskSources).entries(request, hidden, last),
            *state_entries(request, hidden, last),
            *file_entries(request, last),
        ]

    def _intro(self, hidden: Sequence[Step]) -> str:
        request = self.request
        span = "earlier steps"
        recall = ""
        status = ""
        if hidden and request.view.has_handle(hidden[0]) and request.view.has_handle(hidden[-1]):
            span = f"{hidden[0].handle}-{hidden[-1].handle}"
            if request.can_call("recall"):
                recall = f" {request.prompt('digest_recall')}"
        if self.keep:
            status = " Steps that are still in view are not told again."
        if any(0 < message.place[0] <= self._last_hidden for message in request.index(Story).messages):
            status += " The user has written again since the first request."
        return request.prompt("digest", span=span, recall=recall, status=status)

    def _sections(self, entries: list[Entry]) -> list[str]:
        lines: dict[str, list[str]] = {section: [] for section in _HEADINGS}
        previous = 0
        for entry in entries:
            text = entry.text
            step = self.request.history[entry.place[0]]
            if entry.section == "story":
                if step.index != previous and self.request.view.has_handle(step):
                    text = f"{step.handle} {text}"
                previous = step.index
            lines[entry.section].append(text)
        return ["\n".join([_HEADINGS[section], *found]) for section, found in lines.items() if found]

    def _left_out(self, entries: list[Entry], chosen: list[Entry]) -> list[str]:
        """Say what there was no room for, since silence would pass for nothing having been said or done."""
        told = {(entry.section, entry.place) for entry in chosen}
        lost: dict[str, set[tuple[int, int]]] = {}
        for entry in entries:
            if (entry.section, entry.place) in told:
                continue
            if entry.section == "files":
                kind = "file"
            elif entry.allowance in (Allowance.CALLS, Allowance.EDITS):
                kind = "call"
            elif entry.allowance is Allowance.PROSE:
                kind = "remark"
            elif entry.allowance is Allowance.REPORTS or (
                entry.allowance is Allowance.UNLIMITED and entry.section == "story"
            ):
                kind = "message"
            else:
                continue
            lost.setdefault(kind, set()).add(entry.place)
        counts = [f"{len(places)} {kind}{'s' if len(places) > 1 else ''}" for kind, places in lost.items()]
        return [f"(There was no room for {', '.join(counts)}.)"] if counts else []


def _summary(request: Request) -> Summary | None:
    settings = request.config.judgment.get("rolling_summary")
    if not (settings and settings.enabled and getattr(settings, "model", None)):
        return None
    return request.summaries.latest(request.history)
