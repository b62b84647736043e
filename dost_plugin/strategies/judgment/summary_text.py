"""Writes the transcript that the summary model reads, and checks the summary that it returns."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from dost_plugin.core.conversation import Call, Step
from dost_plugin.core.tokens import count_tokens
from dost_plugin.reading import clip, hosts_words, subject, unwrapped, users_words

_BASE64 = re.compile(r"[A-Za-z0-9+/]{200,}+=*|(?:[A-Za-z0-9+/]{60,80}+\r?\n){3,}+")
_GAP = re.compile(r"\[DOST: [\d,]+ \w+ left out\.\]")
_EXCUSE = re.compile(r"(?i)\W*(?:error\b|(?:i am |i.m )?sorry|i (?:cannot|can.t|apologi))")
_WORD = re.compile(r"[\u3040-\u9fff]{2}|[^\W_]{4,}")  # Chinese and Japanese have no spaces.
_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|[。！？]|$)\s*", re.MULTILINE)
_NAME = re.compile(r"\b(?:[a-z\d]+(?:_[a-z\d]+)+|[\w-]{2,}\.[a-z]{2,4}|[a-z]*\d{2}[a-z\d]*)\b", re.ASCII)
_LEAST_SHARED_WORDS = 0.5  # The share of a summary's words that the conversation must have too.
_LEAST_DISTINCT_SENTENCES = 0.6  # Below this share, the model is repeating itself.


class Detail(NamedTuple):
    """How much of a conversation the transcript tells."""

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
    """Tell as much as fits, up to the last step's reply. The user's words after it open a new turn."""
    for detail in _DETAILS:
        whole = "\n".join(_lines(steps, failed, detail))
        if count_tokens(whole) <= tokens:
            return whole
    text = whole
    length = len(whole) * tokens // count_tokens(whole)
    while count_tokens(text) > tokens:
        text = clip(whole, length)
        length = length * 4 // 5
    return text


def _lines(steps: Sequence[Step], failed: Collection[Call], detail: Detail) -> Iterator[str]:
    for has_users_words, run in groupby(steps, key=lambda step: bool(users_words(step))):
        if not has_users_words:
            working = list(run)
            for step in working[max(len(working) - detail.steps, 0) :]:
                yield from _work_lines(step, failed, detail)
            continue
        for step in run:
            if step.calls and detail.steps:
                yield from _work_lines(step, failed, detail)
            if step.index > 0:
                answer = "" if step.calls else step.reply
                yield _line("Agent's answer", answer or "(none yet)", detail.message)
            if step is not steps[-1]:
                # Not "User": a small model would take the request for a summary to be theirs too.
                yield _line("Human", users_words(step), detail.message)


def _work_lines(step: Step, failed: Collection[Call], detail: Detail) -> Iterator[str]:
    if step.reply:
        yield _line("Agent, still working", step.reply, 2 * detail.result + 200)
    for call in step.calls:
        yield _line("Failed call" if call in failed else "Call", f"{call.tool} {subject(call)}", 250)
        if output := unwrapped(call.output):
            yield _line("Result", output, detail.result)
    if output := hosts_words(step):
        yield _line("Result", output, detail.result)


def _line(speaker: str, text: str, length: int) -> str:
    """Write one line, so that no part of a result passes for the user's, and no layout invites a copy."""
    text = _GAP.sub("…", clip(_BASE64.sub("(binary data)", text), length))
    return f"{speaker}: {' '.join(text.split())}"


def usable_summary(reply: str, instructions: str, source: str) -> str:
    """Return the reply without the sentences that make up a name, or an empty string if it cannot be used."""
    summary = reply.rpartition("</think>")[2].strip()
    if _EXCUSE.match(summary):
        return ""
    known = source.lower()
    sentences = _SENTENCE.findall(summary)
    kept = [
        sentence for sentence in sentences if all(name in known for name in _NAME.findall(sentence.lower()))
    ]
    if 2 * len(kept) < len(sentences):
        return ""

    stripped = (sentence.strip("#*-: \t\n") for sentence in kept)
    statements = [sentence for sentence in stripped if sentence and sentence not in instructions]
    if len(set(statements)) <= _LEAST_DISTINCT_SENTENCES * len(statements):
        return ""
    if _is_mostly_copied(statements, source) or not _is_on_subject(statements, instructions, source):
        return ""
    return "".join(kept).strip()


def _is_mostly_copied(statements: Sequence[str], source: str) -> bool:
    conversation = source.rpartition("<conversation")[2]
    copied = sum(len(statement) for statement in statements if statement in conversation)
    return 2 * copied > sum(map(len, statements))


def _is_on_subject(statements: Sequence[str], instructions: str, source: str) -> bool:
    # Words of the instructions prove nothing, since a confused model summarises those.
    stems = _stems(" ".join(statements)) - _stems(instructions)
    return len(stems & _stems(source)) >= max(3, _LEAST_SHARED_WORDS * len(stems))


def _stems(text: str) -> set[str]:
    return {word[:5] for word in _WORD.findall(text.lower())}
