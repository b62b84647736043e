"""The requests that real providers refuse."""

import json
import re
from itertools import pairwise

from tests.support.provider.gemini import check_gemini
from tests.support.provider.messages_rules import check_markers, check_messages, choice_type
from tests.support.provider.picture import blocks, declared, items, picture
from tests.support.provider.refusal import Rejected, Rules, require
from tests.support.provider.signatures import seal

__all__ = ["Rejected", "Rules", "blocks", "check"]

_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def check(body, api, rules=None):
    """Raise `Rejected` for a body that a provider would refuse; else return its picture."""
    rules = rules or Rules()
    if len(json.dumps(body, ensure_ascii=False).encode(errors="replace")) > rules.max_bytes:
        raise Rejected("Request exceeds the maximum allowed number of bytes", 413, "request_too_large")
    try:
        request = picture(body, api)
        checks = {"chat": _chat, "messages": check_messages, "responses": _responses, "gemini": check_gemini}
        checks[api](body, rules)
        _tools(body, request)
    except (AttributeError, KeyError, TypeError) as error:
        raise Rejected(f"malformed request: {error!r}") from error
    if rules.system_only_first:
        require(
            all(m.role != "system" for m in request.messages[1:]), "System message must be at the beginning"
        )
    for call in request.calls:
        require(re.fullmatch(rules.call_ids, call.id or ""), f"invalid call id {call.id!r}")
    if rules.converse:
        _converse(request)
    size = request.tokens + rules.counts_reply * sum(body.get(name) or 0 for name in _REPLY_LIMITS)
    if rules.window and size > rules.window:
        window = rules.window
        if rules.llama_cpp:
            raise Rejected(
                f"request ({size} tokens) exceeds the available context size ({window} tokens), "
                "try increasing it",
                code=400,
                type="exceed_context_size_error",
                n_prompt_tokens=size,
                n_ctx=window,
            )
        if api == "gemini":
            raise Rejected(
                f"The input token count ({size}) exceeds the maximum number of tokens allowed ({window})."
            )
        if api == "messages":
            raise Rejected(f"prompt is too long: {size} tokens > {window} maximum")
        message = f"This model's maximum context length is {window} tokens. Your messages have {size} tokens."
        raise Rejected(message, code="context_length_exceeded")
    return request


def _converse(request):
    roles = [message.role for message in request.messages if message.role != "system"]
    require(all(a != b or a == "tool" for a, b in pairwise(roles)), "roles must alternate")
    require(all(len(call.id) <= 64 for call in request.calls), "a call id has more than 64 characters")
    require(request.schemas or not request.calls, "toolConfig must be defined when using tool blocks")


def _tools(body, request):
    names = [name for name, _ in declared(body if request.api == "gemini" else {"tools": body.get("tools")})]
    require(len(names) == len(set(names)), "tool names must be unique")
    for name, tool in declared(body):
        own = tool.get("function", tool).get("name", name)
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", own), f"invalid tool name {own!r}")
    choice = body.get("tool_choice")
    if isinstance(choice, dict):
        for named in [choice, *choice.get("allowed_tools", choice).get("tools", [])]:
            name = named.get("function", named).get("name")
            require(name is None or name in request.schemas, f"tool_choice names the undeclared tool {name}")
    require(request.schemas or choice_type(body) in (None, "auto", "none"), "tool_choice needs tools")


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
    check_markers(body)
    if rules.signed_calls:
        _signed_calls(messages)


def _signed_calls(messages):
    asked = max(index for index, message in enumerate(messages) if message["role"] == "user")
    for first in (message["tool_calls"][0] for message in messages[asked:] if message.get("tool_calls")):
        signed = "__thought__" in first["id"] or "thought_signature" in str(first.get("extra_content"))
        require(signed, "Function call is missing a thought_signature")


def _responses(body, rules):
    if body.get("previous_response_id") or body.get("conversation"):
        return
    history = items(body)
    require(history, "input must not be empty")
    _programs(history)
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
        elif kind == "additional_tools":
            require(item["role"] == "developer" and item["tools"], "additional_tools: invalid role or tools")
        elif kind == "reasoning":
            follower = after.get("type", "message")
            led = after.get("role") == "assistant" or follower.endswith(("reasoning", "program", "_call"))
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


def _programs(history):
    started = set()
    for item in history:
        if item.get("type") == "program":
            started.add(item["call_id"])
        needed = item["call_id"] if item.get("type") == "program_output" else None
        needed = needed or (item.get("caller") or {}).get("caller_id")
        require(needed is None or needed in started, f"No program found for {needed}")
