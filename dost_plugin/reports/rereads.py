"""Finds the reads that a fold caused: of text that the model had read before, and that is out of view."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.view import View
from dost_plugin.reading.calls import actions


class RereadCounter:
    """Give it each step of a session once, in order."""

    def __init__(self) -> None:
        self._reads: dict[str, list[tuple[Step, Call]]] = defaultdict(list)
        self._lines = cache(_lines)

    def count(self, step: Step, view: Callable[[], View | None]) -> int:
        """`view` makes the one from which the model took this step; None if nothing in it was folded."""
        found = 0
        for call in step.calls:
            paths = {action.path for action in actions(call) if action.verb == "read"}
            earlier = [read for path in paths for read in self._reads[path]]
            if earlier and (seen := view()):
                shown = list(self._copies_shown(call, earlier, seen))
                found += bool(shown) and not any(shown)
            for path in paths:
                self._reads[path].append((step, call))
        return found

    def _copies_shown(self, call: Call, earlier: list[tuple[Step, Call]], view: View) -> Iterator[bool]:
        """Another part of a file, or a file that has changed much, is no copy."""
        lines = self._lines(call)
        for step, read in earlier:
            in_history = step.index < len(view.history) and view.history[step.index] is step
            if in_history and 2 * len(lines & self._lines(read)) > len(lines):
                yield view.shows(step.index)


def _lines(call: Call) -> frozenset[str]:
    """Without line numbers, which an edit shifts."""
    text = call.result.original if call.result else ""
    return frozenset(line.lstrip("0123456789 \t:|→") for line in text.split("\n")) - {""}
