import re

import pytest

from tests.support.chats import balanced, bash, recall, source, turn


def arrives(command, output):
    sent = bash(balanced(), command, output)
    assert sent.rewrite is None
    return sent.results[-1].removesuffix("[m2]").rstrip("\n")


@pytest.mark.parametrize(
    ("noisy", "clean"),
    [
        ("\x1b[1;32mok\x1b[0m \x1b]8;;http://a\x07link\x1b]8;;\x07", "ok link"),
        ("get 1%\rget 50%\rget 100%\r\ndone", "get 100%\r\ndone"),
        (
            "\n".join(f"fetch {n}%|███ | {n}/99 [{n}.5it/s]" for n in range(9)),
            "fetch 8%|███ | 8/99 [8.5it/s]",
        ),
        ("start\n⠋ building\n⠙ building\n⠹ building\nbuilt", "start\n⠹ building\nbuilt"),
    ],
)
def test_escapes_and_progress_bars_go(noisy, clean):
    assert arrives("make", noisy) == clean


@pytest.mark.parametrize(
    "table",
    [
        "| 1 | 50% | 20% |\n| 2 | 60% | 30% |",
        "10 ████\n20 ██████\n30 ███",
        "part1 ████ 40%\npart2 █████ 50%",
        "███████ 70%\n███ 30%",
    ],
)
def test_tables_and_charts_stay(table):
    assert arrives("report", table) == table


def test_a_giant_result_keeps_its_head_tail_and_errors_and_a_handle():
    log = "\n".join([source("early", 2_000), "ERROR: the socket closed", source("late", 2_000)])
    chat = balanced()
    sent = bash(chat, "cat build.log", log)
    assert all(
        text in sent.text for text in ("early_0 ", "ERROR: the socket closed", "late_1999", "recall m2")
    )
    assert sent.tokens < 9_000 and "early_1500 =" in recall(chat, query="early_1500")


def test_a_five_line_and_a_2000_line_grep_result():
    hits = [f"src/a.py:{n}:\t  value_{n} = {'Error' if n == 900 else 'load'}(  {n})" for n in range(2_000)]
    assert arrives("grep -rn value src", "\n".join(hits[:5])) == "\n".join(hits[:5])
    place, lines = 0, arrives("grep -rn value src", "\n".join(hits)).split("\n")
    for line in lines:
        gap = re.match(r"\[DOST: ([\d,]+) lines? left out", line)
        assert gap or line == hits[place]
        place += int(gap[1].replace(",", "")) if gap else 1
    assert place == 2_000 > len(lines) and hits[900] in lines


@pytest.mark.parametrize("command", ["cat a.py", "sed -n 1,900p a.py", "git diff", "cd src && cat a.py b.py"])
def test_source_stays_exact(command):
    text = 'RED = "\x1b[31m"\nx = "a\rb"\n' + source("big", 900)
    assert arrives(command, text) == text


def test_output_in_the_users_name_is_tidied_but_the_users_words_are_not():
    chat = balanced()
    assert (
        "\x1b"
        not in turn(chat, "I ran this command:\n\nmake\n\nAnd got this output:\n\n\x1b[31mred\x1b[0m").text
    )
    assert "\x1b[31m" in turn(chat, "Why does \x1b[31m show?").text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("bash", {"command": "git -C repo diff"}),
        ("bash", {"command": "git --no-pager log -3 -p src"}),
        ("read", {"path": "src/audit.log.ts"}),
    ],
)
def test_giant_source_stays_exact_however_it_is_asked_for(tool, arguments):
    text = source("rule", 1_000)
    assert text in balanced().call(tool, arguments, text).send().results[-1]
