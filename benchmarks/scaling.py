"""How time, store and memory grow with a made-up session, beside `json.loads` and one tokenising."""

import gc
import json
import random
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

from dost_plugin import Dost
from dost_plugin.core.tokens import count_tokens

WORDS = ["order", "price", "stock", "cart", "user", "tax", "rate", "item", "total", "batch", "queue", "index"]
MILLION_TOKEN_STEPS = 1_400


def step(number):
    """About 700 tokens: a read or an edit of one of 300 files, and now and then a new turn."""
    rng = random.Random(number)
    path = f"/home/shop/src/module_{rng.randrange(300)}.py"
    names = [f"{rng.choice(WORDS)}_{rng.choice(WORDS)}_{rng.randrange(40)}" for _ in range(12)]
    lines = [f"    {rng.choice(names)} = {rng.choice(names)}({rng.choice(WORDS)})" for _ in range(46)]
    if number % 3:
        start = 1 + 46 * rng.randrange(10)
        tool, arguments = "read", {"filePath": path, "offset": start}
        result = "\n".join(f"{n}: {line}" for n, line in enumerate(lines, start))
    else:
        tool, result = "edit", "Edit applied."
        arguments = {"filePath": path, "oldString": "\n".join(lines[:20]), "newString": "\n".join(lines[18:])}
    call = {
        "id": f"c{number}",
        "type": "function",
        "function": {"name": tool, "arguments": json.dumps(arguments)},
    }
    turn = [
        {"role": "assistant", "content": "Done."},
        {"role": "user", "content": f"Now look at {names[0]}."},
    ]
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
        *(turn if number % 25 == 24 else ()),
    ]


def timed(function, *arguments):
    started = time.perf_counter()
    value = function(*arguments)
    return time.perf_counter() - started, value


class Run:
    def __init__(self, home, steps):
        self.home, self.steps, self.now = home, steps, 0.0
        self.messages = [{"role": "user", "content": "Tidy up the shop."}]
        self.messages += [message for number in range(steps) for message in step(number)]
        self.restart()

    def restart(self):
        self.dost = Dost({}, home=self.home, clock=lambda: self.now)

    def send(self):
        """The seconds that parsing the body takes, that DOST takes, and whether it rewrote."""
        parsing, body = timed(
            json.loads, json.dumps({"model": "claude-sonnet-4-6", "messages": self.messages})
        )
        seconds, _ = timed(self.dost.before_request, body, "chat", "default")
        return parsing, seconds, bool(self.dost.journal("default").record().rewrite)

    def grow(self, steps):
        for _ in range(steps):
            self.messages += step(self.steps)
            self.steps += 1
            yield self.send()


def one_more_step():
    print("| Steps of history | `json.loads` of the body | A request that adds one step |\n|---|---|---|")
    for steps in (500, 5_000):
        with tempfile.TemporaryDirectory() as home:
            run = Run(home, steps)
            run.send()
            parsing, seconds, _ = map(statistics.median, zip(*run.grow(21), strict=True))
        print(f"| {steps:,} | {1000 * parsing:.1f} ms | {1000 * seconds:.1f} ms |")


def a_million_tokens():
    with tempfile.TemporaryDirectory() as home:
        run = Run(home, MILLION_TOKEN_STEPS)
        run.send()
        fold = max(seconds for _, seconds, rewrote in run.grow(100) if rewrote)
        texts = [m["content"] or m["tool_calls"][0]["function"]["arguments"] for m in run.messages]

        def restarted(pause):
            run.restart()
            gc.collect()  # a new process has no garbage of the old one's
            run.now += pause
            return next(run.grow(1))[1]

        rounds = [(timed(sum, map(count_tokens, texts))[0], restarted(0), restarted(3600)) for _ in range(7)]
    once, restart, cold = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"\n| At {sum(map(count_tokens, texts)):,} tokens | Seconds | Times tokenising once |\n|---|---|---|"
    )
    rows = {"Tokenising": once, "The slowest fold": fold, "First request after a restart": restart}
    for name, seconds in {**rows, "The same, with the cache expired": cold}.items():
        print(f"| {name} | {seconds:.2f} | {seconds / once:.1f} |")


def size():
    print("\n| Steps, a request each | Store | Python memory | After the session idles |\n|---|---|---|---|")
    for steps in (100, 1_000, 2_000):
        with tempfile.TemporaryDirectory() as home:
            run = Run(home, 0)
            for number in range(steps):
                run.messages += step(number)
                run.dost.before_request(
                    {"model": "claude-sonnet-4-6", "messages": run.messages}, session="default"
                )
            run.dost.store().close()
            store = sum(path.stat().st_size for path in Path(home).rglob("*") if path.is_file())
            run.restart()
            run.steps = steps
            tracemalloc.start()
            list(run.grow(2))
            gc.collect()
            busy = tracemalloc.get_traced_memory()[0]
            run.now += 3600
            run.dost.before_request({"model": "gpt-5", "messages": run.messages[:1]}, session="another")
            gc.collect()
            idle = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
        print(f"| {steps:,} | {store / 1e6:.2f} MB | {busy / 1e6:.1f} MB | {idle / 1e6:.1f} MB |")


def main():
    count_tokens("Load the encoding before anything is timed.")
    one_more_step()
    a_million_tokens()
    size()


if __name__ == "__main__":
    main()
