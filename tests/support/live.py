"""A host that keeps sending requests through `Dost`, and a user who runs `dost` beside it."""

import json
import time

from click.testing import CliRunner

from dost_plugin import Dost
from dost_plugin.cli import main

READ = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}


def dost(*arguments, fails=False, typed=None):
    result = CliRunner().invoke(main, arguments, input=typed, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def source(name, lines=150):
    return "\n".join(f"def {name}_{line}(value): return value * {line}" for line in range(lines))


class ScriptedAgent:
    def __init__(self, session="first", *, project=None, model="claude-sonnet-4-5", **keywords):
        self.session, self.keywords, self.now, self.notices = session, keywords, time.time(), []
        self.dost = Dost(project=project, clock=lambda: self.now, notify=self.notices.append)
        self.messages = [{"role": "user", "content": f"Please tidy up the {session} module."}]
        self.body = {"model": model, "messages": self.messages, "tools": [READ]}

    def send(self):
        """The view, as text."""
        self.now += 1
        self.view = self.dost.before_request(self.body, session=self.session, **self.keywords)
        return json.dumps(self.view, ensure_ascii=False)

    def call(self, tool, arguments, result=None):
        result = result or self.dost.call_tool(tool, arguments, self.session)
        call = {"id": f"c{len(self.messages)}", "type": "function"}
        call["function"] = {"name": tool, "arguments": json.dumps(arguments)}
        self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return self.send()

    def read(self, name, lines=150):
        return self.call("read", {"path": f"{name}.py"}, source(name, lines))

    def compressed(self):
        """Reads three files as m2 to m4, and has the model compress them."""
        self.send()
        for name in ("alpha", "beta", "gamma", "delta"):
            self.read(name)
        return self.call("compress", {"from": "m2", "to": "m4", "summary": "Three files read."})

    def with_waiting_edit(self):
        """A file changes between two reads, too far apart for dropping the first to pay yet."""
        self.send()
        self.call("read", {"path": "notes.py"}, source("stale", 30))
        self.read("beta")
        return self.call("read", {"path": "notes.py"}, source("current", 30))
