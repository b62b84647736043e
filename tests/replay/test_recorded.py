"""Where a transcript has usage, that is the side without DOST, and the side with it is fitted to that."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dost_plugin.core.tokens import count_tokens
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.baseline import Correction, RequestSize, estimate_usage
from tests.support.live import ScriptedAgent, source
from tests.support.reports import replayed, sessions_in
from tests.support.shared import SHARED, needs_shared


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def claude_log(steps, *, scale=1.0, unseen=20_000, pause=5, ttl="5m", lost=(), lines=40):
    """A session of reads, with the usage of a provider whose cache is lost only before the steps `lost`."""
    records, history, cached, parent = [], 0, 0, None

    def add(role, content, **more):
        nonlocal history, parent
        message = {"role": role, "content": content, **more}
        stamp = 1_790_000_000 + pause * (len(records) // 2)
        records.append(
            {
                "type": role,
                "uuid": str(len(records)),
                "parentUuid": parent,
                "timestamp": stamp,
                "message": message,
            }
        )
        parent = records[-1]["uuid"]

    add("user", "Review every module.")
    for step in range(steps):
        size, cached = unseen + round(scale * history), 0 if step in lost else cached
        usage = {"input_tokens": 3, "cache_read_input_tokens": cached, "output_tokens": 100}
        usage["cache_creation_input_tokens"] = size - cached - 3
        usage["cache_creation"] = {f"ephemeral_{ttl}_input_tokens": size - cached - 3}
        call = {"type": "tool_use", "id": f"c{step}", "name": "Read", "input": {"file_path": f"m{step}.py"}}
        add("assistant", [call], id=f"r{step}", model="claude-sonnet-4-6", usage=usage)
        text = source(f"m{step}", lines)
        add("user", [{"type": "tool_result", "tool_use_id": f"c{step}", "content": text}])
        history, cached = history + count_tokens(text) + 16, size - 3
    return records


def saved(records):
    Path("s.jsonl").write_text("\n".join(map(json.dumps, records)))
    return "s.jsonl"


def anthropics_bill(usages):
    """Input tokens, and their price in fresh ones."""
    tokens = bill = 0
    for usage in usages:
        plain, read, written = (
            usage[f"{kind}input_tokens"] for kind in ("", "cache_read_", "cache_creation_")
        )
        long = usage["cache_creation"].get("ephemeral_1h_input_tokens", 0)
        tokens += plain + read + written
        bill += plain + 0.1 * read + 1.25 * (written - long) + 2 * long
    return tokens, bill


def claude_record(records):
    replies = {r["message"]["id"]: r["message"].get("usage") for r in records if r.get("type") == "assistant"}
    return anthropics_bill(filter(None, replies.values()))


def without(found):
    return found["tokens_without"], found["bill_without"]


def test_the_fit_finds_the_unseen_prompt_the_providers_count_and_the_one_hour_cache():
    records = claude_log(12, scale=1.4, pause=1200, ttl="1h")
    found = replayed(saved(records), "--json")
    assert without(found) == pytest.approx(claude_record(records))
    fit = found["sessions"][0]["fit"]
    assert (fit["scale"], fit["unseen_tokens"]) == pytest.approx((1.4, 20_000), rel=0.02)
    assert (fit["cache_lifetime"], fit["cache_agreement"]) == (3600, 1) and fit["size_error"] < 0.01
    assert found["output_dollars"] == pytest.approx(12 * 100 * 15e-6)
    saving, invoice = found["dollars_without"] - found["dollars_with"], found["dollars_without"] + 0.018
    assert found["share_of_invoice_saved"] == pytest.approx(saving / invoice, abs=1e-4)
    text = " ".join(replayed("s.jsonl").split())
    assert "Without DOST (recorded)" in text and "a cache that lasts 1 hour" in text and "Total cost" in text


def test_with_nothing_to_prune_dost_costs_only_its_schemas_however_the_cache_behaved():
    found = replayed(saved(claude_log(10, lost=(3, 4, 8), lines=3)), "--json")
    assert found["sessions"][0]["fit"]["cache_agreement"] == pytest.approx(6 / 9, abs=0.001)
    assert -0.03 < found["share_of_bill_saved"] < 0


def test_a_retry_is_paid_for_and_a_request_with_no_usage_is_not():
    records = claude_log(6)
    again = json.loads(json.dumps(records[3]))
    again["uuid"], again["message"]["id"], again["message"]["content"] = "again", "other", "A second try."
    del records[7]["message"]["usage"]
    found = replayed(saved([*records, again]), "--json")
    assert without(found) == pytest.approx(claude_record([*records, again]))
    assert (found["requests"], found["recorded_requests"]) == (7, 6)
    assert "No cost is counted for 1 request" in " ".join(found["sessions"][0]["notes"])


def test_a_price_step_is_passed_by_the_providers_count():
    Path(".dost.yaml").write_text("model: {price_step: 24000}")
    records = claude_log(12, scale=1.5)
    each = [anthropics_bill([record["message"]["usage"]]) for record in records[1::2]]
    assert each[3][0] < 24_000 < each[-3][0]
    expected = sum(bill * (2 if size > 24_000 else 1) for size, bill in each)
    assert replayed(saved(records), "--json")["bill_without"] == pytest.approx(expected)


def test_the_page_shows_the_recorded_sizes():
    records = claude_log(5, scale=1.3)
    replayed(saved(records), "--html", "r.html")
    (run,) = sessions_in("r.html")[0]["runs"]
    recorded = [anthropics_bill([r["message"]["usage"]])[0] for r in records if r["type"] == "assistant"]
    assert [request["tokens"][0] for request in run["requests"]] == recorded
    last = run["requests"][-1]
    rows = last["system"] + sum(step["tokens"] for step in run["steps"].values())
    assert rows * last["scale"] == pytest.approx(recorded[-1], rel=0.001)


def both_sides(usage, sent, other):
    return estimate_usage(usage, sent, other, Correction(scale=usage.input / sent.tokens))


SIZES = st.integers(0, 100_000)


@st.composite
def shapes(draw):
    head, history, new, warm = draw(SIZES), draw(SIZES), draw(SIZES) + 1, draw(st.booleans())
    tokens = head + history + new
    return RequestSize(tokens, head, (head + history) * warm, head + history if warm else tokens)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(shapes(), shapes(), st.floats(0.7, 1.8), st.floats(0, 1), st.floats(0, 1))
def test_the_other_side_is_a_possible_usage_and_an_equal_side_costs_the_same(one, other, scale, hit, marked):
    size = max(1, round(scale * one.tokens))
    usage = Usage(size, int(hit * size), int(marked * (size - int(hit * size))), 7)
    assert both_sides(usage, one, one) == (usage, usage)
    _, carried = both_sides(usage, one, other)
    assert min(carried.cached, carried.written) >= 0 and carried.cached + carried.written <= carried.input


def test_a_lost_cache_is_lost_on_both_sides_and_a_rewrite_on_dosts_alone():
    raw, view = RequestSize(101_000, 10_000, 100_000, 100_000), RequestSize(31_000, 10_000, 30_000, 30_000)
    rewritten = RequestSize(31_000, 10_000, 10_000, 10_000, rewritten=True)
    hit, lost = Usage(101_000, 100_000, 1_000, 0), Usage(101_000, 10_000, 91_000, 0)
    assert both_sides(hit, raw, view)[1] == Usage(31_000, 30_000, 1_000, 0)
    assert (
        both_sides(lost, raw, view)[1]
        == both_sides(hit, raw, rewritten)[1]
        == Usage(31_000, 10_000, 21_000, 0)
    )
    assert both_sides(Usage(31_000, 10_000, 21_000, 0), view, raw)[1] == lost
    assert both_sides(Usage(31_000, 10_000, 21_000, 0), rewritten, raw)[1] == hit


def codex_record(text):
    events = (json.loads(line)["payload"].get("info") for line in text.splitlines())
    total = [info for info in events if info][-1]["total_token_usage"]
    return total["input_tokens"], total["input_tokens"] - 0.9 * total["cached_input_tokens"]


def opencode_record(text):
    counts = [
        m["info"]["tokens"] for m in json.loads(text[text.index("{") :])["messages"] if "tokens" in m["info"]
    ]
    plain, read = sum(each["input"] for each in counts), sum(each["cache"]["read"] for each in counts)
    return plain + read, plain + 0.1 * read


def aider_record(text):
    sent = sum(int(number.replace(",", "")) for number in re.findall(r"> Tokens: ([\d,]+) sent", text))
    return sent, sent


RECORDS = {
    "claude": lambda text: claude_record(map(json.loads, text.splitlines())),
    "codex": codex_record,
    "opencode": opencode_record,
    "aider": aider_record,
}


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("transcripts/*")), ids=lambda path: path.stem)
def test_the_side_without_dost_is_the_record_of_real_transcripts(path):
    record = RECORDS[path.name.partition("-")[0]](path.read_text("utf-8"))
    assert without(replayed(path, "--json")) == pytest.approx(record, rel=0.001)


def test_a_session_that_ran_behind_dost_is_named_and_gets_no_saving():
    ScriptedAgent("behind").send()
    Path("logs").mkdir()
    for session in ("behind", "plain"):
        records = [{**record, "sessionId": session} for record in claude_log(4)]
        Path(saved(records)).rename(f"logs/{session}.jsonl")
    found = replayed("logs", "--json")
    assert [Path(session["file"]).stem for session in found["sessions"]] == ["plain"]
    (cause,) = found["unreadable"].values()
    assert "ran behind DOST" in cause and "dost stats --session behind" in cause


def test_usage_far_below_the_history_gets_a_warning():
    records = claude_log(30, unseen=2000)
    assert "already pruned" not in str(replayed(saved(records), "--json"))
    records[-2]["message"]["usage"] = records[3]["message"]["usage"]
    assert "For 1 request, the recorded usage is less" in str(replayed(saved(records), "--json"))
