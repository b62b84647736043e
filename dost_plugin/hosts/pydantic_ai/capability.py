"""The capability, and the translation of Pydantic AI's requests to a Chat Completions body and back.

The capability wraps the model, and so sees each request after Pydantic AI has turned its own bookkeeping
into messages. Nothing that is done there reaches the stored history.
"""

import copy
from asyncio import to_thread
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby
from typing import Any
from uuid import UUID

from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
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
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset
from pydantic_ai.usage import RequestUsage

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python import chat_bodies, started, to_json
from dost_plugin.hosts.python.calls import ModelCall
from dost_plugin.hosts.python.sending import send_async

_TOOLSET_ID = "dost"
_SERVER_SIDE_HISTORY = ("openai_previous_response_id", "openai_conversation_id")


class DostCapability(AbstractCapability[Any]):
    """Gives the model DOST's view of the conversation. The run's messages keep every original.

    The session is the `conversation_id` that the run was given.
    """

    def __init__(self, dost: Dost | None = None) -> None:
        self.dost = started(dost)
        # Each run has a copy of the capability, with these for its own.
        self.session: str | None = None
        self.latest_call: ModelCall | None = None

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    async def for_run(self, ctx: RunContext[Any]) -> "DostCapability":
        capability = copy.copy(self)
        capability.session = None if _is_generated(ctx.conversation_id) else ctx.conversation_id
        return capability

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        own = FunctionToolset[Any]([self._tool(tool) for tool in self.dost.tools()], id=_TOOLSET_ID)
        return _WithDostTools(toolset, own)

    def get_wrapper_model(self, model: Model) -> Model:
        return _DostModel(model, self)

    def _tool(self, tool: Any) -> Tool[Any]:
        def run(ctx: RunContext[Any], /, **arguments: Any) -> str:
            session = self.latest_call.prepared if self.latest_call else ctx.conversation_id
            return self.dost.call_tool(tool.name, arguments, session)

        return Tool.from_schema(
            run, tool.name, tool.description, tool.parameters, takes_ctx=True, strict=False
        )


@dataclass
class _WithDostTools(WrapperToolset[Any]):
    """Adds DOST's tools, except where the agent has one of the same name."""

    own: FunctionToolset[Any]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        taken = set(tools)
        if any(tool.tool_def.defer_loading for tool in tools.values()):
            taken.add("search_tools")  # Pydantic AI's own tool search is about to take this name.
        own = await self.own.get_tools(ctx)
        return tools | {name: tool for name, tool in own.items() if name not in taken}

    async def call_tool(
        self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        toolset = self.own if tool.toolset is self.own else self.wrapped
        return await toolset.call_tool(name, tool_args, ctx, tool)


class _DostModel(WrapperModel):
    def __init__(self, wrapped: Model, capability: DostCapability) -> None:
        super().__init__(wrapped)
        self._capability = capability

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        request = _Request(self.wrapped, messages, model_settings, model_request_parameters)
        call = self._begin(request, "turn")
        response = await send_async(call, lambda view: self.wrapped.request(*request.viewed(view)))
        await _report(call, response)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        request = _Request(self.wrapped, messages, model_settings, model_request_parameters)
        call = self._begin(request, "turn")
        async with AsyncExitStack() as stack:

            async def open_stream(view: Json) -> StreamedResponse:
                opening = self.wrapped.request_stream(*request.viewed(view), run_context)
                return await stack.enter_async_context(opening)

            stream = await send_async(call, open_stream)
            yield stream
        await _report(call, stream.get())

    async def count_tokens(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> RequestUsage:
        request = _Request(self.wrapped, messages, model_settings, model_request_parameters)
        view = await to_thread(self._begin(request, "count").view)
        return await self.wrapped.count_tokens(*request.viewed(view))

    def _begin(self, request: "_Request", kind: str) -> ModelCall:
        capability = self._capability
        capability.latest_call = ModelCall(
            capability.dost,
            request.body,
            "chat",
            capability.session,
            kind=kind,
            window=self.wrapped.context_window,
            server=self.wrapped.base_url or "",
            host="pydantic-ai",
        )
        return capability.latest_call


def _is_generated(conversation_id: str | None) -> bool:
    """Whether Pydantic AI may have made this id up.

    Such an id names no one's conversation: all runs that start from the same saved messages inherit it.
    """
    try:
        return UUID(conversation_id or "").version == 7
    except ValueError:
        return False


async def _report(call: ModelCall, response: ModelResponse) -> None:
    counts = response.usage
    usage = chat_bodies.usage(
        counts.input_tokens, counts.cache_read_tokens, counts.cache_write_tokens, counts.output_tokens
    )
    await to_thread(call.report, usage, ends_turn=not response.tool_calls)


class _Request:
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
            tools = [tool for tool in parameters.function_tools if tool.toolset_id != _TOOLSET_ID]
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
