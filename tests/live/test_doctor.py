import json
import subprocess
import sys
from pathlib import Path

import pytest

from dost_plugin.core.services import Summary
from dost_plugin.settings import paths
from tests.support.live import dost
from tests.support.provider import Provider


def findings(subject, *, healthy=True):
    report = dost("doctor", "--json", fails=not healthy)
    assert all(one["fix"] for one in report["findings"] if one["status"] == "problem")
    return "\n".join(
        f"{one['status']}: {one['text']} {one['fix']}"
        for one in report["findings"]
        if one["subject"] == subject
    )


@pytest.fixture
def install_program(host, tmp_path):
    def install(name):
        (tmp_path / "bin" / (name + ".exe" * (sys.platform == "win32"))).touch(mode=0o755)

    return install


def test_it_says_whether_requests_arrive_and_leaves_no_session(host):
    assert findings("requests").startswith("warning: None has arrived")
    assert not host.dost.store().sessions()
    host.send()
    assert findings("requests").startswith("ok: The latest arrived")
    dost("off")
    assert "dost on" in findings("requests")
    assert "Fix: Run `dost on`." in dost("doctor")


def test_settings(host):
    Path(".dost.yaml").write_text("manul: on")
    assert "did you mean manual?" in findings("settings", healthy=False)
    Path(".dost.yaml").write_text("prompts: absent")
    assert "dost trust" in findings("settings")
    dost("trust")
    assert "does not exist" in findings("settings", healthy=False)


def test_when_dost_is_off_it_says_so_and_creates_no_store(host, monkeypatch):
    monkeypatch.setenv("DOST_DISABLED", "1")
    assert "DOST_DISABLED" in findings("settings")
    assert not (paths.home() / "store").exists()


def test_a_store_that_cannot_be_written(host):
    paths.home().mkdir()
    (paths.home() / "store").touch()
    assert "cannot be used" in findings("store", healthy=False)


def test_models(host):
    Path(".dost.yaml").write_text("judgment: {recall: {encoder: ./absent}}")
    dost("trust")
    assert "no such folder" in findings("models", healthy=False)
    Path(".dost.yaml").unlink()
    host.body["model"] = "own-model"
    host.send()
    assert "`model.window`" in findings("models")


def test_the_summary_model_is_judged_by_its_latest_call(host):
    Path(".dost.yaml").write_text("judgment: {rolling_summary: {model: ollama/small}}")
    dost("trust")
    host.send()
    assert "not yet called" in findings("models")
    journal = host.dost.journal("first")
    journal.save_summary("one", Summary(1, "", time=1))
    assert "gave no summary" in findings("models", healthy=False)
    journal.save_summary("two", Summary(2, "Done.", time=2))
    assert "ollama/small answers" in findings("models")


def test_opencode(install_program, monkeypatch):
    assert findings("opencode") == ""
    install_program("opencode")
    assert "dost install opencode" in findings("opencode")
    dost("install", "opencode")
    assert findings("opencode").startswith("ok")
    monkeypatch.setenv("OPENCODE_EXPERIMENTAL_NATIVE_LLM", "1")
    assert "bypass" in findings("opencode", healthy=False)
    monkeypatch.delenv("OPENCODE_EXPERIMENTAL_NATIVE_LLM")
    config = json.loads(Path("opencode.json").read_text())
    config["plugin"][0][1]["python"] = "moved-python"
    Path("opencode.json").write_text(json.dumps(config))
    assert "needs moved-python" in findings("opencode", healthy=False)


def test_a_host_behind_the_proxy(install_program, monkeypatch):
    install_program("claude")
    with Provider() as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        assert "dost run claude" in findings("claude")
        command = [sys.executable, "-m", "dost_plugin", "serve", "--port", "0", "--upstream", provider.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
            try:
                url = next(word for word in proxy.stdout.readline().split() if word.startswith("http"))
                monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
                assert "`dost serve`, running" in findings("claude")
            finally:
                proxy.terminate()
    assert "nothing answers" in findings("claude", healthy=False)
    monkeypatch.setenv("CLAUDE_CODE_USE_FOUNDRY", "1")
    assert "cannot see its requests" in findings("claude", healthy=False)
