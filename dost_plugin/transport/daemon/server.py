"""The background process: it finds each request's project and upstream, and answers the hosts' hooks."""

import asyncio
import hmac
import json
import os
import secrets
import signal
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import lru_cache
from typing import Any
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]
from weakref import WeakKeyDictionary

from aiohttp import web
from yarl import URL

from dost_plugin import Dost
from dost_plugin.core.errors import DostError
from dost_plugin.transport.clients import ProxyClient
from dost_plugin.transport.daemon import state
from dost_plugin.transport.daemon.peers import is_another_users
from dost_plugin.transport.daemon.projects import OpenProjects
from dost_plugin.transport.proxy import Proxy, Route, Upstream, read_body, refusal
from dost_plugin.transport.proxy.bodies import TooLarge
from dost_plugin.transport.proxy.endpoints import endpoint_at

_CALLS = ("open", "news", "tools", "session_of_call", "call_tool", "digest")
_GRACE = 600  # seconds for the replies that are on their way at a stop
_TIDY_EVERY = 5


def serve(hosts: Sequence[ProxyClient], free_port: Callable[[], None]) -> None:
    """Until SIGTERM, or until its folder is deleted. `free_port` is called when a successor may start."""
    asyncio.run(Daemon(hosts).run(free_port))


class Daemon:
    def __init__(self, hosts: Sequence[ProxyClient]) -> None:
        self._hosts = {host.name: host for host in hosts}
        self._address = state.read("address")
        self._projects = OpenProjects()
        self._folders: dict[str, str] = {}
        self._bystander = Dost({"enabled": False})
        self._strangers: WeakKeyDictionary[object, bool] = WeakKeyDictionary()

    async def run(self, free_port: Callable[[], None]) -> None:
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopped.set))
        proxy, stack = Proxy(list(self._hosts.values())), AsyncExitStack()
        await self._listen(proxy, stack)
        state.drop_old_notes()
        stopping = asyncio.create_task(stopped.wait())
        while not stopped.is_set() and state.read("address").get("key") == self._address["key"]:
            await asyncio.to_thread(self._projects.close)
            await asyncio.wait([stopping], timeout=_TIDY_EVERY)
        loop.call_later(0.2, free_port)  # closing the socket is the first thing that `aclose` does
        await stack.aclose()
        free_port()
        proxy.close()
        self._projects.close(idle_for=0)

    async def _listen(self, proxy: Proxy, stack: AsyncExitStack) -> None:
        """If another program has the port, the hooks see that the address has moved, and stop the host."""
        for tries_left in reversed(range(20)):
            try:
                await stack.enter_async_context(proxy.listening(self._logged, self._address["port"], _GRACE))
                state.write("address", state.read("address") | {"port": self._address["port"]})
                return
            except DostError:
                if not tries_left:
                    raise
                self._address["port"] = 20_000 + secrets.randbelow(12_000)

    async def _logged(self, request: web.BaseRequest) -> Route | web.StreamResponse:
        try:
            return await self._route(request)
        except (DostError, TooLarge, web.HTTPException):
            raise
        except Exception as error:
            traceback.print_exc()
            log = state.folder() / "log"
            raise DostError(
                f"DOST failed ({type(error).__name__}; see {log}). `dost uninstall` takes it out."
            ) from error

    async def _route(self, request: web.BaseRequest) -> Route | web.StreamResponse:
        first, _, rest = request.rel_url.raw_path_qs[1:].partition("/")
        key, port = self._address["key"], self._address["port"]
        if await self._is_stranger(request):
            return refusal(403, "This DOST serves only the user who started it.")
        if first == "hello":
            proof = state.sign(key, "hello", rest, port)
            return web.json_response({"proof": proof, "pid": os.getpid(), "installed": state.INSTALLED})
        given = request.headers.get("X-Dost-Key", "").encode(errors="replace")
        if first == "control" and rest in _CALLS and hmac.compare_digest(given, key.encode()):
            arguments = json.loads(await read_body(request))
            return web.json_response({"result": await asyncio.to_thread(self._control, rest, **arguments)})
        if entrance := state.entrance_at(f"http://127.0.0.1:{port}/{first}"):
            # Other requests, such as an upload, must stay a stream.
            sent = await read_body(request) if request.method == "POST" and endpoint_at(request.path) else b""
            path = URL(f"/{rest}", encoded=True)
            return await asyncio.to_thread(self._through, entrance, path, request.headers, sent)
        return refusal(403, "DOST does not know this base URL. Run `dost install` again.")

    async def _is_stranger(self, request: web.BaseRequest) -> bool:
        if (connection := request.transport) is None:
            return True
        if connection not in self._strangers:
            _, theirs = connection.get_extra_info("peername")
            self._strangers[connection] = await asyncio.to_thread(
                is_another_users, theirs, self._address["port"]
            )
        return self._strangers[connection]

    def _control(self, call: str, project: str, **arguments: Any) -> Any:
        # A session's own requests know its folder better than a server that many sessions share.
        project = self._folders.get(arguments.get("session", ""), project)
        return getattr(self._projects.get(project), call)(**arguments)

    def _through(self, entrance: state.Entrance, path: URL, headers: Mapping[str, str], sent: bytes) -> Route:
        host, ways = entrance.host, self._hosts[entrance.host]
        session = headers.get(ways.session_header, "")
        note = state.note(host, "session", session)
        folder = (
            entrance.project
            or ways.project_of_request(headers, sent)
            or note.get("project")
            or str(state.folder())
        )
        note = note or state.note(host, "project", folder)
        project = self._projects.get(folder)
        env = note.get("env") or {
            name: text for name, text in os.environ.items() if not name.startswith("AWS_")
        }
        if entrance.cloud == "bedrock" and (key := env.get("AWS_ACCESS_KEY_ID")):
            if key not in project.secrets:
                raise DostError("DOST has restarted, and no longer has your AWS key. Send the prompt again.")
            env = env | project.secrets[key]
        upstream = _upstream(ways, entrance, tuple(sorted(env.items())))  # type: ignore[arg-type]
        # A command that the agent runs inherits the base URL, and what it sends is not the host's.
        if not session or note.get("disabled"):
            return Route(self._bystander, upstream, path)
        self._folders[session] = folder
        return Route(project.dost, upstream, path, ways, env, note.get("window"), project.notices.append)


@lru_cache(maxsize=64)
def _upstream(host: ProxyClient, entrance: state.Entrance, env: tuple[tuple[str, str], ...]) -> Upstream:
    """By the host's environment, which may differ from that of the host that started this process."""
    upstream = host.upstream(entrance.upstream, entrance.cloud, dict(env))
    proxies = {
        name.lower().removesuffix("_proxy"): url for name, url in env if name.lower().endswith("_proxy")
    }
    direct = proxy_bypass_environment(upstream.url.host, proxies)
    upstream.network_proxy = None if direct else proxies.get(upstream.url.scheme) or None
    return upstream
