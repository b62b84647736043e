import pytest

from tests.frameworks.agents import NO_TELEMETRY
from tests.support.provider import Provider


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
    assert provider.rejected == []
