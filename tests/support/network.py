"""Networks for tests: a namespace with nothing but loopback, and a company's proxy and certificates.

A test that is marked `isolated` runs in the namespace, with every server and program that it starts.
"""

import ctypes
import ipaddress
import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.provider import Provider

_CLONE_NEWNET = 0x40000000
_outer_namespaces = []


def _libc(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _returning():
    """Move this thread back to its present namespace at the end."""
    namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        yield namespace
    finally:
        with suppress(PermissionError):  # then it never left
            _libc("setns", namespace, _CLONE_NEWNET)
        os.close(namespace)


@contextmanager
def only_loopback():
    """Move this thread, and all that it starts, to a new network namespace, or else skip the test."""
    if sys.platform != "linux":
        pytest.skip("network namespaces need Linux")
    with _returning() as outer:
        try:
            _libc("unshare", _CLONE_NEWNET)
        except PermissionError:
            pytest.skip("making a network namespace needs root")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        _outer_namespaces.append(outer)
        try:
            yield
        finally:
            _outer_namespaces.pop()


@contextmanager
def package_registries():
    """Leave the namespace for as long as a package manager installs a host."""
    if not _outer_namespaces:
        yield
        return
    with _returning():
        _libc("setns", _outer_namespaces[0], _CLONE_NEWNET)
        yield


class Authority:
    """A certificate authority that nothing trusts until it is given `file`."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        extensions = [x509.BasicConstraints(ca=True, path_length=None), signs_certificates]
        self.file = folder / "authority.pem"
        self.file.write_bytes(self._sign("Test authority", self._key, extensions))

    def issue(self, *names):
        """Return the files of a certificate for these names and 127.0.0.1, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        subjects = [*map(x509.DNSName, names), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        certificate_file = self._folder / f"{names[0]}.pem"
        certificate_file.write_bytes(self._sign(names[0], key, [x509.SubjectAlternativeName(subjects)]))
        key_file = self._folder / f"{names[0]}.key"
        pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        key_file.write_bytes(key.private_bytes(*pem))
        return certificate_file, key_file

    def _sign(self, name, key, extensions):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=Test authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.now(UTC) - timedelta(days=1),
            not_valid_after=datetime.now(UTC) + timedelta(days=1),
        )
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict


def _seen(handler):
    return Seen(handler.command, handler.path, {name.lower(): text for name, text in handler.headers.items()})


class TlsProvider(Provider):
    """The scripted provider over TLS, under 127.0.0.1 and `names`.

    `pages` maps a path to the JSON that a GET receives, and `fetched` lists every GET.
    """

    def __init__(self, authority, *names, needs_client_certificate=False):
        super().__init__()
        self.url = self.url.replace("http:", "https:")
        self.pages = {}
        self.fetched = []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(*authority.issue(*names, "localhost"))
        if needs_client_certificate:
            self._tls.verify_mode = ssl.CERT_REQUIRED
            self._tls.load_verify_locations(authority.file)

        class Handler(self.RequestHandlerClass):
            def do_GET(self):
                self.server.fetched.append(_seen(self))
                page = self.server.pages.get(self.path.partition("?")[0])
                if page is None:
                    super().do_GET()
                    return
                body = json.dumps(page).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        self.RequestHandlerClass = Handler

    def finish_request(self, request, client_address):
        with suppress(OSError), self._tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)


class NetworkProxy(ThreadingHTTPServer):
    """A company's proxy. Whatever name a tunnel asks for, it leads to `server`. Plain requests are refused.

    `tunnels` and `plain` list what arrived.
    """

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.destination = ("127.0.0.1", server.server_port)
        self.tunnels = []
        self.plain = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def asked_for_loopback(self):
        return [seen.target for seen in (*self.tunnels, *self.plain) if "127.0.0.1" in seen.target]


class _ProxyHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.tunnels.append(_seen(self))
        self.send_response(200)
        self.end_headers()
        with suppress(OSError), socket.create_connection(self.server.destination) as upstream:
            other_end = {self.connection: upstream, upstream: self.connection}
            while True:
                ready = select.select(list(other_end), [], [])[0][0]
                if not (data := ready.recv(65536)):
                    return
                other_end[ready].sendall(data)

    def do_GET(self):
        self.server.plain.append(_seen(self))
        self.send_error(400)

    do_POST = do_HEAD = do_GET
