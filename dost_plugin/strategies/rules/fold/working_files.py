"""Chooses the steps that stay in view because the agent is still working on their files.

A model edits freely from a whole read, and distrusts text with gaps. So a read stays as the step that it
was, or not at all. It stays only together with every later edit of its file, so that the model knows the
file just as well as it would with the whole history.
"""

from collections.abc import Collection
from itertools import takewhile

from dost_plugin.core.conversation import Step
from dost_plugin.core.request import Request
from dost_plugin.reading import FileEvent, FileHistory, users_words
from dost_plugin.strategies.rules.fold import budgets


def working_steps(request: Request, last: int, kept: Collection[int]) -> list[int]:
    """Return the steps up to `last` that should stay in view besides those that are `kept`, newest first."""
    view = request.view
    history = request.history
    oldest = max(len(history) - budgets.OLDEST_WORKING_STEP, 1)
    # The user's folded messages stand ahead of the steps that stay, so an older step would be out of order.
    oldest = max(
        [oldest, *(step.index + 1 for step in history[oldest:last] if step.words and users_words(step))]
    )
    all_events = reversed(request.index(FileHistory).events)
    events: dict[int, list[FileEvent]] = {}
    for event in takewhile(lambda event: event.step >= oldest, all_events):
        if event.key:
            events.setdefault(event.step, []).append(event)
    working = _working_files(history[-budgets.WORKING_STEPS :], events)
    if not working:
        return []

    share = budgets.WORKING_OF_HISTORY * sum(step.tokens for step in history)
    room = min(request.config.digest.detail * min(budgets.WORKING_TOKENS, share), request.room // 6)
    # These files have a later change that will be out of view, or have since been replaced whole.
    outdated: set[str] = set()
    later_reads: set[object] = set()
    found = []
    for index, step_events in events.items():
        files = {event.key for event in step_events}
        if files.isdisjoint(working):
            outdated.update(event.key for event in step_events if event.action.verb != "read")
            continue
        reads = {(e.key, e.call.signature) for e in step_events if e.call and e.action.verb == "read"}
        changed = {event.key for event in step_events if event.action.verb != "read"}
        is_shown = index > last or index in kept
        if not is_shown and view.shows(index) and not history[index].words:
            is_useful = any(event.certain and event.key in working for event in step_events)
            is_repeated = not changed and reads <= later_reads
            tokens = view.step_tokens(history[index])
            if is_useful and not is_repeated and files.isdisjoint(outdated) and tokens <= room:
                room -= tokens
                found.append(index)
                is_shown = True
        if is_shown:
            later_reads |= reads
            outdated.update(e.key for e in step_events if e.certain and e.action.verb not in ("read", "edit"))
        else:
            outdated |= changed
    return found


def _working_files(latest: Collection[Step], events: dict[int, list[FileEvent]]) -> set[str]:
    """Return the files that the latest steps change or speak of."""
    recent = [event for step in latest for event in events.get(step.index, ()) if event.certain]
    working = {event.key for event in recent if event.action.verb != "read"}
    said = " ".join(text for step in latest for text in (step.reply, step.words))
    known = {event.key for step_events in events.values() for event in step_events}
    return working | {key for key in known - working if key.rpartition("/")[2] in said}
