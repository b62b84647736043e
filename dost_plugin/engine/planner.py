"""The planner decides when each edit takes effect. Every rule of timing is in this file.

Providers cache the start of a request, and a cached token costs between a tenth and an eightieth of one that
has to be written to the cache again. Changing a message that was already sent, which is called a rewrite,
loses the cache from that message on. So an edit that saves tokens can still raise the cost.

Strategies therefore only propose edits, and propose them again on each request. `Planner.propose` applies an
edit or holds it back, and `Planner.decide` looks at all the held edits together, once a request. The rules:

1. An edit to content that is not cached is applied at once. That is all content when the cache has expired,
   or when the model, the system prompt, the tools or the settings have changed.
2. An urgent edit, or a guard's, is applied at once, whatever it costs.
3. Other edits wait. They are applied together when a rewrite happens anyway, the user asks, the model has no
   cache, or a limit is near: the window, a price step, or the user's own `max_tokens`.
4. Any other rewrite is optional, and pays only if the session goes on. It must fit the `RewriteBudget`: what
   the session has saved, plus `risk` times its cost without DOST. Each request pays for reading the tokens
   that the held edits would remove, and they are applied once that adds up to `patience` times the cost of
   the rewrite. An eager edit is applied at once if it fits the budget, and is otherwise dropped.
5. With `timing: at_limit` there are no optional rewrites. Proposals for earlier steps wait for a limit or for
   the user, even when nothing is cached.
6. In `manual` mode nothing is applied except what the user or the model asked for, and a guard's edits.
7. A request that is sent again gets the same view, unless an edit is urgent or the user has asked for one.
8. Some models sign their thinking against everything before it. A rewrite drops all of that thinking at once,
   because the provider allows no gaps in it.
"""

from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil, inf

from dost_plugin.core.conversation import At, Step
from dost_plugin.core.edits import HEAD, Edit, Fold, Note, OfferTools, Withdraw
from dost_plugin.core.errors import StoreError
from dost_plugin.core.reasons import RewriteReason, WaitReason
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage
from dost_plugin.core.view import View
from dost_plugin.engine.budget import RewriteBudget
from dost_plugin.engine.context import RequestSetup
from dost_plugin.engine.plugins import failure_message
from dost_plugin.engine.validation import check_fields, restoring_edits, validate
from dost_plugin.store.conversation import Conversation
from dost_plugin.store.record import NO_STORE

_SOON = 0.6
"""A rewrite counts as coming soon when this share of a limit, or of the cost that triggers it, is reached."""
_NEAR_PRICE_STEP = 0.95
_COUNTING_ERROR = 0.005
"""The share of uncached tokens that the budget keeps back, since the provider counts a little differently."""
_MIN_HISTORY_ROOM = 400
_WANTED_HISTORY_ROOM = 1_500


@dataclass(frozen=True)
class Checkpoint:
    """The planner's state before a strategy's edits, so that they can be undone if it fails."""

    edits: dict[str, Edit]
    thinking_from: int
    held: int
    fresh_from: int
    rewrite: str | None


@dataclass(frozen=True)
class Waiting:
    """What the edits that are held back would do. `Figures` describes the fields."""

    saved: dict[str, int]
    reason: WaitReason
    rewrite_cost: float
    pays_after: int | None
    due_in: int | None


class Planner:
    """Plans one request. It changes `request.view`, and keeps `request.outlook` up to date for strategies."""

    def __init__(self, request: Request, conversation: Conversation, setup: RequestSetup) -> None:
        last = conversation.last
        self.view = request.view
        self.budget = RewriteBudget(request, conversation, setup.now)
        self.waiting_cost = last.waiting_cost if last else 0.0
        self.overrun = last.overrun if last else 0.0
        self.waiting: Waiting | None = None
        self._request = request
        self._outlook = request.outlook
        self._setup = setup
        self._settings = request.config.planner
        self._sent_edits = conversation.edits
        self._first_new = last.length if last else len(conversation.history) - 1
        self._user_asked = last is not None and request.controls.sweep > last.sweep
        self._manual = request.config.manual and not self._user_asked
        self._held: list[Edit] = []
        self._made_optional_rewrite = False

        self.cache_lost: RewriteReason | None = None
        """Why nothing is cached, if nothing is."""
        self._sent_steps = 0
        """How many steps the provider has seen."""
        self._unchanged_steps = HEAD
        """How many of them the host sends as they were, or `HEAD` if what comes before them has changed."""
        self._compare_with_previous_request(conversation)
        self._keeps_view = self._is_plain_retry(conversation)

        self._outlook.asked = last is not None and request.controls.compress > last.compress
        self._outlook.cold = self.cache_lost is not None
        self._outlook.fresh_from = HEAD if self.cache_lost else self._unchanged_steps
        self._outlook.savings = last.budget if last else 0
        self._outlook.affords = self._affords
        self._drop_what_no_longer_holds()
        for edit in restoring_edits(request):
            self._outlook.rewrite = RewriteReason.STEP_RESTORED
            self._force(edit)

    # The rules

    def begin(self, stage: Stage) -> None:
        """Leaves the history some room where the system prompt and the tools nearly fill the window."""
        if stage is Stage.ARRIVE:
            return  # The tools have not been chosen yet.
        head = self.view.head_tokens
        spare = (self._setup.window - self._setup.reserved - head) // 2
        if spare >= _MIN_HISTORY_ROOM:
            self._outlook.limit = max(self._outlook.limit, head + min(spare, _WANTED_HISTORY_ROOM))

    def propose(self, proposal: Edit, strategy: str, stage: Stage) -> None:
        """Applies an edit, holds it back for `decide`, or drops it."""
        edit = validate(proposal, self._request, guard=stage is Stage.GUARD)
        if edit is None:
            return
        edit = replace(edit, strategy=strategy, guards=stage is Stage.GUARD)
        starts_hiding_tools = isinstance(edit, OfferTools) and self.view.offer is None
        if edit.guards:
            self._force(edit)
            if isinstance(edit, Fold):
                self._move_notes_out_of(edit)
            self.view.drop_invalid_edits()  # A guard measures the view after each edit.
        elif edit.urgent and not (self._manual and starts_hiding_tools):
            self._force(edit)
        elif self._keeps_view:
            if stage <= Stage.PROPOSE and not edit.eager:
                self._held.append(edit)
        elif self._is_free(edit, stage):
            # This request may already pay for an optional rewrite. Then add a note only if the budget still
            # covers it.
            if not (self._made_optional_rewrite and isinstance(edit, Note)) or self._affords(edit):
                self._apply(edit)
        elif edit.eager:
            if not self._manual and self._affords(edit):
                self._force(edit)
        elif stage <= Stage.PROPOSE:
            self._held.append(edit)

    def decide(self) -> None:
        """Applies the edits that are held back if it is time, and otherwise notes why they wait."""
        view = self.view
        prices = self._request.prices
        outlook = self._outlook
        size_limit = min(outlook.limit, self._settings.max_tokens or inf)
        outlook.welcome = self._reason_to_never_wait() is not None or view.tokens > _SOON * size_limit
        if not self._held:
            self.waiting_cost = 0
            return

        trial = view.with_edits(*self._held)
        first_miss = self._first_cache_miss(*self._held)
        saving = view.tokens - trial.tokens
        rewrite_cost = (prices.write - prices.read) * trial.tokens_between(first_miss, outlook.fresh_from)
        cost_per_request = prices.read * max(saving, 0)
        if not self.budget.is_retry:
            self.waiting_cost += cost_per_request
        threshold = self._settings.patience * rewrite_cost
        budget_left = self._budget_after(trial, first_miss)
        affordable = saving > 0 and budget_left >= self.overrun and self._settings.timing != "at_limit"
        if affordable and self.waiting_cost >= _SOON * threshold:
            outlook.welcome = True

        reason = self._reason_to_rewrite(trial, pays_off=affordable and self.waiting_cost >= threshold)
        if reason:
            before = self.checkpoint()
            outlook.rewrite = reason
            self._apply_held_edits()
            # A digest's size is an estimate until it is written. If the real one is over budget, an optional
            # rewrite is called off, and the next try allows for the difference.
            is_optional = reason is RewriteReason.PAYS_OFF
            really_left = self._budget_after(view, first_miss) if is_optional else 0
            if really_left >= 0:
                self.waiting_cost = 0.0
                self.overrun = 0.0
                self._made_optional_rewrite = is_optional
                return
            self.roll_back(before)
            self.overrun = budget_left - really_left

        if self._manual:
            wait_reason = WaitReason.MANUAL_MODE
        elif self._settings.timing == "at_limit":
            wait_reason = WaitReason.NO_LIMIT_NEAR
        elif saving > 0 and self.waiting_cost >= threshold:
            wait_reason = WaitReason.TOO_LITTLE_SAVED
        else:
            wait_reason = WaitReason.NOT_WORTH_IT_YET
        pays_after = None
        due_in = None
        if cost_per_request > 0:
            pays_after = ceil(rewrite_cost / cost_per_request)
            if wait_reason is WaitReason.NOT_WORTH_IT_YET:
                due_in = ceil((threshold - self.waiting_cost) / cost_per_request)
        self.waiting = Waiting(
            _saving_by_strategy(view, trial), wait_reason, rewrite_cost, pays_after, due_in
        )

    def _is_free(self, edit: Edit, stage: Stage) -> bool:
        """Whether an edit can be applied without asking what it costs."""
        if self._manual or edit.position < self._outlook.fresh_from:
            return False
        if self._settings.timing == "at_limit" and stage is Stage.PROPOSE:
            return edit.position >= self._first_new
        return True

    def _reason_to_never_wait(self) -> RewriteReason | None:
        if self._settings.timing == "immediate":
            return RewriteReason.IMMEDIATE_TIMING
        if self._request.prices.read >= 1 and self._settings.timing != "at_limit":
            return RewriteReason.NO_CACHE
        return None

    def _reason_to_rewrite(self, trial: View, *, pays_off: bool) -> str | None:
        """Returns why the held edits, which would give the view `trial`, should be applied now."""
        tokens = self.view.tokens
        saving = tokens - trial.tokens
        if self._manual:
            return None
        if self._user_asked:
            return RewriteReason.USER_ASKED
        if self._outlook.rewrite and self._settings.timing != "at_limit":
            return self._outlook.rewrite
        if self._keeps_view:
            return None
        if reason := self._reason_to_never_wait():
            return reason
        if saving > 0 and tokens > self._outlook.limit:
            return RewriteReason.WINDOW_NEAR
        if trial.tokens < _NEAR_PRICE_STEP * (self._request.prices.step or 0) < tokens:
            return RewriteReason.PRICE_STEP_NEAR
        if tokens > (self._settings.max_tokens or inf) and saving > tokens / 4:
            return RewriteReason.MAX_TOKENS
        return RewriteReason.PAYS_OFF if pays_off else None

    # The cache and the budget

    def _compare_with_previous_request(self, conversation: Conversation) -> None:
        view = self.view
        last = conversation.last
        settings_key = self._setup.settings_key
        if last is None:
            # Thinking in a history that is new to DOST was signed against the history itself. It stays valid
            # only if the view is the same as the history.
            self.cache_lost = RewriteReason.NEW_CONVERSATION
            adds_nothing = not view.toolbox.uses_handles and view.tools == list(view.head.tools)
            if adds_nothing and not conversation.has_foreign_thinking:
                self._sent_steps = len(conversation.history) - 1
                if settings_key != NO_STORE:
                    self._unchanged_steps = self._sent_steps
            return

        # Replies that came while DOST was not in use were signed against some other view.
        missed_steps = conversation.history[last.length + 1 :]
        missed_thinking = view.head.binds_thinking and any(step.thinking for step in missed_steps)
        if missed_thinking or conversation.has_foreign_thinking:
            view.drop_thinking()

        self._sent_steps = last.length
        if last.settings_key != settings_key:
            self.cache_lost = RewriteReason.SETTINGS_CHANGED
        elif last.head != conversation.head.key:
            self.cache_lost = RewriteReason.HEAD_CHANGED
        else:
            if self.budget.cache_expired and not self.budget.is_retry:
                self.cache_lost = RewriteReason.CACHE_EXPIRED
            if last.own_tools == view.toolbox.names:
                self._unchanged_steps = min([last.length, *filter(view.shows, conversation.changed)])

    def _is_plain_retry(self, conversation: Conversation) -> bool:
        """Whether this is the previous request again, and nothing has happened to call for another view."""
        last = conversation.last
        return (
            last is not None
            and self._unchanged_steps == last.length
            and last.content_key == conversation.content_keys[-1]
            and not self.cache_lost
            and not self._user_asked
            and self.view.tokens <= self._outlook.limit
        )

    def first_change(self) -> int:
        """Returns the first step that the provider has not seen as the view now has it."""
        before = self._sent_edits
        now = self.view.edits
        if before == now:
            return self._unchanged_steps
        changed = [edit.position for slot, edit in now.items() if not _same(before.get(slot), edit)]
        changed += [edit.position for slot, edit in before.items() if not _same(now.get(slot), edit)]
        return min([self._unchanged_steps, *changed])

    def _first_cache_miss(self, *edits: Edit) -> int:
        """Returns the first step that these edits would change. That can be one that loses its thinking."""
        start = min(edit.position for edit in edits)
        if self.view.head.binds_thinking and start < self._sent_steps:
            return min([start, *self._steps_with_thinking()])
        return start

    def _steps_with_thinking(self) -> list[int]:
        return [step.index for step in self.view.steps_from(self.view.thinking_from) if step.thinking]

    def _affords(self, edit: Edit) -> bool:
        first_miss = self._first_cache_miss(edit)
        if self._settings.timing == "at_limit" and first_miss < self._outlook.fresh_from:
            return False
        return self._budget_after(self.view.with_edits(edit), first_miss) >= 0

    def _budget_after(self, view: View, first_miss: int) -> float:
        """Returns what would be left of the budget if this view were sent."""
        cached = view.tokens_between(HEAD, min(first_miss, self._outlook.fresh_from))
        kept_back = _COUNTING_ERROR * self._request.prices.write * (view.tokens - cached)
        return self.budget.after_sending(view.tokens, cached) - kept_back

    # Changing the view

    def checkpoint(self) -> Checkpoint:
        view = self.view
        outlook = self._outlook
        return Checkpoint(
            dict(view.edits), view.thinking_from, len(self._held), outlook.fresh_from, outlook.rewrite
        )

    def roll_back(self, checkpoint: Checkpoint) -> None:
        self.view.reset(checkpoint.edits, checkpoint.thinking_from)
        del self._held[checkpoint.held :]
        self._outlook.fresh_from = checkpoint.fresh_from
        self._outlook.rewrite = checkpoint.rewrite

    def settle(self, checkpoint: Checkpoint) -> None:
        """Follows up the edits that one strategy has made since the checkpoint."""
        if checkpoint.edits != self.view.edits:
            self._drop_what_no_longer_holds()

    def revise(self, step: Step, at: At) -> None:
        """Puts a step in the history in which the part `at` has other text for good."""
        self.view.revise(step, at)
        self._unchanged_steps = min(self._unchanged_steps, step.index)
        self._drop_what_no_longer_holds()

    def _drop_what_no_longer_holds(self) -> None:
        """Drops the edits that other edits have made invalid, and after a rewrite the signed thinking."""
        self.view.drop_invalid_edits()
        first_change = self.first_change()
        self._outlook.fresh_from = min(self._outlook.fresh_from, first_change)
        if first_change < self._sent_steps and self.view.head.binds_thinking:
            self._outlook.fresh_from = min([self._outlook.fresh_from, *self._steps_with_thinking()])
            self.view.drop_thinking()

    def _apply_held_edits(self) -> None:
        for strategy, edits in groupby(list(self._held), key=lambda edit: edit.strategy):
            checkpoint = self.checkpoint()
            try:
                for held in edits:
                    # Other edits have been applied since this one was validated.
                    if edit := validate(held, self._request, guard=False):
                        self._apply(edit)
            except StoreError:
                raise
            except (Exception, SystemExit) as error:  # A fold's `write` is the strategy's own code.
                self._request.notify(failure_message(strategy, error))
                self.roll_back(checkpoint)
            self.settle(checkpoint)

    def _move_notes_out_of(self, fold: Fold) -> None:
        """A guard runs last, so no strategy could put back a note that its fold has taken, such as a pin."""
        for note in self.view.notes():
            if note.movable and not self.view.shows(note.step):
                self._apply(replace(note, step=fold.anchor, part=None))

    def _force(self, edit: Edit) -> None:
        if edit.position < self._outlook.fresh_from and not self._outlook.rewrite:
            self._outlook.rewrite = edit.reason or f"{edit.strategy} needed it"
        self._apply(edit)

    def _apply(self, edit: Edit) -> None:
        if isinstance(edit, Fold) and edit.write:
            texts = edit.write()
            edit = replace(
                edit, text=texts.text, user_text=texts.user_text, system=texts.system, write=None, estimate=0
            )
            check_fields(edit)
            if self.view.with_edits(edit).tokens >= self.view.tokens:
                return
        if isinstance(edit, Withdraw) or edit != self.view.edits.get(edit.slot):
            self.view.add(edit)
            self._outlook.fresh_from = min(self._outlook.fresh_from, edit.position)


def _saving_by_strategy(view: View, trial: View) -> dict[str, int]:
    """Splits the tokens that `trial` saves over `view` among the strategies, in proportion to their gains.

    The gains themselves add up to more, because a fold also takes over what edits inside it had saved.
    """
    saving = view.tokens - trial.tokens
    before = view.savings()
    gains = {name: saved - before.get(name, 0) for name, saved in trial.savings().items()}
    gains = {name: gain for name, gain in gains.items() if gain > 0}
    if saving <= 0 or not gains:
        return {}
    shares = {name: saving * gain // sum(gains.values()) for name, gain in gains.items()}
    shares[max(gains, key=gains.__getitem__)] += saving - sum(shares.values())
    return shares


def _same(one: Edit | None, other: Edit) -> bool:
    return one is other or one == other
