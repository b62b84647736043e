"""Runs every benchmark, or those named, each in a process of its own: `python -m benchmarks [NAME...]`."""

import os
import platform
import subprocess
import sys

NAMES = (
    "cost",
    "handover",
    "obedience",
    "shrinking",
    "scaling",
    "startup",
    "proxy",
    "claude_cpu",
    "report",
    "holdout",
    "tool_recall",
    "tool_learning",
    "tool_bill",
    "tool_speed",
    "conversations",
)

chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"No benchmark is named {', '.join(sorted(unknown))}. There are: {', '.join(NAMES)}.")
print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
failed = []
for name in chosen:
    print(f"\n## {name}\n", flush=True)
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
        failed.append(name)
sys.exit(f"Did not finish: {', '.join(failed)}" if failed else 0)
