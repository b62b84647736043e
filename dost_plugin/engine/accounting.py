"""Writes the record of a request: how its edits differ from the previous request's, and its figures."""

from itertools import dropwhile

from dost_plugin.core.conversation import Json, fingerprint
from dost_plugin.core.edits import HEAD, Edit
from dost_plugin.core.reasons import RewriteReason, parse_rewrite_reason
from dost_plugin.core.request import Request
from dost_plugin.core.view import View
from dost_plugin.engine.budget import HistorySizes
from dost_plugin.engine.context import RequestOptions, RequestSetup
from dost_plugin.engine.planner import Planner
from dost_plugin.store.conversation import Conversation
from dost_plugin.store.record import Figures, Record


def make_record(
    request: Request,
    memory: dict[str, Json],
    planner: Planner,
    conversation: Conversation,
    setup: RequestSetup,
    options: RequestOptions,
) -> Record:
    view = request.view
    last = conversation.last
    history = conversation.history
    added = _added_edits(conversation.edits, view.edits)
    removed = tuple(slot for slot in conversation.edits if slot not in view.edits)
    edits_changed = bool(added or removed)
    base_edits_key = last.edits_key if last else ""
    edits_key = fingerprint(base_edits_key, repr(added), *removed) if edits_changed else base_edits_key

    # The host's own change to an old message counts as a rewrite only if DOST changed something too.
    first_lost_thinking = _first_lost_thinking(view, last)
    first_change = min(planner.first_change(), first_lost_thinking)
    own_change = first_change if edits_changed else first_lost_thinking
    rewrite = None
    if last and own_change < last.length:
        otherwise = RewriteReason.HOST_CHANGED_MESSAGE if edits_changed else RewriteReason.THINKING_INVALID
        rewrite = parse_rewrite_reason(planner.cache_lost or request.outlook.rewrite or otherwise)

    figures = _figures(request, planner, setup, first_change)
    first_try = last if planner.budget.is_retry else None
    if first_try and not rewrite:
        budget = first_try.budget
    else:
        budget = planner.budget.after_sending(figures.tokens, figures.cached)

    record = Record(
        key=history[-1].key,
        tip=history[-1].number,
        length=len(history),
        time=setup.now,
        model=conversation.head.model,
        prices=request.prices,
        figures=figures,
        rewrite=rewrite,
        rewritten_from=first_change if rewrite else None,
        wait=planner.waiting.reason if planner.waiting else None,
        added=added,
        removed=removed,
        base_edits_key=base_edits_key,
        edits_key=edits_key,
        head=conversation.head.key,
        settings_key=setup.settings_key,
        own_tools=view.toolbox.names,
        thinking_from=view.thinking_from,
        waiting_cost=0 if rewrite and not planner.waiting else planner.waiting_cost,
        overrun=0 if rewrite else planner.overrun,
        sweep=request.controls.sweep,
        compress=request.controls.compress,
        budget=budget,
        memory={strategy: values for strategy, values in memory.items() if values},
        content_key=conversation.content_keys[-1],
        host=options.host,
        subagent=options.subagent,
        refused=1 if options.overflowed else 0,
        holdout=setup.holdout,
        held_out=setup.held_out,
    )
    return record.merged_with(first_try) if first_try else record


def _added_edits(before: dict[str, Edit], now: dict[str, Edit]) -> tuple[Edit, ...]:
    """Returns the edits from the first that is new or has moved. Of two edits to a part, the later wins."""
    earlier = iter(before.values())
    # `in` consumes the iterator up to the match, so an edit is found only if it has kept its order.
    return tuple(dropwhile(lambda edit: edit in earlier, now.values()))


def _first_lost_thinking(view: View, last: Record | None) -> int:
    """Returns the first step that loses its thinking in this request, or the length of the history."""
    kept_from = last.thinking_from if last else 0
    if view.thinking_from > kept_from:
        for step in view.steps_from(kept_from):
            if step.thinking:
                return step.index
    return len(view.history)


def _figures(request: Request, planner: Planner, setup: RequestSetup, first_change: int) -> Figures:
    view = request.view
    saved = request.index(HistorySizes).saved_on_arrival.copy()
    saved.update(view.savings())
    raw_tokens, raw_cached = planner.budget.raw_size
    system_tokens = view.head.system_tokens + sum(fold.system_tokens for fold in view.folds)
    waiting = planner.waiting
    return Figures(
        tokens=view.tokens,
        cached=view.tokens_between(HEAD, first_change) if planner.budget.cache_is_warm else 0,
        raw_tokens=raw_tokens,
        raw_cached=raw_cached,
        system_tokens=system_tokens,
        tool_tokens=view.head_tokens - system_tokens,
        raw_tool_tokens=planner.budget.raw_tool_tokens,
        window=setup.window,
        reserved=setup.reserved,
        pause=planner.budget.pause,
        saved=dict(saved),
        waiting=waiting.saved if waiting else {},
        rewrite_cost=round(waiting.rewrite_cost) if waiting else 0,
        pays_after=waiting.pays_after if waiting else None,
        due_in=waiting.due_in if waiting else None,
    )
