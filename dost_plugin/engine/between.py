"""What a host asks between two requests: a turn has ended, the model has called a tool, usage has come."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dost_plugin.core.conversation import Json, handles_in
from dost_plugin.core.errors import StoreError
from dost_plugin.core.toolbox import Toolbox
from dost_plugin.engine.arrival import turn_of
from dost_plugin.engine.hooks import Hooks
from dost_plugin.engine.sending import Circumstances, Sending
from dost_plugin.engine.serving import Serving
from dost_plugin.providers.usage import is_one_pass, read_usage
from dost_plugin.store.thread import Thread


def end_turn(serving: Serving) -> None:
    session = serving.session
    thread = session.resume()
    if not (thread and thread.last) or session.controls.off or thread.last.held_out:
        return
    turn = turn_of(thread.history)
    if not session.journal.row(turn):
        hooks = _idle_hooks(serving, thread)
        hooks.fire("on_turn_end")
        session.amend(thread.last.key, {turn: True}, memory=hooks.memory)


def call_tool(serving: Serving, name: str, arguments: Mapping[str, Any]) -> str:
    session = serving.session
    plugins = {tool.name: plugin for plugin, tool in serving.plugins.with_tools(serving.config)}
    if name not in plugins:
        return f"Error: DOST has no tool {name} here. It has: {', '.join(plugins) or 'none'}."
    try:
        thread = session.resume(next(handles_in(arguments), None))
    except StoreError:
        if (thread := session.latest) is None:
            raise
    if not (thread and thread.last):
        return "Error: DOST holds nothing of this session just now. Carry on with the task."
    plugin, hooks = plugins[name], _idle_hooks(serving, thread)
    before = hooks.memory.get(plugin.name, {})
    answer = f"Error: {name} is not available just now. Carry on without it."
    with hooks.isolated(plugin.name, None), hooks.request_for(plugin) as request:
        answer = str(plugin.strategy.answer(request, arguments))
    if hooks.memory.get(plugin.name, {}) != before:
        session.amend(thread.last.key, {}, memory=hooks.memory)
    return answer


def report_usage(
    serving: Serving, reported: Mapping[str, Any], body: Json | None, quota: Json | None
) -> None:
    session, usage = serving.session, read_usage(reported)
    tip = session.refresh()
    if usage and tip:
        record = session.amend(session.tip_of(body) if body else tip["key"], {}, usage=usage, quota=quota)
        if record and is_one_pass(reported):
            serving.learn(record.model, serving.learned(record.model).taught(record, usage))


def renew_cache(serving: Serving) -> None:
    if tip := serving.session.refresh():
        serving.session.amend(tip["key"], {}, renewed=serving.session.journal.clock())


def carry_on(serving: Serving, earlier: str) -> None:
    journal = serving.session.journal
    if pins := replace(journal, session=earlier).controls().pins:
        controls = journal.controls()
        journal.set_controls(replace(controls, pins=tuple(dict.fromkeys(pins + controls.pins))))


def as_left(serving: Serving, thread: Thread) -> Circumstances:
    """Those of the thread's latest request."""
    last = thread.last
    assert last
    own = [tool for tool in serving.plugins.tools(serving.config) if tool.name in (last.own_tools or ())]
    toolbox = Toolbox(thread.head.tools, own, may_add=True)
    return Circumstances(toolbox, last.situation, (), last.figures.window, 0, last.time)


def _idle_hooks(serving: Serving, thread: Thread) -> Hooks:
    return serving.hooks(
        thread, as_left(serving, thread), Sending(subagent=bool(thread.last and thread.last.subagent))
    )
