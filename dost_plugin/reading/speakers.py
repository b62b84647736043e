"""Who said what in a step. What the user typed is the user's, wherever it stands; nothing else is."""

import re
from collections.abc import Iterator, Sequence

from dost_plugin.core.conversation import Call, Part, Schema, Step
from dost_plugin.reading import markup
from dost_plugin.reading.calls import asks_user, only_looks
from dost_plugin.reading.markup import Remark, Speaker, TextPattern, element
from dost_plugin.reading.reminders import split, trailing
from dost_plugin.reading.results import json_as_lines, unwrapped

# People write tags such as <spec> too, but seldom a whole message in one like <hook-output>.
_UNKNOWN_WRAPPER = TextPattern(Speaker.UNKNOWN, element(r"[a-z]{1,30}(?:[-_][a-z]{1,30}){1,5}") + r"\Z")
_ASKS_THE_USER = re.compile(
    r"(?i)\W*(?:use this(?: tool)? (?:to|when you need to) )?"
    r"(?:(?:ask|prompt|consult)s? (?:the |a )?(?:user|human|operator)"
    r"|(?:ask|put|pose|present|show|send)s? [^.\n]{0,40}"
    r"questions? (?:to|for) (?:the|a) (?:user|human|operator))\b"
)
_NO_ANSWER = re.compile(
    r"(?i)\W*(?:(?:the )?(?:user|question|request|prompt) (?:\w+ ){0,2}"
    r"(?:cancel|dismiss|declin|skip|abort|timed out|not |unavailable)"
    r"|no (?:answer|response|reply)|timed out|error)"
)
_MOST_FORMS = 50  # in one block
_HOSTS = (Speaker.COMMAND, Speaker.HOST_NOTICE, Speaker.OTHER_AGENT)


def remarks(step: Step) -> list[Remark]:
    """Return each text that the step holds in the user's role or in a reminder, with who wrote it."""
    found = [remark for call in step.calls for remark in _in_result(call)]
    parts = [part for part in step.parts if part.kind in ("user", "reminder", "system")]
    if parts:
        found += _in_messages(parts, step)
    trimmed = (Remark(remark.speaker, remark.text.strip(), remark.subject.strip()) for remark in found)
    return [remark for remark in trimmed if remark.text or remark.subject]


def user_reply(call: Call, tools: Sequence[Schema] = (), *, failed: bool = False) -> Remark | None:
    """Return what the user typed in place of a result: an answer to a question, or the reason for a refusal.

    Given the declared `tools`, a question is also recognised by what its tool's description says.
    """
    text = trailing(call.output)[0]
    refusal = markup.match("refusals", text)
    if refusal and (reason := refusal.groupdict().get("reason", "")):
        # What a call prints of a file or a page could start with the same words.
        sure = (call.result and call.result.is_error) or not only_looks(call)
        return Remark(Speaker.USER if sure else Speaker.UNKNOWN, reason.strip())
    descriptions = (tool.description for tool in tools if tool.name == call.tool)
    if not text.strip() or not (asks_user(call) or any(map(_ASKS_THE_USER.match, descriptions))):
        return None
    if answer := markup.match("user_answers", text):
        return Remark(Speaker.USER, json_as_lines(answer["text"]).replace("answers: ", ""))
    is_no_answer = failed or refusal or (call.result and call.result.is_error) or _NO_ANSWER.match(text)
    return Remark(Speaker.UNKNOWN if is_no_answer else Speaker.USER, text.strip())


def subagent_report(call: Call) -> str | None:
    """Return what a subagent found, or None if the call returns no report."""
    if call.tool.lower() not in markup.entries("agent_tools") or markup.match("job_starts", call.output):
        return None
    text = unwrapped(call.output)
    framed = markup.match("agent_reports", text)
    return json_as_lines(framed["text"] if framed else text).strip()


def users_words(step: Step) -> str:
    """Return what the user typed in this step: a message, an answer, or the reason for a refusal."""
    said = [*filter(None, map(user_reply, step.calls)), *remarks(step)]
    return "\n".join(remark.text for remark in said if remark.speaker is Speaker.USER)


def hosts_words(step: Step) -> str:
    """Return what the host said in the user's role in this step, apart from its reminders."""
    parts = [part for part in step.parts if part.kind == "user"]
    return "\n".join(r.text for r in _in_messages(parts, step) if r.speaker in _HOSTS and r.text).strip()


def is_machine_text(text: str, step: Step) -> bool:
    """Whether a block in the user's role holds only output and notices, and nothing that the user typed."""
    found = [remark for remark in _in_blocks([text.strip()], step) if remark.text]
    return bool(found) and all(remark.speaker in _HOSTS for remark in found)


def _in_result(call: Call) -> Iterator[Remark]:
    for form in markup.entries("rule_endings"):
        if match := form.regex.match(call.output):
            yield _remark(form, match)
    for inside in trailing(call.output)[1]:
        yield from _read(inside, markup.entries("reminders"), Speaker.HOST_NOTICE)


def _in_messages(parts: Sequence[Part], step: Step) -> list[Remark]:
    found = []
    blocks = []
    for part in parts:
        outside = ""
        for tag, text in split(part.text):
            if tag == "?":
                found.append(Remark(Speaker.UNKNOWN, text))
            elif not tag and part.kind == "user":
                outside += text
            elif tag or not markup.match("attachment_captions", text):
                read = _read(
                    text, markup.entries("reminders"), Speaker.HOST_NOTICE if tag else Speaker.HOST_NAG
                )
                # A system message stays in view by itself, but it may bring the user's words, or an ending.
                found += (r for r in read if part.kind != "system" or r.speaker is Speaker.USER or not r.text)
        blocks.append(outside.strip())
    return found + _in_blocks(list(filter(None, blocks)), step)


def _in_blocks(blocks: Sequence[str], step: Step) -> list[Remark]:
    for reader in markup.entries("message_readers"):
        if (found := reader(blocks)) is not None:
            return list(found)
    found = []
    previous = step.calls[-1].output if step.calls else ""
    for block in blocks:
        forms = [
            form
            for form in markup.entries("messages")
            if not (form.without_tools and step.with_tools) and re.match(form.after, previous)
        ]
        forms.sort(key=lambda form: bool(form.after))
        found += _read(block, [*forms, _UNKNOWN_WRAPPER], Speaker.USER)
        previous = block
    return found


def _read(text: str, forms: Sequence[TextPattern], otherwise: Speaker) -> Iterator[Remark]:
    """Yield the remarks in a block. A host may put several things in front of what the user typed."""
    for _ in range(_MOST_FORMS):
        text = text.strip()
        found = next(((form, match) for form in forms if text and (match := form.regex.match(text))), None)
        if not found:
            break
        yield _remark(*found)
        text = text[found[1].end() :]
    if text:
        yield Remark(otherwise, text)


def _remark(form: TextPattern, match: re.Match[str]) -> Remark:
    return Remark(form.speaker, match.expand(form.text), match.expand(form.subject))
