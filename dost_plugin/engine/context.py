"""What the engine knows about a request besides its body, and how it builds the `Request` that hooks get."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

from dost_plugin.core.conversation import Json, Step
from dost_plugin.core.edits import Edit
from dost_plugin.core.errors import StoreError
from dost_plugin.core.request import Outlook, Purpose, Request
from dost_plugin.core.strategy import Stage
from dost_plugin.core.toolbox import Toolbox
from dost_plugin.core.view import View
from dost_plugin.engine.calibration import SHARE_AFTER_REFUSAL, Calibration
from dost_plugin.engine.plugins import Plugins
from dost_plugin.engine.protection import Protection
from dost_plugin.providers.models import profile
from dost_plugin.retrieval.encoders import Encoders
from dost_plugin.settings.schema import Settings
from dost_plugin.store.base import Address
from dost_plugin.store.conversation import Conversation, is_blanked
from dost_plugin.store.journal import CALIBRATION
from dost_plugin.store.record import Record
from dost_plugin.store.rows import load
from dost_plugin.store.session import Session


@dataclass(frozen=True)
class RequestOptions:
    """What the host says about a request. `Dost.prepare` describes each field."""

    window: int | None = None
    reserved: int = 0
    offer_tools: bool = True
    purpose: Purpose = "turn"
    """`Dost.prepare` calls this `kind`."""
    overflowed: bool | str = False
    subagent: bool = False
    host: str = ""
    server: str = ""


@dataclass(frozen=True)
class RequestSetup:
    """What the engine works out about a request before any strategy runs."""

    toolbox: Toolbox
    settings_key: str
    """A hash of the settings and of DOST's tools. When it changes, the edits are made again."""
    stages: tuple[Stage, ...]
    """The stages to run. There are none after `dost off`."""
    window: int
    reserved: int
    now: float
    holdout: float = 0
    held_out: bool = False


@dataclass
class SessionContext:
    """A session whose lock is held, with the settings and the strategies that are in force."""

    session: Session
    config: Settings
    plugins: Plugins
    encoders: Encoders
    notify: Callable[[str], None]
    unnamed_request: Record | None = None
    """Between requests of an unnamed conversation, the request that the model is answering."""
    own_past_only: bool = False
    """Whether strategies may read only what this conversation's history has held."""

    def new_request(
        self, conversation: Conversation, setup: RequestSetup, options: RequestOptions
    ) -> tuple[Request, dict[str, Json]]:
        """Returns what hooks are given, with the previous edits in its view, and each strategy's memory."""
        session = self.session
        head = conversation.head
        edits, memory = self._carry_over(conversation, setup)
        thinking_from = conversation.last.thinking_from if conversation.last else 0
        view = View(head, conversation.history, setup.toolbox, edits, thinking_from)

        calibration = self.calibration(head.model)
        limit = calibration.limit(setup.window, head, setup.reserved)
        if options.overflowed and options.purpose != "turn":
            # Only a turn leaves a record, from which the calibration learns the size that was refused.
            limit = int(SHARE_AFTER_REFUSAL * min(limit, view.tokens))

        request = Request(
            view=view,
            outlook=Outlook(limit, len(conversation.history)),
            config=self.config,
            controls=session.controls,
            encoders=self.encoders,
            summaries=session.summaries,
            project=session.project.without_other_sessions() if self.own_past_only else session.project,
            notify=self.notify,
            archive=partial(self._archive, conversation.history),
            outcomes=session.outcomes,
            indexes=conversation.indexes,
            prices=calibration.prices(profile(head.model, self.config.model), self.config.model, head),
            _protection=Protection,
            purpose=options.purpose,
            subagent=options.subagent,
        )
        return request, memory | session.arrivals.memory.get(conversation.root, {})

    def setup_of_last_request(self, conversation: Conversation) -> RequestSetup:
        """Returns the setup for hooks that run between requests."""
        last = conversation.last
        assert last
        own_tools = [tool for tool in self.plugins.tools(self.config) if tool.name in (last.own_tools or ())]
        toolbox = Toolbox(conversation.head.tools, own_tools, may_add=True)
        return RequestSetup(toolbox, last.settings_key, (), last.figures.window, 0, last.time)

    def resume(self, number: int | None = None) -> Conversation | None:
        """Returns the conversation that a call between requests is about. See `Session.resume`."""
        if not self.own_past_only:
            return self.session.resume(number)
        return self.session.resume_at(self.unnamed_request) if self.unnamed_request else None

    def calibration(self, model: str) -> Calibration:
        return load(Calibration, self.session.calibrations.get(model, {}))

    def set_calibration(self, model: str, calibration: Calibration) -> dict[Address, Json]:
        """Changes it in memory, and returns the row for the caller to store."""
        self.session.calibrations[model] = asdict(calibration)
        return {CALIBRATION: self.session.calibrations}

    def _carry_over(
        self, conversation: Conversation, setup: RequestSetup
    ) -> tuple[dict[str, Edit], dict[str, Json]]:
        """Returns the edits and the memory that still hold. Memory ends with a strategy's edits."""
        last = conversation.last
        edits = dict(conversation.edits)
        reset: set[str] = set()
        for edit in conversation.outdated_edits():
            del edits[edit.slot]
            reset.add(edit.strategy)

        if last is None or last.settings_key != setup.settings_key:
            # Under new settings the strategies propose their edits again. One that has no `before_request`
            # hook could not, so it keeps them.
            conversation.indexes = {}
            proposing = {
                plugin.name for plugin, _ in self.plugins.implementations("before_request", self.config)
            }
            keeping = {plugin.name for plugin in self.plugins.enabled(self.config)} - proposing
            reset |= {edit.strategy for edit in edits.values()} - keeping
            if last and not last.settings_key:  # The stored edits could not be rebuilt.
                reset |= proposing
            edits = {slot: edit for slot, edit in edits.items() if edit.strategy in keeping}

        memory = last.memory if last else {}
        return edits, {strategy: values for strategy, values in memory.items() if strategy not in reset}

    def _archive(self, history: list[Step]) -> list[Step]:
        try:
            steps = self.session.journal.archive().steps
        except StoreError:
            # The view has promised that its handles can be recalled, and memory can keep that promise.
            conversations = self.session.conversations.values()
            steps = [step for conversation in conversations for step in conversation.history if step.number]
        if not self.own_past_only:
            return steps
        # Conversations share an unnamed session until they first differ, so it may hold another's steps.
        own = {step.key: step for step in history}
        return [
            step
            for step in steps
            if step.key in own and (step.content == own[step.key].content or is_blanked(own[step.key]))
        ]
