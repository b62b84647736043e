import contextlib

import pytest

from tests.opencode.driver import OpenCode
from tests.support.provider import Provider


@pytest.fixture
def opencode(tmp_path):
    """Makes a project in which the real OpenCode has DOST installed. No request of it may be refused."""
    with Provider() as provider, contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(OpenCode(tmp_path, provider, *args, **options))
    assert provider.rejected == []
