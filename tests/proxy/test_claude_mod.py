"""The mod's helper process and its check before each request, in the real Claude Code."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from dost_plugin.transport.daemon import client, state
from tests.install.real import Claude
from tests.support.network import NetworkProxy

pytestmark = [pytest.mark.host, pytest.mark.isolated]


@pytest.fixture
def host(scratch_home, provider):
    host = Claude(scratch_home, provider)
    host.dost("install", "claude")
    return host


def helpers():
    started = psutil.Process().children(recursive=True)
    return [
        one for one in started if one.status() != "zombie" and "dost_plugin.hosts.claude.mod" in one.cmdline()
    ]


def test_one_helper_serves_a_session_and_is_replaced_if_it_dies(host, provider, folder):
    seen = []

    def model(request):
        [helper] = helpers()
        seen.append(helper.pid)
        if len(seen) == 3:
            helper.kill()
        return host.read(folder)(len(seen)) if len(seen) < 6 else "Done."

    provider.script = model
    assert host.ask(folder, "Review the rate tables.") == "Done."
    assert [len(set(pids)) for pids in (seen[:3], seen[3:], seen)] == [1, 1, 2]
    assert all("x-dost-pruned" in request.headers for request in provider.requests)


def test_a_program_that_takes_the_port_in_mid_turn_gets_no_request(host, provider, folder):
    heard = []

    class OtherProgram(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            heard.append(self.path)
            self.send_error(404)

    with ExitStack() as stack:

        def model(request):
            if len(provider.requests) > 1:
                return "Done."
            client.stop()
            other = stack.enter_context(
                HTTPServer(("127.0.0.1", state.read("address")["port"]), OtherProgram)
            )
            threading.Thread(target=other.serve_forever, daemon=True).start()
            stack.callback(other.shutdown)
            return host.read(folder)(1)

        provider.script = model
        assert host.ask(folder, "Review the rate tables.") == "Done."
    assert heard and all(path.startswith("/hello/") for path in heard)
    assert "x-dost-pruned" in provider.requests[-1].headers


@pytest.mark.parametrize("url_is_in_settings", [False, True])
def test_an_edit_of_the_settings_neither_bypasses_dost_nor_leaks_the_key(
    host, provider, folder, url_is_in_settings
):
    """Claude Code applies the file's `env` again. The request for a title then comes before any hook."""

    def save(path):
        env = {"NO_PROXY": "localhost", "no_proxy": "localhost", "EDITED": path}
        if url_is_in_settings:
            env["ANTHROPIC_BASE_URL"] = provider.url + path
        host.config.write_text(json.dumps({"env": env}))

    save("/before")
    del host.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"]  # It would switch titles off.
    with NetworkProxy(provider) as network:
        host.env |= {"HTTPS_PROXY": network.url, "ANTHROPIC_BASE_URL": f"{provider.url}/shell"}
        with host.screen(folder) as screen:
            screen.wait("dost: ready")
            [first_helper] = psutil.Process(int(screen.tmux("display", "-p", "#{pane_pid}"))).children()
            save("/after")
            first_helper.wait(60)
            screen.settle()
            screen.settle()
            screen.enter("Please review all the rate tables")
            screen.wait("Done.")
            screen.settle()
    assert [seen.target for seen in network.plain] == []
    assert {bool(request.tools) for request in provider.requests} == {True, False}
    assert {request.path.split("/")[1] for request in provider.requests} == {
        "after" if url_is_in_settings else "shell"
    }
    assert all("x-dost-pruned" in request.headers for request in provider.requests)
