"""OpenAI's Chat Completions, and the many servers that copy it."""

from collections.abc import Iterator

from dost_plugin.core.conversation import Json, Schema
from dost_plugin.providers.formats.base import Format, Role, function_schema, provider_schema
from dost_plugin.providers.formats.cache_markers import marked_lifetime
from dost_plugin.providers.formats.content import (
    WirePart,
    content_parts,
    dump,
    opaque_part,
    result_parts,
    text_of,
)

_ROLES: dict[object, Role] = {"assistant": "reply", "tool": "result", "function": "result", "user": "user"}


class ChatCompletions(Format):
    def role(self, message: Json) -> Role:
        return _ROLES.get(message.get("role"), "system")

    def message_parts(self, message: Json, position: int) -> Iterator[WirePart]:
        content = message.get("content")
        path = (position, "content")
        match self.role(message):
            case "result":
                failed = message.get("is_error") is True  # the adapters for Python frameworks set this
                yield from result_parts(content, path, message.get("tool_call_id"), failed)
            case "user":
                yield from content_parts("user", content, path)
            case "system":
                yield WirePart("system", text_of(content), path)
            case "reply":
                if message.get("reasoning_content") and not message.get("thinking_blocks"):
                    yield opaque_part(message["reasoning_content"], (position, "reasoning_content"))
                yield from content_parts("reply", content, path)
                yield from _call_parts(message, position)

    def signed_thinking(self, message: Json) -> list[Json]:
        """Each gateway has its own field for Claude's thinking: LiteLLM, OpenRouter and Copilot, in turn."""
        blocks = list(message.get("thinking_blocks") or ())
        blocks += ({"thinking": detail.get("text")} for detail in _claude_details(message))
        if message.get("reasoning_opaque"):
            blocks.append({"thinking": message.get("reasoning_text")})
        return blocks

    def read_tool(self, tool: Json) -> Schema:
        function = tool.get("function")
        if not isinstance(function, dict):
            return provider_schema(tool)
        deferred = bool(tool.get("defer_loading") or function.get("defer_loading"))
        return function_schema(function, function.get("parameters"), deferred=deferred)

    def can_add_tools(self, body: Json) -> bool:
        return "functions" not in body  # the older field cannot be used together with `tools`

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
                    message.pop("reasoning", None)  # the same text, which is no use without its signature

    def write_tool(self, schema: Schema) -> Json:
        function = {"name": schema.name, "description": schema.description, "parameters": schema.parameters}
        return {"type": "function", "function": function}


def _call_parts(message: Json, position: int) -> Iterator[WirePart]:
    for number, call in enumerate(message.get("tool_calls") or ()):
        kind = "custom" if call.get("type") == "custom" else "function"
        field = "input" if kind == "custom" else "arguments"
        path = (position, "tool_calls", number)
        if isinstance(function := call.get(kind), dict):
            arguments = dump(function.get(field) or "")
            call_id = str(call.get("id") or "")
            yield WirePart("call", arguments, (*path, kind, field), call_id, str(function.get("name")))
        else:
            yield opaque_part(call, path, unknown=True)
    if legacy := message.get("function_call"):
        arguments = dump(legacy.get("arguments") or "")
        yield WirePart(
            "call", arguments, (position, "function_call", "arguments"), "", str(legacy.get("name"))
        )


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
        signs_no_call = (detail.get("signature") or detail.get("data")) and detail.get("id") not in call_ids
        if maker.startswith("anthropic") or (maker == "unknown" and signs_no_call):
            found.append(detail)
    return found
