"""The middleware, and the translation of LangChain's requests to a Chat Completions body and back."""

import json
from asyncio import to_thread
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from dost_plugin import Dost, Tool
from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python import chat_bodies, started, to_json
from dost_plugin.hosts.python.calls import ModelCall
from dost_plugin.hosts.python.sending import send, send_async

_REQUEST_KEY = "dost_request"
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "invalid_tool_call")
_SETTINGS = ("max_tokens", "thinking", "cache_control", "prompt_cache_options", "prompt_cache_retention")


class DostMiddleware(AgentMiddleware[Any, Any]):
    """Gives the model DOST's view of the conversation. The agent's state keeps every original message.

    The session is the run's `thread_id`. Put this last in the list, so that it sees what the other middleware
    adds to a request.
    """

    def __init__(self, dost: Dost | None = None) -> None:
        super().__init__()
        self.dost = started(dost)
        self.tools = [self._langchain_tool(tool) for tool in self.dost.tools()]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        call = self._begin(request)
        response = send(call, lambda view: handler(self._viewed_request(request, call.body, view)))
        self._finish(call, response)
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        call = await to_thread(self._begin, request)
        response = await send_async(
            call, lambda view: handler(self._viewed_request(request, call.body, view))
        )
        await to_thread(self._finish, call, response)
        return response

    def _begin(self, request: ModelRequest[Any]) -> ModelCall:
        model = request.model
        body: Json = {
            "model": _first_text(model, "model_name", "model", "model_id", "deployment_name"),
            "messages": [_chat_message(message, n) for n, message in enumerate(_messages_of(request))],
            "tools": [_chat_tool(tool) for tool in request.tools],
        }
        for name in _SETTINGS:
            if value := request.model_settings.get(name) or getattr(model, name, None):
                body[name] = to_json(value)
        if request.tool_choice:
            choice = request.tool_choice
            body["tool_choice"] = {"name": choice} if isinstance(choice, str) else choice
        if getattr(model, "use_previous_response_id", False):
            body["messages"] = []  # The server holds the history, where DOST cannot change it.
        window = (getattr(model, "profile", None) or {}).get("max_input_tokens")
        server = _first_text(model, "openai_api_base", "anthropic_api_url", "base_url")
        session = _thread_id(get_config())
        return ModelCall(self.dost, body, "chat", session, window=window, server=server, host="langchain")

    def _viewed_request(self, request: ModelRequest[Any], body: Json, view: Json) -> ModelRequest[Any]:
        if view == body:
            return request.override(tools=[tool for tool in request.tools if not self._is_own(tool)])
        originals = _messages_of(request)
        messages = [_viewed_message(viewed, originals, body["messages"]) for viewed in view["messages"]]
        system = messages.pop(0) if isinstance(messages[0], SystemMessage) else None
        tools = []
        for viewed in view.get("tools") or ():
            tool = next(
                t for t, sent in zip(request.tools, body["tools"], strict=True) if _is_same(sent, viewed)
            )
            if isinstance(tool, BaseTool) and self._is_own(tool):
                tool = tool.model_copy(update={"description": viewed["function"]["description"]})
            tools.append(tool)
        settings = request.model_settings
        if view.get("thinking") != body.get("thinking"):
            settings = {**settings, "thinking": view["thinking"]}
        return request.override(
            messages=messages, system_message=system, tools=tools, model_settings=settings
        )

    def _finish(self, call: ModelCall, response: ModelResponse[Any]) -> None:
        reply = next((message for message in response.result if isinstance(message, AIMessage)), None)
        if reply is None or call.prepared is None:
            return
        call.report(_usage(reply), ends_turn=not reply.tool_calls or response.structured_response is not None)
        own_names = {tool.name for tool in self.tools}
        if call.session is None and any(each["name"] in own_names for each in reply.tool_calls):
            # The tool runs in another node of the graph, and has no thread id by which to find its session.
            reply.response_metadata[_REQUEST_KEY] = call.prepared.id

    def _langchain_tool(self, tool: Tool) -> BaseTool:
        def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            reply = next(m for m in reversed(runtime.state["messages"]) if isinstance(m, AIMessage))
            session = _thread_id(runtime.config) or reply.response_metadata.get(_REQUEST_KEY)
            return self.dost.call_tool(tool.name, arguments, session=session)

        return StructuredTool(
            name=tool.name, description=tool.description, args_schema=tool.parameters, func=run
        )

    def _is_own(self, tool: object) -> bool:
        return any(tool is own for own in self.tools)


def _thread_id(config: Any) -> str | None:
    thread_id = config.get("configurable", {}).get("thread_id")
    return None if thread_id in (None, "") else str(thread_id)


def _first_text(model: object, *fields: str) -> str:
    """Each provider's class has its own name for the same field."""
    values = (getattr(model, field, None) for field in fields)
    return next((value for value in values if isinstance(value, str)), "")


def _messages_of(request: ModelRequest[Any]) -> list[BaseMessage]:
    return [request.system_message, *request.messages] if request.system_message else list(request.messages)


def _chat_tool(tool: BaseTool | Json) -> Json:
    """A dict is one of the provider's own tools, which DOST counts and never hides."""
    return convert_to_openai_tool(tool) if isinstance(tool, BaseTool) else to_json(tool)


def _is_same(sent: Json, viewed: Json) -> bool:
    if "function" in sent and "function" in viewed:
        return bool(sent["function"]["name"] == viewed["function"]["name"])
    return sent | {"cache_control": None} == viewed | {"cache_control": None}


def _chat_message(message: BaseMessage, source: int) -> Json:
    if isinstance(message, AIMessage):
        return {**_chat_reply(message), "source": source}
    content = message.content if isinstance(message.content, str) else _blocks(message)
    chat: Json = {"role": "user", "content": content, "source": source}
    if isinstance(message, ToolMessage):
        chat |= {"role": "tool", "tool_call_id": message.tool_call_id, "is_error": message.status == "error"}
    elif isinstance(message, SystemMessage):
        chat["role"] = "system"
    return chat


def _chat_reply(message: AIMessage) -> Json:
    content = []
    thinking = []
    rest = []
    for source, block in enumerate(_blocks(message)):
        if block.get("type") == "text":
            content.append(chat_bodies.text_block(block.get("text", ""), source))
        elif block.get("type") == "compaction":  # It stands for all that came before, so it must stay.
            content.append(block)
        elif _is_signed_thinking(block):
            thinking.append(block.get("thinking") or block.get("reasoning") or "")
        elif block.get("type") not in _CALL_BLOCKS:
            rest.append(block)
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    chat_calls = [chat_bodies.tool_call(call["id"], call["name"], call["args"]) for call in calls]
    return chat_bodies.assistant_message(content, chat_calls, thinking, rest)


def _viewed_message(viewed: Json, originals: list[BaseMessage], sent: list[Json]) -> Any:
    if "source" not in viewed:
        return (SystemMessage if viewed["role"] == "system" else HumanMessage)(viewed["content"])
    original = originals[viewed["source"]]
    if viewed == sent[viewed["source"]]:
        return original
    if not isinstance(original, AIMessage):
        return original.model_copy(update={"content": viewed["content"]})

    texts = chat_bodies.texts_by_source(viewed)
    arguments = chat_bodies.changed_arguments(sent[viewed["source"]], viewed)
    blocks = []
    for source, block in enumerate(_blocks(original)):
        call_id = block.get("call_id") or block.get("id")
        if block.get("type") == "text":
            blocks += [{**block, "text": texts[source]}] if texts.get(source) else []
        elif block.get("type") in _CALL_BLOCKS and call_id in arguments:
            blocks.append(_with_arguments(block, arguments[call_id]))
        elif viewed.get("thinking_blocks") or not _is_signed_thinking(block):
            blocks.append(block)
    content = texts.get(0, "") if isinstance(original.content, str) else blocks
    calls = [{**call, "args": arguments.get(str(call["id"]), call["args"])} for call in original.tool_calls]
    return original.model_copy(update={"content": content, "tool_calls": calls})


def _with_arguments(block: Json, arguments: Json) -> Json:
    """A call stands in `tool_calls`, and for some providers a second time in the content."""
    text = json.dumps(arguments, ensure_ascii=False)
    copies = {"input": arguments, "args": arguments, "arguments": text, "partial_json": text}
    if block["type"] == "custom_tool_call":
        copies["input"] = "".join(map(str, arguments.values()))
    return {**block, **{key: value for key, value in copies.items() if key in block}}


def _blocks(message: BaseMessage) -> list[Json]:
    items = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": item} if isinstance(item, str) else item for item in items if item]


def _is_signed_thinking(block: Json) -> bool:
    """Claude's thinking, in Anthropic's own shape or as one of LangChain's standard blocks."""
    if block.get("type") == "non_standard":
        return _is_signed_thinking(block["value"])
    if block.get("type") == "reasoning":
        return "signature" in (block.get("extras") or {})
    return block.get("type") in ("thinking", "redacted_thinking", "reasoning_content")


def _usage(reply: AIMessage) -> Json | None:
    if not (usage := reply.usage_metadata):
        return None
    details: Any = usage.get("input_token_details") or {}
    by_lifetime = sum(count or 0 for name, count in details.items() if name.startswith("ephemeral_"))
    written = details.get("cache_creation") or by_lifetime
    return chat_bodies.usage(
        usage["input_tokens"], details.get("cache_read"), written, usage["output_tokens"]
    )
