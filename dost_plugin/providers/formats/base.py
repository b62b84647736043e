"""The interface of a wire format.

A format says where things are in its request body, and how to change them. `parsing.py` and `rendering.py`
do the rest for all formats alike. The defaults here are what OpenAI's and Anthropic's formats share.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from dost_plugin.core.conversation import Json, LateTools, Part, Schema
from dost_plugin.core.tokens import count_tokens
from dost_plugin.core.toolbox import schema_tokens
from dost_plugin.providers import families
from dost_plugin.providers.formats.content import (
    WirePart,
    append_block,
    append_text,
    clone,
    dump,
    locate,
    replace_text,
    text_of,
)

Role = Literal["reply", "result", "user", "system"]

# OpenAI's `24h` is an upper bound. An unused entry typically lasts half an hour.
_CACHE_SECONDS = {"in_memory": 300, "24h": 1800, "30m": 1800, "1h": 3600, "12h": 12 * 3600}
_REPLY_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Format(ABC):
    history_field: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"
    server_side_fields: ClassVar[tuple[str, ...]] = ()
    """A request with one of these fields has part of its history on the server, where DOST cannot edit it."""
    tool_choice_fields: ClassVar[tuple[str, ...]] = ("tool_choice", "parallel_tool_calls")
    """The provider refuses these fields in a request that has no tools."""

    # Reading the history

    def messages(self, body: Json) -> list[Json] | None:
        """Return the request's messages, or None if its history is out of reach."""
        messages = body.get(self.history_field)
        if not isinstance(messages, list) or any(body.get(name) for name in self.server_side_fields):
            return None
        return messages

    @abstractmethod
    def role(self, message: Json) -> Role: ...

    @abstractmethod
    def message_parts(self, message: Json, position: int) -> Iterator[WirePart]:
        """Yield the parts of the message that stands at this position in its step."""

    def step_parts(self, messages: Sequence[Json]) -> list[WirePart]:
        parts: list[WirePart] = []
        for position, message in enumerate(messages):
            parts += self.message_parts(message, position)
        return parts

    def signed_thinking(self, message: Json) -> list[Json]:
        """Return the blocks of Claude's thinking, which a rewrite may make invalid."""
        return []

    def must_stay(self, message: Json) -> bool:
        """Whether the message holds state that later ones depend on, so that no fold may take it."""
        return False

    def referenced_tools(self, message: Json) -> list[str]:
        """Return the names of the tools that the message refers to, which must stay declared."""
        return []

    def tool_changes(self, message: Json) -> Iterator[tuple[Json, bool]]:
        """Yield each tool that the message adds (True) or removes, as its definition or just its `name`."""
        return iter(())

    def server_calls(self, message: Json) -> Iterator[tuple[str, bool]]:
        """Yield the id of each of the provider's own scripts and tools that starts (True) or ends here."""
        return iter(())

    def is_compaction(self, message: Json) -> bool:
        """Whether the message holds the provider's summary of all that came before it."""
        return False

    # Reading the rest of the request

    def system_texts(self, body: Json, preamble: Sequence[Json]) -> list[str]:
        return [text_of(message.get("content")) for message in preamble]

    def listed_tools(self, body: Json) -> list[Json]:
        """Return the tools in the body's own list, one entry a tool. DOST can change these."""
        return body.get("tools") or []

    def declared_tools(self, body: Json, preamble: Sequence[Json]) -> list[Json]:
        """Return `listed_tools`, followed by any that are declared elsewhere."""
        return self.listed_tools(body)

    @abstractmethod
    def read_tool(self, tool: Json) -> Schema: ...

    def chosen_tools(self, body: Json) -> list[str]:
        """Return the names of the tools from which the request makes the model choose."""
        return list(_names_in(body.get("tool_choice")))

    def can_add_tools(self, body: Json) -> bool:
        """Whether the provider would accept DOST's tools in this request."""
        return True

    def late_tools(self, body: Json) -> LateTools:
        return ""

    def max_reply_tokens(self, body: Json) -> int:
        return next((body[name] for name in _REPLY_LIMIT_FIELDS if isinstance(body.get(name), int)), 0)

    def cache_lifetime(self, body: Json) -> float:
        """Return the lifetime in seconds that the request asks for, or 0 if it names none."""
        options = body.get("prompt_cache_options")
        ttl = options.get("ttl") if isinstance(options, dict) else None
        return _CACHE_SECONDS.get(str(ttl or body.get("prompt_cache_retention")), 0)

    def lacks_cache_markers(self, body: Json) -> bool:
        """Whether the model caches only up to a marker, and the request has none."""
        return False

    def has_manual_thinking(self, body: Json) -> bool:
        """Whether thinking has a fixed budget. The model's current turn must then open with thinking."""
        thinking = body.get("thinking")
        return isinstance(thinking, dict) and thinking.get("type") == "enabled"

    def binds_thinking(self, body: Json) -> bool:
        return families.binds_thinking(str(body.get("model")))

    # Writing a step. These methods are handed a copy of its messages, and change that in place.

    def replace_part(self, messages: list[Json], part: Part, text: str) -> None:
        container, key = locate(messages, part.path)
        if part.kind == "media":
            block = {"type": self.text_type, "text": text}
            if "cache_control" in container[key]:
                block["cache_control"] = container[key]["cache_control"]
            container[key] = block
        elif part.kind != "call":
            container[key] = replace_text(container.get(key), text, self.text_type)
        elif isinstance(container.get(key), dict):
            container[key] = json.loads(text)
        elif key == "input" and text == "{}":
            container[key] = ""  # a custom tool's input is plain text, in which `{}` would be a placeholder
        else:
            container[key] = text

    def append_to_result(self, messages: list[Json], result: Part, text: str) -> None:
        container, key = locate(messages, result.path)
        container[key] = append_text(container.get(key), text, self.text_type)

    def append_to_message(self, message: Json, text: str) -> None:
        """Add text to a user's message. It gets a block of its own, so that what was typed stays as it is."""
        message["content"] = append_block(message.get("content"), text, self.text_type)

    def replace_result(self, messages: list[Json], result: Part, text: str) -> None:
        """Put text in the place of a whole result, with its images and files."""
        container, key = locate(messages, result.path)
        container[key] = text

    def calls_and_results(self, messages: list[Json]) -> list[Json]:
        """Return a step's messages without what the user or the host added after the results."""
        return [message for message in messages if self.role(message) in ("reply", "result")]

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def drop_thinking(self, messages: list[Json]) -> None:  # noqa: B027 - most formats have none
        """Remove what `signed_thinking` finds."""

    def prepare_kept_step(self, body: Json, messages: list[Json]) -> None:  # noqa: B027 - most need nothing
        """Adjust a step that is followed by folded ones, and so may now count as part of a later turn."""

    def append_system_messages(self, messages: list[Json], system: list[Json]) -> None:
        """End a step with the system messages of the folded steps after it."""
        messages += system

    def load_tools(self, messages: list[Json], search_result: Part | None, tools: list[Json]) -> None:
        """Make these tools callable from this step on. Only a format that has `late_tools` can."""
        raise NotImplementedError

    # Writing the rest of the request

    def append_to_system_prompt(self, body: Json, preamble: list[Json], text: str) -> None:
        # Some chat templates allow only one system message, so the text joins the last one.
        last = next((message for message in reversed(preamble) if "content" in message), None)
        if last is None:
            preamble.append({"role": "system", "content": text})
        else:
            last["content"] = append_text(last["content"], f"\n{text}", self.text_type)

    @abstractmethod
    def write_tool(self, schema: Schema) -> Json: ...

    def set_tools(self, view: Json, original: Json, tools: list[Json]) -> None:
        """Make these the `listed_tools` of the view."""
        if tools:
            view["tools"] = tools
        elif original.get("tools"):
            for name in ("tools", *self.tool_choice_fields):
                view.pop(name, None)
        elif "tools" in original:
            view["tools"] = clone(original["tools"])

    def finish(self, view: Json, original: Json, stable_steps: Sequence[list[Json]]) -> None:
        """Make the last changes to a view. The next rewrite will probably leave `stable_steps` alone."""
        self.pause_thinking(view, original)

    def pause_thinking(self, view: Json, original: Json) -> None:
        """Switch manual thinking off if the view has lost the thinking that opened the current turn.

        The provider would refuse the request otherwise. Thinking resumes with the user's next message.
        """
        if not self.has_manual_thinking(view):
            return
        if self._turn_lacks_thinking(view) and not self._turn_lacks_thinking(original):
            view["thinking"] = {"type": "disabled"}
            if edits := (view.get("context_management") or {}).get("edits"):
                edits = [edit for edit in edits if not edit["type"].startswith("clear_thinking")]
                view["context_management"] = {**view["context_management"], "edits": edits}

    def _turn_lacks_thinking(self, body: Json) -> bool:
        first_reply = None
        for message in reversed(body[self.history_field]):
            role = self.role(message)
            if role == "user":
                break
            if role == "reply":
                first_reply = message
        return first_reply is not None and not self.signed_thinking(first_reply)


def function_schema(function: Json, parameters: Any, *, deferred: bool = False) -> Schema:
    """Describe a tool that the host runs."""
    name = str(function.get("name") or "")
    description = str(function.get("description") or "")
    if not isinstance(parameters, dict):
        parameters = {}
    tokens = schema_tokens(name, description, parameters)
    return Schema(name, description, parameters, tokens, "deferred" if deferred else "function")


def provider_schema(tool: Json, members: tuple[str, ...] = (), name: str = "") -> Schema:
    """Describe a built-in tool or a namespace, which DOST sends as it came."""
    name = name or str(tool.get("name") or tool.get("type") or "")
    kind: Literal["deferred", "provider"] = "deferred" if tool.get("defer_loading") else "provider"
    return Schema(name, "", {}, count_tokens(dump(tool)), kind, members)


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("name"), str):
            yield value["name"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _names_in(item)
