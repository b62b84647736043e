"""DOST in front of LiteLLM's `completion` and `acompletion`."""

import functools
import inspect
from asyncio import to_thread
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from typing import Any

import litellm
from litellm.cost_calculator import BaseTokenUsageProcessor
from litellm.types.utils import ModelResponseStream

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python import sending, to_json
from dost_plugin.hosts.python.calls import WrappedCall
from dost_plugin.hosts.python.hidden_steps import HiddenStepStore
from dost_plugin.hosts.python.sending import AsyncEvents, Event, Events, JoinedStream

# The keywords that make up a request's body, in any format. The rest are keys, clients and routing options.
_BODY_FIELDS = (
    *(
        "model",
        "system",
        "instructions",
        "messages",
        "input",
        "tools",
        "tool_choice",
        "functions",
        "thinking",
    ),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "n", "stream", "stream_options"),
    *("cache_control", "prompt_cache_options", "prompt_cache_retention", "response_format"),
    *("previous_response_id", "conversation", "thread"),
)


def body_of(keywords: Json) -> Json:
    return {field: to_json(keywords[field]) for field in _BODY_FIELDS if keywords.get(field) is not None}


def wrap_completion(completion: Callable[..., Any], dost: Dost, host: str) -> Callable[..., Any]:
    store = HiddenStepStore(dost)

    def begin(arguments: tuple[Any, ...], keywords: Json) -> tuple[WrappedCall, Callable[[Json], Any]]:
        if len(arguments) > 2:
            raise TypeError("With DOST, pass all arguments after `model` and `messages` by keyword.")
        session = keywords.pop("dost_session", None)
        keywords = dict(zip(("model", "messages"), arguments, strict=False), **keywords)
        body = body_of(keywords)
        options = {key: value for key, value in keywords.items() if key not in body}

        def request(view: Json) -> Any:
            return completion(**{**options, **to_json(view)})  # LiteLLM edits its input, so it gets a copy.

        server = str(options.get("api_base") or options.get("base_url") or "")
        return WrappedCall(store, body, "chat", session, host=host, server=server), request

    def call_blocking(*arguments: Any, **keywords: Any) -> Any:
        call, request = begin(arguments, keywords)
        if not call.is_active:
            return request(call.unpruned())
        if call.body.get("stream"):
            first = sending.send(call, request)
            return _chunks(sending.stream(JoinedStream(call, _assemble), first, request, _read))
        return _final_response(call, sending.complete(call, request, to_json))

    async def call_async(*arguments: Any, **keywords: Any) -> Any:
        call, request = await to_thread(begin, arguments, keywords)
        if not call.is_active:
            return await request(await to_thread(call.unpruned))
        if call.body.get("stream"):
            first = await sending.send_async(call, request)
            return _chunks_async(
                sending.stream_async(JoinedStream(call, _assemble), first, request, _read_async)
            )
        return _final_response(call, await sending.complete_async(call, request, to_json))

    return functools.wraps(completion)(
        call_async if inspect.iscoroutinefunction(completion) else call_blocking
    )


def _final_response(call: WrappedCall, responses: list[Any]) -> Any:
    """Return the last response without DOST's calls, and with the text, usage and cost of them all."""
    last = responses[-1]
    if not call.has_hidden:
        return last
    shown = call.response()["choices"][0]
    choice = last.choices[0]
    choice.finish_reason = shown["finish_reason"]
    choice.message.content = shown["message"].get("content")
    kept = [each["id"] for each in shown["message"]["tool_calls"] or ()]
    choice.message.tool_calls = [each for each in choice.message.tool_calls or () if each.id in kept] or None
    if len(responses) > 1:
        usages = [response.usage for response in responses if getattr(response, "usage", None)]
        last.usage = BaseTokenUsageProcessor.combine_usage_objects(usages)
        costs = [response._hidden_params.get("response_cost") for response in responses]
        last._hidden_params["response_cost"] = None if None in costs else sum(costs)
    return last


def _assemble(events: list[Event]) -> Json | None:
    """LiteLLM knows how the pieces of each provider's reasoning fit together."""
    response: Json | None = to_json(litellm.stream_chunk_builder([event.source for event in events]))
    if response and not any(event.data.get("usage") for event in events):
        response.pop("usage", None)  # It would be LiteLLM's guess, and not the provider's count.
    return response


def _read(chunks: Any) -> Events:
    try:
        for chunk in chunks:
            yield Event(to_json(chunk), chunk)
    finally:
        if hasattr(chunks, "close"):  # A caller that stops reading ends the provider's work too.
            chunks.close()


async def _read_async(chunks: Any) -> AsyncEvents:
    try:
        async for chunk in chunks:
            yield Event(to_json(chunk), chunk)
    finally:
        if hasattr(chunks, "aclose"):
            await chunks.aclose()


def _chunks(events: Events) -> Iterator[Any]:
    with closing(events):
        yield from map(_chunk, events)


async def _chunks_async(events: AsyncEvents) -> AsyncIterator[Any]:
    async with aclosing(events):
        async for event in events:
            yield _chunk(event)


def _chunk(event: Event) -> Any:
    if not event.is_changed:
        return event.source
    chunk = ModelResponseStream(**to_json(event.data))
    chunk._hidden_params = event.source._hidden_params
    return chunk
