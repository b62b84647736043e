"""From a request body to a head and steps, reusing what the last request already showed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from dost_plugin.core.conversation import (
    MESSAGE_TOKENS,
    Head,
    Json,
    Part,
    Schema,
    Step,
    fingerprint,
    pair_calls,
)
from dost_plugin.core.tokens import count
from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.content import clone, dump
from dost_plugin.reading.reminders import user_words, without_reminders

_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_VOLATILE = ("system", "reminder")


@dataclass(frozen=True)
class Body:
    """A request body, cut where the system prompt ends and the history begins."""

    format: Format
    json: Json
    preamble: list[Json]
    messages: list[Json]

    @staticmethod
    def read(format: Format, json: Json) -> "Body | None":
        """None where there is no history that DOST can reach."""
        messages = format.messages(json) or []
        preamble = list(takewhile(lambda message: format.role(message) == "system", messages))
        return Body(format, json, preamble, messages[len(preamble) :]) if messages[len(preamble) :] else None


@dataclass
class HeadParser:
    """Schemas and the system prompt seldom change, so they are compared with the last ones, not reparsed."""

    _declared: list[Json] = field(default_factory=list)
    _schemas: tuple[Schema, ...] = ()
    _key: str = ""
    _defers: bool = False
    _texts: tuple[str, ...] = ()
    _head_key: str = ""
    _system_tokens: int = 0

    def parse(self, body: Body, history: Sequence[Step] = ()) -> Head:
        format, json = body.format, body.json
        declared = format.declared_tools(json, body.preamble)
        if declared != self._declared:
            declared = clone(declared)
            self._schemas, self._declared = tuple(map(format.schema, declared)), declared
            self._defers = any(schema.kind == "deferred" for schema in self._schemas)
            sent = (s for s in self._schemas if s.kind != "deferred")
            self._key = fingerprint(*(f"{s.name} {s.tokens} {s.description} {s.parameters}" for s in sent))
        model, system = str(json.get("model") or ""), format.system_texts(json, body.preamble)
        if (texts := (model, self._key, *system)) != self._texts:
            self._texts, self._head_key = texts, fingerprint(*texts)
            self._system_tokens = sum(MESSAGE_TOKENS + count(text) for text in system if text)
        binds = format.binds_thinking(json)
        return Head(
            model=model,
            key=self._head_key,
            system_tokens=self._system_tokens,
            tools=_with_loaded(format, self._schemas, history),
            chosen=tuple(_names(json.get("tool_choice"))),
            reply_tokens=next((json[name] for name in _REPLY_LIMITS if isinstance(json.get(name), int)), 0),
            cache_lifetime=format.cache_lifetime(json),
            binds_thinking=binds,
            needs_turn_opener=format.manual_thinking(json) and not binds,
            lacks_markers=format.lacks_markers(json),
            late_tools="" if self._defers else format.late_tools(json),
            repeats=bool(json.get("fallback_credit_token")),
        )


def _with_loaded(format: Format, schemas: tuple[Schema, ...], history: Sequence[Step]) -> tuple[Schema, ...]:
    """The declared tools, then those that the history defines. Those that it loads take up room."""
    messages = (message for step in history if step.anchored for message in step.messages)
    loaded: dict[str, bool] = {}
    defined: dict[str, Schema] = {}
    for tool, is_in in (change for message in messages for change in format.tool_changes(message)):
        name = str(tool.get("name"))
        loaded[name] = is_in
        if len(tool) > 1:
            defined[name] = replace(format.schema(tool), kind="deferred")
    if not loaded:
        return schemas
    return tuple(
        replace(schema, kind="loaded") if schema.kind == "deferred" and loaded.get(schema.name) else schema
        for schema in (*schemas, *defined.values())
    )


def parse_steps(
    body: Body, known: Sequence[Step], measure: Callable[[str], int] = count
) -> tuple[list[Step], int]:
    """The history, and how many of its first steps are those of `known`, unchanged."""
    messages, start, same = body.messages, 0, 0
    for step in known:
        stop = start + len(step.messages)
        if messages[start:stop] != step.messages:
            break
        start, same = stop, same + 1
    if same:  # the last of them may have grown
        same -= 1
        start -= len(known[same].messages)
    steps = list(known[:same])
    for group in _split(body.format, messages[start:]):
        index = len(steps)
        parent = steps[-1] if steps else None
        old = known[index] if index < len(known) else None
        if old and old.messages == group and (parent is None or parent.key == known[index - 1].key):
            steps.append(old)
            same += same == index
        else:
            steps.append(_parse_step(body.format, clone(group), parent, measure))
    return steps, same


def root_key(body: Body, known: Iterable[Step] = ()) -> str:
    """Tells a session's conversations apart. `known` are first steps that need no parsing again."""
    messages = next(_split(body.format, body.messages))
    step = next((step for step in known if step.messages == messages), None)
    return (step or _parse_step(body.format, messages, None, lambda text: 0)).key


def _split(format: Format, messages: Sequence[Json]) -> Iterator[list[Json]]:
    """A step ends before the next reply, and before a message with which the user interrupts."""
    group: list[Json] = []
    heard = answered = False
    for message in messages:
        role = format.role(message)
        speaks = role == "user" and any(piece.kind == "user" for piece in format.pieces(message, 0))
        if (role == "reply" and heard) or (speaks and answered):
            yield group
            group, heard, answered = [], False, False
        group.append(message)
        heard |= role in ("user", "result")
        answered |= speaks or role == "result"
    yield group


def _parse_step(
    format: Format, messages: list[Json], parent: Step | None, measure: Callable[[str], int]
) -> Step:
    index = parent.index + 1 if parent else 0
    found = (piece for number, message in enumerate(messages) for piece in format.pieces(message, number))
    # What hosts add and remove goes last, so that it never renumbers the rest.
    pieces = sorted(found, key=lambda piece: piece.kind in _VOLATILE)
    scripted = {p.call_id for p in pieces if isinstance(p.caller, dict) and p.caller.get("type") != "direct"}
    parts = tuple(
        Part(
            (index, number),
            p.kind,
            p.text,
            0 if p.call_id in scripted else measure(p.text) if p.tokens is None else p.tokens,
            p.call_id,
            p.tool,
            p.is_error,
            p.size,
            p.path,
            scripted=p.call_id in scripted,
        )
        for number, p in enumerate(pieces)
    )
    calls = pair_calls(parts)
    replies = (part.text.strip() for part in parts if part.kind == "reply")
    made = (f"{call.id} {call.signature}" for call in calls)
    lasting = (
        without_reminders(p.text) if p.kind == "user" else p.text for p in parts if p.kind not in _VOLATILE
    )
    thinking = [block for message in messages for block in format.signed_thinking(message)]
    loads = [names for names in map(format.loaded_tools, messages) if names is not None]
    served = [call for message in messages for call in format.server_calls(message)]
    started, ended = ({name for name, starts in served if starts == wanted} for wanted in (True, False))
    heard = "\n".join(without_reminders(part.text) for part in parts if part.kind == "user")
    return Step(
        index=index,
        parts=parts,
        calls=calls,
        key=fingerprint(parent.key if parent else "", heard, *replies, *made),
        content=fingerprint(*lasting)[:12],
        turn=parent.turn + bool(parent.words) if parent else 0,
        has_reply=format.role(messages[0]) == "reply",
        words=user_words(parts),
        with_tools=bool(calls or (parent and parent.with_tools)),
        thinking=sum(MESSAGE_TOKENS + count(dump(block.get("thinking") or "")) for block in thinking),
        anchored=bool(loads),
        unknown=any(piece.unknown for piece in pieces),
        loads=tuple(name for names in loads for name in names),
        waits=bool(scripted or started - ended) and not heard,
        resumes=bool(parent and (parent.waits or ended - started)),
        compacts=bool(loads) and any(map(format.compacts, messages)),
        messages=messages,
    )


def _names(choice: object) -> Iterator[str]:
    if isinstance(choice, dict):
        if isinstance(choice.get("name"), str):
            yield choice["name"]
        choice = list(choice.values())
    for item in choice if isinstance(choice, list) else ():
        yield from _names(item)
