"""What `dost serve` adds to a request's first byte, alone and beside others, and whether sessions stay apart.

The provider is a script on loopback, and the peer is the same request sent straight to it.
"""

import asyncio
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import aiohttp
from aiohttp import web

from dost_plugin.core.tokens import count_tokens

SMALL, TOKENS, LARGE = 2_000, 100_000, 1_000_000
RUNS, WARM_UP, ROUNDS = 3, 5, 30
SESSIONS, STEPS = 50, 40
EVENTS = 10
TICK = 0.1
ON, OFF = "100K tokens, one step added", "The same with DOST off"
CASES = {ON: "", "The same with nothing folded (`manual`)": "manual: true", OFF: "enabled: false"}
WORDS = ["parcel", "route", "depot", "weight", "zone", "tariff", "driver", "label", "scan", "batch", "rate"]


def step(session, number):
    """A read of about 1,000 tokens. Its text names the session, so that it shows if it strays."""
    pick = random.Random(f"{session} {number}").choice
    text = f"# owner_{session}_\n" + "".join(
        f"def {pick(WORDS)}_{number}_{line}(item):\n    return {pick(WORDS)}.{pick(WORDS)} + {line}\n"
        for line in range(55)
    )
    function = {"name": "read", "arguments": json.dumps({"path": f"owner_{session}_/file_{number}.py"})}
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": f"call_{number}", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": f"call_{number}", "content": text},
    ]


def opening(session, tokens=0):
    messages = [{"role": "user", "content": f"Review the code of owner_{session}_."}]
    while tokens > 0:
        messages += step(session, len(messages))
        tokens -= count_tokens(messages[-1]["content"])
    return messages


async def provider(request):
    """Streams back the owners that the request names, and its size."""
    body = await request.content.read()
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for _ in range(EVENTS):
        await response.write(b'data: {"choices": [{"delta": {"content": "word "}}]}\n\n')
        await asyncio.sleep(0.002)
    owners = sorted(set(re.findall(r"owner_(\w+?)_", body.decode())))
    last = {"owners": owners, "size": len(body), "usage": {"prompt_tokens": len(body) // 3}}
    await response.write(f"data: {json.dumps(last)}\n\n".encode())
    return response


def body_of(messages):
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    return json.dumps({"model": "gpt-5.5", "stream": True, "messages": messages, "tools": tools}).encode()


async def ask(client, url, body):
    """Milliseconds to the first byte, the share of the bytes that arrived, and the owners that they named."""
    start = time.perf_counter()
    async with client.post(f"{url}/v1/chat/completions", data=body, raise_for_status=True) as response:
        first = await response.content.readany()
        waited = 1000 * (time.perf_counter() - start)
        events = (first + await response.content.read()).split(b"data: ")[1:]
    last = json.loads(events[EVENTS])
    return waited, last["size"] / len(body), last["owners"]


@contextmanager
def proxy(upstream, settings=""):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".dost.yaml").write_text(settings, encoding="utf-8")
        env = os.environ | dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "DOST_HOME"), folder)
        env |= {"HF_HUB_OFFLINE": "1"}  # no download runs beside the measurement
        command = [sys.executable, "-m", "dost_plugin", "serve", "--port", "0", "--upstream", upstream]
        with subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            try:
                yield re.search(r"http://\S+", process.stdout.readline())[0]
            finally:
                process.terminate()


async def one_step_more(client, urls):
    """By URL, the results of a session that grows by a step. Each request goes to every URL in turn."""
    messages, results = opening("known", TOKENS), {url: [] for url in urls}
    for number in range(WARM_UP + ROUNDS):
        messages = messages + step("known", len(messages))
        body = body_of(messages)
        for url in urls[number % len(urls) :] + urls[: number % len(urls)]:
            results[url].append(await ask(client, url, body))
    return {url: each[WARM_UP:] for url, each in results.items()}


async def beside_a_large_one(client, direct, url, name):
    """Small requests' results: straight to the provider, through DOST alone, and beside a large request.

    They start by the clock, whether or not the last has ended, so that a long stall counts for its length.
    """
    large = body_of(opening(name, LARGE))
    histories = [opening(f"{name}small{number}", SMALL) for number in range(20)]
    for messages in histories:
        await ask(client, url, body_of(messages))

    async def small_requests(url, going_on):
        asked = []
        while going_on(len(asked)):
            number = len(asked) % len(histories)
            if len(asked) >= len(histories):
                await asked[-len(histories)]  # a session sends one request at a time
            histories[number] += step(f"{name}small{number}", len(histories[number]))
            asked.append(asyncio.create_task(ask(client, url, body_of(histories[number]))))
            await asyncio.sleep(TICK)
        return await asyncio.gather(*asked)

    straight = await small_requests(direct, lambda sent: sent < 20)
    before = await small_requests(url, lambda sent: sent < 20)
    arriving = asyncio.create_task(ask(client, url, large))
    beside = await small_requests(url, lambda _: not arriving.done())
    after = await small_requests(url, lambda sent: sent < 20)
    return {"direct": straight, "alone": before + after, "beside": beside, "large": [await arriving]}


async def together(client, url):
    async def session(name):
        messages, results = opening(name), []
        for number in range(STEPS):
            messages += step(name, number)
            results.append(await ask(client, url, body_of(messages)))
        return results

    names = [f"s{number}" for number in range(SESSIONS)]
    outcomes = await asyncio.gather(*map(session, names), return_exceptions=True)
    finished = {
        name: results for name, results in zip(names, outcomes, strict=True) if isinstance(results, list)
    }
    crossed = sum(owners != [name] for name, results in finished.items() for _, _, owners in results)
    return [result for results in finished.values() for result in results], SESSIONS - len(finished), crossed


def waited(results):
    return median(waited for waited, _, _ in results)


def row(name, straight, proxied):
    """Prints a case, and returns the milliseconds that DOST added."""
    added, share = waited(proxied) - waited(straight), median(share for _, share, _ in proxied)
    print(
        f"| {name} | {share:.0%} | {waited(straight):.1f} | {waited(proxied):.1f} | {added:.1f} |", flush=True
    )
    return added


async def at_100k(client, direct):
    """The ratio of the time added with DOST on to that with it off."""
    results = defaultdict(list)
    for _ in range(RUNS):
        with ExitStack() as stack:
            urls = {name: stack.enter_context(proxy(direct, settings)) for name, settings in CASES.items()}
            found = await one_step_more(client, [direct, *urls.values()])
            for name, url in {"direct": direct, **urls}.items():
                results[name] += found[url]
            for number in range(3):
                body = body_of(opening(f"new{number}", TOKENS))
                results["new direct"].append(await ask(client, direct, body))
                results["new"].append(await ask(client, urls[ON], body))
    added = {name: row(name, results["direct"], results[name]) for name in CASES}
    row("100K tokens, all new to DOST", results["new direct"], results["new"])
    return added[ON] / added[OFF]


async def while_1m_arrive(client, direct):
    """The ratio of the time added to a small request then, to that added alone; and its longest wait."""
    results = defaultdict(list)
    with proxy(direct) as url:
        await ask(client, url, body_of(opening("first", TOKENS)))  # so that all is imported
        for number in range(RUNS):
            for name, found in (await beside_a_large_one(client, direct, url, f"large{number}")).items():
                results[name] += found
    alone = row("A small request alone", results["direct"], results["alone"])
    beside = row(
        "The same while another session's 1M new tokens arrive", results["direct"], results["beside"]
    )
    return beside / alone, max(results["beside"])[0], waited(results["large"])


async def measure():
    runner = web.ServerRunner(web.Server(provider))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    direct = f"http://127.0.0.1:{runner.addresses[0][1]}"
    print("| Median first byte | Bytes forwarded | Direct, ms | Through DOST, ms | Added, ms |")
    print("|---|--:|--:|--:|--:|")
    async with aiohttp.ClientSession() as client:
        against_off = await at_100k(client, direct)
        against_alone, longest, large = await while_1m_arrive(client, direct)
        straight, _, _ = await together(client, direct)
        with proxy(direct) as url:
            proxied, failed, crossed = await together(client, url)
    await runner.cleanup()
    row(f"{SESSIONS} streaming sessions at once, {STEPS} steps each, with no pause", straight, proxied)
    print(f"\nTime added at 100K tokens, against DOST off: {against_off:.2f}.")
    print(f"Time added to a small request while 1M tokens arrive, against alone: {against_alone:.2f}.")
    print(f"Its longest wait was {longest:.0f} ms, and the large request took {large:.0f} ms.")
    print(f"Sessions that failed: {failed}. Requests that held another session's text: {crossed}.")
    if failed or crossed:
        raise SystemExit(1)


def main():
    asyncio.run(measure())


if __name__ == "__main__":
    main()
