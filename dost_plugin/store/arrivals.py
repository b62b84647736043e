"""Remembers which tool results the strategies have been given, and how they edited each on arrival."""

from dataclasses import replace

from dost_plugin.core.conversation import At, Call, Json, Part, Revision, Step, fingerprint, pair_calls
from dost_plugin.core.tokens import count_tokens


class Arrivals:
    """One session's results. The store has the same facts, but only for requests that were saved."""

    def __init__(self) -> None:
        self._announced: set[str] = set()
        self.revisions: dict[str, Json] = {}
        """For each call and each kind of part, the new text and the tokens that each strategy saved."""
        self.memory: dict[str, dict[str, Json]] = {}
        """For each conversation, what strategies put in their memory during a request that is not saved."""
        self.ended_turns: set[str] = set()
        """The keys of the turns for which `on_turn_end` has been called during a request."""

    def mark_announced(self, call: Call) -> bool:
        """Returns False if the strategies have been given this result before."""
        key = _key(call)
        is_new = key not in self._announced and key not in self.revisions
        self._announced.add(key)
        return is_new

    def revise(self, step: Step, at: At, text: str, strategy: str) -> Step:
        """Gives a call or a result other text for good, and returns its step with that text."""
        part = step.parts[at[1]]
        saved = dict(part.revision.saved if part.revision else ())
        saved[strategy] = saved.get(strategy, 0) + part.tokens - count_tokens(text)
        call = next(call for call in step.calls if part in (call.input, call.result))
        self.revisions.setdefault(_key(call), {})[part.kind] = {"text": text, "saved": saved}
        return self.apply(step)

    def revisions_of(self, step: Step) -> dict[str, Json]:
        if not self.revisions:
            return {}
        return {key: self.revisions[key] for key in map(_key, step.calls) if key in self.revisions}

    def apply(self, step: Step) -> Step:
        """Returns the step as the strategies left it."""
        revisions = self.revisions_of(step)
        if not revisions:
            return step
        parts = list(step.parts)
        for call in step.calls:
            by_kind = revisions.get(_key(call), {})
            for part in (call.input, call.result):
                if part and part.kind in by_kind:
                    parts[part.at[1]] = with_revision(part, by_kind[part.kind])
        return replace(step, parts=tuple(parts), calls=pair_calls(tuple(parts)))


def with_revision(part: Part, stored: Json) -> Part:
    revision = Revision(part.original, tuple(stored["saved"].items()))
    tokens = part.raw_tokens - sum(stored["saved"].values())
    return replace(part, text=stored["text"], tokens=tokens, revision=revision)


def _key(call: Call) -> str:
    result = call.result.original if call.result else ""
    return fingerprint(str(call.input.at), call.id, call.input.original, result)
