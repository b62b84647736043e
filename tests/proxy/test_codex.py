"""The real Codex under `dost run`, with a scripted model."""

import pytest

from dost_plugin.hosts import all_hosts
from dost_plugin.transport.sessions import recognise
from tests.proxy.agents import (
    CODEX,
    DOST_RUN,
    chatgpt_login,
    line,
    long_review,
    offline_env,
    read_and_recall,
    saved,
    scripted,
)
from tests.support.hosts import npm_host, run_host
from tests.support.provider import Call

pytestmark = pytest.mark.host
# The model only reads files that the test wrote, and Codex's sandbox cannot start inside most containers.
EXEC = [*DOST_RUN, "codex", "exec", "-s", "danger-full-access"]


@pytest.fixture
def config(scratch_home, provider):
    file = scratch_home / ".codex" / "config.toml"
    file.parent.mkdir()
    file.write_text(
        "mcp_optional_startup_grace_ms = 120000\n"  # a busy machine starts the MCP server slowly
        f'model_provider = "team"\n[model_providers.team]\nname = "team"\n'
        f'base_url = "{provider.url}/v1"\nenv_key = "TEAM_KEY"\n'
    )
    return file


@pytest.fixture
def env(scratch_home, provider, config):
    return offline_env(scratch_home, npm_host(CODEX), provider, TEAM_KEY="made-up")


def read_in_script(number):
    return Call("exec", f'text(await tools.exec_command({{"cmd": "cat rates_{number}.py"}}));')


def read_in_call(number):
    return Call("exec_command", {"cmd": f"cat rates_{number}.py"})


def dost(name, arguments):
    return Call(name, arguments, namespace="mcp__dost")


@pytest.mark.parametrize(
    ("model", "read"), [([], read_in_script), (["-m", "gpt-5.5"], read_in_call)], ids=["default", "gpt-5.5"]
)
def test_a_long_task_folds_compresses_recalls_and_compacts(provider, env, folder, model, read, config):
    (folder / ".dost.yaml").write_text("planner: {max_tokens: 60000}")  # no fold is due yet by price
    provider.script = scripted(long_review(read, dost))
    done = run_host([*EXEC, *model, "Review the rate tables. Never touch legacy.py."], env, folder)
    assert done.stdout.strip() == "The review is finished."
    assert saved(done.stderr) > 10
    assert provider.requests[-1].headers["authorization"] == "Bearer made-up"
    [transcript] = config.parent.glob("sessions/**/*.jsonl")
    assert line(1) in transcript.read_text()

    before = len(provider.requests)
    provider.script = lambda request: "Every table was reviewed."
    run_host(
        [*EXEC, *model, "-c", "model_auto_compact_token_limit=20000", "resume", "--last", "And now?"],
        env,
        folder,
    )
    last, compaction = provider.requests[before - 1 : before + 1]
    assert '"request_kind":"compaction"' in compaction.headers["x-codex-turn-metadata"]
    assert compaction.tokens < last.tokens + 5_000


def test_tools_follow_a_subagent_and_a_new_conversation(provider, env, folder):
    def parent():
        yield None
        yield from read_and_recall(read_in_script, dost, 1)
        yield Call(
            "spawn_agent",
            {"task_name": "second", "message": "Read table 2.", "fork_turns": "none"},
            namespace="collaboration",
        )
        yield Call("wait_agent", {}, namespace="collaboration")
        yield "First done."

    def stranger(number):
        yield None
        yield from read_and_recall(read_in_script, dost, number)
        request = yield dost("recall", {"query": "rate_1_77"})
        assert line(1) not in request.results[-1].text
        finished.append(number)
        yield "Done."

    waiting, threads, finished = [scripted(steps) for steps in (parent(), stranger(2), stranger(3))], {}, []

    def script(request):
        thread = request.headers["thread-id"]
        if thread not in threads:
            threads[thread] = waiting.pop(0)
        return threads[thread](request)

    provider.script = script
    assert run_host([*EXEC, "Check tables 1 and 2."], env, folder).stdout.strip() == "First done."
    run_host([*EXEC, "Check table 3."], env, folder)
    assert finished == [2, 3]
    by_thread = {request.headers["thread-id"]: request for request in provider.requests}
    assert [recognise(request.headers, {}, hosts=all_hosts()).subagent for request in by_thread.values()] == [
        False,
        True,
        False,
    ]


def test_a_subscription_and_a_base_url_among_the_arguments_are_kept(provider, env, folder, config):
    token, login = chatgpt_login()
    (config.parent / "auth.json").write_text(login)
    config.write_text(f'chatgpt_base_url = "{provider.url}"\n')
    env["OPENAI_API_KEY"] = "made-up-key-that-would-be-billed"
    done = run_host([*EXEC, "-c", f"openai_base_url={provider.url}/team", "Hello"], env, folder)
    [request] = provider.requests
    assert request.path == "/team/responses"
    assert request.headers["authorization"] == f"Bearer {token}"
    assert request.headers["chatgpt-account-id"] == "made-up-account"
    assert "1 request" in done.stderr
    assert (config.parent / "auth.json").read_text() == login
