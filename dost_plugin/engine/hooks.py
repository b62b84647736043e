"""Calls the strategies' hooks, each with its own settings and memory.

A strategy that raises is skipped: its edits and its changes to memory are undone, and the user is told.
"""

import json
from collections.abc import Mapping
from typing import Any

import pluggy

from dost_plugin.core.conversation import At, Call, Json
from dost_plugin.core.edits import Edit, Note, Replace
from dost_plugin.core.errors import StoreError
from dost_plugin.core.pacing import give_way
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage
from dost_plugin.engine.planner import Checkpoint, Planner
from dost_plugin.engine.plugins import Plugin, Plugins, failure_message
from dost_plugin.engine.protection import Protection
from dost_plugin.engine.validation import check_fields, validate
from dost_plugin.providers.formats.content import clone
from dost_plugin.store.arrivals import Arrivals
from dost_plugin.store.conversation import Conversation, starts_turn, turn_address
from dost_plugin.store.session import Session


class Hooks:
    """The hooks of one request. Between requests there is no planner, and nothing can be edited."""

    def __init__(
        self, plugins: Plugins, request: Request, memory: dict[str, Json], planner: Planner | None = None
    ) -> None:
        self.memory = memory
        """Each strategy's `request.memory`."""
        self._plugins = plugins
        self._request = request
        self._planner = planner
        self._arrivals = Arrivals()
        self._arriving: set[At] = set()
        """The calls and results that DOST sees for the first time."""

    def announce_results(self, session: Session, conversation: Conversation) -> None:
        """Calls `after_tool_result` for each result that is new."""
        self._arrivals = session.arrivals
        memory_before = dict(self.memory)
        listeners = self._plugins.implementations("after_tool_result", self._request.config)
        for index in conversation.unannounced:
            for number, call in enumerate(conversation.history[index].calls):
                if call.result is None or not session.arrivals.mark_announced(call):
                    continue
                self._arriving |= {call.input.at, call.result.at}
                for plugin, hook in listeners:
                    # Each strategy gets the call as the one before it has left it.
                    self._run(plugin, hook, Stage.ARRIVE, conversation.history[index].calls[number])
        self._keep_memory_until_saved(conversation, memory_before)

    def announce_ended_turns(self, session: Session, conversation: Conversation) -> None:
        """Calls `on_turn_end` where a new turn has begun, and the host did not report the end of the last."""
        memory_before = dict(self.memory)
        for index in conversation.new:
            if not starts_turn(conversation.history[index]):
                continue
            address = turn_address(conversation.history[:index])
            if session.get_rows(conversation, [address])[0]:
                continue
            conversation.rows_to_write[address] = True
            if address[1] not in session.arrivals.ended_turns:
                session.arrivals.ended_turns.add(address[1])
                self.end_turn()
        self._keep_memory_until_saved(conversation, memory_before)

    def run_stage(self, stage: Stage) -> None:
        """Calls `before_request` of the strategies in one stage, and passes their edits to the planner."""
        assert self._planner
        self._planner.begin(stage)
        for plugin, hook in self._plugins.implementations("before_request", self._request.config):
            if plugin.stage is stage:
                self._run(plugin, hook, stage)

    def end_turn(self) -> None:
        for plugin, hook in self._plugins.implementations("on_turn_end", self._request.config):
            self._run(plugin, hook, None)

    def answer(self, plugin: Plugin, arguments: Mapping[str, Any]) -> str | None:
        """Returns a strategy's answer to a call of its tool, or None if the strategy failed."""
        try:
            request = self._request_for(plugin)
            answer = str(plugin.strategy.answer(request, arguments))
            self._save_memory(plugin, request)
        except StoreError:
            raise
        except (Exception, SystemExit) as error:
            self._request.notify(failure_message(plugin.name, error))
            return None
        return answer

    def _run(
        self, plugin: Plugin, hook: pluggy.HookImpl, stage: Stage | None, call: Call | None = None
    ) -> None:
        """Calls one hook. `stage` is None for a hook that cannot edit."""
        give_way()
        planner = self._planner
        checkpoint: Checkpoint | None = None
        try:
            request = self._request_for(plugin)
            offered = {"request": request, "call": call}
            edits: Any = hook.function(*[offered[name] for name in hook.argnames])
            revisions: dict[At, str] = {}
            for edit in [edits] if isinstance(edits, Edit) else edits or ():
                if planner is None or stage is None:
                    continue
                checkpoint = checkpoint or planner.checkpoint()
                if stage is not Stage.ARRIVE or not self._take_as_revision(edit, plugin, revisions, call):
                    planner.propose(edit, plugin.name, stage)
            self._save_memory(plugin, request)
            for at, text in revisions.items():
                self._revise(at, text, plugin.name)
        except StoreError:
            raise
        except (Exception, SystemExit) as error:
            self._request.notify(failure_message(plugin.name, error))
            if planner and checkpoint:
                planner.roll_back(checkpoint)
        if planner and checkpoint:
            planner.settle(checkpoint)

    def _request_for(self, plugin: Plugin) -> Request:
        request = object.__new__(Request)
        vars(request).update(vars(self._request))  # `copy.copy` takes five times as long.
        request.settings = plugin.settings(request.config)
        request.memory = clone(self.memory.get(plugin.name, {}))
        return request

    def _save_memory(self, plugin: Plugin, request: Request) -> None:
        """Keeps the memory as the store will give it back, so that a restart changes nothing."""
        if request.memory != self.memory.get(plugin.name, {}):
            self.memory[plugin.name] = json.loads(json.dumps(request.memory or {}))

    def _keep_memory_until_saved(self, conversation: Conversation, before: dict[str, Json]) -> None:
        """These hooks are called only once, so their memory has to outlive a request that is not saved."""
        changed = {name: memory for name, memory in self.memory.items() if memory is not before.get(name)}
        if changed:
            self._arrivals.memory.setdefault(conversation.root, {}).update(changed)

    def _take_as_revision(
        self, edit: Edit, plugin: Plugin, revisions: dict[At, str], call: Call | None
    ) -> bool:
        """Adds an edit to `revisions` if it changes a new result for good, and not just the view of it.

        That is any `Replace` or `Note` that `after_tool_result` makes on what is arriving, and a `Replace` of
        a new result in the stage `ARRIVE` that is not `faithful`. Returns False to leave it to the planner.
        """
        view = self._request.view
        from_result_hook = call is not None
        if from_result_hook and type(edit) is Note and edit.part is not None:
            check_fields(edit)
            at = (edit.step, edit.part)
            edit = Replace(at, f"{revisions.get(at, view.part(at).text)}\n{edit.text}")
        if type(edit) is not Replace or edit.needs:
            return False
        part = view.part(edit.at)
        if not from_result_hook and (edit.faithful or part.kind != "result"):
            return False
        if part.at not in self._arriving:
            # When the cache expires, old results count as fresh again. No strategy may revise one twice.
            revised_before = part.revision is not None and plugin.name in dict(part.revision.saved)
            return revised_before and not from_result_hook
        if validate(edit, self._request, guard=False) is None:
            return False
        revisions[part.at] = edit.text
        return True

    def _revise(self, at: At, text: str, strategy: str) -> None:
        assert self._planner
        view = self._request.view
        if text == view.part(at).text:
            return
        self._planner.revise(self._arrivals.revise(view.history[at[0]], at, text, strategy), at)
        # A result's text changed. Drop each index that has already read that step, so that it is rebuilt.
        # `Protection` keeps no text.
        indexes = self._request.indexes
        for kind, (_, steps_read) in list(indexes.items()):
            if steps_read > at[0] and kind is not Protection:
                del indexes[kind]
