"""Bill, lost evidence and time on the recorded sessions, by the independent referee, beside peers."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import sessions

FIGURES = ("bill", "blind", "worst", "tokens", "said", "broken", "ms")
RUNS = (
    ("dost", {}),
    ("cliff", {}),
    *(("dost", {"digest": {"detail": detail}}) for detail in (0, 0.3, 3)),
    ("dost", {"preset": "dcp"}),
    *(("cliff", {"threshold_tokens": tokens}) for tokens in (100_000, 60_000)),
    *((peer, {}) for peer in ("langchain", "headroom", "opencode-rule", "masking")),
)


def row(label, folder, policy, config):
    referee = sessions.SHARED / "referee" / "referee.py"
    command = [sys.executable, referee, folder, "--policy", policy, "--config", json.dumps(config), "--json"]
    figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    cells = [label, policy, f"`{json.dumps(config)}`", *(str(figures[name]) for name in FIGURES)]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    paths = sessions.paths()
    print(f"| Sessions | Policy | Settings | {' | '.join(FIGURES)} |\n|{'---|' * (3 + len(FIGURES))}")
    for policy, config in RUNS:
        row("all", paths[0].parent, policy, config)
    with tempfile.TemporaryDirectory() as held_out:
        for path in paths:
            if not sessions.is_tuning(sessions.read(path)):
                shutil.copyfile(path, Path(held_out) / path.name)
        row("held out", held_out, "dost", {})


if __name__ == "__main__":
    main()
