"""What it costs when the model obeys every nudge, on the recorded sessions.

The model is scripted: it answers each nudge with one extra request that calls `compress`, and then goes on as
recorded. Its summary has 1,500 tokens, as real ones do. The cost is by DOST's own counts and includes writing
the summaries. Both runs are compared with the raw history, which has no such calls.

    python -m benchmarks.obedience [--every N] [--preset NAME]
"""

import argparse
import json
import re
import tempfile
from collections import Counter

from benchmarks import sessions
from dost_plugin.api import Dost
from dost_plugin.core.tokens import count_tokens

OUTPUT_PRICE = 5  # As a multiple of a fresh input token's.
HOST_PROMPT_TOKENS = 10_000
SUMMARY_TOKENS = 1_500
SENTENCE = " Read the code, found the cause, changed it and ran the tests again."
SUMMARY = SENTENCE * (SUMMARY_TOKENS // count_tokens(SENTENCE))
NUDGE = re.compile(
    r"\[DOST: [^\]]*?(m\d+) to (m\d+)[^\]]*?compress|Call compress now [^\]]*?(m\d+) to (m\d+)"
)


def nudged_span(view):
    """Return the two handles in a nudge at the end of the view, if there is one."""
    match = NUDGE.search(str(view["messages"][-1]["content"]))
    return [handle for handle in match.groups() if handle] if match else None


def replay(session, preset, obeys):
    now = 0.0
    totals = Counter()
    history = [{"role": "system", "content": "Be careful. " * (HOST_PROMPT_TOKENS // 3)}]
    body = {"model": "claude-sonnet-4-6", "messages": history}
    times = session.get("times") or [0] * len(session["messages"])
    with tempfile.TemporaryDirectory() as home:
        dost = Dost(
            {"preset": preset, "judgment": {"recall": {"encoder": "off"}}}, clock=lambda: now, home=home
        )
        for message, time in zip(session["messages"], times, strict=True):
            if message["role"] == "assistant" and history[-1]["role"] != "assistant":
                while span := nudged_span(dost.before_request(body, session="replay")):
                    totals["nudges"] += 1
                    if not obeys:
                        break
                    totals["cost"] += OUTPUT_PRICE * call_compress(dost, history, *span)
            history.append(message)
            now = max(now, time) if time else now + 5
        dost.close()
        for record in dost.journal("replay").records():
            totals["cost"] += record.prices.bill(record.figures.tokens, record.figures.cached)
            totals["raw cost"] += record.prices.bill(record.figures.raw_tokens, record.figures.raw_cached)
    return totals


def call_compress(dost, history, first, last):
    """Add the call and DOST's answer to the history, and return the tokens that the model wrote."""
    arguments = json.dumps({"from": first, "to": last, "summary": SUMMARY})
    call_id = f"compress_{len(history)}"
    call = {"id": call_id, "type": "function", "function": {"name": "compress", "arguments": arguments}}
    answer = dost.call_tool("compress", arguments, "replay")
    history.append({"role": "assistant", "content": None, "tool_calls": [call]})
    history.append({"role": "tool", "tool_call_id": call_id, "content": answer})
    return count_tokens(arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="replay each Nth session only")
    parser.add_argument("--preset", default="dcp", help="one with folding off, or there are no nudges")
    options = parser.parse_args()

    ignoring = Counter()
    obeying = Counter()
    for path in sessions.paths()[:: options.every]:
        session = sessions.read(path)
        ignoring += replay(session, options.preset, obeys=False)
        obeying += replay(session, options.preset, obeys=True)
    print("| Scripted model | Cost, % of raw | Nudges |\n|---|--:|--:|")
    for name, totals in (("Ignores every nudge", ignoring), ("Obeys every nudge", obeying)):
        print(f"| {name} | {100 * totals['cost'] / ignoring['raw cost']:.1f} | {totals['nudges']} |")


if __name__ == "__main__":
    main()
