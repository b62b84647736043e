"""What is stored of each request: how its edits differ from the previous request's, and its figures."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from dost_plugin.core.conversation import Json
from dost_plugin.core.edits import Edit, Fold, LoadTools, Note, OfferTools, Replace
from dost_plugin.core.reasons import RewriteReason, WaitReason, parse_rewrite_reason, parse_wait_reason
from dost_plugin.core.request import Prices
from dost_plugin.providers.usage import Usage
from dost_plugin.store.rows import dump, load

SWITCHED_OFF = "off"
"""The `settings_key` of a request after `dost off`, or in a session that is held out."""
NO_STORE = "offline"
"""The `settings_key` of a conversation that was first seen while the store could not be reached."""

_EDIT_TYPES: dict[str, type[Edit]] = {
    kind.__name__: kind for kind in (Replace, Note, Fold, OfferTools, LoadTools)
}
# The store's format has other names for these fields of `Record`.
_STORED_NAMES = {
    "base_edits_key": "base",
    "edits_key": "stamp",
    "settings_key": "situation",
    "content_key": "contents",
    "waiting_cost": "rent",
    "budget": "credit",
}


@dataclass(frozen=True)
class Figures:
    """The sizes of one request, by DOST's own count. Those named `raw` are of the host's request."""

    tokens: int
    cached: int
    """How many of `tokens` the provider should have had in its cache."""
    raw_tokens: int
    raw_cached: int
    system_tokens: int
    tool_tokens: int
    raw_tool_tokens: int
    window: int
    reserved: int
    """The tokens that the host said it would add to the view."""
    pause: float
    """Seconds since the previous request."""
    saved: dict[str, int]
    """The tokens that each strategy saved. DOST's tools and handles cost some of that again."""
    waiting: dict[str, int]
    """The tokens that the edits held back would save, by strategy. They add up to the net saving."""
    rewrite_cost: int = 0
    """What it would cost to apply those edits now, in uncached tokens."""
    pays_after: int | None = None
    """After how many requests that would have paid for itself."""
    due_in: int | None = None
    """After about how many more requests waiting will have cost enough for the planner to apply them."""


@dataclass(frozen=True)
class Record:
    key: str
    """The key of the history's last step. A retry has the same key, so it is counted once."""
    tip: int
    """The number of that step."""
    length: int
    """How many steps the history had."""
    time: float
    model: str
    prices: Prices
    figures: Figures
    rewrite: RewriteReason | str | None
    """Why content that was already sent changed, if it did. A plain string is a strategy's own reason."""
    wait: WaitReason | None
    """Why edits are held back, if any are."""
    added: tuple[Edit, ...]
    removed: tuple[str, ...]
    """The slots of the edits that ended. With `added`, they lead from the previous edits to these."""
    base_edits_key: str
    """The `edits_key` of the record that `added` and `removed` start from, or "" to start from no edits."""
    edits_key: str
    """A hash that names the edits in force after this request."""
    head: str
    """The `Head.key` of the request."""
    settings_key: str
    """A hash of the settings and of DOST's tools. When it changes, the edits are made again."""
    own_tools: tuple[str, ...] | None
    """Those of DOST's tools that the model could call, or None where DOST left the request alone."""
    thinking_from: int
    """Steps before this one were sent without their signed thinking."""
    waiting_cost: float
    """What holding edits back has cost since the last rewrite, in uncached tokens."""
    sweep: int
    """The value of `Controls.sweep` that this request has acted on."""
    compress: int = 0
    """The same for `Controls.compress`."""
    budget: float = 0
    """What a rewrite may cost, in uncached tokens: all that has been saved, plus `planner.risk`."""
    overrun: float = 0
    """How much more the last digest cost than was estimated, if that called off its rewrite."""
    content_key: str = ""
    """A hash of the whole history, with the text of its results."""
    rewritten_from: int | None = None
    """The first step that the rewrite changed. A cache marker goes before it, in a retry too."""
    memory: dict[str, Json] = field(default_factory=dict)
    """Each strategy's `request.memory`."""
    inherited: bool = False
    """Whether it was copied from the session that this one forked from. Only that session counts it."""
    usage: Usage | None = None
    quota: Json | None = None
    """What the provider said about a subscriber's quota."""
    host: str = ""
    subagent: bool = False
    renewed: float = 0
    """When the host last sent this view again, to keep the cache alive."""
    refused: int = 0
    """How often the provider refused this request as too long."""
    holdout: float = 0
    """The share of sessions that ran without DOST when this one began."""
    held_out: bool = False
    """Whether this session is one of them."""

    def apply(self, edits: dict[str, Edit]) -> None:
        """Changes the previous request's edits into this request's."""
        if not self.base_edits_key:
            edits.clear()
        for slot in (*self.removed, *(edit.slot for edit in self.added)):
            edits.pop(slot, None)
        edits.update((edit.slot, edit) for edit in self.added)

    def merged_with(self, first_try: "Record") -> "Record":
        """Returns the one record that stands for this retry and for the first try, which it overwrites."""
        if self.base_edits_key:
            touched = {*self.removed, *(edit.slot for edit in self.added)}
            added = (*(edit for edit in first_try.added if edit.slot not in touched), *self.added)
            removed = (*first_try.removed, *self.removed)
            base_edits_key = first_try.base_edits_key
        else:
            added = self.added
            removed = self.removed
            base_edits_key = ""
        starts = [start for start in (self.rewritten_from, first_try.rewritten_from) if start is not None]
        cached = min(first_try.figures.cached, self.figures.cached)
        return replace(
            self,
            added=added,
            removed=removed,
            base_edits_key=base_edits_key,
            refused=first_try.refused + self.refused,
            rewrite=self.rewrite or first_try.rewrite,
            rewritten_from=min(starts, default=None),
            # The usage of an inherited record has been counted in the session that it came from.
            usage=None if first_try.inherited else first_try.usage,
            quota=None if first_try.inherited else first_try.quota,
            figures=replace(self.figures, cached=cached, raw_cached=first_try.figures.raw_cached),
        )

    def to_json(self) -> Json:
        row = dump(self)
        for name, stored_name in _STORED_NAMES.items():
            row[stored_name] = row.pop(name)
        row["prices"] = dump(self.prices)
        row["figures"] = dump(self.figures)
        row["added"] = [{"type": type(edit).__name__, **dump(edit)} for edit in self.added]
        row["usage"] = self.usage and dump(self.usage)
        return row

    @staticmethod
    def from_json(row: Json) -> "Record":
        # A later version of DOST may have stored a type of edit that this one does not know.
        edits = [edit for edit in row["added"] if edit["type"] in _EDIT_TYPES]
        return load(
            Record,
            row,
            **{name: row[stored_name] for name, stored_name in _STORED_NAMES.items() if stored_name in row},
            prices=load(Prices, row["prices"]),
            figures=load(Figures, row["figures"]),
            added=tuple(load(_EDIT_TYPES[edit["type"]], edit) for edit in edits),
            rewrite=row["rewrite"] and parse_rewrite_reason(row["rewrite"]),
            wait=row["wait"] and parse_wait_reason(row["wait"]),
            usage=load(Usage, row["usage"]) if row.get("usage") else None,
        )


def edits_after(records: Iterable[Record]) -> dict[str, Edit]:
    """Returns the edits in force after the requests of one conversation, given oldest first."""
    edits: dict[str, Edit] = {}
    apply_records(edits, "", records)
    return edits


def apply_records(edits: dict[str, Edit], edits_key: str, records: Iterable[Record]) -> str:
    """Applies records to the edits that `edits_key` names, and returns the key of the result.

    Another branch of the conversation may have added a record in between, or changed one by a retry. The
    records after it then build on edits that are gone, and the result is no edits at all.
    """
    for record in records:
        if record.edits_key == edits_key:
            continue
        if record.base_edits_key in ("", edits_key):
            record.apply(edits)
            edits_key = record.edits_key
        else:
            edits.clear()
            edits_key = ""
    return edits_key
