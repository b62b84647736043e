"""A scripted reply in each wire format: whole, and as a stream of events."""

import json
import uuid
from dataclasses import dataclass, field, replace

from tests.support.provider.cache import CacheUse
from tests.support.provider.gemini import gemini_reply
from tests.support.provider.picture import Call
from tests.support.provider.signatures import seal, sign


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""  # signed thinking, a reasoning item or `reasoning_content`
    usage: dict | None = None  # sent in place of the provider's own count
    truncated: bool = False  # stopped at the output cap
    pause: float = 0  # seconds between streamed events


def as_reply(value):
    """Scripts may answer with text, a call or a list of calls, as well as a `Reply`."""
    if isinstance(value, Reply):
        return value
    if isinstance(value, str):
        return Reply(value)
    return Reply(calls=[value] if isinstance(value, Call) else list(value))


def respond(request, reply, cached=0):
    """The JSON of a reply that is not streamed. `cached` is a `CacheUse`, or the tokens read."""
    if isinstance(cached, int):
        rest = request.tokens - cached
        cached = CacheUse(0, cached, rest) if request.api == "messages" else CacheUse(rest, cached)
    reply = as_reply(reply)
    output = 1 + len(reply.text + reply.thinking + "".join(map(_arguments, reply.calls))) // 4
    if request.api == "gemini":  # its calls need no ids
        return gemini_reply(request, reply, cached, output)
    reply = replace(reply, calls=[replace(call, id=call.id or _id("call")) for call in reply.calls])
    build = {"chat": _chat, "messages": _messages, "responses": _responses}[request.api]
    response = {"model": request.body.get("model"), **build(request, reply, cached, output)}
    return response if reply.usage is None else {**response, "usage": reply.usage}


def events(request, response):
    """The same reply as server-sent events."""
    if request.api == "chat":
        yield from (f"data: {json.dumps(chunk)}\n\n" for chunk in _chat_chunks(request, response))
        yield "data: [DONE]\n\n"
    elif request.api == "messages":
        yield from map(_event, _messages_events(response))
    else:
        yield from (_event({**e, "sequence_number": n}) for n, e in enumerate(_responses_events(response)))


def _event(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def _arguments(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _details(cached):
    written = cached.written + cached.written_long
    return {"cached_tokens": cached.read} | ({"cache_write_tokens": written} if written else {})


def _chat(request, reply, cached, output):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": _arguments(call)},
            }
            for call in reply.calls
        ]
    finish = "length" if reply.truncated else "tool_calls" if reply.calls else "stop"
    return {
        "id": _id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": request.tokens,
            "completion_tokens": output,
            "total_tokens": request.tokens + output,
            "prompt_tokens_details": _details(cached),
        },
    }


def _chat_chunks(request, response):
    head = {key: response[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    choice = response["choices"][0]
    deltas = [{"role": "assistant"}]
    for key in ("reasoning_content", "content"):
        deltas += [{key: half} for half in _halves(choice["message"].get(key) or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        deltas.append(
            {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        )
        for half in _halves(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield {**head, "choices": [], "usage": response["usage"]}


def _messages(request, reply, cached, output):
    content = []
    if reply.thinking:
        signature = sign(request.body, reply.thinking)
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in reply.calls]
    return {
        "id": _id("msg"),
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": cached.fresh,
            "cache_read_input_tokens": cached.read,
            "cache_creation_input_tokens": cached.written + cached.written_long,
            "cache_creation": {
                "ephemeral_5m_input_tokens": cached.written,
                "ephemeral_1h_input_tokens": cached.written_long,
            },
            "output_tokens": output,
        },
    }


def _messages_events(response):
    usage = response["usage"]
    start = {**response, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(response["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": t} for t in _halves(block["text"])]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        else:
            halves = _halves(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": t} for t in halves]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": response["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": usage.get("output_tokens", 0)},
    }
    yield {"type": "message_stop"}


def _responses(request, reply, cached, output):
    made = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        made.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": content})
    for call in reply.calls:
        if isinstance(call.arguments, str):
            item = {"type": "custom_tool_call", "id": _id("ctc"), "input": call.arguments}
        else:
            item = {"type": "function_call", "id": _id("fc"), "arguments": _arguments(call)}
        namespace = {"namespace": call.namespace} if call.namespace else {}
        made.append({**item, "call_id": call.id, "name": call.name, **namespace})
    made = [{**item, "status": "completed"} for item in made]
    if reply.thinking and made:
        made[0]["id"] += "_reasoned"
        summary = [{"type": "summary_text", "text": reply.thinking}]
        made.insert(
            0, {"type": "reasoning", "id": _id("rs"), "summary": summary, "encrypted_content": seal(made[0])}
        )
    return {
        "id": _id("resp"),
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if reply.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if reply.truncated else None,
        "output": made,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": request.tokens,
            "input_tokens_details": _details(cached),
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": request.tokens + output,
        },
    }


def _responses_events(response):
    yield {
        "type": "response.created",
        "response": {**response, "status": "in_progress", "output": [], "usage": None},
    }
    for index, item in enumerate(response["output"]):
        empty, steps = _item_events(item)
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, **empty}}
        for kind, fields in steps:
            yield {"type": f"response.{kind}", "item_id": item["id"], "output_index": index, **fields}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _item_events(item):
    """An item's fields as they are when it opens, and the events that fill them."""
    if item["type"] == "message":
        part, at = item["content"][0], {"content_index": 0}
        return {"content": []}, [
            ("content_part.added", {**at, "part": {**part, "text": ""}}),
            *[("output_text.delta", {**at, "delta": half, "logprobs": []}) for half in _halves(part["text"])],
            ("output_text.done", {**at, "text": part["text"], "logprobs": []}),
            ("content_part.done", {**at, "part": part}),
        ]
    if item["type"] == "reasoning":
        part, at = item["summary"][0], {"summary_index": 0}
        return {"summary": []}, [
            ("reasoning_summary_part.added", {**at, "part": {**part, "text": ""}}),
            ("reasoning_summary_text.delta", {**at, "delta": part["text"]}),
            ("reasoning_summary_part.done", {**at, "part": part}),
        ]
    key = "arguments" if item["type"] == "function_call" else "input"
    deltas = [(f"{item['type']}_{key}.delta", {"delta": half}) for half in _halves(item[key])]
    return {key: ""}, [*deltas, (f"{item['type']}_{key}.done", {key: item[key]})]
