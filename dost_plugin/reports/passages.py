"""Follows every piece of a session's text into and out of the view.

A *passage* is a piece of text that enters or leaves the view as a whole: a part of a step, the text of an
edit, or a tool's definition. For each request, `PassageIndex` lists the passages that entered and those that
left, with the cause. `dost why`, the report's search and its "out of view" links all read this one index.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from dost_plugin.core.conversation import Part, Step
from dost_plugin.core.edits import Edit, Fold, Note, Replace
from dost_plugin.core.view import View
from dost_plugin.reports.content import call_of, describe_part, readable_text
from dost_plugin.reports.timeline import PastRequest, Timeline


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
    """For a result, or the text in its place, the call that it answers."""
    shortened: "Passage | None" = None
    """For a result that was shortened on arrival, what was sent in its place."""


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
            now = {passage for passage in arrived if not passage.shortened}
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
            if passage.part and not passage.shortened and not view.replacement(passage.part.at):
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
        if passage.shortened and part and part.revision:
            names = ", ".join(name for name, _ in part.revision.saved)
            return Cause(f"`{names}` shortened that result on arrival.", names)
        if step.index < view.compacted_at:
            return Cause("The provider replaced the earlier messages with its own summary.")
        for fold in view.folds:
            if fold.first <= step.index <= fold.last and not view.shows(step.index):
                return _caused_by(fold, f"folded {fold_span(fold, view)}")
        if replacement := part and view.replacement(part.at):
            return _caused_by(replacement, f"replaced that part of {step.handle}")
        return Cause("DOST took back its own text.", edit.strategy if edit else "")

    def _of_steps(self, steps: Sequence[Step]) -> Iterator[Passage]:
        for step in steps:
            if id(step) not in self._by_step:  # the timeline holds each version of a step as one object
                self._by_step[id(step)] = list(self._read_step(step))
            yield from self._by_step[id(step)]

    def _read_step(self, step: Step) -> Iterator[Passage]:
        calls: dict[int, Passage] = {}
        for part in step.parts:
            place = f"{step.handle}, {describe_part(step, part)}"
            call = call_of(step, part)
            sent = self._add((step.number, part.at, part.text), readable_text(part, part.text), place)
            sent.step = step
            sent.part = part
            if call and part.kind == "call":
                sent.tool = call.tool
                calls[id(call)] = sent
            else:
                sent.call = calls.get(id(call))
            if part.revision:
                key = (step.number, part.at, part.original, "original")
                original = self._add(key, part.original, f"{place}, as the tool returned it")
                original.step = step
                original.part = part
                original.shortened = sent
                yield original
            yield sent

    def _of_tools(self, view: View) -> Iterator[Passage]:
        for tool in view.head.tools:
            passage = self._add(("tool", tool.name), "", f"the definition of the tool `{tool.name}`")
            passage.tool = tool.name
            yield passage

    def _of_edits(self, view: View) -> Iterator[Passage]:
        for edit in view.edits.values():
            step = part = None
            if isinstance(edit, Fold):
                texts = [edit.user_text, edit.text, edit.system]
                place = f"the text that `{edit.strategy}` wrote in place of {fold_span(edit, view)}"
            elif isinstance(edit, Note):
                step = view.history[edit.step]
                texts = [edit.text]
                place = f"a note that `{edit.strategy}` added to {step.handle}"
            elif isinstance(edit, Replace) and view.replacement(edit.at) is edit:
                step = view.history[edit.position]
                part = next((part for part in step.parts if part.at == edit.at), None)
                texts = [readable_text(part, edit.text) if part else edit.text]
                place = f"{step.handle}, the text that `{edit.strategy}` put there"
            else:
                continue
            for text in filter(None, texts):
                passage = self._add((edit.slot, place, text), text, place)
                passage.step = step
                passage.part = part
                passage.edit = edit
                if step and part:
                    passage.call = next(
                        (p.call for p in self._of_steps([step]) if p.part is part and p.call), None
                    )
                yield passage

    def _add(self, key: Hashable, text: str, place: str) -> Passage:
        if key not in self._by_key:
            self._by_key[key] = Passage(len(self.passages), text, place)
            self.passages.append(self._by_key[key])
        return self._by_key[key]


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
