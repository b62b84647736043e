import pytest

from tests.proxy.agents import project
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
    assert not provider.rejected


@pytest.fixture
def folder(tmp_path):
    return project(tmp_path / "project")
