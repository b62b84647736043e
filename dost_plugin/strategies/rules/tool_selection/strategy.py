"""Sends only the tools that the turn needs, and lets the model find the rest with `search_tools`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dost_plugin.core.conversation import Call, Schema
from dost_plugin.core.edits import Edit
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage, Strategy, Tool
from dost_plugin.settings.prompts import read_prompt
from dost_plugin.settings.schema import Settings as Config
from dost_plugin.strategies.rules.tool_selection.learning import note_call, record_calls
from dost_plugin.strategies.rules.tool_selection.needs import CROWDED_SHARE
from dost_plugin.strategies.rules.tool_selection.offers import Offers, host_searches
from dost_plugin.strategies.rules.tool_selection.search import SEARCH_TOOLS, search
from dost_plugin.strategies.rules.tool_selection.settings import ToolSelectionSettings


class ToolSelection(Strategy):
    name = "tool_selection"
    stage = Stage.ARRIVE  # The other strategies measure the room that the tools leave.
    Settings = ToolSelectionSettings

    @hookimpl
    def after_tool_result(self, request: Request, call: Call) -> None:
        note_call(request, call)

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Edit]:
        tools = _optional_tools(request)
        is_filtering = _is_worth_filtering(request, tools)
        record_calls(request, {tool.name for tool in tools}, with_words=is_filtering)
        if is_filtering:
            yield from Offers(request, tools).edits()
        elif request.view.offer:
            yield from Offers(request, tools).every_tool("too few tools to hide")

    def tool(self, config: Config) -> Tool:
        parameters = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
        return Tool(SEARCH_TOOLS, read_prompt(SEARCH_TOOLS, config.prompts, {}), parameters, role="search")

    def answer(self, request: Request, arguments: Mapping[str, Any]) -> str:
        query = arguments.get("query")
        if not isinstance(query, str) or not query.strip():
            return "Error: search_tools needs a `query`: a tool's name, or a few words on what it should do."
        if request.view.offer is None:
            return "No tools are hidden: you already have them all."
        return search(request, _optional_tools(request), query)


def _optional_tools(request: Request) -> list[Schema]:
    """Return the tools that may be hidden."""
    hosts = request.view.toolbox.hosts
    return [tool for tool in hosts if tool.kind == "function" and not request.settings.pins(tool.name)]


def _is_worth_filtering(request: Request, tools: Sequence[Schema]) -> bool:
    settings: ToolSelectionSettings = request.settings
    if not tools or not (request.can_call(SEARCH_TOOLS) or settings.without_search):
        return False
    tokens = sum(tool.tokens for tool in tools)
    if tokens > CROWDED_SHARE * request.outlook.limit:
        return True
    is_large = len(tools) > settings.max_tools and tokens >= settings.min_tokens
    return is_large and not host_searches(request)
