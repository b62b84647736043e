"""The background process. It finds each request's project and provider, and answers the hosts' hooks.

It serves three kinds of path:

- `/hello/CHALLENGE` proves to a client that this process has the secret key.
- `/control/VERB` runs a control verb for a client that has the key.
- `/dost-TOKEN/...` is a base URL that was given to a host. Its requests go through the proxy.
"""

import asyncio
import hmac
import json
import os
import secrets
import signal
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from aiohttp import web
from yarl import URL

from dost_plugin import Dost
from dost_plugin.core.errors import DostError
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.control import Control
from dost_plugin.transport.daemon import state
from dost_plugin.transport.daemon.notes import Notes
from dost_plugin.transport.proxy import Proxy, Route, Upstream, bodies, read_body, refusal
from dost_plugin.transport.proxy.endpoints import endpoint_at
from dost_plugin.transport.warming import Warming

_GRACE_SECONDS = 600
"""How long the replies that are on their way may take after a stop."""
_TIDY_SECONDS = 5
_IDLE_SECONDS = 86_400
"""When an unused project is closed, and when an uninstalled process exits.

It is long, because the secrets that a strategy withholds are known only in memory, and because a session
that was open at an uninstall has no way to start the process again.
"""
_ANNOUNCEMENT_SECONDS = 5
"""How long a request waits, after a restart, for its host to announce its environment again."""


class Project:
    """Each project has its own `Dost`, and so its own settings, trust and plugins."""

    def __init__(self, folder: str) -> None:
        notices: list[str] = []
        self.control = Control(Dost(project=folder, notify=notices.append), notices=notices)
        self.warming = Warming(self.control.dost)
        self.last_used = time.monotonic()


class Daemon:
    def __init__(self, hosts: Sequence[ProxyClient]) -> None:
        self._hosts = {host.name: host for host in hosts}
        address = state.read("address")
        self._key: str = address.get("key") or secrets.token_hex(32)
        self._port: int = address.get("port") or _random_port()
        self._notes = Notes()
        self._switched_off = Dost({"enabled": False})
        """It prunes and stores nothing. It only drops thinking that was signed against an earlier view."""
        self._projects: dict[str, Project] = {}
        self._projects_lock = threading.Lock()
        self._session_folders: dict[str, str] = {}
        self._upstreams: dict[object, Upstream] = {}
        self._last_used = time.monotonic()

    async def run(self, release_lock: Callable[[], None]) -> None:
        """Serve until SIGTERM, or until it is not needed. Call `release_lock` once a successor may start."""
        loop = asyncio.get_running_loop()
        stopped = asyncio.Event()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopped.set))
        state.remove_old_files()
        proxy = Proxy(list(self._hosts.values()), self_checking_paths=("/hello/", "/control/"))
        async with AsyncExitStack() as stack:
            await self._listen(proxy, stack)
            while not stopped.is_set() and self._is_needed():
                await asyncio.to_thread(self._close_projects, _IDLE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopped.wait(), _TIDY_SECONDS)
            # Leaving this block frees the port at once, and then waits for the replies on their way.
            loop.call_later(0.2, release_lock)
        release_lock()
        proxy.close()
        self._close_projects(idle_seconds=0)

    async def _listen(self, proxy: Proxy, stack: AsyncExitStack) -> None:
        """If another program has the port, take a new one. The hosts' hooks see that the address moved."""
        for tries_left in reversed(range(20)):
            try:
                await stack.enter_async_context(proxy.listening(self._router, self._port, _GRACE_SECONDS))
                break
            except DostError:
                if not tries_left:
                    raise
                self._port = _random_port()
        stored = state.read("address")
        if (stored.get("key"), stored.get("port")) != (self._key, self._port):
            state.write("address", {"key": self._key, "port": self._port})

    def _is_needed(self) -> bool:
        if state.read("address").get("key") != self._key:  # The user has deleted DOST's folder.
            return False
        if time.monotonic() - self._last_used > _IDLE_SECONDS and not state.destinations():
            state.record_pid(None)
            return False
        return True

    async def _router(self, request: web.BaseRequest) -> Route | web.StreamResponse:
        first, _, rest = request.rel_url.raw_path_qs[1:].partition("/")
        try:
            if first == "hello":
                proof = state.sign(self._key, "hello", rest, self._port)
                return web.json_response({"proof": proof, "pid": os.getpid(), "installed": state.INSTALLED})
            if first == "control":
                return await self._serve_verb(request, rest)
            return await self._route(request, f"http://127.0.0.1:{self._port}/{first}", f"/{rest}")
        except (DostError, bodies.TooLarge, web.HTTPException):
            raise
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            log = state.folder() / "log"
            raise DostError(
                f"DOST failed ({type(error).__name__}; see {log}). `dost uninstall` takes it out."
            ) from error

    async def _serve_verb(self, request: web.BaseRequest, verb: str) -> web.Response:
        given_key = request.headers.get("X-Dost-Key", "").encode(errors="replace")
        if not hmac.compare_digest(given_key, self._key.encode()):
            return refusal(403, "This DOST serves only the user who started it.")
        self._last_used = time.monotonic()
        arguments = json.loads(await read_body(request))
        if verb == "announce":
            result = await self._announce(**arguments)
        else:
            # One MCP server may serve many sessions, so a session's own requests know its folder better.
            folder = self._session_folders.get(arguments.get("session"), arguments["project"])
            del arguments["project"]
            result = await asyncio.to_thread(lambda: self._project(folder).control.call(verb, arguments))
        return web.json_response({"result": result})

    async def _announce(
        self,
        host: str,
        project: str,
        session: str | None,
        window: int | None,
        env: dict[str, str],
        disabled: bool,
        news: bool,
    ) -> dict[str, Any]:
        self._notes.keep(self._hosts[host], project, session, window, env, disabled)
        if disabled:
            return {"tools": []}

        def open_project() -> dict[str, Any]:
            opened = self._project(project)
            opened.warming.wait()
            answer = {"tools": opened.control.tools()}
            return answer | opened.control.news(session) if news and session else answer

        return await asyncio.to_thread(open_project)

    async def _route(self, request: web.BaseRequest, base_url: str, path: str) -> Route | web.Response:
        destination = state.destination_of(base_url)
        if destination is None or destination.host not in self._hosts:
            return refusal(403, "DOST does not know this base URL. Run `dost install` again.")
        self._last_used = time.monotonic()
        host = self._hosts[destination.host]
        session, folder = await _identify(request, host, destination)
        if not folder:
            note = self._notes.find(host, "session", session)
            folder = note.project if note else str(state.folder())

        deadline = time.monotonic() + _ANNOUNCEMENT_SECONDS
        while True:
            note = self._notes.find(host, "session", session) or self._notes.find(host, "project", folder)
            if (env := self._notes.environment(host, note, folder)) is not None:
                break
            if time.monotonic() > deadline:
                message = "DOST has restarted, and no longer has your network settings or cloud keys."
                return refusal(503, f"{message} Send the prompt again, or restart {host.name}.")
            await asyncio.sleep(0.1)

        upstream = self._upstream(host, destination, env)
        wanted = URL(path, encoded=True)
        # A request with no session is not the host's: a command that the agent runs inherits the base URL.
        if not session or (note and note.disabled) or state.is_url_disabled(base_url):
            return Route(self._switched_off, upstream, wanted, host, env)
        self._session_folders[session] = folder
        is_open = folder in self._projects
        project = self._project(folder) if is_open else await asyncio.to_thread(self._project, folder)
        window = note.window if note else None
        return Route(
            project.control.dost, upstream, wanted, host, env, window, project.control.notices.append
        )

    def _upstream(
        self, host: ProxyClient, destination: state.Destination, env: Mapping[str, str]
    ) -> Upstream:
        """Upstreams are kept, since one may have looked up credentials or a region."""
        key = (destination, frozenset(env.items()))
        if key not in self._upstreams:
            self._upstreams[key] = host.upstream(destination.upstream, destination.cloud, env)
        return self._upstreams[key]

    def _project(self, folder: str) -> Project:
        project = self._projects.get(folder)
        if project is None:
            with self._projects_lock:
                project = self._projects.get(folder) or Project(folder)
                self._projects[folder] = project
        project.last_used = time.monotonic()
        return project

    def _close_projects(self, idle_seconds: float) -> None:
        with self._projects_lock:
            cutoff = time.monotonic() - idle_seconds
            idle = [folder for folder, project in self._projects.items() if project.last_used <= cutoff]
            closing = [self._projects.pop(folder) for folder in idle]
        for project in closing:
            project.control.dost.close()


async def _identify(
    request: web.BaseRequest, host: ProxyClient, destination: state.Destination
) -> tuple[str, str]:
    """Return a request's session and its project's folder. Each is empty if the request does not show it."""
    session = request.headers.get(host.session_header, "")
    # Only a request to a model is read here. Any other may be an upload, and must stay a stream.
    if request.method != "POST" or not endpoint_at(request.path) or (session and destination.project):
        return session, destination.project
    sent = await read_body(request)

    def look_inside() -> tuple[str, str]:
        named = session
        if not host.session_header:
            with suppress(bodies.Unreadable):
                body = bodies.parse(sent, request.headers.get("Content-Encoding", ""))
                named = host.session_of(request.headers, body) or ""
        return named, destination.project or host.project_of_request(request.headers, sent) or ""

    return await asyncio.to_thread(look_inside)


def _random_port() -> int:
    """Pick one below those that systems give to outgoing connections, so that it is free after a restart."""
    return 20_000 + secrets.randbelow(12_000)
