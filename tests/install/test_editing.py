"""Any change to any layout of TOML or JSON means what it should, and can be taken back."""

import json
import random

import pytest

from dost_plugin.hosts.editing import installs
from dost_plugin.hosts.editing.config_file import ConfigFile

ROOT_LINES = [
    "# about\n",
    "\n",
    'model = "a" # mine\n',
    "s = '''\n[a]\n'''\n",
    "list = [\n  [1],\n]\n",
    "d.e = 1\n",
]
SECTIONS = [
    "[a]\nurl = 'mine'  # note\n",
    "[a.b]\n\n# next\n",
    '  [ "p" . q ]  # spaced\nk = 1\n',
    "[[hooks.Stop]]\nhooks = []\n",
    "[[hooks.Start]]\n[[hooks.Start.hooks]]\ncommand = 'x'\n",
    "[[hooks.Stop]]\n# empty\n",
    "[servers.other]\nenv = { A = '[é]' }\n",
]
MEMBERS = [
    '"a": {"url": "mine"}',
    '"hooks": {"Stop": [{"hooks": []}]}',
    '"servers": {}',
    '"x": [1, /* ] */ 2]',
]
SERVER = {"command": "sh", "args": ['/a "b"/é\\/mark.sh'], "on": True}
HOOK = {"hooks": [{"command": "mark.sh"}]}


def some_toml(chance):
    text = "".join(
        chance.sample(ROOT_LINES, chance.randrange(5)) + chance.sample(SECTIONS, chance.randrange(8))
    )
    return text.rstrip("\n") if chance.random() < 0.3 else text


def some_json(chance):
    gap = chance.choice(["", " ", "\n  ", "\n\t"])
    members = chance.sample(MEMBERS, chance.randrange(1, 5))
    return "{" + gap + f",{gap}".join(members) + chance.choice(["", ",", " // last\n", "\n"]) + "}"


@pytest.mark.parametrize(("name", "make"), [("config.toml", some_toml), ("config.json", some_json)])
def test_generated_layouts(name, make, tmp_path):
    file = tmp_path / name
    for seed in range(30):
        chance = random.Random(seed)
        before = chance.choice(["", "\ufeff"]) + make(chance).replace("\n", chance.choice(["\n", "\r\n"]))
        file.write_bytes(before.encode())
        wanted = json.loads(json.dumps(ConfigFile(file).get()))
        wanted.setdefault("a", {})["url"] = "dosts"
        wanted.setdefault("servers", {})["dost"] = SERVER
        wanted.setdefault("hooks", {}).setdefault("Stop", []).append(HOOK)

        with installs.editing("test", tmp_path) as editing:
            editing.set_value(file, ("a", "url"), "dosts")
            editing.set_value(file, ("servers", "dost"), SERVER, marker="mark.sh")
            editing.add_item(file, ("hooks", "Stop"), HOOK, marker="mark.sh")
        assert ConfigFile(file).get() == wanted, seed
        installs.undo("test", tmp_path)
        assert file.read_bytes().decode() == before, seed
