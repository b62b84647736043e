"""Answers a call to `search_tools`, and reads from such an answer which tools it found."""

import re
from collections.abc import Sequence

from dost_plugin.core.conversation import Call, Schema
from dost_plugin.core.request import Request
from dost_plugin.core.toolbox import own_name

SEARCH_TOOLS = "search_tools"
_FOUND = re.compile(r"`([^`\n]+)`")


def search(request: Request, tools: Sequence[Schema], query: str) -> str:
    from dost_plugin.retrieval.catalogue import catalogue_of
    from dost_plugin.retrieval.overview import overview

    catalogue = catalogue_of(tools)
    encoder = catalogue.ready_encoder(request.encoders, request.settings.encoder)
    words = set(re.findall(r"[\w.-]*\w", query.lower()))
    found = {tool.name: tool for tool in tools if tool.name.lower() in words}
    if len(found) < len(words):  # The query is more than a list of names.
        for match in catalogue.rank(query, encoder, request.settings.max_tools):
            if match.is_plausible:
                found.setdefault(match.tool.name, match.tool)
    if not found:
        names = tuple(tool.name for tool in tools)
        return (
            f"No tool matches. Search again in English, or with one of these: {overview(names, names, 600)}"
        )
    lines = (f"- `{name}`: {_short_description(tool.description)}" for name, tool in found.items())
    return "\n".join(["You can call these tools now:", *lines])


def found_by(call: Call) -> list[str]:
    """Return the tools that a search found. Another process may have answered it, so the result is read."""
    return _FOUND.findall(call.output) if own_name(call.tool) == SEARCH_TOOLS else []


def _short_description(description: str) -> str:
    """Only names may stand in backticks, since `found_by` reads them back."""
    text = " ".join(description[:400].replace("`", "").split())
    return text if len(text) <= 120 else f"{text[:120]}…"
