"""Answers DOST's own tools inside the proxy, for a Gemini client that cannot be given an MCP server.

When the model calls `recall`, the proxy takes the call out of the stream, answers it, and asks the model
again. The client sees one reply. Its history then lacks the call, but the model's must not: a `compress` call
holds only while it is in the history, and recalled text is read in the call's result. So the hidden step is
stored under a hash of the history before it, and put back in every later request.
"""

import json
from contextlib import suppress

from dost_plugin import Dost, PreparedRequest
from dost_plugin.core.conversation import Json, fingerprint
from dost_plugin.core.errors import StoreError
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.gemini import SKIP_SIGNATURE
from dost_plugin.reading.reminders import without_reminders
from dost_plugin.transport.proxy.replies import ServerSentEvents

MAX_ROUNDS = 8
"""After this many replies in a row with only DOST's calls, the client gets the next, and can stop a loop."""


class ToolLoop:
    """A client's request, and the requests to the model that it takes. `__init__` and `answer` block."""

    def __init__(self, dost: Dost, body: Json, session: str | None) -> None:
        self._dost = dost
        self._body = body
        declared = {tool.get("name") for tool in FORMATS["gemini"].listed_tools(body)}
        self._tools = {tool.name for tool in dost.tools()} - declared

        contents = body["contents"]
        keys = _history_keys(contents, session)
        stored = {}
        with suppress(StoreError):  # The engine reports a store that fails.
            stored = dost.load_hidden_steps(keys, session)
        self._key = keys[-1]
        # An earlier try of this request may have left hidden steps, which do not belong to this reply.
        self._must_save = self._key in stored
        self._history: list[Json] = []
        for content, key in zip(contents[:-1], keys, strict=False):
            self._history += [content, *stored.get(key, {}).get("steps", ())]
        self._history.append(contents[-1])

        self._steps: list[Json] = []
        """The messages that are hidden before this reply: for each round, the calls and their results."""
        self._own_calls: list[Json] = []
        self._client_has_calls = False

    def body(self) -> Json:
        """Return the request with the whole history as the model saw it."""
        return {**self._body, "contents": [*self._history, *self._steps]}

    def filter(self, events: bytes) -> bytes:
        """Return whole server-sent events without the calls to DOST's tools."""
        if len(self._steps) >= 2 * MAX_ROUNDS or not (self._own_calls or b"functionCall" in events):
            return events
        framing = ServerSentEvents()
        kept = []
        start = 0
        for end in (*framing.ends(bytearray(events), 0), len(events)):
            event = events[start:end]
            start = end
            try:
                chunk = json.loads(framing.payload(event))
                candidate = chunk.get("response", chunk)["candidates"][0]
            except (ValueError, LookupError, TypeError, AttributeError):
                kept.append(event)
                continue
            if not self._take_own_calls(candidate):
                kept.append(event)
            elif candidate["content"]["parts"] or "finishReason" in candidate:
                kept.append(b"data: %s\r\n\r\n" % json.dumps(chunk).encode())
        return b"".join(kept)

    def answer(self, prepared: PreparedRequest) -> bool:
        """Answer the calls in the reply that has just ended. Return whether the model must be asked again."""
        calls = self._own_calls
        self._own_calls = []
        if calls:
            calls[0].setdefault("thoughtSignature", SKIP_SIGNATURE)  # The client's call came first.
            results = [self._result(part["functionCall"], prepared) for part in calls]
            self._steps += [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]
        if calls or self._must_save:
            self._must_save = False
            with suppress(StoreError):
                self._dost.save_hidden_steps(self._key, {"steps": self._steps}, prepared)
        return bool(calls) and not self._client_has_calls

    def _take_own_calls(self, candidate: Json) -> bool:
        """Move DOST's calls out of a piece of the reply. Return whether the piece may have changed."""
        content = candidate.setdefault("content", {})
        parts = []
        for part in content.get("parts") or ():
            call = part.get("functionCall")
            if call and call.get("name") in self._tools:
                self._own_calls.append(part)
                continue
            if call and not self._client_has_calls:
                self._client_has_calls = True
                if self._own_calls:  # Only the first of parallel calls is signed, and that one is now hidden.
                    part.setdefault("thoughtSignature", SKIP_SIGNATURE)
            parts.append(part)
        content["parts"] = parts
        if self._own_calls and not self._client_has_calls:
            candidate.pop("finishReason", None)  # The reply goes on in the next round.
        return bool(self._own_calls)

    def _result(self, call: Json, prepared: PreparedRequest) -> Json:
        text = self._dost.call_tool(call["name"], call.get("args") or {}, prepared)
        names = {field: call[field] for field in ("id", "name") if field in call}
        return {"functionResponse": {**names, "response": {"output": text}}}


def _history_keys(contents: list[Json], session: str | None) -> list[str]:
    """Return a hash of the history up to each message.

    It covers what Gemini CLI leaves alone. That program blanks old results, but gives each call an id that no
    other conversation has. A result without an id counts with its text.
    """
    keys = []
    key = session or ""  # Until the first call, two conversations can have the same words.
    for content in contents:
        texts = []
        for part in content["parts"]:
            if result := part.get("functionResponse"):
                texts.append(str(result.get("id") or result))
            elif not part.get("thought"):
                texts.append(without_reminders(part.get("text") or ""))
        key = fingerprint(key, "".join("".join(texts).split()))
        keys.append(key)
    return keys
