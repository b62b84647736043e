"""The example in docs/adding-a-host.md works when its files are added to a copy of the project."""

import os
import shutil
import subprocess
import sys

import pytest

from dost_plugin.hosts import Host, all_hosts, hosts_with
from tests.support.docs import ROOT, blocks


@pytest.mark.slow
def test_the_example_passes_its_own_tests(tmp_path):
    for folder in ("dost_plugin", "config", "hooks", "tests/support"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / file, tmp_path / file)
    for _, code in blocks("adding-a-host.md", "python"):
        name, _, text = code.partition("\n")
        file = tmp_path / name.removeprefix("# ")
        assert not file.exists()
        file.parent.mkdir(exist_ok=True)
        file.write_text(text, encoding="utf-8")

    # The working folder comes first on Python's path, so the copy is what runs.
    command = [sys.executable, "-m", "pytest", "-q", "tests/test_scout.py", "tests/test_wren.py"]
    env = os.environ | {"PYTHONPATH": str(tmp_path)}  # Hooks and the background process ignore that folder.
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=240)
    assert "4 passed" in done.stdout, done.stdout


def test_a_command_offers_only_the_hosts_that_override_its_method():
    assert {"aider", "claude", "codex", "opencode", "pi"} <= {host.name for host in all_hosts()}
    assert "aider" in hosts_with(Host.wire)
    assert "aider" not in hosts_with(Host.install)
    assert "pi" not in hosts_with(Host.wire)


@pytest.mark.slow
def test_the_command_line_starts_without_the_engine_or_any_framework():
    code = "import sys, dost_plugin.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dost_plugin.hosts.claude" in loaded
    assert not {"pydantic", "aiohttp", "litellm", "dost_plugin.api"} & set(loaded)
