"""Tests a strategy through its hooks, with no host and no model. For example:

chat = Chat(MyStrategy)
chat.user("Fix the bug").call("read", {"path": "a.py"}, "print(1)")
assert "print(1)" in chat.send().text
"""

import json
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shutil import rmtree
from typing import Any, Self

from dost_plugin.api import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.engine.plugins import Plugins

__all__ = ["Chat", "Sent"]


@dataclass(frozen=True)
class Sent:
    """What the model got."""

    body: Json
    tokens: int
    """The size of the latest turn's view, by DOST's count."""
    rewrite: str | None
    """Why content that was already sent changed, if it did."""

    @property
    def messages(self) -> list[Json]:
        return list(self.body["messages"])

    @property
    def text(self) -> str:
        """The text of every message, and the arguments of every call."""
        calls = (call for message in self.messages for call in message.get("tool_calls") or ())
        texts = (text for message in self.messages for text in _texts(message.get("content")))
        return "\n".join([*texts, *(call["function"]["arguments"] for call in calls)])

    @property
    def results(self) -> list[str]:
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools") or ()]


class Chat:
    """A conversation that runs through the real engine, with its own store and clock.

    Given strategies, it runs only those and applies their edits at once. Given none, it runs the preset.
    A strategy that raises fails the test.
    """

    def __init__(
        self,
        *strategies: object,
        settings: Mapping[str, Any] | None = None,
        model: str = "claude-sonnet-4-5",
        window: int | None = None,
        tools: Sequence[Json] = (),
    ) -> None:
        self.messages: list[Json] = [{"role": "system", "content": "You are a coding agent."}]
        self.notices: list[str] = []
        """What DOST has told the user."""
        self.now = 1_800_000_000.0
        """The clock. Add to it to let the cache expire."""
        self.session = "test"
        self._model = model
        self._window = window
        self._tools = list(tools)
        self._strategies = strategies
        self._settings = settings or {}
        if strategies:
            self._settings = _with_only(strategies, self._settings)
        self._home = tempfile.mkdtemp(prefix="dost-test-")
        weakref.finalize(self, rmtree, self._home, ignore_errors=True)
        self._calls = 0
        self._tokens = 0
        self.restart()

    def restart(self) -> Self:
        """Starts again with a new `Dost` on the same store, as a new process would."""
        self.dost = Dost(self._settings, clock=lambda: self.now, home=self._home, notify=self.notices.append)
        for strategy in self._strategies:
            if not self.dost.plugins.name_of(strategy):
                self.dost.register(strategy)
        return self

    def user(self, text: str) -> Self:
        self.messages.append({"role": "user", "content": text})
        return self

    def say(self, text: str) -> Self:
        """Adds the model's answer, which ends the turn."""
        self.messages.append({"role": "assistant", "content": text})
        return self

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | str,
        result: str | None = None,
        *,
        failed: bool = False,
    ) -> Self:
        """Adds a tool call and its result. Without a `result`, the tool is DOST's, and DOST answers."""
        if result is None:
            result = self.dost.call_tool(tool, arguments, self.session)
        self._calls += 1
        call_id = f"call_{self._calls}"
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": text}}
        self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        self.messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        if failed:
            self.dost.after_tool_result(call_id, failed=True, session=self.session)
        return self

    def send(self, **keywords: Any) -> Sent:
        """Makes a request of the conversation so far. Keywords go to `Dost.prepare`."""
        self.now += 5
        body: Json = {"model": self._model, "messages": self.messages}
        if self._tools:
            body["tools"] = self._tools
        keywords.setdefault("window", self._window)
        prepared = self.dost.prepare(body, session=self.session, **keywords)
        for notice in self.notices:
            if " failed, and was skipped" in notice or "let it through" in notice:
                raise AssertionError(notice)
        if prepared.record:
            self._tokens = prepared.record.figures.tokens
        return Sent(prepared.body, self._tokens, prepared.rewrite)


def _texts(content: str | list[Json] | None) -> list[str]:
    return [block.get("text", "") for block in content] if isinstance(content, list) else [content or ""]


def _with_only(strategies: Sequence[object], settings: Mapping[str, Any]) -> Json:
    """Returns the settings with every other strategy switched off, and edits applied at once."""
    plugins = Plugins()
    wanted = set(map(plugins.name_of, strategies))
    only: Json = {"planner": {"timing": "immediate"}, **settings}
    for plugin in plugins:
        if plugin.name not in wanted:
            only[plugin.tier] = {plugin.name: False, **only.get(plugin.tier, {})}
    return only
