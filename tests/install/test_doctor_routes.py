"""`dost doctor` names the route and each way around it, and connects to the provider before it says ok."""

import json

import pytest

from dost_plugin.hosts.doctor import check_hosts
from dost_plugin.transport.daemon import state
from tests.support.live import dost
from tests.support.network import Authority, TlsProvider


@pytest.fixture(autouse=True)
def project(no_programs, scratch_home, tmp_path, provider, monkeypatch):
    """Both hosts have the test's own provider as their base URL."""
    (tmp_path / ".claude").mkdir()
    use_provider(scratch_home, monkeypatch, provider.url)
    return tmp_path


def use_provider(home, monkeypatch, url):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex" / "config.toml").write_text(f'openai_base_url = "{url}"\n')


def said(host):
    findings = check_hosts(state.folder())
    return "\n".join(f"{one.status}: {one.text}" for one in findings if one.subject == host)


@pytest.mark.parametrize(
    ("host", "variable"), [("claude", "NODE_EXTRA_CA_CERTS"), ("codex", "CODEX_CA_CERTIFICATE")]
)
def test_nothing_is_ok_until_a_tls_connection_succeeds(host, variable, scratch_home, tmp_path, monkeypatch):
    authority = Authority(tmp_path / "certificates")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    with TlsProvider(authority) as server:
        heads = []
        server.RequestHandlerClass.do_HEAD = lambda self: (
            heads.append(str(self.headers)),
            self.send_error(404),
        )
        use_provider(scratch_home, monkeypatch, server.url)
        dost("install", host)
        assert "certificate is not trusted" in said(host) and "ok:" not in said(host)
        monkeypatch.setenv(variable, str(authority.file))
        assert f"ok: DOST can connect to {server.url}" in said(host) and "problem" not in said(host)
    assert heads and "made-up" not in str(heads)


def test_the_mod(project, scratch_home, monkeypatch):
    dost("install", "claude")
    assert said("claude").startswith("ok: Route: the mod") and "--bare" in said("claude")
    assert "problem" not in said("claude")
    (project / ".claude" / "settings.json").write_text('{"disableAllHooks": true}')
    assert "problem: With `disableAllHooks`" in said("claude")
    monkeypatch.setenv("CLAUDE_CODE_TETHER_LIVE", "1")
    assert "problem: With CLAUDE_CODE_TETHER_LIVE" in said("claude")
    (scratch_home / "managed").mkdir()
    managed = {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}
    (scratch_home / "managed" / "managed-settings.json").write_text(json.dumps(managed))
    assert "problem: Requests go around the mod" in said("claude")
    assert "managed-settings.json sets ANTHROPIC_BASE_URL" in said("claude")
    (scratch_home / ".claude/skills/dost/hooks/python.js").write_text('export const PYTHON = "/gone"')
    assert "is gone" in said("claude")


def test_claudes_settings(project, scratch_home, monkeypatch, provider):
    (scratch_home / ".claude.json").write_text('{"oauthAccount": {"organizationType": "claude_team"}}')
    dost("install", "claude")
    assert said("claude").startswith("ok: Route: a base URL") and "problem" not in said("claude")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{provider.url}/new")
    assert "warning: ANTHROPIC_BASE_URL in this shell is not" in said("claude")
    own = json.dumps({"env": {"ANTHROPIC_BASE_URL": provider.url}})
    (project / ".claude" / "settings.local.json").write_text(own)
    assert "settings.local.json sets ANTHROPIC_BASE_URL, which goes around" in said("claude")
    monkeypatch.setenv("CLAUDE_CODE_USE_VERTEX", "1")
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", provider.url)
    assert "problem: ANTHROPIC_VERTEX_BASE_URL there is not DOST's" in said("claude")


def test_codex(scratch_home, monkeypatch, provider):
    dost("install", "codex")
    assert said("codex").startswith("ok: Route: a base URL") and "problem" not in said("codex")
    assert "not trusted yet" in said("codex") and "--oss" in said("codex")
    (scratch_home / ".codex" / "work.config.toml").write_text('openai_base_url = "https://a.example"')
    assert "warning: The profile work" in said("codex")
    monkeypatch.setenv("http_proxy", provider.url)
    assert "network proxy" not in said("codex")
    (scratch_home / ".codex" / ".env").write_text("NO_PROXY=a.example\n")
    assert "problem: Its requests for DOST go to your network proxy" in said("codex")
    file = scratch_home / ".codex" / "config.toml"
    file.write_text('model_provider = "ollama"\n' + file.read_text())
    assert "problem: The provider in use has another base URL" in said("codex")


def test_an_install_of_0_2_0_that_withholds_a_certificate_is_named(installed_by_0_2_0, provider, monkeypatch):
    installed_by_0_2_0("codex-provider", provider.url)
    assert "problem" not in said("codex")
    monkeypatch.setenv("CODEX_CA_CERTIFICATE", "company.pem")
    assert "does not pass on your certificate" in said("codex")
