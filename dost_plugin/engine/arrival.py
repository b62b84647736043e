"""Tells the strategies what has happened since the last request, each thing once."""

from collections.abc import Sequence

from dost_plugin.core.conversation import Step
from dost_plugin.core.strategy import Stage
from dost_plugin.engine.hooks import Hooks
from dost_plugin.engine.planner import Planner
from dost_plugin.store.arrivals import Arrivals
from dost_plugin.store.base import Address
from dost_plugin.store.journal import Journal
from dost_plugin.store.thread import Thread


def announce_results(hooks: Hooks, planner: Planner, thread: Thread, arrivals: Arrivals) -> None:
    hooks.arrivals, before = arrivals, dict(hooks.memory)
    listeners = hooks.plugins.implementations("after_tool_result", hooks.request.config)
    for index in thread.unheard:
        for number, call in enumerate(thread.history[index].calls):
            if call.result and arrivals.hear(call):
                hooks.arriving |= {call.input.at, call.result.at}
                for plugin, hook in listeners:  # each gets the call as the one before it left it
                    hooks.run(plugin, hook, planner, Stage.ARRIVE, call=thread.history[index].calls[number])
    # This request may never be stored, and the hooks will not fire again.
    if changed := {name: memory for name, memory in hooks.memory.items() if memory != before.get(name, {})}:
        arrivals.memory.setdefault(thread.root, {}).update(changed)


def announce_turns(hooks: Hooks, thread: Thread, journal: Journal) -> None:
    """Where the host has not reported a turn's end, the start of the next one shows it."""
    for step in (thread.history[index] for index in thread.new):
        if step.words and step.turn and step.has_reply:
            turn = turn_of(thread.history[: step.index])
            if turn not in thread.rows and not journal.row(turn):
                thread.rows[turn] = True
                hooks.fire("on_turn_end")


def turn_of(history: Sequence[Step]) -> Address:
    """The row that says that the last turn of this history has ended."""
    return "turns", next((step for step in reversed(history) if step.words), history[0]).key
