"""Parses a request body into a `Head` and a list of `Step`s.

A host sends the whole conversation with every request, and most of it is what it sent last time. So the
parsers here compare with what they saw before, and parse only what is new.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from dost_plugin.core.conversation import (
    MESSAGE_TOKENS,
    Call,
    Head,
    Json,
    Part,
    Schema,
    Step,
    fingerprint,
    pair_calls,
)
from dost_plugin.core.tokens import count_tokens
from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.content import WirePart, clone, dump
from dost_plugin.reading import outside_reminders, without_reminders

# Hosts add and remove these in old steps, so they are no part of a step's identity.
_VOLATILE_KINDS = ("system", "reminder")


@dataclass(frozen=True)
class Body:
    """A request body, with its messages split where the system prompt ends and the history begins."""

    format: Format
    json: Json
    preamble: list[Json]
    """The system messages with which the list of messages starts."""
    messages: list[Json]

    @staticmethod
    def read(format: Format, json: Json) -> "Body | None":
        """Return None if the request has no history that DOST can reach."""
        messages = format.messages(json) or []
        preamble = list(takewhile(lambda message: format.role(message) == "system", messages))
        history = messages[len(preamble) :]
        return Body(format, json, preamble, history) if history else None


class HeadParser:
    """Parses the heads of one conversation's requests, and counts tools and prompt only when they change."""

    def __init__(self) -> None:
        self._tools: list[Json] = []
        self._schemas: tuple[Schema, ...] = ()
        self._tools_key = ""
        self._host_defers_tools = False
        self._key_texts: tuple[str, ...] = ()
        self._key = ""
        self._system_tokens = 0

    def parse(self, body: Body, history: Sequence[Step] = ()) -> Head:
        format = body.format
        json = body.json
        model = str(json.get("model") or "")
        self._update_tools(format, format.declared_tools(json, body.preamble))
        self._update_key(model, format.system_texts(json, body.preamble))
        binds_thinking = format.binds_thinking(json)
        return Head(
            model=model,
            key=self._key,
            system_tokens=self._system_tokens,
            tools=_with_loaded_tools(format, self._schemas, history),
            chosen=tuple(format.chosen_tools(json)),
            reply_tokens=format.max_reply_tokens(json),
            cache_lifetime=format.cache_lifetime(json),
            binds_thinking=binds_thinking,
            needs_turn_opener=format.has_manual_thinking(json) and not binds_thinking,
            lacks_markers=format.lacks_cache_markers(json),
            late_tools="" if self._host_defers_tools else format.late_tools(json),
            repeats=bool(json.get("fallback_credit_token")),
        )

    def _update_tools(self, format: Format, tools: list[Json]) -> None:
        if tools == self._tools:
            return
        tools = clone(tools)
        self._schemas = tuple(map(format.read_tool, tools))
        self._tools = tools
        in_prompt = [schema for schema in self._schemas if schema.kind != "deferred"]
        self._host_defers_tools = len(in_prompt) < len(self._schemas)
        self._tools_key = fingerprint(
            *(f"{tool.name} {tool.tokens} {tool.description} {tool.parameters}" for tool in in_prompt)
        )

    def _update_key(self, model: str, system_texts: list[str]) -> None:
        texts = (model, self._tools_key, *system_texts)
        if texts != self._key_texts:
            self._key_texts = texts
            self._key = fingerprint(*texts)
            self._system_tokens = sum(MESSAGE_TOKENS + count_tokens(text) for text in system_texts if text)


def _with_loaded_tools(
    format: Format, schemas: tuple[Schema, ...], history: Sequence[Step]
) -> tuple[Schema, ...]:
    """Add the tools that the history defines, and mark the deferred ones that it has loaded."""
    is_loaded: dict[str, bool] = {}
    defined: dict[str, Schema] = {}
    for message in (message for step in history if step.anchored for message in step.messages):
        for tool, is_added in format.tool_changes(message):
            name = str(tool.get("name"))
            is_loaded[name] = is_added
            if len(tool) > 1:
                defined[name] = replace(format.read_tool(tool), kind="deferred")
    if not is_loaded:
        return schemas
    return tuple(
        replace(schema, kind="loaded") if schema.kind == "deferred" and is_loaded.get(schema.name) else schema
        for schema in (*schemas, *defined.values())
    )


def parse_steps(
    body: Body, known: Sequence[Step], measure: Callable[[str], int] = count_tokens
) -> tuple[list[Step], int]:
    """Return the history, and how many of its first steps are those of `known`, unchanged.

    `known` is the history of an earlier request. `measure` counts the tokens of a text.
    """
    start = 0
    unchanged = 0
    for step in known:
        stop = start + len(step.messages)
        if body.messages[start:stop] != step.messages:
            break
        start = stop
        unchanged += 1
    if unchanged:  # the last of them may have gained messages, so it is looked at again
        unchanged -= 1
        start -= len(known[unchanged].messages)

    steps = list(known[:unchanged])
    for messages in _split_into_steps(body.format, body.messages[start:]):
        index = len(steps)
        parent = steps[-1] if steps else None
        has_same_messages = index < len(known) and known[index].messages == messages
        if has_same_messages and (parent is None or parent.key == known[index - 1].key):
            steps.append(known[index])
            if unchanged == index:
                unchanged += 1
        else:
            steps.append(_parse_step(body.format, clone(messages), parent, measure))
    return steps, unchanged


def root_key(body: Body, known: Iterable[Step] = ()) -> str:
    """Return the key of the first step, which tells a session's conversations apart.

    `known` are first steps that have been parsed already.
    """
    messages = next(_split_into_steps(body.format, body.messages))
    for step in known:
        if step.messages == messages:
            return step.key
    return _parse_step(body.format, messages, None, lambda text: 0).key


def _split_into_steps(format: Format, messages: Sequence[Json]) -> Iterator[list[Json]]:
    """A step ends before the model's next reply, and before a message with which the user interrupts."""
    step: list[Json] = []
    has_host_message = False
    is_answered = False  # by a result or by the user's words, and not just by a reminder
    for message in messages:
        role = format.role(message)
        user_speaks = role == "user" and any(part.kind == "user" for part in format.message_parts(message, 0))
        if (role == "reply" and has_host_message) or (user_speaks and is_answered):
            yield step
            step = []
            has_host_message = False
            is_answered = False
        step.append(message)
        has_host_message |= role in ("user", "result")
        is_answered |= user_speaks or role == "result"
    yield step


def _parse_step(
    format: Format, messages: list[Json], parent: Step | None, measure: Callable[[str], int]
) -> Step:
    index = parent.index + 1 if parent else 0
    # Edits address parts by number. Those that come and go stand last, so that they never renumber the rest.
    wire_parts = sorted(format.step_parts(messages), key=lambda part: part.kind in _VOLATILE_KINDS)
    parts = _make_parts(index, wire_parts, measure)
    calls = pair_calls(parts)
    user_text = "\n".join(without_reminders(part.text) for part in parts if part.kind == "user")
    thinking = [block for message in messages for block in format.signed_thinking(message)]
    staying = list(filter(format.must_stay, messages))

    started: set[str] = set()
    ended: set[str] = set()
    for message in messages:
        for call_id, starts in format.server_calls(message):
            (started if starts else ended).add(call_id)
    script_runs = bool(started - ended) or any(part.from_script for part in wire_parts)

    return Step(
        index=index,
        parts=parts,
        calls=calls,
        key=_step_key(parent, user_text, parts, calls),
        content=_content_hash(parts),
        turn=parent.turn + bool(parent.words) if parent else 0,
        has_reply=format.role(messages[0]) == "reply",
        words=outside_reminders(parts),
        with_tools=bool(calls or (parent and parent.with_tools)),
        thinking=sum(MESSAGE_TOKENS + count_tokens(dump(block.get("thinking") or "")) for block in thinking),
        anchored=bool(staying),
        unknown=any(part.unknown for part in wire_parts),
        loads=tuple(name for message in staying for name in format.referenced_tools(message)),
        waits=script_runs and not user_text,
        resumes=bool(parent and (parent.waits or ended - started)),
        compacts=any(map(format.is_compaction, staying)),
        messages=messages,
    )


def _make_parts(index: int, wire_parts: list[WirePart], measure: Callable[[str], int]) -> tuple[Part, ...]:
    script_call_ids = {part.call_id for part in wire_parts if part.from_script}
    parts = []
    for number, part in enumerate(wire_parts):
        scripted = part.call_id in script_call_ids
        tokens = 0 if scripted else part.tokens  # the model never reads a script's calls and results
        parts.append(
            Part(
                at=(index, number),
                kind=part.kind,
                text=part.text,
                tokens=measure(part.text) if tokens is None else tokens,
                call_id=part.call_id,
                tool=part.tool,
                is_error=part.is_error,
                size=part.size,
                path=part.path,
                scripted=scripted,
                signed=part.signed,
            )
        )
    return tuple(parts)


# The store finds a conversation by these two hashes, so what goes into them must not change.


def _step_key(parent: Step | None, user_text: str, parts: Sequence[Part], calls: Sequence[Call]) -> str:
    """Hash the conversation up to this step. Results are left out, because hosts blank old ones."""
    replies = (part.text.strip() for part in parts if part.kind == "reply")
    signatures = (f"{call.id} {call.signature}" for call in calls)
    return fingerprint(parent.key if parent else "", user_text, *replies, *signatures)


def _content_hash(parts: Sequence[Part]) -> str:
    lasting = [part for part in parts if part.kind not in _VOLATILE_KINDS]
    texts = (without_reminders(part.text) if part.kind == "user" else part.text for part in lasting)
    return fingerprint(*texts)[:12]
