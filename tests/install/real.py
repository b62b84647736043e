"""The real Claude Code and Codex as a user has them before `dost install`, behind one interface."""

import json
import os
import signal
import sys
from contextlib import contextmanager, suppress

import psutil

from dost_plugin.transport.daemon import client
from tests.proxy.agents import CLAUDE_CODE, CODEX, QUIET_CLAUDE, offline_env
from tests.support.hosts import npm_host, run_host
from tests.support.provider import Call
from tests.support.screen import screen

DOST = [sys.executable, "-m", "dost_plugin"]


class Installed:
    def dost(self, *args, cwd=None):
        return run_host([*DOST, *args], self.env, cwd or self.home).stdout

    def ask(self, folder, prompt, *args, **env):
        return run_host(self.command(prompt, *args), self.env | env, folder).stdout.strip()


class Claude(Installed):
    name, session_header, prefix, tools = "claude", "x-claude-code-session-id", "/dost", "mcp__dost__"

    def __init__(self, home, provider):
        self.home, self.config = home, home / ".claude" / "settings.json"
        self.env = offline_env(
            home, npm_host(CLAUDE_CODE), provider, ANTHROPIC_AUTH_TOKEN="made-up", **QUIET_CLAUDE
        )
        self.config.parent.mkdir()
        self.config.write_text(f'{{\n\t"env": {{ "ANTHROPIC_BASE_URL":"{provider.url}/team" }}\n}}')
        self.state = {"hasCompletedOnboarding": True}
        self.save_state()

    def save_state(self, **more):
        self.state |= more
        (self.home / ".claude.json").write_text(json.dumps(self.state))

    def command(self, prompt, *args):
        return ["claude", "-p", prompt, *args]

    def resume(self, folder, prompt, **env):
        return self.ask(folder, prompt, "--continue", **env)

    def read(self, folder):
        return lambda number: Call("Read", {"file_path": str(folder / f"rates_{number}.py")})

    def call(self, name, arguments):
        return Call(self.tools + name, arguments)

    @contextmanager
    def screen(self, folder, **size):
        self.save_state(projects={str(folder): {"hasTrustDialogAccepted": True}})
        with screen(["claude", "--permission-mode", "default"], self.env, folder, **size) as terminal:
            terminal.wait("❯")
            yield terminal


class ClaudeWithoutMods(Claude):
    tools = "mcp__plugin_dost_dost__"

    def __init__(self, home, provider):
        super().__init__(home, provider)
        self.save_state(oauthAccount={"organizationType": "claude_team"})


class Codex(Installed):
    name, session_header, prefix = "codex", "thread-id", "dost"
    # The model only reads files that the test wrote, and Codex's sandbox cannot start inside most containers.
    UNBOXED = ("-s", "danger-full-access")

    def __init__(self, home, provider):
        self.home, self.config = home, home / ".codex" / "config.toml"
        self.env = offline_env(home, npm_host(CODEX), provider, TEAM_KEY="made-up")
        self.config.parent.mkdir()
        self.config.write_text(
            'model_provider = "team"  # ours\ncheck_for_update_on_startup = false\n\n[model_providers.team]\n'
            f"name = 'team'\nbase_url = '{provider.url}/team'\nenv_key = 'TEAM_KEY'\n"
        )

    def command(self, prompt, *args):
        return ["codex", "exec", *self.UNBOXED, *args, prompt]

    def resume(self, folder, prompt, **env):
        return self.ask(folder, prompt, "resume", "--last", **env)

    def read(self, folder):
        return lambda number: Call(
            "exec", f'text(await tools.exec_command({{"cmd": "cat rates_{number}.py"}}));'
        )

    def call(self, name, arguments):
        return Call(name, arguments, namespace="mcp__dost")

    @contextmanager
    def screen(self, folder, **size):
        with screen(["codex", *self.UNBOXED], self.env, folder, **size) as terminal:
            terminal.choose("Trust and continue")
            terminal.wait("Trust all and continue")  # DOST's hooks
            terminal.settle()
            terminal.tmux("send-keys", "Down", "Enter")
            terminal.wait("Ask Codex")
            yield terminal


def is_turn(request):
    """A screen also asks for a title, at a time of its own."""
    return request.tools and "thread_title" not in request.headers.get("x-codex-turn-metadata", "")


def end_detached(home):
    """Codex's screen leaves an app server and its updater running, and their ids in this HOME."""
    for file in home.glob(".codex/app-server-daemon/daemon*.pid"):
        with suppress(psutil.NoSuchProcess):
            server = psutil.Process(json.loads(file.read_text())["pid"])
            started = [server, *server.children(recursive=True)] if server.exe().startswith(str(home)) else []
            for process in started:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def crash():
    """Kills the background process of this test, which no clean-up follows."""
    process = psutil.Process(client.hello()["pid"])
    os.kill(process.pid, signal.SIGKILL)
    return process.pid
