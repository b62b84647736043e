"""A real host runs one scripted session without DOST and with it.

The provider simulates the cache, and its two bills are the truth. Replay sees only the first run's
transcript, and stats only the second run's store.
"""

import json

import pytest

from tests.proxy.agents import CLAUDE_CODE, CODEX, DOST_RUN, QUIET_CLAUDE, offline_env, project
from tests.support.hosts import npm_host, run_host
from tests.support.provider import Call, Provider, Reply, in_order

pytestmark = pytest.mark.host
DOST = DOST_RUN[:-1]
READS = [*(f"rates_{number}.py" for number in range(20)), *(f"note_{number}.txt" for number in range(30))]


def claude(home, provider, folder):
    login = {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "made-up"}
    env = offline_env(
        home, npm_host(CLAUDE_CODE), provider, **login, **QUIET_CLAUDE, ENABLE_PROMPT_CACHING_1H="1"
    )
    reads = [Call("Read", {"file_path": str(folder / name)}) for name in READS]
    return ["claude", "--model", "claude-sonnet-4-6", "-p"], env, reads


def codex(home, provider, folder):
    (home / ".codex").mkdir(parents=True)
    (home / ".codex" / "config.toml").write_text(
        'mcp_optional_startup_grace_ms = 120000\nmodel = "gpt-5.5"\nmodel_provider = "t"\n'
        f'[model_providers.t]\nname = "t"\nbase_url = "{provider.url}/v1"\nenv_key = "KEY"\n'
    )
    env = offline_env(home, npm_host(CODEX), provider, KEY="made-up")
    reads = [Call("exec_command", {"cmd": f"cat {name}"}) for name in READS]
    # The model only reads files that the test wrote, and Codex's sandbox cannot start in most containers.
    return ["codex", "exec", "-s", "danger-full-access"], env, reads


def run(host, home, folder, launcher):
    """The provider's input bill, and the host's environment."""
    with Provider() as provider:
        command, env, reads = host(home, provider, folder)
        steps = (Reply(f"File {number} is next.", [read]) for number, read in enumerate(reads))
        provider.script = in_order(*steps, "The review is finished.")
        run_host([*launcher, *command, "Review the rate tables."], env, folder, timeout=480)
    assert len(provider.requests) == len(READS) + 1
    return sum(request.cache.cost() for request in provider.requests), env


@pytest.mark.parametrize(("host", "limit"), [(claude, "50k"), (codex, "35k")], ids=["claude", "codex"])
def test_replay_and_stats_come_within_five_points_of_the_true_saving(host, limit, tmp_path):
    folder = project(tmp_path / "project")
    for name in READS[20:]:
        (folder / name).write_text(f"{name} has nothing to add.\n")
    (folder / ".dost.yaml").write_text(f"planner: {{max_tokens: {limit}}}")  # so that a short session folds
    without, plain = run(host, tmp_path / "without", folder, [])
    with_dost, pruned = run(host, tmp_path / "with", folder, DOST_RUN)
    replayed = json.loads(
        run_host([*DOST, "replay", "--from", host.__name__, "--json"], plain, folder).stdout
    )
    live = json.loads(run_host([*DOST, "stats", "--json"], pruned, folder).stdout)["estimated"]["total"]

    true = 1 - with_dost / without
    estimates = replayed["share_of_bill_saved"], live["share_of_bill_saved"]
    print("true {:.1%}, replay {:.1%}, stats {:.1%}".format(true, *estimates))
    assert live["rewrites"] and live["tokens_saved"] > 0.15 * live["tokens_without"], "DOST did too little"
    assert replayed["bill_without"] == pytest.approx(without, rel=0.001)
    assert estimates == pytest.approx((true, true), abs=0.05)
