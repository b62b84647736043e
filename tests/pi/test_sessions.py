"""The real pi, by its own command, with a scripted model."""

import json
import time
from itertools import pairwise

import psutil
import pytest

from dost_plugin import Dost
from tests.pi.driver import read
from tests.proxy.agents import FILES, line, read_and_recall, scripted
from tests.support.provider import Call, Rejected, in_order
from tests.support.screen import screen

pytestmark = pytest.mark.host

TASK = "Review the rate tables. Never touch legacy.py."
PLUGIN = """
from dost_plugin import Strategy, hookimpl
from dost_plugin.core.strategy import Tool

class Tickets(Strategy):
    def tool(self, config):
        return Tool("lookup_ticket", "Finds a ticket.", {"type": "object", "properties": {}})

    def answer(self, request, arguments):
        return "Ticket 7 is open."

    @hookimpl
    def withhold(self, text):
        return ["hunter2-db"] if "hunter2-db" in text else []
"""


def records(pi):
    session = json.loads(pi.transcripts()[-1].read_text().partition("\n")[0])["id"]
    return Dost({}, home=pi.env["DOST_HOME"]).journal(session).records()


def reads(count, answer="Done."):
    return in_order(*map(read, range(count)), answer)


def add_plugin(pi):
    (pi.folder / "tickets.py").write_text(PLUGIN)
    (pi.folder / ".dost.yaml").write_text("plugins: [./tickets.py]\n")
    pi.dost("trust")


def test_install_fold_recall_resume_replay_and_uninstall(pi):
    provider = pi.provider
    provider.script = reads(FILES, "The review is finished.")
    assert pi.say(TASK).stdout.strip() == "The review is finished."
    counts = [len(request.results) for request in provider.requests]
    assert sum(after < before for before, after in pairwise(counts)) >= 2
    assert "Never touch legacy.py" in provider.requests[-1].text
    [transcript] = pi.transcripts()
    assert line(1) in transcript.read_text()
    assert [(each.host, each.usage.input, each.figures.window) for each in records(pi)] == [
        ("pi", request.tokens, pi.WINDOW) for request in provider.requests
    ]

    missing = next(number for number in range(FILES) if line(number) not in provider.requests[-1].text)
    provider.script = in_order(Call("recall", {"query": f"rate_{missing}_77"}))
    pi.say("What did that table say?", "--continue")
    assert line(missing) not in provider.requests[-2].text
    assert line(missing) in provider.requests[-1].results[-1].text

    pi.dost("uninstall", "pi")
    assert not list(pi.agent.glob("extensions/*"))
    pi.say("Hello")
    assert "recall" not in provider.requests[-1].tools

    # The first session's usage is that of its views, so only the one without DOST can be replayed.
    replay = json.loads(pi.dost("replay", "--from", "pi", "--json"))
    assert [(each["host"], each["requests"]) for each in replay["sessions"]] == [("pi", 1)]
    assert "it ran behind DOST" in str(replay["unreadable"])


@pytest.mark.parametrize("api", ["messages", "responses"])
def test_recall_and_a_plugins_tool_on_the_other_wires(pi, api):
    def model():
        yield None
        yield from read_and_recall(read, Call, 1)
        request = yield Call("lookup_ticket", {})
        assert request.results[-1].text.startswith("Ticket 7 is open.")
        yield "Done."

    pi.use(api)
    add_plugin(pi)
    pi.provider.script = scripted(model())
    assert pi.say(TASK).stdout.strip() == "Done."
    assert {request.api for request in pi.provider.requests} == {api}


def test_pins_follow_new_sessions_and_forks_and_commands_ask_no_model(pi):
    pin, requests = "Prices are in pence.", pi.provider.requests
    with pi.talking() as talk:
        talk.say("Hello")
        talk.say(f"/dost pin {pin}")
        assert len(requests) == 1
        assert talk.shown("statusText")[-1].endswith("1 pin")
        talk.ask("new_session")
        talk.say("A new task")
        assert pin in requests[-1].text
        assert "Hello" not in requests[-1].text
        talk.ask("clone")
        talk.say("Go on")
        assert pin in requests[-1].text
    pi.say("And on", "--fork", str(pi.transcripts()[-1]))
    assert pin in requests[-1].text
    pi.say("Something else")
    assert pin not in requests[-1].text


def test_compaction_takes_the_digest_and_asks_a_model_only_for_instructions(pi):
    add_plugin(pi)
    pi.provider.script, requests = reads(12), pi.provider.requests
    with pi.talking() as talk:
        talk.say(f"{TASK} The password is hunter2-db.")
        assert "Never touch legacy.py" in talk.ask("compact")["data"]["summary"]
        assert len(requests) == 13
        pi.provider.script = in_order(Call("recall", {"query": "rate_0_77"}))
        talk.say("What did the first table say?")
        assert "Never touch legacy.py" in requests[-1].text
        assert line(0) in requests[-1].results[-1].text

        pi.provider.script = reads(12)
        talk.say("Read them again, with hunter2-db.")
        pi.provider.script = lambda request: "All about zones."
        assert "All about zones." in talk.ask("compact", customInstructions="zones")["data"]["summary"]
        assert "Read them again" in requests[-1].text + requests[-2].text
    assert not any("hunter2-db" in request.text for request in requests)
    assert "with hunter2-db" in pi.transcripts()[0].read_text()


def test_a_refusal_for_length_ends_in_a_smaller_request(pi):
    def refuse(request):
        raise Rejected("This model's maximum context length is 30000 tokens")

    pi.provider.script = in_order(*map(read, range(10)), refuse, "Done.")
    assert pi.say(TASK).stdout.strip() == "Done."
    refused, second = pi.provider.requests[-2:]
    assert second.tokens < 0.8 * refused.tokens
    assert "Never touch legacy.py" in second.text


def test_a_keep_alive_gets_the_same_view_and_is_no_step(pi):
    cost = {"input": 100, "output": 100, "cacheRead": 10, "cacheWrite": 125}
    pi.use("messages", cost=cost, promptCache={"short": 14})  # renewed after four seconds
    pi.provider.script, requests = reads(3), pi.provider.requests
    with pi.talking() as talk:
        talk.say(TASK)
        last, deadline = [r for r in requests if r.body["max_tokens"] > 1][-1], time.monotonic() + 60
        while requests[-1] is last and time.monotonic() < deadline:
            time.sleep(0.1)
    assert "[m3]" in last.text
    assert requests[-1].body == last.body | {"max_tokens": 1}
    assert len(records(pi)) == 4


def test_pi_goes_on_when_the_child_is_killed_or_dost_is_broken_or_gone(pi):
    pi.provider.script, requests = reads(2), pi.provider.requests
    with pi.talking() as talk:
        talk.say(TASK)
        family = psutil.Process(talk.host.pid).children()
        [child] = [process for process in family if "dost_plugin.hosts.pi" in process.cmdline()]
        child.kill()
        pi.provider.script = in_order(Call("recall", {"query": "rate_0_77"}))
        talk.say("Look back.")
        assert line(0) in requests[-1].results[-1].text

    loader = pi.agent / "extensions" / "dost.js"
    for broken, advice in (('"python": "', "dost doctor"), ('"extension": "', "dost install pi")):
        loader.write_text(loader.read_text().replace(broken, f"{broken}/gone"))
        done = pi.say("Go on.", "--continue")
        assert done.stdout.strip() == "Done."
        assert advice in done.stderr


def test_the_screen_shows_the_status_and_the_commands_output(pi):
    pi.provider.script = reads(2, "Both tables are sound.")
    with screen(pi.command, pi.env, pi.folder) as terminal:
        terminal.wait("DOST: ready")
        terminal.enter("Check two tables.")
        terminal.wait("Both tables are sound.")
        terminal.wait("DOST: sent")
        terminal.enter("/dost recall rate_1_77")
        terminal.wait(line(1))
        terminal.enter("/dost off")
        terminal.wait("DOST: off for this session")
    assert len(pi.provider.requests) == 3
