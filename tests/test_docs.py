"""The examples in the docs run, and their links work."""

import re
import runpy
import shlex
import shutil
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from dost_plugin.cli import main
from dost_plugin.testing import Chat
from tests.support.chats import turn
from tests.support.docs import DOCS, ROOT, blocks

PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")])


def commands():
    shown = [code for page in PAGES for _, code in blocks(page, "(?:sh|console)")]
    return re.findall(r"(?m)^(?:\$ |python dev\.py )?dost (.*?)(?: +#.*)?$", "\n".join(shown))


@pytest.mark.parametrize("command", commands())
def test_a_command(command, tmp_path, monkeypatch):
    """Those that need a host or a provider are only parsed here: the hosts' own tests run them."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    words = shlex.split(command)
    runs = "examples/" in command or words[0] in ("install", "init")
    if runs or words[0] != "run":
        result = CliRunner().invoke(main, words if runs else [*words, "--help"])
        assert result.exit_code == 0, result.output
    else:
        assert words[1] in CliRunner().invoke(main, ["run", "--help"]).output


@pytest.mark.parametrize("page", ["judgment.md", "providers.md", "tool-selection.md"])
def test_the_settings_on_a_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert blocks(page, "yaml")
    for _, text in blocks(page, "yaml"):
        Path(".dost.yaml").write_text(text, encoding="utf-8")
        for words in (["trust"], ["config", "check"]):
            result = CliRunner().invoke(main, words, input="y\n")
            assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("way", ["file", "entry point"])
def test_the_tutorial(way, tmp_path, monkeypatch):
    page, names = "writing-a-strategy.md", ("stale_pages.py", "test.py", "tokens.py", "tickets.py")
    monkeypatch.chdir(tmp_path)
    for name, (_, code) in zip(names, blocks(page, "python"), strict=True):
        Path(name).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    runpy.run_path("test.py")["test_a_page_goes_after_the_set_number_of_turns"]()

    settings = {**yaml.safe_load(blocks(page, "yaml")[0][1]), "planner": {"timing": "immediate"}}
    if way == "entry point":
        named = tomllib.loads(blocks(page, "toml")[0][1])["project"]["entry-points"]["dost"]
        entries = [EntryPoint(name, value, "dost") for name, value in named.items()]
        monkeypatch.setattr("dost_plugin.engine.plugins.entry_points", lambda group: entries)
        settings["plugins"] = []
    settings["plugins"] += names[2:]
    chat = Chat(settings=settings).user("Look it up.").call("webfetch", {}, f"The page. ghp_{'x' * 36}")
    assert ["The page. [withheld]" in turn(chat, "And?").text for _ in range(3)] == [True, True, False]
    assert "Ticket 7 is open." in chat.call("lookup_ticket", {"id": "7"}).send().text
    del sys.modules["stale_pages"]


def test_the_reference_is_current():
    script = runpy.run_path(str(DOCS / "make_reference.py"))
    assert script["page"]() == script["PAGE"].read_text(encoding="utf-8"), "run docs/make_reference.py"
