"""OpenAI's Responses."""

from collections.abc import Iterator, Sequence

from dost_plugin.core.conversation import Json, LateTools, Part, Schema
from dost_plugin.core.toolbox import own_name
from dost_plugin.providers import families
from dost_plugin.providers.formats.base import Format, Role, function_schema, provider_schema
from dost_plugin.providers.formats.content import (
    Piece,
    content_pieces,
    dump,
    is_text,
    opaque_piece,
    result_pieces,
    text_of,
)

_CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
_RESULTS = ("function_call_output", "custom_tool_call_output")
_STATE = ("additional_tools", "tool_search_output", "compaction", "item_reference", "mcp_list_tools")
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
_STEP_ITEMS = {
    *_BUILT_IN_CALLS,
    *(f"{call}_output" for call in _BUILT_IN_CALLS),
    "reasoning",
    "reasoning_deadline",
    "current_time_reminder",
    "mcp_approval_request",
    "mcp_approval_response",
}
_ROLES: dict[object, Role] = {"assistant": "reply", "user": "user", "system": "system", "developer": "system"}
_ITEM_ROLES: dict[str, Role] = {"configuration_update": "system", "program_output": "reply"}


class Responses(Format):
    history_field = "input"
    text_type = "input_text"
    server_side_fields = ("previous_response_id", "conversation")

    def messages(self, body: Json) -> list[Json] | None:
        if isinstance(body.get("input"), str):
            body = {**body, "input": [{"role": "user", "content": body["input"]}]}
        return super().messages(body)

    def role(self, message: Json) -> Role:
        """Reasoning counts as a reply, which keeps it in one step with the item that follows it."""
        if message.get("role") in _ROLES:
            return _ROLES[message["role"]]
        kind = _type(message)
        return _ITEM_ROLES.get(kind) or ("result" if kind.endswith(("_output", "_response")) else "reply")

    def pieces(self, message: Json, number: int) -> Iterator[Piece]:
        kind, call_id = _type(message), str(message.get("call_id") or "")
        if kind in _CALLS:
            name = ".".join(str(message[field]) for field in ("namespace", "name") if message.get(field))
            arguments = dump(message.get(_CALLS[kind]) or "")
            path, name = (number, _CALLS[kind]), name.removeprefix("functions.")
            yield Piece("call", arguments, path, call_id, name, caller=message.get("caller"))
        elif kind in _RESULTS:
            yield from result_pieces(message.get("output"), (number, "output"), call_id)
        elif kind == "configuration_update":  # like a system message, it outlasts a fold of its step
            yield Piece("system", dump({k: v for k, v in message.items() if k != "id"}), (number,))
        elif kind == "agent_message" and _is_plain(message):
            text = text_of(message.get("content"))
            yield Piece("report", text, (number, "content"), tool=str(message.get("author") or ""))
        elif kind != "message":
            yield opaque_piece(message, (number,), unknown=kind not in _STEP_ITEMS)
        elif (role := self.role(message)) == "system":
            yield Piece("system", text_of(message.get("content")), (number, "content"))
        else:
            yield from content_pieces(role, message.get("content"), (number, "content"))

    def loaded_tools(self, message: Json) -> list[str] | None:
        return [] if _type(message) in _STATE or _is_task(message) else None

    def system_texts(self, body: Json, preamble: Sequence[Json]) -> list[str]:
        return [text_of(body.get("instructions")), *super().system_texts(body, preamble)]

    def declared_tools(self, body: Json, preamble: Sequence[Json]) -> list[Json]:
        """Codex declares its tools in an item, which counts here as one that cannot be hidden.

        Where DOST's MCP server connected late, its tools are in another such item in mid-history.
        """
        later = (m for m in (self.messages(body) or [])[len(preamble) :] if "tools" in m)
        dosts = (m for m in later if any(own_name(name) != name for name in _members(m)))
        return [*super().declared_tools(body, preamble), *(m for m in preamble if "tools" in m), *dosts]

    def schema(self, tool: Json) -> Schema:
        if tool.get("type") == "function":
            return function_schema(tool, tool.get("parameters"), deferred=bool(tool.get("defer_loading")))
        return provider_schema(tool, tuple(_members(tool)))

    def server_calls(self, message: Json) -> Iterator[tuple[str, bool]]:
        if _type(message) in ("program", "program_output"):
            yield str(message.get("call_id")), _type(message) == "program"

    def compacts(self, message: Json) -> bool:
        return _type(message) == "compaction"

    def late_tools(self, body: Json) -> LateTools:
        return "anywhere" if families.takes_additional_tools(str(body.get("model"))) else ""

    def tool(self, schema: Schema) -> Json:
        # Left out, `strict` would default to true here and make every parameter required.
        function = {"name": schema.name, "description": schema.description, "parameters": schema.parameters}
        return {"type": "function", **function, "strict": False}

    def load_tools(self, messages: list[Json], search: Part | None, tools: list[Json]) -> None:
        messages.append({"type": "additional_tools", "role": "developer", "tools": tools})


def _type(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _is_plain(agent_message: Json) -> bool:
    content = agent_message.get("content")
    return not isinstance(content, list) or all(map(is_text, content))


def _is_task(item: Json) -> bool:
    """Whether this is a message from the agent above, or an encrypted one that may be.

    Agents are named by path, so `/root/tests` works for `/root`. It has no other record of its task.
    """
    if _type(item) != "agent_message":
        return False
    if str(item.get("recipient")).startswith(f"{item.get('author')}/"):
        return True
    return not _is_plain(item) or text_of(item.get("content")).startswith("Message Type: NEW_TASK")


def _members(group: Json) -> Iterator[str]:
    for tool in group.get("tools") or ():
        yield ".".join(str(holder["name"]) for holder in (group, tool) if holder.get("name"))
        yield from _members(tool)
