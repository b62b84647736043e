"""Where nobody named the session, a conversation reaches only what its own history has held."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest

from dost_plugin import Dost, Strategy, hookimpl
from dost_plugin.store.session import Session
from tests.support.agent import APIS, Agent, extends, failing_store, source
from tests.support.provider.signatures import thoughts

SETTINGS = {"judgment": {"recall": {"encoder": None, "project": True}}}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
SEARCH = {"query": "password"}
ALL_STEPS = {"handle": "m1-m99"}


def read(result, call_id="call_1"):
    call = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def hello(*messages):
    return {"model": "gpt-5.5", "tools": TOOLS, "messages": [{"role": "user", "content": "Hello"}, *messages]}


def secret_of(person, call_id="call_1"):
    return read(f"password of {person}", call_id)


def everything(dost, session=None):
    return dost.call_tool("recall", SEARCH, session) + dost.call_tool("recall", ALL_STEPS, session)


def pin(dost, session, text):
    journal = dost.journal(session)
    journal.set_controls(replace(journal.controls(), pins=(*journal.controls().pins, text)))


@pytest.mark.parametrize("bobs_call_id", ["call_1", "call_other"])
@pytest.mark.parametrize("restart", [False, True])
def test_two_people_who_open_with_the_same_words_recall_only_their_own_results(bobs_call_id, restart):
    dost = Dost(SETTINGS)
    dost.before_request(hello())
    dost.before_request(hello(*secret_of("alice")))
    assert "of alice" in everything(dost)
    if restart:
        dost = Dost(SETTINGS)
    dost.before_request(hello())
    assert "of alice" not in everything(dost)
    dost.before_request(hello(*secret_of("bob", bobs_call_id)))
    assert "of bob" in everything(dost)
    assert "of alice" not in everything(dost)
    dost.before_request(hello(*secret_of("alice"), *read("more", "call_2")))
    assert "of alice" in everything(dost)
    assert "of bob" not in everything(dost)


def test_a_call_is_answered_from_its_own_request_though_a_twin_has_gone_on_in_the_same_session():
    dost = Dost(SETTINGS)
    bob = dost.prepare(hello())
    alice = dost.prepare(hello(*secret_of("alice")))
    assert alice.session == bob.session
    assert "Hello" in everything(dost, bob)
    assert "of alice" not in everything(dost, bob)
    assert "of alice" in everything(dost, alice)
    assert everything(Dost(SETTINGS), bob.id) == everything(dost, bob)
    with failing_store():
        assert "of alice" not in everything(dost, bob)
        assert "of alice" in everything(dost, alice)


def test_two_projects_share_nothing_even_with_the_same_history(tmp_path):
    a = Dost(SETTINGS, project=tmp_path / "a")
    b = Dost(SETTINGS, project=tmp_path / "b")
    start = read("a list of files", "call_0")
    pin(a, a.prepare(hello(*start)).session, "Only for project a.")
    assert "Only for project a." in json.dumps(a.before_request(hello(*start)))
    a.before_request(hello(*start, *secret_of("a")))
    assert "of a" not in everything(b)
    assert "Only for project a." not in json.dumps(b.before_request(hello(*start)))
    assert "password of a" not in everything(b)
    assert "password of a" in everything(a)


def test_two_tenants_share_no_session():
    dost = Dost(SETTINGS)
    first = dost.prepare(hello(*secret_of("both")), tenant="one")
    assert dost.prepare(hello(*secret_of("both")), tenant="two").session != first.session
    assert dost.prepare(hello(*secret_of("both")), tenant="one").session == first.session


@pytest.mark.parametrize("kind", ["turn", "count", "compaction"])
def test_a_pin_does_not_reach_someone_who_shares_only_the_steps_before_it(kind):
    dost = Dost(SETTINGS)
    start = read("a list of files", "call_0")
    dost.before_request(hello(*start))
    pin(dost, dost.prepare(hello(*start, *secret_of("alice"))).session, "Alice lives in Oslo.")
    alice = hello(*start, *secret_of("alice"), *read("more", "call_2"))
    assert "Oslo" in json.dumps(dost.before_request(alice))
    for bob in (hello(), hello(*start), hello(*start, *secret_of("bob"))):
        assert "Oslo" not in json.dumps(dost.before_request(bob, kind=kind))
    assert "Oslo" in json.dumps(dost.before_request(alice, kind=kind))


def test_a_pin_outlasts_an_undo_to_a_request_that_showed_it():
    dost = Dost(SETTINGS)
    pin(dost, dost.prepare(hello()).session, "Use tabs.")
    dost.before_request(hello(*read("one")))
    dost.before_request(hello(*read("one"), *read("two", "call_2")))
    assert "Use tabs." in json.dumps(dost.before_request(hello(*read("one"), *read("other", "call_3"))))


@pytest.mark.parametrize("api", APIS)
def test_one_conversation_stays_in_one_session_through_folds_retries_restarts_and_an_outage(api):
    agent = Agent(api, window=12_000)
    agent.session = None
    agent.marker = {"type": "ephemeral"}
    agent.user("Fix the build.").reads(12, thinking="Hm.")
    before = agent.send()
    assert source("file0") not in before.text
    assert agent.send().body == before.body
    agent.restart()
    assert extends(agent.read("next", 5, thinking="Hm.").send(), before)
    agent.faults_expected = True
    with failing_store():
        assert extends(agent.read("missed", 5, thinking="Hm.").send(), before)
    agent.read("after", 5, thinking="Hm.").send(overflowed=True)
    assert source("file0", 10) in agent.ask("recall", {"handle": "m2"})
    assert len(agent.dost.store().sessions()) == 1


def test_workers_that_take_turns_find_the_same_session():
    workers = [Dost(SETTINGS), Dost(SETTINGS)]
    workers[0].before_request(hello())
    messages, sessions = [], set()
    for number in range(6):
        messages += read(f"result {number}", f"call_{number}")
        sessions.add(workers[number % 2].prepare(hello(*messages)).session)
        workers[number % 2].before_request(hello())  # Someone else opens with the same word.
    assert len(sessions) == 1


@pytest.mark.parametrize("restart", [False, True])
def test_a_result_that_the_host_has_blanked_can_still_be_recalled(restart):
    dost = Dost(SETTINGS)
    dost.before_request(hello())
    first = dost.prepare(hello(*secret_of("alice")))
    dost.before_request(hello())
    if restart:
        dost = Dost(SETTINGS)
    later = dost.prepare(hello(*read("[Old tool result content cleared]"), *read("more", "call_2")))
    assert later.session == first.session
    assert "of alice" in everything(dost)


def test_threads_and_tasks_each_get_the_conversation_of_their_own_latest_request():
    dost = Dost(SETTINGS)
    both_sent = Barrier(2)

    def in_thread(person):
        dost.before_request(hello(*secret_of(person)))
        both_sent.wait(60)
        return dost.call_tool("recall", ALL_STEPS)

    async def in_task(person):
        dost.before_request(hello(*secret_of(person)))
        await asyncio.sleep(0)
        return dost.call_tool("recall", ALL_STEPS)

    async def tasks():
        return await asyncio.gather(in_task("carol"), in_task("dave"))

    with ThreadPoolExecutor(2) as pool:
        answers = [*pool.map(in_thread, ["alice", "bob"]), *asyncio.run(tasks())]
    people = ["alice", "bob", "carol", "dave"]
    assert [[person for person in people if person in answer] for answer in answers] == [[p] for p in people]


def test_a_thread_that_has_sent_no_request_is_answered_only_while_there_is_one_conversation():
    notices = []
    dost = Dost(SETTINGS, notify=notices.append)
    dost.before_request(hello(*secret_of("alice")))
    with ThreadPoolExecutor(1) as pool:
        assert "of alice" in pool.submit(everything, dost).result()
        dost.before_request(hello(*secret_of("bob")))
        assert "password of" not in pool.submit(everything, dost).result()
    assert ["cannot tell which conversation" in notice for notice in notices] == [True]


def test_an_answer_that_was_given_for_the_wrong_conversation_never_reaches_the_model():
    notices = []
    dost = Dost(SETTINGS, notify=notices.append)
    dost.before_request(hello())  # Bob's
    dost.before_request(hello(*secret_of("alice")))
    bob = read(dost.call_tool("recall", SEARCH), "call_bob")
    bob[0]["tool_calls"][0]["function"]["name"] = "recall"
    request = dost.prepare(hello(*bob))
    assert "of alice" not in json.dumps(request.body) + everything(dost, request)
    assert ["wrong conversation" in notice for notice in notices] == [True]


def test_usage_outcomes_and_the_end_of_a_turn_go_to_their_own_conversation():
    seen = []

    class Listener(Strategy):
        @hookimpl
        def after_tool_result(self, request, call):
            seen.append((call.output, request.failed(call)))

        @hookimpl
        def on_turn_end(self, request):
            seen.append(request.history[-1].calls[0].output)

    dost = Dost(SETTINGS)
    dost.register(Listener)
    start = dost.prepare(hello())
    alice = dost.prepare(hello(*read("alice's")))
    dost.after_tool_result("call_bob", failed=True, session=start)
    bob = dost.prepare(hello(*read("bob's", "call_bob")))
    dost.report_usage({"prompt_tokens": 111}, alice)
    dost.report_usage({"prompt_tokens": 222})
    dost.on_turn_end(alice)
    assert seen == [("alice's", False), ("bob's", True), "alice's"]
    assert [dost.status(one.session).latest.usage.input for one in (alice, bob)] == [111, 222]


def test_hidden_steps_are_found_by_key_within_one_project_and_tenant(tmp_path):
    dost = Dost(SETTINGS)
    dost.save_hidden_steps("key", {"steps": ["hidden"]}, dost.prepare(hello()))
    assert Dost(SETTINGS).load_hidden_steps(["other", "key"], None) == {"key": {"steps": ["hidden"]}}
    assert dost.load_hidden_steps(["key"], None, tenant="one") == {}
    assert Dost(SETTINGS, project=tmp_path / "other").load_hidden_steps(["key"], None) == {}


def test_recall_is_still_confined_if_two_workers_race_for_one_session(monkeypatch):
    first, second = Dost(SETTINGS), Dost(SETTINGS)
    first.before_request(hello())
    read_request = Session.read

    def let_alice_in_first(session, body):
        monkeypatch.setattr(Session, "read", read_request)
        first.before_request(hello(*secret_of("alice")))
        return read_request(session, body)

    monkeypatch.setattr(Session, "read", let_alice_in_first)
    bob = second.prepare(hello(*secret_of("bob", "call_bob")))
    assert len(second.store().sessions()) == 1
    assert "of bob" in everything(second, bob)
    assert "of alice" not in everything(second, bob)


@pytest.mark.parametrize(("before", "after"), [("default", None), (None, "named")])
def test_thinking_that_was_signed_against_another_sessions_view_is_dropped(before, after):
    """Version 0.2.0 named such sessions itself, so an upgrade is a change from named to unnamed."""
    agent = Agent(settings={"rules": {"fold": False}}, window=12_000)
    agent.keywords["offer_tools"] = False
    agent.session = before
    agent.user("Fix the build.").reads(12, thinking="Hm.")
    assert list(thoughts({"messages": agent.history}))
    agent.session = after
    assert not list(thoughts(agent.send(window=200_000).body))
