"""Third parties' strategies in the real OpenCode."""

import json
import sys
from pathlib import Path

import pytest

from tests.opencode.driver import read, reads
from tests.support.provider import Call, Reply

pytestmark = pytest.mark.host

ROOT = Path(__file__).parents[2]
TICKETS = """
from dost_plugin import Strategy, Tool

class Tickets(Strategy):
    def tool(self, config):
        parameters = {"type": "object", "properties": {"id": {"type": "string"}}}
        return Tool("lookup_ticket", "Finds a ticket.", parameters)

    def answer(self, request, arguments):
        return f"Ticket {arguments['id']} is open."
"""


def test_the_masking_example_keeps_its_secret_and_a_strategys_tool_is_called(opencode):
    entry = [(ROOT / "hooks/opencode/dost.js").as_uri(), {"python": sys.executable}]  # as 0.1.0 wrote it
    host = opencode("messages", {"plugins": ["./mask.py", "./tickets.py"]}, window=24_000, plugin=[entry])
    host.write("mask.py", (ROOT / "examples/mask.py").read_text())
    host.write("tickets.py", TICKETS)
    host.dost("trust")
    db = host.write("db.py", 'HOST = "db.internal"\nPASSWORD = "hunter2-db"\n')

    ticket = Reply(calls=[Call("lookup_ticket", {"id": "T-7"})])
    requests = host.say("Why can the app not log in?", read(db), ticket, *reads(host, 9), "Not sure yet.")
    assert 'PASSWORD = "[withheld]"' in requests[1].text and "Ticket T-7 is open." in requests[2].text
    assert json.loads(host.dost("context", "--json"))["last_rewrite"]

    host.stop()
    recall = Reply(calls=[Call("recall", {"query": "PASSWORD db.py"})])
    requests += host.say("Is hunter2-db the PASSWORD in db.py?", recall, *reads(host, 6), "Yes.")
    assert any('PASSWORD = "[withheld]"' in result.text for result in requests[13].results)
    assert "hunter2-db" not in json.dumps([request.body for request in requests])
