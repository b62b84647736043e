"""How many of a real model's rolling summaries DOST accepts, on ten recorded sessions.

    python -m benchmarks.summaries http://127.0.0.1:8080/v1 --save FOLDER

Any OpenAI-compatible server will do. FOLDER gets what the model read and wrote, to be read for false
statements. A reply that is there already is judged again, and the model is not asked.
"""

import argparse
import json
import os
import tempfile
import threading
import time
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from unittest.mock import patch

from benchmarks import sessions
from dost_plugin import Dost
from dost_plugin.core.services import Completion
from dost_plugin.providers.summariser import summarise
from dost_plugin.store.summaries import Summaries

SESSIONS = 10
MESSAGES = 6
"""Each session runs until the user has written this often, which leaves about three turns to summarise."""


def openings():
    """The starts of sessions that are long enough, from each host in turn."""
    hosts = {}
    for path in sessions.paths():
        session = sessions.read(path)
        messages = session["messages"]
        spoken = [n for n, message in enumerate(messages) if message["role"] == "user"]
        spoken = [n for n in spoken if n - 1 not in spoken]
        if len(spoken) >= MESSAGES:
            opening = path.name.partition(".")[0], messages[: spoken[MESSAGES - 1] + 1]
            hosts.setdefault(session["family"], []).append(opening)
    return [opening for row in zip_longest(*hosts.values()) for opening in row if opening]


def attempt(messages, settings, file):
    """DOST's record of its one call to the model; None where too few of the messages are the user's own."""
    stored = threading.Event()

    def saved(model, instructions, text, **keywords):
        stored.wait()  # a saved reply would come before the session that it belongs to is in the store
        if not file.exists():
            started = time.perf_counter()
            reply = asdict(summarise(model, instructions, text, **keywords))
            row = {"read": text, "reply": reply, "seconds": time.perf_counter() - started}
            file.write_text(json.dumps(row, indent=1))
        return Completion(**json.loads(file.read_text())["reply"])

    with tempfile.TemporaryDirectory() as home, patch.object(Summaries, "complete", staticmethod(saved)):
        dost = Dost({"rules": False, "judgment": {"rolling_summary": settings}}, home=home)
        dost.before_request({"model": "claude-sonnet-4-6", "messages": messages}, session="default")
        stored.set()
        dost.close()
        return next(iter(dost.journal("default").summaries().values()), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("api_base")
    parser.add_argument("--save", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--input-tokens", type=int, default=1_250)
    parser.add_argument("--only", nargs="+", metavar="SESSION", help="to try a prompt on other sessions")
    args = parser.parse_args()
    args.save.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("OPENAI_API_KEY", "none")
    settings = {"model": f"openai/{args.model}", "api_base": args.api_base, "timeout": 1_800}
    settings |= {"threshold": 1_000, "max_tokens": 350, "input_tokens": args.input_tokens}

    print("| Session | Tokens read | Written | Accepted |\n|---|--:|--:|---|")
    verdicts = []
    for name, messages in openings():
        if len(verdicts) == SESSIONS or (args.only and name not in args.only):
            continue
        if summary := attempt(messages, settings, args.save / f"{name}.json"):
            verdicts.append("yes" if summary.text else "no")
            print(
                f"| {name} | {summary.input_tokens} | {summary.output_tokens} | {verdicts[-1]} |", flush=True
            )
    print(f"\nDOST accepted {verdicts.count('yes')} of {len(verdicts)}.")


if __name__ == "__main__":
    main()
