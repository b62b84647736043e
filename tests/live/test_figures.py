"""A live session gets only figures that are true."""

import json
import subprocess
from pathlib import Path

import pytest

from dost_plugin import Dost, Fold, hookimpl
from dost_plugin.reports.context import status_line
from dost_plugin.reports.savings import describe_run
from tests.support.live import ScriptedAgent, dost, source
from tests.support.reports import sessions_in


def total(*options):
    return dost("stats", "--json", *options)["estimated"]["total"]


def outgrow_the_window(host):
    host.keywords["window"] = 16_000
    host.send()
    for number in range(20):
        host.read(f"file{number}")
    return [record.figures for record in host.dost.journal(host.session).records()]


def test_nothing_is_compared_with_requests_that_could_not_have_been_sent(host):
    figures = outgrow_the_window(host)
    fitting = [each for each in figures if each.raw_tokens <= 16_000]
    found = total()
    assert found["past_window"] == len(figures) - len(fitting) > 10
    assert found["tokens_without"] == sum(each.raw_tokens for each in fitting)
    assert found["tokens_with"] == sum(each.tokens for each in fitting)
    for text in (dost("stats"), describe_run(host.dost, ["first"], 0)):
        assert "window of 16K tokens, and DOST kept the session inside it" in text
        assert "cost more" not in text
    assert "keeps the session inside it" in dost("context")
    assert dost("context", "--json")["last_rewrite"]["payback"]["unavoidable"]
    assert "to fit the 16K window" in dost("status")


def test_a_free_model_has_no_cost(host):
    Path(".dost.yaml").write_text("model: {input_price: 0}")
    outgrow_the_window(ScriptedAgent())
    text = dost("stats")
    assert "free model" in text and "$" not in text and "cost more" not in text
    assert (total()["bill_with"], total()["share_of_bill_saved"]) == (0, None)


def test_a_request_that_the_provider_accepted_shows_that_the_window_is_larger(host):
    host.keywords["window"] = 3_000
    host.read("a", 5)
    dost("off")
    host.read("b", 400)
    assert total()["past_window"] == 1 and "kept" not in dost("stats")
    host.dost.report_usage({"prompt_tokens": host.dost.status("first").latest.figures.tokens}, "first")
    assert total()["past_window"] == 0


def test_a_request_that_the_provider_refused_shows_that_the_window_is_smaller(host):
    for number in range(8):
        host.read(f"file{number}")
    host.dost.before_request(host.body, session="first", overflowed=True)
    host.read("next")
    assert total()["past_window"] == 2 and "past the context window, and DOST kept" in dost("stats")


def test_no_saving_is_given_where_the_usage_does_not_fit_the_text(host):
    host.compressed()
    before = total()
    host.read("next")
    host.dost.report_usage({"prompt_tokens": 90_000, "completion_tokens": 5}, "first")
    assert (total()["tokens_saved"], total()["mismatched"]) == (before["tokens_saved"], 1)
    assert dost("stats", "--json")["reported"]["input_tokens"] == 90_000
    assert "No saving is given for 1 request" in dost("stats")


@pytest.mark.parametrize(("other_server", "charged"), [(False, True), (True, False)])
def test_the_tools_that_codex_adds_for_an_mcp_server_count_against_dost(host, other_server, charged):
    def function(name):
        return {"type": "function", "name": name, "description": "Some words. " * 30, "parameters": {}}

    def namespace(name, *tools):
        return {"type": "namespace", "name": name, "tools": [function(tool) for tool in tools]}

    def tokens_without(session, *tools):
        body = {"model": "gpt-5.5", "input": [{"role": "user", "content": "Hi"}], "tools": list(tools)}
        host.dost.before_request(body, "responses", session)
        return total("--session", session)["tokens_without"]

    own = [function("exec_command"), *([namespace("mcp__tracker", "search")] if other_server else [])]
    resources = map(function, ["list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"])
    attached = tokens_without("attached", *own, *resources, namespace("mcp__dost", "recall", "compress"))
    assert (attached == tokens_without("plain", *own)) == charged


def test_a_rewrite_on_a_warm_cache_says_what_it_cost_and_when_it_had_paid(host):
    class Folding:
        @hookimpl
        def before_request(self, request):
            if len(request.history) == 4:
                yield Fold(1, 1, "A file was read.", urgent=True)

    Path(".dost.yaml").write_text("rules: off\njudgment: off")
    folded = ScriptedAgent("folded")
    folded.dost.register(Folding)
    plain = ScriptedAgent("plain")
    plain.messages[0]["content"] = "Please tidy up the simple module."
    ahead = []
    for number, lines in enumerate([150, 60, 2, *[1] * 8]):
        for each in (folded, plain):
            each.read(f"file{number}", lines)
        ahead.append(
            total("--session", "plain")["dollars_with"] - total("--session", "folded")["dollars_with"]
        )

    rewrite = dost("context", "--json", "--session", "folded")["last_rewrite"]
    first_ahead = next(number for number, saved in enumerate(ahead, 1) if saved > 1e-6)
    assert rewrite["payback"]["paid_at"] == first_ahead > rewrite["request"] == 3
    saved_by_each_request = ahead[-1] - ahead[-2]
    assert rewrite["payback"]["dollars"] == pytest.approx(saved_by_each_request - ahead[2], rel=0.02)
    assert f"had paid for that by request {first_ahead}" in dost("context", "--session", "folded")


def test_under_the_preset_dost_no_size_is_negative_and_no_more_waits_than_there_is(host):
    Path(".dost.yaml").write_text("preset: dost")
    agent = ScriptedAgent()
    for number in range(12):
        agent.messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Go on."}]
        agent.call("read", {"path": f"file{number % 4}.py"}, source(f"v{number}"))
        if number == 5:
            assert dost("context", "--json")["changes"]
            Path(".dost.yaml").write_text("preset: dost\nmanual: on")
            agent.dost = Dost(clock=lambda: agent.now)
        context = dost("context", "--json")
        assert min(row[side] for row in context["contents"] for side in ("history", "view")) >= 0
        assert sum(row["view"] for row in context["contents"]) == context["tokens"]
        assert sum(row["history"] for row in context["contents"]) == context["history_tokens"]
        assert context["waiting_tokens"] <= context["tokens"]
    assert context["waiting_tokens"] > 0


def test_context_names_files_and_commands(host):
    host.compressed()
    host.call("bash", {"command": "pytest -q tests"}, source("failure", 200))
    text = dost("context")
    assert "read beta.py (m3)" in text and "the result of `bash pytest -q tests`" in text


def test_the_status_after_the_hosts_compaction_still_has_what_was_saved(host):
    host.compressed()
    host.read("next", 2)
    host.messages[:] = [{"role": "user", "content": "A summary of the work so far."}]
    host.send()
    assert "tokens saved earlier" in dost("status") and "nothing saved" not in dost("status")

    # A host's own status line asks one process again and again.
    first = status_line(host.dost, "first")
    assert first == dost("status").strip()
    for number in range(3):
        host.read(f"later{number}")
        assert status_line(host.dost, "first").endswith(first.rpartition(", ")[2])


def test_requests_in_an_unknown_format_are_counted(host):
    for _ in range(3):
        host.dost.count_unknown_format("/api/chat", "codex")
    assert "passed on 3 model requests unchanged" in dost("stats")
    host.read("a", 5)
    for options in ([], ["--project"], ["--all"]):
        assert dost("stats", "--json", *options)["passed_through"] == [
            {"host": "codex", "path": "/api/chat", "requests": 3}
        ]
    assert dost("stats", "--json", "--until", "2h")["passed_through"] == []


@pytest.mark.parametrize("home_is_inside", [False, True])
def test_in_a_repository_git_does_not_see_the_report(tmp_path, monkeypatch, home_is_inside):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    if home_is_inside:
        monkeypatch.setenv("DOST_HOME", str(tmp_path / "state"))
    ScriptedAgent().read("secret", 5)
    page = Path(dost("report").removeprefix("Wrote ").partition(". It holds")[0])
    assert "secret_3" in json.dumps(sessions_in(page))
    status = ["git", "status", "--porcelain", "--untracked-files=all"]
    assert "report" not in subprocess.run(status, capture_output=True, text=True, check=True).stdout
    dost("forget")
    assert not page.exists()
