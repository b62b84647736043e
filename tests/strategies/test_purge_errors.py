import json

import pytest

from tests.support.chats import dcp, read, recall, source, steer, turn

CONTENT = source("draft")
WRITE = {"path": "src/draft.py", "content": CONTENT}


def inputs(sent):
    return [call["function"]["arguments"] for m in sent.messages for call in m.get("tool_calls") or ()]


def turns(chat, number):
    return [turn(chat, f"Step {n}, please.") for n in range(number)][-1]


def test_four_turns_after_a_failure_the_input_goes_and_the_error_stays():
    chat = dcp().call("write", WRITE, "Error: the disk is full")
    assert json.loads(inputs(turns(chat, 3))[0]) == WRITE
    sent = turns(chat, 1)
    assert json.loads(inputs(sent)[0]) == {"path": "src/draft.py"}
    assert sent.results[0].startswith("Error: the disk is full") and "`content` left out" in sent.results[0]
    assert CONTENT in recall(chat, handle="m2")


def test_or_after_a_set_number_of_steps():
    chat = dcp(rules={"purge_errors": {"steps": 2}}).call("write", WRITE, "Error: no")
    assert ["draft_7" in read(chat, name).text for name in "ab"] == [True, False]


@pytest.mark.parametrize(
    ("result", "reported", "purged"),
    [
        ("refused", True, True),
        ("Exit code 2\nno", False, True),
        ("Wall time: 1 s\nProcess exited with code 1\nOutput:\nno", False, True),
        ('{"returncode": 127, "output": "no"}', False, True),
        ("NOPE", False, False),
        ("Exit code 0\nfine", False, False),
        ("Wrote it. It handles Error: lines.", False, False),
    ],
)
def test_failure_is_known_from_the_host_or_from_patterns(result, reported, purged):
    chat = dcp().call("write", WRITE, result, failed=reported)
    assert ("draft_7" not in turns(chat, 4).text) == purged


def test_the_patterns_are_a_setting():
    chat = dcp(failures={"patterns": ["^NOPE"]}).call("write", WRITE, "NOPE")
    assert "draft_7" not in turns(chat, 4).text


def test_five_purged_writes_leave_no_placeholder_inside_arguments():
    chat = dcp()
    for n in range(5):
        chat.call("write", {"path": f"{n}.py", "content": CONTENT, "edits": [{"old": CONTENT}]}, "Error: no")
    assert [json.loads(text) for text in inputs(turns(chat, 4))] == [{"path": f"{n}.py"} for n in range(5)]


@pytest.mark.parametrize("text", [f"*** Begin Patch\n{CONTENT}", json.dumps(WRITE)[:-9]])
def test_input_that_is_no_json_object_goes_whole(text):
    chat = dcp().call("apply_patch", text, "Error: bad input")
    sent = turns(chat, 4)
    assert inputs(sent) == ["{}"] and "left out" in sent.results[0]
    assert text in recall(chat, handle="m2")


def test_a_protected_or_restored_call_is_whole_and_not_said_to_be_cut():
    protected = dcp(protect={"tools": ["write"]}).call("write", WRITE, "Error: no")
    restored = dcp().call("write", WRITE, "Error: no")
    turns(restored, 4)
    steer(restored, restored=(2,))
    for sent in (turns(protected, 4), turns(restored, 1)):
        assert json.loads(inputs(sent)[0]) == WRITE and "left out" not in sent.text
