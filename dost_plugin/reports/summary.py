"""Puts totals and rewrites into words, which are the same in the terminal and on the page."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dost_plugin.core.reasons import RewriteReason, WaitReason
from dost_plugin.reports.costs import Outcome, Totals
from dost_plugin.reports.timeline import Payback
from dost_plugin.reports.wording import format_count, format_dollars, format_saving, format_tokens, plural
from dost_plugin.store.record import Record

_FREE = "so changing earlier messages cost nothing extra."
_REWRITE_REASONS: dict[str, str] = {
    RewriteReason.NEW_CONVERSATION: f"Nothing was cached yet, {_FREE}",
    RewriteReason.SETTINGS_CHANGED: "DOST's settings had changed, so it made its edits afresh.",
    RewriteReason.HEAD_CHANGED: f"The host changed the model, prompt or tools. That loses the cache, {_FREE}",
    RewriteReason.CACHE_EXPIRED: f"The provider's cache had expired during a pause, {_FREE}",
    RewriteReason.HOST_CHANGED_MESSAGE: f"The host changed an earlier message. That loses the cache, {_FREE}",
    RewriteReason.NO_CACHE: f"This model has no cache, {_FREE}",
    RewriteReason.USER_ASKED: "You asked for it.",
    RewriteReason.STEP_RESTORED: "You restored a step.",
    RewriteReason.PIN_ADDED: "You pinned something.",
    RewriteReason.PIN_REMOVED: "You removed a pin.",
    RewriteReason.MODEL_COMPRESSED: "The model had finished some work, and summarised it itself.",
    RewriteReason.IMMEDIATE_TIMING: "These settings apply each edit at once, whatever the cache miss costs.",
    RewriteReason.WINDOW_NEAR: "The conversation was about to outgrow the model's context window.",
    RewriteReason.WINDOW_FULL: "The request would not have fitted in the model's context window.",
    RewriteReason.PRICE_STEP_NEAR: "The request was about to pass the size at which prices go up.",
    RewriteReason.MAX_TOKENS: "The request had grown past `planner.max_tokens`.",
    RewriteReason.THINKING_INVALID: "The provider would have refused the model's earlier thinking.",
    RewriteReason.PAYS_OFF: "Resending the old text had come to cost more than one cache miss.",
}
_WAIT_REASONS = {
    WaitReason.NOT_WORTH_IT_YET: "It waits until that is worth the cache miss.",
    WaitReason.TOO_LITTLE_SAVED: "It waits until the session has saved enough to pay for the cache miss.",
    WaitReason.MANUAL_MODE: "It is in manual mode, so it waits for `dost sweep`.",
    WaitReason.NO_LIMIT_NEAR: "It waits until the context window or a price step is near.",
}


@dataclass(frozen=True)
class Card:
    """One headline figure on the page."""

    name: str
    value: str
    basis: str
    """Whether the value was estimated or counted."""
    detail: str
    tone: str = ""


def bases(outcome: Outcome) -> tuple[str, str]:
    """Say what the figures without DOST, and those with it, rest on."""
    if outcome.replayed_sessions:
        return _basis("recorded", outcome.sessions_with_usage, outcome.replayed_sessions), "estimated"
    return "estimated", _basis("reported", outcome.totals.reported.requests, outcome.totals.requests)


def _basis(word: str, measured: int, total: int) -> str:
    if not measured:
        return "estimated"
    return word if measured >= total else f"partly {word}"


def cards(outcome: Outcome) -> list[Card]:
    totals = outcome.totals
    without_basis, with_basis = ("" if basis == "estimated" else f" ({basis})" for basis in bases(outcome))

    def change(without: str, with_dost: str) -> str:
        return f"{without}{without_basis} → {with_dost}{with_basis}"

    found = []
    if totals.kept_in_window:
        detail = "were too long to send without DOST"
        found.append(
            Card("Kept inside the window", plural(totals.kept_in_window, "request"), "", detail, "good")
        )
    if totals.has_cost:
        tone = "bad" if totals.dollars_saved < 0 else "good"
        detail = "at list prices"
        if totals.share_of_invoice_saved is not None:
            detail = f"{format_saving(totals.share_of_invoice_saved)} on the total cost, output included"
        name = "Amount saved" if totals.dollars_saved >= 0 else "Extra cost"
        found.append(Card(name, format_dollars(abs(totals.dollars_saved)), "estimate", detail, tone))
        detail = change(format_dollars(totals.dollars_without), format_dollars(totals.dollars_with))
        found.append(Card("Input cost", format_saving(totals.share_of_cost_saved), "estimate", detail, tone))
    if totals.tokens_without:
        detail = change(format_count(totals.tokens_without), format_tokens(totals.tokens_with))
        found.append(Card("Input tokens", format_saving(totals.share_of_tokens_saved), "estimate", detail))
    if not totals.has_cost:
        detail = f"The largest history had {format_tokens(totals.peak_without)}."
        found.append(Card("Largest request", format_tokens(totals.peak_with), "estimate", detail))
    return [*found, harm_card(outcome)]


def harm_card(outcome: Outcome) -> Card:
    if outcome.replayed_sessions:
        value = f"{outcome.steps_out_of_view:,} of {plural(outcome.steps_with_calls, 'step')}"
        return Card("Out of view", value, "estimate", "called a tool with text that DOST had removed")
    harm = outcome.totals.harm
    detail = f"{plural(harm.recalls, 'recall')}, {plural(harm.rereads, 're-read')}, {harm.refused:,} refused"
    return Card("Signs of harm", f"{harm.recalls + harm.rereads + harm.refused:,}", "counted", detail)


def comparison(outcomes: Mapping[str, Outcome]) -> list[list[str]]:
    """Set a replay's presets side by side. The first row is the header."""
    first = next(iter(outcomes.values()))
    totals = first.totals
    rows = [["", f"Without DOST ({bases(first)[0]})", *(f"{preset} (estimated)" for preset in outcomes)]]

    def add_row(name: str, without: str, cell: Callable[[Totals], str]) -> None:
        rows.append([name, without, *(cell(outcome.totals) for outcome in outcomes.values())])

    def tokens(each: Totals) -> str:
        return f"{format_count(each.tokens_with)}, {format_saving(each.share_of_tokens_saved)}"

    def input_cost(each: Totals) -> str:
        return f"{format_dollars(each.dollars_with)}, {format_saving(each.share_of_cost_saved)}"

    def total_cost(each: Totals) -> str:
        dollars = format_dollars(each.dollars_with + each.output_dollars)
        return f"{dollars}, {format_saving(each.share_of_invoice_saved)}"

    if totals.tokens_without:
        add_row("Input tokens", format_count(totals.tokens_without), tokens)
    if totals.has_cost:
        add_row("Input cost, with caching", format_dollars(totals.dollars_without), input_cost)
    if totals.share_of_invoice_saved is not None:
        add_row(
            "Total cost, with output",
            format_dollars(totals.dollars_without + totals.output_dollars),
            total_cost,
        )
    largest = "past the window" if totals.past_window else format_tokens(totals.peak_without)
    add_row("Largest request", largest, lambda each: format_tokens(each.peak_with))
    add_row("Rewrites", "", lambda each: f"{each.rewrites:,}")
    rows.append(["Used text that was out of view", "", *map(_out_of_view, outcomes.values())])
    return rows


def _out_of_view(outcome: Outcome) -> str:
    if not outcome.steps_with_calls:
        return "no tool calls"
    return f"{outcome.steps_out_of_view:,} of {plural(outcome.steps_with_calls, 'step')}"


def caveats(outcomes: Mapping[str, Outcome]) -> list[str]:
    """Say what the figures leave out, and where DOST cost more. A live session's preset is the empty name."""
    totals = next(iter(outcomes.values())).totals
    notes = [window_note(totals)] if totals.past_window else []
    if totals.mismatched:
        notes.append(
            f"No saving is given for {plural(totals.mismatched, 'request')} whose reported usage does not fit"
            " the text that DOST saw."
        )
    if totals.free:
        notes.append(f"{plural(totals.free, 'request')} went to a free model, which has no cost to save.")
    if totals.unpriced:
        left_out = "The costs and their percentages leave out" if totals.has_cost else "No cost is given for"
        notes.append(
            f"{left_out} {plural(totals.unpriced, 'request')} to a model with no known price."
            " The setting `model.input_price` gives it one."
        )
    for preset, outcome in outcomes.items():
        # Where the history outgrew the window, the host could not have carried on without DOST.
        if (outcome.totals.share_of_cost_saved or 0) < 0 and not totals.past_window:
            if preset:
                notes.append(f"With the preset {preset}, this would have cost more than without DOST.")
            else:
                notes.append("So far DOST has cost more than it has saved.")
    return notes


def window_note(totals: Totals) -> str:
    window = "the context window"
    if totals.peak_window:
        window += f" of {format_tokens(totals.peak_window)}"
    note = f"The history grew to {format_tokens(totals.peak_past_window)}, which is past {window}"
    if totals.kept_in_window == totals.past_window:
        note += ", and DOST kept the session inside it."
    elif totals.kept_in_window:
        note += f". DOST kept {plural(totals.kept_in_window, 'request')} inside it."
    else:
        note += "."
    note += f" Without DOST, {plural(totals.past_window, 'request')} could not have been sent"
    if not totals.compared:
        return f"{note}, so there is no saving to work out."
    return f"{note}, so the savings cover only the other {totals.compared:,}."


def explain_rewrite(record: Record, payback: Payback | None, *, content: bool = True) -> str | None:
    """Say why a request rewrote earlier messages, and what that cost.

    A strategy's own reason can quote the conversation, so it is given only with `content`.
    """
    if record.rewrite is None:
        return None
    reason = _REWRITE_REASONS.get(record.rewrite)
    if reason is None:
        names = dict.fromkeys(
            edit.strategy for edit in record.added if edit.urgent or edit.eager or edit.guards
        )
        reason = f"An edit by {', '.join(names) or 'a strategy'} could not wait"
        reason += f": {record.rewrite}." if content else "."
    if payback is None:
        return reason
    cost = f"The cache miss covered {format_tokens(payback.resent_tokens)}"
    if payback.dollars is None:
        return f"{reason} {cost}."
    if payback.unavoidable:
        return f"{reason} {cost} and cost {format_dollars(payback.dollars)}."
    paid = (
        f"had paid for that by request {payback.paid_at}"
        if payback.paid_at
        else "had not paid for that by the last request"
    )
    return f"{reason} {cost} and cost {format_dollars(payback.dollars)}. The smaller requests {paid}."


def explain_wait(record: Record, scale: float = 1) -> str | None:
    """Say what edits the planner is holding back, and for how long."""
    if record.wait is None:
        return None
    waiting = round(scale * waiting_tokens(record))
    amount = f"about {waiting:,} more tokens" if waiting else "more"
    sentence = f"DOST could remove {amount}. {_WAIT_REASONS[record.wait]}"
    if record.figures.due_in:
        sentence += f" That should be in about {plural(record.figures.due_in, 'request')}."
    return sentence


def waiting_tokens(record: Record) -> int:
    """Return what the waiting edits would remove.

    Version 0.2.0 counted text twice where two strategies would remove it, so this is held to what there is.
    """
    figures = record.figures
    removable = figures.tokens - figures.system_tokens - figures.tool_tokens
    return max(0, min(sum(figures.waiting.values()), removable))


def explain_rewrite_now(record: Record) -> str:
    """Say what it would cost to apply the waiting edits now. Returns nothing if none are waiting."""
    figures = record.figures
    if not figures.waiting or figures.pays_after is None or not record.prices.input:
        return ""
    return (
        f"A rewrite now would cost about {format_dollars(figures.rewrite_cost * record.prices.input)} for the"
        f" cache miss, and pay for itself after {plural(figures.pays_after, 'more request')}."
    )
