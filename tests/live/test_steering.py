"""Each command changes the next request of an engine that is already running."""

import re
from pathlib import Path

import pytest

from dost_plugin.settings import paths
from tests.support.live import ScriptedAgent, dost, source


def test_off_sends_the_history_and_on_prunes_again(host):
    assert "alpha_77" not in host.compressed()
    assert "compaction" not in dost("off")
    host.read("more")
    assert host.view == host.body
    assert "dost on" in dost("sweep", fails=True)
    dost("on")
    assert "alpha_77" not in host.read("again")


def test_off_says_to_compact_a_history_past_the_window(host):
    host.keywords["window"] = 7000
    host.compressed()
    assert "past the window of 7,000. Run the host's own compaction first" in dost("off")


def test_off_works_while_the_settings_file_is_broken(host):
    host.compressed()
    Path(".dost.yaml").write_text("manual: [")
    assert ".dost.yaml:1" in dost("off")
    assert "alpha_77" in host.read("more")


@pytest.mark.parametrize("settings", ["", "manual: on"])
def test_sweep_lands_what_waits(host, settings):
    Path(".dost.yaml").write_text(settings)
    host.with_waiting_edit()
    assert "stale_17" in host.read("small", 1)
    assert re.search(
        r"(?s)tokens so far.*would cost about \$0\.\d+ .*pay for itself after \d+", dost("sweep")
    )
    host.read("other", 1)
    results = [message["content"] for message in host.view["messages"] if message["role"] == "tool"]
    assert not any("stale_17" in result for result in results)
    assert dost("context", "--json")["last_rewrite"]["because"] == "the user asked"


def test_compress_asks_the_model_once_with_the_focus(host):
    host.with_waiting_edit()
    dost("compress", "the", "parser work")
    assert "the parser work" in host.read("one", 1)
    assert host.read("two", 1).count("the parser work") == 1


def test_compress_says_so_where_the_model_has_no_such_tool(host):
    host.keywords["offer_tools"] = False
    host.send()
    assert "dost sweep" in dost("compress", fails=True)


def test_restore_brings_a_step_back_and_keeps_it(host):
    host.compressed()
    dost("restore", "[m3]")
    view = host.read("more")
    assert ("beta_77" in view, "alpha_77" in view) == (True, False)
    arguments = {"from": "m2", "to": "m7", "summary": "Everything read."}
    host.read("last")
    view = host.call("compress", arguments)
    assert ("beta_77" in view, "delta_77" in view) == (True, False)
    dost("restore", "--undo", "m3")
    assert dost("context", "--json")["restored"] == []


def test_restore_of_a_wrong_handle_changes_nothing(host):
    host.compressed()
    assert "no step 'm99'; its latest is m6" in dost("restore", "m2", "m99", fails=True)
    assert "alpha_77" not in host.read("more")


def test_a_pin_outlives_a_fold_until_it_is_removed(host):
    host.send()
    host.read("alpha")
    dost("pin", "never", "push", "--force")
    dost("pin", "the port is 8443")
    dost("pin", "the port is 8443")
    assert "never push --force" in host.read("beta")
    host.read("gamma")
    view = host.call("compress", {"from": "m2", "to": "m3", "summary": "Two files read."})
    assert "beta_77" not in view
    assert view.count("never push --force") == view.count("the port is 8443") == 1
    assert dost("pin", "--remove", "1", "--json")["pins"] == ["the port is 8443"]
    view = host.read("delta")
    assert ("never push" in view, "8443" in view) == (False, True)
    assert "1. the port is 8443" in dost("pin")
    assert "no pin '7'" in dost("pin", "--remove", "7", fails=True)
    assert "limit is 2,000" in dost("pin", "x" * 2001, fails=True)


def test_a_pin_and_a_restored_step_outlive_automatic_folds(host):
    host.send()
    host.read("alpha", 20)
    dost("pin", "the port is 8443")
    dost("restore", "m2")
    for number in range(30):
        host.now += 3600 * (number % 10 == 9)  # the cache expires, so a fold is free
        assert host.read(f"file{number}").count("the port is 8443") == 1
        assert any(
            message["content"].startswith(source("alpha", 20))
            for message in host.view["messages"]
            if message["role"] == "tool"
        )
    context = dost("context", "--json")
    assert "fold" in {change["strategy"] for change in context["changes"]}
    assert min(row["view"] for row in context["contents"]) >= 0


@pytest.mark.parametrize(
    ("settings", "command"), [("rules: {pins: off}", "pin"), ("judgment: {nudge: off}", "compress")]
)
def test_a_command_whose_strategy_is_off_says_so(host, settings, command):
    Path(".dost.yaml").write_text(settings)
    host.send()
    assert "switch off" in dost(command, "words", fails=True)


def test_forget_deletes_one_session_from_the_disk(host):
    other = ScriptedAgent("second")
    other.read("kept")
    host.now += 60
    host.compressed()
    assert "session first" in dost("forget")
    assert list(host.dost.store().sessions()) == ["second"]
    assert "no request" in dost("recall", "alpha_77", "--session", "first", fails=True)
    assert "kept_77" in dost("recall", "kept_77")
    host.read("more")
    assert "alpha_77" in dost("recall", "alpha_77")


def test_forget_all_asks_first_and_takes_damaged_stores_too(host):
    host.send()
    damaged = paths.home() / "store" / "damaged-1"
    damaged.mkdir()
    dost("forget", "--all", typed="n\n", fails=True)
    assert host.dost.store().sessions()
    dost("forget", "--all", "--yes")
    assert not host.dost.store().sessions()
    assert not damaged.exists()


def test_the_default_session_is_this_projects_latest(host, tmp_path, monkeypatch):
    assert "dost doctor" in dost("context", fails=True)
    for later, each in enumerate([host, ScriptedAgent("fix-1"), ScriptedAgent("fix-2", project=tmp_path)]):
        each.now += 10 * later
        each.send()
    dost("pin", "a command is no request", "--session", "first")
    Path("src").mkdir()
    monkeypatch.chdir("src")
    assert dost("context", "--json")["session"] == "fix-1"
    assert dost("context", "--json", "--session", "fir")["session"] == "first"
    assert "2 sessions start with 'fix'" in dost("off", "--session", "fix", fails=True)
