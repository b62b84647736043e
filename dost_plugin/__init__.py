"""DOST keeps an agent's context small. These names, and `dost_plugin.testing`, are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dost_plugin.api import Dost
    from dost_plugin.core.conversation import Call, Part, Step
    from dost_plugin.core.edits import Edit, Fold, LoadTools, Note, OfferTools, Replace, Withdraw
    from dost_plugin.core.errors import DostError
    from dost_plugin.core.hookspecs import hookimpl
    from dost_plugin.core.request import Request
    from dost_plugin.core.strategy import Stage, Strategy, Tool
    from dost_plugin.core.view import View
    from dost_plugin.engine.results import PreparedRequest
    from dost_plugin.hosts.python.wrapping import wrap
    from dost_plugin.settings.schema import StrategySettings

__all__ = [
    "Call",
    "Dost",
    "DostError",
    "Edit",
    "Fold",
    "LoadTools",
    "Note",
    "OfferTools",
    "Part",
    "PreparedRequest",
    "Replace",
    "Request",
    "Stage",
    "Step",
    "Strategy",
    "StrategySettings",
    "Tool",
    "View",
    "Withdraw",
    "hookimpl",
    "wrap",
]

_CORE = ("errors", "conversation", "hookspecs", "strategy", "edits", "view", "request")


def __getattr__(name: str) -> object:
    """Imports on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "wrap":
        return import_module(f"{__name__}.hosts.python.wrapping").wrap
    modules = (import_module(f"{__name__}.{module}") for module in (*(f"core.{m}" for m in _CORE), "api"))
    return next(getattr(module, name) for module in modules if hasattr(module, name))
