"""OpenAI's Responses. Its history is a list of items, of which messages are only one type."""

from collections.abc import Iterator, Sequence

from dost_plugin.core.conversation import Json, LateTools, Part, Schema
from dost_plugin.core.toolbox import own_name
from dost_plugin.providers import families
from dost_plugin.providers.formats.base import Format, Role, function_schema, provider_schema
from dost_plugin.providers.formats.content import (
    WirePart,
    content_parts,
    dump,
    is_from_script,
    is_text,
    opaque_part,
    result_parts,
    text_of,
)

_ARGUMENT_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
_RESULT_TYPES = ("function_call_output", "custom_tool_call_output")
# These items change what the model can read or call for the rest of the conversation.
_STATE_TYPES = ("additional_tools", "tool_search_output", "compaction", "item_reference", "mcp_list_tools")
# The provider's own tools. DOST does not read their items, but knows that a fold may take them.
_BUILT_IN_CALLS = (
    "apply_patch_call",
    "clock_call",
    "code_interpreter_call",
    "computer_call",
    "file_search_call",
    "image_generation_call",
    "local_shell_call",
    "mcp_call",
    "multi_agent_call",
    "program",
    "shell_call",
    "tool_search_call",
    "video_metadata_call",
    "video_read_call",
    "web_search_call",
)
_FOLDABLE_TYPES = {
    *_BUILT_IN_CALLS,
    *(f"{call}_output" for call in _BUILT_IN_CALLS),
    "reasoning",
    "reasoning_deadline",
    "current_time_reminder",
    "mcp_approval_request",
    "mcp_approval_response",
}
_ROLES: dict[object, Role] = {"assistant": "reply", "user": "user", "system": "system", "developer": "system"}
_ROLES_BY_TYPE: dict[str, Role] = {"configuration_update": "system", "program_output": "reply"}


class Responses(Format):
    history_field = "input"
    text_type = "input_text"
    server_side_fields = ("previous_response_id", "conversation")

    def messages(self, body: Json) -> list[Json] | None:
        if isinstance(body.get("input"), str):
            body = {**body, "input": [self.user_message(body["input"])]}
        return super().messages(body)

    def role(self, message: Json) -> Role:
        if message.get("role") in _ROLES:
            return _ROLES[message["role"]]
        item_type = _item_type(message)
        if item_type in _ROLES_BY_TYPE:
            return _ROLES_BY_TYPE[item_type]
        # Reasoning counts as a reply, which keeps it in one step with the item that must follow it.
        return "result" if item_type.endswith(("_output", "_response")) else "reply"

    def message_parts(self, message: Json, position: int) -> Iterator[WirePart]:
        item_type = _item_type(message)
        content_path = (position, "content")
        if item_type in _ARGUMENT_FIELDS:
            yield _call_part(message, position)
        elif item_type in _RESULT_TYPES:
            yield from result_parts(message.get("output"), (position, "output"), message.get("call_id"))
        elif item_type == "configuration_update":  # like a system message, it outlasts a fold of its step
            settings = {name: value for name, value in message.items() if name != "id"}
            yield WirePart("system", dump(settings), (position,))
        elif item_type == "agent_message" and _is_plain_text(message):
            author = str(message.get("author") or "")
            yield WirePart("report", text_of(message.get("content")), content_path, tool=author)
        elif _is_claudes_thinking(message):
            return  # the step counts it as thinking
        elif item_type != "message":
            yield opaque_part(message, (position,), unknown=item_type not in _FOLDABLE_TYPES)
        elif (role := self.role(message)) == "system":
            yield WirePart("system", text_of(message.get("content")), content_path)
        else:
            yield from content_parts(role, message.get("content"), content_path)

    def signed_thinking(self, message: Json) -> list[Json]:
        if not _is_claudes_thinking(message):
            return []
        blocks = message.get("content") or message.get("summary") or ()
        return [{"thinking": "\n".join(str(block.get("text")) for block in blocks)}]

    def must_stay(self, message: Json) -> bool:
        return _item_type(message) in _STATE_TYPES or _is_task(message)

    def server_calls(self, message: Json) -> Iterator[tuple[str, bool]]:
        item_type = _item_type(message)
        if item_type in ("program", "program_output"):
            yield str(message.get("call_id")), item_type == "program"

    def is_compaction(self, message: Json) -> bool:
        return _item_type(message) == "compaction"

    def system_texts(self, body: Json, preamble: Sequence[Json]) -> list[str]:
        return [text_of(body.get("instructions")), *super().system_texts(body, preamble)]

    def declared_tools(self, body: Json, preamble: Sequence[Json]) -> list[Json]:
        """Codex declares its tools in an item, which counts here as one tool that cannot be hidden.

        If DOST's MCP server connected late, its tools are in another such item in mid-history.
        """
        tools = [*self.listed_tools(body), *(item for item in preamble if "tools" in item)]
        for item in (self.messages(body) or [])[len(preamble) :]:
            if "tools" in item and any(own_name(name) != name for name in _member_names(item)):
                tools.append(item)
        return tools

    def read_tool(self, tool: Json) -> Schema:
        if tool.get("type") == "function":
            return function_schema(tool, tool.get("parameters"), deferred=bool(tool.get("defer_loading")))
        return provider_schema(tool, tuple(_member_names(tool)))

    def late_tools(self, body: Json) -> LateTools:
        return "anywhere" if families.takes_additional_tools(str(body.get("model"))) else ""

    def drop_thinking(self, messages: list[Json]) -> None:
        messages[:] = [item for item in messages if not _is_claudes_thinking(item)]

    def load_tools(self, messages: list[Json], search_result: Part | None, tools: list[Json]) -> None:
        messages.append({"type": "additional_tools", "role": "developer", "tools": tools})

    def write_tool(self, schema: Schema) -> Json:
        function = {"name": schema.name, "description": schema.description, "parameters": schema.parameters}
        # Left out, `strict` would default to true and make every parameter required.
        return {"type": "function", **function, "strict": False}


def _item_type(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _call_part(item: Json, position: int) -> WirePart:
    field = _ARGUMENT_FIELDS[_item_type(item)]
    name = ".".join(str(item[key]) for key in ("namespace", "name") if item.get(key))
    return WirePart(
        "call",
        dump(item.get(field) or ""),
        (position, field),
        call_id=str(item.get("call_id") or ""),
        tool=name.removeprefix("functions."),
        from_script=is_from_script(item),
    )


def _is_claudes_thinking(item: Json) -> bool:
    """OpenAI's Agents SDK keeps other makers' thinking in reasoning items, and notes the model there."""
    source = item.get("provider_data")
    return (
        isinstance(source, dict) and item.get("type") == "reasoning" and "claude" in str(source.get("model"))
    )


def _is_plain_text(agent_message: Json) -> bool:
    content = agent_message.get("content")
    return not isinstance(content, list) or all(map(is_text, content))


def _is_task(item: Json) -> bool:
    """Whether this is a message from the agent above, or an encrypted one that may be.

    Agents are named by path, so `/root/tests` works for `/root`. It has no other record of its task.
    """
    if _item_type(item) != "agent_message":
        return False
    if str(item.get("recipient")).startswith(f"{item.get('author')}/"):
        return True
    return not _is_plain_text(item) or text_of(item.get("content")).startswith("Message Type: NEW_TASK")


def _member_names(group: Json) -> Iterator[str]:
    """Yield the full name of each tool in a namespace, at any depth."""
    for tool in group.get("tools") or ():
        yield ".".join(str(holder["name"]) for holder in (group, tool) if holder.get("name"))
        yield from _member_names(tool)
