"""Which results the strategies have been handed, and what they made of each."""

from dataclasses import replace

from dost_plugin.core.conversation import At, Call, Json, Part, Revision, Step, fingerprint, pair_calls
from dost_plugin.core.tokens import count


class Arrivals:
    """One session's. The store has the same for every step that was saved; this also covers the others."""

    def __init__(self) -> None:
        self._heard: set[str] = set()
        self.revised: dict[str, Json] = {}
        """By call, and then by the kind of part: the new text, and who saved what."""
        self.memory: dict[str, dict[str, Json]] = {}
        """By conversation and strategy, what was remembered of results whose request is not stored."""

    def hear(self, call: Call) -> bool:
        """False if the strategies have had this result already."""
        key = _key(call)
        is_new = key not in self._heard and key not in self.revised
        self._heard.add(key)
        return is_new

    def revise(self, step: Step, at: At, text: str, strategy: str) -> Step:
        part = step.parts[at[1]]
        saved = dict(part.revision.saved if part.revision else ())
        saved[strategy] = saved.get(strategy, 0) + part.tokens - count(text)
        call = next(call for call in step.calls if part in (call.input, call.result))
        self.revised.setdefault(_key(call), {})[part.kind] = {"text": text, "saved": saved}
        return self.apply(step)

    def of(self, step: Step) -> dict[str, Json]:
        """The entries of `revised` that belong to this step."""
        keys = map(_key, step.calls) if self.revised else ()
        return {key: self.revised[key] for key in keys if key in self.revised}

    def apply(self, step: Step) -> Step:
        """The step as the strategies left it."""
        parts, entries = list(step.parts), self.of(step)
        for call in step.calls if entries else ():
            entry = entries.get(_key(call), {})
            for part in (call.input, call.result):
                if part and part.kind in entry:
                    parts[part.at[1]] = revised(part, entry[part.kind])
        return replace(step, parts=tuple(parts), calls=pair_calls(tuple(parts))) if entries else step


def revised(part: Part, entry: Json) -> Part:
    revision = Revision(part.original, tuple(entry["saved"].items()))
    return replace(
        part, text=entry["text"], tokens=part.raw_tokens - sum(entry["saved"].values()), revision=revision
    )


def _key(call: Call) -> str:
    result = call.result.original if call.result else ""
    return fingerprint(str(call.input.at), call.id, call.input.original, result)
