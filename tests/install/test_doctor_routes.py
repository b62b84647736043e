"""`dost doctor` names the route, and each way around it."""

import json

import pytest

from dost_plugin.hosts.checks import check_hosts
from dost_plugin.transport.daemon import state
from tests.support.live import dost


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    (tmp_path / ".claude").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dost_plugin.hosts.claude.policy.is_too_old", lambda: False)
    monkeypatch.setattr(
        "dost_plugin.transport.daemon.client.ensure", lambda: state.write("address", {"key": "k", "port": 0})
    )
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path


def said(host):
    return "\n".join(
        f"{one.status}: {one.text}" for one in check_hosts(state.folder()) if one.subject == host
    )


def test_the_mod(project, scratch_home, monkeypatch):
    dost("install", "claude")
    assert said("claude").startswith("ok: Route: the mod") and "--bare" in said("claude")
    assert "problem" not in said("claude")
    (project / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    assert "problem: With `disableAllHooks`" in said("claude")
    monkeypatch.setenv("CLAUDE_CODE_TETHER_LIVE", "1")
    assert "problem: With CLAUDE_CODE_TETHER_LIVE" in said("claude")
    (scratch_home / ".claude" / "remote-settings.json").write_text(
        '{"env": {"ANTHROPIC_BASE_URL": "https://a.example"}}'
    )
    assert "problem: Requests go around the mod" in said("claude")
    assert "remote-settings.json sets ANTHROPIC_BASE_URL" in said("claude")
    (scratch_home / ".claude/skills/dost/hooks/python.js").write_text('export const PYTHON = "/gone"')
    assert "is gone" in said("claude")


def test_claudes_settings(project, scratch_home, monkeypatch):
    (scratch_home / ".claude.json").write_text('{"oauthAccount": {"organizationType": "claude_team"}}')
    dost("install", "claude")
    assert said("claude").startswith("ok: Route: a base URL") and "problem" not in said("claude")
    own = json.dumps({"env": {"ANTHROPIC_BASE_URL": "https://a.example"}})
    (project / ".claude" / "settings.local.json").write_text(own)
    assert "settings.local.json sets ANTHROPIC_BASE_URL, which goes around" in said("claude")
    monkeypatch.setenv("CLAUDE_CODE_USE_VERTEX", "1")
    assert "problem: ANTHROPIC_VERTEX_BASE_URL there is not DOST's" in said("claude")


def test_codex(scratch_home, monkeypatch):
    dost("install", "codex")
    assert said("codex").startswith("ok: Route: a base URL") and "problem" not in said("codex")
    assert "not trusted yet" in said("codex") and "--oss" in said("codex")
    (scratch_home / ".codex" / "work.config.toml").write_text('openai_base_url = "https://a.example"')
    assert "warning: The profile work" in said("codex")
    monkeypatch.setenv("http_proxy", "http://proxy.example")
    monkeypatch.setenv("no_proxy", "a.example")
    assert "problem: Its requests for DOST go to your network proxy" in said("codex")
    file = scratch_home / ".codex" / "config.toml"
    file.write_text('model_provider = "ollama"\n' + file.read_text())
    assert "problem: The provider in use has another base URL" in said("codex")
