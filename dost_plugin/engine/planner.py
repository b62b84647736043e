"""Every rule on when an edit takes effect is in this file, so that they can be read side by side.

Editing content that was already sent makes all behind it fresh again, and a fresh token costs ten to
eighty cached ones. So:

1. An edit to content that is not cached lands at once. That is all content when the cache has expired,
   or the model, the system prompt, the tools or the settings have changed.
2. An urgent edit, or a guard's, lands at once whatever it costs.
3. Other edits wait, and land together when a rewrite happens anyway, the user asks, the model has no
   cache, or a limit is near: the window, a price step, or the user's own `max_tokens`.
4. Any other rewrite is a bet that the session goes on. It is paid from what the session has saved, plus
   a stake of `risk` times its bill without DOST, and is not made until that covers it. Waiting edits
   make the bet once waiting has cost `patience` times what rewriting would. An eager edit makes it at
   once, or is dropped.
5. In `manual` mode nothing lands but what the user or the model asked for, and a guard's edits.
6. A rewrite gives up signed thinking, all of it and once, since no gap may be left.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil

from dost_plugin.core.conversation import At, Step
from dost_plugin.core.edits import HEAD, Edit, Fold, Note, OfferTools, Withdraw
from dost_plugin.core.reasons import RewriteReason, WaitReason
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage
from dost_plugin.core.view import View
from dost_plugin.engine.admission import admit, check_fields, restore
from dost_plugin.engine.purse import Purse
from dost_plugin.engine.sending import OFFLINE, Circumstances
from dost_plugin.store.thread import Thread

_WELCOME = 0.6  # of the rent at which the planner would rewrite by itself
_NEAR = 0.95
_MISCOUNT = 0.005  # of fresh tokens, held in hand since the provider counts a little differently
_LEAST_ROOM, _SCANT_ROOM = 400, 1_500
_BET = RewriteReason.PAYS_OFF

Isolation = Callable[[str, "Planner"], AbstractContextManager[None]]


@dataclass(frozen=True)
class Checkpoint:
    edits: dict[str, Edit]
    thinking_from: int
    held: int
    fresh_from: int
    rewrite: str | None


@dataclass
class Waiting:
    """What the edits that are held back would do."""

    saved: dict[str, int]
    """By strategy."""
    because: WaitReason
    cost: float
    """Of the rewrite, in fresh tokens."""
    pays_after: int | None
    """Requests."""
    due_in: int | None


class Planner:
    def __init__(self, request: Request, thread: Thread, given: Circumstances) -> None:
        self._request, self._outlook, self._given, self._sent = request, request.outlook, given, thread.edits
        last, controls = thread.last, request.controls
        self.purse = Purse(thread, request.prices, request.config.planner.risk, given.now)
        self.cold, self._length, self._intact = self._cached(thread)
        self._swept = last is not None and controls.sweep > last.sweep
        self._manual = request.config.manual and not self._swept
        self._held: list[Edit] = []
        self._has_bet = False
        self.rent, self.overrun = (last.rent, last.overrun) if last else (0.0, 0.0)
        self.waiting: Waiting | None = None
        self._outlook.asked = last is not None and controls.compress > last.compress
        self._outlook.cold = self.cold is not None
        self._outlook.fresh_from = HEAD if self.cold else self._intact
        self._outlook.savings = last.credit if last else 0
        self._outlook.affords = self._affords_edit
        self.tidy()
        for edit in restore(request):
            self._outlook.rewrite = RewriteReason.STEP_RESTORED
            self._force(edit)

    @property
    def view(self) -> View:
        return self._request.view

    def _cached(self, thread: Thread) -> tuple[str | None, int, int]:
        """Why nothing is cached, if so; how many steps were sent; and the first that has changed."""
        view, last, situation = self.view, thread.last, self._given.situation
        if last is None:
            # Thinking in a history that is new to DOST was signed against the history itself.
            untouched = not view.toolbox.uses_handles and view.tools == list(view.head.tools)
            untouched &= not thread.stray_reply
            length = len(thread.history) - 1 if untouched else 0
            return (
                RewriteReason.NEW_CONVERSATION,
                length,
                length if untouched and situation != OFFLINE else HEAD,
            )
        # Replies that came while DOST was away were signed against some other view.
        away = view.head.binds_thinking and any(step.thinking for step in thread.history[last.length + 1 :])
        if away or thread.stray_reply:
            view.drop_thinking()
        causes = {
            RewriteReason.SETTINGS_CHANGED: last.situation != situation,
            RewriteReason.HEAD_CHANGED: last.head != thread.head.key,
            RewriteReason.CACHE_EXPIRED: self.purse.expired and not self.purse.retry,
        }
        same = (last.head, last.own_tools, last.situation) == (thread.head.key, view.toolbox.names, situation)
        intact = min([last.length, *filter(view.shows, thread.changed)]) if same else HEAD
        return next((cause for cause, holds in causes.items() if holds), None), last.length, intact

    def begin(self, stage: Stage) -> None:
        """Where the system prompt and tools all but fill the window, the margins give way to the history."""
        if stage is not Stage.ARRIVE:  # by now the tools are chosen
            head = self.view.head_tokens
            if (spare := (self._given.window - self._given.reserved - head) // 2) >= _LEAST_ROOM:
                self._outlook.limit = max(self._outlook.limit, head + min(spare, _SCANT_ROOM))

    def propose(self, proposal: Edit, strategy: str, stage: Stage) -> None:
        edit = admit(proposal, self._request, guard=stage is Stage.GUARD)
        if edit is None:
            return
        edit = replace(edit, strategy=strategy, guards=stage is Stage.GUARD)
        unasked = self._manual and isinstance(edit, OfferTools) and self.view.offer is None
        if edit.guards or (edit.urgent and not unasked):
            self._force(edit)
            if edit.guards:  # it measures the view after each edit
                self.view.drop_loose_ends()
        elif edit.position >= self._outlook.fresh_from and not self._manual:
            # What follows a bet is part of its price.
            if not (self._has_bet and isinstance(edit, Note)) or self._affords_edit(edit):
                self._land(edit)
        elif edit.eager:
            if not self._manual and self._affords_edit(edit):
                self._force(edit)
        elif stage <= Stage.PROPOSE:
            self._held.append(edit)

    def decide(self, isolated: Isolation) -> None:
        """Lands the edits that have waited long enough, or says why they wait on."""
        view, prices, outlook = self.view, self._request.prices, self._outlook
        settings = self._request.config.planner
        at_once = settings.timing == "immediate" or prices.read >= 1
        outlook.welcome = at_once or view.tokens > _WELCOME * min(outlook.limit, settings.max_tokens or 10**9)
        if not self._held:
            self.rent = 0
            return

        trial = view.with_edits(*self._held)
        start = self._first_miss(*self._held)
        saving = view.tokens - trial.tokens
        cost = (prices.write - prices.read) * trial.tokens_between(start, outlook.fresh_from)
        if not self.purse.retry:
            self.rent += prices.read * max(saving, 0)
        due, margin = settings.patience * cost, self._margin(trial, start)
        affordable = saving > 0 and margin >= self.overrun
        outlook.welcome |= affordable and self.rent >= _WELCOME * due

        causes = {
            RewriteReason.USER_ASKED: self._swept,
            outlook.rewrite or "": outlook.rewrite is not None,
            RewriteReason.IMMEDIATE_TIMING: settings.timing == "immediate",
            RewriteReason.NO_CACHE: at_once,
            RewriteReason.WINDOW_NEAR: saving > 0 and view.tokens > outlook.limit,
            RewriteReason.PRICE_STEP_NEAR: trial.tokens < _NEAR * (prices.step or 0) < view.tokens,
            RewriteReason.MAX_TOKENS: view.tokens > (settings.max_tokens or 10**9)
            and saving > view.tokens / 4,
            _BET: affordable and self.rent >= due,
        }
        cause = None if self._manual else next((cause for cause, holds in causes.items() if holds), None)
        if cause:
            before = self.checkpoint()
            outlook.rewrite = cause
            self._land_held(isolated)
            # A digest's size is a guess until it is written. If the real one is too dear, the bet is off.
            if cause != _BET or (left := self._margin(view, start)) >= 0:
                self.rent, self.overrun, self._has_bet = 0.0, 0.0, cause == _BET
                return
            self.roll_back(before)
            self.overrun = margin - left

        because = WaitReason.NOT_WORTH_IT_YET
        if self._manual:
            because = WaitReason.MANUAL_MODE
        elif saving > 0 and self.rent >= due:
            because = WaitReason.TOO_LITTLE_SAVED
        now, then = view.savings(), trial.savings()
        saved = {name: gain for name in then if (gain := then[name] - now.get(name, 0)) > 0}
        rent = prices.read * saving
        pays_after = ceil(cost / rent) if rent > 0 else None
        due_in = ceil(max(due - self.rent, 0) / rent) if rent > 0 else None
        self.waiting = Waiting(saved, because, cost, pays_after, due_in)

    def _land_held(self, isolated: Isolation) -> None:
        """Each is admitted again, since others have landed meanwhile. Writing a fold can fail."""
        for strategy, edits in groupby(list(self._held), key=lambda edit: edit.strategy):
            with isolated(strategy, self):
                for edit in filter(None, (admit(edit, self._request, guard=False) for edit in edits)):
                    self._land(edit)

    def _affords_edit(self, edit: Edit) -> bool:
        return self._margin(self.view.with_edits(edit), self._first_miss(edit)) >= 0

    def _margin(self, view: View, first_miss: int) -> float:
        """What would be left of the savings and the stake if this view were sent, and the session ended."""
        cached = view.tokens_between(HEAD, min(first_miss, self._outlook.fresh_from))
        doubt = _MISCOUNT * self._request.prices.write * (view.tokens - cached)
        return self.purse.credit(view.tokens, cached) - doubt

    def _first_miss(self, *edits: Edit) -> int:
        """The first step that would be fresh. Thinking that has to go may stand before the edits."""
        view, start = self.view, min(edit.position for edit in edits)
        if view.head.binds_thinking and start < self._length:
            return min(
                [start, *(step.index for step in view.steps_from(view.thinking_from) if step.thinking)]
            )
        return start

    def revise(self, step: Step, at: At) -> None:
        """A part has other text from now on. What the view made of its old text goes."""
        self.view.revise(step, at)
        self._intact = min(self._intact, step.index)
        self.tidy()

    def checkpoint(self) -> Checkpoint:
        view, outlook = self.view, self._outlook
        return Checkpoint(
            dict(view.edits), view.thinking_from, len(self._held), outlook.fresh_from, outlook.rewrite
        )

    def roll_back(self, checkpoint: Checkpoint) -> None:
        self.view.remove(list(self.view.edits.values()))
        self.view.edits.update(checkpoint.edits)
        self.view.thinking_from = checkpoint.thinking_from
        del self._held[checkpoint.held :]
        self._outlook.fresh_from, self._outlook.rewrite = checkpoint.fresh_from, checkpoint.rewrite

    def tidy(self) -> None:
        """After each strategy: drops the edits that no longer hold, and thinking that no longer would."""
        view = self.view
        view.drop_loose_ends()
        first = self.first_change()
        self._outlook.fresh_from = min(self._outlook.fresh_from, first)
        if first < self._length and view.head.binds_thinking:
            thinkers = [step.index for step in view.steps_from(view.thinking_from) if step.thinking]
            self._outlook.fresh_from = min([self._outlook.fresh_from, *thinkers])
            view.drop_thinking()

    def first_change(self) -> int:
        """The first step that the provider has not seen as the view now has it."""
        before, now = self._sent, self.view.edits
        changed = [edit.position for slot, edit in now.items() if not _same(before.get(slot), edit)]
        changed += [edit.position for slot, edit in before.items() if not _same(now.get(slot), edit)]
        return min([self._intact, *changed])

    def _force(self, edit: Edit) -> None:
        if edit.position < self._outlook.fresh_from:
            self._outlook.rewrite = self._outlook.rewrite or edit.reason or f"{edit.strategy} needed it"
        self._land(edit)

    def _land(self, edit: Edit) -> None:
        if isinstance(edit, Fold) and edit.write:
            texts = edit.write()  # the span was admitted already
            written = replace(edit, text=texts.text, user_text=texts.user_text, system=texts.system)
            written = replace(written, write=None, estimate=0)
            check_fields(written)
            if self.view.with_edits(written).tokens >= self.view.tokens:
                return
            edit = written
        if isinstance(edit, Withdraw) or edit != self.view.edits.get(edit.slot):
            self.view.add(edit)
            self._outlook.fresh_from = min(self._outlook.fresh_from, edit.position)


def _same(one: Edit | None, other: Edit) -> bool:
    return one is other or one == other
