"""What was said and done, in order. Most things come in a short form and a full one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import count

from dost_plugin.core.conversation import Call, Step, strings
from dost_plugin.core.request import Request
from dost_plugin.core.services import Summary
from dost_plugin.core.tokens import estimate_tokens
from dost_plugin.reading import (
    FileHistory,
    Remark,
    Speaker,
    escape_markers,
    find_rules,
    json_as_lines,
    one_line,
    only_looks,
    quoted,
    refused,
    remarks,
    shorten_prose,
    subagent_report,
    user_reply,
    without_edit_blocks,
    without_pastes,
)
from dost_plugin.strategies.rules.fold import budgets
from dost_plugin.strategies.rules.fold.budgets import Allowance, Entry, Worth
from dost_plugin.strategies.rules.fold.call_lines import CallLines
from dost_plugin.strategies.rules.fold.labels import at, label
from dost_plugin.strategies.rules.fold.task_source import TaskSources
from dost_plugin.strategies.spans import Span, placed_spans

_ONE_ELEMENT = re.compile(r"<([\w-]+)>(.*)</\1>", re.DOTALL)
_FRAMED_RESULT = re.compile(
    r"(?s)<summary>(?P<summary>[^<]*)</summary>.{0,500}?<result>(?P<result>.*)</result>"
)
# One sentence that only announces a lookup. The digest leaves the lookup out, so this goes too.
_ANNOUNCEMENT = re.compile(
    r"(?i)(?:now,? |first,? |next,? )?(?:let me|let's|I'll) (?:also |first |now )?"
    r"(?:check|look|see|read|search|find|examine|explore|view|inspect) (?:[^.\n]|\.(?=\w)){1,140}[.:]?"
)
_LONG_REMARK = 160  # characters
_MESSAGE_START = 80  # characters
_FEWEST_REPEATS = 4  # that make a short line stand once; each "yes" answers something else
_MOST_RULES = 12  # that are rescued from the part of a message that is cut
_END_OF_STEP = 10**5  # an order that comes after all the calls of a step

Place = tuple[int, int]


@dataclass(frozen=True)
class Message:
    """Something that the user typed."""

    place: Place
    text: str
    lead: str = ""
    """The question or the call that it answers."""
    in_result: bool = False
    """It came inside a tool's result, as an answer or while the agent was working."""


class Story:
    """An index of all that the digest could tell of each step."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._entries: list[Entry] = []
        self._answers: list[tuple[Place, str]] = []
        """The replies that ended a turn."""
        self._lasting: list[tuple[Place, Remark]] = []
        self._summaries: list[tuple[int, Span]] = []
        self._call_lines = CallLines()
        self._rules: dict[str, tuple[list[str], list[str]]] = {}

    def add(self, step: Step, request: Request) -> None:
        places = ((step.index, order) for order in count())
        heard = remarks(step)
        typed = "".join(remark.text for remark in heard if remark.speaker is Speaker.USER)
        self._add_reply(step, next(places), typed)
        for call in step.calls:
            self._add_call(call, next(places), request)
        for remark in heard:
            if remark.speaker is Speaker.USER:
                in_message = any(remark.text in part.text for part in step.parts if part.kind != "result")
                in_result = bool(step.calls) and not in_message
                self.messages.append(Message(next(places), remark.text, in_result=in_result))
            else:
                self._add_remark(remark, next(places))
        for part in step.parts:
            if part.kind == "report" and part.text:
                sender = one_line(part.tool, budgets.LABEL) or "another agent"
                self._entries += _report(next(places), f"A report from {sender}:", part.text)
        attached = [one_line(p.text, budgets.LABEL) for p in step.parts if p.kind in ("media", "document")]
        if attached and (typed or not step.calls):
            text = escape_markers(f"Attached: {'; '.join(attached)}")
            self._entries.append(Entry(next(places), text, Worth.MESSAGE, from_tool=True))

    def _add_reply(self, step: Step, place: Place, typed: str) -> None:
        text = without_edit_blocks(step.reply)
        if not text or (step.calls and _ANNOUNCEMENT.fullmatch(text) and all(map(only_looks, step.calls))):
            return
        if step.calls or not (typed or step.with_tools):
            self._entries += _prose(place, text, Worth.PROSE if len(text) > _LONG_REMARK else Worth.REMARK)
            return
        self._answers.append((place, text))
        self._entries += _prose(place, text, Worth.ANSWER)
        if 0 < len(typed) < budgets.SHORT_REPLY:
            # The end of the answer holds the question that these few words reply to.
            question = _own_words(shorten_prose(text, budgets.GIST // 2))
            self._entries.append(Entry(place, question, 0.9 * Worth.MESSAGE))

    def _add_call(self, call: Call, place: Place, request: Request) -> None:
        self._summaries += ((call.step, span) for span in placed_spans(request, call) if span.numbers)
        failed = request.failed(call)
        answer = user_reply(call, request.head.tools, failed=failed)
        if answer and answer.speaker is Speaker.USER:
            self.messages.append(Message(place, answer.text, _question(call), in_result=True))
        elif answer:
            self._add_remark(answer, place, _question(call))
        elif (found := subagent_report(call)) and not failed and not refused(call):
            self._entries += _report(place, f"{label(call)} → a subagent's report:", found)
        elif isinstance(thought := call.arguments.get("thought"), str):
            self._entries += _prose(place, thought, Worth.REMARK)
        else:
            self._entries += self._call_lines.entries(call, place, request)

    def _add_remark(self, remark: Remark, place: Place, lead: str = "") -> None:
        text = remark.text
        if remark.speaker is Speaker.HOST_RULE:
            self._lasting.append((place, remark))
        elif remark.speaker is Speaker.OTHER_AGENT:
            self._entries += _report(place, "From another agent:", text)
        elif remark.speaker is Speaker.UNKNOWN:
            for length, worth in ((budgets.GIST, Worth.MESSAGE), (budgets.LONG_PROSE, Worth.ACTION)):
                quotation = quoted(shorten_prose(text, length), "unsure")
                told = f"{lead}Text that may or may not be the user's:\n{quotation}"
                self._entries.append(Entry(place, told, worth, from_tool=True, key=lead + text))
        elif remark.speaker is not Speaker.HOST_NAG:
            brief = text if len(text) < budgets.SHORT_NOTICE else shorten_prose(text, budgets.GIST)
            entry = Entry(place, quoted(brief, "host"), Worth.ACTION, from_tool=True, key=text)
            if remark.speaker is Speaker.COMMAND:
                entry = replace(entry, worth=Worth.PROSE, allowance=Allowance.CALLS)
            self._entries.append(entry)

    def entries(self, request: Request, hidden: set[int], last: int) -> Iterator[Entry]:
        """Yield all that could be said of the hidden steps, but for the user's messages."""
        last_change = request.index(FileHistory).last_change(last)
        turn_start = max(
            (m.place for m in self.messages if not m.in_result and m.place[0] < last), default=(0, 0)
        )
        entries = []
        for entry in self._entries:
            if entry.place[0] not in hidden or (entry.goes_stale and entry.place[0] < last_change):
                continue
            worth = entry.worth
            if entry.allowance is Allowance.PROSE and entry.place > turn_start:
                worth *= budgets.CURRENT_TURN_BONUS
            elif entry.allowance is Allowance.OUTPUTS and last - entry.place[0] < budgets.RECENT_STEPS:
                worth *= budgets.RECENT_OUTPUT_BONUS
            entries.append(replace(entry, worth=worth))

        places: dict[str, dict[Place, str]] = {}
        for entry in entries:
            places.setdefault(entry.key, {}).setdefault(entry.place, entry.text)
        for entry in entries:
            same = places[entry.key]
            text = same[entry.place]
            times = sum(other == text for other in same.values()) if entry.key else 1
            # A short line such as `git checkout main` means something new in each place.
            if entry.supersedes:
                if entry.place == next(reversed(same)):
                    yield entry
            elif not entry.key or (len(same) == times < _FEWEST_REPEATS and len(text) < budgets.SHORT_REPLY):
                yield entry
            elif entry.place == next(reversed(same)):
                yield replace(entry, text=f"({times} times, last here) {entry.text}") if times > 1 else entry

        for place, text in [answer for answer in self._answers if answer[0][0] <= last][-1:]:
            if place[0] in hidden:
                yield Entry(place, _own_words(shorten_prose(text, budgets.LONG_PROSE)), Worth.SOURCE)
                yield Entry(place, _own_words(text), Worth.SUMMARY)

        # A later step may have ended or replaced a notice, even a step that is still in view.
        in_force = {remark.subject: (place, remark.text) for place, remark in self._lasting}
        for place, text in in_force.values():
            if text and place[0] in hidden:
                for form, worth in (
                    (shorten_prose(text, budgets.GIST), Worth.LASTING),
                    (text, Worth.SUMMARY),
                ):
                    yield Entry(place, f"From the host:\n{quoted(form, 'host')}", worth, from_tool=True)

    def summary_entries(self, request: Request, hidden: set[int], summary: Summary | None) -> Iterator[Entry]:
        """Yield the summaries that models have written of the hidden steps, each where it was written."""
        if summary:
            text = f"A summary model's notes up to here, which may be wrong:\n{quoted(summary.text)}"
            yield Entry((summary.last, 2 * _END_OF_STEP), text, Worth.REQUEST)
        numbers = {request.history[index].number for index in hidden}
        for order, (index, span) in enumerate(self._summaries):
            first = span.numbers[0]
            final = span.numbers[-1]
            later = (other.numbers for _, other in self._summaries[order + 1 :])
            is_replaced = any(first in other and final in other for other in later)
            if not is_replaced and any(number in span.numbers for number in numbers):
                text = f"Your own summary of m{first}-m{final}:\n{quoted(span.summary)}"
                yield Entry((min(index, max(hidden)), _END_OF_STEP + order), text, Worth.MESSAGE)

    def message_entries(
        self, request: Request, hidden: set[int], last: int, budget: int, *, apart: bool
    ) -> Iterator[Entry]:
        """Yield the forms of the user's messages.

        With `apart`, a typed message goes out in the user's role, and the story only refers to it.
        """
        opener = next((m.place for m in reversed(self.messages) if not m.in_result), None)
        open_from = request.index(TaskSources).open_from(last)
        copies: dict[tuple[str, str], list[Message]] = {}
        for message in self.messages:
            if message.place[0] in hidden:
                copies.setdefault((message.lead, message.text), []).append(message)

        for number, message in enumerate(self.messages, 1):
            index = message.place[0]
            if index not in hidden:
                if 0 < index <= last:
                    yield Entry(message.place, "The user wrote; that step is still in view.", Worth.MESSAGE)
                continue
            same = copies[message.lead, message.text]
            is_repeat = len(same) >= (_FEWEST_REPEATS if len(message.text) < _MESSAGE_START else 2)
            if is_repeat and message is not same[-1]:
                continue
            how = f" ({len(same)} times, last here)" if is_repeat else ""
            is_current = message.place == opener
            hint = request.recall_hint(request.history[index])
            forms = self._forms(message.text, budget, hint, current=is_current, is_open=index >= open_from)
            for text, worth in forms:
                part = "" if text == message.text else ", in part"
                words = quoted(text, "user")
                if message.in_result or not apart:
                    told = f"{message.lead}The user{how}{part}:\n{words}"
                    yield Entry(message.place, told, worth, from_tool=message.in_result)
                else:
                    start = "" if is_repeat else f": “{escape_markers(one_line(text, _MESSAGE_START))}”"
                    told = f"The user's message {number}{start}"
                    yield Entry(
                        message.place,
                        told,
                        worth,
                        user_text=f"Message {number}{at(request, index)}{how}{part}:\n{words}",
                    )

    def _forms(
        self, whole: str, budget: int, hint: str, *, current: bool, is_open: bool
    ) -> Iterator[tuple[str, float]]:
        """Yield the forms of one message, each with its worth."""
        if whole not in self._rules:
            self._rules[whole] = find_rules(whole)
        firm_rules, all_rules = self._rules[whole]
        size = estimate_tokens(whole)

        def shortened(tokens: int, paste_tokens: int) -> str:
            characters = len(whole) / size
            text = without_pastes(whole, int(tokens * characters), int(paste_tokens * characters), hint)
            return text + "".join(f"\n… {rule}" for rule in all_rules[:_MOST_RULES] if rule not in text)

        half = budget // 2
        if current:
            yield whole if size <= half else shortened(half, half), Worth.REQUEST
            return
        for found, worth in ((firm_rules, Worth.RULE), (all_rules, 0.99 * Worth.SUMMARY)):
            if part := " … ".join(found):
                # The more of a message is a rule, the less likely it is to be a pasted line.
                worth *= 1 + len(part) / len(whole) / 100
                yield whole if len(whole) < 1.25 * len(part) + 30 else f"… {part} …", worth
        most = min(budgets.WHOLE_MESSAGE_TOKENS, half)
        yield whole if size <= most else shortened(most // 3, most // 3), Worth.MESSAGE
        if most < size <= budgets.PASTED_MESSAGE_TOKENS:
            yield whole, Worth.ANSWER
        elif most < size and is_open:  # It may hold the spec.
            yield shortened(half, most // 3), Worth.ANSWER


def _own_words(text: str) -> str:
    return quoted(text, "you") if "\n" in text else f"You: {escape_markers(text)}"


def _prose(place: Place, text: str, worth: float) -> Iterator[Entry]:
    gist = _own_words(shorten_prose(text, budgets.GIST))
    yield Entry(place, gist, budgets.SHORT_FORM_BONUS * worth, Allowance.PROSE)
    if len(text) > budgets.GIST:
        yield Entry(place, _own_words(shorten_prose(text, budgets.LONG_PROSE)), worth, Allowance.PROSE)


def _report(place: Place, lead: str, text: str) -> Iterator[Entry]:
    element = _ONE_ELEMENT.fullmatch(text)
    body = json_as_lines(element[2].strip()) if element else text
    if framed := _FRAMED_RESULT.search(body):  # Its ids and figures would crowd the finding out.
        body = f"… {framed['result'].strip()}"
        lead = f"{lead.removesuffix(':')} ({one_line(framed['summary'], budgets.LABEL)}):"
    # A host may deliver one report twice, in two frames. Its longest lines are the same in both.
    key = "".join(line[-100:] for line in nlargest(3, body.split("\n"), key=len))
    for length, worth in ((budgets.GIST, Worth.ACTION), (budgets.LONG_PROSE, Worth.PROSE)):
        told = f"{escape_markers(lead)}\n{quoted(shorten_prose(body, length), 'report')}"
        yield Entry(place, told, worth, Allowance.REPORTS, from_tool=True, key=key)


def _question(call: Call) -> str:
    """Return the lines that say what the user's words in this call's result reply to."""
    if refused(call):
        return escape_markers(f"{label(call)} → refused, and not run. ")
    asked = shorten_prose("\n".join(strings(call.arguments)), budgets.SHORT_NOTICE)
    return f"You asked:\n{quoted(asked, 'you')}\n"
