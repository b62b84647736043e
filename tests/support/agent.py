"""A host and a scripted model in one, for every format. The strict provider checks every request."""

import copy
import hashlib
import json
import random
from contextlib import contextmanager

import pytest

from dost_plugin.api import Dost
from dost_plugin.core.errors import StoreError
from dost_plugin.core.tokens import count_tokens
from dost_plugin.store.sqlite import SqliteStore
from tests.support.provider import Call, Reply, Rules, check, respond

APIS = ("chat", "messages", "responses")
ALL_APIS = (*APIS, "gemini")
READS = ("get", "get_many", "table", "find", "sessions")
WRITES = ("put", "append", "reserve")
MODELS = {
    "chat": "gpt-5.5",
    "messages": "claude-fable-5-1",
    "responses": "gpt-5.5",
    "gemini": "gemini-3.1-pro-preview",
}


def source(name, lines=60):
    """A file's text, of about 13 tokens a line."""
    return "\n".join(f"{name}_{n} = compute({n}, limit={n * 7})" for n in range(lines))


def hashes(name, lines=20):
    return "\n".join(hashlib.sha256(f"{name}{n}".encode()).hexdigest() for n in range(lines))


def chinese(name, lines=20):
    pick = random.Random(name).randrange
    return "\n".join("".join(chr(pick(0x4E00, 0x9FA5)) for _ in range(30)) + "。" for _ in range(lines))


def image(api, size=40):
    data = "A" * size
    return {
        "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{data}"},
        "gemini": {"inlineData": {"mimeType": "image/png", "data": data}},
    }[api]


def tool(api, name, description="A tool."):
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
    function = {"name": name, "description": description}
    return {
        "chat": {"type": "function", "function": {**function, "parameters": parameters}},
        "messages": {**function, "input_schema": parameters},
        "responses": {"type": "function", **function, "parameters": parameters},
        "gemini": {"functionDeclarations": [{**function, "parametersJsonSchema": parameters}]},
    }[api]


def size(request):
    """A request's tokens by a real tokeniser, since four characters a token is far off for some text."""
    return sum(3 + count_tokens(text) for text, _ in request.pieces)


@contextmanager
def failing_store(methods=READS + WRITES):
    def fail(*arguments, **keywords):
        raise StoreError("The store cannot be used: disk full.")

    with pytest.MonkeyPatch.context() as patch:
        for method in methods:
            patch.setattr(SqliteStore, method, fail)
        yield


class Agent:
    """`user`, `step` and `answer` grow the history. The last two first make the request that they answer."""

    def __init__(self, api="messages", settings=None, *, window=None, strategies=(), **fields):
        self.api, self.settings, self.strategies = api, settings or {}, strategies
        if isinstance(self.settings, dict):  # Without quoted output, sizes depend on fewer settings.
            self.settings = {**self.settings, "digest": {"detail": 0, **self.settings.get("digest", {})}}
        self.fields = {
            "model": MODELS[api],
            "tools": [tool(api, n) for n in ("read", "write", "bash")],
            **fields,
        }
        self.keywords = {"window": window}
        self.rules = Rules()
        self.system, self.session, self.marker = "You are a coding agent.", "s", None
        self.history, self.notices, self.records = [], [], []
        self.record = None
        self.stored_as = ""  # The id of the session of the latest request.
        self.now, self.calls = 1_800_000_000.0, [0]
        self.faults_expected = False
        self.restart()

    def restart(self):
        self.dost = Dost(self.settings, clock=lambda: self.now, notify=self.notices.append)
        for strategy in self.strategies:
            self.dost.register(strategy)

    def branch(self, history=None):
        """Another conversation in the same session and process."""
        other = copy.copy(self)
        other.history, other.records = copy.deepcopy(history or []), []
        return other

    def text(self, text):
        if self.api == "gemini":
            return {"text": text}
        return {"type": "input_text" if self.api == "responses" else "text", "text": text}

    def user(self, text, *blocks):
        if self.api == "gemini":
            self.history.append({"role": "user", "parts": [self.text(text), *blocks]})
            return self
        self.history.append({"role": "user", "content": [self.text(text), *blocks] if blocks else text})
        return self

    def body(self):
        history = copy.deepcopy(self.history)
        if self.api == "chat":
            return {**self.fields, "messages": [{"role": "system", "content": self.system}, *history]}
        if self.api == "responses":
            return {**self.fields, "instructions": self.system, "input": history}
        if self.api == "gemini":
            return {
                **self.fields,
                "systemInstruction": {"parts": [{"text": self.system}]},
                "contents": history,
            }
        if self.marker:
            last = history[-1]
            last["content"] = (
                [self.text(last["content"])] if isinstance(last["content"], str) else last["content"]
            )
            last["content"][-1]["cache_control"] = self.marker
        return {**self.fields, "system": self.system, "messages": history}

    def send(self, **keywords):
        """What the model gets, as the provider's `Request`."""
        self.now += 5
        body = self.body()
        original = copy.deepcopy(body)
        prepared = self.dost.prepare(body, self.api, self.session, **{**self.keywords, **keywords})
        view = prepared.body
        self.stored_as = prepared.session
        assert body == original
        assert self.faults_expected or all("had to cut text" in notice for notice in self.notices)
        self.record = prepared.record or self.record
        self.records.append(self.record)
        self.request = check(view, self.api, self.rules)
        return self.request

    def step(self, *calls, text="", thinking="", extra=(), request=None):
        """Each call is (tool, arguments, result). DOST answers where the result is None."""
        request = request or self.send()
        made = [Call(name, arguments, self._id()) for name, arguments, _ in calls]
        reply = respond(request, Reply(text, made, thinking))
        if self.api == "messages":
            self.history.append({"role": "assistant", "content": reply["content"]})
        elif self.api == "gemini":
            self.history.append(reply["candidates"][0]["content"])
        else:
            self.history += reply["output"] if self.api == "responses" else [reply["choices"][0]["message"]]
        self.outputs = [self.ask(name, values) if out is None else out for name, values, out in calls]
        self._results(made, self.outputs, extra)
        return self

    def read(self, name, lines=60, make=source, **keywords):
        return self.step(("read", {"path": f"{name}.py"}, make(name, lines)), **keywords)

    def reads(self, count, lines=60, prefix="file", **keywords):
        for number in range(count):
            self.read(f"{prefix}{number}", lines, **keywords)
        return self

    def compress(self, first, last, summary="The files were read.", **keywords):
        return self.step(("compress", {"from": first, "to": last, "summary": summary}, None), **keywords)

    def answer(self, text="Done.", **keywords):
        return self.step(text=text, **keywords)

    def ask(self, name, arguments):
        return self.dost.call_tool(name, arguments, self.session)

    def pause(self):
        """Lets the cache expire, so that all that waits lands on the next new request."""
        self.now += 2 * 86_400
        return self

    @property
    def rewrites(self):
        return [record.rewrite for record in self.records if record.rewrite]

    def _id(self):
        self.calls[0] += 1
        return "" if self.api == "gemini" else f"call_{self.calls[0]}"

    def _results(self, calls, outputs, extra):
        if self.api == "gemini":
            named = zip((call.name for call in calls), outputs, strict=True)
            parts = [{"functionResponse": {"name": name, "response": {"output": out}}} for name, out in named]
            self.history += [{"role": "user", "parts": [*parts, *extra]}] if parts else []
            return
        pairs = [(call.id, output) for call, output in zip(calls, outputs, strict=True)]
        if extra and self.api != "chat":
            pairs[-1] = pairs[-1][0], [self.text(pairs[-1][1]), *extra]
        if self.api == "chat":
            self.history += [{"role": "tool", "tool_call_id": i, "content": out} for i, out in pairs]
        elif self.api == "responses":
            self.history += [
                {"type": "function_call_output", "call_id": i, "output": out} for i, out in pairs
            ]
        elif pairs:
            results = [{"type": "tool_result", "tool_use_id": i, "content": out} for i, out in pairs]
            self.history.append({"role": "user", "content": results})


def extends(later, earlier):
    """Whether the model reads the earlier request, unchanged, at the start of the later one."""
    return later.pieces[: len(earlier.pieces)] == earlier.pieces


def dumped(request):
    return json.dumps(request.body)
