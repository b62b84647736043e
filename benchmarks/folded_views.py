"""Writes folded views of recorded sessions beside their histories, so that a model can compare them.

    python -m benchmarks.folded_views FOLDER claude-code-03 codex-02 ...

Each session is replayed for two thirds of its requests, or 70 at most. The last request comes after two
days, so DOST folds.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import sessions
from dost_plugin import Dost

MOST_REQUESTS = 70


def folded(session):
    """Returns a history from the middle of the session, and its view."""
    messages = session["messages"]
    roles = [message["role"] for message in messages]
    ends = [at for at in range(1, len(roles)) if roles[at] == "assistant" != roles[at - 1]]
    ends = ends[: min(len(ends) * 2 // 3, MOST_REQUESTS)]
    now = 0
    with tempfile.TemporaryDirectory() as home:
        dost = Dost({}, home=home, clock=lambda: now)
        for end in ends:
            now += 2 * 86400 if end == ends[-1] else 10
            body = {"model": "claude-sonnet-4-6", "tools": session["tools"], "messages": messages[:end]}
            view = dost.before_request(body, session="read")
    return body["messages"], view["messages"]


def as_text(messages):
    lines = []
    for message in messages:
        if message["role"] == "system":
            continue
        content = message.get("content") or ""
        blocks = [content] if isinstance(content, str) else [block.get("text", "") for block in content]
        lines += [f"===== {message['role']} {message.get('tool_call_id', '')}", *blocks]
        for call in message.get("tool_calls") or ():
            lines.append(f"--> {call['id']} {json.dumps(call['function'], ensure_ascii=False)}")
    return "\n".join(lines)


def main(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        history, view = folded(sessions.read(sessions.SHARED / "sessions" / f"{name}.json.gz"))
        for kind, messages in (("history", history), ("view", view)):
            Path(folder, f"{name}.{kind}.txt").write_text(as_text(messages), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
