"""What the report's file holds, and what it must not."""

import json
import os
import stat
from pathlib import Path

import pytest

from dost_plugin import Dost, Note, Replace, hookimpl
from dost_plugin.reports.timeline import Timeline
from tests.support.live import ScriptedAgent, dost
from tests.support.reports import DEBUGGING, read_twice, replayed, sessions_in, step

MARK = "zq7marker"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, value):
    Path(name).write_text(json.dumps(value))
    return name


def all_in(page):
    return Path(page).read_text("utf-8") + json.dumps(sessions_in(page))


@pytest.mark.parametrize("sessions", [1, 2])
def test_a_replayed_page_without_content_has_the_figures_and_no_marker(sessions):
    messages = [{"role": "system", "content": MARK}, *read_twice(f"src/{MARK}/{MARK}.py")]
    messages += [
        *step("bash", {MARK: f"{MARK} copy_a_only"}, MARK, MARK),
        {"role": "assistant", "content": MARK},
    ]
    messages += [{"role": "user", "content": MARK}, {"role": "assistant", "content": f"Final {MARK}"}]
    files = [saved(f"{MARK}-{n}.json", {"title": MARK, "messages": messages}) for n in range(sessions)]
    replayed(*files, "--preset", "dcp,balanced", "--html", "full.html")
    assert "no conversation" in replayed(
        *files, "--preset", "dcp,balanced", "--html", "bare.html", "--no-content"
    )
    assert MARK in all_in("full.html")
    assert MARK not in all_in("bare.html") and "copy_a_only" not in all_in("bare.html")
    full, bare = (sessions_in(page)[-1]["runs"][0] for page in ("full.html", "bare.html"))
    assert (bare["cards"], bare["shares"]) == (full["cards"], full["shares"])
    assert any(request["missed"] for request in bare["requests"])


def test_a_live_page_without_content_has_no_marker_from_ids_pins_or_a_strategys_reason(tmp_path, monkeypatch):
    class Quoting:
        @hookimpl
        def before_request(self, request):
            if len(request.history) > 2:
                yield Note(0, MARK, topic=MARK, reason=f"it saw {MARK}", urgent=True)

    (tmp_path / MARK).mkdir()
    monkeypatch.chdir(tmp_path / MARK)
    for name in (MARK, f"other {MARK}"):
        host = ScriptedAgent(name)
        host.dost.register(Quoting)
        host.read(MARK)
        dost("pin", f"Keep {MARK}", "--session", name)
        host.read(f"{MARK}2")
    dost("report", "--project", "--html", "full.html")
    dost("report", "--project", "--no-content", "--html", "bare.html")
    assert f"it saw {MARK}" in all_in("full.html") and f"Keep {MARK}" in all_in("full.html")
    assert len(sessions_in("bare.html")) == 2 and MARK not in all_in("bare.html")
    assert MARK not in dost("stats", "--csv", "--by", "day,model,host,key")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_writing_over_a_file_makes_it_private():
    Path("r.html").write_text("old")
    Path("r.html").chmod(0o644)
    replayed(saved("s.json", read_twice("a")), "--html", "r.html")
    assert stat.S_IMODE(Path("r.html").stat().st_mode) == 0o600


def test_a_projects_report_names_a_broken_session_and_goes_on():
    assert "no session" in dost("report", "--project", fails=True)
    for name in ("good", "bad", "fine"):
        ScriptedAgent(name).read("a", 5)
    journal = Dost().journal("bad")
    journal.put({("steps", key): {} for key in journal.store.table("bad", "steps")})
    said = dost("report", "--project")
    assert "'bad'" in said and "with 2 sessions" in said


def test_the_page_grows_with_the_history_and_not_with_its_square():
    def size(steps):
        messages = [message for number in range(steps) for message in read_twice(f"file {number}")[:3]]
        replayed(saved("s.json", messages), "--preset", "dcp", "--html", "r.html")
        return len(json.dumps(sessions_in("r.html")))

    assert size(120) < 3.3 * size(40)


def test_the_figures_on_the_page_add_up_to_the_totals_and_rewrites_are_explained():
    totals = replayed(DEBUGGING, "--html", "r.html", "--json")
    (run,) = sessions_in("r.html")[0]["runs"]
    names, *sides = zip(*run["shares"], strict=True)
    assert {"Results of bash", "Results of read", "DOST's own text"} < set(names)
    assert "Prompt and tools that were not recorded" in names
    for side, name in enumerate(["tokens_without", "tokens_with"]):
        assert sum(sides[side]) == pytest.approx(totals[name], rel=0.001)
        assert sum(request["tokens"][side] for request in run["requests"]) == totals[name]
    reasons = [request["rewrite"] for request in run["requests"] if request["rewrite"]]
    assert reasons and not any("could not wait" in reason for reason in reasons)


def test_a_fork_shows_the_edits_that_it_inherited_and_counts_only_its_own_requests():
    live, messages = Dost({"preset": "dcp"}), read_twice("notes.txt")
    for length in (1, 3, 5):
        live.before_request({"messages": messages[:length]}, session="parent")
    more = [{"role": "assistant", "content": "done"}, {"role": "user", "content": "and now?"}]
    live.before_request({"messages": messages + more}, session="fork")
    (request,) = Timeline(live.journal("fork")).requests
    assert "deduplication" in {edit.strategy for edit in request.edits.values()}


def test_a_result_revised_on_arrival_shows_both_texts_and_counts_on_both_sides():
    class Cutting:
        @hookimpl
        def after_tool_result(self, request, call):
            yield Replace(call.result.at, "Only this is left.")

    host = ScriptedAgent()
    host.dost.register(Cutting)
    host.send()
    host.read("a")
    dost("report")
    (session,) = sessions_in("dost-report.html")
    (run,) = session["runs"]
    result = run["steps"]["2"]["versions"][0][-1]
    assert "def a_77" in session["texts"][result["text"]]
    assert session["texts"][result["revision"]["text"]] == "Only this is left."
    _, without, with_dost = next(row for row in run["shares"] if row[0] == "Results of read")
    assert without - with_dost == result["tokens"] - result["revision"]["tokens"] > 1000
