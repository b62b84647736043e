import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from dost_plugin.cli import main
from dost_plugin.hosts.editing import jsonc
from dost_plugin.hosts.opencode.install import PLUGIN, installed

ENTRY = [PLUGIN.as_uri(), {"python": sys.executable}]
CONFIGS = [
    "{}",
    "{ // nothing yet\n}\n",
    '{"model": "a/b"}',
    '{\n\t"model": "a/b" // mine\n}\n',
    '{\n  "model": "a/b", // mine\n}\n',
    '\ufeff{\r\n  // "plugin": ["off"],\r\n  "url": "http://x/*y*/", "name": "caf\u00e9 \\" ]"\r\n}\r\n',
    '{"plugin": ["other"], "model": "a/b"}',
    '{"plugin": [/* none yet */]}',
    '{\n  "plugin": [\n    // "off"\n  ]\n}',
    '{\n  "plugin": [\n    "other", // first\n    ["more", {"a": 1}] // last\n  ]\n}',
    '{\n  "agent": {"plugin": 1},\n  "plugin": [\n    "other",\n  ],\n}',
]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def dost(*args, code=0):
    result = CliRunner().invoke(main, args, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def settings(file):
    return jsonc.load(file.read_text(encoding="utf-8-sig"))


@pytest.mark.parametrize("text", CONFIGS)
def test_install_adds_one_entry_and_uninstall_gives_back_the_same_bytes(project, text):
    file = project / "opencode.jsonc"
    file.write_bytes(text.encode())
    before = settings(file)
    dost("install", "opencode")
    dost("install", "opencode")
    assert settings(file) == before | {"plugin": [*before.get("plugin", []), ENTRY]}
    dost("uninstall", "opencode")
    assert file.read_bytes() == text.encode()


def test_a_new_file_is_plain_json_and_goes_again(project):
    dost("install", "opencode")
    assert json.loads((project / "opencode.json").read_text())["plugin"] == [ENTRY]
    assert installed(project) == [(project / "opencode.json", PLUGIN, sys.executable)]
    assert PLUGIN.is_file()
    dost("uninstall", "opencode")
    assert list(project.iterdir()) == []


def test_global_joins_the_list_that_is_there(project):
    folder = Path.home() / ".config" / "opencode"
    folder.mkdir(parents=True)
    (folder / "opencode.jsonc").write_text("{}")
    (folder / "opencode.json").write_text('{"plugin": ["other"]}')
    dost("install", "opencode", "--global")
    assert settings(folder / "opencode.json") == {"plugin": ["other", ENTRY]}
    assert "still enabled" in dost("uninstall", "opencode")
    dost("uninstall", "opencode", "--global")
    assert installed(project) == []


def test_an_entry_of_another_installation_is_updated_and_keeps_its_options(project):
    file = project / "opencode.json"
    file.write_text(json.dumps({"plugin": [["C:\\old\\hooks\\opencode\\dost.js", {"timeout": 5}], "other"]}))
    dost("install", "opencode")
    assert settings(file) == {"plugin": [[ENTRY[0], {"timeout": 5, **ENTRY[1]}], "other"]}


def test_an_entry_added_by_hand_is_removed_without_harm_to_its_neighbours(project):
    file = project / "opencode.json"
    file.write_text('{"plugin": [ // mine\n  "./dost/hooks/opencode/dost.js", "other"]}')
    dost("uninstall", "opencode")
    assert settings(file) == {"plugin": ["other"]}
    assert "// mine" in file.read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX links and modes")
def test_a_linked_private_file_stays_so(project):
    real = project / "dotfiles.json"
    real.write_text("{}")
    real.chmod(0o600)
    (project / "opencode.json").symlink_to(real)
    dost("install", "opencode")
    assert (settings(real), real.stat().st_mode & 0o777) == ({"plugin": [ENTRY]}, 0o600)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n"a": 1\n"b": 2}', "line 3"),
        (b'{"a": [1', "end of file"),
        (b"{a: 1}", "unexpected 'a'"),
        (b'{"plugin": "other"}', "list"),
        (b"[]", "object"),
        ("{}".encode("utf-16"), "utf-8"),
        (b"[" * 100_000, "recursion"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named_and_left_alone(project, data, cause):
    file = project / "opencode.json"
    file.write_bytes(data)
    output = dost("install", "opencode", code=1)
    assert str(file) in output
    assert cause in output
    assert file.read_bytes() == data
