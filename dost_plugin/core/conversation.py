"""The conversation as strategies see it: frozen, typed, and the same for every wire format."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Json = dict[str, Any]

At = tuple[int, int]
"""Where a part is: the index of its step, and its own index in that step."""

Kind = Literal[
    "reply", "call", "result", "user", "media", "document", "opaque", "system", "reminder", "report"
]
"""`document` is attached plain text; `system` is a system message inside the history; `reminder` is what a
host adds in the user's name; `report` is a message from another agent."""

LateTools = Literal["", "search", "anywhere"]
"""Where a hidden tool can come in and leave the cache whole: in a search's result, or after any step."""

MESSAGE_TOKENS = 4
"""The tokens that the role and framing of a message or a block cost."""

MAX_NESTING = 128
"""Levels of JSON. A deeper request passes through, and deeper arguments count as plain text."""

_HANDLE = re.compile(r"\W*m?(\d{1,9})\W*", re.IGNORECASE)


def fingerprint(*texts: str) -> str:
    """Returns a hash of these texts that is the same in every process."""
    data = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.sha256(data).hexdigest()[:24]


def is_too_deep(value: object) -> bool:
    """Whether a JSON value is nested so deeply that walking it could exhaust the stack."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    return True


def strings(value: object) -> Iterator[str]:
    """Yields every string among the values of a piece of JSON."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from strings(item)


def handle_number(handle: object) -> int | None:
    """Returns the number in a handle as models and people write it: `m12`, `[m12]`, `M12` or `12`."""
    match = _HANDLE.fullmatch(str(handle)[:40])
    return int(match[1]) if match else None


def handles_in(arguments: object) -> Iterator[int]:
    """Yields the number of each handle among the values of a tool's arguments."""
    if isinstance(arguments, Mapping):
        arguments = list(arguments.values())
    if isinstance(arguments, list):
        for item in arguments:
            yield from handles_in(item)
    elif isinstance(arguments, str) and (number := handle_number(arguments)) is not None:
        yield number


@dataclass(frozen=True, slots=True)
class Revision:
    """What a result was before strategies edited it on arrival."""

    original: str
    saved: tuple[tuple[str, int], ...]
    """Each strategy that edited it, in order, with the tokens that it took off."""


@dataclass(frozen=True, slots=True)
class Part:
    """One piece of a step that an edit can address."""

    at: At
    """The index of its step, and its own in that step. Edits address it by this."""
    kind: Kind
    """`reply`, `call`, `result`, `user`, `media`, `document`, `system`, `reminder`, `report` or `opaque`."""
    text: str
    """The part's text. For a call that is its arguments, and for media a description."""
    tokens: int
    """The tokens of `text`, by DOST's count."""
    call_id: str = ""
    """The id of the call, for a call or its result."""
    tool: str = ""
    """For a call, the tool's name. For a report, the name of the agent that sent it."""
    is_error: bool = False
    """Whether the request itself marks this result as an error."""
    size: int = 0
    """The bytes of media that travel inside the request."""
    path: tuple[int | str, ...] = ()
    """The keys and indexes that lead to it in the step's `messages`."""
    revision: Revision | None = None
    """What it was before, if a strategy edited it on arrival."""
    scripted: bool = False
    """Whether it is a call that a provider-run script made, or its result. The model never reads those."""
    signed: bool = False
    """The provider has signed the reply that holds it, so only a guard may change it."""

    @property
    def original(self) -> str:
        """The text as the host sent it, less what is withheld. `recall` returns this."""
        return self.revision.original if self.revision else self.text

    @property
    def raw_tokens(self) -> int:
        """The tokens of `original`."""
        if self.revision is None:
            return self.tokens
        return self.tokens + sum(saved for _, saved in self.revision.saved)


@dataclass(frozen=True, eq=False)
class Call:
    """A tool call with its result."""

    input: Part
    """The call itself; its text is the arguments."""
    result: Part | None
    """The result, or None if the host has not answered."""

    @property
    def id(self) -> str:
        """The id that the model gave it."""
        return self.input.call_id

    @property
    def tool(self) -> str:
        """The tool's name."""
        return self.input.tool

    @property
    def step(self) -> int:
        """The index of its step."""
        return self.input.at[0]

    @property
    def output(self) -> str:
        """The result's text, or "" if there is no result."""
        return self.result.text if self.result else ""

    @cached_property
    def _object(self) -> Json | None:
        try:
            value = json.loads(self.input.text or "{}", strict=False)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) and not is_too_deep(value) else None

    @property
    def free_form(self) -> bool:
        """Whether the input is plain text, such as a patch, and not a JSON object."""
        return self._object is None

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The parsed arguments. Free-form input is under the key `input`."""
        return {"input": self.input.text} if self._object is None else self._object

    @cached_property
    def signature(self) -> str:
        """A hash that is equal for calls with the same tool and arguments, in any order and spacing."""
        return fingerprint(self.tool, json.dumps(self.arguments, sort_keys=True))


@dataclass(frozen=True)
class Step:
    """One model reply and all that came back before the next: tool results, or the user's message.

    A step starts with the model and ends with the host, so leaving steps out never parts a call from its
    result, or breaks the order of roles. Two kinds of step have no reply: the first, and a message with which
    the user interrupts.
    """

    index: int
    """Its place in `request.history`."""
    parts: tuple[Part, ...]
    """Its parts in order, except that the host's system messages and reminders come last."""
    calls: tuple[Call, ...]
    """Its tool calls, each with its result."""
    key: str
    """A hash of this and all earlier steps. It leaves out what hosts change, such as the text of results."""
    content: str
    """A hash of this step's text, including its results."""
    turn: int
    """How many user messages came before it."""
    has_reply: bool
    """Whether it starts with the model."""
    words: str = ""
    """The text in the user's role at its end, without the host's reminders."""
    with_tools: bool = False
    """Whether the model has called a tool in this step or an earlier one."""
    number: int = 0
    """The number in its handle, unique in the session. It is 0 if the step is not stored."""
    thinking: int = 0
    """The tokens of its signed thinking."""
    anchored: bool = False
    """It holds state that the provider needs, such as loaded tools, so it cannot be folded."""
    unknown: bool = False
    """It holds something that DOST does not understand, so it is folded only to prevent an overflow."""
    loads: tuple[str, ...] = ()
    """The tools that it refers to by name, which must stay declared."""
    waits: bool = False
    """A script or server tool of the provider's waits for its results, so nothing may be added to it."""
    resumes: bool = False
    """Whether the step before it `waits`."""
    compacts: bool = False
    """It holds the provider's own summary, before which the model reads nothing."""
    messages: list[Json] = field(default_factory=list, repr=False, compare=False)
    """Its messages as the host sent them. Their shape depends on the API, so strategies do not read them."""

    @property
    def handle(self) -> str:
        """The name by which the model knows it, such as `m12`."""
        return f"m{self.number}"

    @cached_property
    def tokens(self) -> int:
        """The tokens of all its parts and its thinking, by DOST's count."""
        return self.thinking + sum(MESSAGE_TOKENS + part.tokens for part in self.parts)

    @cached_property
    def raw_tokens(self) -> int:
        """Its tokens as the host sent it, before any edit on arrival."""
        return self.tokens + sum(part.raw_tokens - part.tokens for part in self.parts if part.revision)

    @cached_property
    def reply(self) -> str:
        """What the model said, apart from its calls."""
        return "\n".join(part.text for part in self.parts if part.kind == "reply").strip()

    @cached_property
    def answers_earlier(self) -> bool:
        """Whether it holds the result of a call made in the step before, or goes on with its script."""
        results = sum(part.kind == "result" for part in self.parts)
        return self.resumes or results > sum(bool(call.result) for call in self.calls)

    @cached_property
    def full_content(self) -> str:
        """Like `content`, but it also covers system messages, which a host may add to an old step."""
        texts = [part.text for part in self.parts if part.kind == "system" and part.text]
        if self.anchored:  # A message that adds a tool has no text.
            texts += ["", *self.loads]
        return fingerprint(self.content, *texts)[:12] if texts else self.content


def pair_calls(parts: tuple[Part, ...]) -> tuple[Call, ...]:
    """Pairs calls with results by id and then by order, since small models repeat ids or leave them out."""
    results: dict[str, list[Part]] = {}
    for part in reversed(parts):
        if part.kind == "result":
            results.setdefault(part.call_id, []).append(part)
    return tuple(
        Call(part, results[part.call_id].pop() if results.get(part.call_id) else None)
        for part in parts
        if part.kind == "call"
    )


@dataclass(frozen=True)
class Schema:
    """A tool that the host declares."""

    name: str
    """The name by which the model calls it."""
    description: str
    """Its description, as the host wrote it."""
    parameters: Json
    """The JSON Schema of its arguments."""
    tokens: int
    """The tokens that declaring it costs."""
    kind: Literal["function", "provider", "deferred", "loaded"] = "function"
    """Only a `function` can be hidden. A `deferred` one is held back until the history has `loaded` it."""
    members: tuple[str, ...] = ()
    """For a namespace, the full names of the tools inside it."""


@dataclass(frozen=True)
class Head:
    """What a request holds besides its history."""

    model: str
    """The model, as the request names it."""
    key: str
    """A hash of the model, system prompt and tools. When it changes, the cache is lost."""
    system_tokens: int
    """The tokens of the system prompt."""
    tools: tuple[Schema, ...]
    """The tools that the host declares."""
    chosen: tuple[str, ...] = ()
    """The tools that `tool_choice` names."""
    reply_tokens: int = 0
    """The most tokens that the request allows for the reply, or 0 if it sets no limit."""
    cache_lifetime: float = 0
    """The seconds for which the request asks to be cached, or 0 if it does not say."""
    binds_thinking: bool = False
    """Thinking is signed against all that came before it, so a rewrite must drop it."""
    needs_turn_opener: bool = False
    """The current turn must keep the step that opens it."""
    lacks_markers: bool = False
    """The model caches only up to a marker, and the request has none."""
    late_tools: LateTools = ""
    """Where a hidden tool can come in without a cache miss: after a `search`, `anywhere`, or nowhere."""
    repeats: bool = False
    """The provider accepts this request only if its prompt is exactly that of the previous one."""
