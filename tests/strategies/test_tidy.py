"""What counts as noise, and what a clip may leave out."""

import json
import random
import re

import pytest

from tests.support.chats import WORDS, balanced, recall, source, turn
from tests.support.shrunk import arriving, build_log, json_of, result_of, shown

NOTE = "[DOST: terminal escapes removed]\n"
PYTHON = "\n".join(
    f'def charge_{n}(cart):\n    """Add the fee of zone {n}.\n\n    It is rounded later.\n    """\n'
    f"    if not cart:\n        return 0\n    return sum(cart) + {n}\n"
    for n in range(200)
)
GO = "\n".join(
    f"func Charge{n}(c Cart) error {{\n\tif err := c.Add({n}); err != nil {{\n"
    f"\t\treturn err\n\t}}\n\treturn nil\n}}\n"
    for n in range(250)
)
PROSE = "\n".join(f"Rule {n} of the guide says how each {WORDS[n % 7]} is to be handled." for n in range(900))
DIFF = "--- a/guide.md\n+++ b/guide.md\n@@ -1,900 +1,900 @@\n" + re.sub(r"(?m)^", "+", PROSE)


@pytest.mark.parametrize(
    ("noisy", "clean"),
    [
        ("\x1b[1;32mok\x1b[0m \x1b]8;;http://a\x07link\x1b]8;;\x07", f"{NOTE}ok link"),
        ("12\x1b[5C34", f"{NOTE}12 34"),
        ("get 1%\rget 50%\rget 100%\r\ndone", "get 100%\r\ndone"),
        (
            " 9%|█    | 9/99 [00:01<?, ?it/s]\r100%|█████| 99/99 [00:09<00:00, 9.5it/s]",
            "100%|█████| 99/99 [00:09<00:00, 9.5it/s]",
        ),
        (
            "Counting: 5% (1/20), 900 KiB\rCounting: 95% (19/20), 1.2 MiB\rDone.",
            "Counting: 95% (19/20), 1.2 MiB\rDone.",
        ),
    ],
)
def test_escapes_and_redrawn_frames_go(noisy, clean):
    assert result_of("make", noisy) == clean


@pytest.mark.parametrize("separator", ["\n", "\r"])
def test_each_finished_progress_bar_keeps_its_last_frame(separator):
    epochs = [[f"{done}%|██| loss={epoch}.{done}" for done in (0, 50, 100)] for epoch in range(7)]
    view = result_of("python train.py", separator.join("\r".join(frames) for frames in epochs))
    assert view == separator.join(frames[-1] for frames in epochs)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(f"Epoch: 100%|█████| 50/50 [loss=0.{9 - n}]" for n in range(7)),
        "\n".join(f"{'█' * n} {n}0%" for n in range(3, 9)),
        "| 1 | 50% | 20% |\n| 2 | 60% | 30% |",
        "deploy.sh: 3: make\r: not found",
        "417\r,Ada",
        "id,total\r1,20\r2,30\r",
        "a,10%\ra,20%\ra,30%",
        "10%,5\r20%,6",
        "Week 1 10%\rWeek 2 20%",
        "2024/01/02 5\r2024/01/03 6",
        "copy 10% warning: slow disk\rcopy 20%",
        "cpu 70%\rcpu 30%",
    ],
)
def test_what_only_resembles_a_progress_bar_stays(text):
    assert result_of("./report", text) == text


def test_output_in_the_users_role_loses_its_escapes_but_the_users_words_do_not():
    chat = balanced()
    output = "I ran this command:\n\nmake\n\nAnd got this output:\n\n\x1b[31mred\x1b[0m"
    assert "\x1b" not in turn(chat, output).text
    assert "\x1b[31m" in turn(chat, "Why does \x1b[31m show?").text


@pytest.mark.parametrize(
    "command",
    [
        "cat a.md",
        "sed -n 1,900p a.md",
        "cd src && cat a.md b.md",
        "ssh box cat /srv/a.md",
        "ssh box 'cd /srv && cat a.md'",
        "docker exec web cat a.md",
        "kubectl exec web -- sh -c 'head -n 900 a.md'",
        "find . -name '*.md' | xargs cat",
        "git -C repo show HEAD:a.md",
        "GIT_PAGER=cat git diff --color-words",
        "git stash show -p",
        "jj diff",
    ],
)
def test_what_a_command_prints_of_a_file_stays_exact(command):
    text = f"\x1b[31m 1%\r 2%\n{PROSE}"
    assert result_of(command, text) == text


@pytest.mark.parametrize(
    "text",
    [
        PYTHON,
        GO,
        DIFF,
        re.sub(r"(?m)^.*", "\x1b[32m\\g<0>\x1b[m", DIFF),
        "1,900c1,900\n" + re.sub(r"(?m)^", "> ", PROSE),
        source("rule", 1_000),
    ],
    ids=["python", "go", "diff", "coloured diff", "plain diff", "assignments"],
)
def test_source_and_diffs_are_known_by_their_text(text):
    assert result_of("./show", text) == text


@pytest.mark.parametrize("command", ["perl -pe '' guide.md", "unzip -p a.zip guide.rst", "grep '' guide.md"])
def test_a_document_is_not_clipped_whatever_prints_it(command):
    assert result_of(command, PROSE) == PROSE


def test_a_diff_in_the_middle_of_a_clipped_log_stays_whole():
    diff = "\n".join(DIFF.split("\n")[:400])
    view = result_of("./ci", "\n".join([build_log(2_000), diff, build_log(2_000, "late")]))
    assert "left out" in view and diff in view


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("tail -n 100 app.log", build_log(100)),
        ("make", build_log(280)),
        ("git status", "\n".join(f"\t{'both ' * (n == 130)}modified:   src/part_{n}.py" for n in range(262))),
        ("./checks", "\n".join(f"check {n} {'NOT ' * (n == 200)}PASSED" for n in range(400))),
    ],
    ids=["tail", "build", "status", "checks"],
)
def test_nothing_is_clipped_below_the_limit(command, text):
    assert result_of(command, text) == text


def varied_log(rng):
    def line():
        name = "_".join(rng.choices(WORDS, k=2)) + str(rng.randrange(999))
        return rng.choice(
            [
                f"gcc -O2 -c src/{name}.c -o build/{name}.o",
                f"   Compiling {name} v0.{rng.randrange(30)}.1",
                f"check {name} PASSED",
                f"GET /api/{name} status=200 took={rng.randrange(900)}ms",
                f"  ok: {' '.join(rng.choices(WORDS, k=rng.randrange(2, 6)))}",
            ]
        )

    return [line() for _ in range(2_500)]


@pytest.mark.parametrize("seed", range(3))
def test_lines_unlike_their_neighbours_stay_in_any_language(seed):
    unusual = [
        "Segmentation fault",
        "cart.c:(.text+0x1f): undefined reference to `total'",
        "Fehler: Datei nicht gefunden",
        "エラー：接続できません",
        "check order_refund7 NOT PASSED",
        "check order_refund8 skipped",
        "GET /api/order_refund9 status=500 took=31ms",
        "Killed",
    ]
    rng = random.Random(seed)
    lines = varied_log(rng)
    for line in unusual:
        lines.insert(rng.randrange(800, 1_700), line)
    view = result_of("make", "\n".join(lines)).split("\n")
    assert len(view) < 700 and set(unusual) <= set(view)


def test_failing_tests_stay_with_their_details():
    lines = [f"tests/test_{n}.py::test_total PASSED [ 50%]" for n in range(3_000)]
    for n in range(20, 3_000, 30):
        lines[n : n + 2] = [f"tests/test_{n}.py::test_total FAILED", f"    wanted {n}, got 0"]
    view = result_of("pytest -v | tail -n 5000", "\n".join(lines))
    assert all(f"test_{n}.py::test_total FAILED\n    wanted {n}," in view for n in range(20, 3_000, 30))
    assert view.count("recall m2") == 1


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("grep -rn value src", [f"src/a.py:{n}:\t  value_{n} = load(  {n})" for n in range(1, 2_001)]),
        ("cat build.log", varied_log(random.Random(0))),
        ("curl https://example.com", PROSE.split("\n")),
    ],
    ids=["hits", "log", "page"],
)
def test_kept_lines_are_exact_and_a_mark_only_counts_its_gap(command, lines):
    chat = arriving()
    view = result_of(command, "\n".join(lines), chat).split("\n")
    place = 0
    for line in view:
        gap = re.fullmatch(r"\[DOST: ([\d,]+) lines? left out\.(?: recall m2 has it all\.)?\]", line)
        assert gap or line == lines[place]
        place += int(gap[1].replace(",", "")) if gap else 1
    assert place == len(lines) > len(view) and chat.send().tokens < 7_500
    assert lines[0] in recall(chat, handle="m2")


def test_a_log_inside_json_is_clipped_by_lines():
    log = f"{build_log(600)}\nFehler: Platte voll\n{build_log(600)}"
    view = result_of("make", json.dumps({"output": log, "exit_code": 0}))
    assert "\nFehler: Platte voll\n" in view and view.endswith('"exit_code":0}') and "left out" in view


def test_one_huge_line_is_cut_in_its_middle():
    view = result_of("./ids", " ".join(map(str, range(20_000))))
    assert view.startswith("0 1 2 ") and view.endswith(" 19999") and "characters left out" in view


def test_nothing_is_clipped_where_the_model_cannot_recall_it():
    chat = arriving().call("bash", {"command": "./rows"}, build_log(1_500))
    assert chat.send(offer_tools=False).results == [build_log(1_500)] and not chat.notices


@pytest.mark.parametrize("can_recall", [True, False])
def test_the_user_is_told_when_the_backstop_cuts_what_cannot_be_recalled(can_recall):
    chat = arriving(window=8_000).call("bash", {"command": "./rows"}, build_log(1_500))
    assert "left out" in chat.send(offer_tools=can_recall).text
    assert any("had to cut text" in notice for notice in chat.notices) != can_recall


def test_clips_can_be_switched_off_while_the_forms_stay():
    hits = "\n".join(f"src/a.py:{n}:value_{n} = load({n})" for n in range(1, 2_001))
    view = result_of("rg -n value", hits, arriving(tidy={"clip": False}))
    assert view == "src/a.py:\n" + hits.replace("src/a.py:", "")


@pytest.mark.parametrize("code", [GO, PYTHON], ids=["as a block", "with its escapes"])
def test_source_inside_json_is_not_clipped(code):
    [view] = shown(arriving().call("blob", {"id": 7}, json.dumps({"body": code})))
    assert json_of(view) == {"body": code}
