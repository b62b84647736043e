import pytest

from dost_plugin.settings.paths import HOOKS
from tests.support.hosts import pypi_host


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")


@pytest.fixture(scope="session")
def installed():
    """The commands of an environment with the pinned LiteLLM proxy, mini-swe-agent and this checkout."""
    return pypi_host("litellm[proxy]==1.108.22", "mini-swe-agent==2.4.6", "-e", f"{HOOKS.parent}[redis]")
