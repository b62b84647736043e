"""What calls do, read from each host's tools."""

import json

import pytest

from dost_plugin.core.conversation import Call, Part
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.parsing import Body, parse_steps
from dost_plugin.reading import actions, hosts_words, verdict
from tests.support.chats import balanced, folded, recall

PATCH = (
    "*** Begin Patch\n*** Add File: new.py\n+x = 1\n*** Update File: a.py\n*** Move to: b.py\n@@\n-x\n+y\n"
    "*** Delete File: old.py\n*** End Patch"
)
PATCHED = "write new.py, edit a.py, rename a.py b.py, delete old.py"


def does(tool, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    found = actions(Call(Part((1, 0), "call", text, 1, tool=tool), None))
    words = ([a.verb, a.path, a.text if a.verb == "rename" else ""] for a in found)
    return ", ".join(" ".join(filter(None, each)) for each in words)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Write", {"file_path": "a.py", "content": "x"}, "write a.py"),
        ("Edit", {"file_path": "a.py", "old_string": "x", "new_string": "y"}, "edit a.py"),
        ("MultiEdit", {"file_path": "a.py", "edits": [{"old_string": "x", "new_string": ""}]}, "edit a.py"),
        ("NotebookEdit", {"notebook_path": "a.ipynb", "new_source": "x"}, "edit a.ipynb"),
        ("edit", {"filePath": "a.py", "oldString": "x", "newString": "y"}, "edit a.py"),
        ("edit", {"path": "a.py", "oldText": "x", "newText": "y"}, "edit a.py"),
        ("str_replace_editor", {"command": "create", "path": "a.py", "file_text": "x"}, "write a.py"),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, "read a.py"),
        ("move_file", {"source": "a.py", "destination": "b.py"}, "rename a.py b.py"),
        ("remove_file", {"path": "a.py"}, "delete a.py"),
        ("run_tests", {}, "test"),
        ("Grep", {"pattern": "x", "path": "src"}, ""),
        ("apply_patch", {"patchText": PATCH}, PATCHED),
        ("apply_patch", PATCH, PATCHED),
        ("exec", f"await tools.apply_patch({json.dumps(PATCH)})", PATCHED),
        ("exec", f"const patch = {json.dumps(PATCH)}; await tools.apply_patch(patch)", PATCHED),
        ("exec", 'await tools.exec_command({cmd: "git mv a.py b.py"})', "rename a.py b.py"),
        ("exec_command", {"cmd": "rm a.py"}, "delete a.py"),
        ("shell", {"command": ["bash", "-lc", "echo > a.py"]}, "write a.py"),
    ],
)
def test_each_hosts_tools(tool, arguments, expected):
    assert does(tool, arguments) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cd src && git mv 'a b.py' c.py", "rename src/a b.py src/c.py"),
        ("mv a.py b.py lib/", "rename a.py lib/a.py, rename b.py lib/b.py"),
        ("git rm -q a.py; git rm --cached b.py", "delete a.py"),
        ("cat > a.py <<'EOF'\nrm b.py\nEOF\necho x >> c.py 2>/dev/null", "write a.py, edit c.py"),
        ("# it's unused\nrm a.py", "delete a.py"),
        ("grep x <<< text\npython -c 'print(1 << 4)'\nrm a.py", "delete a.py"),
        ("echo 'rm a.py > b.py'", ""),
        ("git -c user.name=x --no-pager commit -am 'Fix it'", "commit"),
        ("git commit -m \"$(cat <<'EOF'\nFix it\n\nWhy.\nEOF\n)\"", "commit"),
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF", PATCHED),
        ("CI=1 timeout 60 uv run pytest -q 2>&1 | tail", "test"),
        ("cargo test && npm run test:unit", "test, test"),
        ("pip install pytest; npm install test; cat test_a.py | wc", ""),
    ],
)
def test_shell_commands(script, expected):
    assert does("bash", {"command": script}) == expected


@pytest.mark.parametrize(
    ("output", "passed"),
    [
        ("=== 12 passed in 1.2s ===", True),
        ("FAILED a.py::test_x\n=== 1 failed, 11 passed ===", False),
        ("ok  \tpkg/a\t0.1s\n--- FAIL: TestB\nFAIL\tpkg/b", False),
        ("test result: ok. 5 passed; 0 failed", True),
        (f"{'111 ' * 40}2 tests ran, oddly\n3 passed in 1s", True),
        ("Ran 3 tests in 0.1s\n\nOK", True),
        ("Tests: \x1b[31m2 failed\x1b[0m, 1 passed", False),
    ],
)
def test_test_outcomes(output, passed):
    assert (verdict(output).passed, verdict(output).failed) == (passed, not passed)


def test_what_hosts_say_in_the_users_name():
    def is_machine_text(words):
        body = Body.read(FORMATS["chat"], {"messages": [{"role": "user", "content": words}]})
        return bool(hosts_words(parse_steps(body, ())[0][0]))

    assert is_machine_text("Output from make test\nok")
    assert not is_machine_text("Output from make test:\nok\nWhy is it slow?")
    assert is_machine_text("I didn't see any properly formatted edits in your reply?!")
    assert is_machine_text("[Request interrupted by user]\n<local-command-stdout>Bye</local-command-stdout>")


@pytest.mark.parametrize(
    ("unit", "size"),
    [('cmd: "\\', 2_000_000), ("a", 500_000), (" ", 500_000), ("[=<<`a\\.\x1b]█ 1% ", 500_000)],
)
@pytest.mark.slow
def test_a_giant_line_stalls_no_pattern(unit, size):
    """A pattern that backtracks would take hours here."""
    line = unit * (size // len(unit))
    chat = balanced(digest={"max_tokens": 4_000})
    chat.call("bash", {"command": f"pytest; git commit -m {line}"}, f"Error: {line}")
    chat.call("apply_patch", f"--- {line}", "Done.").call("write", {"path": line}, "Done.")
    assert folded(chat).tokens < 40_000 and "Page 1 of" in recall(chat, handle="m2")
