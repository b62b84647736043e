"""The proxy reaches the provider as the host would: with its certificates, and through its network proxy."""

import base64
import socket
import subprocess
import sys
from dataclasses import replace

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts import host_named
from dost_plugin.transport.proxy import Upstream, peers
from dost_plugin.transport.proxy.network import Network, check_connection
from tests.proxy.serving import history, serving
from tests.support.network import Authority, NetworkProxy, TlsProvider

pytestmark = pytest.mark.isolated
NAME = "models.example"


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path / "certificates")


def ask(url, host, env, kind=Upstream):
    """Send one request through a proxy that serves this host. With no host, it is like `dost serve`."""
    with serving(
        url, router=lambda route: replace(route, host=host and host_named(host), env=env), kind=kind
    ) as proxy:
        return httpx.post(
            f"{proxy.url}/v1/chat/completions", json=history("chat", 1), timeout=60, verify=False
        )


@pytest.mark.parametrize(
    ("host", "variable", "is_trusted"),
    [
        ("claude", "NODE_EXTRA_CA_CERTS", True),
        ("codex", "CODEX_CA_CERTIFICATE", True),
        ("codex", "SSL_CERT_FILE", True),
        ("aider", "SSL_VERIFY", True),
        (None, "CODEX_CA_CERTIFICATE", True),
        (None, "REQUESTS_CA_BUNDLE", True),
        ("codex", "NODE_EXTRA_CA_CERTS", False),
        ("claude", "CODEX_CA_CERTIFICATE", False),
    ],
)
def test_a_certificate_is_trusted_where_the_host_would_trust_it(authority, host, variable, is_trusted):
    with TlsProvider(authority) as provider:
        reply = ask(provider.url, host, {variable: "authority.pem", "PWD": str(authority.file.parent)})
    assert (reply.status_code, len(provider.requests)) == ((200, 1) if is_trusted else (502, 0))
    assert is_trusted or "certificate is not trusted" in reply.text


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", "Zertifikat für die Firma\r\n".encode()])
def test_a_certificate_saved_on_windows_works(authority, start):
    authority.file.write_bytes(start + authority.file.read_bytes().replace(b"\n", b"\r\n"))
    with TlsProvider(authority) as provider:
        check_connection(provider.url, {"NODE_EXTRA_CA_CERTS": str(authority.file)}, host_named("claude"))


def test_without_a_default_file_of_openssls_the_trust_store_comes_from_truststore(authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/absent")
    with TlsProvider(authority) as provider:
        assert ask(provider.url, "claude", {"NODE_EXTRA_CA_CERTS": str(authority.file)}).is_success
        assert ask(provider.url, "claude", {"NO_PROXY": "other"}).status_code == 502


def test_the_doctors_check_names_a_certificate_file_that_cannot_be_read(authority):
    with TlsProvider(authority) as provider, pytest.raises(DostError, match=r"read from /absent\.pem"):
        check_connection(provider.url, {"NODE_EXTRA_CA_CERTS": "/absent.pem"}, host_named("claude"))


def test_a_client_certificate_with_an_encrypted_key(authority):
    certificate, key = authority.issue("employee")
    encryption = serialization.BestAvailableEncryption(b"made-up")
    private = serialization.load_pem_private_key(key.read_bytes(), None)
    key.write_bytes(
        private.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    )
    trusting = {"NODE_EXTRA_CA_CERTS": str(authority.file)}
    locked = trusting | {"CLAUDE_CODE_CLIENT_CERT": str(certificate), "CLAUDE_CODE_CLIENT_KEY": str(key)}
    complete = locked | {"CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": "made-up"}
    with TlsProvider(authority, needs_client_certificate=True) as provider:
        assert ask(provider.url, "claude", complete).is_success
        check_connection(provider.url, complete, host_named("claude"))
        assert "passphrase" in ask(provider.url, "claude", locked).text
        with pytest.raises(DostError, match="cannot connect"):
            check_connection(provider.url, trusting, host_named("claude"))


def test_the_network_proxy_gets_its_password_and_only_a_tunnel(authority):
    with TlsProvider(authority, NAME) as provider, NetworkProxy(provider) as network:
        env = {
            "HTTPS_PROXY": network.url.replace("//", "//ana:p%40ss@"),
            "CODEX_CA_CERTIFICATE": str(authority.file),
        }
        assert ask(f"https://{NAME}", "codex", env).is_success
    [tunnel] = network.tunnels
    assert tunnel.target == f"{NAME}:443"
    assert tunnel.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'ana:p@ss').decode()}"
    assert "proxy-authorization" not in provider.requests[0].headers


def test_an_upstream_can_look_up_where_requests_go(authority):
    class Regional(Upstream):
        async def prepare(self, url, headers, get):
            _, body = await get(url.with_path("/region"), {})
            headers["x-region"] = body.decode()
            return url.with_host(f"eu.{NAME}")

    with TlsProvider(authority, NAME, f"eu.{NAME}") as provider, NetworkProxy(provider) as network:
        provider.pages["/region"] = 7
        env = {"https_proxy": network.url, "SSL_CERT_FILE": str(authority.file)}
        assert ask(f"https://{NAME}", "codex", env, Regional).is_success
    assert [tunnel.target for tunnel in network.tunnels] == [f"{NAME}:443", f"eu.{NAME}:443"]
    assert provider.requests[0].headers["x-region"] == "7"


@pytest.mark.parametrize(
    ("proxy", "cause"),
    [
        ("http://ana:hunter2@127.0.0.1:9", "127.0.0.1:9 cannot be reached"),
        ("socks5://ana:hunter2@127.0.0.1:9", "cannot use a socks5://"),
        ("http://ana:hunter2@127.0.0.1:port", "not a valid URL"),
    ],
)
def test_a_proxy_that_fails_is_named_without_its_password_and_never_bypassed(proxy, cause):
    reply = ask(f"https://{NAME}", "codex", {"HTTPS_PROXY": proxy})
    assert cause in reply.text
    assert "hunter2" not in reply.text


@pytest.mark.parametrize(
    ("host", "url", "env", "is_proxied"),
    [
        ("codex", "https://a.example", {"ALL_PROXY": "proxy.example:3128"}, True),
        ("codex", "https://a.example", {"HTTP_PROXY": "proxy.example:3128"}, False),
        ("claude", "https://a.example", {"HTTP_PROXY": "proxy.example:3128"}, True),
        ("claude", "http://localhost:11434", {"HTTP_PROXY": "proxy.example:3128"}, False),
        ("claude", "http://[::1]:11434", {"HTTP_PROXY": "proxy.example:3128"}, False),
    ],
)
def test_each_host_reads_its_own_proxy_variables(host, url, env, is_proxied):
    proxy = Network(host_named(host).network(env), env).proxy_for(URL(url))
    assert proxy == (URL("http://proxy.example:3128") if is_proxied else None)


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_exempt"),
    [
        ("*", "https://a.example", True),
        ("b.example a.example", "https://api.a.example", True),
        ("b.example, .A.example", "https://api.a.example", True),
        ("*.a.example", "https://api.a.example", True),
        ("a.example", "https://nota.example", False),
        ("a.example:8443", "https://a.example:8443", True),
        ("a.example:8443", "https://a.example", False),
        ("192.0.2.0/24", "https://192.0.2.7", True),
        ("192.0.2.0/24", "https://198.51.100.7", False),
    ],
)
def test_no_proxy(no_proxy, url, is_exempt):
    env = {"HTTPS_PROXY": "http://proxy.example", "NO_PROXY": no_proxy}
    assert (Network(host_named("claude").network(env), env).proxy_for(URL(url)) is None) == is_exempt


AS_ANOTHER_USER = """
import encodings.idna, http.client, os, sys
os.setuid(65534)
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), source_address=(sys.argv[2], 0))
connection.request("GET", "/v1/models")
print(connection.getresponse().status)
"""


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.2"])
def test_another_local_user_is_refused(provider, source):
    with serving(provider.url) as proxy:
        command = [sys.executable, "-c", AS_ANOTHER_USER, str(URL(proxy.url).port), source]
        assert subprocess.check_output(command, text=True).strip() == "403"
        with httpx.Client(transport=httpx.HTTPTransport(local_address=source), timeout=60) as own:
            assert own.post(f"{proxy.url}/v1/chat/completions", json=history("chat", 1)).is_success


@pytest.mark.parametrize("is_own", [peers._by_socket_table, peers._by_process_list])
def test_both_ways_of_finding_a_connections_owner(is_own):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as connection:
            address = connection.getsockname()
            assert is_own(address, server.getsockname())
        assert not is_own(address, server.getsockname())
