"""After `dost install`, the hosts' own commands, with a scripted model."""

import json
import re
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from dost_plugin import Dost
from dost_plugin.core.tokens import count_tokens
from dost_plugin.transport.daemon import client, state
from tests.install.real import Claude, ClaudeWithoutMods, Codex, crash
from tests.proxy.agents import DOST_RUN, chatgpt_login, line, long_review, project, scripted
from tests.proxy.serving import source
from tests.support.clouds import NO_METADATA, SECRETS, Cloud
from tests.support.docs import blocks
from tests.support.hosts import run_host
from tests.support.provider import in_order
from tests.support.provider.cache import Cache

pytestmark = [pytest.mark.host, pytest.mark.isolated]
every_route = pytest.mark.parametrize("kind", [Claude, ClaudeWithoutMods, Codex])


@every_route
def test_install_fold_recall_crash_resume_and_uninstall(kind, scratch_home, provider, folder):
    host = kind(scratch_home, provider)
    (folder / ".dost.yaml").write_text("planner: {max_tokens: 55000}\n")
    host.ask(folder, "Hello")  # the host makes its own first edits to its files
    before = host.config.read_bytes()
    host.dost("install", host.name)

    review, killed = scripted(long_review(host.read(folder), host.call)), []

    def script(request):
        if len(provider.requests) == 20:
            killed.append(crash())  # while the host waits for this reply
            return "lost"
        return review(request)

    provider.script = script
    assert host.ask(folder, "Review the rate tables. Never touch legacy.py.") == "The review is finished."
    last = provider.requests[-1]
    assert last.path.startswith("/team/") and last.headers["authorization"] == "Bearer made-up"
    assert client.hello()["pid"] not in killed
    records = Dost(project=folder).journal(last.headers[host.session_header]).records()
    assert sum(bool(record.rewrite) for record in records) >= 3
    assert {(record.host, record.figures.window) for record in records} == {
        (host.name, 258_400 if kind is Codex else 1_000_000)
    }

    def resumed():
        yield None
        request = provider.requests[-1]
        assert line(1) not in request.text and "the port is 8443" in request.text
        request = yield host.call("recall", {"query": "rate_1_77"})
        assert line(1) in request.results[-1].text
        yield "Still here."

    host.dost("pin", "the port is 8443", cwd=folder)
    crash()
    provider.script = scripted(resumed())
    assert host.resume(folder, "And table 1?") == "Still here."

    host.dost("uninstall", host.name)
    assert host.config.read_bytes() == before
    assert not list(host.config.parent.glob("**/dost*"))
    provider.script = lambda request: "Direct."
    assert host.resume(folder, "And now?") == "Direct."
    assert line(1) in provider.requests[-1].text


@pytest.mark.parametrize(
    ("kind", "sample"),
    [(Claude, "claude-mod"), (ClaudeWithoutMods, "claude-gateway"), (Codex, "codex-provider")],
)
def test_what_0_2_0_installed_works_after_the_upgrade(
    kind, sample, scratch_home, provider, folder, installed_by_0_2_0
):
    host = kind(scratch_home, provider)
    installed_by_0_2_0(sample, f"{provider.url}/team")
    provider.script = in_order(host.read(folder)(1), host.call("recall", {"query": "rate_1_77"}))
    assert host.ask(folder, "Check table 1.") == "Done."
    assert line(1) in provider.requests[-1].results[-1].text
    assert "sent" in host.dost("status", cwd=folder)

    # That start has recorded the place, so an uninstall from elsewhere finds it.
    host.env |= dict.fromkeys(("CODEX_HOME", "CLAUDE_CONFIG_DIR"), str(folder))
    assert f"removed from {host.config.parent}" in host.dost("uninstall", host.name)


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_two_projects_and_two_sessions_at_once_and_nothing_crosses(kind, scratch_home, provider, tmp_path):
    host = kind(scratch_home, provider)
    host.dost("install", host.name)
    plain, extended = project(tmp_path / "plain"), project(tmp_path / "extended")
    (plain / ".dost.yaml").write_text("model: {window: 150000}\n")
    (extended / ".dost.yaml").write_text("model: {window: 170000}\nplugins: [./tickets.py]\n")
    (extended / "tickets.py").write_text(
        next(text for _, text in blocks("writing-a-strategy.md", "python") if "lookup_ticket" in text)
    )
    host.dost("trust", cwd=extended)
    if kind is Claude:
        (extended / ".claude").mkdir()
        own = {"env": {"ANTHROPIC_BASE_URL": f"{provider.url}/other"}}
        (extended / ".claude" / "settings.json").write_text(json.dumps(own))
    folders, together, sessions = [plain, plain, extended], threading.Barrier(3, timeout=200), {}

    def model(number):
        yield None
        together.wait()
        request = yield host.read(folders[number])(number)
        together.wait()
        request = yield host.call("recall", {"query": "rate_0_77 rate_1_77 rate_2_77"})
        assert [line(other) in request.text for other in range(3)] == [other == number for other in range(3)]
        assert line(number) in request.results[-1].text
        assert ("lookup_ticket" in json.dumps(request.body)) == (folders[number] is extended)
        if folders[number] is extended:
            request = yield host.call("lookup_ticket", {"id": "7"})
            assert "Ticket 7 is open." in request.results[-1].text
        assert request.path.startswith("/other/" if kind is Claude and number == 2 else "/team/")
        sessions[number] = request.headers[host.session_header]
        yield "Done."

    models = [scripted(model(number)) for number in range(3)]
    provider.script = lambda request: models[int(re.search(r"Check table (\d)", request.text)[1])](request)
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda number: host.ask(folders[number], f"Check table {number}."), range(3))
        assert list(answers) == ["Done."] * 3
    journals = [Dost().journal(sessions[number]) for number in range(3)]
    assert [journal.project() for journal in journals] == list(map(str, folders))
    assert [journal.record().figures.window for journal in journals] == [150_000, 150_000, 170_000]


@every_route
def test_when_dost_is_gone_the_host_works_or_says_what_mends_it(kind, scratch_home, provider, folder):
    host = kind(scratch_home, provider)
    host.dost("install", host.name)
    client.stop()
    for file in [*host.config.parent.glob("**/dost.sh"), *host.config.parent.glob("**/python.js")]:
        file.write_text(file.read_text().replace(sys.executable, "/gone/python"))
    if kind is not Claude:
        command = host.command("Hello")
        done = subprocess.run(
            command, env=host.env, cwd=folder, input="", capture_output=True, text=True, timeout=240
        )
        subprocess.run(
            re.search(r"take it out with: (.*? remove)", done.stdout + done.stderr)[1], shell=True, check=True
        )
    assert host.ask(folder, "Hello") == "Done."


@every_route
def test_dost_run_still_works_beside_an_installation(kind, scratch_home, provider, folder):
    host = kind(scratch_home, provider)
    host.dost("install", host.name)
    provider.script = in_order(host.read(folder)(1), host.call("recall", {"query": "rate_1_77"}))
    assert "in 3 requests" in run_host([*DOST_RUN, *host.command("Check table 1.")], host.env, folder).stderr
    assert line(1) in provider.requests[-1].results[-1].text
    assert json.dumps(provider.requests[0].body).count('recall", "') <= 1


def test_under_managed_settings_the_mod_steps_aside_and_the_next_install_serves(
    scratch_home, provider, folder
):
    host, managed = (
        Claude(scratch_home, provider),
        ("--managed-settings", '{"permissions": {"deny": ["WebFetch"]}}'),
    )
    host.dost("install", "claude")
    assert host.ask(folder, "Hello", *managed) == "Done."
    assert "no session here" in host.dost("status", cwd=folder)
    assert "did not let the mod set the base URL" in host.dost("install", "claude")
    host.ask(folder, "Hello", *managed)
    assert "sent" in host.dost("status", cwd=folder)


def test_codex_on_a_subscription_and_after_it_has_rewritten_its_config(scratch_home, provider, folder):
    host, (token, login) = Codex(scratch_home, provider), chatgpt_login()
    (host.config.parent / "auth.json").write_text(login)
    own = {"chatgpt_base_url": provider.url, "openai_base_url": f"{provider.url}/team"}
    host.config.write_text("".join(f'{name} = "{url}"\n' for name, url in own.items()))
    host.dost("install", "codex")
    host.ask(folder, "Hello")
    assert provider.requests[-1].headers["authorization"] == f"Bearer {token}"
    assert "sent" in host.dost("status", cwd=folder)
    run_host(["codex", "mcp", "add", "office", "--", "office"], host.env, folder)
    host.dost("uninstall", "codex")
    config = tomllib.loads(host.config.read_text())
    assert own.items() <= config.items() and list(config["mcp_servers"]) == ["office"]
    assert "dost.sh" not in host.config.read_text()


def test_bedrock_is_signed_again_with_a_key_that_reaches_no_file(scratch_home, provider, folder):
    host = Claude(scratch_home, provider)
    host.dost("install", "claude")
    host.dost("daemon", "start")  # it has none of the session's variables
    provider.script = in_order(host.read(folder)(1), host.call("recall", {"query": "rate_1_77"}))
    with Cloud(provider) as cloud:
        keys = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": SECRETS["AKIAMADEUP"]}
        bedrock = {
            "CLAUDE_CODE_USE_BEDROCK": "1",
            "AWS_REGION": "eu-west-1",
            "ANTHROPIC_BEDROCK_BASE_URL": cloud.url,
        }
        del host.env["ANTHROPIC_AUTH_TOKEN"]
        host.ask(folder, "Check table 1.", **keys, **bedrock, **NO_METADATA)
    assert cloud.callers == {"AKIAMADEUP"}
    assert line(1) in provider.requests[-1].results[-1].text
    stored = b"".join(file.read_bytes() for file in state.folder().glob("**/*") if file.is_file())
    assert (
        b"bedrock" in stored and b"AKIAMADEUP" not in stored and SECRETS["AKIAMADEUP"].encode() not in stored
    )


def test_eighteen_large_reads_at_the_one_hour_tariff_cost_at_most_4_percent_more(
    scratch_home, provider, folder
):
    host = Claude(scratch_home, provider)
    for number in range(18):
        (folder / f"rates_{number}.py").write_text(source(number, 400))

    def bill(**env):
        provider.requests, provider.cache = [], Cache()
        provider.script = in_order(*map(host.read(folder), range(18)))
        host.ask(folder, "Review the rate tables.", ENABLE_PROMPT_CACHING_1H="1", **env)
        assert len(provider.requests) == 19
        assert '"ttl": "1h"' in json.dumps(provider.requests[-1].body)
        return sum(request.cache.cost(read=0.05) for request in provider.requests)

    without = bill()
    assert all(7_500 < count_tokens(result.text) < 8_500 for result in provider.requests[-1].results)
    host.dost("install", "claude")
    with_dost = bill()
    assert json.loads(host.dost("status", "--json", cwd=folder))["window"] == 1_000_000
    print(f"{with_dost / without:.3f} of the bill without DOST")
    assert with_dost <= 1.04 * without


@pytest.mark.parametrize("kind", [Claude, Codex])
def test_dost_disabled_switches_one_run_off(kind, scratch_home, provider, folder):
    host, env = kind(scratch_home, provider), {"DOST_DISABLED": "1"}
    host.dost("install", host.name)
    if kind is Claude:  # as if another Claude Code had started this one
        host.dost("daemon", "start")
        env["ANTHROPIC_BASE_URL"] = state.Destination("claude", provider.url, str(folder)).url()
        host.config.unlink()
    assert host.ask(folder, "Hello", **env) == "Done."
    assert "mcp__dost" not in json.dumps(provider.requests[-1].body)
    assert "no session here" in host.dost("status", cwd=folder)
