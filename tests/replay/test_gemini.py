"""Gemini CLI's saved sessions, as made-up logs in its two layouts."""

import json

import pytest

from dost_plugin.hosts.transcripts import files
from dost_plugin.providers.usage import Usage
from tests.support.provider import Rules, check

HEADER = {"sessionId": "8ad653f4-0000", "projectHash": "45c4", "kind": "main"}
TOKENS = {"input": 9_000, "output": 6, "cached": 8_000, "thoughts": 4}
CALL = {"id": "c1", "name": "read_file", "args": {"file_path": "a.py"}}
RESULT = {"functionResponse": {"id": "c1", "name": "read_file", "response": {"output": "LIMIT = 10"}}}


def user(name, *parts):
    return {"id": name, "type": "user", "content": [{"text": p} if isinstance(p, str) else p for p in parts]}


def reply(name, text="", **fields):
    stamp = f"2026-03-01T10:00:0{name[-1]}Z"
    return {
        "id": name,
        "timestamp": stamp,
        "type": "gemini",
        "content": text,
        "model": "gemini-2.5-pro",
        **fields,
    }


def save(path, *records, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\r\n" for record in records), encoding=encoding)
    return path


def texts(transcript):
    return [check(request.body, "gemini", Rules(signatures="any")).text for request in transcript.requests]


READ = 'Fix it.\nread_file({"file_path": "a.py"})\nLIMIT = 10'
LOG = [
    HEADER,
    user("u1", "Fix it."),
    reply("r1", tokens=TOKENS),
    {"$set": {"lastUpdated": "2026-03-01T10:00:01Z"}},
    reply("r1", tokens=TOKENS, toolCalls=[CALL]),
    user("u2", RESULT),
    reply("r2", "It is 10."),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_message_that_is_written_again_is_one_request(tmp_path, encoding):
    [transcript] = files.read(save(tmp_path / "session-1-8ad653f4.jsonl", *LOG, encoding=encoding))
    assert texts(transcript) == ["Fix it.", READ]
    assert [request.usage for request in transcript.requests] == [Usage(9_000, 8_000, 0, 10), None]
    assert transcript.requests[1].reply == "It is 10."


def test_an_earlier_versions_document_has_its_results_with_the_calls(tmp_path):
    messages = [
        {"id": "u0", "type": "user", "content": "/model"},
        {"id": "i0", "type": "info", "content": "Updated."},
        {"id": "u1", "type": "user", "content": "Fix it."},
        reply("r1", toolCalls=[{**CALL, "result": [RESULT]}]),
        reply("r2", "It is 10."),
    ]
    [transcript] = files.read(save(tmp_path / "session-1.json", {**HEADER, "messages": messages}))
    assert texts(transcript) == ["Fix it.", READ]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"$rewindTo": "r1"}, "Fix it.\nAgain."),
        ({"$patch": {"removeIds": ["r1", "u2"]}}, "Fix it.\nIt is 10.\nAgain."),
        (
            {"$patch": {"updates": [{"id": "u1", "content": "Mend it."}], "removeIds": ["r1", "u2", "r2"]}},
            "Mend it.\nAgain.",
        ),
        ({"$set": {"messages": [user("s1", "A summary.")]}}, "A summary.\nAgain."),
    ],
)
def test_a_change_to_the_history_holds_from_the_next_request(tmp_path, change, expected):
    [transcript] = files.read(
        save(tmp_path / "session-1.jsonl", *LOG, change, user("u3", "Again."), reply("r3"))
    )
    assert texts(transcript) == ["Fix it.", READ, expected]


def test_a_malformed_record_costs_only_itself(tmp_path):
    broken = {"id": "x", "type": "gemini", "toolCalls": [7]}
    [transcript] = files.read(save(tmp_path / "session-1.jsonl", *LOG[:2], broken, *LOG[2:]))
    assert texts(transcript) == ["Fix it.", READ]
    assert transcript.skipped["malformed record"] == 1


def test_sessions_are_found_in_the_hosts_folder_with_their_subagents(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    chats = tmp_path / ".gemini/tmp/shop/chats"
    save(chats / "session-2026-03-01T10-00-8ad653f4.jsonl", *LOG)
    save(
        chats / "8ad653f4-0000/helper.jsonl", {**HEADER, "kind": "subagent"}, user("u1", "Look."), reply("r1")
    )
    [path] = files.files_in(files.host_paths("gemini"))
    [transcript] = files.read(path)
    assert [request.agent for request in transcript.requests] == ["", "helper", ""]
