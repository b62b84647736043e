"""A stand-in for a model, so that the examples of the Python adapters run with no key.

It is a server on this machine that speaks OpenAI's Chat Completions, and it follows a fixed plan. It reads
twenty logs, which together outgrow its window. By then DOST has folded the first log away, so it asks
`recall` for the line that it needs.
"""

import json
import os
import re
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

WINDOW = 8000
DAYS = 20
QUESTION = "Read the twenty delivery logs. Where did parcel P1-17 go?"
TOWNS = ("Aarhus", "Bergen", "Cork", "Delft", "Evora", "Faro", "Ghent")


def read_log(day: int) -> str:
    """Return the delivery log of one day."""
    return "\n".join(f"Parcel P{day}-{n} went to {TOWNS[day * n % 7]} in van {n % 9}." for n in range(70))


@contextmanager
def serve() -> Iterator[str]:
    """Yield the server's base URL. Meanwhile DOST has a scratch folder, so your own figures stay clean."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, Server() as server:
        os.environ["DOST_HOME"] = home
        os.environ["DO_NOT_TRACK"] = "1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
    history = sum(len(read_log(day)) for day in range(1, DAYS + 1))
    print(f"The logs have {history:,} characters. The largest request had {max(server.sizes):,}.")


class Server(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.sizes: list[int] = []

    def reply(self, messages: list[dict]) -> dict:
        self.sizes.append(len(json.dumps(messages)))
        if len(self.sizes) <= DAYS:
            return tool_call("read_log", day=len(self.sizes))
        if len(self.sizes) == DAYS + 1:
            return tool_call("recall", query="Parcel P1-17")
        found = re.search(r"Parcel P1-17 went to \w+", json.dumps(messages[-1]))
        return {"role": "assistant", "content": f"{found[0]}." if found else "I could not find it."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = self.server.reply(request["messages"])
        finish_reason = "tool_calls" if "tool_calls" in message else "stop"
        response = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *arguments: object) -> None:
        pass


def tool_call(name: str, **arguments: object) -> dict:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
