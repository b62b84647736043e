"""An organisation's policy and a workspace's routing, with no host running."""

import asyncio
import json
import secrets

import pytest
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import host_named, upstream_at
from dost_plugin.hosts.claude import policy
from tests.support.live import dost

pytestmark = pytest.mark.usefixtures("no_programs")

SESSION = {"x-claude-code-session-id": "one"}
TEAM_LOGIN = {".claude.json": {"oauthAccount": {"organizationType": "claude_team"}}}
SAVED_POLICY = {".claude/remote-settings.json": {"permissions": {"deny": ["WebFetch"]}}}
USUAL_LIMITS = {"restrictions": {"allow_remote_control": {"allowed": False}, "enforce_a": {"allowed": False}}}


def save(home, files):
    for name, content in files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("files", "attaches"),
    [
        (TEAM_LOGIN, False),
        (SAVED_POLICY, False),
        (
            SAVED_POLICY
            | {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}}},
            False,
        ),
        ({".claude/policy-limits.json": {"restrictions": {"allow_web_fetch": {"allowed": False}}}}, False),
        ({".claude/policy-limits.json": {"compliance_taints": ["hipaa"]}}, False),
        (TEAM_LOGIN | {".claude/settings.json": {"env": {policy.ADMIN_SWITCH: "1"}}}, False),
        (TEAM_LOGIN | {"managed/managed-settings.json": {"model": "opus"}}, False),
        (TEAM_LOGIN | {"managed/managed-settings.json": {"env": {policy.ADMIN_SWITCH: "1"}}}, True),
        ({".claude/remote-settings.json": {}, ".claude/policy-limits.json": USUAL_LIMITS}, True),
        (SAVED_POLICY | {".claude.json": {"oauthAccount": {"organizationType": "claude_max"}}}, True),
        # With these, Claude Code fetches no policy even without DOST.
        (
            TEAM_LOGIN | {".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://team.example"}}},
            True,
        ),
        (TEAM_LOGIN | {".claude/settings.json": {"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}}, True),
    ],
)
def test_dost_attaches_only_where_it_switches_no_policy_off(scratch_home, files, attaches):
    save(scratch_home, files)
    said = dost("install", "claude", fails=not attaches)
    assert ("An administrator can" not in said) == attaches
    assert (scratch_home / ".claude/skills/dost").exists() == attaches


def send(host, base_url, path, headers, answers):
    """Return where the proxy would send a request, its headers, and the URLs that it asked first."""
    headers = CIMultiDict(headers)
    asked = []

    async def get(url, headers):
        asked.append(str(url))
        status, body = answers.get(url.name, (404, {}))
        return status, json.dumps(body).encode()

    upstream = host_named(host).upstream(base_url, "", {}) if host else upstream_at(base_url)
    url = asyncio.run(upstream.prepare(upstream.locate(URL(path), headers), headers, get))
    return str(url), headers, asked


def test_anthropic_is_asked_for_a_policy_once_in_each_session():
    headers = {"x-api-key": secrets.token_hex(), "x-claude-code-session-id": "one"}
    assert len(send("claude", "", "/v1/messages", headers, {})[2]) == 2
    assert not send("claude", "", "/v1/messages", headers, {})[2]
    headers["x-claude-code-session-id"] = "two"
    with pytest.raises(DostError, match="manages Claude Code"):
        send("claude", "", "/v1/messages", headers, {"settings": (200, {"settings": {"model": "opus"}})})


def test_neither_a_gateway_nor_a_personal_subscription_is_asked_for_a_policy(scratch_home):
    assert not send("claude", "https://team.example", "/v1/messages", {"x-api-key": "made-up"} | SESSION, {})[
        2
    ]
    save(scratch_home, {".claude.json": {"oauthAccount": {"organizationType": "claude_pro"}}})
    subscribed = {"authorization": "Bearer made-up", "anthropic-beta": "oauth-2025-04-20"}
    assert not send("claude", "", "/v1/messages", subscribed | SESSION, {})[2]


def test_dost_serve_keeps_the_protections_too(scratch_home):
    save(scratch_home, SAVED_POLICY)
    with pytest.raises(DostError, match="manages Claude Code"):
        send(None, "https://api.anthropic.com", "/v1/messages", SESSION, {})
    assert not send(None, "https://api.anthropic.com", "/v1/messages", {"x-api-key": "of a script"}, {})[2]
    answers = {"check": workspace("https://us.chatgpt.com", "us")}
    sent = send(
        None, "https://chatgpt.com/backend-api/codex", "/responses", {"ChatGPT-Account-ID": "mine"}, answers
    )
    assert sent[0] == "https://us.chatgpt.com/backend-api/codex/responses"


def send_to_chatgpt(answer, base_url=""):
    headers = {"Authorization": f"Bearer {secrets.token_hex()}", "ChatGPT-Account-ID": "mine"}
    return send("codex", base_url, "/responses?a=%20", headers, {"check": answer})


def workspace(origin, routing):
    mine = {"id": "mine", "workspace_backend_origin": origin, "account_routing_override": routing}
    return 200, {
        "accounts": [mine | {"id": "other", "workspace_backend_origin": "https://other.example"}, mine]
    }


@pytest.mark.parametrize(
    ("base_url", "answer", "origin", "routing"),
    [
        ("", workspace("NO_CONSTRAINT", "NO_CONSTRAINT"), "https://chatgpt.com", None),
        ("", workspace("NO_CONSTRAINT", "us_cr"), "https://chatgpt.com", "us_cr"),
        ("", workspace("https://us.chatgpt.com", "us"), "https://us.chatgpt.com", "us"),
        ("https://chatgpt.com", workspace("https://us.chatgpt.com", "us"), "https://us.chatgpt.com", "us"),
        ("https://us.chatgpt.com", workspace("https://us.chatgpt.com", "us"), "https://us.chatgpt.com", "us"),
        ("https://team.example", (500, {}), "https://team.example", None),
    ],
)
def test_codexs_requests_go_where_codex_would_send_them(base_url, answer, origin, routing):
    url, headers, _ = send_to_chatgpt(answer, base_url and f"{base_url}/backend-api/codex")
    assert url == f"{origin}/backend-api/codex/responses?a=%20"
    assert headers.get("x-openai-account-routing-override") == routing


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ((401, {}), 401),
        ((404, {}), 503),
        ((200, {"accounts": []}), 503),
        ((200, []), 503),
        (workspace(None, "us"), 503),
        (workspace("http://us.chatgpt.com", "us"), 503),
        (workspace("https://us.chatgpt.com", "us\r\nx: y"), 503),
    ],
)
def test_nothing_is_sent_while_the_region_is_unknown(answer, status):
    with pytest.raises(web.HTTPException) as refused:
        send_to_chatgpt(answer)
    assert refused.value.status == status


def test_the_backend_that_an_administrator_requires_is_the_one_asked(scratch_home):
    (scratch_home / "requirements.toml").write_text('chatgpt_base_url = "https://gov.example/backend-api/"')
    url, _, asked = send_to_chatgpt(workspace("NO_CONSTRAINT", "us"))
    assert asked == ["https://gov.example/backend-api/wham/accounts/check"]
    assert url.startswith("https://gov.example/backend-api/codex/")
    with pytest.raises(DostError, match="administrator requires"):
        send_to_chatgpt(workspace("https://us.chatgpt.com", "us"))
