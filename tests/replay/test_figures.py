"""A replay gives no figure that it cannot stand behind."""

import json
from pathlib import Path

import pytest

from tests.replay.test_recorded import claude_log, saved
from tests.support.live import dost, source
from tests.support.reports import overview_in, replayed, sessions_in, step

ASK = {"role": "user", "content": "Review every module."}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(value, name="s.json"):
    Path(name).write_text(json.dumps(value))
    return name


def reads(count, lines=150):
    steps = (step("read", {"path": f"m{n}.py"}, source(f"m{n}", lines), f"c{n}") for n in range(count))
    return [ASK, *(message for pair in steps for message in pair)]


def refusal(file):
    output = dost("replay", file, fails=True)
    assert "saved" not in output.replace("no saving", "") and "$" not in output
    return output


def test_requests_past_the_window_are_not_compared():
    Path(".dost.yaml").write_text("model: {window: 24000}")
    file = written({"model": "claude-sonnet-4-6", "messages": reads(25)})
    found = replayed(file, "--json", "--html", "r.html")
    requests = sessions_in("r.html")[0]["runs"][0]["requests"]
    fitting = [request["tokens"][0] for request in requests if request["tokens"][0] <= 24_000]
    assert found["tokens_without"] == sum(fitting)
    assert found["requests_past_window"] == 25 - len(fitting) > 10
    text = " ".join(replayed(file).split())
    assert "DOST kept the session inside it" in text and "would have cost more" not in text


def test_recorded_usage_proves_that_a_request_could_be_sent_but_not_to_another_model():
    Path(".dost.yaml").write_text("model: {window: 22000}")
    file = saved(claude_log(12))
    assert replayed(file, "--json")["requests_past_window"] == 0
    assert replayed(file, "--json", "--model", "gpt-5")["requests_past_window"] > 0


def test_a_free_model_has_no_cost():
    Path(".dost.yaml").write_text("model: {input_price: 0}")
    text = replayed(written(reads(3)))
    assert "free model" in text and "$" not in text and "cost more" not in text


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (
            {"metrics": {"tokens": {"prompt": 900, "completion": 20, "cached": 0}, "cost": 0.1}},
            "Cline's history",
        ),
        ({"token_usage": {"in": 900, "out": 20}}, "under `token_usage`"),
    ],
)
def test_usage_that_dost_cannot_read_is_not_passed_over(record, cause):
    messages = [{**message, **record} if message["role"] == "assistant" else message for message in reads(3)]
    assert cause in refusal(written(messages, "api_conversation_history.json"))


@pytest.mark.parametrize(
    "wrap", [lambda usage: {"usage": usage}, lambda usage: {"extra": {"response": {"usage": usage}}}]
)
def test_the_usage_on_a_lists_replies_is_used(wrap):
    messages = reads(6)
    sizes = [5_000 + 2_200 * number for number in range(6)]
    for message, size in zip(messages[1::2], sizes, strict=True):
        message.update(wrap({"prompt_tokens": size, "completion_tokens": 9}))
    assert replayed(written(messages), "--json")["tokens_without"] == sum(sizes)


def test_no_saving_is_claimed_where_the_sizes_do_not_fit_the_usage():
    """The host kept only the last few steps, so the usage stays level while the file grows."""
    records = claude_log(30, scale=0, unseen=9_000, lines=150)
    assert "do not fit its recorded usage" in refusal(saved(records))


@pytest.mark.parametrize(
    "shape",
    [
        lambda role, text: {"role": role, "content": [{"toolResult": {"content": [{"text": text}]}}]},
        lambda role, text: {"role": role, "parts": [{"type": "text", "text": text}]},
        lambda role, text: {"role": role, "content": [{"type": "tool-result", "output": {"value": text}}]},
    ],
    ids=["bedrock", "parts", "ai-sdk"],
)
def test_no_figure_is_given_for_text_that_dost_cannot_read(shape):
    turns = [shape(role, source(role)) for role in ("user", "assistant") * 3]
    assert "a message format that DOST does not know" in refusal(written(turns))


def test_long_reasoning_and_an_agents_own_notes_are_no_reason_to_refuse():
    reply = {"role": "assistant", "content": "It is so.", "reasoning_content": source("thought")}
    assert replayed(written([ASK, {**reply, "extra": {"raw": source("log")}}] * 3), "--json")["requests"] == 3


def test_the_prompt_is_never_larger_than_the_whole_first_request():
    """From the third request on, the provider counts 37K tokens that the log does not hold."""
    records = claude_log(30, unseen=28_000)
    for record in records[5::2]:
        record["message"]["usage"]["cache_read_input_tokens"] += 37_000
    found = replayed(saved(records), "--json", "--html", "r.html")
    assert 27_000 < found["sessions"][0]["fit"]["unseen_tokens"] <= 28_000
    (run,) = sessions_in("r.html")[0]["runs"]
    assert max(request["system"] * request["scale"] for request in run["requests"]) <= 28_100
    # What the log lacks does not make each removed token count for more.
    assert max(request["scale"] for request in run["requests"]) < 1.1
    assert sum(row[1] for row in run["shares"]) == pytest.approx(found["tokens_without"], rel=0.001)


@pytest.mark.parametrize(("tool", "extra"), [("exec_command", 430), ("mcp__tracker__search", 0)])
def test_the_tools_that_codex_would_add_count_against_dost(tool, extra):
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "function_call", "name": tool, "arguments": "{}", "call_id": "c"},
    ]
    log = [{"type": "turn_context", "payload": {"model": "gpt-5.5"}}]
    codex = replayed(saved(log + [{"type": "response_item", "payload": item} for item in items]), "--json")
    plain = replayed(written({"model": "gpt-5.5", "input": items}), "--json")
    assert codex["tokens_without"] == plain["tokens_without"]
    assert codex["tokens_with"] - plain["tokens_with"] == extra


def test_dollars_and_percentages_cover_the_same_requests_when_one_model_has_no_price():
    priced = written({"model": "claude-sonnet-4-6", "messages": reads(3)}, "priced.json")
    unpriced = written({"model": "home-made", "messages": reads(9, 5)}, "unpriced.json")
    both = replayed(priced, unpriced, "--json")
    assert both["share_of_bill_saved"] == replayed(priced, "--json")["share_of_bill_saved"]
    assert both["share_of_bill_saved"] == pytest.approx(
        1 - both["dollars_with"] / both["dollars_without"], abs=1e-4
    )
    assert "leave out 9 requests" in " ".join(replayed(priced, unpriced).split())


def test_the_overview_names_the_files_that_were_left_out_unless_it_holds_no_content():
    files = [written(reads(2), "one.json"), written(reads(3), "two.json"), written({"a": 1}, "stray.json")]
    replayed(*files, "--html", "r.html")
    assert overview_in("r.html")["leftOut"]["lines"][0].startswith("stray.json: it is not a transcript")
    replayed(*files, "--html", "r.html", "--no-content")
    assert overview_in("r.html")["leftOut"]["count"] == 1 and "stray.json" not in Path("r.html").read_text(
        "utf-8"
    )


def test_captured_gemini_requests_are_replayed():
    contents = [{"role": role, "parts": [{"text": source(role, 20)}]} for role in ("user", "model", "user")]
    path = "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse"
    found = replayed(saved([{"path": path, "body": {"contents": contents[:n]}} for n in (1, 3)]), "--json")
    assert (found["requests"], found["sessions"][0]["models"]) == (2, ["gemini-2.5-pro"])
    assert found["dollars_without"] > 0
