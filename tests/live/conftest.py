import os

import pytest

from tests.support.live import ScriptedAgent


@pytest.fixture
def host(tmp_path, monkeypatch):
    """An agent at work in the current folder, on a machine with no host program and no provider set."""
    for name in [
        name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE_", "OPEN", "DEEPSEEK_"))
    ]:
        monkeypatch.delenv(name)
    for folder in ("bin", "project/.git"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "project")
    return ScriptedAgent()
