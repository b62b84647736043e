"""Prepares aider for `dost run`. It can switch between providers as it runs, so each gets a proxy."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from dost_plugin.hosts.launch.wiring import Listen, Wired, direct_to_loopback, reading, take_option
from dost_plugin.settings.paths import repository
from dost_plugin.transport.proxy import Upstream

# Each provider's own base URL, and the variables with which litellm moves it, the strongest first.
_PROVIDERS = {
    "https://api.openai.com/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "https://api.anthropic.com": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "https://openrouter.ai/api/v1": ("OPENROUTER_API_BASE",),
    "https://api.deepseek.com/beta": ("DEEPSEEK_API_BASE",),
}


async def wire(args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
    folders = [Path.home(), repository(Path.cwd()) or Path.cwd(), Path.cwd()]
    config_files = [folder / ".aider.conf.yml" for folder in folders]
    config_files += map(Path, take_option(args, "-c", "--config")[0])
    config: dict[str, Any] = {}
    for file in config_files:
        config |= _read_config(file)

    env = dict(os.environ)
    env_files = [folder / ".env" for folder in folders]
    env_files += map(Path, _option("env-file", args, env, config)[-1:])
    for file in dict.fromkeys(env_files):
        with reading(file):
            values = dotenv_values(file, encoding="utf-8-sig")
        env |= {name: value for name, value in values.items() if value is not None}
    pairs = (pair.partition("=") for pair in _option("set-env", args, env, config))
    assigned = {name.strip(): value.strip() for name, _, value in pairs}
    env |= assigned
    if given := _option("openai-api-base", args, env, config):
        env["OPENAI_API_BASE"] = given[-1]

    dosts_env = direct_to_loopback(env)
    in_use = []
    for default_url, names in _PROVIDERS.items():
        name = next(filter(env.get, names), "")
        upstream = Upstream(env.get(name, default_url).removesuffix("/v1/messages"), name)
        dosts_env[names[0]] = await listen(upstream)
        if name or env.get(f"{names[0].partition('_')[0]}_API_KEY"):
            in_use.append([upstream.url])

    # Only --set-env wins over aider's .env files. It displaces the list in aider's config, which may hold
    # keys, so that list goes into the environment and not onto a command line.
    options = [part for name, value in dosts_env.items() for part in ("--set-env", f"{name}={value}")]
    end = args.index("--") if "--" in args else len(args)
    return Wired([*args[:end], *options, *args[end:]], assigned, host_env=env, providers_in_use=in_use)


def _option(name: str, args: Sequence[str], env: Mapping[str, str], config: Mapping[str, Any]) -> list[str]:
    """Return an option's values from the arguments, or else the environment, or else the config."""
    variable = f"AIDER_{name.upper().replace('-', '_')}"
    given = take_option(args, f"--{name}")[0] or env.get(variable) or config.get(name) or []
    return [str(value) for value in (given if isinstance(given, list) else [given])]


def _read_config(file: Path) -> dict[str, Any]:
    if not file.exists():
        return {}
    with reading(file):
        try:
            return dict(yaml.safe_load(file.read_text(encoding="utf-8-sig")) or {})
        except yaml.YAMLError as error:  # its text would quote the line, which may hold a key
            raise ValueError("it is not valid YAML") from error
