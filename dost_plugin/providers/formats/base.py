"""What a format must say about its wire shape. `parsing.py` and `rendering.py` do the rest."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, ClassVar, Literal

from dost_plugin.core.conversation import Json, LateTools, Part, Schema
from dost_plugin.core.tokens import count
from dost_plugin.core.toolbox import schema_tokens
from dost_plugin.providers import families
from dost_plugin.providers.formats.content import (
    Piece,
    dump,
    extended,
    locate,
    text_of,
    with_block,
    with_text,
)

Role = Literal["reply", "result", "user", "system"]

_LIFETIMES = {
    "in_memory": 300,
    "24h": 1800,
    "30m": 1800,
    "1h": 3600,
    "12h": 12 * 3600,
}  # `24h` is an upper bound


class Format(ABC):
    history_field: ClassVar[str] = "messages"
    text_type: ClassVar[str] = "text"
    server_side_fields: ClassVar[tuple[str, ...]] = ()

    # Reading

    def messages(self, body: Json) -> list[Json] | None:
        """The request's messages, or None where the history is out of reach."""
        messages = body.get(self.history_field)
        if not isinstance(messages, list) or any(body.get(name) for name in self.server_side_fields):
            return None
        return messages

    @abstractmethod
    def role(self, message: Json) -> Role: ...

    @abstractmethod
    def pieces(self, message: Json, number: int) -> Iterator[Piece]: ...

    def signed_thinking(self, message: Json) -> list[Json]:
        return []

    def loaded_tools(self, message: Json) -> list[str] | None:
        """None for most messages; a list, perhaps empty, for one that the provider cannot do without."""
        return None

    def system_texts(self, body: Json, preamble: Sequence[Json]) -> list[str]:
        return [text_of(message.get("content")) for message in preamble]

    def declared_tools(self, body: Json, preamble: Sequence[Json]) -> list[Json]:
        return body.get("tools") or []

    @abstractmethod
    def schema(self, tool: Json) -> Schema: ...

    def tool_changes(self, message: Json) -> Iterator[tuple[Json, bool]]:
        """The tools that a message loads (True) or takes out, each as its definition or just its `name`."""
        return iter(())

    def server_calls(self, message: Json) -> Iterator[tuple[str, bool]]:
        """The ids of the provider's own scripts and tools that a message starts (True) or ends."""
        return iter(())

    def compacts(self, message: Json) -> bool:
        return False

    def cache_lifetime(self, body: Json) -> float:
        """In seconds; 0 where the request names none."""
        options = body.get("prompt_cache_options")
        ttl = options.get("ttl") if isinstance(options, dict) else None
        return _LIFETIMES.get(str(ttl or body.get("prompt_cache_retention")), 0)

    def lacks_markers(self, body: Json) -> bool:
        return False

    def late_tools(self, body: Json) -> LateTools:
        return ""

    def manual_thinking(self, body: Json) -> bool:
        thinking = body.get("thinking")
        return isinstance(thinking, dict) and thinking.get("type") == "enabled"

    def binds_thinking(self, body: Json) -> bool:
        return families.binds_thinking(str(body.get("model")))

    # Writing. Each method changes copies in place.

    def write(self, messages: list[Json], part: Part, text: str) -> None:
        node, key = locate(messages, part.path)
        if part.kind == "media":
            marker = {name: value for name, value in node[key].items() if name == "cache_control"}
            node[key] = {"type": self.text_type, "text": text, **marker}
        elif part.kind == "call" and isinstance(node.get(key), dict):
            node[key] = json.loads(text)
        elif part.kind == "call":  # a custom tool's input is plain text, in which `{}` would be a placeholder
            node[key] = "" if (key, text) == ("input", "{}") else text
        else:
            node[key] = with_text(node.get(key), text, self.text_type)

    def extend(self, messages: list[Json], part: Part, text: str) -> None:
        """Add text to a result, or to the end of the user's message that holds this part.

        In a user's message it gets a block of its own, because what the user typed must not change.
        """
        if part.kind == "result":
            node, key = locate(messages, part.path)
            node[key] = extended(node.get(key), text, self.text_type)
        else:
            node, key = locate(messages, part.path[:2])
            node[key] = with_block(node.get(key), text.strip(), self.text_type)

    def replace_result(self, messages: list[Json], part: Part, text: str) -> None:
        """Put text in the place of a whole result, with its images and files."""
        node, key = locate(messages, part.path)
        node[key] = text

    def calls_and_results(self, messages: list[Json]) -> list[Json]:
        """Return a step's messages without what the user or the host added after the results."""
        return [message for message in messages if self.role(message) in ("reply", "result")]

    def drop_thinking(self, messages: list[Json]) -> None:  # noqa: B027 - most formats have none
        pass

    def carry(self, messages: list[Json], system: list[Json]) -> None:
        """Ends a step with system messages from folded steps."""
        messages += system

    def extend_system(self, body: Json, preamble: list[Json], text: str) -> None:
        """Some chat templates allow one system message only, so the text joins the last one."""
        last = next((m for m in reversed(preamble) if "content" in m), None)
        if last is None:
            preamble.append({"role": "system", "content": text})
        else:
            last["content"] = extended(last["content"], f"\n{text}", self.text_type)

    @abstractmethod
    def tool(self, schema: Schema) -> Json: ...

    def load_tools(self, messages: list[Json], search: Part | None, tools: list[Json]) -> None:
        """Makes these tools callable from this step on. `search` is the result of a search for them."""
        raise NotImplementedError

    def finish(self, view: Json, original: Json, stable: Sequence[list[Json]]) -> None:
        """Last touches. `stable` are steps that the next rewrite will probably leave alone."""
        self.pause_thinking(view, original)

    def pause_thinking(self, view: Json, original: Json) -> None:
        """Manual thinking must open the current turn. Once that block is given up, it waits for the next."""
        if self.manual_thinking(view) and self._lacks_opener(view) and not self._lacks_opener(original):
            view["thinking"] = {"type": "disabled"}
            if edits := (view.get("context_management") or {}).get("edits"):
                edits = [edit for edit in edits if not edit["type"].startswith("clear_thinking")]
                view["context_management"] = {**view["context_management"], "edits": edits}

    def _lacks_opener(self, body: Json) -> bool:
        turn = takewhile(lambda message: self.role(message) != "user", reversed(body[self.history_field]))
        replies = [message for message in turn if self.role(message) == "reply"]
        return bool(replies) and not self.signed_thinking(replies[-1])


def function_schema(function: Json, parameters: Any, *, deferred: bool = False) -> Schema:
    name, description = str(function.get("name") or ""), str(function.get("description") or "")
    parameters = parameters if isinstance(parameters, dict) else {}
    tokens = schema_tokens(name, description, parameters)
    return Schema(name, description, parameters, tokens, "deferred" if deferred else "function")


def provider_schema(tool: Json, members: tuple[str, ...] = ()) -> Schema:
    name = str(tool.get("name") or tool.get("type") or "")
    kind: Literal["deferred", "provider"] = "deferred" if tool.get("defer_loading") else "provider"
    return Schema(name, "", {}, count(dump(tool)), kind, members)
