"""What arrival edits must leave alone, and what they must keep."""

import json

import pytest

from dost_plugin.core.edits import Replace
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.testing import Chat
from tests.support.chats import folded, recall, source
from tests.support.shrunk import THINNED, arriving, build_log, lines_of, result_of, shown, with_gutter

FILE = source("cart", 60)
READ = with_gutter(FILE)
LOG = build_log(900)
NAMES = "\n".join(["person", "bicycle", "car", "traffic light"] * 20)
LEDGER = "DATE      DEBIT     CREDIT    TEXT\n" + "\n".join(
    ["May 1     120.00              Rent", "May 2               120.00    Refund"] * 10
)
PASTED = with_gutter(source("own", 300))
REMINDER = f"\n\n<system-reminder>\nThe user sent a new message:\n{PASTED}\n</system-reminder>"


def last(chat):
    return shown(chat)[-1]


def test_a_thinned_read_is_the_files_own_text_and_recall_has_the_hosts():
    chat = arriving().call("read", {"path": "cart.py"}, READ)
    assert "\n".join(FILE.split("\n")[10:19]) + "\n20→" in last(chat)
    assert READ in recall(chat, handle="m2")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "<path>/a.py</path>\n<type>file</type>\n<content>\n",
            "\n\n(End of file - total 60 lines)\n</content>",
        ),
        ("Here's the result of running `cat -n` on /a.py:\n", "\n"),
    ],
)
def test_what_a_host_puts_around_a_read_stays(before, after):
    view = last(arriving().call("read", {"path": "a.py"}, before + READ + after))
    assert view.startswith(f"{THINNED}\n{before}1→") and view.endswith(f"60→{FILE.splitlines()[-1]}{after}")


def test_a_remark_between_two_runs_is_not_taken_for_a_line():
    lines = READ.split("\n")
    text = "Here's the result of running `cat -n` on a.py:\n" + "\n".join([*lines[:24], "...", *lines[25:]])
    assert (None, "...") in lines_of(last(arriving().call("read", {"path": "a.py"}, text)))


@pytest.mark.parametrize(
    ("tool", "arguments", "text"),
    [
        ("bash", {"command": "cat ids.txt"}, with_gutter(FILE, gutter="{}\t")),
        ("read", {"path": "ids.tsv"}, with_gutter(FILE, gutter="{}\t")),
        ("read", {"path": "steps.md"}, with_gutter(FILE, gutter="{}: ") + "\n" + source("prose", 9)),
        (
            "read",
            {"path": "package.json"},
            json.dumps([{"name": n, "private": True} for n in range(40)], indent=2),
        ),
        (
            "bash",
            {"command": "cat a.json"},
            json.dumps([{"name": n, "private": True} for n in range(40)], indent=2),
        ),
        ("bash", {"command": "for f in *.py; do cat $f; done"}, LOG),
        ("bash", {"command": "cat a.py; tail -3 build.log"}, LOG),
        ("bash", {"command": "gh pr diff 7"}, LOG),
        ("exec", 'text((await tools.exec_command({cmd: "cat a.py"})).output)', source("big", 900)),
        ("read", {"path": "labels.yaml"}, with_gutter(NAMES, first=0, gutter="{}: ")),
        ("read", {"path": "labels.yaml"}, with_gutter(NAMES, gutter="{}: ")),
        ("read", {"path": "labels.txt", "offset": 5}, with_gutter(NAMES, first=5, gutter="{}\t")),
        ("bash", {"command": "sudo cat /etc/fstab"}, "UUID=7f    /data    ext4    defaults    0    2\n" * 12),
        ("bash", {"command": "./ledger"}, LEDGER),
        ("bash", {"command": "cat expected.txt"}, "\n".join(f"src/shop/cart.py:{n}:x" for n in range(1, 40))),
        ("bash", {"command": "./peers"}, "\n".join(f"192.168.100.1:{n}: open" for n in range(8000, 8040))),
        ("orders", {}, json.dumps([{"price": 1.5}] * 40, indent=2).replace("1.5", "1.50")),
        ("orders", {}, '{"a": 1, "a": 2, "pad":' + " \n" * 200 + "3}"),
        ("orders", {}, json.dumps(["\ud800", *range(99)], indent=2)),
        ("orders", {}, "[ " * 3_000 + "]" * 3_000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_only_looks_like_layout_stays(tool, arguments, text):
    assert last(arriving().call(tool, arguments, text)) == text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("editor", {"command": "insert", "path": "b.py", "insert_line": 4}),
        ("bash", {"command": "sed -i '4,9d' b.py"}),
    ],
)
def test_an_agent_that_edits_by_number_gets_every_number(tool, arguments):
    chat = arriving().call(tool, arguments, "done").call("read", {"path": "a.py"}, READ)
    assert last(chat) == with_gutter(FILE, gutter="{}\t")


def test_so_does_one_whose_edit_tool_needs_numbers():
    tool = {"name": "replace_lines", "parameters": {"type": "object", "required": ["path", "start_line"]}}
    chat = arriving(tools=[{"type": "function", "function": tool}]).call("read", {"path": "a.py"}, READ)
    assert last(chat) == with_gutter(FILE, gutter="{}\t")


@pytest.mark.parametrize(
    ("header", "short"),
    [
        ("Wall time: 0.0002 seconds\nProcess exited with code 2", "Exit code: 2"),
        ("Wall time: 61.0400 seconds\nProcess exited with code 0", "Exit code: 0\nWall time: 61.0 seconds"),
        (
            "Wall time: 1.0020 seconds\nProcess running with session ID 7",
            "Wall time: 1.0 seconds\nProcess running with session ID 7",
        ),
    ],
)
def test_codexs_header_keeps_the_outcome(header, short):
    text = f"Command: /bin/zsh -lc make\nChunk ID: 7f79\n{header}\nOriginal token count: 2\nOutput:\nbuilt"
    assert result_of("make", text) == f"{short}\nOutput:\nbuilt"


@pytest.mark.parametrize(
    ("tool", "arguments", "text"),
    [("bash", {"command": "make"}, LOG), ("read", {"path": "a"}, READ)],
    ids=["log", "read"],
)
def test_the_hosts_reminder_is_never_cut(tool, arguments, text):
    chat = arriving()
    for attempt in range(2):
        view = last(chat.call(tool, {**arguments, "try": attempt}, text + REMINDER))
        assert view.endswith(REMINDER) and len(view) < len(text + REMINDER)


@pytest.mark.parametrize(
    "tool", ["Agent", "task", "wait_agent", "Skill", "AskUserQuestion", "mcp__dost__recall"]
)
def test_reports_answers_and_skills_are_never_cut(tool):
    text = source("finding", 900)
    chat = arriving().call(tool, {"n": 1}, text).call(tool, {"n": 2}, text)
    assert shown(chat) == [text, text]


def test_nor_is_a_report_in_the_users_name():
    report = f"<task-notification>\n<result>{source('finding', 900)}</result>\n</task-notification>"
    assert report in arriving().say("Waiting.").user(report).send().text


def test_asking_again_gets_the_whole_log():
    chat = arriving()
    assert "left out" in result_of("make", LOG, chat)
    assert result_of("make", f"{LOG}\nin 2.1s", chat) == f"{LOG}\nin 2.1s"
    chat.restart().now += 7_200
    assert shown(chat.call("bash", {"command": "ls"}, "a"))[1] == f"{LOG}\nin 2.1s"


def test_reading_again_at_once_gets_every_number():
    chat = arriving().call("read", {"path": "a.py"}, READ)
    chat.send()
    assert last(chat.call("read", {"path": "a.py"}, READ)) == READ


@pytest.mark.parametrize(
    ("answer", "failed"), [("No.", True), ("String to replace not found in file.", False)]
)
def test_a_read_after_a_failed_edit_is_whole(answer, failed):
    chat = arriving().call("read", {"path": "/shop/a.py"}, READ)
    chat.call("edit", {"path": "/shop/a.py", "old_string": "x", "new_string": "y"}, answer, failed=failed)
    chat.call("read", {"path": "/shop/a.py", "offset": 1}, READ).call("bash", {"command": "cat a.py"}, FILE)
    *_, read, printed, other = shown(chat.call("read", {"path": "b.py"}, with_gutter(source("other"))))
    assert (read, printed) == (READ, FILE) and other.startswith(THINNED)


def test_forms_can_be_chosen():
    assert last(arriving(tidy={"forms": ["json"]}).call("read", {"path": "a.py"}, READ)) == READ


def test_it_builds_on_another_strategys_form():
    class Shout(Strategy):
        stage = Stage.ARRIVE

        @hookimpl(tryfirst=True)
        def before_request(self, request):
            for call in (call for step in request.fresh for call in step.calls):
                yield Replace(call.result.at, call.output.upper(), faithful=True)

    chat = arriving()
    chat.dost.register(Shout)
    view = last(chat.call("read", {"path": "a.py"}, READ))
    assert view.startswith(THINNED) and "CART_33 =" in view


def test_opencodes_first_line_may_share_a_line_with_its_tag():
    text = f"<path>/a.md</path>\n<type>file</type>\n<content>{with_gutter(NAMES, gutter='{}: ')}\n</content>"
    assert "<content>1: person\n2→bicycle\ncar\n" in last(
        arriving().call("read", {"filePath": "/a.md"}, text)
    )


def test_claude_codes_two_spellings_of_one_path_share_a_heading():
    context = [f"/home/ana/shop/src/cart.py-{n}-    total += {n}" for n in range(5, 12)]
    hits = ["src/cart.py:4:def add():", *context, "src/cart.py-12-    if total:"]
    assert last(arriving().call("Grep", {"pattern": "def"}, "\n".join(hits))).split("\n") == [
        "/home/ana/shop/src/cart.py:",
        "4:def add():",
        *(f"{n}-    total += {n}" for n in range(5, 12)),
        "12-    if total:",
    ]


def test_a_form_that_does_not_expand_to_the_original_is_not_sent():
    hits = "\n".join(f"src/shop/cart.py:{n}:total += 1" for n in range(1, 30))
    assert result_of("rg -n total", hits).startswith("src/shop/cart.py:\n1:")
    # Beside real headings, these two lines would be read as one more.
    ambiguous = f"{hits}\nnotes/old.txt:\n7:30 stand-up"
    assert result_of("rg -n total; ./notes", ambiguous) == ambiguous


@pytest.mark.parametrize(
    "change",
    [
        ("edit", {"path": "a.c", "old_string": "a", "new_string": "b"}),
        ("bash", {"command": "sed -i s/a/b/ a.c"}),
        ("bash", {"command": "python fix.py"}),
    ],
)
def test_a_rerun_after_a_change_is_no_second_try(change):
    chat = arriving()
    for _ in range(4):
        assert "left out" in result_of("make test", LOG, chat)
        chat.call(*change, "Done.")


def test_nor_is_a_rerun_that_the_user_asked_for():
    chat = arriving()
    result_of("make test", LOG, chat)
    assert "left out" in result_of("make test", LOG, chat.say("It passes.").user("I pulled. Run it again."))


@pytest.mark.parametrize(
    "output",
    [
        "\x1b[32mweb\x1b[0m \x1b[31mdb\x1b[0m",
        "get 1%\rget 50%\rget 100%",
        "Chunk ID: 7f\nWall time: 0.0002 seconds\nProcess exited with code 0\nOutput:\nbuilt",
        json.dumps([{"id": n, "state": "open"} for n in range(30)], indent=2),
        LOG,
    ],
    ids=["escapes", "frames", "header", "json", "clip"],
)
def test_a_call_that_is_repeated_at_once_gets_the_whole_text_each_time(output):
    chat = arriving()
    assert result_of("./status", output, chat) != output
    for attempt in range(2):
        assert (
            last(chat.call("bash", {"command": "./status", "description": f"Try {attempt}"}, output))
            == output
        )


@pytest.mark.parametrize("pattern", ["bash", "Bash(terraform *)"])
def test_an_exempt_call_arrives_whole_and_is_still_folded(pattern):
    settings = {"protect": {"from_shrinking": [pattern]}, "digest": {"detail": 0}}
    chat = Chat(settings=settings).user("Plan the change.")
    output = f"\x1b[1mPlan\x1b[0m\n{LOG}"
    for _ in range(2):
        assert (
            output in chat.call("bash", {"command": "cd infra && terraform plan"}, output).send().results[-1]
        )
        chat.call("bash", {"command": "touch a"}, "done")
    assert "step_450.o" not in folded(chat).text


def test_other_commands_are_still_shrunk_beside_an_exempt_one():
    chat = Chat(settings={"protect": {"from_shrinking": ["Bash(terraform *)"]}}).user("Build it.")
    assert "left out" in result_of("make", LOG, chat)
