"""The events of a streamed response in each wire format, and how several responses become one stream."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from dost_plugin.core.conversation import Json

# Servers repeat these in every chunk, where other strings arrive in pieces.
_WHOLE_STRINGS = ("id", "type", "role", "name", "format")


class StreamFormat(ABC):
    """An instance follows one stream to the caller, which may be made of several responses.

    No method changes an event. Each returns the very event that it was given, unless it has to differ.
    """

    def __init__(self, hidden_tools: Collection[str]) -> None:
        self._hidden_tools = hidden_tools
        self._has_started = False
        self._has_text = False
        self._separator = ""
        self._shown = 0
        self._indexes: dict[Any, int | None] = {}

    def next_response(self) -> None:
        self._indexes = {}
        self._separator = "\n\n" if self._has_text else ""

    @abstractmethod
    def assemble(self, events: Sequence[Json]) -> Json | None:
        """Return the response that these events make up, or None if the stream broke off."""

    @abstractmethod
    def is_preamble(self, event: Json) -> bool:
        """Whether the event may come before the provider has accepted the request."""

    @abstractmethod
    def is_ending(self, event: Json) -> bool:
        """Whether the event tells the caller that the response is over."""

    @abstractmethod
    def text(self, event: Json) -> str | None:
        """Return the text that the event adds. It is empty where a text opens, and None for other events."""

    @abstractmethod
    def show(self, event: Json) -> Json | None:
        """Return the event as the caller gets it, or None to leave it out."""

    def without_ending(self, event: Json) -> Json | None:
        """Return what is left of an ending when another response follows."""
        return None

    @abstractmethod
    def with_ending(self, event: Json, response: Json) -> Json:
        """Return an ending that has the stop reason and the usage of `response`."""

    def without_usage(self, event: Json) -> Json | None:
        """Return the event for a caller that did not ask for the usage."""
        return event

    def error(self, event: Json) -> str | None:
        error = event.get("error") or (event.get("response") or {}).get("error")
        if error or event.get("type") == "error":
            return json.dumps(error or event, default=str)
        return None

    def _open(self, index: Any, *, is_hidden: bool) -> None:
        """Give a block or a call its index in the caller's stream, which has no gaps."""
        self._indexes[index] = None if is_hidden else self._shown
        self._shown += not is_hidden

    def _separated(self, text: str) -> str:
        text = self._separator + text
        self._separator = ""
        self._has_text = True
        return text

    def _first_start(self, event: Json) -> Json | None:
        was_started = self._has_started
        self._has_started = True
        return None if was_started else event


class ChatStream(StreamFormat):
    def __init__(self, hidden_tools: Collection[str]) -> None:
        super().__init__(hidden_tools)
        self._id = ""
        self._is_first_response = True
        self._nameless: list[Json] = []

    def next_response(self) -> None:
        super().next_response()
        self._is_first_response = not self._has_started
        self._nameless = []

    def assemble(self, events: Sequence[Json]) -> Json | None:
        choice: Json = {"message": {}}
        usage = None
        for event in events:
            usage = event.get("usage") or usage
            _accumulate(choice["message"], _choice(event).get("delta") or {})
            choice["finish_reason"] = _choice(event).get("finish_reason") or choice.get("finish_reason")
        for call in choice["message"].get("tool_calls", ()):
            call.pop("index", None)
        return {"choices": [choice], "usage": usage} if choice["message"] or usage else None

    def is_preamble(self, event: Json) -> bool:
        delta = _choice(event).get("delta") or {}
        return not any(value for key, value in delta.items() if key != "role")

    def is_ending(self, event: Json) -> bool:
        return bool(_choice(event).get("finish_reason") or (event.get("usage") and self.is_preamble(event)))

    def text(self, event: Json) -> str | None:
        content = (_choice(event).get("delta") or {}).get("content")
        return content if content and isinstance(content, str) else None

    def show(self, event: Json) -> Json | None:
        self._id = self._id or event.get("id") or ""
        shown = {**event, "id": self._id} if event.get("id") else event
        if original := _choice(event).get("delta"):
            self._has_started = True
            delta = dict(original)
            if not self._is_first_response:
                delta.pop("role", None)
            if text := self.text(event):
                delta["content"] = self._separated(text)
            if fragments := delta.get("tool_calls"):
                delta["tool_calls"] = self._visible_calls(fragments) or None
            if delta != original and not any(delta.values()) and not self.is_ending(event):
                return None
            shown = {**shown, "choices": [{**_choice(event), "delta": delta}]}
        return event if shown == event else shown

    def without_ending(self, event: Json) -> Json | None:
        """Some servers send a whole reply in one chunk, together with its finish reason."""
        if self.is_preamble(event):
            return None
        return {**event, "choices": [{**_choice(event), "finish_reason": None}], "usage": None}

    def with_ending(self, event: Json, response: Json) -> Json:
        ending = dict(event)
        if event.get("usage"):
            ending["usage"] = response["usage"]
        if _choice(event).get("finish_reason"):
            ending["choices"] = [{**_choice(event), "finish_reason": _choice(response)["finish_reason"]}]
        return ending

    def without_usage(self, event: Json) -> Json | None:
        if not event.get("usage"):
            return event
        if self.is_preamble(event) and not _choice(event).get("finish_reason"):
            return None
        return {key: value for key, value in event.items() if key != "usage"}

    def _visible_calls(self, fragments: list[Json]) -> list[Json]:
        """A fragment waits until its call's name has arrived, since the name decides whether it is shown."""
        for fragment in fragments:
            name = (fragment.get("function") or fragment.get("custom") or {}).get("name")
            if name and _call_key(fragment) not in self._indexes:
                self._open(_call_key(fragment), is_hidden=name in self._hidden_tools)
        waiting = [*self._nameless, *fragments]
        self._nameless = [fragment for fragment in waiting if _call_key(fragment) not in self._indexes]
        indexes = [self._indexes.get(_call_key(fragment)) for fragment in waiting]
        return [{**f, "index": index} for f, index in zip(waiting, indexes, strict=True) if index is not None]


class MessagesStream(StreamFormat):
    def assemble(self, events: Sequence[Json]) -> Json | None:
        message: Json = {"usage": {}}
        blocks: dict[int, Json] = {}
        for event in events:
            match event.get("type"):
                case "message_start":
                    message |= event["message"]
                case "content_block_start":
                    blocks[event["index"]] = dict(event["content_block"])
                case "content_block_delta":
                    delta = {key: value for key, value in event["delta"].items() if key != "type"}
                    if "citation" in delta:
                        delta = {"citations": [delta["citation"]]}
                    _accumulate(blocks[event["index"]], delta)
                case "message_delta":
                    # The later counts supersede the first ones, but may leave some out.
                    counts = {key: n for key, n in (event.get("usage") or {}).items() if n is not None}
                    message |= {**event["delta"], "usage": message["usage"] | counts}
        for block in blocks.values():
            with suppress(ValueError):  # The reply may have been cut off inside a call.
                block["input"] = json.loads(block.pop("partial_json", ""))
        return {**message, "content": list(blocks.values())} if message.get("stop_reason") else None

    def is_preamble(self, event: Json) -> bool:
        return event.get("type") in (None, "message_start", "ping")

    def is_ending(self, event: Json) -> bool:
        return event.get("type") in ("message_delta", "message_stop")

    def text(self, event: Json) -> str | None:
        part = event.get("content_block") or event.get("delta") or {}
        return part.get("text", "") if part.get("type") in ("text", "text_delta") else None

    def show(self, event: Json) -> Json | None:
        if event.get("type") == "message_start":
            return self._first_start(event)
        if "index" not in event:
            return event
        if block := event.get("content_block"):
            is_hidden = block["type"] == "tool_use" and block["name"] in self._hidden_tools
            self._open(event["index"], is_hidden=is_hidden)
        index = self._indexes.get(event["index"])
        if index is None:
            return None
        shown = {**event, "index": index}
        if "delta" in event and (text := self.text(event)):
            shown["delta"] = {**event["delta"], "text": self._separated(text)}
        return event if shown == event else shown

    def with_ending(self, event: Json, response: Json) -> Json:
        if event.get("type") != "message_delta":
            return event
        delta = {**event["delta"], "stop_reason": response["stop_reason"]}
        return {**event, "delta": delta, "usage": response["usage"]}


class ResponsesStream(StreamFormat):
    _STARTS = ("response.created", "response.queued", "response.in_progress")

    def __init__(self, hidden_tools: Collection[str]) -> None:
        super().__init__(hidden_tools)
        self._starts: set[str] = set()
        self._sequence_number: int | None = None

    def assemble(self, events: Sequence[Json]) -> Json | None:
        response = next((event["response"] for event in events if self.is_ending(event)), None)
        if response is None:
            return None
        # Some servers leave the output out of the last event.
        items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
        return {**response, "output": response.get("output") or items}

    def is_preamble(self, event: Json) -> bool:
        return event.get("type") in (None, "keepalive", *self._STARTS)

    def is_ending(self, event: Json) -> bool:
        return event.get("type") in ("response.completed", "response.incomplete")

    def text(self, event: Json) -> str | None:
        if event.get("type") == "response.output_text.delta":
            return str(event["delta"])
        return "" if (event.get("item") or {}).get("type") == "message" else None

    def show(self, event: Json) -> Json | None:
        if event.get("type") in self._STARTS:
            if event["type"] in self._starts:
                return None
            self._starts.add(event["type"])
        shown = dict(event)
        if (index := event.get("output_index")) is not None:
            if index not in self._indexes:
                item = event.get("item") or {}
                is_function = item.get("type") == "function_call" and not item.get("namespace")
                self._open(index, is_hidden=is_function and item.get("name") in self._hidden_tools)
            if self._indexes[index] is None:
                return None
            shown["output_index"] = self._indexes[index]
        if (number := event.get("sequence_number")) is not None:
            self._sequence_number = number if self._sequence_number is None else self._sequence_number + 1
            shown["sequence_number"] = self._sequence_number
        return event if shown == event else shown

    def with_ending(self, event: Json, response: Json) -> Json:
        return {**event, "response": response} if self.is_ending(event) else event


STREAM_FORMATS: dict[str, type[StreamFormat]] = {
    "chat": ChatStream,
    "messages": MessagesStream,
    "responses": ResponsesStream,
}


def _choice(event: Json) -> Json:
    choices: list[Json] = event.get("choices") or [{}]
    return choices[0]


def _call_key(fragment: Json) -> Any:
    """Servers that send each call in one piece may give it no index."""
    return fragment.get("id") if fragment.get("index") is None else fragment["index"]


def _accumulate(whole: Json, delta: Json) -> None:
    """Add a delta to what has arrived so far: strings grow, and list items are matched by their `index`."""
    for key, value in delta.items():
        if isinstance(value, dict):
            whole[key] = dict(whole.get(key) or {})
            _accumulate(whole[key], value)
        elif isinstance(value, list):
            whole[key] = list(whole.get(key) or ())
            for item in value:
                _accumulate_item(whole[key], item)
        elif isinstance(value, str) and key not in _WHOLE_STRINGS:
            whole[key] = (whole.get(key) or "") + value
        elif value is not None and not whole.get(key):
            whole[key] = value


def _accumulate_item(items: list[Any], item: Any) -> None:
    if not isinstance(item, dict) or item.get("index") is None:
        items.append(item)
        return
    earlier = next((other for other in items if other.get("index") == item["index"]), None)
    if earlier is None:
        earlier = {}
        items.append(earlier)
    _accumulate(earlier, item)
