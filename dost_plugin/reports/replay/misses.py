"""How often the recorded reply used something that DOST would have had out of view.

No model runs in a replay, so this stands in for harm. A call uses the phrases in its arguments: each file
name, each name that looks like code, and each line of several words. Phrases are compared by their words
alone, so indentation, punctuation and line numbers do not matter. A phrase is missed if the history held
it and the view did not. So is a tool that was not offered.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from dost_plugin.core.conversation import Call, Part, Step
from dost_plugin.core.edits import Edit, Fold, Note, Replace
from dost_plugin.core.view import View
from dost_plugin.reading.calls import command
from dost_plugin.reports.timeline import Timeline, readable_arguments

_WORD = re.compile(r"\w+")
_FILE = re.compile(r"(?<![\w-])[\w-]{2,80}\.[a-z]{1,5}\b")
_CODE = re.compile(r"[^\W_]_|[a-z][A-Z]|[a-z]\d|\d[a-z]")
_LABEL = re.compile(r"(?m)^\w*:(?: |$)")
_CAPTION = re.compile(r"(?m)^(?:description|justification): .*")
_PATCH_HEADER = re.compile(r"\s*(?:\*\*\* |--- |\+\+\+ |@@ -\d|diff --git )")
_SHORTEST_NAME = 7
_FEWEST_WORDS = 5


@dataclass(frozen=True)
class Miss:
    phrase: str
    step: Step | None
    """The latest that held it; None for a tool."""
    cause: Edit | None
    """What took it out of view; None where that happened as the result arrived."""


def find_misses(timeline: Timeline) -> dict[int, list[Miss]]:
    """For each request that was answered with calls, by its place in the timeline: what they missed."""
    search = _Search(timeline)
    misses: dict[int, list[Miss]] = {}
    for moment in timeline.moments:
        if moment.before is not None and moment.new and (calls := moment.new[0].calls):
            view = timeline.view(timeline.moments[moment.before])
            misses[moment.before] = [*_hidden_tools(calls, view), *search.hidden(calls, view)]
    return misses


def _hidden_tools(calls: tuple[Call, ...], view: View) -> list[Miss]:
    hidden = {tool.name for tool in view.hidden} - {
        tool.name for tools in view.loaded.values() for tool in tools
    }
    return [Miss(f"the tool {call.tool}", None, view.offer) for call in calls if call.tool in hidden]


def _readable(text: str) -> str:
    """A script can hold a patch as one string, with its line breaks escaped."""
    return readable_arguments(text).replace("\\n", "\n").replace("\\t", "\t")


def _phrases(call: Call) -> Iterator[str]:
    text = _LABEL.sub("", _CAPTION.sub("", _readable(call.input.text)))
    yield from _FILE.findall(text)
    yield from (word for word in _WORD.findall(text) if len(word) >= _SHORTEST_NAME and _CODE.search(word))
    if "\n" in (command(call) or "\n"):  # a command of one line is composed, not quoted
        yield from (line.strip() for line in text.split("\n") if _is_quotation(line))


def _is_quotation(line: str) -> bool:
    """A patch's headers are the tool's syntax, and a path is one word: the model can write both unaided."""
    words = sum(1 if "/" in piece else len(_WORD.findall(piece)) for piece in line.split())
    return words >= _FEWEST_WORDS and not _PATCH_HEADER.match(line)


def _spaced(text: str) -> str:
    words = _WORD.findall(text.replace("\\n", " ").replace("\\t", " "))
    return f" {' '.join(words)} "


class _Search:
    """An index by word, so that a phrase is looked for only in the parts that hold its rarest one."""

    def __init__(self, timeline: Timeline) -> None:
        self._spaced = cache(_spaced)
        self._holders: dict[str, list[tuple[Step, Part, str]]] = defaultdict(list)
        for step, *_ in timeline.versions.values():
            for part in step.parts:
                holder = step, part, _spaced(_readable(part.text) if part.kind == "call" else part.original)
                words = holder[2] + (self._spaced(part.text) if part.revision else "")
                for word in set(words.split()):
                    self._holders[word].append(holder)

    def hidden(self, calls: tuple[Call, ...], view: View) -> Iterator[Miss]:
        for phrase in dict.fromkeys(phrase for call in calls for phrase in _phrases(call)):
            words = _spaced(phrase)
            removed = self._removed(words, view)
            if removed and not any(words in text for text in self._written(view)):
                yield Miss(phrase, removed[0], self._cause(words, *removed, view))

    def _removed(self, words: str, view: View) -> tuple[Step, Part] | None:
        """The latest part that held these words, if none in view does."""
        latest = None
        for step, part, text in min((self._holders[word] for word in words.split()), key=len, default=[]):
            if step.index < len(view.history) and view.history[step.index] is step:
                arrived = words in (self._spaced(part.text) if part.revision else text)
                if arrived and view.shows(step.index) and not view.replacement(part.at):
                    return None
                if words in text:
                    latest = step, part
        return latest

    def _cause(self, words: str, step: Step, part: Part, view: View) -> Edit | None:
        if part.revision and words not in self._spaced(part.text):
            return None
        folds = (fold for fold in view.folds if fold.first <= step.index <= fold.last)
        return view.replacement(part.at) if view.shows(step.index) else next(folds)

    def _written(self, view: View) -> Iterator[str]:
        """DOST's own text in the view."""
        for edit in view.edits.values():
            if isinstance(edit, Fold):
                yield from map(self._spaced, (edit.user_text, edit.text, edit.system))
            elif isinstance(edit, Note):
                yield self._spaced(edit.text)
            elif isinstance(edit, Replace) and view.replacement(edit.at) is edit:
                yield self._spaced(_readable(edit.text))
