"""Whether an edit may land at all. Strategies can be careless; the view must stay a valid request."""

import json
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from dost_plugin.core.conversation import At
from dost_plugin.core.edits import Edit, Fold, LoadTools, Note, OfferTools, Replace, Withdraw
from dost_plugin.core.request import Request
from dost_plugin.engine.carrier import choose_carrier
from dost_plugin.engine.protection import Protection

_CARRIED_SHARE = 0.2  # of the window


def admit(edit: Edit, request: Request, *, guard: bool) -> Edit | None:
    """The edit as it would land; None if it is not allowed. Raises ValueError if it is malformed.

    A guard may override the user's protection, because the alternative is a refused request.
    """
    check_fields(edit)
    match edit:
        case OfferTools() | Withdraw(OfferTools()) if request.history[-1].waits:
            return None  # a script must find the tools that it started with
        case LoadTools():
            can = request.view.can_load(request.history[edit.step])
            return replace(edit, names=tuple(map(str, edit.names))) if can else None
        case Replace():
            return _replacement(edit, request, guard)
        case Fold():
            return _fold(edit, request, guard)
        case Note():
            _need_text(edit.text)
            if edit.part is not None and request.view.part((edit.step, edit.part)).kind != "result":
                raise ValueError("a Note can follow a step or a result, and no other part")
            # A host's compaction request ends with its instructions, and nothing may follow them.
            closing = request.purpose == "compaction" and edit.step == len(request.history) - 1
            has_place = request.view.shows(edit.step) and not request.history[edit.step].waits
            return edit if has_place and not (closing and edit.part is None) else None
        case OfferTools():
            loaded = {name for step in request.view.steps for name in step.loads}
            needed = {tool.name for tool in request.view.toolbox.hosts} & {*request.head.chosen, *loaded}
            return replace(edit, names=(*map(str, edit.names), *sorted(needed - set(edit.names))))
    return edit if edit.slot in request.view.edits else None


def restore(request: Request) -> Iterator[Edit]:
    """The edits that bring back the steps that the user has restored."""
    numbers, view = request.controls.restored, request.view
    steps = {step.index for step in request.history if step.number in numbers} if numbers else set()
    for edit in list(view.edits.values()) if steps else ():
        if edit.guards:
            continue
        if isinstance(edit, Replace) and edit.position in steps:
            yield Withdraw(edit)
        elif isinstance(edit, Fold):
            hidden = {index for index in steps if edit.first <= index <= edit.last} - set(edit.keep)
            if hidden:
                keep = request.staying(edit.first, edit.last, edit.keep)
                yield replace(edit, keep=keep, carry=_carried(edit, keep, request))


def _replacement(edit: Replace, request: Request, guard: bool) -> Replace | None:
    view = request.view
    part, step = view.part(edit.at), request.history[edit.at[0]]
    _need_text(edit.text)
    if part.kind == "opaque":
        raise ValueError("DOST does not understand this part, so it cannot be replaced")
    call = next((call for call in step.calls if part in (call.input, call.result)), None)
    if call and part.kind == "call" and not call.free_form and not isinstance(json.loads(edit.text), dict):
        raise ValueError("a call's arguments must be a JSON object")
    protected = step.number in request.controls.restored or (call is not None and request.protected(call))
    fixed = part.scripted or (part.kind == "result" and step.loads)
    if not view.shows(step.index) or (protected and not guard) or fixed:
        return None
    edit = replace(edit, at=part.at, needs=tuple(view.part(at).at for at in edit.targets) or None)
    return replace(edit, basis=view.basis(edit))


def _fold(edit: Fold, request: Request, guard: bool) -> Fold | None:
    if not 0 < edit.first <= edit.last < len(request.history) - 1:
        raise ValueError("a Fold must lie between the first step and the last")
    for other in request.view.folds:
        inside = edit.first <= other.first and other.last <= edit.last
        if not inside and other.first <= edit.last and edit.first <= other.last:
            return None
    if guard:
        keep = request.required(edit.first, edit.last, edit.keep)
    else:
        keep = request.staying(edit.first, edit.last, edit.keep)
    after = max(min(edit.anchor, edit.last), 0)
    while after not in keep and (after >= edit.first or not request.view.shows(after)):
        after -= 1
    # The model must get to read the text: not before the provider's own summary, nor inside a script.
    after = max([after, *(step.index for step in request.history[after : edit.last + 1] if step.compacts)])
    after = next((step.index for step in request.history[after:] if not step.waits), edit.last + 1)
    if after > edit.last:
        return None
    edit = replace(edit, keep=keep, after=after, carry=_carried(edit, keep, request))
    return replace(edit, carrier=choose_carrier(edit, request))


def _carried(fold: Fold, keep: tuple[int, ...], request: Request) -> tuple[At, ...]:
    """The host's system messages are standing instructions: each stays, once, the newest first."""
    room = _CARRIED_SHARE * request.outlook.limit
    places: dict[str, At] = {}
    for index, number in reversed(request.index(Protection).system_messages):
        if fold.first <= index <= fold.last and index not in keep:
            for part in request.view.carried([(index, number)]):
                if part.text not in places and part.tokens <= room:
                    places[part.text] = part.at
                    room -= part.tokens + 4
    return tuple(sorted(places.values()))


def check_fields(edit: Edit) -> None:
    """What lands is counted, stored and read back, long after the strategy could be blamed for it."""
    if type(edit) not in (Replace, Note, Fold, OfferTools, LoadTools, Withdraw):
        raise ValueError(f"a {type(edit).__name__} is not an edit")
    for field in fields(edit):
        kind: Any = field.type
        if kind in (str, int, bool, int | None) and not isinstance(getattr(edit, field.name), kind):
            raise ValueError(f"the `{field.name}` of a {type(edit).__name__} has the wrong type")


def _need_text(text: str) -> None:
    if not text.strip():
        raise ValueError("an edit's text cannot be empty: providers refuse that")
