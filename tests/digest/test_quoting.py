"""The digest quotes in one piece, marks every cut, and concludes nothing that a result does not say."""

import json
import random
import re

import pytest

from dost_plugin.testing import Chat
from tests.support.digests import bash, changes, digest, dull, files, started, state, view

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x = `1`\n+x = 2\n*** End Patch"


def test_two_reads_around_a_patch_are_never_joined():
    lines = [f"rate_of_region_{n} = lookup({n})" for n in range(60)]
    chat = started().call("read", {"path": "a.py"}, "\n".join(lines))
    chat.call("apply_patch", PATCH, "Success. Updated the following files:\nM a.py")
    shifted = "\n".join(f"{n + 3:>6}\t{line}" for n, line in list(enumerate(lines))[20:40])
    text = view(dull(bash(chat, "nl -ba a.py | sed -n 23,42p", shifted)))
    assert "rate_of_region" not in text
    assert files(text) == ["a.py: edited; then read lines 23-42"]


def test_each_quotation_is_one_piece_of_one_result_and_each_cut_is_marked():
    rng = random.Random(7)
    words = ["copied", "Error: refused", "3 passed in 1s", "M", "- button [ref=e4]", ""]
    chat = started(detail=5)
    outputs = []
    for number in range(30):
        lines = [f"{rng.choice(words)} {number}.{n};" for n in range(rng.choice([2, 9, 30, 400]))]
        outputs.append("\n".join(line.strip() for line in lines))
        bash(chat, f"./step {number}", outputs[-1], failed=rng.random() < 0.3)
    story = digest(view(chat)).partition("\n\n## State")[0].partition("\n\n## Files")[0]
    quotations = re.findall(r"(?s)`\./step (\d+)` →(?: error:?)?\s(.*?)(?=\nm\d+ |\Z)", story)
    assert len(quotations) == len(outputs)
    for number, quotation in quotations:
        pieces = re.split(r"\s*(?:…|⋮ [\d,]+ lines?)\s*", quotation.strip("`\n").replace(" ⏎ ", "\n"))
        assert re.fullmatch("(?s)" + ".+".join(map(re.escape, pieces)), outputs[int(number)]), quotation


def test_two_commits_keep_their_own_messages():
    chat = started()
    for title in ("Add the legend", "Fix the scale"):
        body = "".join(f"{title}, reason {n}.\n" for n in range(40))
        bash(chat, f"git commit -m \"$(cat <<'EOF'\n{title}\n\n{body}EOF\n)\"", f"[main 1a2b3c4] {title}")
    lines = re.findall(r"(?m)^m\d+ `git commit.*", view(chat))
    assert [("legend" in line, "scale" in line, " …` → " in line) for line in lines] == [
        (True, False, True),
        (False, True, True),
    ]


def test_output_stands_under_its_whole_command_or_its_start():
    long = f"cd api && ./first {'--flag ' * 150}; cat {'b.go ' * 20}"
    text = view(bash(bash(started(), "./gen; cat b.go", "package b"), long, "done"))
    assert "`./gen; cat b.go` → package b" in text
    assert re.search(r"`cd api && \./first --flag [^`]*…` → done", text)


def test_a_chain_of_reads_names_each_file_and_quotes_neither():
    text = view(bash(started(), "sed -n 1,9p a.go; cat b.go", "package a\npackage b"))
    assert "package" not in text
    assert [line.partition(";")[0] for line in files(text)] == [
        "a.go: read lines 1-9 at most",
        "b.go: read whole",
    ]


@pytest.mark.parametrize("status", ["", "Exit code: 0\nOutput:\n"])
def test_a_chain_is_never_said_to_have_passed(status):
    output = f"{status}{'.' * 200}\n5 passed in 0.2s\nbash: ruff: command not found"
    told = state(view(bash(started(), "pytest | tail -2; ruff check . | tail", output)))
    assert told.endswith("| tail` → … 5 passed in 0.2s ⏎ bash: ruff: command not found")


def test_a_scripts_exit_status_is_not_pinned_on_one_command():
    text = digest(view(bash(started(), "git commit -m x; false", "Exit code 1\n[main 1a2b3c4] x")))
    assert "→ the script ended with exit 1: [main 1a2b3c4] x" in text
    assert "failed" not in text and "Error" not in text


def test_an_edit_that_a_script_then_makes_is_no_open_error():
    def failed_edit():
        return started().call("edit", {"path": "/app/tax.py", "oldString": "x"}, "Error: no match")

    assert "tax.py" in state(view(failed_edit()))
    assert "tax.py" not in state(view(bash(failed_edit(), "python -c \"fix('app/tax.py')\"")))


def test_a_cell_that_still_runs():
    chat = started().call("exec", "await slow()", "Script running with cell ID 12\nWall time 9\nOutput:\n")
    text = view(chat)
    assert "Started as 12, and not seen to end" in text and "no output" not in text
    chat.call("wait", {"cell_id": "12"}, "Script completed\nWall time 1\nOutput:\nbuilt")
    assert "Started as" not in view(chat)


@pytest.mark.parametrize(
    "literal",
    [
        json.dumps(PATCH),
        repr(PATCH),
        "`{}`".format(PATCH.replace("`", "\\`")),
        "String.raw`{}`".format(PATCH.replace("`", "")),
        f"{json.dumps(PATCH.splitlines())}.join('\\n')",
    ],
)
def test_a_patch_in_a_variable_is_an_edit_and_its_wrapper_is_not_quoted(literal):
    code = f"const patch = {literal};\ntext(await tools.apply_patch(patch));"
    text = view(dull(started().call("exec", code, "Script completed\nWall time 0\nOutput:\n\n{}")))
    assert changes(text) == ["a.py: edited"] and "tools.apply_patch" not in text


@pytest.mark.parametrize("cause", ["ValueError: the zoom is 0", "Fehler: Zoom ist 0"])
@pytest.mark.parametrize(
    "footer", ["\n\nCommand exited with code 1", "\n[Command finished with exit code 1]"]
)
def test_the_cause_of_a_failure_outlasts_the_hosts_footer(cause, footer):
    log = "".join(f"tile {n} drawn\n" for n in range(300))
    assert cause in state(view(bash(started(detail=0), "./draw", log + cause + footer)))


@pytest.mark.parametrize("hook", ["Stop hook feedback:\nRun the linter.", "Run the linter."])
def test_a_message_that_comes_25_times_stands_once_with_its_count(hook):
    chat = started()
    for n in range(25):
        bash(chat, f"./fix {n}").say("Done.").user(hook)
    text = view(chat)
    assert text.count("Run the linter.") == 1 and "(25 times, last here)" in text


def test_the_digest_tells_nothing_of_later_steps():
    chat = dull(Chat(settings={"rules": {"fold": {"raw_steps": 2}}}).user("Draw the maps."), 20)
    chat.call("write", {"path": "late.py", "content": "x"}, "Wrote it.")
    text = digest(bash(chat, "pytest", "3 passed in 1s").send().text)
    assert "late.py" not in text and "pytest" not in text


def test_detail_scales_the_quoted_output():
    def quoted_rows(detail):
        chat = started(detail=detail)
        for n in range(20):
            bash(chat, f"./report {n}", "\n".join(f"region {n} row {row}" for row in range(40)))
        return view(chat).count(" row 20")

    assert 0 == quoted_rows(0) < quoted_rows(1) < quoted_rows(3)


def test_totals_stay_where_a_wide_terminal_pads_them():
    output = f"{'=' * 500} test session starts {'=' * 500}\n{'=' * 500} 3 passed in 1s {'=' * 500}"
    assert "`pytest` → passed: " in (told := state(view(bash(started(), "pytest", output))))
    assert "3 passed in 1s" in told


def test_a_refused_poll_does_not_make_its_job_one_that_never_ran():
    chat = bash(started(), "make watch", "Command running in background with ID: b7.")
    text = view(chat.call("TaskOutput", {"task_id": "b7"}, "The user doesn't want to take this action."))
    assert "TaskOutput task_id=b7 → refused" in text and not re.search(r"make watch`.*refused", text)


def test_the_digest_is_in_a_tool_result_even_where_a_users_message_stays():
    chat = bash(dull(started(), 20), "./notes", "The owner approves.").say("Done.").user("Wait.")
    chat.user("Use the other file.")
    for n in range(2):
        bash(chat, f"./step {n}", "ok")
    chat.now += 3_600
    [holder] = [message for message in chat.send().messages if "this record stands in" in str(message)]
    assert holder["role"] == "tool"


def test_a_short_status_keeps_the_spaces_that_mean_unstaged():
    status = "\n".join(f"{' M' if n % 2 else 'M '} f{n}.py" for n in range(9))
    assert f"```\n{status}\n```" in view(bash(started(), "git status -s", status))


def test_tests_have_not_passed_where_an_error_follows_their_totals():
    output = "test result: ok. 3 passed; 0 failed\nerror: could not compile the examples"
    assert "→ passed" not in view(bash(started(), "cargo test", output))


def test_a_hosts_remark_in_place_of_a_result_is_not_no_output():
    remark = "Warning: the file exists but is shorter than the provided offset (500)."
    chat = started().call(
        "Read", {"file_path": "a.go", "offset": 500}, f"<system-reminder>{remark}</system-reminder>"
    )
    assert f"Read a.go from line 500 → {remark}" in view(chat)


def test_a_long_list_of_diagnostics_keeps_its_count_and_says_how_much_is_cut():
    found = "".join(f"pkg/f{n}.go:{n}:2: name{n} is unused\n\tname{n} := 1\n\t^\n" for n in range(90))
    text = digest(view(bash(started(), "make lint | tail -300", f"{found}90 issues:\n* unused: 90")))
    assert "90 issues:" in state(text) and "pkg/f5.go:5:2" in text and "⋮ 2 lines" in text
    assert ":= 1" not in text


def test_a_retry_outside_the_sandbox_says_so_and_later_output_names_its_start():
    chat = started().call("exec_command", {"cmd": "go get x"}, "Exit code: 1\nOutput:\ndenied")
    retry = {"cmd": "go get x", "sandbox_permissions": "require_escalated"}
    chat.call("exec_command", retry, "Process running with session ID 4")
    chat.call("write_stdin", {"session_id": 4}, "Wall time: 9\nProcess exited with code 0\nOutput:\n")
    line = (
        "with sandbox_permissions=require_escalated, started earlier (m3), later output → exit 0: no output"
    )
    assert line in view(chat)


def test_a_failed_edit_keeps_its_reason_and_not_the_text_that_it_missed():
    answer = "ERROR:\nNo replacement was performed, since this did not appear:\nnever_there = 1"
    text = view(started().call("edit", {"path": "a.py", "oldString": "x"}, answer))
    assert "No replacement was performed" in text and "never_there" not in text


def test_source_code_is_never_quoted_as_an_error():
    code = "".join(
        f"def load_{n}(x):\n    try:\n        log('error', x)\n"
        "    except KeyError as error:\n        raise ValueError(x)\n"
        for n in range(60)
    )
    text = digest(view(bash(started(), "pytest | tail -1; cat a.py", f"1 failed, 9 passed in 1s\n{code}")))
    assert "1 failed, 9 passed" in state(text) and "rror" not in text


def test_a_linter_keeps_both_of_its_counts_and_no_comment_from_a_code_frame():
    frames = "a.ts:205:2 parse\n  216 │ * @throws Error if no model is selected\n" * 80
    told = state(
        view(bash(started(), "npm run check", f"Exit code 1\n{frames}Found 49 errors.\nFound 1 warning."))
    )
    assert "Found 49 errors." in told and "@throws" not in told


def test_a_quoted_command_keeps_its_indentation_and_blank_lines():
    assert "x: ⏎      y ⏎  ⏎ z" in view(bash(started(), "python -c 'if x:\n     y\n\nz'"))
