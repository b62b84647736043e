"""What a model would read in a request, whichever wire format carried it."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

MEDIA = {"image", "image_url", "input_image", "document", "file", "input_file"}


@dataclass
class Call:
    """A tool call. Text in place of `arguments` makes a custom tool call on the Responses wire."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str = ""
    namespace: str | None = None


@dataclass
class Result:
    id: str
    text: str
    call: Call | None = None


@dataclass
class Message:
    """`role` is system, user, assistant or tool. A tool message holds one result, also as its text."""

    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    result: Result | None = None
    thinking: str = ""
    media: int = 0
    loads: dict[str, dict | None] = field(
        default_factory=dict
    )  # tools that come in after it; None takes one out


@dataclass(repr=False)
class Request:
    api: str
    body: dict
    messages: list[Message]
    schemas: dict[str, dict]
    path: str = ""
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case
    envelope: dict | None = None  # the whole body, where Code Assist has wrapped the request
    cache: object = None  # its `CacheUse`, once a `Provider` has answered it

    def __repr__(self):
        return f"<{self.api} request: {len(self.messages)} messages, {self.tokens} tokens>"

    @property
    def tools(self):
        return list(self.schemas)

    @property
    def callable(self):
        """The tools that the model can call now. `tools` has deferred ones too."""
        tools = dict(self._first_tools)
        for message in self.messages:
            tools.update(message.loads)
        return [name for name, schema in tools.items() if schema]

    @property
    def _first_tools(self):
        if self.api == "gemini":
            return self.schemas
        early = declared({"tools": self.body.get("tools"), "input": _opening(self.body)})
        return {name: schema for name, schema in early if not schema.get("defer_loading")}

    @property
    def system(self):
        return "\n".join(message.text for message in self.messages if message.role == "system")

    @property
    def calls(self):
        return [call for message in self.messages for call in message.calls]

    @property
    def results(self):
        return [message.result for message in self.messages if message.result]

    @property
    def last(self):
        return self.messages[-1]

    @cached_property
    def pieces(self):
        """The prompt in cache order: the schemas, then each message."""
        pieces = [(json.dumps(uncached(list(self._first_tools.values())), ensure_ascii=False), 0)]
        for message in self.messages:
            calls = [
                f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in message.calls
            ]
            loaded = sum(len(json.dumps(schema)) // 4 for schema in message.loads.values() if schema)
            text = "\n".join(filter(None, [message.thinking, message.text, *calls]))
            pieces.append((text, 1000 * message.media + loaded))
        return [(text, 3 + len(text) // 4 + more) for text, more in pieces]

    @property
    def text(self):
        """All messages, with calls and results, as one string. Schemas are left out."""
        return "\n".join(text for text, _ in self.pieces[1:])

    @property
    def tokens(self):
        """This provider's own count: four characters a token, and 1,000 an image."""
        return sum(tokens for _, tokens in self.pieces)


def picture(body, api):
    messages = {"chat": _chat, "messages": _messages, "responses": _responses, "gemini": _gemini}[api](body)
    calls = {}
    for message in messages:
        calls.update({call.id: call for call in message.calls})
        if message.result and not message.result.call:
            message.result.call = calls.get(message.result.id)
    return Request(api, body, messages, dict(declared(body)))


def declared(body):
    """Every tool as (name, schema). A tool in a namespace is named `namespace.name`."""
    if "contents" in body:
        yield from ((tool["name"], tool) for tool in gemini_declarations(camel_case(body)))
        return
    added = [tool for item in items(body) if item.get("type") in _ADDS_TOOLS for tool in item["tools"]]
    content = (block for message in body.get("messages", ()) for block in blocks(message.get("content")))
    added += [b["tool"]["definition"] for b in content if "definition" in (b.get("tool") or ())]
    for tool in (body.get("tools") or []) + added:
        if tool.get("type") == "namespace":
            yield from ((f"{tool['name']}.{inner['name']}", inner) for inner in tool["tools"])
        else:
            yield tool.get("function", tool).get("name", tool.get("type")), tool


_ADDS_TOOLS = ("additional_tools", "tool_search_output")


def _opening(body):
    """The Responses items before anyone speaks."""
    return list(takewhile(lambda item: item.get("role") in ("system", "developer"), items(body)))


def tool_changes(block):
    """The tools that a Messages block brings in or takes out, as (name, whether it is in)."""
    if block["type"] in ("tool_addition", "tool_removal"):
        tool = block["tool"]
        if tool["type"] in ("tool_reference", "tool_definition"):
            yield tool.get("definition", tool)["name"], block["type"] == "tool_addition"
    elif block["type"] == "tool_result":
        yield from (
            (b["tool_name"], True) for b in blocks(block.get("content")) if b["type"] == "tool_reference"
        )
    elif block["type"] == "tool_search_tool_result":
        yield from ((b["tool_name"], True) for b in block["content"].get("tool_references", ()))


def scripted(call):
    return (call.get("caller") or {}).get("type", "direct") != "direct"


def system_blocks(body):
    """Claude Code's billing header is no part of the prompt."""
    return [b for b in blocks(body.get("system")) if not b["text"].startswith("x-anthropic-billing-header")]


def items(body):
    value = body.get("input", [])
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


def blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def uncached(value):
    if isinstance(value, dict):
        return {key: uncached(inner) for key, inner in value.items() if key != "cache_control"}
    return [uncached(inner) for inner in value] if isinstance(value, list) else value


def _message(role, content):
    parts = blocks(content)
    text = "\n".join(part["text"] for part in parts if isinstance(part.get("text"), str))
    media = sum(part.get("type") in MEDIA for part in parts)
    return Message("system" if role == "developer" else role, text, media=media)


def _result(call_id, content):
    message = _message("tool", content)
    message.result = Result(call_id, message.text)
    return message


def _arguments(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def _chat(body):
    messages = []
    for raw in body["messages"]:
        if raw["role"] == "tool":
            messages.append(_result(raw["tool_call_id"], raw["content"]))
            continue
        message = _message(raw["role"], raw.get("content"))
        message.thinking = raw.get("reasoning_content") or ""
        for call in raw.get("tool_calls") or []:
            inner = call.get("function") or call["custom"]
            arguments = _arguments(inner["arguments"]) if "arguments" in inner else inner["input"]
            message.calls.append(Call(inner["name"], arguments, call["id"]))
        messages.append(message)
    return messages


def _messages(body):
    system = [_message("system", body["system"])] if body.get("system") else []
    messages, schemas, unseen = [], dict(declared(body)), set()
    for raw in body["messages"]:
        parts = blocks(raw.get("content"))
        for number, part in reversed(list(enumerate(parts))):
            if part["type"] == "compaction" and part.get("content"):  # all before it is ignored
                messages, parts = [], [{"type": "text", "text": part["content"]}, *parts[number + 1 :]]
                break
        unseen.update(part["id"] for part in parts if scripted(part))  # a script's calls bypass the model
        parts = [part for part in parts if part.get("id", part.get("tool_use_id")) not in unseen]
        results = [part for part in parts if part["type"] == "tool_result"]
        messages += [_result(part["tool_use_id"], part.get("content")) for part in results]
        if len(results) < len(parts):
            message = _message(raw["role"], parts)
            message.calls = [Call(p["name"], p["input"], p["id"]) for p in parts if p["type"] == "tool_use"]
            message.thinking = "".join(part["thinking"] for part in parts if part["type"] == "thinking")
            messages.append(message)
        for name, is_in in (change for part in parts for change in tool_changes(part)):
            messages[-1].loads[name] = schemas.get(name) if is_in else None
    return system + messages


def _responses(body):
    messages = [Message("system", body["instructions"])] if body.get("instructions") else []
    opening, unseen = len(_opening(body)), {item["call_id"] for item in items(body) if scripted(item)}
    for number, item in enumerate(items(body)):
        kind = item.get("type", "message")
        if item.get("call_id") in unseen:
            continue
        if kind in _ADDS_TOOLS and number >= opening and messages:
            messages[-1].loads.update(declared({"tools": item["tools"]}))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            messages.append(_result(item["call_id"], item["output"]))
        elif kind == "message" and item["role"] != "assistant":
            messages.append(_message(item["role"], item["content"]))
        elif kind in ("message", "reasoning", "function_call", "custom_tool_call"):
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            reply = messages[-1]
            if kind == "message":
                reply.text += _message("assistant", item["content"]).text
            elif kind == "reasoning":
                reply.thinking += "".join(part["text"] for part in item["summary"])
            else:
                arguments = _arguments(item["arguments"]) if kind == "function_call" else item["input"]
                reply.calls.append(Call(item["name"], arguments, item["call_id"], item.get("namespace")))
    return messages


def camel_case(value):
    """A Gemini body with its field names in camelCase, and no null fields. The caller's own data stays."""
    if isinstance(value, list):
        return [camel_case(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {re.sub("_([a-z])", lambda match: match[1].upper(), key): item for key, item in value.items()}
    own_data = ("args", "response", "parameters", "parametersJsonSchema", "labels")
    return {k: item if k in own_data else camel_case(item) for k, item in fields.items() if item is not None}


def gemini_declarations(body):
    return [tool for group in body.get("tools") or () for tool in group.get("functionDeclarations", ())]


def _gemini_text(parts, thought=False):
    return "\n".join(p["text"] for p in parts if p.get("text") and p.get("thought", False) == thought)


def _gemini(body):
    body = camel_case(body)
    system = _gemini_text(body.get("systemInstruction", {}).get("parts", ()))
    messages = [Message("system", system)] if system else []
    open_calls = []
    for content in body["contents"]:
        parts = content["parts"]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        for result in results:
            values = list(result["response"].values())
            is_text = len(values) == 1 and isinstance(values[0], str)
            text = values[0] if is_text else json.dumps(result["response"], ensure_ascii=False)
            message = _result(result.get("id", ""), text)
            message.media = len(result.get("parts", ()))
            if call := next((call for call in open_calls if call.name == result["name"]), None):
                open_calls.remove(call)
                message.result.call = None if call.id else call
            messages.append(message)
        if len(results) < len(parts):
            message = Message("assistant" if content.get("role") == "model" else "user", _gemini_text(parts))
            message.thinking = _gemini_text(parts, thought=True)
            message.media = sum("inlineData" in part or "fileData" in part for part in parts)
            calls = (part["functionCall"] for part in parts if "functionCall" in part)
            message.calls = [Call(call["name"], call.get("args", {}), call.get("id", "")) for call in calls]
            open_calls = list(message.calls)
            messages.append(message)
    return messages
