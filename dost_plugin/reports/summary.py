"""The headline figures in words, the same in the terminal and on the page. Each says what it rests on."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from dost_plugin.reports.totals import Score, Totals
from dost_plugin.reports.wording import change, counted, dollars, tokens


class Card(NamedTuple):
    name: str
    value: str
    basis: str
    """Stands beside the value."""
    detail: str
    tone: str = ""


def bases(score: Score) -> tuple[str, str]:
    """What the figures without and with DOST rest on."""
    if score.replayed:
        return _basis("recorded", score.recorded, score.replayed), "estimated"
    return "estimated", _basis("reported", score.totals.reported.requests, score.totals.requests)


def _basis(word: str, measured: int, of: int) -> str:
    return "estimated" if not measured else word if measured >= of else f"partly {word}"


def cards(score: Score) -> list[Card]:
    totals, invoice = score.totals, score.totals.share_of_invoice_saved
    without, with_dost = (f" {basis}" * (basis != "estimated") for basis in bases(score))

    def saving(name: str, share: float, before: str, after: str) -> Card:
        detail = f"{before}{without} → {after}{with_dost}"
        return Card(name, change(share), "estimate", detail, "bad" if share < 0 else "good")

    def money(more: float) -> tuple[str, str]:
        return dollars(totals.dollars_without + more), dollars(totals.dollars_with + more)

    fresh = tokens(totals.bill_without), f"{tokens(totals.bill_with)} fresh tokens"
    bill = saving(
        "Input bill, with caching", totals.share_of_bill_saved, *(fresh if totals.unpriced else money(0))
    )
    sizes = tokens(totals.tokens_without), tokens(totals.tokens_with)
    sent = saving("Tokens sent", totals.share_of_tokens_saved, *sizes)._replace(tone="")
    if invoice is not None:
        return [saving(_invoice(score), invoice, *money(totals.output_dollars)), bill, sent, _harm(score)]
    peak = Card(
        "Largest request", tokens(totals.peak_with), "estimate", f"{tokens(totals.peak_without)} without DOST"
    )
    return [bill, sent, peak, _harm(score)]


def _invoice(score: Score) -> str:
    partly = any(basis.startswith("partly") for basis in bases(score))
    return "Invoice, with the output on record" if partly else "Whole invoice, output included"


def _harm(score: Score) -> Card:
    if score.replayed:
        value = f"{score.missing_steps:,} of {score.calling_steps:,}"
        return Card("Out of view", value, "estimate", "steps with calls used something removed")
    harm = score.totals.harm
    detail = (
        f"{counted(harm.recalls, 'recall')}, {counted(harm.rereads, 're-read')}, {harm.refused:,} refused"
    )
    return Card("Signs of harm", f"{harm.recalls + harm.rereads + harm.refused:,}", "counted", detail)


def comparison(scores: Mapping[str, Score]) -> list[list[str]]:
    """A replay's presets side by side. The first row is the header."""
    score = next(iter(scores.values()))
    first = score.totals

    def row(name: str, without: str, cell: Callable[[Totals], str]) -> list[str]:
        return [name, without, *(cell(each.totals) for each in scores.values())]

    def money(amount: float, saved: float) -> str:
        return f"{dollars(amount)}, {change(saved)}" if first.priced else change(saved)

    def invoice(totals: Totals) -> str:
        return money(totals.dollars_with + totals.output_dollars, totals.share_of_invoice_saved or 0)

    whole = row(_invoice(score), dollars(first.dollars_without + first.output_dollars), invoice)
    return [
        ["", f"Without DOST ({bases(score)[0]})", *(f"{preset} (estimated)" for preset in scores)],
        row(
            "Tokens sent",
            tokens(first.tokens_without),
            lambda totals: f"{tokens(totals.tokens_with)}, {change(totals.share_of_tokens_saved)}",
        ),
        row("Largest request", tokens(first.peak_without), lambda totals: tokens(totals.peak_with)),
        row(
            "Input bill, with caching",
            dollars(first.dollars_without) if first.priced else "price unknown",
            lambda totals: money(totals.dollars_with, totals.share_of_bill_saved),
        ),
        *([] if first.share_of_invoice_saved is None else [whole]),
        row("Rewrites", "", lambda totals: f"{totals.rewrites:,}"),
        ["Calls used text out of view", "", *map(_missing, scores.values())],
    ]


def _missing(score: Score) -> str:
    missing, steps = score.missing_steps, score.calling_steps
    return f"{missing:,} of {counted(steps, 'step')}, {missing / steps:.1%}" if steps else "no tool calls"


def warnings(scores: Mapping[str, Score]) -> list[str]:
    dearer = [preset for preset, score in scores.items() if score.totals.share_of_bill_saved < 0]
    found = [f"With {preset}, this would have cost more than without DOST." for preset in dearer if preset]
    if unpriced := next(iter(scores.values())).totals.unpriced:
        found.append(f"The money leaves out {counted(unpriced, 'request')} to a model with no known price.")
    return found
