"""A model's response in each wire format: what it holds, and how tool calls are taken out and put back.

An adapter that answers DOST's tools itself hides those calls from its caller. `ReplyFormat.hide` makes
the response that the caller gets, and `ReplyFormat.restore` undoes that in the caller's next request.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from dost_plugin.core.conversation import Json

_CHAT_REASONING = ("reasoning_content", "thinking_blocks", "reasoning_items", "reasoning_details")
_IDENTITY = ("type", "id", "tool_use_id", "signature", "data", "encrypted_content", "summary")


@dataclass(frozen=True)
class ToolCall:
    """A call that the client must answer."""

    id: str
    name: str
    arguments: Json | str
    position: int
    """Its index in the list of the reply that holds it."""
    raw: Json


@dataclass
class HiddenSteps:
    """What the model saw of one call, and the caller did not. The fields' names are stored."""

    steps: list[Json] = field(default_factory=list)
    """The messages before the last reply: calls to DOST's tools, and their results."""
    said: str = ""
    """The text of those messages, which the caller got at the start of the last reply."""
    calls: list[tuple[int, Json, Json]] = field(default_factory=list)
    """DOST's calls among the caller's own in the last reply: the position, the call and its result."""
    reasoning: Json = field(default_factory=dict)
    """The last reply's own reasoning, in Chat Completions. A stream runs that of all replies together."""
    response_id: str = ""
    """The last response's id. The caller's response has the id of the first, with which a stream opens."""


class ReplyFormat(ABC):
    separator: ClassVar[str] = "\n\n"
    """What stands between the texts of two replies that the caller gets as one."""
    no_tool_choice: ClassVar[Json | str] = "none"
    is_several_messages: ClassVar[bool] = False
    """Whether consecutive messages of the model make up one reply."""

    @abstractmethod
    def messages(self, response: Json, request: Json) -> list[Json]:
        """Return the reply as it would stand in the history."""

    @abstractmethod
    def text(self, response: Json) -> str: ...

    @abstractmethod
    def calls(self, response: Json) -> list[ToolCall]: ...

    @abstractmethod
    def result(self, call: ToolCall, text: str) -> Json: ...

    def result_messages(self, results: list[Json]) -> list[Json]:
        return results

    def reasoning(self, response: Json) -> Json:
        """Return the reasoning that `restore` could not tell apart from that of earlier replies."""
        return {}

    @abstractmethod
    def wants_json(self, request: Json) -> bool:
        """Whether the caller will parse the reply's text, so that nothing may be put before it."""

    @abstractmethod
    def hide(self, response: Json, tools: Collection[str], said: str) -> Json:
        """Return the response without its calls to `tools`, and with `said` before its text."""

    @abstractmethod
    def restore(self, hidden: HiddenSteps, reply: list[Json], results: list[Json]) -> list[Json]:
        """Return the last reply as the model gave it, and all its results, from the caller's copies."""


class ChatReplies(ReplyFormat):
    def messages(self, response: Json, request: Json) -> list[Json]:
        message = {key: value for key, value in _chat_message(response).items() if value not in (None, [])}
        if "tool_calls" in message:
            message["tool_calls"] = [call.raw for call in self.calls(response)]
        return [{"role": "assistant", **message}]

    def text(self, response: Json) -> str:
        content = _chat_message(response).get("content")
        return content if isinstance(content, str) else ""

    def calls(self, response: Json) -> list[ToolCall]:
        calls = []
        for position, call in enumerate(_chat_message(response).get("tool_calls") or ()):
            function = call.get("function") or {}
            arguments = function.get("arguments") or ""
            raw = (
                {**call, "function": {**function, "arguments": _valid_json(arguments)}} if function else call
            )
            calls.append(ToolCall(str(call.get("id")), str(function.get("name")), arguments, position, raw))
        return calls

    def result(self, call: ToolCall, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def reasoning(self, response: Json) -> Json:
        message = _chat_message(response)
        return {key: message[key] for key in _CHAT_REASONING if message.get(key)}

    def wants_json(self, request: Json) -> bool:
        return request.get("response_format") not in (None, {"type": "text"})

    def hide(self, response: Json, tools: Collection[str], said: str) -> Json:
        choice = dict(response["choices"][0])
        message = dict(choice["message"])
        calls = message.get("tool_calls") or []
        kept = [calls[call.position] for call in self.calls(response) if call.name not in tools]
        message["tool_calls"] = kept or None
        if not kept and choice.get("finish_reason") == "tool_calls":
            choice["finish_reason"] = "stop"
        if said:
            text = self.text(response)
            message["content"] = said + text if text else said.removesuffix(self.separator)
        return {**response, "choices": [{**choice, "message": message}]}

    def restore(self, hidden: HiddenSteps, reply: list[Json], results: list[Json]) -> list[Json]:
        message = {key: value for key, value in reply[0].items() if key not in _CHAT_REASONING}
        message |= {key: value for key, value in hidden.reasoning.items() if reply[0].get(key)}
        if message.get("content"):
            content, _ = _without_prefix(message["content"], hidden.said)
            if content or message.get("tool_calls"):
                message["content"] = content or None
        results = list(results)
        for position, call, result in hidden.calls:
            calls = message["tool_calls"]
            message["tool_calls"] = [*calls[:position], call, *calls[position:]]
            results.insert(position, result)
        return [message, *results]


class MessagesReplies(ReplyFormat):
    no_tool_choice: ClassVar[Json | str] = {"type": "none"}

    def messages(self, response: Json, request: Json) -> list[Json]:
        blocks = [_without_nulls(block) for block in response.get("content") or ()]
        # The API can return an empty text block, but refuses one in a request.
        blocks = [block for block in blocks if block.get("type") != "text" or block["text"].strip()]
        return [{"role": "assistant", "content": blocks}]

    def text(self, response: Json) -> str:
        return "".join(block["text"] for block in response.get("content") or () if block["type"] == "text")

    def calls(self, response: Json) -> list[ToolCall]:
        return [
            ToolCall(block["id"], block["name"], block["input"], position, _without_nulls(block))
            for position, block in enumerate(response.get("content") or ())
            if block["type"] == "tool_use"
        ]

    def result(self, call: ToolCall, text: str) -> Json:
        return {"type": "tool_result", "tool_use_id": call.id, "content": text}

    def result_messages(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", "content": results}]

    def wants_json(self, request: Json) -> bool:
        return bool((request.get("output_config") or {}).get("format") or request.get("output_format"))

    def hide(self, response: Json, tools: Collection[str], said: str) -> Json:
        calls = self.calls(response)
        hidden = {call.position for call in calls if call.name in tools}
        content = [block for position, block in enumerate(response["content"]) if position not in hidden]
        if said:
            # Callers often read only the first text block, so the earlier text joins it.
            at = next((at for at, block in enumerate(content) if block["type"] in ("text", "tool_use")), None)
            if at is not None and content[at]["type"] == "text":
                content[at] = {**content[at], "text": said + content[at]["text"]}
            else:
                block = {"type": "text", "text": said.removesuffix(self.separator)}
                content.insert(len(content) if at is None else at, block)
        has_ended = len(hidden) == len(calls) and response.get("stop_reason") == "tool_use"
        stop_reason = "end_turn" if has_ended else response.get("stop_reason")
        return {**response, "content": content, "stop_reason": stop_reason}

    def restore(self, hidden: HiddenSteps, reply: list[Json], results: list[Json]) -> list[Json]:
        content = reply[0]["content"]
        if isinstance(content, list):
            earlier = [block for message in hidden.steps for block in message["content"]]
            content = _without_repeats(content, earlier)
        content = _without_prefix(content, hidden.said)[0] or reply[0]["content"]
        if not hidden.calls or not results:
            return [{**reply[0], "content": content}, *results]
        content = list(content)
        answers = list(results[0]["content"])
        for position, call, result in hidden.calls:
            answers.insert(sum(block["type"] == "tool_use" for block in content[:position]), result)
            content.insert(position, call)
        return [{**reply[0], "content": content}, {**results[0], "content": answers}, *results[1:]]


class ResponsesReplies(ReplyFormat):
    separator = ""  # Each reply's text is a message of its own.
    is_several_messages = True

    def messages(self, response: Json, request: Json) -> list[Json]:
        items = [_without_nulls(item) for item in response.get("output") or ()]
        for call in self.calls(response):
            items[call.position] = call.raw
        unusable = [item for item in items if item["type"] == "reasoning" and "encrypted_content" not in item]
        if unusable and request.get("store") is False:
            # The server kept no copy of this reasoning, and refuses the ids that refer to it.
            return [_without_id(item) for item in items if item not in unusable]
        return items

    def text(self, response: Json) -> str:
        messages = [item for item in response.get("output") or () if item["type"] == "message"]
        return "".join(part.get("text") or "" for message in messages for part in message["content"])

    def calls(self, response: Json) -> list[ToolCall]:
        output = response.get("output") or []
        answered = {item.get("call_id") for item in output if item["type"].endswith("_output")}
        calls = []
        for position, item in enumerate(output):
            raw = _without_nulls(item)
            if item["type"] == "function_call" and not item.get("namespace"):
                raw["arguments"] = _valid_json(item["arguments"])
                calls.append(ToolCall(item["call_id"], item["name"], item["arguments"], position, raw))
            elif item["type"] == "mcp_approval_request" or item.get("call_id") not in (None, *answered):
                calls.append(ToolCall(str(item.get("call_id")), "", "", position, raw))
        return calls

    def result(self, call: ToolCall, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call.id, "output": text}

    def wants_json(self, request: Json) -> bool:
        return ((request.get("text") or {}).get("format") or {}).get("type") not in (None, "text")

    def hide(self, response: Json, tools: Collection[str], said: str) -> Json:
        hidden = {call.position for call in self.calls(response) if call.name in tools}
        output = [item for position, item in enumerate(response["output"]) if position not in hidden]
        if said:
            part = {"type": "output_text", "text": said, "annotations": []}
            message = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
            output.insert(0, {**message, "id": f"msg_{response.get('id')}"})
        return {**response, "output": output}

    def restore(self, hidden: HiddenSteps, reply: list[Json], results: list[Json]) -> list[Json]:
        items = []
        said = hidden.said
        for item in _without_repeats(reply, hidden.steps):
            if said and item.get("role") == "assistant":
                content, said = _without_prefix(item["content"], said)
                if not content:
                    continue
                item = {**item, "content": content}
            items.append(item)
        # An id ties a call to its reasoning, which the caller may have left out.
        has_reasoning = any(item.get("type") == "reasoning" for item in items)
        results = list(results)
        for position, call, result in hidden.calls:
            results.insert(sum("call_id" in item for item in items[:position]), result)
            items.insert(position, call if has_reasoning else _without_id(call))
        return [*(items or reply), *results]


REPLY_FORMATS: dict[str, ReplyFormat] = {
    "chat": ChatReplies(),
    "messages": MessagesReplies(),
    "responses": ResponsesReplies(),
}


def total_usage(usages: Sequence[Json]) -> Json:
    """Add up the counts of several responses, in whichever format they are."""
    total: Json = {}
    for usage in usages:
        for key, value in usage.items():
            earlier = total.get(key)
            if isinstance(value, dict) and isinstance(earlier, dict):
                total[key] = total_usage([earlier, value])
            elif isinstance(value, int | float | list) and isinstance(earlier, int | float | list):
                total[key] = earlier + value  # type: ignore[operator]
            elif value is not None:
                total[key] = value
    return total


def _chat_message(response: Json) -> Json:
    choices = response.get("choices")
    return (choices[0].get("message") or {}) if choices else {}


def _valid_json(arguments: str) -> str:
    """Some providers refuse a history in which a call's arguments are not a JSON object."""
    try:
        value = json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        value = None
    return json.dumps(value if isinstance(value, dict) else {}, ensure_ascii=False)


def _without_nulls(block: Json) -> Json:
    return {key: value for key, value in block.items() if value is not None}


def _without_id(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "id"}


def _without_repeats(blocks: list[Json], earlier: list[Json]) -> list[Json]:
    """Drop what a stream showed of the earlier replies besides their text, such as their thinking."""

    def identity(block: Json) -> list[Any]:
        return [block.get(key) or None for key in _IDENTITY]

    shown = [identity(b) for b in earlier if b.get("type") not in ("text", "message", "function_call")]
    return [block for block in blocks if identity(block) not in shown]


def _without_prefix(content: Any, prefix: str) -> tuple[Any, str]:
    """Take `prefix` off a string or a list of blocks. Return the rest, and what is left of the prefix."""
    if isinstance(content, str):
        if prefix.startswith(content):
            return "", prefix.removeprefix(content)
        return content.removeprefix(prefix), ""
    blocks = []
    for block in content:
        if prefix and isinstance(block.get("text"), str):
            text, prefix = _without_prefix(block["text"], prefix)
            if not text:
                continue
            block = {**block, "text": text}
        blocks.append(block)
    return blocks, prefix
