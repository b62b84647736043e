"""The namespace that keeps real hosts away from every server but a test's own."""

import socket

import pytest


@pytest.mark.isolated
def test_an_isolated_test_has_no_interface_but_loopback(provider):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    socket.create_connection(("127.0.0.1", provider.server_port)).close()
