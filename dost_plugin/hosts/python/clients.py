"""DOST in the OpenAI and Anthropic clients.

One generator writes both libraries, and every method and helper of theirs ends in the client's `request`.
A subclass overrides that one method. It asks the library for each raw HTTP response, so that retries,
signing and errors stay the library's own, and has the library parse the one response that the caller gets.
Since `with_options` copies a client's class, the copies have DOST too.
"""

import inspect
import json
import re
from asyncio import to_thread
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from importlib import import_module
from typing import Any

from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python import to_json
from dost_plugin.hosts.python.calls import WrappedCall
from dost_plugin.hosts.python.hidden_steps import HiddenStepStore
from dost_plugin.hosts.python.sending import (
    AsyncEvents,
    Event,
    Events,
    JoinedStream,
    complete,
    complete_async,
    send,
    send_async,
    stream,
    stream_async,
)

# The API and the kind of request, by path.
_ENDPOINTS = {
    "/chat/completions": ("chat", "turn"),
    "/responses": ("responses", "turn"),
    "/responses/input_tokens": ("responses", "count"),
    "/responses/compact": ("responses", "compaction"),
    "/v1/messages": ("messages", "turn"),
    "/v1/messages/count_tokens": ("messages", "count"),
}
_RESOURCES = ("beta", "chat", "completions", "responses", "input_tokens", "messages")
_MODEL_RESOURCES = re.compile(r"\w+\.resources\.(beta\.)?(chat\.completions|responses|messages)\b")
_METHODS = ("create", "parse", "stream", "compact", "count", "count_tokens", "tool_runner")
_SESSION_HEADER = "X-Dost-Session"
_RAW_HEADER = "X-Stainless-Raw-Response"
_EVENT_END = re.compile(rb"\r?\n\r?\n")
_DONE = b"data: [DONE]\n\n"


def library_of(client: object) -> str | None:
    """Return "openai" or "anthropic" for one of their clients, without importing either."""
    for base in type(client).__mro__:
        library = base.__module__.partition(".")[0]
        if base.__name__ == "BaseClient" and library in ("openai", "anthropic"):
            return library
    return None


def wrap_client(client: Any, store: HiddenStepStore, host: str) -> Any:
    """Return a copy of the client that shares its connections."""
    base: Any = getattr(client, "_class_without_dost", type(client))
    run = _run_async if inspect.iscoroutinefunction(base.request) else _run

    def initialise(self: Any, *arguments: Any, **keywords: Any) -> None:
        base.__init__(self, *arguments, **keywords)
        _extend_loaded_resources(self)

    def request(self: Any, cast_to: Any, options: Any, **keywords: Any) -> Any:
        original = partial(base.request, self, cast_to, **keywords)
        if (
            options.method.lower() == "post"
            and _path(options) in _ENDPOINTS
            and isinstance(options.json_data, dict)
        ):
            return run(_Request(self, options, original, store, host), is_stream=bool(keywords.get("stream")))
        return original(options)

    members: Json = {"__init__": initialise, "request": request, "_class_without_dost": base}
    # Anthropic's tool runner would otherwise keep the history on the server, where DOST cannot reach it.
    members["_supports_message_threads"] = False
    # Most resources are imported on first use, which saves seconds. They are extended then.
    for name in _RESOURCES:
        if isinstance(lazy := getattr(base, name, None), cached_property):
            members[name] = cached_property(partial(_load_resource, lazy.func))
    wrapped = client.with_options()
    wrapped.__class__ = type(base.__name__, (base,), members)
    if not hasattr(client, "_class_without_dost"):
        _extend_loaded_resources(wrapped)
    return wrapped


def wrap_method(method: Any, client: Any, store: HiddenStepStore, host: str) -> Any:
    """Return the same method of a wrapped client."""
    resource: Any = getattr(method, "__self__", None)
    if not _MODEL_RESOURCES.match(type(resource).__module__) or method.__name__ not in _METHODS:
        raise TypeError("DOST cannot wrap this method. Wrap the whole client, as in wrap(OpenAI()).")
    wrapped = type(resource)(wrap_client(client, store, host))
    return _with_session_keyword(getattr(wrapped, method.__name__))


def _path(options: Any) -> str:
    return str(options.url).partition("?")[0]


@dataclass
class _Request:
    """A request as the library was about to send it."""

    client: Any
    options: Any
    original: Callable[[Any], Any]
    """Sends options through the library's own `request`."""
    store: HiddenStepStore
    host: str
    wants_raw: bool = False
    """Whether the caller asked for the raw response."""

    def prepared_options(self) -> Any:
        """Anthropic's library turns its arguments into JSON only now. For an async client, await this."""
        prepare = getattr(self.client, "_copy_and_prepare", None)
        return prepare(self.options) if prepare else self.options

    def begin(self, options: Any) -> WrappedCall:
        fields = {**options.json_data, **(options.extra_json or {})}
        body = to_json({name: value for name, value in fields.items() if not _is_unset(value)})
        headers = dict(options.headers or {})
        session = None
        for name, value in {**self.client.default_headers, **headers}.items():
            if name.lower() == _SESSION_HEADER.lower() and isinstance(value, str):
                session = value
                headers[name] = import_module(str(library_of(self.client))).Omit()
        self.wants_raw = _RAW_HEADER in headers
        headers.setdefault(_RAW_HEADER, "raw")
        self.options = options.model_copy(update={"headers": headers, "extra_json": None})
        api, kind = _ENDPOINTS[_path(options)]
        server = str(self.client.base_url)
        return WrappedCall(self.store, body, api, session, kind=kind, host=self.host, server=server)

    def send(self, body: Json) -> Any:
        """Return the library's raw response. For an async client, await this."""
        return self.original(self.options.model_copy(update={"json_data": body}))


def _run(request: _Request, *, is_stream: bool) -> Any:
    call = request.begin(request.prepared_options())
    if not call.is_active:
        raw = request.send(call.unpruned())
    elif is_stream:
        raw = send(call, request.send)
        first = raw.http_response
        parser = _EventParser()

        def read(response: Any) -> Events:
            with closing(response):
                for chunk in response.iter_bytes():
                    yield from parser.feed(chunk)
                yield from parser.finish()

        def chunks() -> Iterator[bytes]:
            yield from map(_event_bytes, events)
            if parser.has_done_line:
                yield _DONE

        def close() -> None:
            first.close()
            with suppress(ValueError):  # Another thread may be reading the stream.
                events.close()

        events = stream(JoinedStream(call), first, lambda body: request.send(body).http_response, read)
        raw.http_response = _with_content(first, chunks())
        raw.http_response.stream.close = close
    else:

        def fetch(body: Json) -> Any:
            raw = request.send(body)
            raw.http_response.read()
            return raw

        raw = _final_response(call, complete(call, fetch, _json_of)[-1])
    return raw if request.wants_raw else raw.parse()


async def _run_async(request: _Request, *, is_stream: bool) -> Any:
    options = request.prepared_options()
    call = await to_thread(request.begin, await options if inspect.isawaitable(options) else options)
    if not call.is_active:
        raw = await request.send(await to_thread(call.unpruned))
    elif is_stream:
        raw = await send_async(call, request.send)
        first = raw.http_response
        parser = _EventParser()

        async def send_next(body: Json) -> Any:
            return (await request.send(body)).http_response

        async def read(response: Any) -> AsyncEvents:
            async with aclosing(response):
                async for chunk in response.aiter_bytes():
                    for event in parser.feed(chunk):
                        yield event
                for event in parser.finish():
                    yield event

        async def chunks() -> AsyncIterator[bytes]:
            async for event in events:
                yield _event_bytes(event)
            if parser.has_done_line:
                yield _DONE

        async def close() -> None:
            await first.aclose()
            with suppress(RuntimeError):  # Another task may be reading the stream.
                await events.aclose()

        events = stream_async(JoinedStream(call), first, send_next, read)
        raw.http_response = _with_content(first, chunks())
        raw.http_response.stream.aclose = close
    else:

        async def fetch(body: Json) -> Any:
            raw = await request.send(body)
            await raw.http_response.aread()
            return raw

        raw = _final_response(call, (await complete_async(call, fetch, _json_of))[-1])
    return raw if request.wants_raw else await raw.parse()


def _json_of(raw: Any) -> Json:
    with suppress(ValueError):  # The library has its own way to report a body that is not JSON.
        if isinstance(data := raw.http_response.json(), dict):
            return data
    return {}


def _final_response(call: WrappedCall, raw: Any) -> Any:
    if call.has_hidden:
        last = raw.http_response
        raw.http_response = _with_content(last, json.dumps(call.response()).encode())
        with suppress(RuntimeError):  # Only a response that came over a connection has a duration.
            raw.http_response.elapsed = last.elapsed
    return raw


def _with_content(response: Any, content: Any) -> Any:
    """Return an HTTP response like this one. Its class is httpx's or httpx2's, whichever the library uses."""
    stale = ("content-length", "content-encoding", "transfer-encoding")
    headers = [(name, value) for name, value in response.headers.multi_items() if name.lower() not in stale]
    return type(response)(response.status_code, headers=headers, content=content, request=response.request)


class _EventParser:
    """Cuts bytes into server-sent events, and keeps each event's bytes for the caller."""

    def __init__(self) -> None:
        self.has_done_line = False
        """Whether the server ends its streams with `[DONE]`, which the caller must get only once."""
        self._rest = b""

    def feed(self, chunk: bytes) -> Iterator[Event]:
        *events, self._rest = _EVENT_END.split(self._rest + chunk)
        for event in filter(None, events):
            payload = b"\n".join(line[5:] for line in event.splitlines() if line.startswith(b"data:"))
            if payload.strip() == b"[DONE]":
                self.has_done_line = True
                continue
            data = None
            with suppress(ValueError):
                data = json.loads(payload)
            yield Event(data if isinstance(data, dict) else {}, event + b"\n\n")

    def finish(self) -> Iterator[Event]:
        return self.feed(b"\n\n")


def _event_bytes(event: Event) -> bytes:
    if not event.is_changed:
        return bytes(event.source)
    other_lines = [line for line in event.source.splitlines() if line and not line.startswith(b"data:")]
    return b"\n".join([*other_lines, b"data: " + json.dumps(event.data).encode()]) + b"\n\n"


def _load_resource(load: Callable[[Any], Any], client: Any) -> Any:
    resource = load(client)
    _accept_session(resource)
    return resource


def _extend_loaded_resources(client: Any) -> None:
    for name in vars(client).keys() & _RESOURCES:
        _accept_session(getattr(client, name))


def _accept_session(resource: Any) -> None:
    """Let the methods of a resource, and of those inside it, take the keyword `dost_session`."""
    for name in _METHODS:
        if callable(method := getattr(resource, name, None)):
            setattr(resource, name, _with_session_keyword(method))
    for name in _RESOURCES:
        if hasattr(resource, name):
            _accept_session(getattr(resource, name))


def _with_session_keyword(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, dost_session: object = None, **keywords: Any) -> Any:
        if dost_session is not None:
            headers = keywords.get("extra_headers") or {}
            keywords["extra_headers"] = {**headers, _SESSION_HEADER: str(dost_session)}
        return method(*arguments, **keywords)

    async def call_async(*arguments: Any, **keywords: Any) -> Any:
        return await call(*arguments, **keywords)

    return wraps(method)(call_async if inspect.iscoroutinefunction(method) else call)


def _is_unset(value: object) -> bool:
    return type(value).__name__ in ("Omit", "NotGiven")
