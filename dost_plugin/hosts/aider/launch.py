"""Wires aider. It can use several providers at once and switch between them, so each gets a proxy."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from dotenv import dotenv_values

from dost_plugin.hosts.launch.wiring import Listen, Wired, reading, repository_root, take_option
from dost_plugin.transport.proxy import Upstream

# Each provider's own base URL, and the variables by which litellm moves it, strongest first.
_PROVIDERS = {
    "https://api.openai.com/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "https://api.anthropic.com": ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
    "https://openrouter.ai/api/v1": ("OPENROUTER_API_BASE",),
    "https://api.deepseek.com/beta": ("DEEPSEEK_API_BASE",),
}


async def wire(args: Sequence[str], listen: Listen, scratch: Path) -> Wired:
    folders = [Path.home(), repository_root(), Path.cwd()]
    config: dict[str, Any] = {}
    for file in [
        *(folder / ".aider.conf.yml" for folder in folders),
        *map(Path, take_option(args, "-c", "--config")[0]),
    ]:
        config |= _config(file)
    env = dict(os.environ)

    def option(name: str) -> list[str]:
        given = (
            take_option(args, f"--{name}")[0]
            or env.get(f"AIDER_{name.upper().replace('-', '_')}")
            or config.get(name)
            or []
        )
        return [str(value) for value in (given if isinstance(given, list) else [given])]

    for file in dict.fromkeys(
        [*(folder / ".env" for folder in folders), *map(Path, option("env-file")[-1:])]
    ):
        with reading(file):
            env |= {
                name: value
                for name, value in dotenv_values(file, encoding="utf-8-sig").items()
                if value is not None
            }
    assigned = {
        name.strip(): value.strip() for name, _, value in (pair.partition("=") for pair in option("set-env"))
    }
    env |= assigned
    if given := option("openai-api-base"):
        env["OPENAI_API_BASE"] = given[-1]

    ours = []
    for default, names in _PROVIDERS.items():
        name = next(filter(env.get, names), "")
        upstream = Upstream(env.get(name, default).removesuffix("/v1/messages"), name)
        ours += ["--set-env", f"{names[0]}={await listen(upstream)}"]
    # Only --set-env wins over aider's .env files. It displaces the config's list, which may hold
    # keys, so that goes by the environment and not on a command line.
    end = args.index("--") if "--" in args else len(args)
    return Wired([*args[:end], *ours, *args[end:]], assigned)


def _config(file: Path) -> dict[str, Any]:
    if not file.exists():
        return {}
    with reading(file):
        try:
            return dict(yaml.safe_load(file.read_text(encoding="utf-8-sig")) or {})
        except yaml.YAMLError as error:
            raise ValueError(
                "it is not valid YAML"
            ) from error  # the parser would quote the line, keys and all
