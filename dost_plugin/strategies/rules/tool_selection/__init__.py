"""Sends only the tools that a turn needs, and lets the model search for the rest.

`needs` works out which tools a request should have, and `offers` turns that into edits. `search` answers
`search_tools`, and `learning` keeps the project's record of the tools that it calls. The ranking itself is in
`dost_plugin.retrieval`, most of which is imported late because it loads numpy.
"""

from dost_plugin.strategies.rules.tool_selection.search import SEARCH_TOOLS
from dost_plugin.strategies.rules.tool_selection.settings import ToolSelectionSettings

__all__ = ["SEARCH_TOOLS", "ToolSelectionSettings"]
