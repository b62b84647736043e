"""One call of a wrapped `completion`: the requests that it takes, and the one reply that the caller gets.

No request is sent from here, so the blocking, async and streaming loops all share it.
"""

import json
from typing import Any

import litellm
from litellm.cost_calculator import BaseTokenUsageProcessor

from dost_plugin import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.hosts.litellm.bodies import body_of, plain
from dost_plugin.hosts.litellm.hidden import REASONING, Hidden, HiddenSteps
from dost_plugin.transport.sessions import recognise, session_from_opening

MAX_ROUNDS = 5
"""How many replies in a row may hold nothing but calls to DOST's tools."""
PARAGRAPH = "\n\n"


class WrappedCall:
    def __init__(
        self, dost: Dost, steps: HiddenSteps, keywords: Json, session: str | None, host: str
    ) -> None:
        self._dost, self._steps, self._host = dost, steps, host
        self._keywords = keywords
        self._body = body_of(keywords)
        self._options = {key: value for key, value in keywords.items() if key not in self._body}
        self._session = str(session or session_from_opening(self._body))
        self._kind = recognise({}, self._body).kind
        self._responses: list[Any] = []
        self._hidden = Hidden()
        self.tools: set[str] = set()
        """The tools that are answered here."""
        self.active = (
            self._kind != "side"
            and _is_history(self._body.get("messages"))
            and dost.settings(str(self._body.get("model"))) is not None
        )
        if self.active:
            self._history = steps.splice(self._session, self._body["messages"])
            if _can_call_tools(keywords):
                callers = {_name(tool) for tool in self._body.get("tools", ())}
                self.tools = {tool.name for tool in dost.tools()} - callers

    def unpruned(self) -> Json:
        """The keywords for a call that is not `active`: the caller's own, less what strategies withhold."""
        masked = self._dost.withhold(self._body, self._session)
        return self._keywords if masked == self._body else {**self._options, **masked}

    def request(self, overflowed: bool = False) -> Json:
        """The keywords for the next call to LiteLLM."""
        self._sent = {**self._body, "messages": self._history + self._hidden.steps}
        # After too many rounds, the model is left the caller's tools, or else no tool.
        spent, has_tools = len(self._responses) >= MAX_ROUNDS, "tools" in self._body
        self._view = self._dost.before_request(
            self._sent,
            session=self._session,
            kind=self._kind,
            offer_tools=bool(self.tools) and not (spent and has_tools),
            overflowed=overflowed,
            host=self._host,
        )
        last_word = {"tool_choice": "none"} if spent and not has_tools else {}
        return {**self._options, **plain(self._view), **last_word}  # a copy: LiteLLM edits its input

    def tighter_request(self) -> Json | None:
        """After a refusal for length: a smaller request, if there is one."""
        refused = self._view
        request = self.request(overflowed=True)
        return None if self._view == refused else request

    def take(self, response: Any) -> bool:
        """Answers the calls to DOST in a reply. Returns whether the model must be asked again."""
        self._responses.append(response)
        if usage := getattr(response, "usage", None):
            self._dost.report_usage(plain(usage), session=self._session, body=self._sent)
        if not response.choices:
            return False
        reply = plain(response.choices[0].message)
        calls = reply.get("tool_calls", [])
        ours = [(place, call) for place, call in enumerate(calls) if _name(call) in self.tools]
        if ours and len(ours) == len(calls) and len(self._responses) <= MAX_ROUNDS:
            self._hidden.steps += [reply, *(self._answer(call) for call in calls)]
            self._hidden.said += reply["content"] + PARAGRAPH if reply.get("content") else ""
            return True
        if len(ours) < len(calls):
            self._hidden.calls = [(place, call, self._answer(call)) for place, call in ours]
        if ours or self._hidden.steps:
            self._hidden.reasoning = {key: reply[key] for key in REASONING if key in reply}
            self._hide(response)
            seen = [*self._body["messages"], plain(response.choices[0].message)]
            self._steps.keep(self._session, seen, self._hidden)
        if len(ours) == len(calls):
            self._dost.on_turn_end(session=self._session)
        return False

    def response(self) -> Any:
        """The last reply, without DOST's calls, and with the usage and cost of all."""
        last = self._responses[-1]
        if len(self._responses) > 1:
            usages = [each.usage for each in self._responses if getattr(each, "usage", None)]
            last.usage = BaseTokenUsageProcessor.combine_usage_objects(usages)
            costs = [each._hidden_params.get("response_cost") for each in self._responses]
            last._hidden_params["response_cost"] = None if None in costs else sum(costs)
        return last

    def _answer(self, call: Json) -> Json:
        function = call["function"]
        text = self._dost.call_tool(function["name"], function.get("arguments", ""), session=self._session)
        function["arguments"] = _strict_json(function.get("arguments", ""))
        return {"role": "tool", "tool_call_id": call["id"], "content": text}

    def _hide(self, response: Any) -> None:
        choice = response.choices[0]
        message = choice.message
        message.tool_calls = [
            c for c in message.tool_calls or () if _name(plain(c)) not in self.tools
        ] or None
        if not message.tool_calls and choice.finish_reason == "tool_calls":
            choice.finish_reason = "stop"
        # What came with a hidden call may be the answer itself. But JSON must not get a preamble.
        if self._hidden.said and (self._options.get("stream") or not self._options.get("response_format")):
            said = self._hidden.said
            message.content = said + message.content if message.content else said.removesuffix(PARAGRAPH)


def _is_history(messages: object) -> bool:
    """Anything else goes to LiteLLM as it came, for LiteLLM's own error."""
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        return False
    calls = [message.get("tool_calls") or [] for message in messages]
    return all(isinstance(each, list) and all(isinstance(call, dict) for call in each) for each in calls)


def _strict_json(arguments: str) -> str:
    """Some providers refuse a history in which a call's arguments are not a valid JSON object."""
    try:
        value = json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        value = None
    return json.dumps(value if isinstance(value, dict) else {}, ensure_ascii=False)


def _name(tool_or_call: Json) -> str:
    return str((tool_or_call.get("function") or tool_or_call).get("name"))


def _can_call_tools(keywords: Json) -> bool:
    if (keywords.get("n") or 1) > 1 or keywords.get("functions"):
        return False  # several replies cannot share one answer; `functions` excludes `tools`
    if keywords.get("tools") is not None:
        return True
    model = str(keywords.get("model"))
    names = model, model.partition("/")[2]
    return any(litellm.model_cost.get(name, {}).get("supports_function_calling") for name in names)
