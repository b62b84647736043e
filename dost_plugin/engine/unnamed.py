"""Finds the session of a conversation that nobody has named.

One program may serve several people who all open with "Hello", and none of them may reach another's past.
So an unnamed session holds a single line of history. A request joins a session only if it repeats or
continues that session's latest request. Any other request starts a new session, which inherits the steps
that it has in common with an existing one, and nothing after them.

Two conversations that are identical so far cannot be told apart, and share a session until one of them goes
on. A tool call is therefore answered from the history of the request that it replies to, and not from all
that the session holds by then.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar

from dost_plugin.core.conversation import Step
from dost_plugin.core.errors import StoreError
from dost_plugin.core.toolbox import own_name
from dost_plugin.engine.results import PreparedRequest
from dost_plugin.engine.sessions import OpenSessions
from dost_plugin.providers.formats.parsing import Body, parse_steps
from dost_plugin.settings.schema import Settings
from dost_plugin.store.conversation import Conversation, is_blanked
from dost_plugin.store.names import new_unnamed, scope_of
from dost_plugin.store.record import Record
from dost_plugin.store.session import Session

K = TypeVar("K")
V = TypeVar("V")

_MAX_REMEMBERED = 1_000

_latest_in_context: ContextVar[dict[str, PreparedRequest]] = ContextVar("dost_latest_request")
"""The latest unnamed request of this thread or asyncio task, for each project."""


@dataclass(frozen=True)
class History:
    """A request's steps, parsed only as far as is needed to compare them with a session's."""

    body: Body
    """The request, with the steps' own copies of its messages. The session can compare those by identity."""
    steps: list[Step]
    content_keys: list[str]
    matches: dict[str, int]
    """The sessions in memory that this history continues, each with the length of its latest request."""


class UnnamedConversations:
    def __init__(self, sessions: OpenSessions, placeholder: str) -> None:
        self._sessions = sessions
        self._placeholder = placeholder
        self._lock = threading.Lock()
        self._latest: PreparedRequest | None = None
        self._has_seen_several = False
        self._outcomes: dict[tuple[str, str | None], bool] = {}
        """Whether a call failed, by its id and by the key of the request that it replied to, if known."""
        self._answers: dict[tuple[str, str], set[str]] = {}
        """For each of DOST's tools and answers, the content keys of the requests that it was given for."""
        self._requests: dict[str, None] = {}
        """The content keys of the latest requests."""

    # Which session a request belongs to

    def parse(self, body: Body, placeholder: str, config: Settings) -> History:
        """Parses a request, reusing the steps of the conversation in memory that is most like it."""
        in_memory = self._in_memory(placeholder, body)
        # Only a conversation with the same opening can have steps to reuse.
        alike = [one for one in in_memory.values() if _starts_with(body, one.history[0])]
        if len(alike) > 1:
            alike.sort(key=lambda one: _last_shared_message(body, one.history))
        closest = alike[-1] if alike else None
        steps, identical = parse_steps(body, closest.history if closest else (), measure=len)
        known_keys = closest.content_keys[:identical] if closest else ()
        return History(
            replace(body, messages=[message for step in steps for message in step.messages]),
            steps,
            self._sessions.journal(placeholder, config).content_keys(steps, known_keys),
            {name: len(one.history) for name, one in in_memory.items() if _continues(steps, one.history)},
        )

    @contextmanager
    def open(
        self, history: History, placeholder: str, config: Settings, *, is_turn: bool
    ) -> Iterator[Session]:
        """Yields the session that this history continues, or else a new one, with its lock held."""
        tried = []
        for name, min_length in self._candidates(history, placeholder, config):
            session = self._sessions.open(name, config)
            with session.lock:
                if _continued_length(session, history) >= max(min_length, 1):
                    yield session
                    return
            tried.append(name)
        # A request that is no turn stores nothing, so it can borrow the view of the session that it is from.
        name = tried[0] if tried and not is_turn else new_unnamed(placeholder)
        session = self._sessions.open(name, config)
        with session.lock:
            yield session

    def _candidates(self, history: History, placeholder: str, config: Settings) -> Iterator[tuple[str, int]]:
        """Yields the sessions that have served a start of this history, the likeliest first.

        Each comes with the fewest steps that its latest request must have. A history does not join a session
        that stopped early if another session has served more of it.
        """
        one_step_less = len(history.steps) - 1
        lengths = dict(history.matches)
        for name in sorted(lengths, key=lengths.__getitem__, reverse=True):
            if lengths[name] >= one_step_less:
                yield name, one_step_less

        # Another process may have served more of it.
        longest = max(lengths.values(), default=0)
        journal = self._sessions.journal(placeholder, config)
        later = history.steps[longest:]
        by_content = {history.content_keys[step.index]: step.index + 1 for step in later}
        by_step_key = {journal.lookup_key(step): step.index + 1 for step in later}
        with suppress(StoreError):  # The request itself reports that.
            owners = journal.store.find([*by_content, *by_step_key])
            for length_by_key in (by_content, by_step_key):
                for key in [key for key in length_by_key if key in owners][-2:]:
                    lengths[owners[key]] = max(lengths.get(owners[key], 0), length_by_key[key])
            longest = max([longest, *(by_content[key] for key in owners if key in by_content)])
        for name in sorted(lengths, key=lengths.__getitem__, reverse=True):
            yield name, min(longest, one_step_less)

    def _in_memory(self, placeholder: str, body: Body) -> dict[str, Conversation]:
        scope = scope_of(placeholder)
        found = {}
        for session in self._sessions.in_memory():
            if session.scope == scope and session.format is body.format and (conversation := session.latest):
                found[session.name] = conversation
        return found

    # Calls that name neither a session nor a request

    def note_request(self, prepared: PreparedRequest) -> None:
        """Makes this the request that `latest_request` returns."""
        prepared = replace(prepared, body={})  # The body is large, and no later call needs it.
        record = prepared.record
        with self._lock:
            if self._latest:
                # The same opening again may be a second person's.
                repeats_opening = record is not None and record.length == 1 and not record.refused
                self._has_seen_several |= repeats_opening or self._latest.session != prepared.session
            self._latest = prepared
            if record:
                _remember(self._requests, record.content_key, None)
        _latest_in_context.set({**_latest_in_context.get({}), self._placeholder: prepared})

    def latest_request(self) -> PreparedRequest | None:
        """Returns the request that such a call is about, or None if DOST cannot tell.

        With one conversation it is the latest request. With several, it is this thread's or task's latest.
        """
        if self._latest and not self._has_seen_several:
            return self._latest
        return _latest_in_context.get({}).get(self._placeholder)

    def note_outcome(self, call_id: str, failed: bool, request: Record | None) -> None:
        """Keeps a call's outcome until a request brings the call, and so shows which session it is in."""
        key = request.key if request else None
        with self._lock:
            _remember(self._outcomes, (call_id, key), failed)

    def take_outcomes(self, history: History) -> dict[str, bool]:
        if not self._outcomes:
            return {}
        call_ids = {call.id for step in history.steps for call in step.calls}
        keys = {None, *(step.key for step in history.steps)}
        with self._lock:
            found = [(call_id, key) for call_id, key in self._outcomes if call_id in call_ids and key in keys]
            return {call_id: self._outcomes.pop((call_id, key)) for call_id, key in found}

    def note_answer(self, tool: str, answer: str, request: Record) -> None:
        with self._lock:
            requests = {*self._answers.get((tool, answer), ()), request.content_key}
            _remember(self._answers, (tool, answer), requests)

    def misdirected_answers(self, history: History) -> list[str]:
        """Returns the new results in a history that DOST gave as its answer to another conversation's call.

        That happens if a program sends two conversations' requests from one thread, and only then answers
        the first one's call without saying whose it is.
        """
        found = []
        for step in history.steps[1:][-2:]:
            replied_to = history.content_keys[step.index - 1]
            if replied_to not in self._requests:
                continue
            for call in step.calls:
                given_for = self._answers.get((own_name(call.tool), call.output))
                if given_for and replied_to not in given_for:
                    found.append(call.output)
        return found


def _continued_length(session: Session, history: History) -> int:
    """Returns the length of the session's latest request if this history continues it, and otherwise 0."""
    in_memory = session.latest
    if in_memory is None or in_memory.stored:
        with suppress(StoreError):
            key = session.journal.latest_key()
            if in_memory and in_memory.last and in_memory.last.key == key:
                return len(in_memory.history) if _continues(history.steps, in_memory.history) else 0
            record = session.journal.record(key)
            if record is None or record.length > len(history.steps):
                return 0
            if record.content_key == history.content_keys[record.length - 1]:
                return record.length
            if record.key != history.steps[record.length - 1].key:
                return 0
            in_memory = session.resume()
    return len(in_memory.history) if in_memory and _continues(history.steps, in_memory.history) else 0


def _continues(steps: Sequence[Step], earlier: Sequence[Step]) -> bool:
    """Whether `steps` start with `earlier`. The only change allowed is a result that the host has blanked."""
    if len(earlier) > len(steps) or earlier[-1].key != steps[len(earlier) - 1].key:
        return False
    pairs = zip(steps, earlier, strict=False)
    return all(is_blanked(new) for new, old in pairs if new.content != old.content)


def _starts_with(body: Body, step: Step) -> bool:
    return body.messages[: len(step.messages)] == step.messages


def _last_shared_message(body: Body, steps: Sequence[Step]) -> int:
    """Returns where the last of these steps ends that the body has in the same place, or 0.

    It tries only the last few, since comparing whole histories would be slow.
    """
    end = sum(len(step.messages) for step in steps)
    for step in reversed(steps[-3:]):
        start = end - len(step.messages)
        if body.messages[start:end] == step.messages:
            return end
        end = start
    return 0


def _remember(entries: dict[K, V], key: K, value: V) -> None:
    """Adds an entry, and drops the oldest once there are too many."""
    entries[key] = value
    if len(entries) > _MAX_REMEMBERED:
        del entries[next(iter(entries))]
