"""One session under the settings in force, with its lock held: what the strategies get to work with."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from dost_plugin.core.conversation import Json, Step, fingerprint
from dost_plugin.core.edits import Edit
from dost_plugin.core.errors import StoreError
from dost_plugin.core.request import Outlook, Request
from dost_plugin.core.strategy import Stage
from dost_plugin.core.toolbox import Toolbox
from dost_plugin.core.view import View
from dost_plugin.engine.hooks import Hooks
from dost_plugin.engine.learning import AFTER_REFUSAL, Learned
from dost_plugin.engine.plugins import Plugins
from dost_plugin.engine.protection import Protection
from dost_plugin.engine.sending import OFFLINE, Circumstances, Sending
from dost_plugin.providers.formats.parsing import Body
from dost_plugin.providers.models import profile
from dost_plugin.retrieval.encoders import Encoders
from dost_plugin.settings.schema import Settings
from dost_plugin.store.journal import LEARNED
from dost_plugin.store.rows import load
from dost_plugin.store.session import Session
from dost_plugin.store.thread import Thread


@dataclass
class Serving:
    session: Session
    config: Settings
    plugins: Plugins
    encoders: Encoders
    notify: Callable[[str], None]

    def corrected(self, sending: Sending, thread: Thread) -> Sending:
        """A new conversation with no tools, where the session's agent has them, is a title or a summary.

        Like a compaction, it is left alone unless it would overflow.
        """
        if sending.purpose != "turn" or thread.head.tools or any(step.has_reply for step in thread.history):
            return sending
        record = self.session.journal.record()
        return (
            replace(sending, purpose="compaction") if record and record.figures.raw_tool_tokens else sending
        )

    def heed_refusal(self, sending: Sending, thread: Thread) -> None:
        if sending.overflowed and sending.purpose == "turn" and thread.last:
            model = thread.head.model
            self.learn(model, self.learned(model).refused(thread.last, thread.head))

    def circumstances(self, body: Body, thread: Thread, sending: Sending, *, rescue: bool) -> Circumstances:
        session, last, head = self.session, thread.last, thread.head
        holdout, held_out = session.draw(self.config.holdout, last)
        off = session.controls.off

        untouched = last is None or last.own_tools is None if rescue else off
        own = None if untouched else [] if held_out else self.plugins.tools(self.config)
        takes_tools = (sending.purpose == "turn" or bool(head.tools)) and "functions" not in body.json
        idle = self.plugins.idle_tools(self.config, every=held_out)
        toolbox = Toolbox(head.tools, own, may_add=sending.offer_tools and takes_tools, idle=idle)

        situation = "off" if off or held_out else fingerprint(self.config.key, toolbox.key)
        if rescue or (last and sending.purpose != "turn"):
            situation = last.situation if last else OFFLINE
        stages = (Stage.GUARD,) if rescue else tuple(Stage)
        if off or held_out:
            stages = (Stage.GUARD,) if off and sending.purpose == "compaction" and not rescue else ()
        if rescue or sending.purpose != "turn":  # the indexes must not run ahead of the stored history
            thread.indexes = {}

        model = profile(head.model, self.config.model)
        if model.guess:
            self.notify(model.guess)
        window, now = sending.window or model.window, session.journal.clock()
        return Circumstances(toolbox, situation, stages, window, sending.reserved, now, holdout, held_out)

    def hooks(self, thread: Thread, given: Circumstances, sending: Sending) -> Hooks:
        head, last, session = thread.head, thread.last, self.session
        learned = self.learned(head.model)
        edits, memory = self._carried_on(thread, given)
        view = View(head, thread.history, given.toolbox, edits, last.thinking_from if last else 0)
        limit = learned.limit(given.window, head, given.reserved)
        if sending.overflowed and sending.purpose != "turn":  # it left no record to take a ceiling from
            limit = int(AFTER_REFUSAL * min(limit, view.tokens))
        request = Request(
            view=view,
            outlook=Outlook(limit, len(thread.history)),
            config=self.config,
            controls=session.controls,
            encoders=self.encoders,
            summaries=session.summaries,
            project=session.project,
            notify=self.notify,
            archive=self._archive,
            outcomes=session.outcomes,
            indexes=thread.indexes,
            prices=learned.prices(profile(head.model, self.config.model), self.config.model, head),
            _protection=Protection,
            purpose=sending.purpose,
            subagent=sending.subagent,
        )
        return Hooks(self.plugins, request, memory | session.arrivals.memory.get(thread.root, {}))

    def learned(self, model: str) -> Learned:
        return load(Learned, self.session.learned.get(model, {}))

    def learn(self, model: str, learned: Learned) -> None:
        self.session.learned[model] = asdict(learned)
        self.session.journal.put({LEARNED: self.session.learned})

    def _carried_on(self, thread: Thread, given: Circumstances) -> tuple[dict[str, Edit], dict[str, Json]]:
        """In a new situation, edits are proposed afresh. A strategy that loses any starts its memory anew."""
        edits, last = dict(thread.edits), thread.last
        lost = {edits.pop(edit.slot).strategy for edit in thread.outdated()}
        if last is None or last.situation != given.situation:
            thread.indexes = {}
            # One with no `before_request` could not propose its edits again.
            proposing = {
                plugin.name for plugin, _ in self.plugins.implementations("before_request", self.config)
            }
            lasting = {plugin.name for plugin in self.plugins.enabled(self.config)} - proposing
            lost |= {edit.strategy for edit in edits.values()} - lasting
            if last and not last.situation:  # the stored edits could not be rebuilt
                lost |= proposing
            edits = {slot: edit for slot, edit in edits.items() if edit.strategy in lasting}
        return edits, {
            name: memory for name, memory in last.memory.items() if name not in lost
        } if last else {}

    def _archive(self) -> list[Step]:
        try:
            return self.session.journal.archive().steps
        except StoreError:  # what is in memory keeps the promise of the handles that are in view
            threads = self.session.threads.values()
            return [step for thread in threads for step in thread.history if step.number]
