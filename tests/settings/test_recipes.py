"""Each settings file in docs/recipes.md does what its heading says, and the defaults do not."""

import re

import pytest
import yaml

from dost_plugin.testing import Chat
from tests.support.chats import bash, source, turn, work
from tests.support.docs import DOCS


def recipe(heading, number=0):
    section = (DOCS / "recipes.md").read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2]
    return yaml.safe_load(re.findall(r"(?s)```yaml\n(.*?)```", section)[number])


def start(settings, **keywords):
    chat = Chat(settings=settings, **keywords)
    chat.user("Tidy up the shop's code.").send()
    return chat


def after_a_pause(chat):
    """Returns the view once the cache has expired, when a fold is free."""
    work(chat, 16)
    chat.now += 2 * 86400
    return work(chat, 1)


def reads_in(sent):
    return sum("_89 = compute" in result for result in sent.results)


def test_cautious_folds_only_near_the_window():
    assert reads_in(after_a_pause(start({}))) < 17
    assert reads_in(after_a_pause(start(recipe("Fold less")))) == 17
    sent = after_a_pause(start(recipe("Fold less"), window=24_000))
    assert reads_in(sent) < 17 and sent.tokens < 24_000


def test_cautious_leaves_nothing_out_of_a_result():
    log = "\n".join(f"compiled unit {number} of the build in {number % 9} ms" for number in range(1500))
    assert "unit 700 " not in bash(start({}), "make", log).text
    assert log in bash(start(recipe("Fold less")), "make", log).text


def test_the_middle_way_keeps_more_steps():
    assert (
        reads_in(after_a_pause(start({}))) < 12 <= reads_in(after_a_pause(start(recipe("Fold less", 1)))) < 17
    )


def test_save_more_sends_fewer_tokens():
    def tokens_sent(settings):
        chat = start(settings)
        outputs = (source(f"probe{number}", 25) for number in range(70))
        return sum(bash(chat, f"./probe.sh {number}", text).tokens for number, text in enumerate(outputs))

    assert tokens_sent(recipe("Save more")) < 0.95 * tokens_sent({})


@pytest.mark.parametrize(("command", "whole"), [("cd infra && terraform plan", True), ("make plan", False)])
def test_never_shrink_this_command(command, whole):
    plan = "\n".join(f"\x1b[32mbucket {number} will be created\x1b[0m" for number in range(1500))
    assert (plan in bash(start(recipe("Never shrink this command")), command, plan).text) == whole


def test_keep_this_file_in_view():
    for settings in ({}, recipe("Keep this file in view")):
        chat = start(settings)
        chat.call("read", {"path": "/shop/docs/schema.md"}, source("table")).send()
        turn(chat, "Now look at the other files.")
        assert (source("table") in after_a_pause(chat).text) == bool(settings)


@pytest.mark.parametrize(("model", "small"), [("qwen3-coder", True), ("claude-sonnet-4-5", False)])
def test_a_small_local_model(model, small):
    chat = start(recipe("Run a small local model"), model=model)
    assert (max(work(chat, 1).tokens for _ in range(10)) < 8_000) == small
