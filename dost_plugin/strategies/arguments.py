"""Leaves bulky arguments out of a call. Nothing takes their place, since a model would copy a placeholder."""

import json
from collections.abc import Iterator

from dost_plugin.core.conversation import Call
from dost_plugin.core.edits import Note, Replace
from dost_plugin.core.request import Request


def omit_bulky_arguments(request: Request, call: Call, longest: int, reason: str) -> Iterator[Replace | Note]:
    """Drop each argument of more than `longest` characters, and say so in a note after the result."""
    if call.result is None or len(call.input.text) <= longest or request.view.replacement(call.input.at):
        return
    bulky = [name for name, value in call.arguments.items() if _length(value) > longest]
    if not bulky:
        return
    remaining = {name: value for name, value in call.arguments.items() if name not in bulky}
    names = ", ".join(f"`{name}`" for name in bulky)
    hint = request.recall_hint(request.history[call.step])
    note = f"[DOST: this call's {names} left out above.{hint}]"
    yield Replace(call.input.at, json.dumps(remaining, ensure_ascii=False), reason=reason)
    yield Note(call.step, note, part=call.result.at[1], reason=reason)


def _length(value: object) -> int:
    return len(value if isinstance(value, str) else json.dumps(value))
