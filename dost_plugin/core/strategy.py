"""What a strategy declares about itself. Its behaviour is in its hooks (`hookspecs.py`)."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Literal

from dost_plugin.settings.schema import StrategySettings


class Stage(IntEnum):
    """When a strategy's `before_request` runs. Each stage sees the view that the earlier ones left."""

    ARRIVE = 1
    """Tidy new content, before anything is measured."""
    PROPOSE = 2
    """Propose edits to content that was already sent. The planner decides after this stage."""
    FOLLOW = 3
    """Edit what is not cached, now that the planner has decided. Other edits are dropped."""
    GUARD = 4
    """Make the view fit. These edits are applied at once, whatever they cost."""


@dataclass(frozen=True)
class Tool:
    """A tool that DOST offers to the model."""

    name: str
    """The name may hold letters, digits, `_` and `-`."""
    description: str
    """It is paid for on every request, so keep it short."""
    parameters: dict[str, Any]
    """The JSON Schema of its arguments."""
    role: Literal["", "handles", "recall", "search"] = ""
    """With `handles` or `recall`, steps get handles; DOST's notes send the model to a `recall` tool for what
    they leave out. A `search` tool finds the host's hidden tools, and is offered only while some are."""


class Strategy:
    """An optional base class: any object with a `@hookimpl` method will do, and gets these defaults.

    To offer the model a tool, add `tool(self, config) -> Tool` and `answer(self, request, arguments) -> str`.
    `Dost.warm_up` loads the model that a setting named `encoder` names.
    """

    name: ClassVar[str] = ""
    """Its key in the YAML. The default is the class name in snake_case."""
    tier: ClassVar[Literal["rules", "judgment"]] = "rules"
    """The section of the YAML that holds its settings."""
    stage: ClassVar[Stage] = Stage.PROPOSE
    """When its `before_request` runs."""
    Settings: ClassVar[type[StrategySettings]] = StrategySettings
    """A pydantic model, for `request.settings`."""
