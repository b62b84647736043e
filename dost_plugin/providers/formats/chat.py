"""OpenAI's Chat Completions, and the many servers that copy it."""

from collections.abc import Iterator

from dost_plugin.core.conversation import Json, Schema
from dost_plugin.providers.formats.base import Format, Role, function_schema, provider_schema
from dost_plugin.providers.formats.content import (
    Piece,
    content_pieces,
    dump,
    opaque_piece,
    result_pieces,
    text_of,
)
from dost_plugin.providers.formats.markers import marked_lifetime

_ROLES: dict[object, Role] = {"assistant": "reply", "tool": "result", "function": "result", "user": "user"}


class ChatCompletions(Format):
    def role(self, message: Json) -> Role:
        return _ROLES.get(message.get("role"), "system")

    def pieces(self, message: Json, number: int) -> Iterator[Piece]:
        content, path = message.get("content"), (number, "content")
        match self.role(message):
            case "result":
                yield from result_pieces(content, path, message.get("tool_call_id"))
            case "user":
                yield from content_pieces("user", content, path)
            case "system":
                yield Piece("system", text_of(content), path)
            case "reply":
                if message.get("reasoning_content") and not message.get("thinking_blocks"):
                    yield opaque_piece(message["reasoning_content"], (number, "reasoning_content"))
                yield from content_pieces("reply", content, path)
                yield from _calls(message, number)

    def signed_thinking(self, message: Json) -> list[Json]:
        """Each gateway has its own place for Claude's thinking: LiteLLM's, OpenRouter's and Copilot's."""
        blocks = list(message.get("thinking_blocks") or ())
        blocks += ({"thinking": detail.get("text")} for detail in _claude_details(message))
        if message.get("reasoning_opaque"):
            blocks.append({"thinking": message.get("reasoning_text")})
        return blocks

    def schema(self, tool: Json) -> Schema:
        function = tool.get("function")
        if not isinstance(function, dict):
            return provider_schema(tool)
        deferred = bool(tool.get("defer_loading") or function.get("defer_loading"))
        return function_schema(function, function.get("parameters"), deferred=deferred)

    def cache_lifetime(self, body: Json) -> float:
        return marked_lifetime(body) or super().cache_lifetime(body)

    def drop_thinking(self, messages: list[Json]) -> None:
        for message in messages:
            message.pop("thinking_blocks", None)
            if message.pop("reasoning_opaque", None):
                message.pop("reasoning_text", None)
            if signed := _claude_details(message):
                others = [detail for detail in message.pop("reasoning_details") if detail not in signed]
                if others:
                    message["reasoning_details"] = others
                else:
                    message.pop("reasoning", None)  # the same text, which is refused without its signature

    def tool(self, schema: Schema) -> Json:
        function = {"name": schema.name, "description": schema.description, "parameters": schema.parameters}
        return {"type": "function", "function": function}


def _claude_details(message: Json) -> list[Json]:
    """Return Claude's entries of `reasoning_details`. Other makers keep theirs in the same list.

    An entry names its maker in `format`. Where it does not, Gemini's has the id of the call that it signs.
    """
    details = message.get("reasoning_details")
    if not isinstance(details, list):
        return []
    call_ids = [call.get("id") for call in message.get("tool_calls") or ()]
    found = []
    for detail in details:
        if not isinstance(detail, dict):
            continue
        maker = str(detail.get("format") or "unknown")
        is_signed = detail.get("signature") or detail.get("data")
        if maker.startswith("anthropic") or (
            maker == "unknown" and is_signed and detail.get("id") not in call_ids
        ):
            found.append(detail)
    return found


def _calls(message: Json, number: int) -> Iterator[Piece]:
    for position, call in enumerate(message.get("tool_calls") or ()):
        kind, field = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
        path = (number, "tool_calls", position, kind, field)
        if isinstance(inner := call.get(kind), dict):
            arguments, call_id = dump(inner.get(field) or ""), str(call.get("id") or "")
            yield Piece("call", arguments, path, call_id, str(inner.get("name")))
        else:
            yield opaque_piece(call, path[:3], unknown=True)
    if legacy := message.get("function_call"):
        arguments = dump(legacy.get("arguments") or "")
        yield Piece("call", arguments, (number, "function_call", "arguments"), "", str(legacy.get("name")))
