"""Keeps a host's requests for DOST away from a network proxy, which would get them in clear text.

Hosts send even a request for 127.0.0.1 to the proxy, unless `NO_PROXY` or `no_proxy` lists that address.
"""

import os
from collections.abc import Mapping

LOOPBACK = "127.0.0.1"
SPELLINGS = ("NO_PROXY", "no_proxy")


def direct_to_loopback(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return both spellings of the variable, with loopback added to all that the user exempts."""
    exempt = exemptions(env)
    if exempt != ["*"] and LOOPBACK not in exempt:
        exempt.append(LOOPBACK)
    return dict.fromkeys(SPELLINGS, ",".join(exempt))


def exemptions(env: Mapping[str, str], names: tuple[str, ...] = SPELLINGS) -> list[str]:
    """Return the hosts that these variables list, each once."""
    listed = " ".join(str(env.get(name) or "") for name in names)
    return list(dict.fromkeys(listed.replace(",", " ").split()))


def has_proxy(env: Mapping[str, str], *schemes: str) -> bool:
    """Say whether a variable such as `HTTP_PROXY` names a proxy for one of these schemes."""
    return any(env.get(f"{scheme}_proxy") or env.get(f"{scheme.upper()}_PROXY") for scheme in schemes)
