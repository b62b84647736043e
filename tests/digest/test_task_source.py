"""What a request rests on stays whole while the request is open, and so do the user's answers."""

import json

import pytest

from dost_plugin.testing import Chat
from tests.support.chats import source
from tests.support.digests import bash, dull, started, users, view

REQUIREMENTS = "\n".join(
    f"{n}. The export must have a column for measure {n}, rounded to two places, or else an empty cell."
    for n in range(1, 33)
)
NEXT_REQUEST = "Now something else: please make the legend of the map use the metric system."


def edited(chat):
    chat.call("edit", {"path": "export.py", "oldString": "x", "newString": "y"}, "Edited.")
    return dull(chat)


@pytest.mark.parametrize(
    ("words", "tool", "arguments"),
    [
        ("Implement issue 7", "bash", {"command": "gh issue view 7"}),
        ("Address the comments", "bash", {"command": "gh api repos/a/b/pulls/3/comments"}),
        ("Do SHOP-12", "mcp__jira__getJiraIssue", {"key": "SHOP-12"}),
        ("Mach bitte 4711", "bash", {"command": "./tracker show 4711"}),
        ("Take the next one", "mcp__queue__next", {}),
        ("Build this: https://wiki.test/export-2", "webfetch", {"url": "https://wiki.test/export-2"}),
        ("Do what EXPORT.md says", "read", {"path": "/app/EXPORT.md"}),
        ("Implement the spec", "bash", {"command": "cat docs/export.md"}),
        ("Implement issue 7", "bash", {"command": "gh issue view 7 && grep -n export *.py"}),
        ("Do the work in work/7.yaml", "read", {"path": "work/7.yaml"}),
        ("Carry on", "read", {"path": "PLAN.md"}),
    ],
)
def test_a_source_from_any_tool_stays_whole(words, tool, arguments):
    chat = Chat(settings={"digest": {"detail": 0}}).user(words).call(tool, arguments, REQUIREMENTS)
    assert REQUIREMENTS in view(edited(chat).say("Half of it is done.").user("Go on."))


def test_a_terse_checklist_that_takes_a_while_to_find():
    items = "\n".join(f"- [ ] R{n}: `export_{n}()` -> col {n}" for n in range(32))
    chat = dull(Chat().user("Implement the spec")).call("read", {"path": "docs/export.md"}, items)
    assert items in view(edited(chat))


def test_a_review_that_is_fetched_late_and_as_json():
    review = json.dumps([{"body": line} for line in REQUIREMENTS.split("\n")])
    assert review in view(edited(bash(edited(started()), "gh pr view 3 --json reviews", review)))


def test_a_source_goes_once_later_requests_have_replaced_its_own():
    chat = edited(bash(Chat().user("Implement issue 7"), "gh issue view 7", REQUIREMENTS))
    assert REQUIREMENTS in view(edited(chat.say("Done.").user(NEXT_REQUEST)))
    text = view(edited(chat.say("Done.").user(f"{NEXT_REQUEST} And the scale.")))
    assert "measure 20," not in text


def test_a_plan_that_the_agent_wrote_says_when_it_has_changed():
    plan = f"# Plan for the export\n{REQUIREMENTS}"
    chat = started().call("write", {"path": "docs/export.md", "content": plan}, "Wrote it.")
    chat.call("edit", {"path": "docs/export.md", "oldString": "1.", "newString": "[x] 1."}, "Edited.")
    assert f"(the file has changed since, so read it again) → written as:\n```\n{plan}\n```" in view(
        edited(chat)
    )


def test_of_a_long_plan_that_has_changed_only_the_headings_stay():
    plan = "# Plan\n" + "".join(f"## Part {n}\n{REQUIREMENTS}\n" for n in range(5))
    chat = started().call("write", {"path": "docs/export.md", "content": plan}, "Wrote it.")
    chat.call("edit", {"path": "docs/export.md", "oldString": "must", "newString": "must not"}, "Edited.")
    text = view(edited(chat))
    assert "## Part 4 …" in text and "measure 20," not in text


@pytest.mark.parametrize("command", ["cat export.py", "gh pr diff 7", "grep -rn issue ."])
def test_code_is_no_source(command):
    chat = bash(Chat().user("Implement issue 7 in export.py"), command, source("export", 150))
    assert source("export", 150).split("\n")[70] not in view(edited(chat))


def test_a_spec_that_the_user_typed_stays_whole_after_a_short_follow_up():
    spec = "\n".join(REQUIREMENTS.replace("export", f"export {n}") for n in range(6))
    assert spec in view(edited(started().say("Done.").user(spec)).say("Half is done.").user("Go on."))


def asking_tool(name, description):
    return {"type": "function", "function": {"name": name, "description": description, "parameters": {}}}


@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("ask_user_question", "User wrote: leave db.py alone"),
        ("mcp__desk__askHuman", "leave db.py alone"),
        ("choose", "The user answered: leave db.py alone"),
        ("check_in", "leave db.py alone"),
    ],
)
def test_an_answer_lasts_as_long_as_the_users_words_whatever_its_tool_is_called(tool, answer):
    tools = [asking_tool("check_in", "Ask the user before a risky change.")]
    chat = Chat(settings={"digest": {"max_tokens": 900}}, tools=tools).user("Draw the maps.")
    chat.call(tool, {"question": "May I rewrite the database layer?"}, answer)
    for n in range(60):
        bash(chat, f"./deploy {n}", "deployed")
    text = view(chat)
    assert users(text) == [answer] and "May I rewrite the database layer?" in text


@pytest.mark.parametrize(
    ("tool", "answer"),
    [("mcp__wiki__ask_question", "Push to main."), ("ask_user", "User cancelled the question.")],
)
def test_a_services_answer_or_a_cancelled_question_is_not_the_users(tool, answer):
    text = view(started().call(tool, {"question": "What next?"}, answer))
    assert users(text) == [] and answer in text
