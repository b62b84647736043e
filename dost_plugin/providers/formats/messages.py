"""Anthropic's Messages."""

from collections.abc import Iterator, Sequence

from dost_plugin.core.conversation import Json, Kind, LateTools, Part, Schema
from dost_plugin.providers import families
from dost_plugin.providers.formats.base import Format, Role, function_schema, provider_schema
from dost_plugin.providers.formats.cache_markers import (
    add_spare_markers,
    last_marker,
    marked_lifetime,
    without_marker,
)
from dost_plugin.providers.formats.content import (
    THINKING_TYPES,
    WirePart,
    block_part,
    content_parts,
    dump,
    is_from_script,
    is_text,
    locate,
    result_parts,
    text_of,
)

# These blocks change what the model can read or call for the rest of the conversation.
_STATE_TYPES = ("compaction", "tool_addition", "tool_removal", "tool_reference", "tool_search_tool_result")
_SERVER_CALL_TYPES = ("server_tool_use", "mcp_tool_use")
# Claude Code sends this as a system block. It changes on every request, and is no part of the prompt.
_BILLING_HEADER = "x-anthropic-billing-header:"


class Messages(Format):
    server_side_fields = ("thread",)

    def role(self, message: Json) -> Role:
        if message.get("role") == "user":
            return "result" if _blocks_of_type(message, "tool_result") else "user"
        return "reply" if message.get("role") == "assistant" else "system"

    def message_parts(self, message: Json, position: int) -> Iterator[WirePart]:
        role = self.role(message)
        if role == "system":
            yield _system_part(message, position)
            return
        kind: Kind = "reply" if role == "reply" else "user"
        content = message.get("content")
        if not isinstance(content, list):
            yield from content_parts(kind, content, (position, "content"))
            return
        for number, block in enumerate(content):
            path = (position, "content", number)
            if block.get("type") == "tool_use":
                yield WirePart(
                    "call",
                    dump(block.get("input") or {}),
                    (*path, "input"),
                    call_id=str(block.get("id") or ""),
                    tool=str(block.get("name")),
                    from_script=is_from_script(block),
                )
            elif block.get("type") == "tool_result":
                failed = block.get("is_error") is True
                call_id = block.get("tool_use_id")
                yield from result_parts(block.get("content"), (*path, "content"), call_id, failed)
            elif block.get("type") not in THINKING_TYPES:
                yield block_part(kind, block, path)

    def signed_thinking(self, message: Json) -> list[Json]:
        return _blocks_of_type(message, *THINKING_TYPES)

    def must_stay(self, message: Json) -> bool:
        return bool(_state_blocks(message))

    def referenced_tools(self, message: Json) -> list[str]:
        return list(_referenced_names(_state_blocks(message)))

    def tool_changes(self, message: Json) -> Iterator[tuple[Json, bool]]:
        for block in _blocks_of_type(message, *_STATE_TYPES, "tool_result"):
            # A compaction block lists the changes in the messages that it stands for.
            for change in block.get("tool_changes") or [block]:
                is_added = change.get("type") != "tool_removal"
                if definition := (change.get("tool") or {}).get("definition"):
                    yield definition, is_added
                else:
                    for name in _referenced_names(change):
                        yield {"name": name}, is_added

    def server_calls(self, message: Json) -> Iterator[tuple[str, bool]]:
        if message.get("role") != "assistant":
            return
        for block in _as_blocks(message.get("content")):
            if block.get("type") in _SERVER_CALL_TYPES:
                yield str(block.get("id")), True
            elif "tool_use_id" in block:
                yield str(block["tool_use_id"]), False

    def is_compaction(self, message: Json) -> bool:
        return bool(_blocks_of_type(message, "compaction"))

    def system_texts(self, body: Json, preamble: Sequence[Json]) -> list[str]:
        texts = [text_of([block]) for block in _as_blocks(body.get("system"))]
        texts = [text for text in texts if not text.startswith(_BILLING_HEADER)]
        return texts + super().system_texts(body, preamble)

    def read_tool(self, tool: Json) -> Schema:
        if "input_schema" not in tool:
            return provider_schema(tool)
        return function_schema(tool, tool["input_schema"], deferred=bool(tool.get("defer_loading")))

    def late_tools(self, body: Json) -> LateTools:
        is_for_cloud = "anthropic_version" in body  # only Bedrock and Vertex have this in the body
        return "search" if families.takes_tool_references(str(body.get("model"))) and not is_for_cloud else ""

    def cache_lifetime(self, body: Json) -> float:
        return marked_lifetime(body)

    def lacks_cache_markers(self, body: Json) -> bool:
        return "claude" in str(body.get("model")) and last_marker(body) is None

    def append_to_result(self, messages: list[Json], result: Part, text: str) -> None:
        message = messages[int(result.path[0])]
        if _state_blocks(message):  # a result of tool references can hold nothing else
            self.append_to_message(message, text.strip())
        else:
            super().append_to_result(messages, result, text)

    def calls_and_results(self, messages: list[Json]) -> list[Json]:
        messages = super().calls_and_results(messages)
        for message in messages:
            if self.role(message) == "result":
                message["content"] = _blocks_of_type(message, "tool_result")
        return messages

    def drop_thinking(self, messages: list[Json]) -> None:
        for message in list(filter(self.signed_thinking, messages)):
            message["content"] = [
                block for block in message["content"] if block["type"] not in THINKING_TYPES
            ]
            if not message["content"]:
                messages.remove(message)

    def append_system_messages(self, messages: list[Json], system: list[Json]) -> None:
        """A system message must follow the user's and precede the model's, so these merge into one."""
        own = [messages.pop()] if self.role(messages[-1]) == "system" else []
        content = [block for message in own for block in _lasting_blocks(message)]
        content += (without_marker(block) for message in system for block in _lasting_blocks(message))
        merged: Json = {}
        config: Json = {}
        for message in (*own, *system):
            merged |= message
            config |= message.get("output_config") or {}
        merged |= {"content": content, "output_config": config, "clear_at": None}
        if content or config:
            messages.append({name: value for name, value in merged.items() if value})

    def load_tools(self, messages: list[Json], search_result: Part | None, tools: list[Json]) -> None:
        """A result of tool references can hold nothing else, so its text moves behind the last result."""
        assert search_result
        result, _ = locate(messages, search_result.path)
        text_blocks = _as_blocks(result.get("content"))
        result["content"] = [{"type": "tool_reference", "tool_name": tool["name"]} for tool in tools]
        last = next(message for message in reversed(messages) if self.role(message) == "result")
        end = len(_blocks_of_type(last, "tool_result"))
        last["content"][end:end] = text_blocks

    def append_to_system_prompt(self, body: Json, preamble: list[Json], text: str) -> None:
        # A block of its own leaves the host's prompt cached.
        body["system"] = [*_as_blocks(body.get("system")), {"type": "text", "text": text}]

    def write_tool(self, schema: Schema) -> Json:
        return {"name": schema.name, "description": schema.description, "input_schema": schema.parameters}

    def finish(self, view: Json, original: Json, stable_steps: Sequence[list[Json]]) -> None:
        super().finish(view, original, stable_steps)
        add_spare_markers(view, original, stable_steps)


def _system_part(message: Json, position: int) -> WirePart:
    text = text_of(message.get("content"))
    if config := message.get("output_config"):
        # The setting counts as text, or a fold would take this message for a repeat of another.
        text = "\n".join(filter(None, (text, dump({"output_config": config}))))
    kind: Kind = "reminder" if _is_temporary(message) and not config else "system"
    return WirePart(kind, text, (position, "content"))


def _as_blocks(content: object) -> list[Json]:
    """Return content as a list of blocks, without the empty text that Anthropic refuses."""
    if isinstance(content, list):
        return [block for block in content if not is_text(block) or block["text"].strip()]
    return [{"type": "text", "text": content}] if isinstance(content, str) and content.strip() else []


def _blocks_of_type(holder: Json, *types: str) -> list[Json]:
    content = holder.get("content")
    if not isinstance(content, list):
        return []
    return [block for block in content if isinstance(block, dict) and block.get("type") in types]


def _state_blocks(message: Json) -> list[Json]:
    blocks = _blocks_of_type(message, *_STATE_TYPES)
    for result in _blocks_of_type(message, "tool_result"):
        blocks += _blocks_of_type(result, *_STATE_TYPES)
    return blocks


def _is_temporary(system_message: Json) -> bool:
    return system_message.get("clear_at") not in (None, "never")


def _lasting_blocks(system_message: Json) -> list[Json]:
    """Return the blocks that still apply once the user has written again."""
    return [] if _is_temporary(system_message) else _as_blocks(system_message.get("content"))


def _referenced_names(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if value.get("type") == "tool_reference":
            yield str(value.get("tool_name") or value.get("name"))
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _referenced_names(item)
