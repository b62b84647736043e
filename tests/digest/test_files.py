"""The index of files, and the reads that stay in view."""

import json

import pytest

from dost_plugin.testing import Chat
from tests.support.chats import balanced, folded, source
from tests.support.digests import bash, digest, dull, files, started, view

PATCH = "*** Begin Patch\n*** Update File: lib/tax.py\n@@\n-x\n+y\n*** End Patch"
TAX = "RATE = 19\nLIMIT = 10"


def numbered(first, last):
    return "\n".join(f"{n:>6}\tquery_{n} = {n}" for n in range(first, last + 1))


def edit(chat, path, new="LIMIT = 250"):
    return chat.call("edit", {"path": path, "oldString": "LIMIT = 10", "newString": new}, "Edited.")


def long_after(chat):
    return view(dull(chat))


def test_a_long_file_is_named_with_its_ranges_and_handles():
    chat = started()
    for first in (1, 501, 1001):
        chat.call("read", {"path": "db.py", "offset": first}, numbered(first, first + 499))
    expected = (
        "db.py: read lines 1-500 (m2), lines 501-1000 (m3), lines 1001-1500 (m4); no change seen up to m"
    )
    assert expected in view(chat)


def test_a_read_that_the_host_cut_claims_no_range():
    text = view(bash(started(), "cat db.py", "a = 1\n…9000 tokens truncated…\nz = 26"))
    assert files(text) == ["db.py: read; no change seen"]


@pytest.mark.parametrize(
    "answer",
    [
        "ENOENT: no such file or directory, access 'ghost.py'",
        "Path is outside the workspace",
        "Datei ghost.py nicht gefunden",
        "File does not exist.\nDid you mean host.py?",
    ],
)
def test_a_read_that_failed_is_shown_and_not_listed(answer):
    chat = started().call("read", {"path": "ghost.py"}, answer)
    text = view(bash(chat, "cat ghost.py", "cat: ghost.py: No such file or directory"))
    assert files(text) == [] and answer.partition("\n")[0] in text


@pytest.mark.parametrize("other", ["~/shop/tax.py", "tax.py", "./tax.py", "/home/ana/shop/lib/../tax.py"])
@pytest.mark.parametrize("edit_first", [False, True])
def test_one_file_under_two_names(other, edit_first):
    first, second = (other, "/home/ana/shop/tax.py") if edit_first else ("/home/ana/shop/tax.py", other)
    [line] = files(long_after(edit(started().call("read", {"path": first}, TAX), second)))
    assert line.endswith("tax.py: read lines 1-2; changed since: edited")


def test_a_windows_path_in_either_case_and_with_either_slash():
    chat = started().call("read", {"path": "C:\\Shop\\tax.py"}, TAX)
    assert len(files(long_after(edit(chat, "c:/shop/tax.py")))) == 1


def test_a_muted_cat_may_have_read_nothing():
    text = view(bash(started(), "cat ghost.py 2>/dev/null; cat tax.py", TAX))
    assert [line.partition(":")[0] for line in files(text)] == ["tax.py"]


def test_two_files_of_one_name_stay_apart():
    chat = started().call("read", {"path": "/home/ana/tax.py"}, TAX)
    assert len(files(long_after(edit(chat, "/home/bo/tax.py")))) == 2


@pytest.mark.parametrize(
    ("script", "output", "expected"),
    [
        ("mv a.sh b.sh", "", ["b.sh: moved here from a.sh"]),
        ("mv a.sh b.sh && ./b.sh", "hello", ["a.sh: written; may have been moved or removed"]),
        ("rm *.sh", "", ["a.sh: written; may have been moved or removed"]),
    ],
)
def test_a_file_that_was_moved_is_not_listed_as_there(script, output, expected):
    chat = started().call("write", {"path": "a.sh", "content": "echo hello"}, "Wrote it.")
    assert files(long_after(bash(chat, script, output))) == expected


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("bash", {"command": "sed -i s/a/b/ lib/*.py"}),
        ("bash", {"command": "ls | xargs sed -i s/a/b/"}),
        ("bash", {"command": "ruff format lib"}),
        ("bash", {"command": "prettier --write ."}),
        ("bash", {"command": "git restore ."}),
        ("bash", {"command": "git checkout main -- lib"}),
        ("bash", {"command": "git apply fix.patch"}),
        ("exec", f"await tools.apply_patch({PATCH!r})"),
        ("exec", f"await tools.apply_patch({json.dumps(PATCH.splitlines())}.join('\\n'))"),
        ("exec", f'await tools.exec_command({{cmd: "ls"}}); await tools.apply_patch(`{PATCH}`)'),
        ("Agent", {}),
    ],
)
def test_a_read_is_in_doubt_after_a_call_that_may_have_changed_its_file(tool, arguments):
    text = view(started().call("read", {"path": "lib/tax.py"}, TAX).call(tool, arguments, ""))
    assert TAX not in text and files(text) == ["lib/tax.py: read lines 1-2; may have changed since"]


def test_a_read_stays_current_while_calls_look_test_or_edit_other_files():
    chat = bash(started().call("read", {"path": "lib/tax.py"}, TAX), "git status && pytest | tail", "ok")
    assert "lib/tax.py: read lines 1-2; no change seen" in files(view(edit(chat, "cart.py")))


def working(**settings):
    chat = dull(started(**settings), 20).call("read", {"path": "tax.py"}, source("tax", 100))
    return bash(edit(chat, "tax.py"), "pytest", "3 passed in 1s")


def test_a_file_that_is_being_worked_on_stays_whole_with_its_edits_ahead_of_the_digest():
    text = view(working())
    assert text.index(source("tax", 100)) < text.index(digest(text)) and "LIMIT = 250" in text


def test_that_read_goes_once_the_agent_has_moved_on_or_with_no_detail():
    assert source("tax", 100) not in long_after(working())
    assert source("tax", 100) not in view(working(detail=0))


def test_a_read_never_stays_without_a_later_edit_of_its_file():
    text = view(edit(working(), "tax.py", new=source("huge", 900)))
    assert source("tax", 100) not in text


def test_the_users_messages_stay_in_the_users_role_when_steps_stay():
    chat = working().say("Done.").user("Never round the tax.")
    view(chat)
    [message] = [
        m for m in chat.send().messages if "<user>\nNever round" in json.dumps(m).replace("\\n", "\n")
    ]
    assert message["role"] == "user" and "pytest" not in json.dumps(message)


def test_a_preset_that_folds_every_turn_keeps_no_read():
    chat = Chat(settings={"rules": {"fold": {"raw_turns": 1}}})
    chat.messages = working().say("Done.").user("Next.").messages
    assert source("tax", 100) not in view(chat)


def test_a_relative_path_starts_at_the_folder_in_which_commands_run():
    chat = started()
    for path in ("tax.py", "/mod/a/x.py", "/mod/b/y.py", "/mod/c/z.py"):
        chat.call("exec_command", {"cmd": f"cat {path}", "workdir": "/shop"}, TAX)
    assert (
        files(long_after(edit(chat, "tax.py")))[-1] == "/shop/tax.py: read lines 1-2; changed since: edited"
    )


def test_a_service_that_handles_no_files_casts_no_doubt():
    chat = started().call("read", {"path": "tax.py"}, TAX).call("docs_resolve-library", {"name": "x"}, "x/1")
    assert files(view(chat)) == ["tax.py: read lines 1-2; no change seen"]


def test_an_edit_in_place_is_listed_as_one_that_may_have_happened():
    text = view(bash(started(), "sed -i 's/a.b/c/' tax.py"))
    assert files(text) == ["tax.py: may have been changed by a command"]


def test_no_step_that_stays_reads_as_the_reply_to_a_later_message():
    chat = (
        working().call("skill", {"name": "deploy"}, "Deploy with care.").say("Done.").user("Now the legend.")
    )
    text = view(edit(chat, "tax.py", new="LIMIT = 300"))
    assert source("tax", 100) not in text and text.index("may have come before them") < text.index(
        "Deploy with care."
    )


@pytest.mark.parametrize(
    ("program", "doubts"), [("NR>=1 && NR<=9 {print $0}", False), ('{print > "tax.py"}', True)]
)
def test_awk_casts_doubt_only_where_it_may_write(program, doubts):
    chat = bash(started().call("read", {"path": "tax.py"}, TAX), f"awk '{program}' cart.py", "x = 1")
    assert ("may have changed" in files(view(chat))[0]) == doubts


@pytest.mark.parametrize(
    ("end", "asked", "expected"),
    [
        ("\n    10", [5, 10], "lines 5-10"),
        ("\n    10\t", [5, 10], "lines 5-10"),
        ("\n    10\t", [5, 9], "lines 5-9"),
        ("\n    10\t", [5, 50], "from line 5"),
        ("", [5, 50], "lines 5-9"),
    ],
)
def test_a_blank_last_line_counts_only_where_it_was_asked_for(end, asked, expected):
    chat = started().call("view", {"path": "db.py", "view_range": asked}, numbered(5, 9) + end)
    assert files(view(chat)) == [f"db.py: read {expected}; no change seen"]


@pytest.mark.parametrize(
    ("script", "doubts"),
    [
        ("git rebase main", True),
        ("git reset --hard", True),
        ("git checkout -b topic", False),
        ("make", False),
    ],
)
def test_a_git_command_that_may_have_undone_a_write_is_named(script, doubts):
    chat = bash(started(), "git rebase main").call("write", {"path": "a.sh", "content": "x"}, "Wrote it.")
    assert ("may have undone earlier changes" in view(bash(chat, script))) == doubts


def test_a_read_without_a_range_is_no_gap_in_a_list_of_reads():
    chat = bash(started().call("read", {"path": "db.py"}, numbered(1, 9)), "tail db.py", TAX)
    assert "db.py: read lines 1-9 (m2), unknown lines (m3);" in view(chat)


def test_a_shortened_path_is_marked_as_cut():
    chat = balanced()
    for path in ("src/shop/tax.py", "shop/cart.py", "setup.py"):
        edit = {"file_path": path, "old_string": "1", "new_string": "2"}
        chat.call("edit", edit, f"The file {path} has been updated successfully.").send()
    text = folded(chat).text
    assert all(f"edit {path} → done" in text for path in ("…/shop/tax.py", "shop/cart.py", "setup.py"))
