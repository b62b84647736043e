import re

import pytest

from dost_plugin.core.tokens import count_tokens
from tests.support.chats import balanced, compress, dcp, folded, read, recall, source, turn, work


def test_by_handle_it_returns_all_of_a_step_word_for_word():
    code = 'def f():\r\n\treturn "é\\n"  \n'
    chat = dcp().call("write", {"path": "a.py", "content": code}, "Wrote it.")
    turn(chat, "Thanks.", "It is written.")
    assert code in recall(chat, handle="[m2]") and "Wrote it." in recall(chat, handle=2)
    assert re.search(r"(?s)checkout bug.*Wrote it.*It is written.*Thanks", recall(chat, handle="m1-m3"))


@pytest.mark.parametrize("query", ["needle_17", "src/needle.py", "needle_17 = compute(basket, 17)"])
def test_by_query_identifiers_and_paths_match(query):
    chat = dcp()
    read(chat, "needle")
    work(chat, 3)
    compress(chat, "m2", "m5")
    chat.send()
    assert recall(chat, query=query).startswith("--- m2 ")


@pytest.mark.parametrize(
    "text", [source("big", 900), "x" * 90_000, "日本語 " * 9_000], ids=["lines", "one line", "Japanese"]
)
def test_pages_join_up_exactly(text):
    chat = dcp()
    chat.call("read", {"path": "big"}, text).send()
    total = int(re.search(r"Page 1 of (\d+)", recall(chat, handle="m2"))[1])
    pages = [recall(chat, handle="m2", page=page).rpartition("\n[Page")[0] for page in range(1, total + 1)]
    assert "".join(pages).endswith(f"\n{text}") and max(map(count_tokens, pages)) < 4_400
    assert f"there are {total} pages" in recall(chat, handle="m2", page=total + 1)


def test_what_was_said_outranks_the_output_that_repeats_its_words():
    chat = dcp(judgment={"recall": {"page_tokens": 400}})
    turn(chat, "No, round each refund down.")
    for n in range(20):
        chat.call(
            "read", {"path": f"{n}.py"}, f"def round_refund_{n}(user, refund): ...\n{source(f'f{n}', 4)}"
        )
    chat.send()
    assert "round each refund down" in recall(chat, query="How does the user want refunds rounded?")


def test_passages_of_one_result_stand_in_order_under_one_heading_with_gaps_marked():
    text = f"{source('a', 30)}\nthe zebra is late\n{source('b', 30)}\nthe zebra, the zebra is early"
    chat = dcp().call("bash", {"command": "cat log"}, text)
    chat.send()
    found = recall(chat, query="zebra")
    assert found.count("--- m2 ") == 1 and re.search(r"(?s)⋮\n.*is late.*\n⋮\n.*is early", found)
    assert all(piece.strip() in text for piece in found.split("⋮")[1:])


def test_a_hosts_notice_is_not_headed_as_the_users():
    chat = dcp()
    turn(chat, "<task-notification>the zebra job has ended</task-notification>")
    assert recall(chat, query="zebra").startswith("--- m2 host")


def test_matches_come_in_pages_too():
    chat = dcp(judgment={"recall": {"page_tokens": 200}})
    for n in range(16):
        chat.call("bash", {"command": f"run {n}"}, f"ERR_4012 in case {n}").send()
    pages = [recall(chat, query="ERR_4012", page=page) for page in (1, 2, 3)]
    assert sorted(map(int, re.findall(r"in case (\d+)", "".join(pages)))) == list(range(16))
    assert "page 2" in pages[0] and pages[2].startswith("Nothing more")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [({}, "give a `handle`"), ({"handle": "m40"}, "m1 to m1"), ({"query": "zebra_9"}, "Try an exact name")],
)
def test_a_bad_call_gets_advice(arguments, advice):
    assert advice in recall(dcp(), **arguments)


def test_it_reaches_this_session_only():
    chat = dcp()
    read(chat, "secret")
    chat.session, chat.messages = "other", chat.messages[:2]
    chat.send()
    assert "secret" not in recall(chat, query="secret_3") + recall(chat, handle="m2")


def test_fold_wait_a_day_restart_recall():
    chat = balanced()
    read(chat, "old")
    assert source("old") not in folded(chat).text
    chat.now += 86_400
    assert source("old") in recall(chat.restart(), handle="m2")


@pytest.mark.parametrize("preset", ["balanced", "dcp", "dost"])
def test_recalled_text_is_still_there_in_the_next_requests(preset):
    chat = balanced(preset=preset)
    read(chat, "old", 200)
    compress(chat, "m2", "m2") if preset == "dcp" else folded(chat)
    assert source("old", 200) not in chat.send().text
    chat.call("recall", {"handle": "m2"})
    for _ in range(3):
        chat.now += 3_600
        assert source("old", 200) in work(chat, 1).text


def after_reading_a_limit():
    return dcp().call("read", {"path": "/shop/config.py"}, "LIMIT = 10")


def heading_of_the_read(chat, **arguments):
    chat.send()
    return re.search(r"--- m2 result.*", recall(chat, **arguments))[0]


EDIT = {"path": "/shop/config.py", "old_string": "10", "new_string": "250"}


@pytest.mark.parametrize("arguments", [{"query": "LIMIT"}, {"handle": "m2"}])
@pytest.mark.parametrize(
    ("call", "remark"),
    [
        (("edit", EDIT, "Edit applied successfully."), " (config.py changed later, in m3)"),
        (("bash", {"command": "rm /shop/config.py"}, ""), " (config.py was deleted later, in m3)"),
        (("bash", {"command": "python bump.py"}, "ok"), " (config.py may have changed since)"),
        (("edit", {**EDIT, "path": "/shop/tax.py"}, "Edit applied successfully."), ""),
        (("edit", EDIT, "Error: no such text"), ""),
        (("bash", {"command": "git status"}, "clean"), ""),
    ],
)
def test_it_says_when_a_file_has_changed_since_the_text(call, remark, arguments):
    heading = heading_of_the_read(after_reading_a_limit().call(*call), **arguments)
    assert heading == f"--- m2 result of read /shop/config.py{remark}"


def test_the_latest_version_of_a_file_has_no_warning():
    chat = after_reading_a_limit().call("edit", EDIT, "Edit applied successfully.")
    chat.call("read", {"path": "/shop/config.py"}, "LIMIT = 250").send()
    assert "changed" not in recall(chat, handle="m3-m4")


@pytest.mark.parametrize(
    ("command", "output"),
    [("grep -rn LIMIT /shop", "/shop/config.py:1:LIMIT = 10"), ("cat /shop/config.py; ls", "LIMIT = 10")],
)
def test_it_warns_of_a_changed_file_in_a_commands_output_too(command, output):
    chat = dcp().call("bash", {"command": command}, output).call("edit", EDIT, "Edit applied successfully.")
    assert heading_of_the_read(chat, query="LIMIT").endswith("(config.py changed later, in m3)")


def test_matches_from_another_session_show_their_age_and_later_changes():
    chat = dcp(judgment={"recall": {"project": True}})
    chat.call("read", {"path": "/shop/config.py"}, "LIMIT = 10").send()
    chat.now += 2 * 86_400
    turn(chat, "The LIMIT is fine.")
    chat.now += 3 * 3_600
    chat.session = "next"
    chat.messages[1:] = [{"role": "user", "content": "Raise it."}]
    chat.call("edit", EDIT, "Edit applied successfully.").send()
    found = recall(chat, query="LIMIT", project=True)
    read_heading = r"--- (\w{6}/m2) result .* \(2027-01-1\d, 2 days ago; config.py changed later, in m2\)"
    assert re.search(r"/m3 user \(2027-01-1\d, 3 hours ago\)", found)
    assert re.search(read_heading, recall(chat, handle=re.search(read_heading, found)[1]))
