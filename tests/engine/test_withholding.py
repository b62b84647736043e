"""Text that a strategy withholds reaches no view, no summary model, no recall and no stored row."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner

from dost_plugin import Strategy, hookimpl
from dost_plugin.cli import main
from dost_plugin.core.services import Completion
from dost_plugin.store.rows import decode_row
from tests.support.agent import APIS, Agent, dumped, extends, failing_store

SECRET = 'hun"ter2-db'
TRACE = "ter2-db"


class Passwords(Strategy):
    @hookimpl
    def withhold(self, text):
        return re.findall(r"password: (\S+)", text)


def stored(agent):
    with closing(sqlite3.connect(agent.dost.journal("s").store.path)) as db:
        return json.dumps([decode_row(value) for (value,) in db.execute("SELECT value FROM entries")])


def leaky(api="messages", strategies=(Passwords,), **settings):
    agent = Agent(api, {"digest": {"detail": 1}, **settings}, strategies=strategies)
    agent.user("Fix the login.").step(("read", {"path": "db.yaml"}, f"user: app\npassword: {SECRET}"))
    agent.step(("bash", {"command": f"login {SECRET}", "name": SECRET}, f"{SECRET} refused"), thinking="Hm.")
    return agent.answer().user(f"I think {SECRET} is right.")


@pytest.mark.parametrize("api", APIS)
def test_a_secret_is_in_no_view_recall_report_or_row(api, tmp_path):
    agent = leaky(api)
    first = agent.send()
    assert "[withheld] refused" in first.text and TRACE not in dumped(first)
    agent.restart()
    assert extends(agent.send(), first)
    assert TRACE not in dumped(agent.reads(14).pause().read("more").request)
    assert "[withheld] refused" in agent.ask("recall", {"handle": "m1-m4"})
    CliRunner().invoke(main, ["report", "--session", "s", "--html", str(page := tmp_path / "report.html")])
    assert "[withheld] refused" in stored(agent) and TRACE not in stored(agent)
    assert TRACE not in page.read_text()


@pytest.mark.parametrize("kind", ["side", "count", "compaction"])
def test_no_kind_of_request_has_it(kind):
    assert TRACE not in dumped(leaky("chat").send(kind=kind))


def test_the_summary_model_does_not_get_it(monkeypatch):
    texts = []

    def complete(model, *prompt, **options):
        texts.append(str(prompt))
        return Completion("", False, 0, 0, None)

    monkeypatch.setattr("dost_plugin.store.summaries.Summaries.complete", staticmethod(complete))
    agent = leaky(judgment={"rolling_summary": {"model": "openai/unused", "threshold": 10}})
    agent.faults_expected = True
    for _ in range(4):
        agent.answer().user("And?").dost.close()
    assert "withheld" in str(texts) and TRACE not in str(texts)


def test_it_stays_withheld_while_dost_is_off_for_the_session_and_whatever_fails(monkeypatch):
    agent = leaky()
    agent.faults_expected = True
    journal = agent.dost.journal("s")
    journal.set_controls(replace(journal.controls(), off=True))
    assert TRACE not in dumped(agent.send())
    agent.restart()
    with failing_store():
        assert TRACE not in dumped(agent.send())
    monkeypatch.setattr(
        "dost_plugin.providers.formats.rendering.Renderer.render", lambda *arguments: int(SECRET)
    )
    assert TRACE not in dumped(agent.send())
    assert "[withheld]" in agent.notices[-1]


def test_what_was_stored_before_the_strategy_came_is_scrubbed():
    agent = leaky(strategies=()).reads(14).pause().read("more")
    journal = agent.dost.journal("s")
    journal.set_controls(replace(journal.controls(), pins=(f"It is {SECRET}.",)))
    assert TRACE in dumped(agent.send())
    agent.strategies = [Passwords]
    agent.restart()
    assert TRACE not in dumped(agent.send()) and "It is [withheld]." in agent.request.text
    assert TRACE not in stored(agent)


def test_a_hook_that_raises_is_reported_without_the_text_and_a_tiny_secret_is_refused():
    class Careless(Strategy):
        @hookimpl
        def withhold(self, text):
            yield "e"
            raise ValueError(text)

    agent = Agent(strategies=[Careless, Passwords]).user(f"Here, password: {SECRET}")
    agent.faults_expected = True
    assert "Here, password: [withheld]" in agent.send().text
    assert len(agent.notices) == 2 and TRACE not in str(agent.notices)


@pytest.mark.parametrize("api", APIS)
def test_masking_leaves_a_valid_request(api):
    agent = Agent(api, strategies=[Passwords], tool_choice={"type": "auto"} if api == "messages" else "auto")
    agent.user("password: path and password: auto and password: 482913")
    request = agent.step(("read", {"path": "a.py", "pin": 482913}, "Done.")).send()
    assert "482913" not in dumped(request) and request.body["tools"][0] == agent.fields["tools"][0]
    assert request.body["tool_choice"] == agent.fields["tool_choice"]
    assert re.search(r'"path\\?": \\?"a.py\\?", \\?"pin\\?": \\?"\[withheld\]', dumped(request))
