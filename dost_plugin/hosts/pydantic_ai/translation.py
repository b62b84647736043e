"""Translates a request of Pydantic AI to a Chat Completions body, and DOST's view of that body back."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    CompactionPart,
    ImageUrl,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python import chat_bodies, to_json

TOOLSET_ID = "dost"
_SERVER_SIDE_HISTORY = ("openai_previous_response_id", "openai_conversation_id")


class TranslatedRequest:
    """A request as a body, with a message for each instruction, each part of a request, and each response."""

    def __init__(
        self,
        model: Model,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> None:
        self._messages = messages
        self._settings = settings
        self._parameters = parameters
        # Each source is the message that holds it, if any, and the object itself.
        self._sources: list[tuple[Any, Any]] = [(None, part) for part in parameters.instruction_parts or ()]
        for message in messages:
            parts = message.parts if isinstance(message, ModelRequest) else [message]
            self._sources += [(message, part) for part in parts]

        merged: Json = {**(model.settings or {}), **(settings or {})}
        self.body: Json = {
            "model": getattr(model, "models", [model])[0].model_name,  # A `FallbackModel` has several.
            "messages": [{**_chat_message(part), "source": n} for n, (_, part) in enumerate(self._sources)],
            "tools": self._chat_tools(),
        }
        for name, setting in (("max_tokens", "max_tokens"), ("thinking", "anthropic_thinking")):
            if merged.get(setting):
                self.body[name] = merged[setting]
        choice = merged.get("tool_choice")
        if isinstance(names := getattr(choice, "function_tools", choice), list):
            self.body["tool_choice"] = [{"name": name} for name in names]
        if (model.resolve_cache_retention(settings) or timedelta()) == timedelta(hours=1):
            self.body["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
        if any(merged.get(name) for name in _SERVER_SIDE_HISTORY):
            self.body["messages"] = []  # The server holds the history, where DOST cannot change it.

    def viewed(self, view: Json) -> tuple[list[ModelMessage], ModelSettings | None, ModelRequestParameters]:
        """Return the arguments for the wrapped model."""
        parameters = self._parameters
        if view == self.body:
            tools = [tool for tool in parameters.function_tools if tool.toolset_id != TOOLSET_ID]
            return self._messages, self._settings, replace(parameters, function_tools=tools)

        instructions = []
        parts = []
        for viewed in view["messages"]:
            holder, part = self._viewed_part(viewed)
            if isinstance(part, InstructionPart):
                instructions.append(part)
            else:
                parts.append((holder, part))
        messages: list[ModelMessage] = []
        for is_response, run in groupby(parts, lambda pair: isinstance(pair[1], ModelResponse)):
            holders, viewed_parts = zip(*run, strict=True)
            if is_response:
                messages += viewed_parts
            else:
                messages.append(replace(holders[-1] or ModelRequest([]), parts=list(viewed_parts)))

        by_name = {tool.name: tool for tool in parameters.function_tools}
        functions = [tool["function"] for tool in view.get("tools") or () if "function" in tool]
        tools = [
            replace(by_name[each["name"]], description=each["description"] or None) for each in functions
        ]
        parameters = replace(parameters, function_tools=tools)
        if instructions:
            parameters = replace(parameters, instruction_parts=instructions)
        settings: Any = self._settings
        if view.get("thinking") != self.body.get("thinking"):
            settings = {**(settings or {}), "anthropic_thinking": view["thinking"]}
        return messages, settings, parameters

    def _chat_tools(self) -> list[Json]:
        tools = []
        for tool in self._parameters.function_tools:
            chat_tool = chat_bodies.function_tool(tool.name, tool.description, tool.parameters_json_schema)
            is_deferred = tool.defer_loading or tool.name in self._parameters.introduced_tool_names
            tools.append({**chat_tool, "defer_loading": True} if is_deferred else chat_tool)
        # DOST counts a tool of any other type, and never hides it.
        for tool in self._parameters.output_tools:
            tools.append({"type": "output", "name": tool.name, "parameters": tool.parameters_json_schema})
        return tools

    def _viewed_part(self, viewed: Json) -> tuple[Any, Any]:
        content = viewed["content"]
        if "source" not in viewed:
            return None, SystemPromptPart(content) if viewed["role"] == "system" else UserPromptPart(content)
        holder, part = self._sources[viewed["source"]]
        sent = self.body["messages"][viewed["source"]]
        if viewed == sent:
            return holder, part
        if isinstance(part, ModelResponse):
            return holder, _viewed_response(part, sent, viewed)
        if isinstance(part, UserPromptPart):
            content = _viewed_content(content, _items(part.content))
        elif isinstance(part, ToolReturnPart):
            content = _viewed_content(content, [None, *part.files])
        elif not isinstance(getattr(part, "content", None), str):
            return holder, part
        return holder, replace(part, content=content)


def _chat_message(part: Any) -> Json:
    if isinstance(part, ModelResponse):
        return _chat_reply(part)
    if isinstance(part, UserPromptPart):
        return {"role": "user", "content": _chat_content(_items(part.content))}
    if isinstance(part, ToolReturnPart):
        text = part.model_response_str(wrap_if_error=False)
        content = _chat_content([text, *part.files]) if part.files else text
        is_error = part.outcome != "success"
        return {"role": "tool", "tool_call_id": part.tool_call_id, "content": content, "is_error": is_error}
    # All other parts instruct the model or change its tools. As system messages they outlast a fold.
    words = getattr(part, "content", None)
    return {"role": "system", "content": words if isinstance(words, str) else repr(part)}


def _chat_reply(response: ModelResponse) -> Json:
    content = []
    thinking = []
    rest = []
    for source, part in enumerate(response.parts):
        if isinstance(part, TextPart):
            content.append(chat_bodies.text_block(part.content, source))
        elif isinstance(part, CompactionPart):  # It stands for all that came before, so it must stay.
            content.append({"type": "compaction", "content": part.content})
        elif isinstance(part, ThinkingPart) and part.signature:
            thinking.append(part.content)
        elif not isinstance(part, ToolCallPart) and isinstance(
            getattr(part, "content", None), str | list | dict
        ):
            rest.append(to_json(getattr(part, "content", None)))
    calls = [chat_bodies.tool_call(c.tool_call_id, c.tool_name, c.args or {}) for c in response.tool_calls]
    return chat_bodies.assistant_message(content, calls, thinking, rest)


def _viewed_response(response: ModelResponse, sent: Json, viewed: Json) -> ModelResponse:
    texts = chat_bodies.texts_by_source(viewed)
    arguments: dict[str, Any] = chat_bodies.changed_arguments(sent, viewed)
    parts: list[Any] = []
    for source, part in enumerate(response.parts):
        if isinstance(part, TextPart):
            parts += [replace(part, content=texts[source])] if texts.get(source) else []
        elif isinstance(part, ToolCallPart) and part.tool_call_id in arguments:
            parts.append(replace(part, args=arguments[part.tool_call_id]))
        elif viewed.get("thinking_blocks") or not (isinstance(part, ThinkingPart) and part.signature):
            parts.append(part)
    return replace(response, parts=parts)


def _items(content: Any) -> Sequence[Any]:
    return [content] if isinstance(content, str) else list(content)


def _chat_content(items: Sequence[Any]) -> list[Json]:
    blocks = []
    for source, item in enumerate(items):
        if isinstance(item, str | TextContent):
            blocks.append(chat_bodies.text_block(item if isinstance(item, str) else item.content, source))
        elif not isinstance(item, CachePoint):
            is_image = isinstance(item, ImageUrl) or getattr(item, "is_image", False)
            url = item.data_uri if isinstance(item, BinaryContent) else getattr(item, "url", item.identifier)
            kind = "image_url" if is_image else "file"
            blocks.append({"type": kind, kind: {"url": url}, "source": source})
    return blocks


def _viewed_content(content: str | list[Json], items: Sequence[Any]) -> Any:
    if isinstance(content, str):
        return content
    viewed = []
    for block in content:
        source = block.get("source")
        viewed.append(block["text"] if block["type"] == "text" else items[block["source"]])
        if source is not None:
            viewed += [item for item in items[source + 1 : source + 2] if isinstance(item, CachePoint)]
    return viewed[0] if len(viewed) == 1 and isinstance(viewed[0], str) else viewed
