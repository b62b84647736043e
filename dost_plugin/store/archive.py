"""The originals: every step that a session's histories have held, and their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from dost_plugin.core.conversation import Json, Part, Step, fingerprint, pair_calls
from dost_plugin.core.pacing import give_way
from dost_plugin.core.tokens import count
from dost_plugin.reading.reminders import user_words
from dost_plugin.store.arrivals import revised
from dost_plugin.store.rows import dump, load

_WORTH_A_SIZE = 300  # characters


def step_row(step: Step, parent: Step | None, version: int) -> Json:
    row = {name: value for name, value in dump(step).items() if name not in ("calls", "messages", "words")}
    row["parts"] = [
        [p.kind, p.original, p.raw_tokens, p.call_id, p.tool, p.is_error, p.size] for p in step.parts
    ]
    if edited := [part for part in step.parts if part.revision]:
        row["revised"] = [
            {"part": p.at[1], "text": p.text, "saved": dict(p.revision.saved)} for p in edited if p.revision
        ]
    return {**row, "parent": parent.number if parent else 0, "version": version}


@dataclass(frozen=True)
class Sizes:
    """The tokens of long texts, by hash, so that a new process need not tokenise a whole history again."""

    known: Mapping[str, int]

    @staticmethod
    def of(step: Step) -> dict[str, int]:
        long = (part for part in step.parts if len(part.original) > _WORTH_A_SIZE and not part.scripted)
        return {fingerprint(part.original): part.raw_tokens for part in long}

    def measure(self, text: str) -> int:
        give_way()
        size = self.known.get(fingerprint(text)) if self.known and len(text) > _WORTH_A_SIZE else None
        return count(text) if size is None else size


class Archive:
    """Every step that a session's histories have held. They form a tree."""

    def __init__(self, rows: Mapping[str, Json]) -> None:
        ordered = sorted(rows.values(), key=lambda row: (row["number"], row["version"]))
        self.steps = [_step(row) for row in ordered]
        """By number. A step that the host changed in place is here once for each content, oldest first."""
        self.parents: dict[int, int] = {row["number"]: row["parent"] for row in ordered}

    @cached_property
    def by_number(self) -> dict[int, Step]:
        """Each step as the host last sent it."""
        return {step.number: step for step in self.steps}

    def history(self, tip: int) -> list[Step]:
        """The conversation that ends with this step."""
        steps = []
        while tip in self.by_number:
            steps.append(self.by_number[tip])
            tip = self.parents[tip]
        return steps[::-1]

    def newest_after(self, number: int) -> int:
        """The tip of the newest conversation that holds this step."""
        family = {number}
        for child, parent in self.parents.items():
            if parent in family:
                family.add(child)
        return max(family)


def _step(row: Json) -> Step:
    parts = [Part((row["index"], number), *values[:7]) for number, values in enumerate(row["parts"])]
    for entry in row.get("revised", ()):
        parts[entry["part"]] = revised(parts[entry["part"]], entry)
    return load(Step, row, parts=tuple(parts), calls=pair_calls(tuple(parts)), words=user_words(parts))
