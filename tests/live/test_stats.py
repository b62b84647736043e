"""`dost stats` for whoever pays: reported usage, periods, groups, CSV, harm and quota."""

import csv
import io
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from dost_plugin.cli import main
from dost_plugin.providers.usage import Usage
from dost_plugin.store.names import scoped
from tests.support.live import ScriptedAgent, dost, source

DAY = 86_400
MARK = "zq7marker"


def usage(read=0, written=0, plain=0, output=0):
    counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return {"input_tokens": plain, "output_tokens": output, **counts}


def sheet(*options):
    return list(csv.DictReader(io.StringIO(dost("stats", "--csv", *options))))


def test_what_was_spent_is_priced_from_reported_usage_alone(host):
    host.read("a")
    host.dost.report_usage(usage(read=1000, written=2000, plain=100, output=50), "first")
    host.read("b")
    stats = dost("stats", "--json")
    # Sonnet 4.5 lists $3 in and $15 out for a million tokens; a cache read is 0.1 and a write 1.25.
    assert stats["reported"]["dollars"] == pytest.approx((100 + 2500 + 100) * 3e-6 + 50 * 15e-6)
    assert (stats["reported"]["requests"], stats["reported"]["input_tokens"]) == (1, 3100)
    assert "usage for 1 of 2 requests" in dost("stats") and "They cost $0.0089" in dost("stats")


def test_the_estimate_starts_from_the_providers_count_and_the_invoice_holds_the_output(host):
    counted = 0
    for name in "abc":
        host.read(name)
        size = host.dost.status("first").latest.figures.tokens * 3 // 2
        host.dost.report_usage(usage(read=counted, written=size - counted, output=400), "first")
        counted = size
    stats = dost("stats", "--json")
    total, reported = stats["estimated"]["total"], stats["reported"]
    raw = sum(record.figures.raw_tokens for record in host.dost.journal("first").records())
    assert (total["tokens_with"], total["tokens_without"]) == (
        reported["input_tokens"],
        pytest.approx(1.5 * raw, abs=5),
    )
    assert total["dollars_with"] + total["output_dollars"] == pytest.approx(reported["dollars"])
    invoice = reported["dollars"] + total["dollars_saved"]
    assert total["share_of_invoice_saved"] == pytest.approx(total["dollars_saved"] / invoice)


def test_what_is_removed_is_counted_at_the_rate_of_the_history_and_not_of_the_prompt(host):
    host.messages.insert(0, {"role": "system", "content": "Be careful. " * 1000})
    host.compressed()
    journal = host.dost.journal("first")
    for record in journal.records():  # a provider that adds 9,000 tokens of its own, and counts 0.8 for each
        counted = replace(record, usage=Usage(9_000 + round(0.8 * record.figures.tokens), 0, 0, 1))
        journal.put({("records", record.key): counted.to_json()})
    host.read("next")
    figures = host.dost.status("first").latest.figures
    host.dost.report_usage(usage(plain=9_000 + round(0.8 * figures.tokens)), "first")
    total = dost("stats", "--json", "--since", datetime.fromtimestamp(host.now - 0.5).isoformat())[
        "estimated"
    ]["total"]
    assert total["tokens_saved"] == pytest.approx(0.8 * (figures.raw_tokens - figures.tokens), rel=0.03)


@pytest.fixture
def team(host, tmp_path):
    """Three sessions, of two projects, models, hosts and keys, on three days."""
    noon = datetime(2026, 3, 10, 12).timestamp()
    (tmp_path / "web").mkdir()
    members = [
        ScriptedAgent(scoped("ann", "one"), host="claude"),
        ScriptedAgent(scoped("bob", "two"), host="codex", model="gpt-5", project=tmp_path / "web"),
        ScriptedAgent(scoped("bob", "three"), host="claude"),
    ]
    for day, member in enumerate(members):
        member.now = noon + day * DAY
        for name in "abc"[: day + 1]:
            member.read(name, 5)


@pytest.mark.parametrize(
    ("options", "requests"),
    [
        (["--since", "2026-03-11"], 5),
        (["--until", "2026-03-11"], 3),
        (["--since", " 2026-03-11 ", "--until", "2026-03-11"], 2),
        (["--since", "2026-03-11T13:00", "--until", "today"], 3),
        (["--since", "2026-03-11", "--project"], 3),
        (["--since", "90m"], 0),
        (["--until", "2D"], 6),
    ],
)
def test_a_period_takes_in_whole_days(team, options, requests):
    assert dost("stats", "--json", *options)["estimated"]["total"]["requests"] == requests


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--since", "last spring"], "Give a day"),
        (["--until", "9999-12-31"], "Give a day"),
        (["--since", "2026-03-02", "--until", "2026-03-01"], "is not before"),
        (["--by", "colour"], "'model'"),
        (["--csv", "--json"], "not both"),
    ],
)
def test_a_bad_option_is_named(host, options, cause):
    result = CliRunner().invoke(main, ["stats", *options], catch_exceptions=False)
    assert result.exit_code and cause in result.output


def test_every_grouping_adds_up_to_the_total(team):
    total = dost("stats", "--all", "--json")["estimated"]["total"]
    expected = {"day": [1, 2, 3], "project": [2, 4], "model": [2, 4], "host": [2, 4], "key": [1, 5]}
    for name, requests in {**expected, "host,key": [1, 2, 3]}.items():
        rows = sheet("--by", name)
        assert sorted(int(row["requests"]) for row in rows) == requests
        assert sum(int(row["estimated_tokens_with"]) for row in rows) == total["tokens_with"]
        assert len(dost("stats", "--by", name, "--json")["groups"]) == len(rows)
    assert {"day": "2026-03-11", "project": "web", "model": "gpt-5", "host": "codex"}.items() < sheet()[
        1
    ].items()
    assert "bob" not in dost("stats", "--by", "key")
    assert str(date(2026, 3, 12)) in dost("stats", "--all", "--json")["estimated"]["by_day"]


@pytest.mark.parametrize("name", ["=HYPERLINK(A1)", "+1", "-2", "@SUM(1)", " =1", "\t=1", '=1;"=2', "\n=1"])
def test_a_name_like_a_formula_stays_text_in_a_spreadsheet(host, tmp_path, name):
    (tmp_path / name).mkdir()
    ScriptedAgent(scoped(name, name), project=tmp_path / name, model=name, host=name).read("a", 5)
    ScriptedAgent(name, project=tmp_path / name).read("a", 5)
    rows = sheet("--by", "project,model,host,key,session")
    assert len(rows) == 2
    for row in rows:
        assert name.strip() in row["project"]
        for column in ("project", "model", "host", "key", "session"):
            assert not row[column].lstrip().startswith(tuple("=+-@"))
        assert float(row["estimated_share_of_bill_saved"]) < 0  # a number keeps its sign


def test_the_csv_holds_nothing_of_the_conversation(host):
    host.messages[0]["content"] = MARK
    host.call("read", {"path": f"{MARK}/{MARK}.py"}, MARK)
    assert len(sheet()) == 1 and MARK not in dost(
        "stats", "--csv", "--by", "day,project,model,host,key,session"
    )


def test_recalls_rereads_after_a_fold_and_refusals_are_counted(host):
    host.compressed()
    host.read("delta")  # still in view
    host.call("read", {"path": "beta.py", "offset": 200}, source("further"))  # another part of a folded file
    assert dost("stats", "--json")["harm"] == {"recalls": 0, "rereads": 0, "refused": 0}
    host.read("alpha")
    host.read("alpha")  # the first re-read is in view by now
    host.call("recall", {"handle": "m3"})
    host.dost.before_request(host.body, session="first", overflowed=True)
    assert dost("stats", "--json")["harm"] == {"recalls": 1, "rereads": 1, "refused": 1}
    assert "1 recall, 1 re-read after a fold, 1 request refused" in dost("stats")


def test_the_latest_quota_is_shown(host):
    for used in (0.2, 0.42):
        host.read(f"a{used}", 5)
        quota = {"5h": {"used": used, "resets": host.now + 3600}, "7d": {"used": 0.9, "resets": 1}}
        host.dost.report_usage(usage(plain=500), "first", quota=quota)
    assert [(each["name"], each["used"]) for each in dost("stats", "--json")["quota"]] == [
        ("5h", 0.42),
        ("7d", 0.9),
    ]
    assert "Quota (5h): 42% used" in dost("stats") and "has been reset since" in dost("stats")


def holdout_sessions(count, cost):
    Path(".dost.yaml").write_text("holdout: 50%")
    for number in range(count):
        member = ScriptedAgent(f"s{number}")
        member.send()
        for step in range(cost(member.dost.status(member.session).latest.held_out)):
            member.read(f"f{step}", 2)
            member.dost.report_usage(usage(plain=1000 + number), member.session)


def test_a_holdout_says_plainly_when_there_are_too_few(host):
    host.read("before the holdout", 2)
    assert dost("stats", "--json")["holdout"] is None
    holdout_sessions(6, lambda held_out: 1)
    trial = dost("stats", "--session", "s0", "--json")["holdout"]
    assert trial["with_dost"]["sessions"] + trial["held_out"]["sessions"] == 6
    assert (trial["interval"], trial["share_saved"]) == (None, None)
    assert "Too few sessions to tell" in dost("stats", "--project")


def test_extra_steps_count_against_dost_in_a_holdout(host):
    holdout_sessions(40, lambda held_out: 1 if held_out else 2)
    trial = dost("stats", "--all", "--json")["holdout"]
    low, high = trial["interval"]
    assert low < -1 < high < 0 and trial["share_saved"] == pytest.approx(-1, abs=0.05)
    assert "A session with DOST costs" in trial["verdict"] and "% more (95% interval" in dost(
        "stats", "--all"
    )


def test_a_tiny_request_is_explained_in_tokens(host):
    host.send()
    figures = host.dost.status("first").latest.figures
    text = dost("stats")
    assert f"tool schemas added {figures.tool_tokens - figures.raw_tool_tokens:,} tokens to 1 tiny" in text
    assert f"{figures.tokens - figures.raw_tokens:,} tokens more" in text and "%" not in text


@pytest.mark.parametrize(("model", "assumed"), [("claude-sonnet-4-5", False), ("claude-sonnet-9-9", True)])
def test_assumed_prices_are_not_called_list_prices(host, model, assumed):
    host.body["model"] = model
    host.read("a")
    host.dost.report_usage(usage(written=2000, output=50), "first")
    text = dost("stats")
    assert ("at list prices" not in text, f"does not list {model}" in text) == (assumed, assumed)
