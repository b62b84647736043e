"""Reads Codex's own settings, as Codex would."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.launch import wiring
from dost_plugin.hosts.launch.wiring import reading, take_option

_SYSTEM_CONFIG = Path("/etc/codex/config.toml")


def home(env: Mapping[str, str] = os.environ) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex")).absolute()


def base_url_key(config: Mapping[str, Any], provider: str | None = None) -> tuple[str, ...]:
    """Return the key that holds the base URL of the provider in use."""
    provider = provider or config.get("model_provider", "openai")
    if provider == "openai":
        return ("openai_base_url",)
    if not {f"model_providers.{provider}.{name}" for name in ("name", "base_url")} & set(config):
        raise DostError(
            f"DOST cannot stand in front of Codex's provider {provider}. "
            "Describe the server under [model_providers] in config.toml, with its base_url."
        )
    return ("model_providers", provider, "base_url")


def configuration(
    args: Sequence[str] = (), overrides: Sequence[str] = (), env: Mapping[str, str] = os.environ
) -> dict[str, Any]:
    """Return Codex's settings by dotted key. A project's config cannot choose a provider, and is not read."""
    files = [_SYSTEM_CONFIG]
    if "--ignore-user-config" not in args:
        files.append(home(env) / "config.toml")
    profiles, _ = take_option(args, "-p", "--profile")
    files += [home(env) / f"{name}.config.toml" for name in profiles]

    config: dict[str, Any] = {}
    for file in files:
        config |= _read(file)
    for override in overrides:
        name, _, value = map(str.strip, override.partition("="))
        try:
            config.update(flatten({name: tomllib.loads(f"value={value}")["value"]}))
        except tomllib.TOMLDecodeError:
            config[name] = value.strip("\"'")  # as in Codex, what is not TOML is text
    return config


def requirements() -> dict[str, Any]:
    """Return what an administrator's file on this machine enforces over the settings."""
    return _read(_SYSTEM_CONFIG.with_name("requirements.toml"))


def environment(shell: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return the variables that Codex has. Its `.env` overrides the shell's, but for `CODEX_` names."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    env = dict(shell)
    file = home(shell) / ".env"
    if file.exists():
        with reading(file), file.open(encoding="utf-8-sig") as lines:
            for line in parse_stream(lines):
                if line.key and line.value is not None and not line.key.upper().startswith("CODEX_"):
                    env[line.key] = "".join(part.resolve(env) for part in parse_variables(line.value))
    return env


def sends_loopback_to_proxy(env: Mapping[str, str]) -> bool:
    """Codex reads `no_proxy` only where `NO_PROXY` is not set, and its `*` matches names but no address."""
    exempt = wiring.proxy_exemptions(env, ("NO_PROXY",) if "NO_PROXY" in env else ("no_proxy",))
    return wiring.has_proxy(env, "http", "all") and wiring.LOOPBACK not in exempt


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _read(file: Path) -> dict[str, Any]:
    if not file.exists():
        return {}
    with reading(file):
        return dict(flatten(tomllib.loads(file.read_text(encoding="utf-8-sig"))))
