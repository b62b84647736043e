"""Checks each edit before the planner sees it, so that a careless strategy cannot make an invalid request."""

import json
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cache
from typing import Any

from dost_plugin.core.conversation import MESSAGE_TOKENS, At
from dost_plugin.core.edits import Edit, Fold, LoadTools, Note, OfferTools, Replace, Withdraw
from dost_plugin.core.request import Request
from dost_plugin.engine.carrier import choose_carrier
from dost_plugin.engine.protection import Protection

_SYSTEM_MESSAGES_SHARE = 0.2
"""The share of the window that the system messages carried out of a fold may take."""


def validate(edit: Edit, request: Request, *, guard: bool) -> Edit | None:
    """Returns the edit with the fields that the planner fills in, or None if it is not allowed here.

    Raises ValueError if the edit is malformed. A `guard` may edit what the user protects, because the
    provider would otherwise refuse the request.
    """
    check_fields(edit)
    match edit:
        case OfferTools() | Withdraw(OfferTools()) if request.history[-1].waits:
            return None  # A script that the provider is running must find the tools that it started with.
        case OfferTools():
            return _validate_offer(edit, request)
        case LoadTools():
            can_load = request.view.can_load(request.history[edit.step])
            return replace(edit, names=tuple(map(str, edit.names))) if can_load else None
        case Replace():
            return _validate_replace(edit, request, guard)
        case Fold():
            return _validate_fold(edit, request, guard)
        case Note():
            return _validate_note(edit, request)
    return edit if edit.slot in request.view.edits else None


def check_fields(edit: Edit) -> None:
    """Checks the types now. A wrong one would otherwise fail later, when no strategy can be blamed for it."""
    edit_type: Any = type(edit)
    if edit_type not in (Replace, Note, Fold, OfferTools, LoadTools, Withdraw):
        raise ValueError(f"a {type(edit).__name__} is not an edit")
    for name, kind in _simple_fields(edit_type):
        if not isinstance(getattr(edit, name), kind):
            raise ValueError(f"the `{name}` of a {type(edit).__name__} has the wrong type")


def restoring_edits(request: Request) -> Iterator[Edit]:
    """Yields the edits that bring back the steps named to `dost restore`."""
    numbers = request.controls.restored
    if not numbers:
        return
    restored = {step.index for step in request.history if step.number in numbers}
    for edit in list(request.view.edits.values()):
        if edit.guards:
            continue
        if isinstance(edit, Replace) and edit.position in restored:
            yield Withdraw(edit)
        elif isinstance(edit, Fold):
            hidden = {index for index in restored if edit.first <= index <= edit.last} - set(edit.keep)
            if hidden:
                keep = request.staying(edit.first, edit.last, edit.keep)
                yield replace(edit, keep=keep, carry=_system_messages_to_carry(edit, keep, request))


def _validate_offer(edit: OfferTools, request: Request) -> OfferTools:
    """Adds the tools that the request itself refers to, which the provider needs to find."""
    referred_to = {*request.head.chosen, *(name for step in request.view.steps for name in step.loads)}
    needed = {tool.name for tool in request.view.toolbox.hosts} & referred_to
    return replace(edit, names=(*map(str, edit.names), *sorted(needed - set(edit.names))))


def _validate_note(edit: Note, request: Request) -> Note | None:
    _require_text(edit.text)
    if edit.part is not None and request.view.part((edit.step, edit.part)).kind != "result":
        raise ValueError("a Note can follow a step or a result, and no other part")
    if not request.view.shows(edit.step) or request.history[edit.step].waits:
        return None
    # A host's compaction request ends with its instructions, and nothing may follow them.
    at_the_end = edit.step == len(request.history) - 1 and edit.part is None
    return None if request.purpose == "compaction" and at_the_end else edit


def _validate_replace(edit: Replace, request: Request, guard: bool) -> Replace | None:
    view = request.view
    part = view.part(edit.at)
    step = request.history[edit.at[0]]
    _require_text(edit.text)
    if part.kind == "opaque":
        raise ValueError("DOST does not understand this part, so it cannot be replaced")
    call = next((call for call in step.calls if part in (call.input, call.result)), None)
    if call and part.kind == "call" and not call.free_form and not isinstance(json.loads(edit.text), dict):
        raise ValueError("a call's arguments must be a JSON object")

    read_by_provider = part.scripted or (part.kind == "result" and bool(step.loads))
    if read_by_provider or not view.shows(step.index):
        return None
    protected = step.number in request.controls.restored or (call is not None and request.protected(call))
    if (protected or part.signed) and not guard:
        return None
    edit = replace(edit, at=part.at, needs=tuple(view.part(at).at for at in edit.targets) or None)
    return replace(edit, basis=view.basis(edit))


def _validate_fold(edit: Fold, request: Request, guard: bool) -> Fold | None:
    history = request.history
    if not 0 < edit.first <= edit.last < len(history) - 1:
        raise ValueError("a Fold must lie between the first step and the last")
    for other in request.view.folds:
        overlaps = other.first <= edit.last and edit.first <= other.last
        is_inside = edit.first <= other.first and other.last <= edit.last
        if overlaps and not is_inside:
            return None
    if guard:
        keep = request.required(edit.first, edit.last, edit.keep)
    else:
        keep = request.staying(edit.first, edit.last, edit.keep)

    # The text follows a step that stays in view.
    after = max(min(edit.anchor, edit.last), 0)
    while after not in keep and (after >= edit.first or not request.view.shows(after)):
        after -= 1
    # The model must get to read it, so it cannot stand before the provider's own summary or inside a script.
    after = max([after, *(step.index for step in history[after : edit.last + 1] if step.compacts)])
    after = next((step.index for step in history[after:] if not step.waits), edit.last + 1)
    if after > edit.last:
        return None
    edit = replace(edit, keep=keep, after=after, carry=_system_messages_to_carry(edit, keep, request))
    return replace(edit, carrier=choose_carrier(edit, request))


def _system_messages_to_carry(fold: Fold, keep: tuple[int, ...], request: Request) -> tuple[At, ...]:
    """The host's system messages are standing instructions, so each text stays once, the newest first."""
    room = _SYSTEM_MESSAGES_SHARE * request.outlook.limit
    places: dict[str, At] = {}
    for index, number in reversed(request.index(Protection).system_messages):
        if not fold.first <= index <= fold.last or index in keep:
            continue
        for part in request.view.carried([(index, number)]):
            if part.text not in places and part.tokens <= room:
                places[part.text] = part.at
                room -= part.tokens + MESSAGE_TOKENS
    return tuple(sorted(places.values()))


@cache
def _simple_fields(kind: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.type) for field in fields(kind) if field.type in (str, int, bool, int | None)]


def _require_text(text: str) -> None:
    if not text.strip():
        raise ValueError("an edit's text cannot be empty: providers refuse that")
