"""The four hooks. Built-in strategies use them exactly as third parties do."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from dost_plugin.core.conversation import Call
    from dost_plugin.core.edits import Edit
    from dost_plugin.core.request import Request

hookspec = pluggy.HookspecMarker("dost")
hookimpl = pluggy.HookimplMarker("dost")


@hookspec
def before_request(request: Request) -> Iterable[Edit] | None:
    """Propose edits. Edits that are held back are not remembered, so propose them again next time."""


@hookspec
def after_tool_result(request: Request, call: Call) -> Iterable[Edit] | None:
    """Called once for each result, before any request holds it. What it makes of the result lasts."""


@hookspec
def on_turn_end(request: Request) -> None:
    """Called once for each turn, when the host reports its end or the next turn begins."""


@hookspec
def withhold(text: str, settings: Any) -> Iterable[str] | None:
    """Name the secrets in a text. Each is masked wherever it stands, before anything reads or stores it."""
