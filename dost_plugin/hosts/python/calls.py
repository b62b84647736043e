"""One call to a model, from the caller's request to the response. Nothing here sends a request."""

from typing import Any

from dost_plugin import Dost, PreparedRequest
from dost_plugin.core.conversation import Json
from dost_plugin.hosts.python.hidden_steps import HiddenStepStore, reply_keys, response_key
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.models import takes_tools
from dost_plugin.providers.refusals import says_too_long
from dost_plugin.providers.replies import REPLY_FORMATS, HiddenSteps, ToolCall, total_usage

MAX_HIDDEN_REPLIES = 5
"""How many replies in a row may hold nothing but calls to DOST's tools."""
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")


class ModelCall:
    """Makes the view of a request, tightens it after a refusal for length, and reports the usage.

    `options` are keywords of `Dost.prepare`. The model is offered only the tools that the body declares.
    """

    def __init__(self, dost: Dost, body: Json, api: str, session: str | None, **options: Any) -> None:
        self.dost = dost
        self.body = body
        self.api = api
        self.session = session
        self.prepared: PreparedRequest | None = None
        """The latest view. Its `session` names the conversation also where the caller did not."""
        self._options = options
        self._is_tightened = False

    def view(self) -> Json:
        """Return the body of the next request."""
        if not (self.prepared and self._is_tightened):
            self.prepared = self._prepare(overflowed=False)
        return self.prepared.body

    def can_retry(self, error: Exception | str) -> bool:
        """Whether the request should be sent again, because `view` now returns one that may pass."""
        if self._is_tightened or not self.prepared or not is_too_long(error):
            return False
        refused = self.prepared.body
        self.prepared = self._prepare(overflowed=str(error) or True)
        self._is_tightened = True
        return self.prepared.body != refused

    def report(self, usage: Json | None, *, ends_turn: bool) -> None:
        """Tell DOST of the model's response to the latest view."""
        self._is_tightened = False
        if usage:
            self.dost.report_usage(usage, session=self.prepared)
        if ends_turn:
            self.dost.on_turn_end(session=self.prepared)

    def _prepare(self, *, overflowed: bool | str) -> PreparedRequest:
        options = dict(self._options)
        settings = self.dost.settings(str(self.body.get("model")))
        if settings and settings.model.window:
            options.pop("window", None)  # A framework's figure comes from a table, and the user knows better.
        return self.dost.prepare(
            self.body, self.api, self.session, offer_tools=False, overflowed=overflowed, **options
        )


class WrappedCall(ModelCall):
    """A call in which DOST's tools are answered here, so that it may take several requests.

    The caller gets one response, with no call to DOST in it. What the model saw besides is stored, and is put
    back into the history of each later call.
    """

    def __init__(
        self, store: HiddenStepStore, body: Json, api: str, session: object = None, **options: Any
    ) -> None:
        super().__init__(store.dost, body, api, None if session in (None, "") else str(session), **options)
        self.format = REPLY_FORMATS[api]
        self.responses: list[Json] = []
        self.tools: set[str] = set()
        """The names of the tools that are answered here."""
        self.has_hidden = False
        """Whether the caller's response differs from the model's last."""
        self._store = store
        self._hidden = HiddenSteps()
        self._history = _reachable_history(body, api) or []
        is_on = self.dost.settings(str(body.get("model"))) is not None
        self.is_active = bool(self._history) and is_on and not self._is_already_a_view()
        """If False, send `unpruned()` and hand the response on as it is."""
        self.adds_usage = False
        """Whether the request asks for a stream's usage, though the caller did not."""
        if not self.is_active:
            return
        self._restored = store.restore(api, body, self._history, self.session)
        if _can_call_tools(body, api):
            declared = {FORMATS[api].read_tool(tool).name for tool in body.get("tools") or ()}
            self.tools = {tool.name for tool in self.dost.tools()} - declared
        if api == "chat" and body.get("stream"):
            self.adds_usage = not (body.get("stream_options") or {}).get("include_usage")

    def unpruned(self) -> Json:
        """Return the body of a call that is not active: the caller's own, less what strategies withhold."""
        body = self.body
        if body.get("tools") == [] and self.dost.settings():
            # Some providers refuse an empty list. In later requests DOST's tools fill it.
            body = {key: value for key, value in body.items() if key not in _TOOL_FIELDS}
        earlier = body.get("previous_response_id")
        if earlier and self.dost.settings() and (hidden := self._store.find_response(earlier, self.session)):
            # The server holds the earlier response, and wants a result for DOST's calls in it too.
            results = [result for _, _, result in hidden.calls]
            new_items = FORMATS[self.api].messages({"input": body.get("input")}) or []
            body = {**body, "previous_response_id": hidden.response_id, "input": [*results, *new_items]}
        masked: Json = self.dost.withhold(body, self.session)
        return masked

    def view(self) -> Json:
        view = super().view()
        if self._is_exhausted() and not self.body.get("tools"):
            # Providers refuse a history with tool calls if it comes with no tools at all.
            view = {**view, "tool_choice": self.format.no_tool_choice}
        if self.adds_usage:
            view = {**view, "stream_options": {**(view.get("stream_options") or {}), "include_usage": True}}
        return view

    def can_retry(self, error: Exception | str) -> bool:
        if self.adds_usage and any(name in str(error) for name in ("stream_options", "include_usage")):
            self.adds_usage = False  # Not every server that speaks Chat Completions knows this option.
            return True
        return super().can_retry(error)

    def receive(self, response: Json, *, shows_text: bool | None = None) -> bool:
        """Answer the calls to DOST's tools in a response. Return whether the model must be asked again.

        shows_text: whether the caller gets the text of a reply that is otherwise hidden. It may be the
            answer itself, so by default it does, unless the caller expects JSON.
        """
        if self._options.get("kind", "turn") != "turn":
            return False  # A token count or a compaction is no reply of the model's.
        is_hidden = self._is_hidden(response)
        self.responses.append(response)
        calls = self.format.calls(response)
        own = [call for call in calls if call.name in self.tools]
        self.report(response.get("usage"), ends_turn=len(own) == len(calls) and not is_hidden)
        self.has_hidden |= bool(own)
        if is_hidden:
            results = self.format.result_messages([self._answer(call) for call in own])
            self._hidden.steps += [*self.format.messages(response, self.body), *results]
            if shows_text is None:
                shows_text = not self.format.wants_json(self.body)
            if shows_text and (text := self.format.text(response)):
                self._hidden.said += text + self.format.separator
        elif self.has_hidden:
            if len(own) < len(calls):
                self._hidden.calls = [(call.position, call.raw, self._answer(call)) for call in own]
            self._hidden.reasoning = self.format.reasoning(response)
            self._save_hidden_steps()
        return is_hidden

    def _is_hidden(self, response: Json) -> bool:
        """Whether this next response only calls DOST's tools, so that another will follow it."""
        calls = self.format.calls(response)
        is_all_dosts = bool(calls) and all(call.name in self.tools for call in calls)
        return is_all_dosts and not self._is_exhausted()

    def response(self) -> Json:
        """Return the last response without DOST's calls, and with the text and usage of them all."""
        response = self.format.hide(self.responses[-1], self.tools, self._hidden.said)
        usage = total_usage([each["usage"] for each in self.responses if each.get("usage")])
        return {**response, "id": self.responses[0].get("id"), "usage": usage or None}

    def _save_hidden_steps(self) -> None:
        assert self.prepared
        response = self.response()
        history = [*self._history, *self.format.messages(response, self.body)]
        keys = reply_keys(self.api, self.body, history, self.session)
        if self.api == "responses" and response["id"]:
            self._hidden.response_id = self.responses[-1]["id"]
            keys.append(response_key(response["id"]))
        self._store.save(keys, self._hidden, self.prepared, self.session)

    def _answer(self, call: ToolCall) -> Json:
        return self.format.result(call, self.dost.call_tool(call.name, call.arguments, session=self.prepared))

    def _is_already_a_view(self) -> bool:
        """Whether another adapter made this request, as when a framework is given a wrapped client."""
        own = {(tool.name, tool.description) for tool in self.dost.tools()}
        declared = map(FORMATS[self.api].read_tool, self.body.get("tools") or ())
        return any((tool.name, tool.description) in own for tool in declared)

    def _is_exhausted(self) -> bool:
        return len(self.responses) >= MAX_HIDDEN_REPLIES

    def _prepare(self, *, overflowed: bool | str) -> PreparedRequest:
        body = self.body
        history = [*self._restored, *self._hidden.steps]
        if history != self._history:
            body = {**body, FORMATS[self.api].history_field: history}
        # A model that keeps calling DOST's tools is left with the caller's.
        offer_tools = bool(self.tools) and not (self._is_exhausted() and body.get("tools"))
        return self.dost.prepare(
            body, self.api, self.session, offer_tools=offer_tools, overflowed=overflowed, **self._options
        )


def is_too_long(error: object) -> bool:
    """LiteLLM, LangChain and Pydantic AI have an exception for this, but none knows all the wordings."""
    name = type(error).__name__
    return "ContextWindowExceeded" in name or "ContextOverflow" in name or says_too_long(str(error))


def _reachable_history(body: Json, api: str) -> list[Json] | None:
    """Return None if there is nothing to prune. A malformed history goes on for the library's own error."""
    wire = FORMATS[api]
    try:
        messages = wire.messages(body) or []
        wire.step_parts(messages)
        for tool in body.get("tools") or ():
            wire.read_tool(tool)
    except (AttributeError, KeyError, TypeError):
        return None
    # One question with no tools, such as for a title, is no conversation yet.
    is_conversation = body.get("tools") or any(wire.role(message) == "reply" for message in messages)
    return messages if is_conversation else None


def _can_call_tools(body: Json, api: str) -> bool:
    # Several replies cannot share one result, `functions` excludes `tools`, and a background
    # response is fetched by a later request that DOST does not see.
    if (body.get("n") or 1) > 1 or body.get("functions") or body.get("background"):
        return False
    return body.get("tools") is not None or api == "messages" or takes_tools(str(body.get("model")))
