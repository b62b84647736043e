"""A line that is typed after `/dost`: how it is read, and that every such line in the docs works."""

import json
import re

import pytest

from dost_plugin.cli import main
from dost_plugin.cli.slash import run
from dost_plugin.transport.commands import IN_HOST
from tests.support.docs import DOCS, ROOT
from tests.support.live import ScriptedAgent

FACT = 'Don\'t run !`touch ran` on C:\\build,  or "deploy" --force'
PLACEHOLDERS = {"TEXT": "beta.py", "QUERY": "beta_7", "HANDLE": "m2", "FOCUS": "the parser", "NUMBER": "1"}


def first_table():
    table = re.search(r"(?s)\| Command \|.*?\n\n", (DOCS / "commands.md").read_text(encoding="utf-8"))[0]
    first_column = " ".join(row.split("|")[1] for row in table.strip().splitlines())
    return re.findall(r"`dost ([^`]+)`", first_column)


def lines_in_the_docs():
    pages = [page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *DOCS.glob("*.md"))]
    typed = re.findall(r"(?m)(?:`|^)/dost ([a-z][^`\n]*)", "\n".join(pages))
    return sorted({*typed, *first_table()})


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    host = ScriptedAgent("s1")
    for name in ("alpha", "beta", *(f"part{number}" for number in range(12))):
        host.read(name, lines=8)
    return "s1"


def test_the_docs_list_every_command_that_works_in_a_host():
    assert {line.split()[0] for line in first_table()} == set(IN_HOST)


@pytest.mark.parametrize("line", lines_in_the_docs())
def test_a_line_from_the_docs_runs_its_command(session, line):
    name = line.split()[0]
    takes_text = any(
        param.required and param.param_type_name == "argument" for param in main.commands[name].params
    )
    if line == name and takes_text:  # The docs only mention this command by its name.
        line += " m2"
    output = run(re.sub(r"\b[A-Z]+\b", lambda word: PLACEHOLDERS.get(word[0], word[0]), line), session)[
        "output"
    ]
    assert output
    assert run("", session)["output"] not in output
    assert not output.startswith(("Error", "Usage"))


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("", "/dost restore"),
        ("trust", "Run `dost trust` in a terminal"),
        ("pin", "no pins"),
        ("pin --list", "Error: No such option: --list"),
        ("pin --remove 3", "Error: Session s1 has no pin '3'"),
        ('pin --remove "use tabs"', "Error: Session s1 has no pin 'use tabs'"),
        ("restore", "Error: Missing argument"),
        ("compress --help", "Usage: /dost compress"),
        ("stats --all", "s1"),
        ("plugins", "backstop"),
        ("tools --json", '"tools"'),
    ],
)
def test_a_line_is_answered_with_no_prompt_for_the_model(session, line, shown):
    answer = run(line, session)
    assert shown in answer["output"]
    assert "prompt" not in answer


@pytest.mark.parametrize(
    "options", ["", "--project", "--json --project", "--session new", "--session=new", "--"]
)
@pytest.mark.parametrize("text", [FACT, '--force is "bad"', '"a" and "b"', "run it with --json"])
def test_a_pin_keeps_its_text_as_typed(tmp_path, monkeypatch, options, text):
    monkeypatch.chdir(tmp_path)
    run(f"pin {options} {text}", "new")
    scope = "--project" if "--project" in options else options.strip("-") and options
    assert json.loads(run(f"pin --json {scope}", "new")["output"])["pins"] == [text]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ('pin "Use tabs."', "Use tabs."),
        ('"pin Use tabs."', "Use tabs."),
        (r'"pin say \"please\" twice"', 'say "please" twice'),
    ],
)
def test_quotation_marks_around_the_whole_text_or_line_only_group_it(line, text):
    assert run(line, "new")["output"].endswith(f"1. {text}")


@pytest.mark.parametrize(
    "line", ["why beta.py --json", "why --json beta.py", "recall beta_7 --page 1 --json"]
)
def test_a_search_takes_its_options_on_either_side(session, line):
    answer = run(line, session)["output"]
    assert "beta" in json.dumps(json.loads(answer))
    assert "--json" not in answer
