import json
import os
import socket
import sys
from pathlib import Path

import pytest

from dost_plugin.settings import paths
from dost_plugin.transport.daemon import state
from tests.install.real import end_detached
from tests.proxy.conftest import folder, provider  # noqa: F401 - fixtures

TEAM = "https://team.example/v1?a=1&b=2"


@pytest.fixture(autouse=True)
def no_host_of_the_users(scratch_home, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC", "CLAUDE_CODE_USE", "AWS_", "SSL_CERT")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setattr("dost_plugin.hosts.codex.config._SYSTEM_CONFIG", scratch_home / "absent.toml")
    yield
    end_detached(scratch_home)


@pytest.fixture
def no_programs(monkeypatch, tmp_path):
    """Installs work on files alone: neither a host nor the background process runs."""

    def pretend_to_start():
        state.write("address", {"key": "made-up", "port": 1} | state.read("address"))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dost_plugin.hosts.claude.policy.is_too_old", lambda: False)
    monkeypatch.setattr("dost_plugin.transport.daemon.client.ensure", pretend_to_start)


@pytest.fixture
def installed_by_0_2_0(scratch_home):
    """Lay out the files that a real `dost install` of 0.2.0 wrote. Returns the user's files from before it.

    The samples have names such as @HOME@ in place of paths and ports, as if DOST had been upgraded in place.
    """

    def lay_out(sample, upstream=TEAM):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        values = {"HOME": scratch_home, "PYTHON": sys.executable, "PACKAGE": paths.HOOKS.parent}
        text = (Path(__file__).with_name("written_by_0.2.0") / f"{sample}.json").read_text()
        for name, value in (values | {"PORT": port, "UPSTREAM": upstream}).items():
            text = text.replace(f"@{name}@", str(value))
        files = json.loads(text)
        for name, content in files["after"].items():
            if "/entrances/" in name:  # its name is a signature of the upstream, which has just changed
                key = json.loads(files["after"]["dost/daemon/address"])["key"]
                token = state.sign(key, "entrance", *json.loads(content).values())
                text = text.replace(Path(name).name, token)
        files = json.loads(text)
        for name, content in files["after"].items():
            (scratch_home / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (scratch_home / name).write_bytes(content.encode())
        return files["before"]

    return lay_out
