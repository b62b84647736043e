"""The recorded sessions beside the checkout, split by project: some to tune on, the rest to check on."""

import gzip
import json
import sys
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"
TUNING = (
    "entireio/git-sync",
    "victoryforphil/dark-factory",
    "OpenHands/trajectory-visualizer",
    "icip-cas/LiveMCPBench",
)


def paths():
    found = sorted((SHARED / "sessions").glob("*.json.gz"))
    if not found:
        sys.exit(f"This benchmark needs the recorded sessions in {SHARED / 'sessions'}.")
    return found


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def is_tuning(session):
    return session["source"].partition(":")[0] in TUNING
