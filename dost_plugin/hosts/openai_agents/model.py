"""A model that wraps another. The SDK's history is in the Responses format, whichever provider serves it."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from agents import (
    FunctionTool,
    Model,
    ModelResponse,
    ModelSettings,
    MultiProvider,
    OpenAIResponsesModel,
    Usage,
)
from openai.types.responses import Response

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python import started, to_json
from dost_plugin.hosts.python.calls import WrappedCall
from dost_plugin.hosts.python.hidden_steps import HiddenStepStore
from dost_plugin.hosts.python.sending import (
    AsyncEvents,
    Event,
    JoinedStream,
    complete_async,
    send_async,
    stream_async,
)

_CACHE_KEY = "prompt_cache_key"
_NAMED_KEYS = ("agents-sdk:session:", "agents-sdk:group:")


class DostModel(Model):
    """Gives a model DOST's view of the conversation. The run's items and its session keep every original.

    `model` is a `Model`, or a name as `Agent` takes it. DOST's session follows the run's `session`, or else
    its `group_id`.
    """

    def __init__(self, model: Model | str, dost: Dost | None = None) -> None:
        if not isinstance(model, Model | str):
            raise TypeError(f"DostModel takes a Model or a model's name, not {type(model).__name__}.")
        self.dost = started(dost)
        self._model = model
        self._store = HiddenStepStore(self.dost)

    @cached_property
    def wrapped(self) -> Model:
        """A name is looked up on first use, as the SDK does, so that the API key may be set later."""
        return MultiProvider().get_model(self._model) if isinstance(self._model, str) else self._model

    async def get_response(self, *arguments: Any, **keywords: Any) -> ModelResponse:
        call, request = await to_thread(self._begin, self.wrapped.get_response, *arguments, **keywords)
        if not call.is_active:
            unpruned: ModelResponse = await request(await to_thread(call.unpruned))
            return unpruned
        responses: list[ModelResponse] = await complete_async(call, request, _response_json)
        last = responses[-1]
        if call.has_hidden:
            last.output = Response.model_construct(output=call.response()["output"]).output
            usage = Usage()
            for response in responses:
                usage.add(response.usage)
            last.usage = usage
        return last

    async def stream_response(self, *arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        call, request = await to_thread(self._begin, self.wrapped.stream_response, *arguments, **keywords)

        async def open_stream(view: Json) -> Any:
            return request(view)

        if call.is_active:
            first = await send_async(call, open_stream)
            events = stream_async(JoinedStream(call), first, open_stream, _read)
        else:
            events = _read(request(await to_thread(call.unpruned)))
        async with aclosing(events):
            async for event in events:
                yield _sdk_event(event)

    def _begin(
        self,
        method: Callable[..., Any],
        system_instructions: str | None,
        input: Any,
        model_settings: ModelSettings,
        tools: list[Any],
        output_schema: Any,
        handoffs: list[Any],
        tracing: Any,
        **server_state: Any,
    ) -> tuple[WrappedCall, Callable[[Json], Any]]:
        """Return the call, and a function that sends a view of it through `method`."""
        session, settings = self._take_session(model_settings)
        choice = settings.tool_choice
        body = {
            "model": str(getattr(self.wrapped, "model", "")),
            "instructions": system_instructions,
            "input": to_json(input),
            "tools": [*map(_declaration, tools), *map(_handoff_declaration, handoffs)],
            "tool_choice": {"name": choice} if isinstance(choice, str) else None,
            "max_output_tokens": settings.max_tokens,
            "prompt_cache_retention": settings.prompt_cache_retention,
            "thinking": (settings.extra_args or {}).get("thinking"),
            "store": settings.store,
            "previous_response_id": server_state.get("previous_response_id"),
            "conversation": server_state.get("conversation_id"),
        }
        if output_schema and not output_schema.is_plain_text():
            body["text"] = {"format": {"type": "json_schema", "schema": output_schema.json_schema()}}
        send = partial(
            method, output_schema=output_schema, handoffs=handoffs, tracing=tracing, **server_state
        )

        def request(view: Json) -> Any:
            items, viewed_tools = self._items_and_tools(view, tools)
            viewed_settings = settings
            if view.get("thinking") != body["thinking"]:
                extra_args = {**(settings.extra_args or {}), "thinking": view["thinking"]}
                viewed_settings = replace(settings, extra_args=extra_args)
            return send(view["instructions"], items, viewed_settings, viewed_tools)

        server = str(getattr(getattr(self.wrapped, "_client", self.wrapped), "base_url", None) or "")
        return WrappedCall(
            self._store, body, "responses", session, host="openai-agents", server=server
        ), request

    def _items_and_tools(self, view: Json, originals: list[Any]) -> tuple[Any, list[Any]]:
        items = view["input"]
        declared = list(view.get("tools") or ())
        if isinstance(items, list) and not isinstance(self.wrapped, OpenAIResponsesModel):
            # Only the Responses API can add tools in the middle of a history.
            additions = [item for item in items if item.get("type") == "additional_tools"]
            declared += [tool for item in additions for tool in item["tools"]]
            items = [item for item in items if item not in additions]
        functions = {tool["name"]: tool for tool in declared if tool["type"] == "function"}
        tools = [tool for tool in originals if not _is_plain_function(tool) or functions.pop(tool.name, None)]
        for name, tool in functions.items():
            tools.append(FunctionTool(name, tool["description"], tool["parameters"], _never_run, False))
        return items, tools

    def _take_session(self, settings: ModelSettings) -> tuple[str | None, ModelSettings]:
        """Read the session from the SDK's cache key, and remove a key that the wrapped model would not get.

        The SDK tells a model nothing else of its run, and the trace has no `group_id` when tracing is off.
        """
        extra_args = dict(settings.extra_args or {})
        key = str(extra_args.get(_CACHE_KEY))
        takes_key = getattr(self.wrapped, "_supports_default_prompt_cache_key", None)
        if key.startswith("agents-sdk:") and not (takes_key and takes_key()):
            del extra_args[_CACHE_KEY]
            settings = replace(settings, extra_args=extra_args or None)
        return (key if key.startswith(_NAMED_KEYS) else None), settings

    def _supports_default_prompt_cache_key(self) -> bool:
        return True

    # The rest of the interface is the wrapped model's.

    def get_default_model_settings(self) -> ModelSettings | None:
        return self.wrapped.get_default_model_settings()

    def get_live_input_mode(self) -> Any:
        return self.wrapped.get_live_input_mode()

    def get_retry_advice(self, request: Any) -> Any:
        return self.wrapped.get_retry_advice(request)

    async def close(self) -> None:
        await self.wrapped.close()

    def _get_request_settings(self, settings: ModelSettings, **keywords: Any) -> ModelSettings:
        return self.wrapped._get_request_settings(settings, **keywords)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.wrapped._cleanup_on_run_end(owner)


def _is_plain_function(tool: Any) -> bool:
    """Whether DOST may hide the tool. The SDK has its own rules for the deferred and the namespaced."""
    if not isinstance(tool, FunctionTool):
        return False
    return not (tool.defer_loading or tool.allowed_callers or tool.qualified_name != tool.name)


def _declaration(tool: Any) -> Json:
    """DOST counts a tool of any type but `function`, and never hides it."""
    if not isinstance(tool, FunctionTool):
        return {"type": "hosted", "name": tool.name}
    return {
        "type": "function" if _is_plain_function(tool) else "fixed",
        "name": tool.qualified_name,
        "description": tool.description,
        "parameters": tool.params_json_schema,
        "strict": tool.strict_json_schema,
    } | ({"defer_loading": True} if tool.defer_loading else {})


def _handoff_declaration(handoff: Any) -> Json:
    return {"type": "handoff", "name": handoff.tool_name, "description": handoff.tool_description}


async def _never_run(context: Any, arguments: str) -> str:
    raise AssertionError("The wrapper answers DOST's tools, so the runner never sees a call to one.")


def _response_json(response: ModelResponse) -> Json:
    counts = response.usage
    usage = {
        "input_tokens": counts.input_tokens,
        "input_tokens_details": to_json(counts.input_tokens_details),
        "output_tokens": counts.output_tokens,
    }
    return {"id": response.response_id, "output": to_json(response.output), "usage": usage}


async def _read(events: Any) -> AsyncEvents:
    try:
        async for event in events:
            yield Event(to_json(event), event)
    finally:
        if hasattr(events, "aclose"):
            await events.aclose()


def _sdk_event(event: Event) -> Any:
    if not event.is_changed:
        return event.source
    # A copy keeps the private attributes that the SDK has set on the event.
    rebuilt = type(event.source).model_construct(**event.data)
    return event.source.model_copy(update={name: getattr(rebuilt, name) for name in event.data})
