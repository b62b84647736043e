"""What the summary model is given to read, and whether what it wrote can be used."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.tokens import count
from dost_plugin.reading import clip
from dost_plugin.reading.calls import subject
from dost_plugin.reading.output import unwrapped
from dost_plugin.reading.voices import hosts_words, users_words

_BASE64 = re.compile(r"[A-Za-z0-9+/]{200,}+=*|(?:[A-Za-z0-9+/]{60,80}+\r?\n){3,}+")
_GAP = re.compile(r"\[DOST: [\d,]+ \w+ left out\.\]")
_EXCUSE = re.compile(r"(?i)\W*(?:error\b|(?:i am |i.m )?sorry|i (?:cannot|can.t|apologi))")
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W_]{4,}")  # Chinese and Japanese have no spaces
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|[。！？]|$)\s*", re.MULTILINE)
_NAME = re.compile(r"\b(?:[a-z\d]+(?:_[a-z\d]+)+|[\w-]{2,}\.[a-z]{2,4}|[a-z]*\d{2}[a-z\d]*)\b", re.ASCII)
_ON_SUBJECT = 0.5  # the least share of a summary's words that the conversation has too


class Detail(NamedTuple):
    message: int
    """Characters of what the user wrote, and of each final answer."""
    steps: int = 0
    """How many of each turn's last working steps are told."""
    result: int = 0
    """Characters of each result."""


# Work in progress gives way before the answers do: a small model takes "Now I will fix it" for a fix.
_DETAILS = (
    *(Detail(3_000, sys.maxsize, result) for result in (1_500, 400, 100)),
    *(Detail(3_000, steps, 100) for steps in (20, 8, 3)),
    *map(Detail, (3_000, 2_000, 1_300, 800, 500, 300)),
)


def transcript(steps: Sequence[Step], failed: Collection[Call], tokens: int) -> str:
    """As much as fits, up to the reply of the last step: the user's words after it open another turn."""
    for detail in _DETAILS:
        whole = text = "\n".join(_lines(steps, failed, detail))
        if count(text) <= tokens:
            return text
    length = len(whole) * tokens // count(whole)
    while count(text) > tokens:
        text, length = clip(whole, length), length * 4 // 5
    return text


def _lines(steps: Sequence[Step], failed: Collection[Call], detail: Detail) -> Iterator[str]:
    for spoken, run in groupby(steps, key=lambda step: bool(users_words(step))):
        for step in run if spoken else list(run)[::-1][: detail.steps][::-1]:
            if not spoken or step.calls:
                yield from _work(step, failed, detail) if detail.steps else ()
            if spoken and step.index:
                answer = "" if step.calls else step.reply
                yield _line("Agent's answer", answer or "(none yet)", detail.message)
            if spoken and step is not steps[-1]:
                # Not "User": a small model would take the request for a summary to be theirs too.
                yield _line("Human", users_words(step), detail.message)


def _work(step: Step, failed: Collection[Call], detail: Detail) -> Iterator[str]:
    said = [("Agent, still working", step.reply, 2 * detail.result + 200)]
    for call in step.calls:
        said.append(("Failed call" if call in failed else "Call", f"{call.tool} {subject(call)}", 250))
        said.append(("Result", unwrapped(call.output), detail.result))
    said.append(("Result", hosts_words(step), detail.result))
    return (_line(*line) for line in said if line[1])


def _line(speaker: str, text: str, length: int) -> str:
    """One line, so that no part of a result passes for the user's, and no layout invites a copy."""
    text = _GAP.sub("…", clip(_BASE64.sub("(binary data)", text), length))
    return f"{speaker}: {' '.join(text.split())}"


def usable(reply: str, instructions: str, source: str) -> str:
    """Less the sentences with a made-up name. Empty if it is off the subject, a loop or a copy."""
    summary, known = reply.rpartition("</think>")[2].strip(), source.lower()
    every = _SENTENCE.findall(summary)
    kept = [each for each in every if all(name in known for name in _NAME.findall(each.lower()))]
    said = [line for each in kept if (line := each.strip("#*-: \t\n")) and line not in instructions]
    if not said or _EXCUSE.match(summary) or len(set(said)) <= 0.6 * len(said) or 2 * len(kept) < len(every):
        return ""
    conversation = source.rpartition("<conversation")[2]
    if 2 * sum(len(line) for line in said if line in conversation) > sum(map(len, said)):
        return ""
    # Words of the instructions prove nothing: a confused model summarises those.
    stems = _stems(" ".join(said)) - _stems(instructions)
    shared = len(stems & _stems(source))
    return "".join(kept).strip() if shared >= max(3, _ON_SUBJECT * len(stems)) else ""


def _stems(text: str) -> set[str]:
    return {word[:5] for word in _WORD.findall(text.lower())}
