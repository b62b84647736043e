"""DOST keeps an agent's context small.

The public API is the names below, `dost_plugin.reading` and `dost_plugin.testing`. The built-in strategies
use nothing else of the engine's.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dost_plugin.api import Dost
    from dost_plugin.core.conversation import (
        At,
        Call,
        Head,
        Part,
        Schema,
        Step,
        fingerprint,
        handle_number,
        is_too_deep,
        strings,
    )
    from dost_plugin.core.edits import HEAD, Edit, Fold, LoadTools, Note, OfferTools, Replace, Withdraw
    from dost_plugin.core.errors import DostError
    from dost_plugin.core.hookspecs import hookimpl
    from dost_plugin.core.reasons import RewriteReason, WaitReason
    from dost_plugin.core.request import Controls, Outlook, Prices, Request
    from dost_plugin.core.services import EncoderService, ProjectService, Summary, SummaryService
    from dost_plugin.core.strategy import Stage, Strategy, Tool
    from dost_plugin.core.tokens import count_tokens, estimate_tokens
    from dost_plugin.core.toolbox import own_name
    from dost_plugin.core.view import View
    from dost_plugin.engine.results import PreparedRequest
    from dost_plugin.hosts.python.wrapping import wrap
    from dost_plugin.settings.prompts import read_prompt
    from dost_plugin.settings.schema import Settings, StrategySettings
    from dost_plugin.settings.values import NEEDS_TRUST, Duration, Share, Tokens

__all__ = [
    "HEAD",
    "NEEDS_TRUST",
    "At",
    "Call",
    "Controls",
    "Dost",
    "DostError",
    "Duration",
    "Edit",
    "EncoderService",
    "Fold",
    "Head",
    "LoadTools",
    "Note",
    "OfferTools",
    "Outlook",
    "Part",
    "PreparedRequest",
    "Prices",
    "ProjectService",
    "Replace",
    "Request",
    "RewriteReason",
    "Schema",
    "Settings",
    "Share",
    "Stage",
    "Step",
    "Strategy",
    "StrategySettings",
    "Summary",
    "SummaryService",
    "Tokens",
    "Tool",
    "View",
    "WaitReason",
    "Withdraw",
    "count_tokens",
    "estimate_tokens",
    "fingerprint",
    "handle_number",
    "hookimpl",
    "is_too_deep",
    "own_name",
    "read_prompt",
    "strings",
    "wrap",
]

# The modules that hold those names, with the quickest to import first.
_MODULES = (
    "core.errors",
    "core.reasons",
    "core.conversation",
    "core.services",
    "core.hookspecs",
    "settings.values",
    "core.strategy",
    "core.tokens",
    "core.edits",
    "core.toolbox",
    "core.view",
    "core.request",
    "api",
    "hosts.python.wrapping",
)


def __getattr__(name: str) -> object:
    """Imports a name on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
