"""Follows every piece of a session's text into and out of the view.

A *passage* is a piece of text that enters or leaves the view as a whole: a part of a step, the text of an
edit, or a tool's definition. For each request, `PassageIndex` lists the passages that entered and those that
left, with the cause. `dost why`, the report's search and its "out of view" links all read this one index.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dost_plugin.core.conversation import Call, Part, Step
from dost_plugin.core.edits import Edit, Fold, Note, Replace
from dost_plugin.core.view import View
from dost_plugin.reports.content import call_of, describe_part, readable_text
from dost_plugin.reports.timeline import PastRequest, Timeline
from dost_plugin.strategies.arrival import CLIPPED


@dataclass(eq=False)
class Passage:
    id: int
    text: str
    place: str
    """Where it is, for use in a sentence: "m12, the result of `read src/app.py`"."""
    step: Step | None = None
    part: Part | None = None
    edit: Edit | None = None
    """The edit that wrote it, if DOST did."""
    tool: str = ""
    """For a call or a definition, the tool's name, which a search finds too."""
    call: "Passage | None" = None
    """For a result, or a faithful copy of one, the call that it answers."""
    form_of: "Passage | None" = None
    """For another form of a step's part, such as a shortened one, the passage of the part itself."""
    cut_on_arrival: bool = False
    """Whether it is the original of a result that was changed for good on arrival, and so was never sent."""

    @cached_property
    def searchable(self) -> str:
        return f"{self.tool}\n{self.text}".lower()


@dataclass(frozen=True)
class Cause:
    """Why a passage left the view."""

    sentence: str
    strategy: str = ""
    """The strategy that removed it. It is empty if DOST did not."""
    restorable: bool = False
    """Whether `dost restore` undoes it."""


@dataclass
class ViewChange:
    """How a request's view differs from the one before. A passage that the model never saw is in both."""

    entered: list[Passage] = field(default_factory=list)
    left: list[tuple[Passage, Cause]] = field(default_factory=list)


class PassageIndex:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.passages: list[Passage] = []
        self._by_key: dict[Hashable, Passage] = {}
        self._by_step: dict[int, list[Passage]] = {}
        self.changes = [self._change(request) for request in timeline.requests]
        """One for each request of the timeline."""

    def _change(self, request: PastRequest) -> ViewChange:
        view = self.timeline.view(request)
        previous = request.previous
        if request.only_appends:
            before = set()
            arrived = set(self._of_steps(request.new_steps))
            now = {passage for passage in arrived if not passage.cut_on_arrival}
        else:
            earlier = self.timeline.view(previous) if previous else None
            before = self._visible(earlier) if earlier else set()
            known = {*self._of_steps(earlier.history), *self._of_tools(earlier)} if earlier else set()
            arrived = {*self._of_steps(view.history), *self._of_tools(view)} - known
            now = self._visible(view)
        entered = sorted((now | arrived) - before, key=lambda passage: passage.id)
        left = sorted((before | arrived) - now, key=lambda passage: passage.id)
        return ViewChange(entered, [(passage, self._cause(passage, view)) for passage in left])

    def _visible(self, view: View) -> set[Passage]:
        # The model reads nothing that stands before a summary by the provider.
        steps = view.steps_from(view.compacted_at)
        carried = {at for fold in view.folds for at in fold.carry}
        visible = set()
        for passage in self._of_steps(steps):
            if passage.part and not passage.cut_on_arrival and not view.replacement(passage.part.at):
                visible.add(passage)
        for passage in self._of_steps([view.history[index] for index, _ in carried]):
            if passage.part and passage.part.at in carried:
                visible.add(passage)
        for fold in view.folds:
            if fold.carrier is not None and not view.shows(fold.carrier):
                own = self._of_steps(view.history[fold.carrier : fold.carrier + 1])
                visible.update(p for p in own if p.part and p.part.kind in ("reply", "call"))

        loaded = {tool.name for tools in view.loaded.values() for tool in tools}
        hidden = {tool.name for tool in view.hidden} - loaded
        visible.update(passage for passage in self._of_tools(view) if passage.tool not in hidden)
        visible.update(self._of_edits(view))
        return visible

    def _cause(self, passage: Passage, view: View) -> Cause:
        step, part, edit = passage.step, passage.part, passage.edit
        if step is None:
            return _cause_outside_steps(passage, view)
        if edit is None and passage not in self._of_steps(view.history[step.index : step.index + 1]):
            return Cause(f"The host itself changed {step.handle}.")
        if passage.cut_on_arrival and part and part.revision:
            names = ", ".join(name for name, _ in part.revision.saved)
            return Cause(f"`{names}` shortened that result on arrival.", names)
        if step.index < view.compacted_at:
            return Cause("The provider replaced the earlier messages with its own summary.")
        for fold in view.folds:
            if fold.first <= step.index <= fold.last and not view.shows(step.index):
                return _caused_by(fold, f"folded {fold_span(fold, view)}")
        if replacement := part and view.replacement(part.at):
            return _caused_by(replacement, "put other text in its place")
        return Cause("DOST took back its own text.", edit.strategy if edit else "")

    def _of_steps(self, steps: Sequence[Step]) -> Iterator[Passage]:
        for step in steps:
            if id(step) not in self._by_step:  # the timeline holds each version of a step as one object
                self._by_step[id(step)] = list(self._read_step(step))
            yield from self._by_step[id(step)]

    def _read_step(self, step: Step) -> Iterator[Passage]:
        calls: dict[Call | None, Passage] = {}
        for part in step.parts:
            place = f"{step.handle}, {describe_part(step, part)}"
            call = call_of(step, part)
            key = (step.number, part.at, part.text)
            sent = self._add(
                key, readable_text(part, part.text), place, step=step, part=part, call=calls.get(call)
            )
            yield sent
            if call and part.kind == "call":
                sent.tool = call.tool
                calls[call] = sent
            if part.revision:
                yield self._add(
                    (sent.id, part.original),
                    part.original,
                    f"{place}, as the tool returned it",
                    step=step,
                    part=part,
                    form_of=sent,
                    cut_on_arrival=True,
                )

    def _of_tools(self, view: View) -> Iterator[Passage]:
        for tool in view.head.tools:
            yield self._add(tool.name, "", f"the definition of the tool `{tool.name}`", tool=tool.name)

    def _of_edits(self, view: View) -> Iterator[Passage]:
        for edit in view.edits.values():
            if isinstance(edit, Fold):
                place = f"the text that `{edit.strategy}` wrote in place of {fold_span(edit, view)}"
                for text in filter(None, [fold_text(edit), edit.system]):
                    yield self._add((place, text), text, place, edit=edit)
            elif isinstance(edit, Note):
                step = view.history[edit.step]
                place = f"a note that `{edit.strategy}` added to {step.handle}"
                yield self._add((place, edit.text), edit.text, place, edit=edit, step=step)
            elif isinstance(edit, Replace) and view.replacement(edit.at) is edit:
                for replaced in self._of_steps([view.history[edit.position]]):
                    if replaced.part and replaced.part.at == edit.at and not replaced.cut_on_arrival:
                        yield self._of_replacement(edit, replaced, replaced.part)

    def _of_replacement(self, edit: Replace, replaced: Passage, part: Part) -> Passage:
        key = (replaced.id, edit.strategy, edit.text)
        if key in self._by_key:
            return self._by_key[key]
        return self._add(
            key,
            readable_text(part, edit.text),
            f"{replaced.place}, {_describe_change(edit)}",
            edit=edit,
            step=replaced.step,
            part=part,
            tool=replaced.tool,
            form_of=replaced,
            call=replaced.call if edit.faithful else None,
        )

    def _add(self, key: Hashable, text: str, place: str, **details: Any) -> Passage:
        if key not in self._by_key:
            self._by_key[key] = Passage(len(self.passages), text, place, **details)
            self.passages.append(self._by_key[key])
        return self._by_key[key]


def _describe_change(edit: Replace) -> str:
    """Say whether a replacement left anything out, where that is known."""
    if edit.reason == CLIPPED:
        return f"from which `{edit.strategy}` left out some lines"
    if edit.strategy == "tidy":
        return "which `tidy` wrote shorter with nothing left out but layout and terminal noise"
    if edit.faithful and edit.needs:
        return f"in which `{edit.strategy}` points to text in view instead of repeating it"
    return f"as `{edit.strategy}` changed it"


def fold_text(fold: Fold) -> str:
    return "\n\n".join(filter(None, [fold.user_text, fold.text]))


def fold_span(fold: Fold, view: View) -> str:
    """Name a fold's steps by their handles, as in "m2-m14"."""
    first = view.history[fold.first].handle
    return first if fold.first == fold.last else f"{first}-{view.history[fold.last].handle}"


def _cause_outside_steps(passage: Passage, view: View) -> Cause:
    """Explain why a fold's text or a tool's definition left the view."""
    if isinstance(earlier := passage.edit, Fold):
        for fold in view.folds:
            if fold.first <= earlier.first <= fold.last:
                return _caused_by(
                    fold, f"wrote a new text for {fold_span(fold, view)}, which leaves this out"
                )
        return Cause("DOST took back its own text.", earlier.strategy)
    if view.offer and any(tool.name == passage.tool for tool in view.hidden):
        return _caused_by(view.offer, "hid that tool")
    return Cause("The host no longer declares that tool.")


def _caused_by(edit: Edit, action: str) -> Cause:
    reason = f" ({edit.reason})" if edit.reason else ""
    return Cause(f"`{edit.strategy}` {action}{reason}.", edit.strategy, restorable=not edit.guards)
