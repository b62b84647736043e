"""What `dost install` and `dost uninstall` do to the hosts' files. No host or background process runs."""

import errno
import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomlkit

from dost_plugin.hosts.codex.config import environment
from dost_plugin.hosts.editing import installs
from dost_plugin.transport.daemon import state
from tests.install.conftest import TEAM
from tests.support.live import ScriptedAgent, dost

pytestmark = pytest.mark.usefixtures("no_programs")

PROVIDER = f'model_provider = "a"\n[model_providers.a]\nbase_url = "{TEAM}"\n'
BEEP = '[[hooks.Stop]]\nhooks = [{type = "command", command = "beep"}]\n'
WINDOWS = f'\ufeff# mine\r\nopenai_base_url = "{TEAM}" # ours\r\n\r\n[mcp_servers.a]\r\nurl = ""\r\n'
CODEX = [
    (None, ""),
    ("", ""),
    ("# nothing yet", ""),
    ('#:schema x\nmodel = "gpt-5.5"\n\n[tui]\ntheme = "dark" # mine', ""),
    (WINDOWS, TEAM),
    (f"note = '''\nopenai_base_url = \"x\"\n[no.table]\n'''\n'openai_base_url'='{TEAM}'\n", TEAM),
    (f'{PROVIDER}[model_providers.b]\nbase_url = "{TEAM}"', TEAM),
    (f'model_provider = "a"\nmodel_providers.a = {{ name = "caf\u00e9", base_url = "{TEAM}" }}\n', TEAM),
    ('model_provider = "a"\n[model_providers.a]\nname = "a"\n\n# the screen\n[tui]\n', ""),
    ('model_provider = "a"\n[model_providers]\na.name = "a"\n', ""),
    ('[mcp_servers.dost]\ncommand = "dost"\nargs = [\n  "mcp",\n]\n\n[[hooks.Stop]]\nhooks = []\n', ""),
    (f"{BEEP}[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\ncommand = 'a'\n{BEEP}", ""),
    ("mcp_servers = {}\n", ""),
    ("[hooks]\nStop = [\n  {hooks = []}, # mine\n]\n[mcp_servers]\n", ""),
]
TABS = f'\ufeff{{\r\n\t"env": {{\r\n\t\t"ANTHROPIC_BASE_URL" :"{TEAM}","A":"\\u00e9"\r\n\t}}\r\n}}\r\n'
CLAUDE = [
    (None, ""),
    ("", ""),
    ("{}\n", ""),
    ('{\n    "model": "opus"\n}', ""),
    ('{"env": {}}', ""),
    ('{"env": {"NO_PROXY": "a.example", "no_proxy": "b.example"}}', ""),
    (TABS, TEAM),
]
SAMPLES = sorted(file.stem for file in Path(__file__).with_name("written_by_0.2.0").iterdir())


@pytest.fixture
def codex(scratch_home):
    (scratch_home / ".codex").mkdir()
    return scratch_home / ".codex" / "config.toml"


@pytest.fixture
def claude(scratch_home):
    """The settings of a Claude Code that a file on this machine manages, so that mods are closed."""
    (scratch_home / "managed").mkdir()
    (scratch_home / "managed" / "managed-settings.json").write_text('{"model": "opus"}')
    (scratch_home / ".claude").mkdir()
    return scratch_home / ".claude" / "settings.json"


@pytest.fixture(params=["now", "0.2.0"])
def codex_with_dost(request, codex, installed_by_0_2_0):
    """A config whose provider `team` had the URL TEAM before this DOST, or 0.2.0, was installed."""
    before = installed_by_0_2_0("codex-provider")
    if request.param == "now":
        save(codex, before[".codex/config.toml"])
        dost("install", "codex")
    return codex


def save(file, text):
    if text is not None:
        file.write_bytes(text.encode())


def saved(file):
    return file.read_bytes().decode() if file.exists() else None


def parsed(file):
    return tomllib.loads(file.read_text(encoding="utf-8-sig"))


def base_url(file):
    if file.suffix == ".json":
        return json.loads(file.read_text(encoding="utf-8-sig"))["env"]["ANTHROPIC_BASE_URL"]
    config = parsed(file)
    if "model_provider" in config:
        return config["model_providers"][config["model_provider"]]["base_url"]
    return config["openai_base_url"]


def users_files(home):
    files = [file for file in home.rglob("*") if file.is_file() and not file.is_relative_to(home / "dost")]
    return {str(file.relative_to(home)): saved(file) for file in files}


@pytest.mark.parametrize(
    ("host", "text", "upstream"),
    [*(("codex", *case) for case in CODEX), *(("claude", *case) for case in CLAUDE)],
    ids=range(len(CODEX) + len(CLAUDE)),
)
def test_the_upstream_is_kept_and_uninstall_gives_back_the_same_bytes(request, host, text, upstream):
    file = request.getfixturevalue(host)
    save(file, text)
    dost("install", host)
    once = saved(file)
    dost("install", host)
    assert saved(file) == once
    assert state.behind(base_url(file)) == upstream != base_url(file)
    assert "0.2.0" not in dost("uninstall", host)
    assert saved(file) == text
    assert [one.name for one in file.parent.iterdir()] == [file.name] * (text is not None)
    assert not installs.recorded(host)


@pytest.mark.parametrize("install_again", [False, True])
@pytest.mark.parametrize("sample", SAMPLES)
def test_what_0_2_0_wrote_uninstalls_cleanly(
    installed_by_0_2_0, scratch_home, monkeypatch, sample, install_again
):
    monkeypatch.chdir(scratch_home)
    before = installed_by_0_2_0(sample)
    host = sample.partition("-")[0]
    if install_again:
        dost("install", host, fails=sample == "claude-team")
    assert "0.2.0" not in dost("uninstall", host)
    assert users_files(scratch_home) == before


def test_hooks_in_an_inline_table_are_joined_and_left_again(codex):
    save(codex, 'hooks = { Stop = [{ hooks = [{ command = "beep" }] }] }\n')
    before = parsed(codex)
    dost("install", "codex")
    assert [len(groups) for groups in parsed(codex)["hooks"].values()] == [2, 1, 1]
    dost("uninstall", "codex")
    assert parsed(codex) == before


def test_later_edits_to_codexs_config_stay(codex):
    save(codex, 'model = "a"\n')
    dost("install", "codex")
    more = f"\n# mine\n{BEEP}"
    save(codex, saved(codex).replace('"a"', '"b"') + more)
    dost("install", "codex")
    dost("uninstall", "codex")
    assert saved(codex) == 'model = "b"\n' + more


def rewrite_without_comments(file):
    save(file, tomlkit.dumps(parsed(file)))


def change_the_url_in_place(file):
    save(file, saved(file).replace(base_url(file), "https://new.example"))


def add_a_hook_to_dosts_list(file):
    save(file, re.sub(r"(stop.*)\}\]", r'\1}, {type = "command", command = "beep"}]', saved(file)))


def rename_the_provider(file):
    save(file, saved(file).replace('= "team"', '= "crew"').replace("providers.team", "providers.crew"))


def allow_one_of_dosts_tools(file):
    save(file, saved(file) + '[mcp_servers.dost.tools.recall]\napproval_mode = "approve"\n')


def lose_the_record(file):
    shutil.rmtree(state.folder().parent / "installs", ignore_errors=True)


def lose_dosts_folder(file):
    shutil.rmtree(state.folder().parent)


@pytest.mark.parametrize("install_again", [False, True])
@pytest.mark.parametrize(
    "edits",
    [
        [rewrite_without_comments],
        [change_the_url_in_place],
        [add_a_hook_to_dosts_list],
        [add_a_hook_to_dosts_list, change_the_url_in_place, rewrite_without_comments],
        [rename_the_provider],
        [allow_one_of_dosts_tools],
        [lose_the_record, rewrite_without_comments],
        [lose_dosts_folder],
    ],
    ids=lambda edits: "+".join(edit.__name__ for edit in edits),
)
def test_the_users_latest_values_survive(codex_with_dost, edits, install_again):
    file = codex_with_dost
    for edit in edits:
        edit(file)
    latest_url = "https://new.example" if change_the_url_in_place in edits else TEAM
    if install_again:
        dost("install", "codex")
        assert state.behind(base_url(file)) == latest_url != base_url(file)
    dost("uninstall", "codex")
    assert base_url(file) == latest_url
    beep = {"Stop": [{"hooks": [{"type": "command", "command": "beep"}]}]}
    assert parsed(file).get("hooks") == (beep if add_a_hook_to_dosts_list in edits else None)
    assert "dost" not in saved(file).lower()
    assert [one.name for one in file.parent.iterdir()] == [file.name]


def test_a_url_that_nothing_remembers_is_named(installed_by_0_2_0, codex):
    installed_by_0_2_0("codex-provider")
    rewrite_without_comments(codex)
    lose_dosts_folder(codex)
    assert "If you had your own base_url" in dost("uninstall", "codex")


def test_the_users_hook_keeps_its_trust_when_dosts_leaves(codex_with_dost):
    file = codex_with_dost
    trust = '[hooks.state."{}:stop:{}:0"]\ntrusted_hash = "{}"\n'
    save(file, saved(file) + BEEP + trust.format(file, 0, "dosts") + trust.format(file, 1, "mine"))
    dost("uninstall", "codex")
    assert parsed(file)["hooks"]["state"] == {f"{file}:stop:0:0": {"trusted_hash": "mine"}}


def test_install_follows_codex_to_another_provider(codex):
    own = f'[model_providers.a]\nbase_url = "{TEAM}"\n'
    save(codex, own)
    dost("install", "codex")
    save(codex, 'model_provider = "a"\n' + saved(codex))
    dost("install", "codex")
    assert state.behind(base_url(codex)) == TEAM and "openai_base_url" not in saved(codex)
    dost("uninstall", "codex")
    assert saved(codex) == PROVIDER


@pytest.mark.parametrize("own", ["TEAM_KEY=made-up\r\nNO_PROXY=a.example", "NO_PROXY=a.example\n"])
def test_codex_exempts_loopback_besides_all_that_the_user_does(codex, own):
    save(codex.with_name(".env"), own)
    dost("install", "codex")
    shell = {"CODEX_HOME": str(codex.parent), "no_proxy": "b.example"}
    assert environment(shell)["NO_PROXY"] == "127.0.0.1,a.example,b.example"
    dost("uninstall", "codex")
    assert saved(codex.with_name(".env")) == own


def test_the_commands_that_codex_runs_keep_a_wildcard(codex, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    dost("install", "codex")
    assert environment()["no_proxy"] == "*"
    assert environment()["NO_PROXY"].startswith("127.0.0.1,*")


def test_the_record_holds_no_key_from_a_config(codex, claude, scratch_home):
    save(codex, PROVIDER + 'experimental_bearer_token = "hunter2"\n')
    save(codex.with_name(".env"), "TEAM_KEY=hunter2\n")
    save(claude, '{"env": {"ANTHROPIC_API_KEY": "hunter2"}}')
    dost("install", "codex")
    dost("install", "claude")
    written = [file.read_text() for file in (scratch_home / "dost").rglob("*") if file.is_file()]
    assert any("config.toml" in text for text in written)
    assert not any("hunter2" in text for text in written)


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


@pytest.mark.parametrize("version", ["now", "0.2.0"])
def test_claudes_url_goes_although_the_plugin_was_deleted(claude, installed_by_0_2_0, version):
    if version == "now":
        save(claude, TABS)
        dost("install", "claude")
    else:
        installed_by_0_2_0("claude-gateway")
    shutil.rmtree(claude.parent / "skills" / "dost")
    dost("uninstall")
    assert base_url(claude) == TEAM
    assert "MCP_CONNECT" not in saved(claude)


def test_uninstall_finds_every_place(scratch_home, tmp_path, monkeypatch):
    places = {"codex": "CODEX_HOME", "claude": "CLAUDE_CONFIG_DIR", "pi": "PI_CODING_AGENT_DIR"}
    with monkeypatch.context() as earlier:
        for host, variable in places.items():
            earlier.setenv(variable, str(tmp_path / host))
            dost("install", host)
        (tmp_path / "project").mkdir()
        earlier.chdir(tmp_path / "project")
        dost("install", "opencode")
    assert f"still enabled in {tmp_path / 'project'}" in dost("uninstall", "opencode")
    said = dost("uninstall")
    assert all(f"removed from {tmp_path / name}" in said for name in (*places, "project"))
    assert list(tmp_path.rglob("*")) == [tmp_path / "project"]


def test_an_install_of_0_2_0_in_another_home_is_named(installed_by_0_2_0, tmp_path, monkeypatch):
    installed_by_0_2_0("codex-provider")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    assert "also installed with another CODEX_HOME" in dost("uninstall")


def test_an_opencode_project_of_0_2_0_is_found_by_its_sessions(installed_by_0_2_0, scratch_home):
    before = installed_by_0_2_0("opencode")
    ScriptedAgent(project=scratch_home, host="opencode").send()
    assert f"removed from {scratch_home}" in dost("uninstall")
    assert users_files(scratch_home) == before


def test_one_broken_place_does_not_keep_dost_in_the_others(codex, tmp_path, monkeypatch):
    dost("install", "codex")
    save(codex, "[broken")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "other"))
    dost("install", "codex")
    assert str(codex) in dost("uninstall", "codex", fails=True)
    assert not (tmp_path / "other").exists()


def test_on_a_full_disk_no_file_changes(codex, monkeypatch, scratch_home):
    save(codex, PROVIDER)
    write_bytes = Path.write_bytes

    def fill_up(path, data):
        if path.name.startswith(".env"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert "No space left" in dost("install", "codex", fails=True)
    assert users_files(scratch_home) == {".codex/config.toml": PROVIDER}
    assert not installs.recorded("codex")


@pytest.mark.parametrize(
    ("host", "text", "cause"),
    [
        ("codex", 'a = 1\nb = "open\n', "line 2"),
        ("codex", "a = 1\nb = [", "line 2"),
        ("codex", "mcp_servers = 3\n", "`mcp_servers` must be"),
        ("codex", "[hooks.Stop]\n", "must be a list"),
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
    ("host", "text", "url"),
    [("codex", WINDOWS, TEAM), ("codex", BEEP, None), ("claude", TABS, TEAM)],
    ids=["codex", "codex with no URL", "claude"],
)
def test_when_dost_is_gone_the_prompt_is_told_the_command_that_takes_it_out(request, host, text, url):
    file = request.getfixturevalue(host)
    save(file, text)
    dost("install", host)
    [launcher] = file.parent.glob("**/dost.sh")
    launcher.write_text(launcher.read_text().replace(sys.executable, "/gone/python"))
    told = json.loads(
        subprocess.run(["sh", launcher, "prompt"], input="{}", capture_output=True, text=True).stdout
    )
    assert told["decision"] == "block"
    subprocess.run(told["reason"].rpartition(": ")[2], shell=True, check=True)
    assert base_url(file) == url if url else saved(file) == text
    assert "dost" not in saved(file).lower() and not launcher.exists()
