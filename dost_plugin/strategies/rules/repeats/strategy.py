"""Keeps one copy of repeated output in view: never two, and never none.

A new result becomes a pointer where the same call's earlier output is in view and equal as a whole, or where
the same lines of the same file are. The other way round, a host's "unchanged" gets the text back once the
earlier result has left the view.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from dost_plugin.core.conversation import At, Call, Step, fingerprint
from dost_plugin.core.edits import Replace
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.core.view import View
from dost_plugin.reading import actions, one_line, says_unchanged, subject
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.strategies.arrival import (
    CLIPPED,
    SECOND_TRY_STEPS,
    Sections,
    call_key,
    may_shrink,
    wants_whole,
)
from dost_plugin.strategies.rules.repeats.same_lines import (
    FileText,
    Overlap,
    file_of,
    find_overlaps,
    shown_text,
    with_pointers,
    written_text,
)

_WORTH_A_POINTER = 280  # characters
_SHORT_READ = 30  # Whoever reads fewer lines than this wants to see just those.
_LEFT_THE_VIEW = "[DOST: the earlier result is no longer in view. It said:]"
_WAS_SHORTENED = "[DOST: the earlier result was shortened. In full, it said:]"


class Repeats(Strategy):
    class Settings(StrategySettings):
        """A result that says "unchanged" gets the text back if that has left the view."""

        pointers: bool = True
        """A result becomes a pointer if the same call's earlier output is equal, and still in view."""
        runs: bool = True
        """With `pointers`, so do a file's lines that an earlier result shows at the same line numbers."""

        def overridden(self, settings: object) -> Mapping[str, str]:
            if self.pointers:
                return {}
            return {"runs": "It has no effect, because rules.repeats.pointers is false."}

    name = "repeats"
    stage = Stage.FOLLOW

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Replace]:
        results = request.index(_Results)
        for step in request.fresh:
            for call in step.calls:
                if call.result is None or not self._may_edit(request.view, call.result.at):
                    continue
                if original := results.originals.get(call.result.at):
                    yield from _put_back(request, call, original)
                elif request.settings.pointers and call.result.at not in results.without_pointer:
                    if pointer := _point(request, call):
                        yield pointer
                    else:
                        results.without_pointer.add(call.result.at)

    def _may_edit(self, view: View, at: At) -> bool:
        edit = view.replacement(at)
        return view.intact(at) and (edit is None or (edit.strategy != self.name and not edit.needs))


class _Results:
    """An index of which results are copies of each other, and which show the same file."""

    def __init__(self) -> None:
        self.originals: dict[At, Call] = {}
        """For each result that only says "unchanged", the call whose output it stands for."""
        self.by_file: dict[str, list[Call]] = {}
        self.without_pointer: set[At] = set()
        """Results that repeat nothing. They are remembered, since all are fresh when the cache is cold."""
        self._copies: dict[At, list[Call]] = {}  # Equal results share one list.
        self._by_content: dict[str, list[Call]] = {}
        self._latest: dict[str, Call] = {}

    def add(self, step: Step, request: Request) -> None:
        for call in step.calls:
            if call.result is None:
                continue
            key = call_key(call)
            if says_unchanged(call):
                if (original := self._latest.get(key)) and original.result:
                    self.originals[call.result.at] = original
                    self._copies[original.result.at].append(call)
                continue
            has_failed = request.failed(call)
            content = fingerprint(key, str(has_failed), Sections.of(call.output).output)
            self._copies[call.result.at] = self._by_content.setdefault(content, [])
            self._copies[call.result.at].append(call)
            if not has_failed:
                self._latest[key] = call
                if file := file_of(call):
                    self.by_file.setdefault(file, []).append(call)

    def copies_in_view(self, like: Call, before: Call, view: View) -> Iterator[Call]:
        """Yield the calls before `before` whose results show the output of `like`, perhaps shortened."""
        assert like.result and before.result
        for call in self._copies.get(like.result.at, ()):
            assert call.result
            at = call.result.at
            only_says_unchanged = at in self.originals and not view.replacement(at)
            if at < before.result.at and view.intact(at) and not only_says_unchanged:
                yield call


def _put_back(request: Request, call: Call, original: Call) -> Iterator[Replace]:
    assert call.result
    view = request.view
    copies = list(request.index(_Results).copies_in_view(original, call, view))
    if not copies:
        note = _LEFT_THE_VIEW
        reason = "its only copy had left the view"
    elif wants_whole(request, call) and all(_is_shortened(copy, view) for copy in copies):
        note = _WAS_SHORTENED
        reason = "the model asked again"
    else:
        return
    text = f"{view.text(call.result)}\n{note}\n{original.output}"
    yield Replace(call.result.at, text, faithful=True, urgent=True, reason=reason)


def _is_shortened(call: Call, view: View) -> bool:
    assert call.result
    edit = view.replacement(call.result.at)
    return edit is not None and not edit.text.endswith(call.output) and not edit.urgent


def _point(request: Request, call: Call) -> Replace | None:
    if len(Sections.of(call.output).output) <= _WORTH_A_POINTER or not may_shrink(request, call):
        return None
    for earlier in request.index(_Results).copies_in_view(call, call, request.view):
        assert earlier.result
        edit = request.view.replacement(earlier.result.at)
        if edit is None or not (edit.needs or edit.reason == CLIPPED):
            return _point_to_result(request, call, earlier)
    return _point_to_lines(request, call) if request.settings.runs else None


def _point_to_result(request: Request, call: Call, earlier: Call) -> Replace | None:
    assert call.result and earlier.result
    step = request.history[earlier.step]
    where = f"in {step.handle}" if request.view.has_handle(step) else "above"
    if where == "above" and _has_other_output_since(request, earlier, call):
        return None
    outcome = "failed again; " if request.failed(call) else ""
    pointer = f"[DOST: {outcome}exactly the same output as the same call {where}.]"
    # The host's header and reminders stay, since they may be new.
    text = replace(Sections.of(request.view.text(call.result)), output=pointer).join()
    return Replace(call.result.at, text, needs=earlier.result.at, reason="it repeats a result in view")


def _has_other_output_since(request: Request, earlier: Call, call: Call) -> bool:
    """Whether "the same call above" would lead the model to a later run, which printed something else."""
    key = call_key(call)
    output = Sections.of(call.output).output
    between = (other for step in request.history[earlier.step : call.step] for other in step.calls)
    return any(call_key(other) == key and Sections.of(other.output).output != output for other in between)


def _point_to_lines(request: Request, call: Call) -> Replace | None:
    assert call.result
    view = request.view
    file = file_of(call)
    if file is None or request.failed(call) or _is_clipped(call, view):
        return None
    # Calls are compared by position, since a step is parsed anew when the host moves its cache marker.
    earlier = [other for other in request.index(_Results).by_file[file] if other.input.at < call.input.at]
    calls = [*earlier, call]
    earlier_texts = list(_texts_in_view(calls, call, view))
    new = shown_text(call, view) if earlier_texts else None
    if new is None:
        return None
    if actions(call)[0].verb == "read":
        if len(new.lines) < _SHORT_READ:
            return None
        if new.has_numbers:  # The model must not have to count out a line's number in a text without any.
            earlier_texts = [text for text in earlier_texts if text.has_numbers]

    pointers = []
    for overlap in find_overlaps(new, earlier_texts):
        name = _name(request, overlap.earlier)
        if name and not _was_just_hidden(calls, call, overlap, view):
            pointers.append((overlap, name))
    if not pointers:
        return None
    sections = Sections.of(view.text(call.result))
    text = replace(sections, output=with_pointers(sections.output, new, pointers)).join()
    needs = tuple(sorted({overlap.earlier.part.at for overlap, _ in pointers}))
    return Replace(call.result.at, text, faithful=True, needs=needs, reason="it repeats lines in view")


def _is_clipped(call: Call, view: View) -> bool:
    edit = view.replacement(call.result.at) if call.result else None
    return edit is not None and edit.reason == CLIPPED


def _texts_in_view(calls: list[Call], current: Call, view: View) -> Iterator[FileText]:
    for call in calls:
        assert call.result
        if (
            view.intact(call.input.at)
            and not view.replacement(call.input.at)
            and (text := written_text(call))
        ):
            yield text
        if call is current or not view.intact(call.result.at) or _is_clipped(call, view):
            continue
        if text := shown_text(call, view):
            yield text


def _was_just_hidden(calls: list[Call], current: Call, overlap: Overlap, view: View) -> bool:
    """Whether a pointer has only just stood for these lines, so that this read is a second try for them."""
    line = max((overlap.earlier.lines[number] for number in overlap.numbers), key=len)
    recent = (call.result for call in calls if 0 < current.step - call.step <= SECOND_TRY_STEPS)
    return any(result and line in result.text and line not in view.text(result) for result in recent)


def _name(request: Request, text: FileText) -> str | None:
    """Say how a pointer calls a text. Without handles, a call that has a twin in view cannot be named."""
    view = request.view
    step = request.history[text.call.step]
    is_call = text.part.kind == "call"
    if not view.has_handle(step):
        label = _label(text.call)
        if sum(_label(call) == label for shown in view.steps for call in shown.calls) > 1:
            return None
        return f"your call {label} above" if is_call else f"{label} above"
    if len(step.calls) > 1:
        number = [call.input.at for call in step.calls].index(text.call.input.at) + 1
        return f"your call {number} of {step.handle}" if is_call else f"result {number} of {step.handle}"
    return f"your call in {step.handle}" if is_call else step.handle


def _label(call: Call) -> str:
    return f"{call.tool} {one_line(subject(call), 80)}"
