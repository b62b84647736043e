"""How soon DOST starts, beside `import litellm`, and how much memory the OpenCode child holds."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

RUNS = 5
STEPS = 200


def _request(steps: int) -> bytes:
    """The child's line for a history of so many reads, each of about 1K tokens."""
    messages = [{"role": "user", "content": "Read every module."}]
    for step in range(steps):
        call = {"name": "read", "arguments": json.dumps({"filePath": f"module{step}.py"})}
        text = "".join(f"limit_{step}_{n} = compute('rule {n}', {n * 37})\n" for n in range(64))
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{step}", "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": f"c{step}", "content": text},
        ]
    tools = [
        {"type": "function", "function": {"name": name, "parameters": {}}} for name in ("read", "recall")
    ]
    body = {"model": "gpt-5", "messages": messages, "tools": tools}
    params = {"session": "s", "api": "chat", "kind": "turn", "window": 200_000, "body": body, "failed": {}}
    return json.dumps({"id": steps, "method": "request", "params": params}).encode() + b"\n"


def _child(lines: list[bytes]) -> tuple[float, int]:
    """Seconds from the start to the first answer, and its resident bytes after answering all `lines`."""
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"HOME": home, "XDG_CONFIG_HOME": home, "DOST_HOME": home}
        env |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}
        started = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "dost_plugin.hosts.opencode"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            cwd=home,
        ) as process:
            times = []
            for line in lines:
                process.stdin.write(line)
                process.stdin.flush()
                while "notice" in (answer := json.loads(process.stdout.readline())):
                    pass
                if "view" not in answer.get("result", {}):
                    raise RuntimeError(answer)
                times.append(time.perf_counter() - started)
            return times[0], psutil.Process(process.pid).memory_info().rss


def _whole_run(*arguments: str) -> float:
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    measures = {
        # Leaving at once keeps litellm's slow shutdown out of its figure.
        "`import litellm`": lambda: _whole_run("-c", "import litellm, os; os._exit(0)"),
        "`dost --help`": lambda: _whole_run("-m", "dost_plugin", "--help"),
        "OpenCode child, start to first view": lambda: _child([_request(1)])[0],
    }
    rounds = [[measure() for measure in measures.values()] for _ in range(RUNS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"| Start-up, median of {RUNS} | Seconds | Share of `import litellm` |\n|---|---:|---:|")
    for name, seconds in zip(measures, medians, strict=True):
        print(f"| {name} | {seconds:.2f} | {seconds / medians[0]:.0%} |")

    print("\n| OpenCode child, with no embedding or summary model | Resident MB |\n|---|---:|")
    for steps in (1, STEPS):
        _, resident = _child([_request(step + 1) for step in range(steps)])
        print(f"| After request {steps}, each adding a 1K-token read | {resident / 1e6:.0f} |")


if __name__ == "__main__":
    main()
