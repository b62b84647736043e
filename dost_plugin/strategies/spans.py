"""Reads `compress` calls: which steps the model meant, and what it wrote about them.

A call names its steps by handle, and handles are numbered afresh when a session's store is lost. So DOST's
answer carries a checksum of the first and the last step. The answer stays in the host's transcript, and the
checksum finds the same steps again under any numbers.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dost_plugin.core.conversation import Call, Step, handle_number
from dost_plugin.core.request import Request
from dost_plugin.core.toolbox import own_name

COMPRESSED = "Compressed"
REFUSAL = "Error:"
"""The two ways in which the answer to a call starts."""
_KEPT = "Kept your summary"  # In sessions from version 0.2, of a summary that waited for the next digest.

_ANSWER_START = 200  # Characters that a host may put before an answer.
_KEY_LENGTH = 6  # Characters of each step's key in a checksum.
_CHECKSUM = re.compile(rf"#(\w{{{_KEY_LENGTH}}})(\w{{{_KEY_LENGTH}}})\b")


@dataclass(frozen=True)
class Span:
    first: int | None
    """A step's number, or None where the model gave no handle."""
    last: int | None
    summary: str
    waits: bool = False
    """The summary was written for the digest, and hides nothing by itself."""

    @property
    def numbers(self) -> range:
        """The numbers of the steps that it names, whichever end the model gave first."""
        if not self.first or not self.last:
            return range(0)
        return range(min(self.first, self.last), max(self.first, self.last) + 1)


def read_span(arguments: Mapping[str, Any]) -> Span:
    first = handle_number(arguments.get("from"))
    last = handle_number(arguments["to"]) if arguments.get("to") else first
    summary = arguments.get("summary")
    return Span(first, last, summary.strip() if isinstance(summary, str) else "")


def checksum(first: Step, last: Step) -> str:
    return f"#{first.key[:_KEY_LENGTH]}{last.key[:_KEY_LENGTH]}"


def is_accepted_compress(call: Call) -> bool:
    """Whether this is a call to `compress` that has been answered, and not with a refusal."""
    if own_name(call.tool) != "compress" or call.result is None:
        return False
    return not call.result.is_error and REFUSAL not in call.output[:_ANSWER_START]


def placed_spans(request: Request, call: Call) -> list[Span]:
    """Return an accepted call's spans, with the numbers that their steps have now, if they still exist."""
    answer = _original_answer(request, call) if is_accepted_compress(call) else None
    if answer is None:
        return []
    spans = _stored_spans(call.arguments)
    checksums = _CHECKSUM.findall(answer)
    if not checksums:  # Sessions from version 0.1 have none.
        return spans

    earlier_steps = request.history[: call.step]
    placed = []
    for span, (first_key, last_key) in zip(spans, checksums, strict=False):
        first = _current_number(earlier_steps, first_key, span.first)
        last = _current_number(earlier_steps, last_key, span.last)
        if first and last:
            placed.append(Span(first, last, span.summary, waits=_KEPT in answer[:_ANSWER_START]))
    return placed


def _stored_spans(arguments: Mapping[str, Any]) -> list[Span]:
    """Stored sessions can hold a list under `spans`, perhaps as a string, which the tool no longer takes."""
    listed = arguments.get("spans", arguments)
    if isinstance(listed, str):
        try:
            listed = json.loads(listed, strict=False)
        except (ValueError, RecursionError):
            return []
    items = listed if isinstance(listed, list) else [listed]
    return [read_span(item) for item in items if isinstance(item, Mapping)]


def _original_answer(request: Request, call: Call) -> str | None:
    """Return the answer as DOST gave it, or None if that is not known. Hosts blank old results."""
    if _is_acceptance(call.output):
        return call.output
    key = request.history[call.step].key
    for step in request.archive():
        if step.key != key:
            continue
        for stored in step.calls:
            if stored.id == call.id and stored.signature == call.signature and _is_acceptance(stored.output):
                return stored.output
    return None


def _is_acceptance(answer: str) -> bool:
    return COMPRESSED in answer[:_ANSWER_START] or _KEPT in answer[:_ANSWER_START]


def _current_number(steps: Sequence[Step], key_start: str, given: int | None) -> int | None:
    numbers = [step.number for step in steps if step.key.startswith(key_start)]
    if given in numbers:
        return given
    return numbers[0] if numbers else None
