"""A proxy on a thread of its own, and conversations to send through it."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, closing, contextmanager
from types import SimpleNamespace

from aiohttp import web

from dost_plugin import Dost
from dost_plugin.hosts import all_hosts
from dost_plugin.transport.proxy import Proxy, Route, Upstream

READ = {"name": "read", "description": "Reads a file.", "parameters": {"type": "object"}}


@contextmanager
def serving(upstream, settings=None, router=lambda route: route, kind=Upstream):
    """A proxy in front of `upstream`: a URL, or an aiohttp handler that plays the provider.

    `router` makes what the proxy listens with, out of the plain route, and `kind` makes its upstream.
    """
    notices = []
    dost = Dost(settings or {}, notify=notices.append)
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()

    async def start(proxy, url):
        if callable(url):
            runner = web.ServerRunner(
                web.Server(url, handler_cancellation=True, auto_decompress=False), shutdown_timeout=0.1
            )
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        route = Route(dost, kind(url), notify=notices.append)
        return await stack.enter_async_context(proxy.listening(router(route)))

    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    with closing(loop), closing(dost), closing(Proxy(all_hosts())) as proxy:
        try:
            url = asyncio.run_coroutine_threadsafe(start(proxy, upstream), loop).result()
            yield SimpleNamespace(url=url, dost=dost, notices=notices)
        finally:
            asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


def serve_command(upstream, port="0"):
    return [sys.executable, "-m", "dost_plugin", "serve", "--port", port, "--upstream", upstream]


@contextmanager
def dost_serve(upstream, env, cwd):
    """The URL of a real `dost serve`."""
    with subprocess.Popen(
        serve_command(upstream), env=env, cwd=cwd, stdout=subprocess.PIPE, text=True
    ) as proxy:
        try:
            yield proxy.stdout.readline().split()[4]
        finally:
            proxy.terminate()


def source(number, lines=60):
    """A made-up module of about 20 tokens a line, whose every line is its own."""
    return "".join(
        f"def rate_{number}_{line}(parcel): return parcel.weight * {number * 977 + line * 31} + {line}\n"
        for line in range(lines)
    )


def history(api, steps, first=0):
    """A request in which an agent has read `steps` files."""
    messages = [{"role": "user", "content": "Review the rate tables."}]
    for number in range(first, first + steps):
        call, arguments, text = f"call_{number}", {"path": f"rates_{number}.py"}, source(number)
        if api == "chat":
            function = {"name": "read", "arguments": json.dumps(arguments)}
            messages += [
                {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": call, "content": text},
            ]
        elif api == "messages":
            messages += [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": call, "name": "read", "input": arguments}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]},
            ]
        else:
            messages += [
                {
                    "type": "function_call",
                    "call_id": call,
                    "name": "read",
                    "arguments": json.dumps(arguments),
                },
                {"type": "function_call_output", "call_id": call, "output": text},
            ]
    if api == "chat":
        return {"model": "gpt-4o", "messages": messages, "tools": [{"type": "function", "function": READ}]}
    if api == "messages":
        tool = {"name": "read", "description": READ["description"], "input_schema": READ["parameters"]}
        return {"model": "claude-sonnet-4-5", "max_tokens": 1000, "messages": messages, "tools": [tool]}
    return {"model": "gpt-5.5", "input": messages, "tools": [{"type": "function", **READ}]}
