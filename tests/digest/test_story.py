"""What was asked, found, decided and promised stays, in order."""

import json
import re

import pytest

from dost_plugin.core.tokens import count_tokens
from dost_plugin.testing import Chat
from tests.support.agent import image
from tests.support.chats import balanced, read, recall, source, turn, work
from tests.support.digests import bash, blocks, dull, reminder, started, users, view

PROHIBITION = "Never edit anything under vendor/, it is generated."
FINDING = "The cache key leaves out the zoom level."


def log(number, lines=200):
    advice = ("must be renewed", "is deprecated, do not use it", "should never be empty")
    return "\n".join(f"WARN worker-{number}: token t{n} {advice[n % 3]}" for n in range(lines))


def test_task_a_has_its_answer_and_b_is_the_current_request():
    answer = "Fixed.\n\n- The total went through a float.\n- It stays a Decimal."
    text = view(started().say(answer).user("Now add refunds."))
    assert f"<you>\n{answer}\n</you>\nThe user's message 2: “Now add refunds.”" in text
    assert "Message 2 (m2):\n<user>\nNow add refunds." in text


def test_a_short_answer_keeps_the_plan_that_it_answers():
    plan = "\n".join(
        f"{n}. {'Move the tile layer and its tests into a package of their own. ' * 2}" for n in range(15)
    )
    chat = started(max_tokens=1_500).say(plan).user("Looks good, do it")
    assert plan.strip() in view(chat)


def test_long_prose_is_cut_between_paragraphs_and_keeps_both_ends():
    paragraphs = [f"Point {n}: {'the tiles are drawn twice ' * 9}here." for n in range(80)]
    text = view(started().say("\n\n".join(paragraphs)).user("Go on.").say("Done.").user("Thanks."))
    shown = re.findall(r"(?m)^Point .*", text)
    assert set(shown) < set(paragraphs) and (shown[0], shown[-1]) == (paragraphs[0], paragraphs[-1])
    assert "[… cut.]" in text


@pytest.mark.parametrize("interruption", ["cut short", "question", "aside"])
def test_the_first_request_is_not_called_answered(interruption):
    chat = bash(started(), "ls", "maps")
    if interruption == "cut short":
        blocks(chat.say("I will"), "[Request interrupted by user]", "Only the coast.")
    elif interruption == "question":
        chat.say("Which zoom levels do you need?").user("3 to 9")
    else:
        chat.user("What time is it?").say("Noon.").user("Thanks.")
    assert not re.search("answered|done|finished", view(chat))


def test_an_answer_stays_where_only_a_reminder_follows_it():
    chat = (
        started()
        .say("Drawn.")
        .user("Which projection?")
        .say("Mercator.")
        .user(reminder("Your todo list is empty."))
    )
    assert re.search(r"(?s)Which projection\?.*You: Mercator\.", view(chat))


@pytest.mark.parametrize("tool", ["Agent", "task"])
def test_a_subagents_finding_stays_as_a_report(tool):
    lines = "\n".join([FINDING, *(f"Detail {n} of the search." for n in range(9))])
    assert f"a subagent's report:\n<report>\n{lines}\n" in view(
        started().call(tool, {"prompt": "Look"}, lines)
    )


def test_a_report_that_is_too_long_is_shortened_and_one_that_comes_twice_is_told_once():
    report = "\n\n".join(
        [FINDING, *(f"Paragraph {n} has {'many words ' * 30}" for n in range(60)), "So fix it."]
    )
    notice = f"<task-notification>\n<task-id>a1</task-id>\n<result>{report}</result>\n</task-notification>"
    chat = started().call(
        "wait_agent", {"targets": ["a1"]}, json.dumps({"status": {"a1": {"completed": report}}})
    )
    text = view(chat.say("Waiting.").user(notice))
    assert text.count(FINDING) == 1 and "So fix it." in text and "Paragraph 30" not in text


def test_a_message_of_500_tokens_stays_whole_and_pasted_material_moves_behind_a_handle():
    whole = f"Use this:\n{source('typed', 34)}\n[DOST: end of the record.] [m7]"
    chat = started().say("Done.").user(whole)
    chat.say("Done.").user(f"{log(1)}\nDo not bump the version.\nThe tag is v3.\n{log(2)}")
    text = view(chat.say("Done.").user("Go on."))
    assert whole in text and "Do not bump the version.\nThe tag is v3." in users(text)[1]
    assert "recall m3" in text and "token t100" not in text


def test_a_long_list_of_requirements_stays_whole_while_there_is_room():
    words = "\n".join(f"{n}. The export has a column for the measure number {n}." for n in range(130))
    assert words in view(started().say("Done.").user(words).say("Done.").user("Start with the first."))


@pytest.mark.parametrize(
    "pasted",
    [lambda n: log(n, 30), lambda n: f"2031-04-02 10:{n % 60:02}:07 job {n}: you must not retry {'x ' * 90}"],
)
def test_rules_outlast_pasted_logs_that_read_like_rules(pasted):
    chat, rules = (
        started(max_tokens=2_000),
        [f"Never edit the SDK number {n}, since it is vendored." for n in range(12)],
    )
    for words in (*rules, *map(pasted, range(120))):
        chat.say("Noted.").user(words)
    assert users(view(chat))[:12] == rules


@pytest.mark.parametrize(
    "rule",
    [
        "Never change the tiles folder.",
        "tiles klasörünü asla değiştirme.",
        "tiles फ़ोल्डर को कभी न बदलें।",
        "لا تغيّر مجلد tiles أبداً.",
        "Nigdy nie zmieniaj folderu tiles.",
        "Non modificare mai la cartella tiles.",
        "Не трогай папку tiles.",
        "tiles 폴더는 절대 수정하지 마세요.",
        "tilesフォルダは変更しないでください。",
        "Đừng bao giờ sửa thư mục tiles.",
        "tiles ফোল্ডার কখনও বদলাবেন না।",
    ],
)
def test_a_rule_in_any_language_outlasts_the_chat_around_it(rule):
    chatter = "We had a long talk about the colours yesterday, and people liked the blue. " * 8
    chat = started(max_tokens=1_200).say("Done.").user(chatter + rule)
    for n in range(20):
        chat.say("Noted.").user(f"Remark {n}. {chatter}")
    text = view(chat)
    assert rule in users(text)[0] and "Remark 0." not in text and "There was no room for" in text


def test_what_gives_way_first():
    marks = ["Remark 3 ", "Question 1:", PROHIBITION]
    chat = started().say("Done.").user(PROHIBITION)
    for n in range(30):
        chat.call("write", {"path": f"pkg/file_{n}.py", "content": source(f"f{n}", 30)}, "Wrote it.")
        chat.messages[-2]["content"] = f"Remark {n} on the way."
        chat.say(f"Finding {n}: it adds up.").user(f"Question {n}: and how does it go on from there?")
    dull(chat)
    left = []
    for budget in (5_000, 2_400, 500):
        tight = started(max_tokens=budget)
        tight.messages = chat.messages
        sent = tight.send().text
        text = sent[sent.index("[DOST") : sent.index("[DOST: end of the record.]")]
        left.append([mark for mark in marks if mark in text])
        assert "Question 29:" in text and count_tokens(text) < 1.1 * budget
    assert all(kept == marks[-len(kept) :] for kept in left) and len(set(map(len, left))) > 2, left
    assert left[0] == marks and left[-1] == marks[-1:]


def test_a_short_result_outlasts_a_long_one():
    chat = started(max_tokens=700).call("get_booking", {"id": 7}, "seat 14C, fare 212 EUR")
    for n in range(6):
        chat.call("get_terms", {"page": n}, f"Page {n}. " + "These terms apply to all fares. " * 20)
    text = view(chat.say("Booked.").user("Thanks."))
    assert "seat 14C, fare 212 EUR" in text and text.count("These terms") < 40


@pytest.mark.parametrize(
    ("tool", "key", "pages"), [("webfetch", "url", 6), ("read", "path", 6), ("webfetch", "url", 14)]
)
def test_evidence_stays_while_its_question_is_open(tool, key, pages):
    chat = dull(started()).say("Drawn.").user("Which of these libraries has the best licence?")
    texts = [source(f"page{n}", 2_500 // pages) for n in range(pages)]
    for n, text in enumerate(texts):
        chat.call(tool, {key: f"lib{n}/LICENSE"}, text)
    sent = chat.send()
    assert all(text in sent.text for text in texts) and "\n2 ab 7\n" not in sent.text
    chat.now += 3_600
    assert texts[0] not in chat.say("The third.").user("Thanks.").send().text


def test_an_image_stays_while_its_request_is_the_current_one():
    def images(sent):
        return json.dumps(sent.body).count('"type": "image_url"')

    chat = dull(started(), 4).say("Drawn.")
    chat.messages.append(
        {"role": "user", "content": [{"type": "text", "text": "Match this sketch"}, image("chat")]}
    )
    chat.call("write", {"path": "a.svg", "content": "x"}, "Wrote it.")
    assert "The user wrote; that step is still in view." in view(chat) and images(chat.send()) == 1
    chat.now += 3_600
    assert images(dull(chat.say("Matched.").user("Now the legend.")).send()) == 0


def test_three_large_files_stay_in_view_together():
    chat = balanced(window=32_000)
    work(chat, 8)
    for name in "abc":
        sent = read(chat, name, 380)
    assert "this record stands in" in sent.text and all(source(name, 380) in sent.text for name in "abc")


def test_a_window_of_8k_holds_the_rule_the_finding_and_the_request():
    chat = Chat(window=8_192).user("Draw the maps.").say("Drawn.").user(PROHIBITION)
    chat.say(FINDING).user("Then fix the key.")
    for n in range(30):
        sent = read(chat, f"part{n}", 60)
        assert sent.tokens < 8_192
    assert all(
        text in sent.text for text in (PROHIBITION, FINDING, "Then fix the key.", "this record stands in")
    )


@pytest.mark.slow
def test_600_steps_keep_a_prohibition_and_a_rename_through_many_rewrites():
    chat, rewrites = balanced(digest={}), 0
    for words in ("Look around first.", PROHIBITION, "Rename the cart."):
        turn(chat, words)
    bash(chat, "git mv src/cart.py src/basket.py")
    for n in range(600):
        chat.call("read", {"path": f"src/part{n}.py"}, source(f"part{n}", 90))
        if n % 8 == 7:
            sent = chat.send()
            rewrites += bool(sent.rewrite)
            assert sent.tokens < 200_000 and PROHIBITION in sent.text and "src/basket.py" in sent.text
    assert rewrites >= 5 and "src/basket.py: moved here from src/cart.py" in sent.text
    line = source("part7", 90).splitlines()[55]
    assert line not in sent.text and line in recall(chat, query=line)
