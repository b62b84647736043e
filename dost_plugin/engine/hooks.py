"""Calls the strategies' hooks."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pluggy

from dost_plugin.core.conversation import At, Json
from dost_plugin.core.edits import Edit, Note, Replace
from dost_plugin.core.errors import StoreError
from dost_plugin.core.pacing import give_way
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage
from dost_plugin.engine.admission import admit, check_fields
from dost_plugin.engine.planner import Planner
from dost_plugin.engine.plugins import Plugin, Plugins, failure
from dost_plugin.engine.protection import Protection
from dost_plugin.store.arrivals import Arrivals


@dataclass
class Hooks:
    """Calls strategies, each with its own settings and memory. One that raises is skipped and reported."""

    plugins: Plugins
    request: Request
    memory: dict[str, Json]
    arrivals: Arrivals = field(default_factory=Arrivals)
    arriving: set[At] = field(default_factory=set)
    """The calls and results that DOST sees for the first time."""

    def fire(self, name: str, planner: Planner | None = None, stage: Stage | None = None) -> None:
        for plugin, hook in self.plugins.implementations(name, self.request.config):
            if stage in (None, plugin.stage):
                self.run(plugin, hook, planner, plugin.stage)

    def run(
        self, plugin: Plugin, hook: pluggy.HookImpl, planner: Planner | None, stage: Stage, **arguments: Any
    ) -> None:
        give_way()
        with self.isolated(plugin.name, planner):
            revised: dict[At, str] = {}
            with self.request_for(plugin) as request:
                offered = {"request": request, **arguments}
                edits: Any = hook.function(*(offered[name] for name in hook.argnames))
                for edit in [edits] if isinstance(edits, Edit) else edits or ():
                    if stage is Stage.ARRIVE and self._revises(edit, plugin, revised, "call" in arguments):
                        continue
                    if planner:
                        planner.propose(edit, plugin.name, stage)
            for at, text in revised.items():
                assert planner
                self._revise(at, text, plugin.name, planner)

    @contextmanager
    def request_for(self, plugin: Plugin) -> Iterator[Request]:
        """Memory counts only once the strategy has finished, and only as JSON keeps it."""
        request, memory = object.__new__(Request), self.memory.get(plugin.name, {})
        vars(request).update(vars(self.request))  # `copy` takes five times as long
        request.settings, request.memory = plugin.settings(request.config), _as_stored(memory)
        yield request
        self.memory[plugin.name] = memory if request.memory == memory else _as_stored(request.memory)

    @contextmanager
    def isolated(self, name: str, planner: Planner | None) -> Iterator[None]:
        checkpoint = planner.checkpoint() if planner else None
        try:
            yield
        except StoreError:
            raise
        except (Exception, SystemExit) as error:
            self.request.notify(failure(name, error))
            if planner and checkpoint:
                planner.roll_back(checkpoint)
        if planner and checkpoint and checkpoint.edits != planner.view.edits:
            planner.tidy()

    def _revises(self, edit: Edit, plugin: Plugin, revised: dict[At, str], is_announced: bool) -> bool:
        """Whether an edit made on arrival changes the result itself, and not just how the view shows it."""
        view = self.request.view
        if is_announced and type(edit) is Note and edit.part is not None:
            check_fields(edit)
            at = edit.step, edit.part
            edit = Replace(at, f"{revised.get(at, view.part(at).text)}\n{edit.text}")
        if type(edit) is not Replace or edit.needs:
            return False
        part = view.part(edit.at)
        if not is_announced and (edit.faithful or part.kind != "result"):
            return False
        if part.at not in self.arriving:  # a cold cache makes it fresh again, but it is not edited twice
            return not is_announced and part.revision is not None and plugin.name in dict(part.revision.saved)
        if admit(edit, self.request, guard=False) is None:
            return False
        revised[part.at] = edit.text
        return True

    def _revise(self, at: At, text: str, strategy: str, planner: Planner) -> None:
        view, indexes = self.request.view, self.request.indexes
        if text != view.part(at).text:
            planner.revise(self.arrivals.revise(view.history[at[0]], at, text, strategy), at)
            # An index that ran ahead has read the old text. `Protection` keeps none.
            for kind in [
                kind for kind, (_, done) in indexes.items() if done > at[0] and kind is not Protection
            ]:
                del indexes[kind]


def _as_stored(memory: Json) -> Json:
    return json.loads(json.dumps(memory)) if memory else {}
