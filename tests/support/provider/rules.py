"""The requests that real providers refuse."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise

from tests.support.provider.picture import blocks, declared, items, picture
from tests.support.provider.signatures import THINKING, digest, prefixes, seal, thoughts


@dataclass(frozen=True)
class Rules:
    window: int | None = None
    max_bytes: int = 32_000_000
    signatures: str = "bound"  # "bound" to the prefix, to their own "text" only, or "any" (for captures)
    system_only_first: bool = False  # the chat templates of many local models
    reasoning_content: bool = False  # DeepSeek, Kimi
    no_user_after_tool: bool = False  # Mistral


class Rejected(Exception):
    """A refusal. A script may raise one to have it sent."""

    def __init__(self, message, status=400, code=None, headers=None):
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers or {}


def require(condition, message):
    if not condition:
        raise Rejected(message)


def check(body, api, rules=None):
    """Raise `Rejected` for a body that a provider would refuse; else return its picture."""
    rules = rules or Rules()
    if len(json.dumps(body, ensure_ascii=False).encode(errors="replace")) > rules.max_bytes:
        raise Rejected("Request exceeds the maximum allowed number of bytes", 413, "request_too_large")
    try:
        request = picture(body, api)
        {"chat": _chat, "messages": _messages, "responses": _responses}[api](body, rules)
        _tools(body, request)
    except (AttributeError, KeyError, TypeError) as error:
        raise Rejected(f"malformed request: {error!r}") from error
    if rules.system_only_first:
        require(
            all(m.role != "system" for m in request.messages[1:]), "System message must be at the beginning"
        )
    if rules.window and request.tokens > rules.window:
        size, window = request.tokens, rules.window
        if api == "messages":
            raise Rejected(f"prompt is too long: {size} tokens > {window} maximum")
        message = f"This model's maximum context length is {window} tokens. Your messages have {size} tokens."
        raise Rejected(message, code="context_length_exceeded")
    return request


def _tools(body, request):
    names = [name for name, _ in declared({"tools": body.get("tools")})]
    require(len(names) == len(set(names)), "tool names must be unique")
    for name, tool in declared(body):
        own = tool.get("function", tool).get("name", name)
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", own), f"invalid tool name {own!r}")
    choice = body.get("tool_choice")
    if isinstance(choice, dict):
        for named in [choice, *choice.get("allowed_tools", choice).get("tools", [])]:
            name = named.get("function", named).get("name")
            require(name is None or name in request.schemas, f"tool_choice names the undeclared tool {name}")
    require(request.schemas or _choice(body) in (None, "auto", "none"), "tool_choice needs tools")


def _choice(body):
    choice = body.get("tool_choice")
    return choice["type"] if isinstance(choice, dict) else choice


def _chat(body, rules):
    messages = body["messages"]
    require(messages, "messages must not be empty")
    require(body.get("tools") != [], "tools must not be an empty array")
    require(len(body.get("tools") or []) <= 128, "at most 128 tools")
    waiting, previous = [], None
    for message in messages:
        role = message["role"]
        require(role in ("system", "developer", "user", "assistant", "tool"), f"unknown role {role}")
        if role == "tool":
            require(message["tool_call_id"] in waiting, f"result {message['tool_call_id']} follows no call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, f"calls without a result: {waiting}")
            require(message.get("tool_calls") != [], "tool_calls must not be an empty array")
            waiting = [call["id"] for call in message.get("tool_calls") or []]
            require(waiting or message.get("content"), f"empty {role} message")
        if role == "assistant" and rules.reasoning_content:
            require("reasoning_content" in message, "reasoning_content is missing in an assistant message")
        if rules.no_user_after_tool:
            require((previous, role) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
        previous = role
    require(not waiting, f"calls without a result: {waiting}")
    require(previous != "assistant", "the conversation must not end with an assistant message")
    _markers(body)


def _messages(body, rules):
    roles = [message["role"] for message in body["messages"]]
    require(set(roles) <= {"user", "assistant", "system"}, f"unknown role among {set(roles)}")
    require(roles[:1] == ["user"], "the first message must be the user's")
    require(roles[-1] != "assistant", "the conversation must not end with an assistant message")
    for before, after in pairwise(roles):
        require(after != "system" or before != "assistant", "a system message must follow a user turn")
        require(before != "system" or after != "user", "a system message must precede an assistant turn")

    turns = []  # consecutive messages of one role count as one turn
    for message in body["messages"]:
        if message["role"] != "system":
            require(message["content"], "messages must have non-empty content")
            if not turns or turns[-1][0] != message["role"]:
                turns.append((message["role"], []))
            turns[-1][1].extend(blocks(message["content"]))
    _pair_blocks(turns)

    names = {name for name, _ in declared(body)}
    for block in _with_nested(blocks(body.get("system") or None) + [b for _, turn in turns for b in turn]):
        require(block["type"] != "text" or block["text"].strip(), "text blocks must hold non-whitespace text")
        if block["type"] == "tool_reference":
            require(
                block["tool_name"] in names, f"tool_reference to the undeclared tool {block['tool_name']}"
            )
    tools = body.get("tools") or []
    require(not tools or not all(tool.get("defer_loading") for tool in tools), "all tools are deferred")
    _markers(body)
    _manual_thinking(body, turns)
    _signatures(body, rules)


def _with_nested(content):
    for block in content:
        if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
            yield from block["content"]
        yield block


def _pair_blocks(turns):
    waiting, seen = [], set()
    for role, content in turns:
        calls = [block["id"] for block in content if block["type"] == "tool_use"]
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        require(not (calls if role == "user" else results), f"a tool block in the wrong role, {role}")
        require(sorted(results) == sorted(waiting), f"results {results} do not answer the calls {waiting}")
        require(all(b["type"] == "tool_result" for b in content[: len(results)]), "results must come first")
        for call in calls:
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", call), f"invalid tool_use id {call!r}")
            require(call not in seen, f"tool_use ids must be unique: {call}")
            seen.add(call)
        require(
            all(isinstance(b["input"], dict) for b in content if b["type"] == "tool_use"),
            "input: not an object",
        )
        waiting = calls


def _markers(body):
    content = [block for message in body["messages"] for block in [*blocks(message.get("content")), message]]
    places = [*(body.get("tools") or []), *blocks(body.get("system")), *_with_nested(content), body]
    marked = [place for place in places if place.get("cache_control")]
    require(len(marked) <= 4, f"at most 4 cache_control markers, found {len(marked)}")
    for place in marked:
        require(
            place.get("type") not in THINKING and place.get("text") != "", "cache_control on a wrong block"
        )
        require(not place.get("defer_loading"), "cache_control on a deferred tool")
    long_lived = [place["cache_control"].get("ttl") == "1h" for place in marked]
    require(long_lived == sorted(long_lived, reverse=True), "a 1h cache_control must not follow a 5m one")


def _manual_thinking(body, turns):
    if (body.get("thinking") or {}).get("type") != "enabled":
        return
    require(
        _choice(body) not in ("any", "tool"), "tool_choice may not force a call while thinking is enabled"
    )
    opening = None  # the first block of the assistant's turn that is still going on
    for role, content in turns:
        if role == "assistant":
            opening = opening or content[0]
        elif content[0]["type"] != "tool_result":
            opening = None
    require(not opening or opening["type"] in THINKING, "the final assistant turn must start with thinking")


def _signatures(body, rules):
    if rules.signatures == "any":
        return
    binding = (body.get("thinking") or {}).get("block_binding") or {}
    bound = rules.signatures == "bound" and binding.get("prefix_mismatch_behavior") != "drop_block"
    chain, earlier = prefixes(body), []
    for index, text, signature in thoughts(body):
        parts = signature.split(".")
        require(len(parts) == 3 and parts[0] == digest(text), f"messages.{index}: invalid thinking signature")
        if bound:
            require(
                parts[1] == chain[index], f"messages.{index}: thinking is bound to a different conversation"
            )
            require(
                not earlier or parts[2] == digest(earlier), f"messages.{index}: a gap in the thinking blocks"
            )
        earlier = [signature]


def _responses(body, rules):
    if body.get("previous_response_id") or body.get("conversation"):
        return
    history = items(body)
    require(history, "input must not be empty")
    waiting = []
    for before, item, after in zip([{}, *history], history, [*history[1:], {}], strict=False):
        kind = item.get("type", "message")
        if kind in ("function_call", "custom_tool_call"):
            waiting.append(item["call_id"])
        elif kind in ("function_call_output", "custom_tool_call_output"):
            require(item["call_id"] in waiting, f"No tool call found for output {item['call_id']}")
            waiting.remove(item["call_id"])
        elif kind == "message":
            require(
                item["role"] in ("system", "developer", "user", "assistant"), f"unknown role {item['role']}"
            )
            wrong = "input_text" if item["role"] == "assistant" else "output_text"
            if isinstance(item["content"], list):
                require(
                    all(p["type"] not in (wrong, "text") for p in item["content"]), "invalid content type"
                )
        elif kind == "reasoning":
            follower = after.get("type", "message")
            led = after.get("role") == "assistant" or follower == "reasoning" or follower.endswith("_call")
            sealed = (item.get("encrypted_content") or "").startswith("sealed.")
            ok = led and (not sealed or item["encrypted_content"] == seal(after))
            require(ok, "a reasoning item was provided without its required following item")
        if body.get("store") is False:
            by_id = kind == "item_reference" or (kind == "reasoning" and not item.get("encrypted_content"))
            require(not by_id, "items are not persisted when store is false")
        if (item.get("id") or "").endswith("_reasoned"):
            require(
                before.get("type") == "reasoning", f"{item['id']} was provided without its reasoning item"
            )
    require(not waiting, f"No tool output found for calls {waiting}")
