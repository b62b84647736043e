"""The originals: every step that a session's histories have held, and how a step is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from dost_plugin.core.conversation import Json, Part, Step, fingerprint, pair_calls
from dost_plugin.core.pacing import give_way
from dost_plugin.core.tokens import count_tokens
from dost_plugin.reading import outside_reminders
from dost_plugin.store.arrivals import with_revision
from dost_plugin.store.rows import dump, load

_LONG_TEXT = 300
"""Characters. A shorter text is counted about as quickly as its count is looked up."""


class Archive:
    """Every step that a session's histories have held. Undo and subagents make them a forest of trees."""

    def __init__(self, rows: Mapping[str, Json]) -> None:
        ordered = sorted(rows.values(), key=lambda row: (row["number"], row["version"]))
        self.steps = [_step_from_row(row) for row in ordered]
        """In order of their numbers. A step that the host changed is here once for each version."""
        self.parents: dict[int, int] = {row["number"]: row["parent"] for row in ordered}

    @cached_property
    def by_number(self) -> dict[int, Step]:
        """Each step as the host last sent it."""
        return {step.number: step for step in self.steps}

    def history(self, tip: int) -> list[Step]:
        """Returns the conversation that ends with the step of this number."""
        steps = []
        while tip in self.by_number:
            steps.append(self.by_number[tip])
            tip = self.parents[tip]
        return steps[::-1]

    def newest_after(self, number: int) -> int:
        """Returns the number of the last step of the newest conversation that holds this step."""
        descendants = {number}
        for child, parent in self.parents.items():
            if parent in descendants:
                descendants.add(child)
        return max(descendants)


@dataclass(frozen=True)
class TokenCounts:
    """The stored token counts of long texts, so that a new process need not count a whole history again."""

    by_hash: Mapping[str, int]

    @staticmethod
    def of(step: Step) -> dict[str, int]:
        """Returns the counts to store for a step."""
        long_parts = (part for part in step.parts if len(part.original) > _LONG_TEXT and not part.scripted)
        return {fingerprint(part.original): part.raw_tokens for part in long_parts}

    def count(self, text: str) -> int:
        give_way()
        if self.by_hash and len(text) > _LONG_TEXT:
            stored = self.by_hash.get(fingerprint(text))
            if stored is not None:
                return stored
        return count_tokens(text)


def step_row(step: Step, parent: Step | None, version: int) -> Json:
    row = {name: value for name, value in dump(step).items() if name not in ("calls", "messages", "words")}
    row["parts"] = [
        [part.kind, part.original, part.raw_tokens, part.call_id, part.tool, part.is_error, part.size]
        for part in step.parts
    ]
    revisions = [
        {"part": part.at[1], "text": part.text, "saved": dict(part.revision.saved)}
        for part in step.parts
        if part.revision
    ]
    if revisions:
        row["revised"] = revisions
    row["parent"] = parent.number if parent else 0
    row["version"] = version
    return row


def _step_from_row(row: Json) -> Step:
    parts = [Part((row["index"], number), *values[:7]) for number, values in enumerate(row["parts"])]
    for revision in row.get("revised", ()):
        parts[revision["part"]] = with_revision(parts[revision["part"]], revision)
    return load(Step, row, parts=tuple(parts), calls=pair_calls(tuple(parts)), words=outside_reminders(parts))
