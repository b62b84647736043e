"""Keeps the project's record of the tools that it calls."""

from collections.abc import Collection

from pydantic import Field, ValidationError

from dost_plugin.core.conversation import Call, fingerprint
from dost_plugin.core.request import Request
from dost_plugin.core.services import ProjectService
from dost_plugin.retrieval.usage import UsageRecord

_KEY = "tool_selection.record"
_REMEMBERED_CALLS = 100
_REQUEST_START = 500  # Characters of the user's message whose words are recorded.


class StoredUsageRecord(UsageRecord):
    counted: list[str] = Field(default_factory=list)
    """Hashes of the latest calls. A request that is never stored leaves its calls looking new."""


def load_usage(project: ProjectService) -> StoredUsageRecord:
    try:
        return StoredUsageRecord.model_validate(project.get(_KEY) or {})
    except ValidationError:  # The record only helps to rank, and it grows back.
        return StoredUsageRecord()


def note_call(request: Request, call: Call) -> None:
    """Leave the counting to `record_calls`, so that a long history that is new to DOST costs one write."""
    if request.settings.learn and not request.settings.pins(call.tool):
        request.memory.setdefault("uncounted_from", call.step)


def record_calls(request: Request, optional: Collection[str], *, with_words: bool) -> None:
    """Count the calls that `note_call` has seen. Splitting words is a slow import, so it can be left out."""
    history = request.history
    start = request.memory.pop("uncounted_from", len(history))
    has_new_calls = any(call.tool in optional for step in history[start:] for call in step.calls)
    if request.purpose != "turn" or not has_new_calls:
        return

    usage = load_usage(request.project)
    turn_start = next((step.index for step in reversed(history[:start]) if step.words), 0)
    words = ""
    used_in_turn: list[str] = []  # The latest first.
    for step in history[turn_start:]:
        for call in step.calls:
            if call.tool not in optional:
                continue
            # A step's own key changes when the user's words join it, so the key before it is hashed.
            call_hash = fingerprint(history[step.index - 1].key, call.id, str(call.input.at), call.tool)[:8]
            if step.index >= start and call_hash not in usage.counted:
                usage.counted = [call_hash, *usage.counted[: _REMEMBERED_CALLS - 1]]
                if call.tool not in used_in_turn or call.tool not in usage.tools:
                    partners = [name for name in used_in_turn if name != call.tool]
                    usage.add_use(call.tool, _terms(words) if with_words else (), partners)
                usage.tools[call.tool].calls += 1
            if call.tool not in used_in_turn:
                used_in_turn.insert(0, call.tool)
        if step.words:
            words = step.words
            used_in_turn = []
    request.project.put(_KEY, usage.model_dump())


def _terms(words: str) -> list[str]:
    from dost_plugin.retrieval.terms import terms

    return terms(words[:_REQUEST_START])
