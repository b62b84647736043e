"""The settings that belong to no single strategy. Each strategy declares its own beside its code."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from dost_plugin.core.conversation import fingerprint
from dost_plugin.settings.values import NEEDS_TRUST, CallPattern, Duration, Pattern, Retention, Share, Tokens


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class StrategySettings(Section):
    """The base of every strategy's settings."""

    enabled: bool = True
    """Whether this strategy runs."""


class Protect(Section):
    """What no strategy may change. Names and globs match in any letter case."""

    tools: tuple[CallPattern, ...] = ()
    """Calls that stay in view with their results: a tool's glob, or a pattern such as `Bash(terraform *)`."""
    from_shrinking: tuple[CallPattern, ...] = ()
    """Calls whose results arrive exactly as they are, but can still be folded later. Written like `tools`."""
    files: tuple[str, ...] = ()
    """Globs of files, such as `**/docs/plan.md`; calls that name one stay in view."""
    latest: tuple[str, ...] = (
        "todowrite",
        "todoread",
        "write_todos",
        "update_plan",
        "exitplanmode",
        "plan_*",
    )
    """Globs of tools whose latest call stays in view: the current to-do list and plan."""
    skills: tuple[str, ...] = ("skill", "use_skill", "**/SKILL.md", "**/plans/*.md")
    """Globs of tools and files that load a skill or a plan; the latest version of each stays in view."""


class Failures(Section):
    """How to tell that a call failed, where neither the wire nor the host says so."""

    patterns: tuple[Pattern, ...] = (
        r"\A\s*(?:<tool_use_error>|(?:OBSERVATION:\s*)?(?i:error|fatal)\b ?[:\[])",
        r"\A(?:File not found|Could not find oldString|Script failed|apply_patch verification failed)",
        r"(?m)^\[?(?:Process |(?:The c|C)ommand )?(?:exited with|finished with exit|[Ee]xit) code:? -?[1-9]",
        r'(?<!\\)"(?:exit_code|returncode)": ?-?[1-9]|\A<returncode>-?[1-9]',
    )
    """Regular expressions, searched in the first and last 400 characters of a result."""


class PlannerSettings(Section):
    """When edits to content that was already sent take effect."""

    timing: Literal["cheapest", "immediate"] = "cheapest"
    """`cheapest` holds edits back until a rewrite pays; `immediate` lands them on every request."""
    patience: Annotated[float, Field(ge=0)] = 3.0
    """Rewrite once waiting has cost this many times what the rewrite would."""
    risk: Share = 0.03
    """The stake: it is paid from the session's savings, plus this share of its bill without DOST."""
    max_tokens: Tokens | None = None
    """Your own cap: past this size, rewrite whatever that costs, if the view shrinks by a quarter."""


class DigestSettings(Section):
    """The text that stands in for folded steps."""

    detail: Annotated[float, Field(ge=0)] = 1.0
    """Trades cost against detail: higher keeps more excerpts of old text in view, and 0 keeps none."""
    max_tokens: Tokens = 40_000
    """Its budget. It never takes more than two fifths of the room in the window."""
    place: Literal["conversation", "system"] = "conversation"
    """Where the words of user and agent, and the changed files, go. Tool output never goes in `system`."""


class ModelSettings(Section):
    """Overrides for what DOST knows of a model. Unset figures come from litellm's table."""

    window: Tokens | None = None
    """The context window. A window that the host reports wins."""
    cache_read: Annotated[float, Field(ge=0, le=1)] | None = None
    """The price of a cached token, as a share of a fresh one; 1 says that there is no cache."""
    cache_write: Annotated[float, Field(ge=1)] | None = None
    """The price of writing a token to the cache, as a multiple of a fresh one."""
    cache_lifetime: Duration | None = None
    """How long an unused cache lives, such as `5m`."""
    price_step: Tokens | None = None
    """The request size above which every token costs more."""
    input_price: Annotated[float, Field(ge=0)] | None = None
    """US dollars for a million fresh input tokens."""


class Settings(Section):
    """The settings in force for one model."""

    enabled: bool = True
    """With `false`, or `DOST_DISABLED=1`, requests pass through and nothing is stored."""
    preset: Literal["balanced", "dcp", "dost"] = "balanced"
    """The starting point for all other settings."""
    manual: bool = False
    """Act only when told, through `dost sweep` or `dost compress`."""
    holdout: Share = 0
    """This share of whole sessions runs without DOST, so that `dost stats` can compare real costs."""
    toasts: bool = True
    """Show a short toast in OpenCode at each rewrite."""
    store: Annotated[str | None, NEEDS_TRUST] = None
    """A `redis://` URL shares state between machines. Unset, it is SQLite under `$DOST_HOME`."""
    keep_sessions: Annotated[Retention, NEEDS_TRUST] = 30 * 86400
    """How long an unused session stays in the store."""
    prompts: Annotated[Path | None, NEEDS_TRUST] = None
    """A folder whose files replace those of the same name in DOST's `config/prompts/`."""
    plugins: Annotated[tuple[Path, ...], NEEDS_TRUST] = ()
    """Python files that hold strategies, such as `./mask.py`. A project's are added to your own."""
    protect: Protect = Protect()
    failures: Failures = Failures()
    planner: PlannerSettings = PlannerSettings()
    digest: DigestSettings = DigestSettings()
    model: ModelSettings = ModelSettings()
    rules: dict[str, StrategySettings] = Field(default_factory=dict)
    """The deterministic strategies, by name."""
    judgment: dict[str, StrategySettings] = Field(default_factory=dict)
    """The strategies that need a model's opinion, by name."""

    @cached_property
    def key(self) -> str:
        """A hash of the settings that shape edits. When it changes, the view is made again."""
        shaping = {"protect", "failures", "digest", "rules", "judgment"}
        return fingerprint(self.model_dump_json(include=shaping, serialize_as_any=True))
