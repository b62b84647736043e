"""The settings that belong to no single strategy. Each strategy declares its own beside its code."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from dost_plugin.core.conversation import fingerprint
from dost_plugin.settings.presets import describe_presets
from dost_plugin.settings.values import NEEDS_TRUST, CallPattern, Duration, Pattern, Retention, Share, Tokens


class Section(BaseModel):
    """A section of the settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    def overridden(self, settings: "Settings") -> Mapping[str, str]:
        """Returns the fields of this section that another setting overrides, each with a sentence on how.

        `dost config check` shows the sentence to a user who has set such a field.
        """
        return {}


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
    skills: tuple[str, ...] = ("skill", "use_skill", "activate_skill", "**/SKILL.md", "**/plans/*.md")
    """Globs of tools and files that load a skill or a plan; the latest version of each stays in view."""


class Failures(Section):
    """How to tell that a call failed, where neither the wire nor the host says so."""

    patterns: tuple[Pattern, ...] = (
        r"\A\s*(?:<tool_use_error>|(?:OBSERVATION:\s*)?(?i:error|fatal)\b ?[:\[])",
        r"\A(?:File not found|Could not find oldString|Script failed|apply_patch verification failed)",
        r"(?m)^\[?(?:Process |(?:The c|C)ommand )?"
        r"(?:exited with|finished with exit|[Ee]xit) [Cc]ode:? -?[1-9]",
        r'(?<!\\)"(?:exit_code|returncode)": ?-?[1-9]|\A<returncode>-?[1-9]',
    )
    """Regular expressions, searched in the first and last 400 characters of a result."""


class PlannerSettings(Section):
    """When DOST rewrites content that it has already sent, which costs a cache miss."""

    timing: Literal["cheapest", "immediate", "at_limit"] = "cheapest"
    """`cheapest` holds edits back until a rewrite pays for itself. `immediate` applies them on every
    request. `at_limit` waits until the window, a price step or `max_tokens` is near."""
    patience: Annotated[float, Field(ge=0)] = 1.5
    """DOST rewrites once waiting has cost this many times what the rewrite would. Raise it to fold less
    often. A cache that has expired makes a rewrite free, so DOST then folds whatever this says."""
    risk: Share = 0.03
    """The most that DOST may add to a session's cost, if the session ends just after a rewrite."""
    max_tokens: Tokens | None = None
    """Past this size, DOST rewrites whatever that costs, if the view shrinks by a quarter. Setting it can
    only make DOST fold more often."""

    def overridden(self, settings: "Settings") -> Mapping[str, str]:
        reason = f"It has no effect, because planner.timing is {self.timing}."
        if self.timing == "immediate":
            return dict.fromkeys(("patience", "risk", "max_tokens"), reason)
        if self.timing == "at_limit":
            return dict.fromkeys(("patience", "risk"), reason)
        if settings.model.cache_read == 1:
            return dict.fromkeys(("patience", "risk"), "It has no effect, because model.cache_read is 1.")
        return {}


class DigestSettings(Section):
    """The digest is the text that stands in for folded steps."""

    detail: Annotated[float, Field(ge=0)] = 1.0
    """Scales how much quoted output and how many whole reads stay in view after a fold. 0 keeps none."""
    max_tokens: Tokens = 40_000
    """The most that the digest may take. It also never takes more than two fifths of the window."""
    place: Literal["conversation", "system"] = "conversation"
    """Whether the digest stands in the `conversation` or in the `system` message. Tool output never goes in
    the system message."""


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
    preset: Literal["balanced", "cautious", "dcp", "dost"] = Field(
        default="balanced", description=f"The starting point for all other settings. {describe_presets(' ')}"
    )
    manual: bool = False
    """DOST acts only when you tell it to, with `dost sweep` or `dost compress`."""
    holdout: Share = 0
    """This share of whole sessions runs without DOST, so that `dost stats` can compare real costs."""
    toasts: bool = True
    """OpenCode shows a short message at each rewrite."""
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
