"""`/dost ...` in the real OpenCode."""

import json

import pytest

from tests.opencode.driver import WIRES, handles, reads

FACT = 'Don\'t run !`touch ran` on C:\\build, or "deploy" --force'


@pytest.mark.host
@pytest.mark.parametrize("api", WIRES)
def test_sweep_restore_and_pin_change_the_next_request(opencode, api):
    host = opencode(api, {"manual": True})
    whole = host.say("Read every part.", *reads(host, 12), "All read.")[-1]
    assert whole.text.count("rule number") == 12 * 120

    sent = len(host.provider.requests)
    assert "waiting edits" in host.command("sweep")
    assert len(host.provider.requests) == sent  # a command costs no model request
    swept = host.say("Next.", "Yes.")[0]
    assert swept.tokens < 0.9 * whole.tokens
    assert swept.text.count("part1 rule number") < 120
    assert "waiting edits" not in swept.text
    assert len(host.toasts("info")) == 1

    host.configure({"manual": True, "toasts": False})
    host.command(f"restore {handles(whole)[2]}")
    assert host.say("Next.", "Yes.")[0].text.count("part1 rule number") >= 120
    host.command(f"pin {FACT}")
    assert FACT in host.say("Next.", "Yes.")[0].text
    assert not (host.project / "ran").exists()
    assert len(host.toasts("info")) == 1


@pytest.mark.host
def test_commands_while_the_agent_works_and_compress_and_off(opencode):
    host = opencode()
    first, second = reads(host, 2)

    def interject(reply, line):
        def script(request):
            host.command_meanwhile(line)
            return reply

        return script

    requests = host.say("Read.", interject(first, "pin Use tabs."), second, interject("Done.", "context"))
    assert len(requests) == 3
    assert "Use tabs." in requests[1].text

    stats = json.loads(host.command("stats --json"))
    assert stats["reported"]["requests"] == 3

    requests = host.script("Nothing to do.")
    host.command("compress the parser work")
    assert "the parser work" in requests[0].last.text

    host.command("off")
    off = host.say("Next.", "Yes.")[0]
    assert (handles(off), "recall" in off.tools) == ([], False)
