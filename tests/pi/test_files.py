"""pi's installer, its checks and its transcripts, with no pi."""

import json
import sys

import pytest

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.pi import install, transcripts
from dost_plugin.hosts.transcripts.saved import SavedFile
from dost_plugin.providers.usage import Usage
from tests.support.provider import check


@pytest.fixture(autouse=True)
def agent(tmp_path, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(tmp_path / "agent"))
    return tmp_path / "agent"


def test_installing_again_mends_a_python_that_has_moved(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(sys, "executable", 'C:\\gone "é"\\1')
        list(install.install(False))
    [finding] = install.check(tmp_path)
    assert (finding.status, finding.fix) == ("problem", "Run `dost install pi`.")
    assert 'C:\\gone "é"\\1' in finding.text
    list(install.install(False))
    assert [finding.status for finding in install.check(tmp_path)] == ["ok", "note"]


def test_nothing_is_made_by_an_uninstall_and_a_users_own_file_is_kept(agent):
    assert list(install.uninstall(False)) == ["DOST was not enabled in pi."]
    assert not agent.exists()
    install.loader().parent.mkdir(parents=True)
    install.loader().write_text("// mine")
    with pytest.raises(DostError, match="not written by DOST"):
        list(install.install(False))
    list(install.uninstall(False))
    assert install.loader().read_text() == "// mine"


USAGE = {"input": 5, "cacheRead": 70, "cacheWrite": 20, "cacheWrite1h": 20, "output": 3}
SYSTEM = {"role": "system", "content": "", "sections": {"a": "Be brief."}, "toolsAdded": [{"name": "read"}]}


def user(text):
    return {"type": "message", "message": {"role": "user", "content": text}}


def reply(text, call=None, **more):
    calls = [{"type": "toolCall", "id": call, "name": "read", "arguments": {}}] if call else []
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}, *calls]
    return {"type": "message", "message": {"role": "assistant", "content": content, "usage": USAGE, **more}}


def result(call, text, **more):
    return {"type": "message", "message": {"role": "toolResult", "toolCallId": call, "content": text, **more}}


@pytest.fixture
def read(tmp_path):
    def read(*entries, **header):
        """Entry N has the id N and the time of N seconds, and by default follows the one before."""
        lines = [{"type": "session", "cwd": "/app", **header}] + [
            {
                "id": str(n),
                "parentId": str(n - 1) if n else None,
                "timestamp": f"2026-01-01T00:00:{n:02}Z",
                **entry,
            }
            for n, entry in enumerate(entries)
        ]
        (tmp_path / "s.jsonl").write_text("\n".join(map(json.dumps, lines)))
        file = SavedFile(tmp_path / "s.jsonl")
        assert transcripts.recognises(file)
        [transcript] = transcripts.read(file)
        for request in transcript.requests:
            check(request.body | {"model": "gpt-4o"}, "chat")
        return transcript

    return read


def texts(request):
    contents = [message["content"] for message in request.body["messages"]]
    return [each if isinstance(each, str) else each[0]["text"] for each in contents]


def test_each_reply_is_a_request_with_its_prompt_tools_and_usage(read):
    system = {"type": "message", "message": SYSTEM}
    warm = {"type": "usage", "kind": "cache_warm", "model": "m", "usage": USAGE}
    transcript = read(system, user("Go"), reply("A", "c"), result("c", "No", isError=True), warm, reply("B"))
    last = transcript.requests[-1]
    assert (texts(last), last.reply) == (["Be brief.", "Go", "A", "No"], "B")
    assert [tool["function"]["name"] for tool in last.body["tools"]] == ["read"]
    assert (last.usage, last.written_long) == (Usage(95, 70, 20, 3), 20)
    assert (transcript.complete, transcript.failed_calls) == (True, {"c"})
    assert transcript.side_usage == [("m", Usage(95, 70, 20, 3))]


def test_branches_compactions_edits_and_failed_replies(read):
    transcript = read(
        user("Go"),
        reply("A", "unanswered"),
        user("Left"),
        reply("Half", stopReason="aborted"),
        user("Right") | {"parentId": "1"},
        reply("B"),
        {"type": "compaction", "summary": "So far.", "firstKeptEntryId": "4", "usage": USAGE},
        {"type": "context_edit", "targetId": "5", "replacement": {"content": "Edited"}},
        {"type": "message", "message": None},
        user("On"),
        reply("C"),
    )
    _, left, right, last = map(texts, transcript.requests)
    assert (left[-1], right[-2:]) == ("Left", [transcripts.INTERRUPTED, "Right"])
    assert "<summary>\nSo far.\n</summary>" in last[0]
    assert last[1:] == ["Right", "Edited", "On"]
    assert (transcript.side_requests, transcript.skipped["malformed record"]) == (1, 1)
    assert not transcript.complete


def test_a_fork_keeps_its_parents_history_and_not_its_bill(read):
    header = {"parentSession": "a.jsonl", "timestamp": "2026-01-01T00:00:02Z"}
    [request] = read(user("Go"), reply("A"), user("On"), reply("B"), **header).requests
    assert texts(request) == ["Go", "A", "On"]
