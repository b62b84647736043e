import gzip
import json
import sqlite3
from contextlib import closing
from dataclasses import astuple

import pytest

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.transcripts import files as readers
from dost_plugin.hosts.transcripts.saved import SavedFile, zstd
from tests.support.provider import Rules, check
from tests.support.shared import SHARED, needs_shared


def saved(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def only(path):
    (transcript,) = readers.read(path)
    return transcript


def words(transcript, among):
    """For each request, which of these words it holds, in its own order."""
    texts = [json.dumps(request.body) for request in transcript.requests]
    return [
        " ".join(sorted((word for word in among.split() if word in text), key=text.index)) for text in texts
    ]


# Claude Code


def user(uuid, parent, content, **more):
    message = {"role": "user", "content": content}
    return {"type": "user", "uuid": uuid, "parentUuid": parent, "message": message, **more}


def reply(uuid, parent, block, id=None, **more):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    message = {"id": id or f"msg_{uuid}", "role": "assistant", "model": "claude-x", "content": [block]}
    return {"type": "assistant", "uuid": uuid, "parentUuid": parent, "message": message, **more}


def use(id):
    return {"type": "tool_use", "id": id, "name": "Read", "input": {}}


def result(id, text):
    return [{"type": "tool_result", "tool_use_id": id, "content": text}]


def test_claude_parallel_calls_are_one_step_though_their_results_hang_off_different_records(tmp_path):
    records = [
        user("u", None, "ASK"),
        reply("a1", "u", use("one"), id="m"),
        reply("a2", "a1", use("two"), id="m"),
        reply("a3", "a2", use("never_answered"), id="m"),
        user("r2", "a2", result("two", "TWO")),
        user("skill", "r2", "SKILL", isMeta=True),
        user("r1", "a1", result("one", "ONE")),
        reply("end", "r1", "done"),
    ]
    transcript = only(saved(tmp_path / "s.jsonl", records))
    assert words(transcript, "ASK ONE TWO interrupted SKILL") == ["ASK", "ASK ONE TWO interrupted SKILL"]


def test_claude_branches_each_have_their_own_history(tmp_path):
    records = [user("u1", None, "FIRST"), reply("a1", "u1", "ok"), user("u2", "a1", "WRONG")]
    records += [reply("a2", "u2", "ok"), user("u3", "a1", "RIGHT"), reply("a3", "u3", "ok")]
    transcript = only(saved(tmp_path / "s.jsonl", records))
    assert words(transcript, "FIRST WRONG RIGHT") == ["FIRST", "FIRST WRONG", "FIRST RIGHT"]


def test_claude_compaction_starts_afresh_with_the_messages_it_kept(tmp_path):
    kept = {"preservedSegment": {"headUuid": "u2", "tailUuid": "a2", "anchorUuid": "sum"}}
    records = [
        user("u1", None, "OLD"),
        reply("a1", "u1", "ok"),
        user("u2", "a1", "KEPT"),
        reply("a2", "u2", "ok"),
    ]
    records += [
        {
            "type": "system",
            "subtype": "compact_boundary",
            "uuid": "b",
            "parentUuid": None,
            "compactMetadata": kept,
        },
        user("sum", "b", "SUMMARY", isCompactSummary=True),
        user("u3", "sum", "NEW"),
        reply("a3", "u3", "ok"),
    ]
    transcript = only(saved(tmp_path / "s.jsonl", records))
    assert words(transcript, "OLD KEPT SUMMARY NEW")[-1] == "SUMMARY KEPT NEW"
    assert transcript.side_requests == 1


def test_claude_subagents_are_read_from_their_files_and_merged_by_time(tmp_path):
    side = {"isSidechain": True, "agentId": "x"}
    child = [
        user("c", None, "CHILD", timestamp="2026-01-01T00:00:05Z", **side),
        reply("ca", "c", "ok", **side),
    ]
    saved(tmp_path / "s" / "subagents" / "agent-x.jsonl", child)
    records = [user("u", None, "PARENT", timestamp="2026-01-01T00:00:00Z"), reply("a", "u", use("task"))]
    records += [
        user("r", "a", result("task", "REPORT"), timestamp="2026-01-01T00:01:00Z"),
        reply("z", "r", "ok"),
    ]
    transcript = only(saved(tmp_path / "s.jsonl", records))
    assert words(transcript, "PARENT CHILD REPORT") == ["PARENT", "CHILD", "PARENT REPORT"]
    assert [request.agent for request in transcript.requests] == ["", "x", ""]


def test_claude_oddities_are_named_and_cost_nothing_else(tmp_path):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "PIXELS"}}
    made_up = reply("e", "u", "API Error")
    made_up["message"]["model"] = "<synthetic>"
    first = user("u", None, [image, {"type": "text", "text": "line\u2028break"}])
    records = [
        first,
        first,
        made_up,
        {"type": "novel", "uuid": "n", "parentUuid": "e"},
        reply("a", "n", "ok"),
    ]
    records += [{"type": "user", "message": {}}, user("u2", "lost", "MORE"), reply("a2", "u2", "ok")]
    path = saved(tmp_path / "s.jsonl", records)
    path.write_bytes(path.read_bytes() + '{"type": "user", "x": "é'.encode()[:-1])
    transcript = only(path)
    assert words(transcript, "PIXELS Error MORE") == ["PIXELS", "PIXELS MORE"]
    names = [
        "repeated record",
        "reply made up by the host",
        "the host's own 'novel' note",
        "malformed record",
    ]
    assert transcript.skipped == dict.fromkeys([*names, "last line, cut off"], 1)


# Codex


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def turn(text):
    asked = item("message", role="user", content=[{"type": "input_text", "text": text}])
    return [asked, item("message", role="assistant", content=[{"type": "output_text", "text": "ok"}])]


def test_codex_follows_rollbacks_and_both_kinds_of_compaction(tmp_path):
    records = [*turn("ONE"), *turn("UNDONE"), event("thread_rolled_back", num_turns=1), *turn("TWO")]
    records += [{"type": "compacted", "payload": {"message": "BRIEF"}}, *turn("THREE")]
    records += [{"type": "compacted", "payload": {"replacement_history": [turn("FRESH")[0]["payload"]]}}]
    transcript = only(saved(tmp_path / "r.jsonl", records + turn("FOUR")))
    assert words(transcript, "ONE UNDONE TWO BRIEF THREE FRESH FOUR") == [
        "ONE",
        "ONE UNDONE",
        "ONE TWO",
        "ONE TWO BRIEF THREE",
        "FRESH FOUR",
    ]


def test_codex_fork_does_not_count_its_parents_requests_again(tmp_path):
    records = [{"type": "session_meta", "payload": {"id": "0195", "forked_from_id": "0190"}}]
    records += [event("task_started", turn_id="0191"), *turn("PARENT")]
    records += [event("task_started", turn_id="0196"), *turn("OWN")]
    assert words(only(saved(tmp_path / "r.jsonl", records)), "PARENT OWN") == ["PARENT OWN"]


def test_codex_compressed_log_with_a_failed_and_an_unanswered_call(tmp_path):
    records = [turn("ASK")[0], *(item("function_call", call_id=id, name="sh", arguments="{}") for id in "ab")]
    records += [event("exec_command_end", call_id="a", exit_code=2)]
    records += [item("function_call_output", call_id="a", output="OUT"), *turn("AGAIN")]
    path = tmp_path / "r.jsonl.zst"
    path.write_bytes(zstd.compress(saved(tmp_path / "plain", records).read_bytes()))
    transcript = only(path)
    assert words(transcript, "ASK OUT interrupted AGAIN") == ["ASK", "ASK OUT interrupted AGAIN"]
    assert transcript.failed_calls == {"a"}


# OpenCode


def message(id, role, *parts, **info):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"info": {"id": id, "role": role, "time": {"created": 1000 * int(id)}, **info}, "parts": parts}


SHELL = {
    "status": "completed",
    "input": {},
    "output": "OUTPUT",
    "metadata": {"exit": 1},
    "time": {"compacted": 4500},
}
OPENCODE = [
    message("1", "user", "OLD", {"type": "file", "mime": "image/png", "url": "data:image/png;base64,PIXELS"}),
    message("2", "assistant", {"type": "tool", "tool": "bash", "callID": "c", "state": SHELL}),
    message("3", "assistant", "BROKEN", error={"name": "APIError"}),
    message("4", "user", "KEPT"),
    message("5", "assistant", "ok"),
    message("6", "user", {"type": "compaction", "tail_start_id": "4"}),
    message("7", "assistant", "SUMMARY", summary=True, parentID="6"),
    message("8", "user", "NEW"),
    message("9", "assistant", "ok"),
]


def test_opencode_follows_its_own_pruning_and_compaction(tmp_path):
    transcript = only(saved(tmp_path / "s.json", [{"info": {}, "messages": OPENCODE}]))
    assert words(transcript, "OLD PIXELS OUTPUT cleared BROKEN KEPT SUMMARY NEW") == [
        "OLD PIXELS",
        "OLD PIXELS OUTPUT",
        "OLD PIXELS cleared KEPT",
        "SUMMARY KEPT NEW",
    ]
    assert (transcript.failed_calls, transcript.side_requests) == ({"c"}, 1)


def test_opencode_database_reads_like_its_export(tmp_path):
    path = tmp_path / "odd #name?" / "opencode.db"
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE session (id, title, time_created); INSERT INTO session VALUES ('s', '', 0);"
            "CREATE TABLE message (id, session_id, time_created, data);"
            "CREATE TABLE part (id, message_id, session_id, data);"
        )
        for each in OPENCODE:
            id = each["info"]["id"]
            database.execute("INSERT INTO message VALUES (?, 's', ?, ?)", [id, id, json.dumps(each["info"])])
            for number, part in enumerate(each["parts"]):
                database.execute("INSERT INTO part VALUES (?, ?, 's', ?)", [number, id, json.dumps(part)])
    assert only(path) == only(saved(tmp_path / "s.json", [{"info": {"id": "s"}, "messages": OPENCODE}]))


# aider

AIDER = """
# aider chat started at 2026-01-05 10:00:00

> Main model: gpt-4o with diff edit format$
#### ASK$
#### /etc is on the second line$

#### HEADING
> QUOTE

> Tokens: 2.5k sent, 10 received.$
> LINT$

Fixed.

#### /run make$
> FIRST
SECOND$
> Added 2 lines of output to the chat.$

#### /ask WHY$

Because.

#### /clear$

#### FRESH$

Done.

# aider chat started at 2026-01-06 10:00:00

#### OTHER$

Done.
""".replace("$", "  ")


def test_aider_tells_the_three_speakers_apart(tmp_path):
    path = tmp_path / ".aider.chat.history.md"
    path.write_text(AIDER)
    first, second = readers.read(path)
    assert words(first, "ASK /etc HEADING QUOTE LINT FIRST SECOND WHY FRESH") == [
        "ASK /etc",
        "ASK /etc HEADING QUOTE LINT",
        "ASK /etc HEADING QUOTE LINT FIRST SECOND WHY",
        "FRESH",
    ]
    assert (first.requests[0].body["model"], first.requests[0].usage.input) == ("gpt-4o", 2500)
    assert words(second, "FRESH OTHER") == ["OTHER"]


# Lists of messages, and files of any kind

ASK, ANSWER = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}
BLOCKS = [
    ASK,
    {"role": "assistant", "content": [use("a")]},
    {"role": "user", "content": result("a", "x")},
    ANSWER,
]
ITEMS = [
    ASK,
    {"type": "function_call", "call_id": "a"},
    {"type": "function_call_output", "call_id": "a"},
    ANSWER,
]


@pytest.mark.parametrize(
    ("api", "messages"), [("chat", [ASK, ANSWER] * 2), ("messages", BLOCKS), ("responses", ITEMS)]
)
def test_messages_as_an_array_as_lines_and_in_a_body(tmp_path, api, messages):
    body = {"input" if api == "responses" else "messages": messages}
    for records in ([messages], messages, [body]):
        assert [request.api for request in only(saved(tmp_path / "m.json", records)).requests] == [api, api]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.json", b"", "it is empty"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\xff", "neither JSON"),
        ("a.json", json.dumps([ASK]).encode(), "no reply"),
        ("a.json", json.dumps([ASK, ANSWER], indent=1).encode()[:-9], "cut off"),
        ("a.json", json.dumps([ASK, ANSWER]).encode()[:-9], "cut off"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json.gz", b"plain", "gzip"),
        ("a.json.gz", gzip.compress(b" " * 300_000), "limit"),
        ("a.db", b"plain text, long enough to be no database", "OpenCode's database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_its_cause(tmp_path, monkeypatch, name, data, cause):
    monkeypatch.setattr("dost_plugin.hosts.transcripts.saved.MAX_BYTES", 200_000)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DostError, match=cause):
        only(tmp_path / name)


REAL = {
    "aider-1.md": 10,
    "claude-code-1.jsonl": 18,
    "claude-code-2.jsonl": 10,
    "codex-1.jsonl": 15,
    "opencode-1.json": 17,
}


@needs_shared
@pytest.mark.parametrize(("name", "count"), REAL.items())
def test_real_transcripts_give_valid_requests_however_they_were_saved(tmp_path, name, count):
    text = (SHARED / "transcripts" / name).read_text("utf-8")
    transcript = only(SHARED / "transcripts" / name)
    assert len(transcript.requests) == count
    for request in transcript.requests:
        check({"max_tokens": 1, **request.body}, request.api, Rules(signatures="any"))
    forms = [text.replace("\n", "\r\n").encode(), text.encode("utf-8-sig"), text.encode("utf-16")]
    for data in [*forms, ("\n" + text.replace("\n", "\n\n")).encode()]:
        (tmp_path / name).write_bytes(data)
        assert only(tmp_path / name) == transcript


# Recorded usage


def usages(transcript):
    return [request.usage and astuple(request.usage) for request in transcript.requests]


def test_claude_usage_is_the_last_records_and_a_mid_stream_count_gives_way_to_the_text(tmp_path):
    counts = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    records = [user("u", None, "ASK"), reply("a", "u", "one", id="m"), reply("b", "a", "two", id="m")]
    records += [user("v", "b", "MORE"), reply("c", "v", "word " * 50)]
    for record, output in ((records[1], 1), (records[2], 90), (records[4], 1)):
        usage = {**counts, "output_tokens": output, "cache_creation": {"ephemeral_1h_input_tokens": 15}}
        record["message"] |= {"usage": usage, "stop_reason": "end_turn" if output > 1 else None}
    transcript = only(saved(tmp_path / "s.jsonl", records))
    assert usages(transcript) == [(125, 100, 20, 90), (125, 100, 20, 51)]
    assert (transcript.requests[0].written_long, transcript.requests[0].reply.split()) == (15, ["one", "two"])


def test_claude_request_has_its_logged_prompt_tools_and_reply_limit(tmp_path):
    shape = {"system": [{"type": "text", "text": "RULES"}], "tools": [{"name": "Read", "input_schema": {}}]}
    logged = [{"type": "api-request-shape", "shapeHash": "h", "shape": shape}]
    logged += [{"type": "api-request", "shapeHash": "h", "params": {"max_tokens": 9, "betas": []}}]
    records = [
        user("u", None, "ASK"),
        *logged,
        reply("a", "u", "ok"),
        user("v", "a", "MORE"),
        reply("b", "v", "ok"),
    ]
    first, second = (request.body for request in only(saved(tmp_path / "s.jsonl", records)).requests)
    assert first == {**shape, "max_tokens": 9, "model": "claude-x", "messages": first["messages"]}
    assert set(second) == {"model", "messages"}


def counted(tokens, total):
    last = {"input_tokens": tokens, "cached_input_tokens": 1, "output_tokens": 2}
    return event("token_count", info={"last_token_usage": last, "total_token_usage": {"total_tokens": total}})


@pytest.mark.parametrize("early", [False, True], ids=["after the reply", "before the reply"])
def test_codex_counts_each_request_once_and_a_compaction_aside(tmp_path, early):
    def exchange(text, count):
        asked, answered = turn(text)
        return [asked, count, answered, count] if early else [asked, answered, count, count]

    records = [
        event("token_count", info=None),
        *exchange("ONE", counted(10, 10)),
        *exchange("TWO", counted(20, 30)),
    ]
    records += [counted(25, 55), {"type": "compacted", "payload": {"message": "BRIEF"}}, counted(0, 56)]
    transcript = only(saved(tmp_path / "r.jsonl", [*records, *exchange("THREE", counted(10, 66))]))
    assert usages(transcript) == [(10, 1, 0, 2), (20, 1, 0, 2), (10, 1, 0, 2)]
    assert ([usage.input for _, usage in transcript.side_usage], transcript.side_requests) == ([25], 1)


def test_codex_fork_reads_the_history_that_it_left_in_other_files(tmp_path):
    def rollout(folder, id, start, records, base=None):
        meta = {"id": id, "history_base": base and {"thread_id": base, "end_ordinal_exclusive": start}}
        lines = [{"type": "session_meta", "payload": meta}, *records]
        numbered = [{**line, "ordinal": start + at} for at, line in enumerate(lines)]
        return saved(tmp_path / folder / f"rollout-2026-01-01T10-00-00-{id}.jsonl", numbered)

    root = rollout("archived_sessions", "aaa", 0, [*turn("ROOT"), counted(10, 10), *turn("LATER")])
    rollout("sessions/2026/01/01", "bbb", 4, turn("MIDDLE"), base="aaa")
    leaf = rollout("sessions/2026/02/02", "ccc", 7, [*turn("OWN"), counted(30, 40)], base="bbb")
    assert words(only(leaf), "ROOT LATER MIDDLE OWN") == ["ROOT MIDDLE OWN"]
    assert (usages(only(leaf)), only(leaf).side_usage) == ([(30, 1, 0, 2)], [])
    root.unlink()
    assert words(only(leaf), "ROOT OWN") == ["OWN"] and "earlier history" in str(only(leaf).skipped)
    assert words(only(rollout("sessions", "ddd", 3, turn("LOOP"), base="ddd")), "LOOP") == ["LOOP"]


@pytest.mark.parametrize(("total", "output"), [(160, 30), (170, 40)], ids=["within output", "beside it"])
def test_opencode_counts_the_cache_as_input_and_reasoning_once(tmp_path, total, output):
    tokens = {"total": total, "input": 10, "output": 30, "reasoning": 10, "cache": {"read": 100, "write": 20}}
    messages = [message("1", "user", "ASK"), message("2", "assistant", "ok", tokens=tokens)]
    assert usages(only(saved(tmp_path / "s.json", [{"info": {}, "messages": messages}]))) == [
        (130, 100, 20, output)
    ]


def test_aider_reads_its_cache_figures_and_is_found_in_the_repository(tmp_path, monkeypatch):
    line = "Tokens: 12k sent, 1.5k cache write, 9,000 cache hit, 10 received. Cost: $0.01 message."
    (tmp_path / ".aider.chat.history.md").write_text(AIDER.replace("Tokens: 2.5k sent, 10 received.", line))
    monkeypatch.chdir(tmp_path)
    (path,) = readers.host_paths("aider")
    assert usages(next(readers.read(path)))[:2] == [(12_000, 9_000, 1_500, 10), None]


def test_a_capture_may_carry_its_usage(tmp_path):
    capture = {
        "path": "/v1/chat/completions",
        "body": {"messages": [ASK, ANSWER, ASK]},
        "usage": {"prompt_tokens": 9},
    }
    assert usages(only(saved(tmp_path / "c.jsonl", [capture]))) == [(9, None, 0, 0)]


@needs_shared
@pytest.mark.parametrize("respell", [float, str])
@pytest.mark.parametrize("name", ["claude-code-2.jsonl", "codex-1.jsonl", "opencode-1.json"])
def test_token_counts_that_another_tool_respelled_read_the_same(tmp_path, name, respell):
    def changed(value, in_usage=False):
        if isinstance(value, dict):
            return {key: changed(item, in_usage or "token" in key) for key, item in value.items()}
        if isinstance(value, list):
            return [changed(item) for item in value]
        return respell(value) if in_usage and isinstance(value, int) else value

    original = SHARED / "transcripts" / name
    copy = saved(tmp_path / "copy.jsonl", map(changed, SavedFile(original).records))
    expected = [request.usage for request in only(original).requests]
    assert any(expected) and [request.usage for request in only(copy).requests] == expected


def test_times_in_milliseconds_are_not_taken_for_seconds(tmp_path):
    messages = [{"role": role, "content": "Hi"} for role in ("user", "assistant") * 2]
    times = [1_790_000_000_000 + 2_000 * number for number in range(4)]
    transcript = only(saved(tmp_path / "s.json", [{"messages": messages, "times": times}]))
    assert [request.time for request in transcript.requests] == [1_790_000_000, 1_790_000_004]


def test_an_infinite_count_costs_only_its_own_record(tmp_path):
    body = {"input": [{"role": "user", "content": "Hi"}], "tools": [{"type": "web_search"}]}
    sound = {"path": "/v1/responses", "body": body}
    broken = {**sound, "usage": {"cache_creation": {"ephemeral_1h_input_tokens": float("inf")}}}
    transcript = only(saved(tmp_path / "s.jsonl", [sound, broken]))
    assert (len(transcript.requests), transcript.skipped["malformed record"]) == (1, 1)
