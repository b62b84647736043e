"""Connects to a provider as the host itself would: through its network proxy, and with its certificates."""

import asyncio
import ipaddress
import os
import re
import ssl
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib import request as urllib_request

import aiohttp
import truststore
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.transport.clients import NetworkSettings, ProxyClient, usual_network


class Network:
    """One host's way out. Relative names of certificate files start at the `PWD` in `env`."""

    def __init__(self, settings: NetworkSettings, env: Mapping[str, str]) -> None:
        self._settings = settings
        self._folder = env.get("PWD", "")

    @classmethod
    def of_any_host(cls, hosts: Sequence[ProxyClient], env: Mapping[str, str]) -> "Network":
        """For `dost serve`, which does not know who will call: use the certificates that any host would."""
        settings = usual_network(env)
        for own in (host.network(env) for host in hosts):
            settings = replace(
                settings, authorities=tuple(dict.fromkeys(settings.authorities + own.authorities))
            )
            if own.client_certificate and not settings.client_certificate:
                settings = replace(
                    settings,
                    client_certificate=own.client_certificate,
                    client_key=own.client_key,
                    key_passphrase=own.key_passphrase,
                )
        return cls(settings, env)

    def options(self, url: URL) -> dict[str, Any]:
        """Return the arguments with which aiohttp makes a request to this URL."""
        proxy = self.proxy_for(url)
        if url.scheme == "https" or (proxy and proxy.scheme == "https"):
            return {"proxy": proxy, "ssl": self._tls_context()}
        return {"proxy": proxy}

    def proxy_for(self, url: URL) -> URL | None:
        # aiohttp's `trust_env` would read this process's environment, and would send passwords from ~/.netrc.
        if is_loopback(url) or _is_exempt(url, self._settings.no_proxy):
            return None
        named = self._settings.https_proxy if url.scheme == "https" else self._settings.http_proxy
        named = named.strip() or _system_proxy(url)
        if not named:
            return None
        # The messages leave the URL out, since it may hold a password.
        try:
            proxy = URL(named if "://" in named else f"http://{named}")
        except ValueError:
            raise DostError("The network proxy in your environment is not a valid URL.") from None
        if proxy.scheme not in ("http", "https") or not proxy.host:
            raise DostError(
                f"DOST cannot use a {proxy.scheme}:// network proxy. "
                f"Set {url.scheme.upper()}_PROXY to an http:// proxy, or add {url.host} to NO_PROXY."
            )
        return proxy

    def explain(self, url: URL, error: Exception) -> str:
        """Say why a request failed. The error's own text is not used: it can hold a key from the URL."""
        proxy = self.proxy_for(url)
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return f"the network proxy answered with status {error.status}."
        if isinstance(error, aiohttp.ClientProxyConnectionError) and proxy:
            return f"the network proxy at {proxy.host}:{proxy.port} cannot be reached."
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = getattr(error.certificate_error, "verify_message", None) or "verification failed"
            advice = "Name your company's certificate as the host's own documentation says."
            for name in self._settings.authorities:
                if not _trust(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self._path(name)):
                    advice = f"No certificate could be read from {name}."
            return f"its certificate is not trusted ({cause}). {advice}"
        return f"{getattr(error, 'strerror', None) or type(error).__name__}."

    def _path(self, name: str) -> str:
        return str(Path(self._folder, name)) if name else ""

    def _tls_context(self) -> ssl.SSLContext:
        settings = replace(
            self._settings,
            authorities=tuple(map(self._path, self._settings.authorities)),
            client_certificate=self._path(self._settings.client_certificate),
            client_key=self._path(self._settings.client_key),
        )
        files = (*settings.authorities, settings.client_certificate, settings.client_key)
        return _tls_context(settings, tuple(map(_change_time, files)))


def new_client() -> aiohttp.ClientSession:
    """Return an HTTP client that adds nothing to a request, and changes nothing in a reply."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=30),  # How long to wait for a reply is the host's choice.
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_field_size=2**16,
    )


def check_connection(url: URL | str, env: Mapping[str, str], host: ProxyClient, timeout: float = 10) -> None:
    """Raise `DostError` unless the server answers when the proxy connects with this host's settings.

    It sends one HEAD request for `/`, with no credential. Any status counts as an answer. A handshake
    alone would not do, because under TLS 1.3 a server refuses a client certificate only afterwards.
    """
    origin = URL(url).origin()
    network = Network(host.network(env), env)

    async def connect() -> None:
        async with asyncio.timeout(timeout), new_client() as client:
            await client.head(origin, **network.options(origin))

    try:
        asyncio.run(connect())
    except (aiohttp.ClientError, OSError) as error:
        raise DostError(f"DOST cannot connect to {origin}: {network.explain(origin, error)}") from None


def own_environment() -> dict[str, str]:
    """Return this process's environment, with `PWD` set to the folder that it really is in."""
    env = dict(os.environ)
    with suppress(OSError):
        env["PWD"] = str(Path.cwd())
    return env


def is_loopback(url: URL) -> bool:
    try:
        return ipaddress.ip_address(url.host or "").is_loopback
    except ValueError:
        return url.host == "localhost"


def _is_exempt(url: URL, no_proxy: str) -> bool:
    """Match NO_PROXY, which may list `*`, domains, `name:port`, addresses and ranges of addresses."""
    host = (url.host or "").lower()
    for entry in re.findall(r"[^,\s]+", no_proxy.lower()):
        if entry == "*":
            return True
        domain = entry.removesuffix(f":{url.port}").lstrip("*.").strip("[]")
        if host == domain or host.endswith(f".{domain}"):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
    return False


def _system_proxy(url: URL) -> str:
    """Return the proxy from the system settings of macOS or Windows. Any proxy variable overrides those."""
    if sys.platform == "linux" or any(name.lower().endswith("_proxy") for name in os.environ):
        return ""
    if urllib_request.proxy_bypass(url.host or ""):
        return ""
    return urllib_request.getproxies().get(url.scheme, "")


@lru_cache(maxsize=16)
def _tls_context(settings: NetworkSettings, change_times: tuple[int, ...]) -> ssl.SSLContext:
    """`change_times` is part of the cache's key, so that a renewed certificate is loaded again."""
    context: ssl.SSLContext
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        # truststore would load this same file, but again for every connection, at about 30 ms of CPU.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_default_verify_paths()
    else:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A company may hand out only an intermediate.
    for name in settings.authorities:
        _trust(context, name)  # Hosts skip a file that they cannot read. `explain` names it if it matters.
    if not settings.verifies:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.client_certificate:
        try:
            # The passphrase is given even when it is empty, or OpenSSL would ask for it on the terminal.
            context.load_cert_chain(
                settings.client_certificate, settings.client_key or None, settings.key_passphrase
            )
        except OSError as error:
            raise DostError(
                f"DOST cannot load the client certificate {settings.client_certificate} ({error.strerror}). "
                "Check that file, its key and the key's passphrase."
            ) from error
    return context


def _trust(context: ssl.SSLContext, name: str) -> bool:
    """Add a file or a folder of certificates, and say whether it could be read."""
    try:
        if Path(name).is_dir():
            context.load_verify_locations(capath=name)
        else:
            context.load_verify_locations(cafile=name)
    except OSError:
        return False
    return True


def _change_time(name: str) -> int:
    try:
        return Path(name).stat().st_mtime_ns if name else 0
    except OSError:
        return 0
