"""Reads the tools out of a file: a catalogue, a captured request, or an MCP `tools/list` reply."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from dost_plugin.core.conversation import Schema
from dost_plugin.core.errors import DostError
from dost_plugin.providers.formats.base import function_schema
from dost_plugin.providers.formats.gemini import get_field

MAX_BYTES = 100_000_000
_PARAMETER_FIELDS = ("parameters", "inputSchema", "parametersJsonSchema")  # or the same in snake_case


def read_tools(file: BinaryIO, label: str) -> list[Schema]:
    """Return the tools in a file, which may be gzipped. `label` is its name in error messages.

    In a file with one JSON value a line, the last value that has tools counts.
    """
    data = file.read(MAX_BYTES + 1)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise DostError(f"{label} cannot be unpacked: {error}") from error
    if len(data) > MAX_BYTES:
        raise DostError(f"{label} is larger than {MAX_BYTES // 10**6} MB.")
    for value in reversed(_json_values(data, label)):
        if tools := list(_schemas(_tool_list(value))):
            return tools
    raise DostError(
        f"{label} holds no tools. Expected a list of tools, a request with `tools`, "
        "or an MCP `tools/list` reply."
    )


def _json_values(data: bytes, label: str) -> list[Any]:
    """Parse a JSON document, or else each line that is JSON."""
    try:
        return [json.loads(data)]
    except (ValueError, RecursionError) as error:
        values = []
        for line in data.splitlines():
            with suppress(ValueError, RecursionError):
                values.append(json.loads(line.removeprefix(b"data:")))  # MCP over HTTP answers in events
        if not any(isinstance(value, dict) and value for value in values):
            raise DostError(f"{label} is not valid JSON: {error}") from error
        return values


def _tool_list(value: Any) -> list[Any]:
    """Find the list of tools inside a request, a capture of one, or an MCP reply."""
    while isinstance(value, dict):
        value = value.get("tools") or value.get("result") or value.get("body")
    return value if isinstance(value, list) else []


def _schemas(tools: list[Any]) -> Iterator[Schema]:
    for tool in tools:
        if not isinstance(tool, dict):
            continue
        if isinstance(group := get_field(tool, "functionDeclarations"), list):
            yield from _schemas(group)
        function = tool.get("function", tool)
        if isinstance(function, dict) and function.get("name"):
            parameters = (get_field(function, name) for name in _PARAMETER_FIELDS)
            yield function_schema(function, next(filter(None, parameters), None))
