"""Only what is certain is stated, and all that may have changed the world is on record."""

import json
import re

import pytest

from tests.support.digests import bash, changes, digest, started, state, view

DENIED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
CLEAN = "Exit code: 0\nOutput:\n"
PATCH = "*** Begin Patch\n*** Delete File: old.py\n*** End Patch"


def edit(chat, path, result="Edit applied successfully."):
    return chat.call("edit", {"path": path, "oldString": "x", "newString": "y"}, result)


def test_the_state_lists_what_was_done_and_not_what_failed():
    chat = started().call("write", {"path": "new.py", "content": "x"}, "Wrote it.")
    edit(edit(edit(chat, "new.py"), "kept.py"), "missed.py", "Error: no match")
    bash(chat, "git mv a.py b.py && rm old.py")
    bash(chat, "git commit -m 'Move it'", "[main 1a2b3c4] Move it\n 2 files changed")
    text = view(bash(chat, "pytest | tail", "FAILED t.py::test_sum\n1 failed, 4 passed"))
    assert changes(text) == [
        "new.py: written; edited",
        "kept.py: edited",
        "b.py: moved here from a.py",
        "old.py: deleted",
    ]
    assert "`pytest | tail` → FAILED t.py::test_sum ⏎ 1 failed, 4 passed" in state(text)
    assert "edit missed.py → error: Error: no match" in state(text) and "[main 1a2b3c4] Move it" in state(
        text
    )


@pytest.mark.parametrize(
    "answer",
    [
        "Found multiple matches for oldString",
        "String to replace not found in file.",
        "Edited nothing: the file is locked",
        "Der Text wurde nicht gefunden.",
    ],
)
def test_an_answer_that_is_not_known_is_quoted_and_no_success(answer):
    text = view(bash(edit(started(), "tax.py", answer), "mv a.md b.md", answer))
    assert not changes(text) and f"edit tax.py → {answer}" in text and f"`mv a.md b.md` → {answer}" in text


@pytest.mark.parametrize(
    "answer",
    [DENIED, "The user rejected permission to use this specific tool call.", "exec command rejected by user"],
)
def test_no_part_of_a_refused_call_has_run(answer):
    chat = started().call("write", {"path": "docs/intro.md", "content": "x"}, answer)
    text = view(bash(chat, "mv notes.txt old.txt && ls", answer))
    assert not changes(text) and text.count("→ refused, and not run") == 2


@pytest.mark.parametrize(
    ("script", "output", "expected"),
    [
        ("mv a.md b.md", "mv: cannot stat 'a.md'", ""),
        ("npm run lint && rm old.js", "Exit code 1\n3 problems", ""),
        ("npm run lint && rm old.js", "", ""),
        ("npm run lint && rm old.js", f"{CLEAN}0 problems", "old.js: deleted"),
        ("grep -c '>' page.html", f"{CLEAN}4", ""),
        ("rm a.tmp # not notes.txt", "", "a.tmp: deleted"),
        ("git rm -n x.go; git mv --dry-run x.go y.go", CLEAN, ""),
        (f"echo '{PATCH}'", CLEAN, ""),
        ("cat > clean.sh <<\\STOP\nrm data.db\nSTOP", "", "clean.sh: written"),
        ("cat > clean.sh <<'MY-SCRIPT'\nrm data.db\nMY-SCRIPT", "", "clean.sh: written"),
        ("(cd api && make); rm x.o", f"{CLEAN}cc x.c", "x.o: deleted"),
        ("cd api; make; cd -; rm x.o", f"{CLEAN}cc x.c", "x.o: deleted"),
        ("cd api && rm x.o", "", "api/x.o: deleted"),
        ("rm -f maybe.o; rm *.o; rm x.o 2>/dev/null", "", ""),
        ("if false; then rm x.o; fi", CLEAN, ""),
    ],
)
def test_a_script_changes_only_what_it_surely_did(script, output, expected):
    assert "; ".join(changes(view(bash(started(), script, output)))) == expected


@pytest.mark.parametrize(
    ("command", "output", "outcome"),
    [
        (
            "npx jest --coverage",
            "Exit code 1\nJest: threshold not met: 62%\nTests: 17 passed, 17 total",
            "failed with exit 1: Jest: threshold not met",
        ),
        ("pytest -s", "loader: 3 failed downloads were retried\n17 passed in 0.9s", "passed"),
        ("pytest -s", "Traceback (most recent call last):\nKeyError: 1\n=== 17 passed in 0.9s ===", "passed"),
        ("pytest", "collecting ...", "collecting ..."),
        ("go test ./...", "Process running with session ID 4\nOutput:\nok  \tpkg\t9s", "running as 4"),
    ],
)
def test_the_exit_status_outranks_the_totals_and_those_outrank_prints(command, output, outcome):
    assert f"`{command}` → {outcome}" in state(view(bash(started(), command, output)))


def test_a_test_run_that_ends_in_a_later_poll_has_its_outcome():
    chat = started().call("exec_command", {"cmd": "go test ./..."}, "Process running with session ID 4")
    chat.call(
        "write_stdin", {"session_id": 4}, "Wall time: 9\nProcess exited with code 0\nOutput:\nok  \tpkg\t9s"
    )
    told = state(view(edit(chat, "a.go")))
    assert (
        "`go test ./...` → passed: ok  \tpkg\t9s (changed after this run: a.go)" in told
        and "Started" not in told
    )


@pytest.mark.parametrize("end", [None, "notice", "stop"])
@pytest.mark.parametrize(
    "answer",
    [
        "Chunk ID: 1\nWall time: 1.0 seconds\nProcess running with session ID 7305\nOutput:\n",
        "Command running in background with ID: 7305. Output is being written to: /tmp/7305.output",
    ],
)
def test_a_jobs_id_stays_beside_its_command_until_it_ends(answer, end):
    chat = bash(started(), "make watch", answer)
    if end == "notice":
        chat.user("<task-notification><task-id>7305</task-id><status>completed</status></task-notification>")
    elif end == "stop":
        chat.call("TaskStop", {"task_id": "7305"}, '{"message":"Successfully stopped task: 7305"}')
    assert ("Started as 7305, and not seen to end (m2): `make watch`" in view(chat)) == (end is None)


def test_every_call_that_is_not_known_only_to_look_stays_with_its_target():
    chat = started().call("mcp__chat__post_message", {"text": "Shipped. " * 200, "channel": "#maps"}, "sent")
    chat.call("ipython", {"code": "open('maps/zoom.ini', 'w').write('max=14')"}, "6")
    scripts = ["./manage.py migrate", "git push origin topic", "npm publish", "find . -name '*.o' -delete"]
    for script in scripts:
        bash(chat, f"ls {'maps/' * 200} && {script}", "step done\n" * 300)
    for n in range(150):
        bash(chat, f"grep -c zoom part{n}.py", "3").say(f"Part {n} has three of them. " * 20).user("Next.")
    text = view(chat)
    assert all(target in text for target in ("channel=#maps", "open('maps/zoom.ini', 'w')", *scripts))


def test_an_error_stays_until_it_is_tried_again_and_a_failed_lookup_does_not():
    chat = bash(started(), "cat notes.txt", "Exit code 1\ncat: notes.txt: No such file")
    bash(chat, "npm run build", "Exit code 1\nerror TS2305")
    bash(chat, "npm run lint", "Exit code 1\nerror no-undef")
    bash(chat, "npm run lint -- --fix && echo fine", "fine")
    assert re.findall(r"\(m\d+\): (.*)", state(view(chat))) == [
        "`npm run build` → failed with exit 1: error TS2305",
        "`npm run lint -- --fix && echo fine` → fine",
    ]


def test_a_to_do_list_kept_by_single_calls():
    chat = started()
    for number, subject in enumerate(("Parse", "Print"), 1):
        chat.call("TaskCreate", {"subject": subject}, f"Task #{number} created")
    chat.call("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated")
    assert "- [completed] #1 Parse\n- [pending] #2 Print" in view(chat)


@pytest.mark.parametrize(
    ("notice", "expected"),
    [
        ("I committed the changes with git hash 3bd09c0 & commit msg: Rename it", ["a.py: edited"]),
        ("# 1 SEARCH/REPLACE block failed to match!\n\nold_text", []),
        ("I didn't see any properly formatted edits in your reply?!", []),
    ],
)
def test_an_agent_without_tools(notice, expected):
    block = "a.py\n```python\n<<<<<<< SEARCH\nold_text\n=======\nnew_text\n>>>>>>> REPLACE\n```"
    text = view(started().say(block).user(notice))
    assert changes(text) == expected and notice.partition("\n")[0] in text
    assert "<user>\n" not in text and "old_text" not in text


@pytest.mark.parametrize(("code", "expected"), [("{}", ["old.py: deleted"]), ("if (ready) {{ {} }}", [])])
def test_a_patch_from_javascript_counts_only_where_it_surely_ran(code, expected):
    call = code.format(f"text(await tools.apply_patch({json.dumps(PATCH)}));")
    assert (
        changes(view(started().call("exec", call, "Script completed\nWall time 0\nOutput:\n\n{}")))
        == expected
    )


def test_a_job_of_several_commands_is_seen_to_end():
    chat = started().call("exec_command", {"cmd": "./scan | head"}, "Process running with session ID 4")
    chat.call("write_stdin", {"session_id": 4}, "Wall time: 9\nProcess exited with code 0\nOutput:\n")
    text = view(chat)
    assert "later output → ended: no output" in text and "running as" not in text


def test_a_command_keeps_its_folder_where_others_name_none():
    chat = bash(started(), "git status", "clean")
    for script in ("bun add left-pad", "bun test"):
        chat.call("bash", {"command": script, "workdir": "/shop/core"}, "done")
    text = view(chat)
    assert "`bun add left-pad` in /shop/core →" in text and "`bun test` in /shop/core →" in state(text)


def test_an_error_stands_beside_the_argument_that_it_names():
    arguments = {"path": "a.py", "view_range": "[1, 9]", "risk": "low"}
    text = view(started().call("view", arguments, "Error: `view_range` must be a list."))
    assert 'view a.py view_range="[1, 9]" →' in text


@pytest.mark.parametrize(("script", "quoted"), [("pytest; python demo.py", False), ("./seed; pytest", True)])
def test_a_check_is_not_given_the_error_of_a_later_command(script, quoted):
    text = view(bash(started(), script, "3 passed in 1s\nTraceback (most recent call last):\nKeyError: 7"))
    assert "3 passed" in state(text) and ("KeyError" in state(text)) == quoted and "KeyError: 7" in text


def test_a_script_that_runs_the_tests_twice_shows_the_second_totals_too():
    noise = "\n".join(f"patched table {number}" for number in range(90))
    output = f"AttributeError: no item\n6 failed, 1 passed in 0.2s\n{noise}\n866 passed in 13.9s\n{noise}"
    chat = started()
    bash(chat, "pytest | tail -2; python mend.py; pytest | tail -1; python report.py", output)
    (check,) = [line for line in digest(view(chat)).splitlines() if line.startswith("Check")]
    assert "6 failed" in check and "866 passed" in check
