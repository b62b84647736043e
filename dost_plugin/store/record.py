"""What is kept of each request: how its view differs from the one before, and its figures."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dost_plugin.core.conversation import Json
from dost_plugin.core.edits import Edit, Fold, LoadTools, Note, OfferTools, Replace
from dost_plugin.core.prices import Prices
from dost_plugin.core.reasons import RewriteReason, WaitReason, parse_rewrite_reason, parse_wait_reason
from dost_plugin.providers.usage import Usage
from dost_plugin.store.rows import dump, load

_EDITS: dict[str, type[Edit]] = {kind.__name__: kind for kind in (Replace, Note, Fold, OfferTools, LoadTools)}


@dataclass(frozen=True)
class Figures:
    """DOST's own counts. `raw` is the request as the host made it."""

    tokens: int
    cached: int
    raw_tokens: int
    raw_cached: int
    system_tokens: int
    tool_tokens: int
    raw_tool_tokens: int
    window: int
    reserved: int
    pause: float
    """Seconds since the request before."""
    saved: dict[str, int]
    """By strategy. What is left of `raw_tokens - tokens` is DOST's schemas and handles."""
    waiting: dict[str, int]
    """By strategy, what the edits that are held back would save."""
    rewrite_cost: int = 0
    """What landing those now would cost, in fresh tokens."""
    pays_after: int | None = None
    """The requests after which that would have paid."""
    due_in: int | None = None
    """After about how many more requests waiting will have cost enough for the planner to land them."""


@dataclass(frozen=True)
class Record:
    key: str
    """The key of the history's last step. A retry has the same one, and so is counted once."""
    tip: int
    """That step's number."""
    length: int
    time: float
    model: str
    prices: Prices
    figures: Figures
    rewrite: RewriteReason | str | None
    """Why content that was already sent changed, if it did."""
    wait: WaitReason | None
    """Why edits are held back, if any are."""
    added: tuple[Edit, ...]
    removed: tuple[str, ...]
    """Slots. With `added`, they lead from the edits of the record before on this chain to this one's."""
    base: str
    """The `stamp` of the record that they start from; empty if they start from no edits."""
    stamp: str
    """Names the edits in force after this request."""
    head: str
    """`Head.key`."""
    situation: str
    """A hash of the settings and of DOST's tools. Edits made in another situation are made again."""
    own_tools: tuple[str, ...] | None
    """Those of DOST's tools that the model could call; None where DOST left the request alone."""
    thinking_from: int
    rent: float
    """What waiting has cost since the last rewrite, in fresh tokens."""
    sweep: int
    compress: int = 0
    """With `sweep`: the user's requests, as counted in `Controls`, that have been served."""
    credit: float = 0
    """What a rewrite may cost, in fresh tokens: all that has been saved, and the `risk` allowed."""
    overrun: float = 0
    """How much dearer the last digest turned out than was guessed, when that called off its rewrite."""
    contents: str = ""
    """A hash of the whole history, result bodies included."""
    rewritten_from: int | None = None
    """The first step that the rewrite changed. A marker ends the steps before it, in a retry too."""
    memory: dict[str, Json] = field(default_factory=dict)
    inherited: bool = False
    """It was copied from the session that this one forked from, and is not this one's to count."""
    usage: Usage | None = None
    quota: Json | None = None
    """What the provider said of a subscriber's quota, as the adapter reported it."""
    host: str = ""
    subagent: bool = False
    renewed: float = 0
    """When the host last sent this view again, to keep the cache alive."""
    refused: int = 0
    """How often the provider refused this request as too long."""
    holdout: float = 0
    """The share of sessions that ran without DOST when this one began."""
    held_out: bool = False
    """This session is one of them."""

    def apply(self, edits: dict[str, Edit]) -> None:
        if not self.base:
            edits.clear()
        for slot in (*self.removed, *(edit.slot for edit in self.added)):
            edits.pop(slot, None)
        edits.update((edit.slot, edit) for edit in self.added)

    def after(self, first_try: "Record") -> "Record":
        """This record of a retry, as it replaces the first."""
        again = {*self.removed, *(edit.slot for edit in self.added)}
        first = first_try.figures
        cached = min(first.cached, self.figures.cached)
        starts = [start for start in (self.rewritten_from, first_try.rewritten_from) if start is not None]
        earlier = first_try if self.base else replace(first_try, added=(), removed=(), base="")
        return replace(
            self,
            added=(*(edit for edit in earlier.added if edit.slot not in again), *self.added),
            removed=(*earlier.removed, *self.removed),
            base=earlier.base,
            refused=first_try.refused + self.refused,
            rewrite=self.rewrite or first_try.rewrite,
            rewritten_from=min(starts, default=None),
            usage=first_try.usage,
            quota=first_try.quota,
            figures=replace(self.figures, cached=cached, raw_cached=first.raw_cached),
        )

    def to_json(self) -> Json:
        edits = [{"type": type(edit).__name__, **dump(edit)} for edit in self.added]
        nested = {"prices": dump(self.prices), "figures": dump(self.figures), "added": edits}
        return {**dump(self), **nested, "usage": self.usage and dump(self.usage)}

    @staticmethod
    def from_json(row: Json) -> "Record":
        return load(
            Record,
            row,
            prices=load(Prices, row["prices"]),
            figures=load(Figures, row["figures"]),
            added=tuple(load(_EDITS[edit["type"]], edit) for edit in row["added"] if edit["type"] in _EDITS),
            rewrite=row["rewrite"] and parse_rewrite_reason(row["rewrite"]),
            wait=row["wait"] and parse_wait_reason(row["wait"]),
            usage=load(Usage, row["usage"]) if row.get("usage") else None,
        )


def edits_after(records: Iterable[Record]) -> dict[str, Edit]:
    """The edits in force after the records of one chain, oldest first."""
    edits: dict[str, Edit] = {}
    advance(edits, "", records)
    return edits


def advance(edits: dict[str, Edit], stamp: str, records: Iterable[Record]) -> str:
    """Applies a chain's records to the edits that `stamp` names, and returns the stamp reached.

    Another branch may have added a record to the chain, or changed one by a retry. Those after it then
    build on edits that are gone, and leave none.
    """
    for record in records:
        if record.stamp == stamp:
            continue
        if record.base in ("", stamp):
            record.apply(edits)
            stamp = record.stamp
        else:
            edits.clear()
            stamp = ""
    return stamp
