"""What `dost install` and `dost uninstall` do to the hosts' files. No host or background process runs."""

import json
import subprocess
import sys
import tomllib

import pytest

from dost_plugin.transport.daemon import state
from tests.support.live import dost

TEAM = "https://team.example/v1?a=1&b=2"
CODEX = [
    (None, ""),
    ("", ""),
    ("# nothing yet", ""),
    ('model = "gpt-5.5"\n\n[tui]\ntheme = "dark" # mine', ""),
    (
        f'\ufeff# mine\r\nopenai_base_url = "{TEAM}" # ours\r\n\r\n[mcp_servers.a]\r\nurl = ""\r\n',
        TEAM,
    ),
    (f"note = '''\nopenai_base_url = \"x\"\n[no.table]\n'''\n'openai_base_url'='{TEAM}'\n", TEAM),
    (
        f'model_provider = "a"\n[model_providers.b]\nbase_url = "{TEAM}"\n'
        f'[model_providers.a]\nbase_url = "{TEAM}"',
        TEAM,
    ),
    (f'model_provider = "a"\nmodel_providers.a = {{ name = "caf\u00e9", base_url = "{TEAM}" }}\n', TEAM),
    ('model_provider = "a"\n[model_providers.a]\nname = "a"\n', ""),
    ('[mcp_servers.dost]\ncommand = "dost"\nargs = [\n  "mcp",\n]\n\n[[hooks.Stop]]\nhooks = []\n', ""),
]
CLAUDE = [
    (None, ""),
    ("", ""),
    ("{}\n", ""),
    ('{\n    "model": "opus"\n}', ""),
    ('{"env": {}}', ""),
    (
        f'\ufeff{{\r\n\t"env": {{\r\n\t\t"ANTHROPIC_BASE_URL" :"{TEAM}","A":"\\u00e9"\r\n\t}}\r\n}}\r\n',
        TEAM,
    ),
]


@pytest.fixture(autouse=True)
def no_programs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dost_plugin.hosts.claude.policy.is_too_old", lambda: False)
    monkeypatch.setattr(
        "dost_plugin.transport.daemon.client.ensure", lambda: state.write("address", {"key": "k", "port": 1})
    )


@pytest.fixture
def codex(scratch_home):
    (scratch_home / ".codex").mkdir()
    return scratch_home / ".codex" / "config.toml"


@pytest.fixture
def claude(scratch_home):
    """The settings of a Claude Code that an organisation manages."""
    (scratch_home / "managed").mkdir()
    (scratch_home / "managed" / "managed-settings.json").write_text('{"model": "opus"}')
    (scratch_home / ".claude").mkdir()
    return scratch_home / ".claude" / "settings.json"


def save(file, text):
    if text is not None:
        file.write_bytes(text.encode())


def saved(file):
    return file.read_bytes().decode() if file.exists() else None


def codex_url(file):
    config = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    return (
        config["model_providers"]["a"]["base_url"]
        if "model_provider" in config
        else config["openai_base_url"]
    )


def claude_url(file):
    return json.loads(file.read_text(encoding="utf-8-sig"))["env"]["ANTHROPIC_BASE_URL"]


@pytest.mark.parametrize(
    ("host", "url", "text", "upstream"),
    [*(("codex", codex_url, *case) for case in CODEX), *(("claude", claude_url, *case) for case in CLAUDE)],
    ids=range(len(CODEX) + len(CLAUDE)),
)
def test_the_upstream_is_kept_and_uninstall_gives_back_the_same_bytes(request, host, url, text, upstream):
    file = request.getfixturevalue(host)
    save(file, text)
    dost("install", host)
    once = saved(file)
    dost("install", host)
    assert saved(file) == once
    assert state.entrance_at(url(file)) == (host, upstream, "", "")
    dost("uninstall", host)
    assert saved(file) == text
    assert [one.name for one in file.parent.iterdir()] == [file.name] * (text is not None)
    assert not state.entrances()


def test_later_edits_to_codexs_config_stay(codex):
    save(codex, 'model = "a"\n')
    dost("install", "codex")
    more = '\n# mine\n[[hooks.Stop]]\nhooks = [{type = "command", command = "beep"}]\n'
    save(codex, saved(codex).replace('"a"', '"b"') + more)
    dost("install", "codex")
    dost("uninstall", "codex")
    assert saved(codex) == 'model = "b"\n' + more


def test_codexs_tables_are_known_without_their_comments(codex):
    save(codex, 'model = "a"\n')
    dost("install", "codex")
    save(codex, saved(codex).replace(" # added by DOST", "") + "[mcp_servers.dost.tools.recall]\nx = 1\n")
    dost("uninstall", "codex")
    assert saved(codex) == 'model = "a"\n'


def test_install_follows_codex_to_another_provider(codex):
    own = f'[model_providers.a]\nbase_url = "{TEAM}"\n'
    save(codex, own)
    dost("install", "codex")
    save(codex, 'model_provider = "a"\n' + saved(codex))
    dost("install", "codex")
    assert state.entrances() == [state.entrance_at(codex_url(codex))] == [("codex", TEAM, "", "")]
    dost("uninstall", "codex")
    assert saved(codex) == 'model_provider = "a"\n' + own


def test_later_edits_to_claudes_settings_stay(claude):
    save(claude, '{\n  "model": "a"\n}\n')
    dost("install", "claude")
    save(claude, saved(claude).replace('"a"', '"b"').replace('"env": {', '"env": {"MINE": "1", '))
    dost("uninstall", "claude")
    assert saved(claude) == '{\n  "model": "b",\n  "env": {"MINE": "1"}\n}\n'


def test_claude_goes_back_to_the_mod_when_mods_are_open_again(claude, scratch_home):
    save(claude, "{ }")
    assert "managed-settings.json manages it" in dost("install", "claude")
    (scratch_home / "managed" / "managed-settings.json").unlink()
    assert "as a mod" in dost("install", "claude")
    assert saved(claude) == "{ }"
    assert not (claude.parent / "skills" / "dost" / "SKILL.md").exists()


@pytest.mark.parametrize(
    ("host", "text", "cause"),
    [
        ("codex", 'a = 1\nb = "open\n', "line 2"),
        ("codex", "a = 1\nb = [", "line 2"),
        ("codex", "mcp_servers = {}\n", "inline"),
        ("codex", 'model_provider = "ollama"\n', "ollama"),
        ("codex", 'openai_base_url = "team.example"\n', "https://"),
        ("claude", '\n{\n"a": 1\n"b": 2}', "line 4"),
        ("claude", '{"env": []}', "objects"),
        ("claude", '{"env": {"CLAUDE_CODE_USE_FOUNDRY": "1"}}', "FOUNDRY"),
    ],
)
def test_a_config_that_cannot_serve_is_left_alone(request, host, text, cause):
    file = request.getfixturevalue(host)
    save(file, text)
    assert cause in dost("install", host, fails=True)
    assert (saved(file), list(file.parent.iterdir())) == (text, [file])


def test_a_skill_of_the_same_name_is_left_alone(claude):
    own = claude.parent / "skills" / "dost" / "SKILL.md"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    assert "not DOST's" in dost("install", "claude", fails=True)
    dost("uninstall", "claude")
    assert own.read_text() == "mine"


def test_a_bare_install_offers_each_host_on_path(tmp_path, monkeypatch, scratch_home):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "None of" in dost("install", fails=True)
    for name in ("claude", "codex"):
        (tmp_path / name).touch(mode=0o755)
    assert "as a mod" in dost("install", typed="y\nn\n")
    assert [one.name for one in scratch_home.glob(".c*")] == [".claude"]
    dost("uninstall")
    assert not list(scratch_home.glob(".c*"))


@pytest.mark.parametrize(
    ("host", "url", "case"),
    [("codex", codex_url, CODEX[4]), ("claude", claude_url, CLAUDE[5])],
    ids=["codex", "claude"],
)
def test_when_dost_is_gone_the_prompt_is_told_the_command_that_takes_it_out(request, host, url, case):
    file = request.getfixturevalue(host)
    save(file, case[0])
    dost("install", host)
    [launcher] = file.parent.glob("**/dost.sh")
    launcher.write_text(launcher.read_text().replace(sys.executable, "/gone/python"))
    told = json.loads(
        subprocess.run(["sh", launcher, "prompt"], input="{}", capture_output=True, text=True).stdout
    )
    assert told["decision"] == "block"
    subprocess.run(told["reason"].rpartition(": ")[2], shell=True, check=True)
    assert url(file) == TEAM
    assert "dost" not in saved(file).lower() and not launcher.exists()
