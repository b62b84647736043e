import importlib
import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from dost_plugin import Dost
from dost_plugin.cli import main
from dost_plugin.settings.files import user_file
from tests.support.shared import SHARED, needs_shared

EXAMPLES = Path(__file__).parents[2] / "examples"
DEBUGGING = EXAMPLES / "debugging-session.json"
SHORT = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}] * 2


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)


def run(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], catch_exceptions=False)


def figures(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def saved(name, value):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps(value))
    return name


def step(name, arguments, output):
    id = f"call_{abs(hash((name, str(arguments), output)))}"
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": output},
    ]


def test_the_example_has_a_row_for_each_turn_and_leaves_the_store_alone():
    result = run(DEBUGGING)
    rows = [line for line in result.stdout.splitlines() if line[:4].strip().isdigit()]
    assert len(rows) == 12
    assert "Support has a pile" in rows[0] and "read×7" in rows[0]
    assert any("fold" in row for row in rows)
    assert "estimates from a replay" in result.stdout
    assert not Path(os.environ["DOST_HOME"]).exists()


def test_presets_are_compared_against_one_baseline():
    presets = figures(DEBUGGING, "--preset", "balanced,dcp", "--preset", "dost")["presets"]
    assert len({each["bill_without"] for each in presets.values()}) == 1
    assert presets["dost"]["tokens_with"] < min(presets[name]["tokens_with"] for name in ("balanced", "dcp"))
    assert presets["balanced"]["share_of_bill_saved"] > 0
    assert "Choose from balanced, " in run(DEBUGGING, "--preset", "best").stderr


def test_every_turn_of_the_many_tools_example_starts_small_with_the_dost_preset():
    (session,) = figures(EXAMPLES / "many-tools.json.gz", "--preset", "dost")["sessions"]
    assert session["peak_without"] > 75_000
    assert max(turn["first_request"]["with"] for turn in session["turns"]) <= 4_500


def test_the_bill_reads_the_cache_until_it_expires():
    def bill(pause):
        body = {"model": "claude-sonnet-4-6", "messages": SHORT, "times": [1, 2, 2 + pause, 3 + pause]}
        return figures(saved("s.json", body))

    warm, cold = bill(10), bill(600)
    first = warm["tokens_without"] - warm["peak_without"]
    assert cold["bill_without"] == pytest.approx(1.25 * cold["tokens_without"])
    assert warm["bill_without"] == pytest.approx(1.25 * warm["peak_without"] + 0.1 * first)
    assert warm["dollars_without"] == pytest.approx(warm["bill_without"] * 3e-6, abs=1e-6)


def test_a_session_that_would_have_cost_more_says_so():
    assert figures(saved("s.json", SHORT))["share_of_bill_saved"] < 0
    assert "would have cost more" in run("s.json").stdout


def test_an_unknown_price_is_not_shown_as_free():
    assert figures(saved("s.json", SHORT), "--model", "home-made")["dollars_without"] is None
    assert "$" not in run("s.json", "--model", "home-made").stdout


@pytest.mark.parametrize(
    ("used", "missed"),
    [
        ("retry_budget", 1),
        ("\tthe quick brown fox, jumps over", 1),
        ("settings.toml", 1),
        ("a_name_never_seen", 0),
        ("still_in_view", 0),
        ("retry_budget_two", 0),
        ("*** Update File: src/old/web/app/main", 0),
        ("+++ b/src/old/web/app/main", 0),
    ],
)
def test_out_of_view_counts_what_was_removed_and_then_used(used, missed):
    """Two runs of one command differ, so deduplication takes the first one's text away."""
    old = (
        "12: retry_budget in settings.toml\n13: the quick brown fox jumps over\nstill_in_view\n"
        + "*** Update File: src/old/web/app/main\n+++ b/src/old/web/app/main\n"
        + "words " * 400
    )
    messages = [SHORT[0], *step("bash", {"command": "git status"}, old)]
    messages += step("bash", {"command": "git status"}, "still_in_view\n" + "other " * 400)
    messages += [*step("apply_patch", {"patch": f"first\n{used}"}, "ok"), SHORT[1]]
    found = figures(saved("s.json", messages), "--preset", "dcp")
    assert (found["steps_out_of_view"], found["steps_with_calls"]) == (missed, 3)


def test_the_users_settings_count_but_no_model_and_no_other_store_is_reached(monkeypatch):
    started = []
    monkeypatch.setattr(
        "dost_plugin.store.summaries.Summaries.start", lambda *arguments: started.append(arguments)
    )
    judgment = {"rolling_summary": {"model": "openai/mock"}}
    saved(user_file(), {"store": "redis://127.0.0.1:1", "judgment": judgment})
    saved(".dost.yaml", {"preset": "dost", "models": {"claude-*": {"model": {"input_price": 30}}}})
    found = figures(DEBUGGING)
    assert (found["preset"], started) == ("dost", [])
    assert found["dollars_without"] == pytest.approx(found["bill_without"] * 30e-6)


def test_a_folder_gets_a_total_and_a_bad_file_stops_nothing():
    saved("logs/a.json", SHORT)
    saved("logs/deep/b.json", SHORT * 2)
    saved("logs/package.json", {"name": "x"})
    Path("logs/broken.json").write_text('{\n "messages": [')
    result = run("logs", "logs/a.json", "missing.json")
    assert "Total of 2 sessions and 6 requests" in result.stdout
    assert all(name in result.stderr for name in ("broken.json", "package.json", "missing.json"))
    assert run("logs/broken.json").exit_code == 1


def test_from_finds_a_hosts_own_sessions_and_counts_a_subagent_once(scratch_home):
    def session(path, **more):
        records = [{"type": message["role"], "message": message, **more} for message in SHORT]
        records[0]["message"] = {"role": "user", "content": path.name}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(json.dumps, records)))

    assert "CLAUDE_CONFIG_DIR" in run("--from", "claude").stderr
    project = scratch_home / ".claude" / "projects" / "p"
    session(project / "s.jsonl")
    session(project / "s" / "subagents" / "agent-1.jsonl", isSidechain=True, agentId="1")
    found = figures("--from", "claude")
    assert (len(found["sessions"]), found["requests"]) == (1, 4)
    assert run().exit_code == 2


def test_transcript_text_cannot_steer_the_terminal():
    result = run(saved("s.json", [{"role": "user", "content": "\x1b]0;title\x07[bold]hi\ud800"}, SHORT[1]]))
    assert "\x1b" not in result.output and "[bold]hi" in result.output


def test_the_report_never_overwrites_its_transcript():
    assert "overwrite" in run(saved("s.json", SHORT), "--html", "s.json").stderr
    assert json.loads(Path("s.json").read_text()) == SHORT
    assert "Cannot write" in run("s.json", "--html", "no/such/folder.html").stderr


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("wire/*.jsonl")), ids=lambda path: path.stem)
def test_captured_requests_are_all_counted(path):
    routes = [json.loads(line)["path"] for line in path.read_text("utf-8").splitlines()]
    found = figures(path)
    assert found["requests"] == sum("count_tokens" not in route for route in routes)
    assert not any("could not" in note for note in found["sessions"][0]["notes"])


@needs_shared
def test_the_turns_of_real_transcripts_add_up_to_their_requests():
    found = figures(shutil.copytree(SHARED / "transcripts", "copies"))
    assert len(found["sessions"]) == 5
    for session in found["sessions"]:
        assert sum(turn["requests"] for turn in session["turns"]) == session["requests"]


@needs_shared
@pytest.mark.parametrize("name", ["openhands-02", "opencode-05"])
def test_the_bill_agrees_with_the_independent_scorer(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "referee")
    referee = importlib.import_module("referee")
    path = SHARED / "sessions" / f"{name}.json.gz"
    session, now = referee.load(path), 0
    dost = Dost({}, clock=lambda: now, home=tmp_path / "scored")

    def rewrite(body, time):
        nonlocal now
        now = time
        return dost.before_request(body)

    def bill(totals):
        return referee.READ * totals["cache_hits"] + referee.WRITE * (totals["tokens"] - totals["cache_hits"])

    raw, pruned = referee.replay(session, lambda body, time: body), referee.replay(session, rewrite)
    found = figures(path, "--model", referee.MODEL)
    assert found["requests"] == raw["requests"] and pruned["broken"] == 0
    assert 1 - found["share_of_bill_saved"] == pytest.approx(bill(pruned) / bill(raw), abs=0.02)


def test_a_terminal_gets_a_progress_bar_and_a_pipe_none(monkeypatch):
    files = saved("one.json", SHORT), saved("two.json", SHORT)
    assert "File 2 of 2" not in run(*files).stderr
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: True)
    assert "File 2 of 2" in run(*files).stderr
