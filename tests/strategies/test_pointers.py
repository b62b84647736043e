"""Pointers to text in view. test_lossless_forms.py follows them through generated sessions."""

import json

import pytest

from tests.support.chats import balanced, compress, source
from tests.support.shrunk import THINNED, arriving, build_log, result_of, shown, with_gutter


def function(name, lines=18):
    return f"def {name}():\n{source(name, lines)}\n"


FILE = "\n".join(map(function, ["cart", "tax", "fee", "ship"]))  # Each function takes 20 lines.
LINES = FILE.split("\n")
EDITED = FILE.replace("tax_7 =", "discount =")


def read(chat, text, path="cart.py", **arguments):
    numbered = with_gutter(text, arguments.get("offset", 1))
    return shown(chat.call("read", {"path": path, **arguments}, numbered))[-1]


def read_lines(chat, first, last):
    return read(chat, "\n".join(LINES[first - 1 : last]), offset=first, limit=last - first + 1)


def after_an_edit():
    """A file is read, edited and read again."""
    chat = arriving()
    read(chat, FILE)
    chat.call("edit", {"path": "cart.py", "old_string": "a", "new_string": "b"}, "Edited.").send()
    return chat, read(chat, EDITED)


def test_the_same_lines_of_the_same_file_become_a_pointer():
    view = after_an_edit()[1]
    assert view.startswith(f"{THINNED}\n[DOST: lines 1-20 as in m2]\n21→def tax():\n")
    assert view.endswith(f"29→{EDITED.splitlines()[28]}\n[DOST: lines 30-80 as in m2]")


def test_the_text_after_a_pointer_does_not_resume_in_the_middle_of_a_function():
    chat = arriving()
    read_lines(chat, 1, 50)
    assert "[DOST: lines 5-40 as in m2]\n41→def fee():" in read_lines(chat, 5, 79)


def test_two_methods_that_share_lines_are_both_shown():
    shared = source("common", 14)
    chat = arriving()
    read(chat, f"def pay():\n{shared}\n\n{source('pay')}")
    assert "as in" not in read(chat, f"def refund():\n{shared}\n\n{source('refund')}", offset=200)


def test_another_files_equal_text_is_shown():
    chat = arriving()
    read(chat, FILE)
    assert "as in" not in read(chat, FILE, path="copy/cart.py")
    assert result_of("cat a.py", FILE, chat) == result_of("cat b.py", FILE, chat) == FILE


def test_the_same_calls_equal_output_becomes_a_pointer():
    chat = arriving()
    result_of("make", build_log(40), chat)
    assert result_of("make", build_log(40), chat) == "[DOST: exactly the same output as the same call in m2.]"
    assert result_of("make", build_log(40), chat) == build_log(40)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda status: json.dumps({"status": status, "output": build_log(40)}),
        lambda status: f"{build_log(40)}\n[The command completed: {status}]",
        lambda status: f"Script {status}\nWall time 1.0 seconds\nOutput:\n{build_log(40)}",
    ],
)
def test_a_new_status_around_the_same_log_shows(wrap):
    chat = arriving().call("job", {"id": 7}, wrap("running")).call("bash", {"command": "./cancel 7"}, "ok")
    assert "cancelled" in shown(chat.call("job", {"id": 7}, wrap("cancelled")))[-1]


def test_without_handles_no_pointer_leads_past_a_run_that_printed_something_else():
    chat = arriving()
    for name in ("red", "green", "red"):
        chat.call("bash", {"command": "make"}, build_log(40, name)).call("bash", {"command": "./fix"}, "ok")
    assert chat.send(offer_tools=False).results[4] == build_log(40, "red")


def test_asking_again_gets_the_lines():
    assert read(after_an_edit()[0], EDITED) == with_gutter(EDITED)


def test_so_does_asking_for_just_those_lines():
    view = read_lines(after_an_edit()[0], 41, 79)
    assert all(line in view for line in LINES[40:79])


def test_so_does_asking_a_host_that_only_says_unchanged():
    chat, _ = after_an_edit()
    assert with_gutter(EDITED) in shown(chat.call("read", {"path": "cart.py"}, "File unchanged."))[-1]


def test_a_close_look_at_a_few_lines_gets_them():
    chat = arriving()
    read(chat, FILE)
    assert "as in" not in read_lines(chat, 5, 28)
    assert read_lines(chat, 5, 48) == "[DOST: lines 5-48 as in m2]"


def test_the_text_comes_back_in_its_short_form_when_the_target_goes():
    chat, _ = after_an_edit()
    assert compress(chat, "m2", "m3").startswith("Compressed")
    text = chat.send().text
    assert all(line in text for line in EDITED.split("\n")) and "in m2" not in text and "     7\t" not in text


def test_no_pointer_leads_to_a_pointer():
    chat, _ = after_an_edit()
    for name in "abc":
        result_of(f"ls {name}", name, chat)
    view = read(chat, EDITED, limit=99)
    assert "lines 1-20 as in m2]" in view and "lines 30-80 as in m2]" in view


def test_no_pointer_leads_into_a_gap():
    chat = arriving()
    log = build_log(900)
    assert "step_450.o" not in result_of("cat build.log", log, chat)
    middle = "\n".join(log.split("\n")[399:500])
    assert result_of("sed -n 400,500p build.log", middle, chat) == middle


def test_a_writes_echo_points_to_the_call():
    echo = f"The result of `cat -n`:\n{with_gutter(FILE)}"
    chat = arriving().call("write", {"path": "cart.py", "content": FILE}, echo)
    assert "[DOST: lines 1-79 as in your call in m2, from `def cart():` to `ship_17 = " in shown(chat)[-1]


def test_numbers_that_were_asked_for_are_not_left_to_be_counted():
    chat = arriving()
    result_of("cat cart.py", FILE, chat)
    assert result_of("nl -ba cart.py", with_gutter(FILE), chat) == with_gutter(FILE, gutter="{}\t")


def test_one_of_several_results_is_named_by_its_place():
    chat = arriving().call("bash", {"command": "ls"}, "a").call("bash", {"command": "cat cart.py"}, FILE)
    first, _, second, _ = chat.messages[-4:]
    first["tool_calls"] += second["tool_calls"]
    del chat.messages[-2]
    assert "39 lines as in result 2 of m2," in result_of("sed -n 1,39p cart.py", "\n".join(LINES[:39]), chat)


def test_without_handles_a_pointer_names_the_call():
    chat = arriving().call("bash", {"command": "cat cart.py"}, FILE)
    chat.call("bash", {"command": "sed -n 1,39p cart.py"}, "\n".join(LINES[:39]))
    assert "39 lines as in bash cat cart.py above," in chat.send(offer_tools=False).results[-1]


def test_pointers_to_lines_can_be_switched_off():
    chat = arriving(repeats={"runs": False})
    result_of("cat cart.py", FILE, chat)
    assert result_of("cat ./cart.py", EDITED, chat) == EDITED


def test_text_that_comes_back_does_not_overflow_the_window():
    chat = balanced(window=16_000, rules={"fold": False})
    big = source("big", 500)
    for n in range(12):
        sent = chat.call(
            "read", {"path": "a.py", "limit": 900 + n}, f"{big}\n\n{source(f'own{n}', 60)}"
        ).send()
        assert sent.tokens < 16_000
