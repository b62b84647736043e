"""The environment variables that decide where Gemini CLI connects to, and how."""

from collections.abc import Mapping

from dost_plugin.hosts.launch.wiring import LOOPBACK
from dost_plugin.transport.clients import NetworkSettings, all_set, first_set

BASE_URL_VARIABLES = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")
PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")


def network_of(env: Mapping[str, str]) -> NetworkSettings:
    proxy = first_set(env, *PROXY_VARIABLES)  # It uses one proxy for both schemes.
    return NetworkSettings(
        http_proxy=proxy,
        https_proxy=proxy,
        no_proxy=env.get("NO_PROXY", env.get("no_proxy", "")),
        authorities=all_set(env, "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"),
        verifies=env.get("NODE_TLS_REJECT_UNAUTHORIZED") != "0",
    )


def has_proxy(env: Mapping[str, str]) -> bool:
    return bool(network_of(env).http_proxy)


def sends_loopback_to_proxy(env: Mapping[str, str]) -> bool:
    exempt = network_of(env).no_proxy.replace(",", " ").split()
    return has_proxy(env) and exempt != ["*"] and LOOPBACK not in exempt
