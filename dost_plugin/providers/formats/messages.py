"""Anthropic's Messages."""

from collections.abc import Iterator, Sequence
from typing import Any

from dost_plugin.core.conversation import Json, LateTools, Part, Schema
from dost_plugin.providers import families
from dost_plugin.providers.formats.base import Format, Role, function_schema, provider_schema
from dost_plugin.providers.formats.content import (
    THINKING,
    Piece,
    block_piece,
    content_pieces,
    dump,
    is_text,
    locate,
    result_pieces,
    text_of,
    with_block,
)
from dost_plugin.providers.formats.markers import last_marker, mark, marked_lifetime, unmarked

_STATE = ("compaction", "tool_addition", "tool_removal", "tool_reference", "tool_search_tool_result")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_BILLING_HEADER = "x-anthropic-billing-header:"  # changes on every request, and is not part of the prompt


class Messages(Format):
    server_side_fields = ("thread",)

    def role(self, message: Json) -> Role:
        if message.get("role") == "user":
            return "result" if _of_type(message, "tool_result") else "user"
        return "reply" if message.get("role") == "assistant" else "system"

    def pieces(self, message: Json, number: int) -> Iterator[Piece]:
        content, role = message.get("content"), self.role(message)
        if role == "system":
            # A setting counts as text, or a fold would take this message for a repeat of another.
            setting = (
                dump({"output_config": message["output_config"]}) if message.get("output_config") else ""
            )
            text = "\n".join(filter(None, (text_of(content), setting)))
            yield Piece(
                "reminder" if _is_fleeting(message) and not setting else "system", text, (number, "content")
            )
            return
        speaker: Any = "reply" if role == "reply" else "user"
        if not isinstance(content, list):
            yield from content_pieces(speaker, content, (number, "content"))
            return
        for position, block in enumerate(content):
            path = (number, "content", position)
            match block.get("type"):
                case "tool_use":
                    call_id, name = str(block.get("id") or ""), str(block.get("name"))
                    arguments = dump(block.get("input") or {})
                    yield Piece(
                        "call", arguments, (*path, "input"), call_id, name, caller=block.get("caller")
                    )
                case "tool_result":
                    call_id, failed = block.get("tool_use_id"), block.get("is_error") is True
                    yield from result_pieces(block.get("content"), (*path, "content"), call_id, failed)
                case kind if kind not in THINKING:
                    yield block_piece(speaker, block, path)

    def signed_thinking(self, message: Json) -> list[Json]:
        return _of_type(message, *THINKING)

    def loaded_tools(self, message: Json) -> list[str] | None:
        inner = (block for result in _of_type(message, "tool_result") for block in _of_type(result, *_STATE))
        blocks = [*_of_type(message, *_STATE), *inner]
        return [name for block in blocks for name in _tool_names(block)] if blocks else None

    def tool_changes(self, message: Json) -> Iterator[tuple[Json, bool]]:
        for block in _of_type(message, *_STATE, "tool_result"):
            for change in block.get("tool_changes") or [block]:  # a compaction lists those that it covers
                definition = (change.get("tool") or {}).get("definition")
                tools = [definition] if definition else [{"name": name} for name in _tool_names(change)]
                yield from ((tool, change.get("type") != "tool_removal") for tool in tools)

    def server_calls(self, message: Json) -> Iterator[tuple[str, bool]]:
        for block in _blocks(message.get("content")) if message.get("role") == "assistant" else ():
            if block.get("type") in _SERVER_CALLS:
                yield str(block.get("id")), True
            elif "tool_use_id" in block:
                yield str(block["tool_use_id"]), False

    def compacts(self, message: Json) -> bool:
        return bool(_of_type(message, "compaction"))

    def system_texts(self, body: Json, preamble: Sequence[Json]) -> list[str]:
        texts = [text_of([block]) for block in _blocks(body.get("system"))]
        return [t for t in texts if not t.startswith(_BILLING_HEADER)] + super().system_texts(body, preamble)

    def schema(self, tool: Json) -> Schema:
        if "input_schema" not in tool:
            return provider_schema(tool)
        return function_schema(tool, tool["input_schema"], deferred=bool(tool.get("defer_loading")))

    def cache_lifetime(self, body: Json) -> float:
        return marked_lifetime(body)

    def lacks_markers(self, body: Json) -> bool:
        return "claude" in str(body.get("model")) and last_marker(body) is None

    def late_tools(self, body: Json) -> LateTools:
        in_a_cloud = "anthropic_version" in body
        return "search" if families.takes_tool_references(str(body.get("model"))) and not in_a_cloud else ""

    def extend(self, messages: list[Json], part: Part, text: str) -> None:
        message = messages[int(part.path[0])]
        if part.kind == "result" and self.loaded_tools(message) is not None:
            # A result of tool references can hold nothing else.
            message["content"] = with_block(message["content"], text.strip(), self.text_type)
        else:
            super().extend(messages, part, text)

    def calls_and_results(self, messages: list[Json]) -> list[Json]:
        messages = super().calls_and_results(messages)
        for message in messages:
            if self.role(message) == "result":
                message["content"] = _of_type(message, "tool_result")
        return messages

    def drop_thinking(self, messages: list[Json]) -> None:
        for message in [message for message in messages if self.signed_thinking(message)]:
            message["content"] = [block for block in message["content"] if block["type"] not in THINKING]
            if not message["content"]:
                messages.remove(message)

    def carry(self, messages: list[Json], system: list[Json]) -> None:
        """A system message must follow a user's and precede the model's, so there can be only one."""
        own = [messages.pop()] if self.role(messages[-1]) == "system" else []
        content = [block for message in own for block in _lasting_blocks(message)]
        content += (unmarked(block) for message in system for block in _lasting_blocks(message))
        fields = {name: value for message in (*own, *system) for name, value in message.items()}
        config = {
            k: v for message in (*own, *system) for k, v in (message.get("output_config") or {}).items()
        }
        fields |= {"content": content, "output_config": config, "clear_at": None}
        if content or config:
            messages.append({name: value for name, value in fields.items() if value})

    def extend_system(self, body: Json, preamble: list[Json], text: str) -> None:
        # A block of its own leaves the host's prompt cached.
        body["system"] = [*_blocks(body.get("system")), {"type": "text", "text": text}]

    def tool(self, schema: Schema) -> Json:
        return {"name": schema.name, "description": schema.description, "input_schema": schema.parameters}

    def load_tools(self, messages: list[Json], search: Part | None, tools: list[Json]) -> None:
        """A result of tool references can hold nothing else, so its text moves behind the last result."""
        assert search
        result, _ = locate(messages, search.path)
        said = _blocks(result.get("content"))
        result["content"] = [{"type": "tool_reference", "tool_name": tool["name"]} for tool in tools]
        last = next(message for message in reversed(messages) if self.role(message) == "result")
        end = len(_of_type(last, "tool_result"))
        last["content"][end:end] = said

    def finish(self, view: Json, original: Json, stable: Sequence[list[Json]]) -> None:
        super().finish(view, original, stable)
        mark(view, original, stable)


def _blocks(content: object) -> list[Json]:
    if isinstance(content, list):
        return [block for block in content if not is_text(block) or block["text"].strip()]
    return [{"type": "text", "text": content}] if isinstance(content, str) and content.strip() else []


def _is_fleeting(message: Json) -> bool:
    return message.get("clear_at") not in (None, "never")


def _lasting_blocks(message: Json) -> list[Json]:
    """Of a system message that a later user's message follows."""
    return [] if _is_fleeting(message) else _blocks(message.get("content"))


def _of_type(holder: Json, *types: str) -> list[Json]:
    content = holder.get("content")
    if not isinstance(content, list):
        return []
    return [block for block in content if isinstance(block, dict) and block.get("type") in types]


def _tool_names(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get("type") == "tool_reference":
            yield str(value.get("tool_name") or value.get("name"))
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _tool_names(item)
