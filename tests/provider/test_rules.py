"""The strict provider must refuse what it claims to, or the host tests prove nothing."""

import json

import pytest

from tests.support.provider import Call, Rejected, Reply, Rules, check, respond
from tests.support.shared import SHARED, needs_shared

USER = {"role": "user", "content": "Go."}
SYSTEM = {"role": "system", "content": "Be brief."}
SAID = {"role": "assistant", "content": "Done."}
CALL = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "read", "arguments": "{}"}}]}
TOOL = {"role": "tool", "tool_call_id": "a", "content": "text"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "read", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "text"}
FUNCTION = {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "text"}
READ = {"name": "read", "input_schema": {}}
MANUAL = {"type": "enabled", "budget_tokens": 1024}


def user(*content):
    return {"role": "user", "content": list(content)}


def text(value="Go.", **marker):
    return {"type": "text", "text": value} | ({"cache_control": marker} if marker else {})


def body(*messages, **rest):
    return {"messages": list(messages), **rest}


REFERENCE = RESULT | {"content": [{"type": "tool_reference", "tool_name": "x"}]}
REFUSED = [
    ("chat", body(USER, CALL, USER), "without a result"),
    ("chat", body(USER, CALL), "without a result"),
    ("chat", body(USER, TOOL), "follows no call"),
    ("chat", body(USER, CALL, TOOL, TOOL), "follows no call"),
    ("chat", body(USER, SAID), "must not end"),
    ("chat", body(USER, SAID | {"content": ""}, USER), "empty assistant"),
    ("chat", body(USER, tools=[]), "empty array"),
    ("chat", body(USER, tools=[{"function": {"name": "a.b"}}]), "invalid tool name"),
    ("chat", body(USER, tools=[{"function": {"name": f"t{n}"}} for n in range(129)]), "128"),
    ("chat", body(USER, tool_choice={"type": "function", "function": {"name": "x"}}), "undeclared"),
    ("chat", body({"content": "Go."}), "malformed"),
    ("messages", body(USER, USE, USER), "do not answer"),
    ("messages", body(user(RESULT)), "do not answer"),
    ("messages", body(USER, USE, user(text(), RESULT)), "come first"),
    ("messages", body(USER, USE, user(RESULT), USE, user(RESULT)), "unique"),
    ("messages", body(SAID, USER), "first message"),
    ("messages", body(USER, SAID), "must not end"),
    ("messages", body(USER, SAID, SYSTEM), "follow a user"),
    ("messages", body(USER, SYSTEM, USER), "precede an assistant"),
    ("messages", body(user(text(" \n"))), "non-whitespace"),
    ("messages", body(user()), "non-empty"),
    ("messages", body(user(*[text(ttl="5m")] * 4), cache_control={"type": "ephemeral"}), "at most 4"),
    ("messages", body(user(text(ttl="1h")), system=[text(ttl="5m")]), "1h"),
    ("messages", body(USER, USE, user(REFERENCE), tools=[READ]), "tool_reference"),
    ("messages", body(USER, tools=[READ | {"defer_loading": True}]), "deferred"),
    ("messages", body(USER, tools=[READ, READ]), "unique"),
    ("messages", body(USER, USE, user(RESULT, text()), thinking=MANUAL), "start with thinking"),
    ("messages", body(USER, tools=[READ], tool_choice={"type": "any"}, thinking=MANUAL), "force"),
    ("responses", {"input": [USER, FUNCTION]}, "No tool output"),
    ("responses", {"input": [USER, OUTPUT]}, "No tool call"),
    ("responses", {"input": [user(text())]}, "content type"),
    ("responses", {"input": [USER, {"type": "item_reference", "id": "x"}], "store": False}, "persisted"),
]


@pytest.mark.parametrize(("api", "refused", "reason"), REFUSED)
def test_refuses(api, refused, reason):
    with pytest.raises(Rejected, match=reason):
        check(refused, api)


@pytest.mark.parametrize(
    ("rules", "request_body", "reason"),
    [
        (Rules(system_only_first=True), body(SYSTEM, USER, SYSTEM), "beginning"),
        (Rules(reasoning_content=True), body(USER, CALL, TOOL), "reasoning_content"),
        (Rules(no_user_after_tool=True), body(USER, CALL, TOOL, USER), "after role"),
        (Rules(window=100), body(user(text("word " * 100))), "maximum context length"),
        (Rules(max_bytes=100), body(user(text("word " * 100))), "bytes"),
    ],
)
def test_options_refuse_what_is_otherwise_accepted(rules, request_body, reason):
    check(request_body, "chat")
    with pytest.raises(Rejected, match=reason):
        check(request_body, "chat", rules)


def think(history):
    reply = respond(check(history, "messages"), Reply(calls=[Call("read")], thinking="Hm."))
    history["messages"].append({"role": "assistant", "content": reply["content"]})
    history["messages"].append(user(RESULT | {"tool_use_id": reply["content"][1]["id"]}))
    return history


@pytest.fixture
def thought():
    """Three steps, each with signed thinking."""
    return think(think(think(body(USER, system="Be brief.", tools=[READ]))))


@pytest.mark.parametrize(
    "change",
    [
        lambda history: history.update(system="Be long."),
        lambda history: history["tools"].append(READ | {"name": "write"}),
        lambda history: history["messages"][2]["content"][0].update(content="shorter"),
        lambda history: history["messages"].__delitem__(slice(1, 3)),
    ],
)
def test_thinking_is_bound_to_all_before_it(thought, change):
    change(thought)
    check(thought, "messages", Rules(signatures="text"))
    with pytest.raises(Rejected, match="different conversation"):
        check(thought, "messages")


def test_thinking_cannot_be_altered(thought):
    thought["messages"][1]["content"][0]["thinking"] = "Other."
    with pytest.raises(Rejected, match="invalid thinking"):
        check(thought, "messages")


def test_thinking_may_go_from_either_end_but_not_the_middle(thought):
    def without(index):
        copy = json.loads(json.dumps(thought))
        del copy["messages"][index]["content"][0]
        return copy

    check(without(1), "messages")
    continued = think(without(5))
    check(continued, "messages")
    continued["messages"][5] = thought["messages"][5]
    for refused in (without(3), continued):
        with pytest.raises(Rejected, match="gap"):
            check(refused, "messages")


def test_a_reasoning_item_and_its_follower_need_each_other():
    reply = Reply("Reading.", [Call("read", id="a")], thinking="Hm.")
    reasoning, said, call = respond(check({"input": "Go."}, "responses"), reply)["output"]
    check({"input": [USER, reasoning, said, call, OUTPUT]}, "responses")
    check({"input": [USER, call, OUTPUT]}, "responses")
    for kept in (reasoning, said):
        with pytest.raises(Rejected, match="provided without"):
            check({"input": [USER, kept, call, OUTPUT]}, "responses")


@needs_shared
def test_accepts_what_real_hosts_send():
    requests = [
        json.loads(line) for path in (SHARED / "wire").iterdir() for line in path.read_bytes().splitlines()
    ]
    assert requests
    for request in requests:
        api = next(api for api in ("chat", "messages", "responses") if api in request["path"])
        assert check(request["body"], api, Rules(signatures="any")).messages
