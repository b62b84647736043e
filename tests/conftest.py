import os
from contextlib import nullcontext

import pytest

from dost_plugin.transport.daemon import client
from dost_plugin.transport.proxy.network import check_connection, is_loopback
from tests.support.network import only_loopback


@pytest.fixture(autouse=True)
def network(request, monkeypatch):
    """A test that is marked `isolated` can reach nothing but the servers that it starts.

    In any test, `dost doctor` may connect only to loopback.
    """

    def check_only_loopback(url, *arguments):
        assert is_loopback(url), f"dost doctor would connect to {url}"
        check_connection(url, *arguments)

    monkeypatch.setattr("dost_plugin.hosts.checks.check_connection", check_only_loopback)
    with only_loopback() if request.node.get_closest_marker("isolated") else nullcontext():
        yield


@pytest.fixture(autouse=True)
def scratch_home(network, tmp_path_factory, monkeypatch):
    """No test sees the settings, the store or the agent logs of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("XDG_", "DOST_"))]:
        monkeypatch.delenv(name)
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_SESSION_ID", "CODEX_HOME", "CODEX_THREAD_ID"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("DOST_HOME", str(home / "dost"))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setattr("dost_plugin.hosts.claude.policy._MANAGED", home / "managed")
    yield home
    if (home / "dost" / "daemon").exists():  # the background process is detached, and would outlive the test
        monkeypatch.setenv("DOST_HOME", str(home / "dost"))
        client.stop()


@pytest.fixture(autouse=True)
def no_models(request, monkeypatch):
    """Search uses keywords alone, and nothing is downloaded, unless a test is marked `encoders`."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # for child processes
    if not request.node.get_closest_marker("encoders"):
        for method in ("get", "wait"):
            monkeypatch.setattr(f"dost_plugin.retrieval.encoders.Encoders.{method}", lambda self, name: None)
