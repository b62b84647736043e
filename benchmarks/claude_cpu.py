"""The CPU time that DOST adds to one request of the real Claude Code, with its mod and its processes.

The peer is the same Claude Code with no DOST, in the same run. The model is a script on loopback that reads
one file a request. CPU time is read between two requests in the middle of a session, so that starting up
is left out. It includes processes that started and ended in between.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from dost_plugin.transport.daemon import client
from tests.install.real import Claude
from tests.proxy.serving import source
from tests.support.provider import Provider

RUNS = 5
WARM_UP = 10
REQUESTS = 60
LINES = 50  # A read is about 1,000 tokens.
PARTS = ("Claude Code itself", "Its child processes (the mod's helper)", "The background process")


def cpu_seconds(process):
    """Return the time of a process, and that of its children which have ended."""
    times = process.cpu_times()
    return times.user + times.system, times.children_user + times.children_system


def read_clocks(daemon):
    [claude] = [child for child in psutil.Process().children() if "claude" in child.name()]
    own, children = cpu_seconds(claude)
    for child in claude.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            children += sum(cpu_seconds(child))
    return own, children, sum(cpu_seconds(daemon)) if daemon else 0


def session(with_dost):
    """Return the milliseconds of CPU that each of `PARTS` took for a request."""
    with tempfile.TemporaryDirectory() as scratch, Provider() as provider:
        host = Claude(Path(scratch), provider)
        os.environ["DOST_HOME"] = host.env["DOST_HOME"]
        folder = Path(scratch, "project")
        folder.mkdir()
        for number in range(WARM_UP + REQUESTS):
            (folder / f"rates_{number}.py").write_text(source(number, LINES))
        clocks = []

        def model(request):
            number = len(provider.requests) - 1
            if number in (WARM_UP, WARM_UP + REQUESTS):
                clocks.append(read_clocks(psutil.Process(client.hello()["pid"]) if with_dost else None))
            return host.read(folder)(number) if number < WARM_UP + REQUESTS else "Done."

        provider.script = model
        try:
            if with_dost:
                host.dost("install", "claude")
            host.ask(folder, "Review the rate tables.")
            if with_dost and "sent" not in host.dost("status", cwd=folder):
                raise SystemExit("The requests did not pass through DOST.")
        finally:
            client.stop()
    return [1000 * (after - before) / REQUESTS for before, after in zip(*clocks, strict=True)]


def main():
    runs = [(session(with_dost=False), session(with_dost=True)) for _ in range(RUNS)]
    print(
        f"Median of {RUNS} sessions, over {REQUESTS} requests that each add a read of about 1,000 tokens.\n"
    )
    print("| CPU time for one request | Without DOST, ms | With DOST, ms | Added, ms |")
    print("|---|--:|--:|--:|")
    rows = {name: [(alone[at], dost[at]) for alone, dost in runs] for at, name in enumerate(PARTS)}
    rows["Total"] = [(sum(alone), sum(dost)) for alone, dost in runs]
    for name, pairs in rows.items():
        without = median(alone for alone, _ in pairs)
        with_dost = median(dost for _, dost in pairs)
        print(f"| {name} | {without:.1f} | {with_dost:.1f} | {with_dost - without:.1f} |")
    added = [dost - alone for alone, dost in rows["Total"]]
    print(f"\nIn single pairs of sessions, DOST added {min(added):.1f} to {max(added):.1f} ms.")


if __name__ == "__main__":
    main()
