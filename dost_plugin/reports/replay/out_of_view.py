"""Finds where a recorded reply used something that DOST would have had out of view.

No model runs in a replay, so this stands in for harm. A tool call *uses* the phrases in its arguments: each
file name, each name that looks like code, and each line of several words. A phrase is *missed* if the history
held it and the view did not. Phrases are compared by their words alone, so that indentation, punctuation and
line numbers do not matter. A call to a tool that was hidden is a miss too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from dost_plugin.core.conversation import Call
from dost_plugin.reading import command
from dost_plugin.reports.content import readable_text
from dost_plugin.reports.passages import Passage, PassageIndex
from dost_plugin.reports.timeline import PastRequest

_WORD = re.compile(r"\w+")
_FILE_NAME = re.compile(r"(?<![\w-])[\w-]{2,80}\.[a-z]{1,5}\b")
_LOOKS_LIKE_CODE = re.compile(r"[^\W_]_|[a-z][A-Z]|[a-z]\d|\d[a-z]")
_ARGUMENT_NAME = re.compile(r"(?m)^\w*:(?: |$)")
_CAPTION = re.compile(r"(?m)^(?:description|justification): .*")
_PATCH_HEADER = re.compile(r"\s*(?:\*\*\* |--- |\+\+\+ |@@ -\d|diff --git )")
_MIN_NAME_LENGTH = 7
_MIN_LINE_WORDS = 5


@dataclass(frozen=True)
class Miss:
    text: str
    """The phrase as the history had it, so that a search finds it, or the name of the hidden tool."""
    definition: Passage | None = None
    """The hidden tool's definition."""


def find_misses(index: PassageIndex) -> dict[int, list[Miss]]:
    """For each request that was answered with tool calls, by its index, list what those calls missed."""
    words = _WordIndex(index.passages)
    definitions = {passage.tool: passage for passage in index.passages if passage.tool and not passage.step}
    state = _ViewState(index)
    misses: dict[int, list[Miss]] = {}
    for request in index.timeline.requests:
        if not (request.previous and request.new_steps and request.new_steps[0].calls):
            continue
        calls = request.new_steps[0].calls
        state.move_to(request.previous)
        found = [Miss(c.tool, definitions[c.tool]) for c in calls if definitions.get(c.tool) in state.removed]
        for phrase in dict.fromkeys(phrase for call in calls for phrase in _phrases(call)):
            holders = words.passages_with(phrase)
            removed = [passage for passage in holders if passage in state.removed and not passage.edit]
            if removed and state.visible.isdisjoint(holders):
                found.append(Miss(_as_written(phrase, removed[-1].text)))
        misses[request.previous.index] = found
    return misses


class _ViewState:
    """The passages that are in view at one request, and those that DOST has taken out of it."""

    def __init__(self, index: PassageIndex) -> None:
        self._index = index
        self._request: PastRequest | None = None
        self.visible: set[Passage] = set()
        self.removed: set[Passage] = set()

    def move_to(self, request: PastRequest) -> None:
        chain = request.chain()
        if self._request in chain:
            chain = chain[chain.index(self._request) + 1 :]
        else:
            self.visible.clear()
            self.removed.clear()
        for each in chain:
            change = self._index.changes[each.index]
            self.visible.update(change.entered)
            self.removed.difference_update(change.entered)
            self.visible.difference_update(passage for passage, _ in change.left)
            self.removed.update(passage for passage, cause in change.left if cause.strategy)
        self._request = request


class _WordIndex:
    """An index by word, so that a phrase is looked for only in the passages that hold its rarest word."""

    def __init__(self, passages: list[Passage]) -> None:
        self._holders: dict[str, list[tuple[Passage, str]]] = defaultdict(list)
        for passage in passages:
            words = _words(passage.searchable)
            for word in set(words.split()):
                self._holders[word].append((passage, words))

    def passages_with(self, phrase: str) -> list[Passage]:
        wanted = _words(phrase)
        candidates = min((self._holders[word] for word in wanted.split()), key=len, default=[])
        return [passage for passage, words in candidates if wanted in words]


def _words(text: str) -> str:
    """Reduce a text to its words in lower case, with a space before and after each."""
    return f" {' '.join(_WORD.findall(_unescaped(text))).lower()} "


def _unescaped(text: str) -> str:
    """A script can hold a patch as one string, with its line breaks escaped."""
    return text.replace("\\n", "\n").replace("\\t", "\t")


def _as_written(phrase: str, text: str) -> str:
    """Find a phrase's words in a text, and return them with the punctuation that they have there."""
    pattern = r"(?:\\[nt]|\W)+".join(_WORD.findall(_unescaped(phrase)))
    found = re.search(pattern, text, re.IGNORECASE)
    return found[0] if found else phrase


def _phrases(call: Call) -> Iterator[str]:
    text = _unescaped(readable_text(call.input, call.input.text))
    text = _ARGUMENT_NAME.sub("", _CAPTION.sub("", text))
    yield from _FILE_NAME.findall(text)
    for word in _WORD.findall(text):
        if len(word) >= _MIN_NAME_LENGTH and _LOOKS_LIKE_CODE.search(word):
            yield word
    shell_command = command(call)
    if (
        not shell_command or "\n" in shell_command
    ):  # the model composes a one-line command, and quotes nothing
        yield from (line.strip() for line in text.split("\n") if _is_quotation(line))


def _is_quotation(line: str) -> bool:
    """A patch's headers are the tool's syntax, and a path is one word: the model can write both unaided."""
    words = sum(1 if "/" in piece else len(_WORD.findall(piece)) for piece in line.split())
    return words >= _MIN_LINE_WORDS and not _PATCH_HEADER.match(line)
