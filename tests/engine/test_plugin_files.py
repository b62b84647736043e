"""`plugins:` in the YAML: one file, loaded once the project is trusted."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from dost_plugin import Dost
from dost_plugin.cli import main
from dost_plugin.settings.files import user_file

BARE = """
from dost_plugin import hookimpl

@hookimpl
def withhold(text):
    return ["{word}"]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".dost.yaml").write_text("plugins: [./mask.py]\n")
    Path("mask.py").write_text(BARE.format(word="alpha"))


def dost(*words):
    return CliRunner().invoke(main, words)


class Host:
    def __init__(self):
        self.notices = []
        self.dost = Dost(notify=self.notices.append)

    def sends(self, session="s"):
        body = {"model": "gpt-5", "messages": [{"role": "user", "content": "alpha beta"}]}
        content = self.dost.before_request(body, session=session)["messages"][0]["content"]
        return content if isinstance(content, str) else content[0]["text"]


def test_nothing_runs_until_the_project_is_trusted():
    Path("mask.py").write_text(BARE.format(word="alpha") + "open('ran', 'w').close()")
    host = Host()
    assert host.sends() == "alpha beta" and "dost trust" in host.notices[0]
    for command in (["plugins"], ["config", "check"], ["stats", "--all"]):
        dost(*command)
    assert not Path("ran").exists()
    assert "mask.py" in dost("trust").output
    assert host.sends() == "[withheld] beta"
    dost("trust", "--revoke")
    assert Host().sends() == "alpha beta"


def test_a_changed_plugin_runs_as_it_was_trusted_and_a_changed_setting_does_not_unload_it():
    dost("trust")
    Path("mask.py").write_text(BARE.format(word="beta"))
    Path(".dost.yaml").write_text("plugins: [./mask.py]\nrules: {fold: {raw_steps: 4}}\n")
    host = Host()
    assert host.sends() == "[withheld] beta"
    assert ["mask.py has changed" in notice for notice in host.notices] == [True]
    dost("trust")
    assert host.sends("other") == "alpha [withheld]"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "No such file"),
        ("def broken(:", "SyntaxError"),
        ("\nimport nothing_like_this", "ModuleNotFoundError, line 2"),
        ("raise SystemExit(3)", "SystemExit"),
        ("x = 1", "no `Strategy` class"),
        (BARE.replace("withhold", "withold"), "withold"),
    ],
)
def test_a_missing_or_broken_file_is_named_and_the_agent_goes_on(source, cause):
    Path("mask.py").write_text(source) if source else Path("mask.py").unlink()
    assert dost("trust").exit_code == 0
    host = Host()
    assert host.sends() == host.sends() == "alpha beta"
    assert [cause in notice and "mask.py" in notice for notice in host.notices] == [True]
    for command in (["plugins"], ["config", "check"]):
        result = dost(*command)
        assert result.exit_code == 1 and "mask.py" in result.output


def test_a_file_as_windows_saves_it_takes_settings_and_joins_the_users_own():
    example = (Path(__file__).parents[2] / "examples/mask.py").read_text()
    Path("mask.py").write_text(example, encoding="utf-8-sig", newline="\r\n")
    Path(".dost.yaml").write_text("plugins: mask.py\nrules:\n  mask:\n    words: beta\n")
    user_file().parent.mkdir(parents=True)
    user_file().write_text("plugins: [./mine.py]")
    user_file().with_name("mine.py").write_text(BARE.format(word="alpha"))
    dost("trust")
    host = Host()
    assert host.sends() == "[withheld] [withheld]" and not host.notices

    rows = json.loads(dost("plugins", "--json").output)["strategies"]
    assert [Path(row["origin"]).name for row in rows if row["origin"] != "built in"] == ["mine.py", "mask.py"]
    assert rows[-1]["name"] == "backstop" and "tool recall" in dost("plugins").output


@pytest.mark.parametrize("broken", ["plannr: 1", "plugins: ["])
def test_a_projects_broken_settings_do_not_switch_off_the_users_own_mask(broken):
    Path(".dost.yaml").write_text(broken)
    user_file().parent.mkdir(parents=True)
    user_file().write_text(f"plugins: {Path('mask.py').resolve()}")
    assert Host().sends() == "[withheld] beta"


def test_a_version_that_does_not_fit_the_hooks_leaves_the_earlier_one_running():
    dost("trust")
    host = Host()
    host.sends()
    Path("mask.py").write_text(BARE.format(word="beta").replace("(text)", "(txt)"))
    dost("trust")
    assert host.sends("other") == "[withheld] beta" and "its earlier version runs" in host.notices[-1]
