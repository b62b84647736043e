import copy
from itertools import pairwise

import pytest

from tests.support.chats import (
    balanced,
    bash,
    compress,
    dcp,
    folded,
    nudged,
    obey,
    read,
    source,
    steer,
    turn,
    work,
)


def todo(chat, status):
    return chat.call("todowrite", {"todos": [{"content": "Fix it", "status": status}]}, "ok").send()


OCCASIONS = {
    "turn is over": lambda chat: turn(chat, "Next, the refunds."),
    "tests pass": lambda chat: [bash(chat, "pytest | tail", out) for out in ("1 failed", "3 passed")][-1],
    "committed": lambda chat: bash(chat, "git commit -m 'Fix it'", "[main 1a2b3c4] Fix it"),
    "closed a to-do": lambda chat: [todo(chat, status) for status in ("pending", "completed")][-1],
}


@pytest.mark.parametrize("occasion", OCCASIONS)
def test_finished_work_brings_a_nudge_when_there_is_enough_to_gain(occasion):
    small, large = dcp(), dcp()
    work(small, 1)
    assert not nudged(work(large, 5)) and not nudged(OCCASIONS[occasion](small))
    sent = OCCASIONS[occasion](large)
    assert occasion in str(sent.messages[-1]["content"]) and nudged(sent)[0] == "m2"
    assert [m["role"] for m in sent.messages] == [m["role"] for m in large.messages]
    assert "tool_choice" not in sent.body and "DOST" not in str(large.messages)
    assert obey(large, sent).tokens < sent.tokens / 3


def test_unfinished_work_brings_none():
    chat = dcp()
    work(chat, 5)
    bash(chat, "pytest", "1 failed, 2 passed")
    bash(chat, "git commit -m x", "nothing to commit, working tree clean")
    todo(chat, "in_progress")
    assert "[DOST" not in turn(chat, "[Request interrupted by user]").text


def test_ignored_nudges_back_off_and_each_view_extends_the_one_before():
    chat = dcp()
    work(chat, 5)
    views = [turn(chat, f"Question {n}?") for n in range(30)]
    assert [n for n, sent in enumerate(views) if nudged(sent)] == [0, 3, 9, 21]
    assert all(after.messages[: len(before.messages)] == before.messages for before, after in pairwise(views))


def test_a_full_window_brings_a_firm_nudge_though_gentle_ones_were_ignored():
    chat = dcp(window=32_000)
    work(chat, 4)
    for n in range(25):
        turn(chat, f"Question {n}?")
    while not nudged(sent := work(chat, 1)):
        assert sent.rewrite is None
    assert "Call compress now" in sent.results[-1]


def test_nudges_stop_when_protected_content_alone_is_over_the_threshold():
    chat = dcp(window=32_000, protect={"tools": ["spec"]})
    spec = source("spec", 1_080)
    chat.call("spec", {}, spec).send()
    views = [work(chat, 1, lines=60) for _ in range(3)]
    for n in range(25):
        views.append(turn(chat, f"Question {n}?"))
        obey(chat, views[-1])
    limit = (32_000 - 8_000) / 1.15
    assert spec in views[-1].text and views[-1].tokens > 0.7 * limit
    assert not any(map(nudged, views[-20:]))


def test_the_users_own_words_are_nothing_to_gain():
    chat = dcp()
    assert not any(nudged(turn(chat, source(f"pasted{n}", 200))) for n in range(5))


def test_work_before_a_later_summary_is_not_forgotten():
    chat = dcp()
    work(chat, 6)
    compress(chat, "m7", "m7")
    assert [nudged(turn(chat, f"Question {n}?")) for n in range(3)] == [None, None, ("m2", "m10")]


def test_no_nudge_displaces_a_subagents_final_answer():
    chat = dcp()
    chat.messages = chat.messages[:1]
    chat.user("You are a subagent: make the tests pass, and report.").send()
    work(chat, 5)
    assert not nudged(OCCASIONS["tests pass"](chat))


@pytest.mark.parametrize("subagent", [False, True])
def test_nor_that_of_a_subagent_with_its_own_session_however_full_its_window(subagent):
    chat = dcp(window=32_000)
    views = [
        chat.call("read", {"path": f"{n}.py"}, source(f"f{n}", 90)).send(subagent=subagent) for n in range(14)
    ]
    assert any(map(nudged, views)) is not subagent


def test_the_user_can_ask_after_switching_dost_on_again():
    chat = balanced()
    work(chat, 2)
    steer(chat, off=True)
    work(chat, 1)
    steer(chat, off=False, compress=1)
    assert nudged(read(chat, "a"))


def test_the_user_can_ask_once_even_in_manual_mode():
    chat = balanced(manual=True)
    work(chat, 2)
    steer(chat, compress=1, focus="the parser")
    sent = read(chat, "a")
    assert nudged(sent) == ("m2", "m3") and "the parser" in sent.results[-1]
    assert not nudged(read(chat, "b"))


def test_the_user_who_asks_too_early_is_told():
    chat = dcp()
    steer(chat, compress=1)
    assert not nudged(read(chat, "a")) and "nothing to compress" in chat.notices[0]


def until_folded(chat):
    views = [work(chat, 1)]
    while not views[-1].rewrite:
        views.append(work(chat, 1))
        assert len(views) < 150
    return views


def test_where_old_steps_are_folded_the_model_is_not_asked_for_a_summary():
    chat = balanced()
    views = [*until_folded(chat), *(occasion(chat) for occasion in OCCASIONS.values())]
    assert not any(map(nudged, views))


def test_a_stored_summary_that_waited_for_a_fold_causes_no_rewrite_and_then_stands_in_the_digest():
    chat = balanced()
    work(chat, 4)
    arguments = {"from": "m2", "to": "m4", "summary": "Only the coupons are rounded."}
    answer = chat.dost.call_tool("compress", arguments, chat.session)
    chat.call("compress", arguments, answer.replace("Compressed", "Kept your summary of"))
    assert chat.send().rewrite is None
    assert "Only the coupons are rounded." in folded(chat).text


def test_with_no_folds_it_suggests_no_rewrite_that_the_session_has_not_earned():
    def is_nudged(risk):
        chat = balanced(rules={"fold": False}, planner={"max_tokens": 10_000, "risk": risk})
        work(chat, 5)
        chat.call("skill", {"name": "style"}, source("style", 250)).send()
        return bool(nudged(bash(chat, "git commit -m 'Fix it'", "[main 1a2b3c4] Fix it")))

    assert is_nudged("50%") and not is_nudged("1%")


def test_a_host_that_cannot_run_the_tools_hears_nothing_of_them():
    chat = dcp()
    for name in "aab":
        chat.call("read", {"path": name}, source(name, 300))
    sent = chat.say("Done.").user("Next.").send(offer_tools=False)
    assert "superseded" in sent.text and not sent.tools
    assert "compress" not in sent.text and "recall" not in sent.text


def debugging_turns():
    """A file read three times, three failed test runs, a finished subtask and more edits."""
    cart = ("read", {"path": "src/cart.py"}, source("cart", 105))

    def tests(n, failing):
        output = f"Exit code 1\n{source(f'trace{n}', 130)}\n1 failed" if failing else "12 passed"
        return "bash", {"command": f"pytest -k case{n}"}, output

    def edit(n):
        texts = {"oldString": source(f"old{n}", 30), "newString": source(f"new{n}", 40)}
        return "edit", {"path": "src/cart.py", **texts}, "Edited."

    def other(n):
        return "read", {"path": f"src/part{n}.py"}, source(f"part{n}", 115)

    subtask = [cart, tests(1, True), edit(1), cart, tests(2, True), other(1), edit(2), tests(3, True)]
    subtask += [cart, edit(3), tests(4, False)]
    return [[call] for call in subtask] + [[other(n), edit(n)] if n % 2 else [edit(n)] for n in range(4, 13)]


@pytest.mark.parametrize("summary_lines", [2, 25])
@pytest.mark.parametrize("answers", [True, False], ids=["turns end with an answer", "with a result"])
def test_twenty_turns_of_debugging_stay_under_11600_tokens(summary_lines, answers):
    chat, sizes = dcp(), []
    for number, calls in enumerate(debugging_turns()):
        summary = source(f"notes{number}", summary_lines)
        if number:
            if answers:
                chat.say("That is done.")
            sizes.append(obey(chat, chat.user(f"Now do part {number}.").send(), summary).tokens)
        for call in calls:
            sizes.append(obey(chat, chat.call(*call).send(), summary).tokens)
    history = copy.deepcopy(chat.messages)
    text = chat.send().text
    raw = chat.dost.journal(chat.session).record().figures.raw_tokens
    assert raw > 32_000 and max(sizes) <= 11_600 and chat.messages == history
    assert all(f"Now do part {number}." in text for number in range(1, 20))
