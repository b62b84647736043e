"""`dost context`, `dost stats` and `dost recall`."""

import re
from pathlib import Path

import pytest

from dost_plugin.core.services import Summary
from dost_plugin.reports.savings import Savings
from tests.support.live import ScriptedAgent, dost, source


def test_context_shows_what_fills_the_window(host):
    host.messages.insert(0, {"role": "system", "content": "You are a careful coding agent."})
    host.compressed()
    context, figures = dost("context", "--json"), host.dost.status("first").latest.figures
    rows = {row["name"]: row for row in context["contents"]}
    assert context["tokens"] == figures.tokens < context["history_tokens"]
    assert rows["Results of read"]["view"] == pytest.approx(rows["Results of read"]["history"] / 4, rel=0.1)
    assert 0 < rows["DOST's own text"]["view"] < 200
    assert rows["System prompt"]["history"] == figures.system_tokens > 0
    assert [(c["first"], c["last"], c["strategy"]) for c in context["changes"]] == [("m2", "m4", "compress")]
    assert "m2-m4" in dost("context")


def test_context_shows_what_waits_and_why(host):
    host.with_waiting_edit()
    assert dost("context", "--json")["waiting"]["deduplication"] > 0
    assert re.search(r"by deduplication are waiting.*\d+ more tokens. It waits until", dost("context"))


def test_text_from_a_session_stays_text(host):
    host.call("[red]\x1b[2J", {}, "title \x1b]0;gotcha\x07 \ud800 end")
    dost("pin", "\x1b[31m[bold]")
    for output in (dost("context"), dost("pin"), dost("recall", "m2")):
        assert "\x1b" not in output
        assert r"\x1b" in output


def test_recall_by_query_and_by_handle_even_with_the_tool_off(host):
    host.compressed()
    Path(".dost.yaml").write_text("enabled: off\njudgment: off")
    found = dost("recall", "beta_77")
    assert found.startswith("--- m3 result of read")
    assert "def beta_77(value)" in found
    assert source("gamma") in dost("recall", "m4", "--json")["text"]
    assert "no handle m44" in dost("recall", "m44", fails=True)


def test_stats_match_a_bill_worked_out_by_hand(host):
    Path(".dost.yaml").write_text("model: {input_price: 2, cache_read: 0.1, cache_write: 1.25}")
    sizes = []
    for name in ("a", "b", "c"):
        host.read(name, 5)
        figures = host.dost.status("first").latest.figures
        sizes.append((figures.raw_tokens, figures.tokens))
    # Nothing was pruned, so each request reads the one before from the cache and writes the rest.
    without, spent = (
        1.25 * last + 0.1 * (first + second) for first, second, last in zip(*sizes, strict=True)
    )
    total = dost("stats", "--json")["estimated"]["total"]
    assert total["dollars_saved"] == pytest.approx((without - spent) * 2e-6)
    assert total["tokens_saved"] == sum(raw - sent for raw, sent in sizes) < 0
    assert "cost more than it has saved" in dost("stats")


def test_the_baseline_holds_nothing_of_dost_and_the_rows_add_up(host, tmp_path):
    plain = ScriptedAgent("plain", project=tmp_path)
    plain.messages[0] = host.messages[0] | {"content": host.messages[0]["content"].replace("up", "in")}
    plain.send()
    for name in ("alpha", "beta", "gamma", "delta"):
        plain.read(name)
    host.compressed()
    for number in range(4):
        for each in (host, plain):
            each.read(f"next{number}", 2)
    estimated = dost("stats", "--json")["estimated"]
    total, other = estimated["total"], dost("stats", "--json", "--session", "plain")["estimated"]["total"]
    assert total["requests"] == other["requests"] + 1
    assert (total["tokens_without"], total["bill_without"]) == pytest.approx(
        (other["tokens_without"], other["bill_without"])
    )
    assert estimated["by_strategy"]["compress"]["tokens_saved"] > total["tokens_saved"] > 0
    assert estimated["by_strategy"]["DOST's own costs"]["dollars_saved"] < 0


def test_a_summary_counts_as_a_cost(host):
    host.read("a")
    before = dost("stats", "--json")["estimated"]["total"]
    host.dost.journal("first").save_summary("key", Summary(1, "Done.", host.now, 900, 100, 0.25))
    after = dost("stats", "--json")["estimated"]["total"]
    assert after["dollars_saved"] == pytest.approx(before["dollars_saved"] - 0.25)
    assert after["tokens_saved"] == before["tokens_saved"] - 1000


def test_what_an_adapter_adds_is_on_both_sides_and_older_requests_can_be_left_out(host):
    host.keywords["reserved"] = 5000
    host.read("a", 5)
    host.read("b", 5)
    savings, figures = Savings(since=host.now), host.dost.status("first").latest.figures
    savings.count(host.dost.journal("first"))
    assert (savings.total.tokens_without, savings.total.tokens_with) == (
        figures.raw_tokens + 5000,
        figures.tokens + 5000,
    )


def test_no_money_is_made_up_for_a_model_without_a_price(host):
    ScriptedAgent(model="own-model").read("a")
    text = dost("stats")
    assert "No cost is given for 1 request" in text
    assert "$" not in text
