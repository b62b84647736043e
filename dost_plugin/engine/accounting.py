"""Writes down what a request did: how its view differs from the one before, and its figures."""

from itertools import dropwhile

from dost_plugin.core.conversation import fingerprint
from dost_plugin.core.edits import HEAD, Edit
from dost_plugin.core.reasons import RewriteReason, parse_rewrite_reason
from dost_plugin.engine.hooks import Hooks
from dost_plugin.engine.planner import Planner
from dost_plugin.engine.sending import Circumstances, Sending
from dost_plugin.store.record import Figures, Record
from dost_plugin.store.thread import Thread


def make_record(
    hooks: Hooks, planner: Planner, thread: Thread, given: Circumstances, sending: Sending
) -> Record:
    request, last, history, purse = hooks.request, thread.last, thread.history, planner.purse
    view, waiting = request.view, planner.waiting
    before, now = thread.edits, view.edits
    added = _landed_since(before, now)
    removed = tuple(slot for slot in before if slot not in now)
    base = last.stamp if last else ""

    first_change = planner.first_change()
    kept = last.thinking_from if last else 0
    bereft = view.steps_from(kept) if view.thinking_from > kept else ()
    first_dropped = next((step.index for step in bereft if step.thinking), len(history))
    first_change, edited = min(first_change, first_dropped), bool(added or removed)
    rewritten = last is not None and (first_change if edited else first_dropped) < last.length
    otherwise = RewriteReason.HOST_CHANGED_MESSAGE if edited else RewriteReason.THINKING_INVALID

    saved = purse.saved_on_arrival()
    saved.update(view.savings())
    raw_tokens, raw_cached = purse.raw
    system = thread.head.system_tokens + sum(fold.system_tokens for fold in view.folds)
    figures = Figures(
        tokens=view.tokens,
        cached=view.tokens_between(HEAD, first_change) if purse.warm else 0,
        raw_tokens=raw_tokens,
        raw_cached=raw_cached,
        system_tokens=system,
        tool_tokens=view.head_tokens - system,
        raw_tool_tokens=purse.raw_tools,
        window=given.window,
        reserved=given.reserved,
        pause=purse.pause,
        saved=dict(saved),
        waiting=waiting.saved if waiting else {},
        rewrite_cost=round(waiting.cost) if waiting else 0,
        pays_after=waiting.pays_after if waiting else None,
        due_in=waiting.due_in if waiting else None,
    )
    repeated = last if purse.retry else None
    record = Record(
        key=history[-1].key,
        tip=history[-1].number,
        length=len(history),
        time=given.now,
        model=thread.head.model,
        prices=request.prices,
        figures=figures,
        rewrite=parse_rewrite_reason(planner.cold or request.outlook.rewrite or otherwise)
        if rewritten
        else None,
        rewritten_from=first_change if rewritten else None,
        wait=waiting.because if waiting else None,
        added=added,
        removed=removed,
        base=base,
        stamp=fingerprint(base, repr(added), *removed) if added or removed else base,
        head=thread.head.key,
        situation=given.situation,
        own_tools=view.toolbox.names,
        thinking_from=view.thinking_from,
        rent=0 if rewritten and not waiting else planner.rent,
        overrun=0 if rewritten else planner.overrun,
        sweep=request.controls.sweep,
        compress=request.controls.compress,
        credit=repeated.credit
        if repeated and not rewritten
        else purse.credit(figures.tokens, figures.cached),
        memory={name: memory for name, memory in hooks.memory.items() if memory},
        contents=thread.contents[-1] if thread.contents else "",
        host=sending.host,
        subagent=sending.subagent,
        refused=int(sending.overflowed),
        holdout=given.holdout,
        held_out=given.held_out,
    )
    return record.after(repeated) if repeated else record


def _landed_since(before: dict[str, Edit], now: dict[str, Edit]) -> tuple[Edit, ...]:
    """From the first that is new or out of its old order, since the later of two edits to a part wins."""
    earlier = iter(before.values())
    return tuple(dropwhile(lambda edit: edit in earlier, now.values()))
