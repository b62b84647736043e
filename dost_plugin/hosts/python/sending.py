"""The loops that send a call's requests: blocking or async, streamed or not.

An adapter hands in a function that sends one body through its library. DOST's own work blocks on the store,
so the async loops do it in a thread.
"""

from asyncio import to_thread
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import aclosing, closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python.calls import ModelCall, WrappedCall
from dost_plugin.providers.streams import STREAM_FORMATS

T = TypeVar("T")


def send(call: ModelCall, request: Callable[[Json], T]) -> T:
    """Send the view, and send a tighter one if the provider refuses it as too long."""
    while True:
        view = call.view()
        try:
            return request(view)
        except Exception as error:
            if not call.can_retry(error):
                raise


async def send_async(call: ModelCall, request: Callable[[Json], Awaitable[T]]) -> T:
    while True:
        view = await to_thread(call.view)
        try:
            return await request(view)
        except Exception as error:
            if not await to_thread(call.can_retry, error):
                raise


def complete(call: WrappedCall, request: Callable[[Json], T], read: Callable[[T], Json]) -> list[T]:
    """Ask the model until it gives a response for the caller. Return every response."""
    responses = [send(call, request)]
    while call.receive(read(responses[-1])):
        responses.append(send(call, request))
    return responses


async def complete_async(
    call: WrappedCall, request: Callable[[Json], Awaitable[T]], read: Callable[[T], Json]
) -> list[T]:
    responses = [await send_async(call, request)]
    while await to_thread(call.receive, read(responses[-1])):
        responses.append(await send_async(call, request))
    return responses


@dataclass(frozen=True)
class Event:
    data: Json
    source: Any
    """What the library gave. Unless `is_changed`, the caller gets this very object."""
    is_changed: bool = False

    def with_data(self, data: Json) -> "Event":
        return self if data is self.data else replace(self, data=data, is_changed=True)


Events = Generator[Event, None, None]
AsyncEvents = AsyncGenerator[Event, None]


class JoinedStream:
    """Joins the streamed responses of one call into a single stream with no call to DOST in it.

    Text and the caller's own tool calls pass as they arrive. Three things wait. A response's opening waits
    for its first content, since a refusal may follow instead. Its ending waits until it is known whether
    another response follows. And where the caller expects JSON, other text waits, since it may be a remark
    before a hidden call.

    `assemble` makes a response of its events, for a library that does so in a way of its own.
    """

    def __init__(
        self, call: WrappedCall, assemble: Callable[[list[Event]], Json | None] | None = None
    ) -> None:
        self.call = call
        self.is_done = False
        self._format = STREAM_FORMATS[call.api](call.tools)
        self._assemble = assemble or (lambda events: self._format.assemble([event.data for event in events]))
        self._wants_json = bool(call.tools) and call.format.wants_json(call.body)
        # The rest is of the response that is being read.
        self._events: list[Event] = []
        self._waiting: list[Event] = []
        self._ending: list[Event] = []
        self._has_content = False
        self._text: str | None = None
        """Where the caller expects JSON, the first character of the text."""

    def feed(self, event: Event) -> list[Event]:
        """Return what the caller gets now."""
        self._events.append(event)
        if self._ending or self._format.error(event.data):
            self._ending.append(event)
            return []
        if self.call.tools and self._format.is_ending(event.data):
            self._ending.append(event)
            return []
        shown = []
        if not self._has_content and not self._format.is_preamble(event.data):
            self._has_content = True
            shown = self._release()
        self._waiting.append(event)
        if self._wants_json and (text := self._format.text(event.data)) is not None:
            self._text = ((self._text or "") + text).lstrip()[:1]
        if self._has_content and self._text in (None, "{", "["):
            shown += self._release()
        return shown

    def end_response(self) -> list[Event]:
        """Return what the caller gets once a response is over. Unless `is_done`, ask the model again."""
        error = next(filter(None, (self._format.error(event.data) for event in self._ending)), None)
        if error and self.can_retry(error):
            return []
        response = None if error else self._assemble(self._events)
        if response is not None and self.call.receive(response, shows_text=self._shows_text()):
            rest = [(event, self._format.without_ending(event.data)) for event in self._ending]
            left = [*self._waiting, *(event.with_data(data) for event, data in rest if data)]
            shown = self._show(left) if self._shows_text() else []
            self._start_response()
            return shown
        self.is_done = True
        ending = self._ending
        if response is not None and self.call.has_hidden:
            whole = self.call.response()
            ending = [event.with_data(self._format.with_ending(event.data, whole)) for event in ending]
        return self._show([*self._waiting, *ending])

    def can_retry(self, error: Exception | str) -> bool:
        """Some providers accept a request, and then refuse it in the stream's first events."""
        if self._has_content or not self.call.can_retry(error):
            return False
        self._start_response()
        return True

    def _start_response(self) -> None:
        self._format.next_response()
        self._events = []
        self._waiting = []
        self._ending = []
        self._has_content = False
        self._text = None

    def _release(self) -> list[Event]:
        shown = self._show(self._waiting)
        self._waiting = []
        return shown

    def _shows_text(self) -> bool:
        return not self._wants_json or self._text in ("{", "[")

    def _show(self, events: list[Event]) -> list[Event]:
        shown = []
        for event in events:
            data = self._format.show(event.data) if self.call.tools else event.data
            if data is not None and self.call.adds_usage:
                data = self._format.without_usage(data)
            if data is not None:
                shown.append(event.with_data(data))
        return shown


def stream(
    joined: JoinedStream, first: T, request: Callable[[Json], T], read: Callable[[T], Events]
) -> Events:
    """Yield the caller's events. The first request has been sent, so that its errors are raised at once."""
    response = first
    while True:
        try:
            with closing(read(response)) as events:
                for event in events:
                    yield from joined.feed(event)
        except Exception as error:
            if not joined.can_retry(error):
                raise
        else:
            yield from joined.end_response()
        if joined.is_done:
            return
        response = send(joined.call, request)


async def stream_async(
    joined: JoinedStream, first: T, request: Callable[[Json], Awaitable[T]], read: Callable[[T], AsyncEvents]
) -> AsyncEvents:
    response = first
    while True:
        try:
            async with aclosing(read(response)) as events:
                async for event in events:
                    for shown in joined.feed(event):
                        yield shown
        except Exception as error:
            if not await to_thread(joined.can_retry, error):
                raise
        else:
            for shown in await to_thread(joined.end_response):
                yield shown
        if joined.is_done:
            return
        response = await send_async(joined.call, request)
