"""The settings of tool selection."""

from typing import Annotated

from pydantic import Field

from dost_plugin.reading import matches
from dost_plugin.retrieval.encoders import TOOL_ENCODER
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.settings.values import NEEDS_TRUST, Tokens

_CORE_TOOLS = """
    bash powershell shell shell_command exec_command write_stdin execute_bash read write edit multiedit
    apply_patch str_replace_editor glob grep view_image webfetch websearch task agent skill todowrite
    todoread update_plan enterplanmode exitplanmode question askuserquestion request_user_input toolsearch
    exec notebookedit structuredoutput finish submit final_answer attempt_completion
"""


class ToolSelectionSettings(StrategySettings):
    """Sends only the tools that the turn needs. The model finds the others with `search_tools`."""

    encoder: Annotated[str | None, NEEDS_TRUST] = TOOL_ENCODER
    """A hub id or a folder. `minishlab/potion-base-8M` is lighter; `off` ranks by keywords alone."""
    max_tools: Annotated[int, Field(ge=1)] = 5
    """The most tools that are chosen for a turn, besides pinned and recently used ones."""
    pinned: tuple[str, ...] = ()
    """Globs of tools that are always sent, such as `github_*`."""
    core_tools: tuple[str, ...] = tuple(_CORE_TOOLS.split())
    """The hosts' own tools, which are pinned too."""
    sticky_turns: Annotated[int, Field(ge=0)] = 3
    """A tool that was called or found stays for this many more turns."""
    min_tokens: Tokens = 6000
    """Hide nothing unless the tools that are not pinned are this large, or crowd the window."""
    each_turn: bool = False
    """Replace the tools on each turn, whatever that costs in cache misses."""
    overview_tokens: Tokens = 250
    """How much `search_tools` may say about the hidden tools."""
    without_search: bool = False
    """Hide tools even where the host cannot run `search_tools`."""
    companions: Annotated[float, Field(ge=0)] = 1
    """A tool that is brought in takes others along, up to this multiple of the turn's tools in tokens."""
    learn: bool = True
    """Keep a fading record of the tools that each project calls, and rank with it."""
    defer: bool = True
    """Where the provider can, bring tools in without a cache miss. Some gateways refuse that."""

    def pins(self, tool: str) -> bool:
        """Whether the tool with this name is always sent."""
        return matches(tool, self.core_tools) or matches(tool, self.pinned)
