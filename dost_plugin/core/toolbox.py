"""Works out which of DOST's own tools the model can call in a request, and the list of tools to send."""

import json
import re
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache

from dost_plugin.core.conversation import Schema, fingerprint
from dost_plugin.core.edits import OfferTools
from dost_plugin.core.strategy import Tool
from dost_plugin.core.tokens import count_tokens

STUB = "Unavailable. Do not call this tool."
"""The description with which the OpenCode plugin declares DOST's tools, for the engine to fill in."""

_MAX_TOOLS = 128
"""Chat Completions refuses a request with more."""
_MCP_PREFIX = re.compile(r"\A(?:.*[_.-])?dost[_.-]+", re.IGNORECASE)
_SCHEMA_FRAME_TOKENS = 18
"""The JSON keys around a tool's name, description and parameters."""


@lru_cache(maxsize=2048)
def own_name(name: str) -> str:
    """Returns a tool's name without the prefix that a host gives to DOST's tools, such as `mcp__dost__`."""
    return _MCP_PREFIX.sub("", name[:200])


def schema_tokens(name: str, description: str, parameters: object) -> int:
    text = f"{name} {description} {json.dumps(parameters, ensure_ascii=False)}"
    return _SCHEMA_FRAME_TOKENS + _count_schema(text)


_count_schema = lru_cache(maxsize=2048)(count_tokens)


class Toolbox:
    """The tools of one request: the host's, and those of DOST's that the model can call."""

    def __init__(
        self,
        declared: Sequence[Schema],
        own: Sequence[Tool] | None,
        *,
        may_add: bool,
        idle: Collection[str] = (),
    ) -> None:
        """
        declared: the tools in the request. They may include DOST's, if the host runs DOST's MCP server.
        own: DOST's tools, or None to leave the request's list as it is.
        may_add: whether the host can run a tool of DOST's that it has not declared.
        idle: the names of DOST's tools that are switched off, and are to be taken out of the list.
        """
        self._arguments = (declared, own, may_add, idle)
        self._declared = {schema.name for schema in declared}
        tools = {tool.name: tool for tool in own or ()}
        self.search = next((tool.name for tool in own or () if tool.role == "search"), "")
        self.hosts: list[Schema] = []
        """The host's tools, without DOST's."""
        self._own: dict[str, Schema] = {}
        # Inside a namespace, or once the history has loaded them, DOST's tools can be called but not changed.
        self._fixed: set[str] = set()
        for schema in declared:
            for member in (schema.name,) if schema.kind == "loaded" else schema.members:
                if own_name(member) != member and own_name(member) in tools:
                    self._fixed.add(own_name(member))
            name = own_name(schema.name)
            if schema.kind == "function" and name in tools and _is_ours(schema, tools[name]):
                self._own[name] = _as_schema(tools[name], schema.name)
            elif own is None or schema.kind != "function" or not _is_idle(schema, idle):
                self.hosts.append(schema)

        # If DOST's tools would take the list past the limit, only hiding others can make room for them.
        passes_limit = len(declared) <= _MAX_TOOLS < len(declared) + len(tools)
        if may_add and (self.search or not passes_limit):
            taken = {schema.name for schema in self.hosts} | self._fixed
            for name, tool in tools.items():
                if name not in taken:
                    self._own.setdefault(name, _as_schema(tool, name))

        self.names = None if own is None else tuple(sorted({*self._own, *self._fixed}))
        """The names of DOST's tools that the model can call."""
        by_role = {tool.role: name for name, tool in tools.items() if self.has(name)}
        self.recall = by_role.get("recall")
        """The name of the tool that brings steps back, if the model can call one."""
        self.uses_handles = "recall" in by_role or "handles" in by_role

    def was_made_from(
        self, declared: Sequence[Schema], own: Sequence[Tool] | None, *, may_add: bool, idle: Collection[str]
    ) -> bool:
        # The renderer finds the host's definition of a tool by the identity of its schema.
        return declared is self._arguments[0] and (own, may_add, idle) == self._arguments[1:]

    @cached_property
    def key(self) -> str:
        """A hash that changes whenever the model's picture of DOST's tools does."""
        described = (f"{schema.name} {schema.description}" for schema in self._own.values())
        return fingerprint(*sorted(self._fixed), *described)

    def has(self, name: str) -> bool:
        """Whether the model can call this tool of DOST's."""
        return name in self._own or name in self._fixed

    def offered(self, offer: OfferTools | None) -> list[Schema]:
        # This is `View.tools`. The search tool is sent only while some of the host's tools are hidden.
        hosts = self.hosts
        if offer:
            names = set(offer.names)
            hosts = [schema for schema in hosts if schema.kind != "function" or schema.name in names]
        own = dict(self._own)
        search = own.pop(self.search, None)
        if search and offer and len(hosts) < len(self.hosts):
            described = Tool(self.search, f"{search.description} {offer.hint}".strip(), search.parameters)
            own[self.search] = _as_schema(described, search.name)
        if len(hosts) <= _MAX_TOOLS < len(hosts) + len(own):
            return hosts + [schema for schema in own.values() if schema.name in self._declared]
        return [*hosts, *own.values()]


def _is_ours(schema: Schema, tool: Tool) -> bool:
    """A host may have a `recall` of its own. DOST's has a prefix or DOST's description, or is a stub."""
    has_prefix = schema.name != tool.name
    return has_prefix or schema.description.startswith(tool.description) or schema.description == STUB


def _is_idle(schema: Schema, idle: Collection[str]) -> bool:
    name = own_name(schema.name)
    return schema.description == STUB or (name != schema.name and name in idle)


def _as_schema(tool: Tool, name: str) -> Schema:
    tokens = schema_tokens(name, tool.description, tool.parameters)
    return Schema(name, tool.description, tool.parameters, tokens)
