"""Puts DOST into Codex's config.toml, and takes it out again."""

import json
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.codex import marks
from dost_plugin.hosts.codex.config import base_url_key, configuration, home
from dost_plugin.hosts.codex.route import upstream
from dost_plugin.hosts.daemon import launcher
from dost_plugin.hosts.editing.files import write
from dost_plugin.transport.daemon import state

HOOKS = {"SessionStart": "start", "UserPromptSubmit": "prompt", "Stop": "stop"}
# Codex strips a server's environment, and this server may be what starts the background process.
_PASSED = [
    *("DOST_DISABLED", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_OFFLINE"),
    *("SSL_CERT_FILE", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"),
]
_toml = partial(json.dumps, ensure_ascii=False)


def install(everywhere: bool) -> Iterator[str]:
    file, script = home() / "config.toml", home() / marks.LAUNCHER
    text = read(file)
    own = marks.without_dost(text)
    config = configuration(["--ignore-user-config"]) | marks.meaning(own)
    key = base_url_key(config)
    before = str(config.get(".".join(key), ""))
    upstream(before, "", {})  # a URL that cannot serve is refused now, and not on each request
    tables = _tables(script, is_new=marks.NEW_FILE in text or not file.exists())
    if not marks.with_dost(own, key, "", tables):
        raise DostError(
            f"{file} holds `mcp_servers` or `hooks` as an inline value, to which nothing can be added. "
            "Write it as [tables]. It was left as it is."
        )

    url = launcher.open_entrance(state.Entrance("codex", before))
    launcher.write_launcher(script, "codex", url, _removal(file, script))
    changed = marks.with_dost(own, key, url, tables) or text
    if marks.meaning(changed) != marks.meaning(text):
        write(file, changed, new_mode=0o600)
    state.close_entrance(marks.installed_url(text), url)
    yield f"DOST is enabled in {file}. Start `codex` as usual."
    yield "Codex asks once whether to trust DOST's hooks. They serve `dost ...` and the status."


def uninstall(everywhere: bool) -> Iterator[str]:
    file = home() / "config.toml"
    text = read(file)
    if (own := marks.without_dost(text)) == text:
        yield "DOST was not enabled in Codex."
    else:
        write(file, own)
        if marks.NEW_FILE in text and not own and not file.is_symlink():
            file.unlink()
        launcher.close_entrance(marks.installed_url(text))
        yield f"DOST is removed from {file}. Restart Codex."
        yield "A long session may be past the window without it: run /compact there before you restart."
    (home() / marks.LAUNCHER).unlink(missing_ok=True)


def read(file: Path) -> str:
    try:
        text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
        marks.meaning(text)
    except (OSError, ValueError, RecursionError) as error:
        last = f"at line {text.count(chr(10)) + 1}" if "end of document" in str(error) else ""
        cause = str(error).replace("at end of document", last)
        raise DostError(f"Cannot read {file}: {cause}. It was left as it is.") from error
    return text


def _tables(script: Path, is_new: bool) -> str:
    lines = [
        *([marks.NEW_FILE.removesuffix(marks.ADDED)] if is_new else []),
        "[mcp_servers.dost]",
        'command = "sh"',
        f"args = {_toml([str(script), 'mcp'])}",
        f"env_vars = {_toml(_PASSED)}",
        "required = true",  # so that the first request waits for it, and for the background process
        "startup_timeout_sec = 60",
        'omit_tools_from = ["deferred", "code_mode"]',
    ]
    for event, name in HOOKS.items():
        command = _toml(launcher.command(script, name))
        lines += [f"[[hooks.{event}]]", f'hooks = [{{ type = "command", command = {command} }}]']
    return "\n".join(lines)


def _removal(file: Path, script: Path) -> str:
    sed = shlex.join(["sed", "-e", f"/{marks.ADDED}/d", "-e", f"s/{marks.DISPLACED}//", str(file)])
    return f"""kept=$({sed}) && printf '%s\\n' "$kept" > {shlex.quote(str(file))} && rm "$0" """.strip()
