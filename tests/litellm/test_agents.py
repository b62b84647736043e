"""Whole agents, each in its own process, on a task that outgrows the scripted model's window."""

import json
import re
import sys

import pytest

from dost_plugin.settings.paths import HOOKS
from tests.support.hosts import host_env, run_host
from tests.support.provider import Call, Provider, Rules, in_order

FILES, WINDOW = 24, 16_000
SUMMARY = "The first two files hold only constants."
RECALL = Call("recall", {"query": "part0_limit_77"})


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / ".dost.yaml").write_text(f"model:\n  window: {WINDOW}\n")
    for n in range(FILES):
        lines = (f"part{n}_limit_{line} = {line * 7919 % 1000}\n" for line in range(160))
        (project / f"part{n}.py").write_text("".join(lines))
    assert sum(file.stat().st_size for file in project.iterdir()) / 4 > 1.3 * WINDOW
    return project


def compress(request):
    first, second = (re.search(r"\[(m\d+)\]\s*\Z", result.text)[1] for result in request.results[:2])
    return Call("compress", {"from": first, "to": second, "summary": SUMMARY})


def task(read, finish):
    reads = [read(f"part{n}.py") for n in range(FILES)]
    return in_order(*reads[:3], compress, *reads[3:], RECALL, finish)


def check_task(provider):
    assert provider.rejected == []
    assert len(provider.requests) == FILES + 3
    assert "part0_limit_77" not in provider.requests[4].text
    assert SUMMARY in provider.requests[4].text
    assert "part0_limit_77 = 763" in provider.requests[-1].last.text
    assert "Find the limits" in provider.requests[-1].text


@pytest.mark.slow
def test_the_example_agent(project, tmp_path):
    script = task(lambda name: Call("read", {"path": name}), "It is 763.")
    with Provider(script, Rules(window=WINDOW)) as provider:
        env = host_env(tmp_path, OPENAI_API_KEY="sk-made-up", OPENAI_BASE_URL=f"{provider.url}/v1")
        command = [
            sys.executable,
            HOOKS.parent / "examples" / "agent.py",
            "openai/gpt-4o",
            "Find the limits.",
        ]
        done = run_host(command, env, project)
    check_task(provider)
    assert done.stdout == "It is 763.\n"


@pytest.mark.host
@pytest.mark.parametrize("model", ["openai/gpt-4o", "anthropic/claude-sonnet-4-6"])
def test_mini_swe_agent(installed, project, tmp_path, model):
    submit = Call("bash", {"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
    script = task(lambda name: Call("bash", {"command": f"cat {name}"}), submit)
    saved = tmp_path / "trajectory.json"
    with Provider(script, Rules(window=WINDOW)) as provider:
        env = host_env(tmp_path, installed, MSWEA_CONFIGURED="true")
        env |= {"OPENAI_API_KEY": "sk-made-up", "OPENAI_BASE_URL": f"{provider.url}/v1"}
        env |= {"ANTHROPIC_API_KEY": "sk-made-up", "ANTHROPIC_API_BASE": provider.url}
        command = [installed / "mini", "-c", "mini.yaml", "-c", HOOKS / "mini-swe-agent" / "dost.yaml"]
        command += ["-m", model, "-y", "--exit-immediately", "-t", "Find the limits.", "-o", saved]
        run_host([*command, "-c", "model.model_kwargs.max_tokens=2000"], env, project)
    check_task(provider)
    trajectory = json.loads(saved.read_text())
    assert trajectory["info"]["exit_status"] == "Submitted"
    assert sum("_limit_159 = " in str(message["content"]) for message in trajectory["messages"]) == FILES
    assert not re.search(r"\[DOST|\[m\d+\]|\"(compress|recall)\"", saved.read_text())
