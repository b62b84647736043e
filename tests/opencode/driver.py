"""Drives the real OpenCode against the strict provider: by `opencode run`, or as its screens do."""

import http.client
import json
import re
import subprocess
import sys
import threading
import time
import urllib.request

import yaml

from tests.support.hosts import host_env, npm_host, run_host
from tests.support.provider import Call, Reply, Rules, in_order

WIRES = {
    "chat": ("@ai-sdk/openai-compatible", "m"),
    "messages": ("@ai-sdk/anthropic", "claude-mock"),
    "responses": ("@ai-sdk/openai", "gpt-5-mock"),
}
SWITCHED_OFF = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "CLAUDE_CODE", "EXTERNAL_SKILLS"]
LOCK = '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}'
_loopback = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class OpenCode:
    def __init__(self, folder, provider, api="chat", settings=None, window=200_000, name="mock", **config):
        self.provider, self.project, home = provider, folder / "project", folder / "home"
        self.program = npm_host("opencode-ai@1.19.5") / "opencode"
        self.env = host_env(home, **{f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF})
        self.server = self.session = None
        self.events = []
        provider.rules = Rules(window=window)

        # With these in place, OpenCode installs nothing at start-up.
        (home / "config/opencode/node_modules").mkdir(parents=True)
        (home / "config/opencode/package-lock.json").write_text(LOCK)
        package, self.model = WIRES[api]
        mock = {
            "npm": package,
            "options": {"baseURL": provider.url + "/v1", "apiKey": "made-up"},
            "models": {
                self.model: {"limit": {"context": window, "output": 2000}, "options": {"store": False}}
            },
        }
        config = {"provider": {name: mock}, "model": f"{name}/{self.model}", "snapshot": False, **config}
        self.write("opencode.json", json.dumps({"enabled_providers": [name], **config}))
        self.configure(settings or {})
        if "plugin" not in config:
            self.dost("install", "opencode")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def write(self, name, text):
        self.project.mkdir(exist_ok=True)
        (self.project / name).write_text(text)
        return str(self.project / name)

    def configure(self, settings):
        self.write(".dost.yaml", yaml.safe_dump(settings))

    def dost(self, *args):
        return run_host([sys.executable, "-m", "dost_plugin", *args], self.env, self.project).stdout

    def script(self, *replies):
        """The model gives these replies in turn. Returns a list that gathers the requests, titles aside."""
        requests, answer = [], in_order(*replies)

        def script(request):
            if "title generator" in request.system:
                return "A title"
            requests.append(request)
            return answer(request)

        self.provider.script = script
        return requests

    def cli(self, *args):
        return run_host([self.program, *args], self.env, self.project)

    def start(self):
        """Start `opencode serve`, and gather its events."""
        self.server = subprocess.Popen(
            [self.program, "serve", "--hostname", "127.0.0.1", "--port", "0"],
            env=self.env | {"PWD": str(self.project)},
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url = next(found[0] for line in self.server.stdout if (found := re.search(r"http://\S+", line)))
        stream = _loopback.open(self.url + "/global/event", timeout=240)
        threading.Thread(target=self._listen, args=(stream,), daemon=True).start()
        self.session = self.session or self.call("/session", {})["id"]

    def _listen(self, stream):
        with stream:
            try:
                for line in stream:
                    if line.startswith(b"data:"):
                        self.events.append(json.loads(line[5:])["payload"])
            except (OSError, http.client.IncompleteRead):
                pass  # the server was stopped

    def stop(self):
        if self.server:
            self.server.kill()
            self.server.wait()
            self.server.stdout.close()
            self.server = None

    def call(self, path, body=None):
        if not self.server:
            self.start()
        data = None if body is None else json.dumps(body).encode()
        url = self.url + path.format(session=f"/session/{self.session}")
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        with _loopback.open(request, timeout=240) as response:
            return json.load(response)

    def say(self, text, *replies):
        """One turn. Returns its requests."""
        requests = self.script(*replies)
        reply = self.call("{session}/message", {"parts": [{"type": "text", "text": text}]})
        assert "error" not in reply["info"], reply["info"]["error"]
        return requests

    def command(self, line):
        """`/dost LINE`. Returns what the user is shown."""
        reply = self.call("{session}/command", {"command": "dost", "arguments": line})
        assert "error" not in reply["info"], reply["info"]["error"]
        shown = [part for message in self.call("{session}/message") for part in message["parts"]]
        return [part["text"] for part in shown if part.get("ignored")][-1].split("\n\n", 1)[1]

    def command_meanwhile(self, line):
        """Type `/dost LINE` during a turn. OpenCode stores it at once, and answers when the turn ends."""
        seen = len(self.events)
        body = {"command": "dost", "arguments": line}
        threading.Thread(target=self.call, args=("{session}/command", body), daemon=True).start()
        self._await(seen, lambda properties: properties.get("part", {}).get("ignored"))

    def toasts(self, variant):
        """Events arrive in their own time, so this sends a toast of its own and waits for it."""
        seen = len(self.events)
        self.call("/tui/show-toast", {"message": "the end", "variant": "success"})
        self._await(seen, lambda properties: properties.get("message") == "the end")
        shown = [event["properties"] for event in self.events if event["type"] == "tui.toast.show"]
        return [toast["message"] for toast in shown if toast["variant"] == variant]

    def _await(self, seen, wanted):
        deadline = time.monotonic() + 120
        while not any(wanted(event.get("properties", {})) for event in self.events[seen:]):
            assert time.monotonic() < deadline, "the event never came"
            time.sleep(0.05)


def source(name, lines=80):
    """A made-up module in which every line is unlike all others."""
    return "".join(f"{name}_limit_{n} = compute('{name} rule number {n}', {n * 37})\n" for n in range(lines))


def handles(request):
    return re.findall(r"(?m)\[(m\d+)\]$", request.text)


def read(path):
    return Reply(calls=[Call("read", {"filePath": path})], thinking=f"I need {path}.")


def reads(host, count):
    """Replies that each read a new file of about 2K tokens."""
    return [read(host.write(f"part{n}.py", source(f"part{n}", 120))) for n in range(count)]
