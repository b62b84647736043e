"""Google's `generateContent`, on the Gemini API and on Vertex AI.

A message is `{"role", "parts"}`, and a part is told by the field that it has, such as `text` or
`functionCall`. Google accepts every field name in camelCase and in snake_case. On the wire the model's name
is in the path, so the caller adds it to the body as `model`.

Gemini signs its replies. A `thoughtSignature` must come back on the part that it came with, and from
Gemini 3 on, each step of the current turn must have one on its first call. Google documents no tie between a
signature and the messages before it, so a fold keeps the signatures of all the steps that stay.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from dost_plugin.core.conversation import Json, Part, Schema
from dost_plugin.providers import families
from dost_plugin.providers.formats.base import Format, Role, function_schema, provider_schema
from dost_plugin.providers.formats.content import (
    JsonPath,
    WirePart,
    clone,
    dump,
    locate,
    media_part,
    opaque_part,
    text_part,
)

SKIP_SIGNATURE = "skip_thought_signature_validator"
"""Google's placeholder, for a call that the model did not make in just this form."""

_NOTE_FIELD = "dost"
"""DOST's text goes in this field of a result that is structured, and so has no text to append it to."""

# DOST does not read parts with these fields, but knows that they matter no longer than their step.
_FOLDABLE_FIELDS = ("thought", "executableCode", "codeExecutionResult", "toolCall", "toolResponse")


class GenerateContent(Format):
    history_field = "contents"
    # A cache holds the start of the conversation, and its request may declare no tools or system prompt.
    server_side_fields = ("cachedContent", "cached_content")
    tool_choice_fields = ("toolConfig", "tool_config")

    def messages(self, body: Json) -> list[Json] | None:
        messages = super().messages(body) or []
        # Google also takes shorthands, such as one part in place of a list. A conversation never has them.
        if all(isinstance(message, dict) and isinstance(message.get("parts"), list) for message in messages):
            return messages
        return None

    def role(self, message: Json) -> Role:
        if message.get("role") == "model":
            return "reply"
        return "result" if any(map(_is_result, message["parts"])) else "user"

    def message_parts(self, message: Json, position: int) -> Iterator[WirePart]:
        is_reply = message.get("role") == "model"
        for number, part in enumerate(message["parts"]):
            path: JsonPath = (position, "parts", number)
            if isinstance(call := get_field(part, "functionCall"), dict):
                path = (*path, field_name(part, "functionCall"), "args")
                arguments = dump(call.get("args") or {})
                yield WirePart("call", arguments, path, str(call.get("id") or ""), str(call.get("name")))
            elif _is_result(part):
                name = field_name(part, "functionResponse")
                yield from _result_parts(part[name], (*path, name))
            elif isinstance(get_field(part, "text"), str) and not part.get("thought"):
                yield text_part("reply" if is_reply else "user", part["text"], (*path, "text"))
            else:
                yield _other_part(part, path)

    def step_parts(self, messages: Sequence[Json]) -> list[WirePart]:
        parts = _pair_by_name(super().step_parts(messages))
        replies = (message for message in messages if message.get("role") == "model")
        if any(get_field(part, "thoughtSignature") for reply in replies for part in reply["parts"]):
            return [replace(part, signed=part.kind in ("reply", "call")) for part in parts]
        return parts

    def system_texts(self, body: Json, preamble: Sequence[Json]) -> list[str]:
        return [str(get_field(part, "text") or "") for part in _system_parts(body)]

    def listed_tools(self, body: Json) -> list[Json]:
        """Functions come in groups. Return each function's declaration, and each built-in tool."""
        tools: list[Json] = []
        for group in _as_list(body.get("tools")):
            tools += _as_list(get_field(group, "functionDeclarations"))
            if built_in := _built_in_tools(group):
                tools.append(built_in)
        return tools

    def read_tool(self, tool: Json) -> Schema:
        if "name" not in tool:
            return provider_schema(tool, name=next(iter(tool), ""))
        return function_schema(tool, get_field(tool, "parametersJsonSchema") or tool.get("parameters"))

    def chosen_tools(self, body: Json) -> list[str]:
        calling = get_field(get_field(body, "toolConfig"), "functionCallingConfig")
        return [str(name) for name in get_field(calling, "allowedFunctionNames") or ()]

    def can_add_tools(self, body: Json) -> bool:
        """Not every model takes functions beside built-in tools or a response schema, and some take none."""
        if tools := self.listed_tools(body):
            return any("name" in tool for tool in tools)
        mime_type = get_field(get_field(body, "generationConfig"), "responseMimeType")
        is_for_sdk = "config" in body  # the SDK's own arguments, which have no place for `tools` beside it
        is_plain = mime_type in (None, "text/plain") and not is_for_sdk
        return is_plain and families.calls_functions(str(body.get("model")))

    def max_reply_tokens(self, body: Json) -> int:
        limit = get_field(get_field(body, "generationConfig"), "maxOutputTokens")
        return limit if isinstance(limit, int) else 0

    def binds_thinking(self, body: Json) -> bool:
        return False

    def replace_part(self, messages: list[Json], part: Part, text: str) -> None:
        container, key = locate(messages, part.path)
        wire_part, _ = locate(messages, (*part.path[:3], ""))
        if part.kind == "result":
            _replace_response(container, key, text)
        elif part.kind == "media" and _is_result(wire_part):
            _replace_result_media(get_field(wire_part, "functionResponse"), key, text)
        elif part.kind == "media":
            container[key] = {"text": text}
        elif part.kind == "call":
            container[key] = json.loads(text)
            if get_field(wire_part, "thoughtSignature"):
                wire_part[field_name(wire_part, "thoughtSignature")] = SKIP_SIGNATURE
        else:
            container[key] = text
            wire_part.pop(field_name(wire_part, "thoughtSignature"), None)  # only calls must have one

    def append_to_result(self, messages: list[Json], result: Part, text: str) -> None:
        container, key = locate(messages, result.path)
        if key == "response":
            _append_note(container, text)
        else:
            container[key] = f"{container[key]}\n{text}" if container[key] else text

    def append_to_message(self, message: Json, text: str) -> None:
        message["parts"].append({"text": text})

    def replace_result(self, messages: list[Json], result: Part, text: str) -> None:
        function_response, _ = locate(messages, (*result.path[:4], ""))
        function_response["response"] = {"output": text}
        function_response.pop("parts", None)

    def calls_and_results(self, messages: list[Json]) -> list[Json]:
        messages = super().calls_and_results(messages)
        for message in messages:
            if self.role(message) == "result":
                message["parts"] = list(filter(_is_result, message["parts"]))
        return messages

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def prepare_kept_step(self, body: Json, messages: list[Json]) -> None:
        """Give an unsigned call the placeholder.

        Only the current turn's signatures are checked, so an older call may have none: another model made
        it, or the host dropped it. Once the user's message after it is folded, it is in the current turn.
        """
        if not families.requires_call_signatures(str(body.get("model"))):
            return
        calls = (part for message in messages for part in message["parts"] if get_field(part, "functionCall"))
        first = next(calls, None)
        if first and not get_field(first, "thoughtSignature"):
            first[field_name(first, "thoughtSignature")] = SKIP_SIGNATURE

    def append_to_system_prompt(self, body: Json, preamble: list[Json], text: str) -> None:
        name = field_name(body, "systemInstruction")
        fields = body[name] if isinstance(body.get(name), dict) else {}
        body[name] = {**fields, "parts": [*_system_parts(body), {"text": text}]}

    def write_tool(self, schema: Schema) -> Json:
        # `parameters` would take only a subset of JSON Schema.
        return {
            "name": schema.name,
            "description": schema.description,
            "parametersJsonSchema": schema.parameters,
        }

    def set_tools(self, view: Json, original: Json, tools: list[Json]) -> None:
        if tools and tools == self.listed_tools(original):
            view["tools"] = clone(original["tools"])
            return
        groups = [tool for tool in tools if "name" not in tool]
        if functions := [tool for tool in tools if "name" in tool]:
            is_snake_case = any(
                group.get("function_declarations") for group in _as_list(original.get("tools"))
            )
            groups.insert(
                0, {"function_declarations" if is_snake_case else "functionDeclarations": functions}
            )
        if not groups and not self.listed_tools(original) and "tools" in original:
            view["tools"] = clone(original["tools"])
        else:
            super().set_tools(view, original, groups)


def field_name(value: Json, camel_case: str) -> str:
    """Return a field's name as this object spells it. If it has no such field, that is in camelCase."""
    snake_case = _snake_case(camel_case)
    return snake_case if snake_case in value and value.get(camel_case) is None else camel_case


def get_field(value: object, camel_case: str) -> Any:
    """Return a field under either spelling, or None if it is missing or the value is no object."""
    return value.get(field_name(value, camel_case)) if isinstance(value, dict) else None


@cache
def _snake_case(camel_case: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", camel_case)


def _as_list(value: Any) -> list[Any]:
    """Google takes one object wherever it takes a list of them."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def _system_parts(body: Json) -> list[Json]:
    instruction = get_field(body, "systemInstruction")
    if isinstance(instruction, str):
        return [{"text": instruction}]
    return _as_list(get_field(instruction, "parts"))


def _built_in_tools(group: Json) -> Json:
    functions = ("functionDeclarations", "function_declarations")
    return {name: value for name, value in group.items() if name not in functions and value is not None}


def _is_result(part: object) -> bool:
    return isinstance(get_field(part, "functionResponse"), dict)


def _result_parts(function_response: Json, path: JsonPath) -> Iterator[WirePart]:
    """Yield the result, then its images. A response of one string is read as that text, any other as JSON."""
    response = function_response.get("response") or {}
    text = dump(response)
    text_path = (*path, "response")
    if isinstance(response, dict) and len(response) == 1:
        [(name, value)] = response.items()
        if isinstance(value, str):
            text = value
            text_path = (*text_path, name)
    yield WirePart(
        "result",
        text,
        text_path,
        call_id=str(function_response.get("id") or ""),
        tool=str(function_response.get("name")),
        is_error=bool(get_field(response, "error")),
    )
    for number, part in enumerate(function_response.get("parts") or ()):
        yield _other_part(part, (*path, "parts", number))


def _other_part(part: Any, path: JsonPath) -> WirePart:
    media = get_field(part, "inlineData") or get_field(part, "fileData")
    if isinstance(media, dict):
        mime_type = str(get_field(media, "mimeType") or "")
        name = get_field(media, "displayName") or get_field(media, "fileUri") or mime_type
        return media_part(media, path, str(name), is_image=mime_type.startswith("image/"))
    is_foldable = any(get_field(part, name) for name in (*_FOLDABLE_FIELDS, "thoughtSignature"))
    return opaque_part(part, path, unknown=bool(part) and not is_foldable)


def _pair_by_name(parts: list[WirePart]) -> list[WirePart]:
    """Give each result the id of the call that it answers.

    Ids are optional, and a host may add one to the result alone. Without a matching id, a result answers the
    first open call of the same name. A call that has no id gets one made of its name and its position.
    """
    paired = list(parts)
    open_calls = []
    result_ids = {part.call_id for part in parts if part.kind == "result"}
    for number, part in enumerate(parts):
        if part.kind == "call" and not (part.call_id and part.call_id in result_ids):
            paired[number] = replace(part, call_id=part.call_id or f"{part.tool}-{number}")
            open_calls.append(paired[number])

    call_ids = {part.call_id for part in paired if part.kind == "call"}
    for number, part in enumerate(parts):
        if part.kind != "result":
            continue
        call_id = part.call_id
        call = next((call for call in open_calls if call.tool == part.tool), None)
        if call and call_id not in call_ids:
            open_calls.remove(call)
            call_id = call.call_id
        paired[number] = replace(part, call_id=call_id, tool="")
    return paired


def _replace_response(container: Json, key: str, text: str) -> None:
    if key != "response":
        container[key] = text
        return
    old = container.get(key)
    new = {"error" if get_field(old, "error") else "output": text}
    with suppress(ValueError, RecursionError):
        if isinstance(structured := json.loads(text), dict):
            new = structured
    container[key] = new
    if isinstance(old, dict) and _NOTE_FIELD in old and _NOTE_FIELD not in new:
        new[_NOTE_FIELD] = old[_NOTE_FIELD]


def _append_note(function_response: Json, text: str) -> None:
    response = function_response.get("response") or {}
    if not isinstance(response, dict):
        response = {"output": response}
    earlier = dump(response.get(_NOTE_FIELD, ""))
    function_response["response"] = {**response, _NOTE_FIELD: f"{earlier}\n{text}".strip()}


def _replace_result_media(function_response: Json, number: int, text: str) -> None:
    """A result's own parts can hold only media, so the text goes in the response."""
    part = function_response["parts"].pop(number)
    if not function_response["parts"]:
        del function_response["parts"]
    name = get_field(get_field(part, "inlineData") or get_field(part, "fileData"), "displayName")
    function_response["response"] = _without_reference(function_response.get("response"), name)
    _append_note(function_response, text)


def _without_reference(value: Any, name: str | None) -> Any:
    """A response can point to its media by `$ref`, and a pointer to nothing is refused."""
    if value == {"$ref": name}:
        return name
    if isinstance(value, dict):
        return {key: _without_reference(item, name) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_reference(item, name) for item in value]
    return value
