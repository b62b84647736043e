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
    # Times compare only within one run of the referee, so all that need no settings share the first.
    # The two that are close take turns, since a shared machine drifts by more than their difference.
    ([*["dost", "cliff"] * 5, "langchain", "headroom", "opencode-rule", "masking"], {}),
    *((["dost"], {"digest": {"detail": detail}}) for detail in (0, 0.3, 3)),
    (["dost"], {"preset": "dcp"}),
    *((["cliff"], {"threshold_tokens": tokens}) for tokens in (100_000, 60_000)),
)


def rows(label, folder, policies, config):
    referee = [sys.executable, sessions.SHARED / "referee" / "referee.py", folder]
    command = [*referee, "--policy", *policies, "--config", json.dumps(config), "--json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    for figures in map(json.loads, output.splitlines()):
        cells = [label, figures["policy"], f"`{json.dumps(config)}`", *(str(figures[n]) for n in FIGURES)]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    paths = sessions.paths()
    print(f"| Sessions | Policy | Settings | {' | '.join(FIGURES)} |\n|{'---|' * (3 + len(FIGURES))}")
    for policies, config in RUNS:
        rows("all", paths[0].parent, policies, config)
    with tempfile.TemporaryDirectory() as held_out:
        for path in paths:
            if not sessions.is_tuning(sessions.read(path)):
                shutil.copyfile(path, Path(held_out) / path.name)
        rows("held out", held_out, ["dost"], {})


if __name__ == "__main__":
    main()
