"""What holds for every adapter, with the real libraries and a scripted model."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest

from dost_plugin import Strategy, hookimpl
from dost_plugin.settings.paths import HOOKS
from tests.frameworks.agents import AGENTS, PNG_BASE64, Limit, source
from tests.support.provider import Call, Provider, Rejected, Reply, Rules, in_order
from tests.support.tools import catalogue

pytestmark = pytest.mark.slow

APIS = ["chat", "messages", "responses"]
MODES = ["sync", "async stream", "async", "sync stream"]
SUMMARY = "The first two files hold only constants."
RECALL = Call("recall", {"query": "alpha_limit_77"})
RECALLED = "alpha_limit_77 = 763"


def each(apis=APIS, first_modes=(0,)):
    """Run a test with every library and API. The modes take turns, so that each is used."""
    pairs = list(enumerate(product(AGENTS, apis)))
    cases = [(*pair, MODES[(first + n) % len(MODES)]) for first in first_modes for n, pair in pairs]
    return pytest.mark.parametrize(("library", "api", "mode"), cases)


def read(name):
    return Call("read", {"path": name})


def compress(request):
    first, second = (re.search(r"\[(m\d+)\]\s*\Z", result.text)[1] for result in request.results[:2])
    return Call("compress", {"from": first, "to": second, "summary": SUMMARY})


def extends(later, earlier):
    return later.pieces[: len(earlier.pieces)] == earlier.pieces


def records(agent):
    return [r for session in agent.dost.store().sessions() for r in agent.dost.journal(session).records()]


@each(first_modes=[0, 1])
def test_the_model_compresses_and_recalls_and_the_history_keeps_every_original(provider, library, api, mode):
    provider.script = in_order(
        read("alpha"), read("beta"), read("gamma"), compress, "Read.", [RECALL, read("delta")], "It is 763."
    )
    agent = AGENTS[library](provider.url, api, mode)
    assert agent.turn("Read the three files.") == "Read."
    compressed = provider.requests[-1]
    assert SUMMARY in compressed.text
    assert source("alpha") not in compressed.text

    assert agent.turn("What was that one value?") == "It is 763."
    assert agent.streamed == (["It is", " 763."] if "stream" in mode else [])
    last = provider.requests[-1]
    assert extends(last, compressed)
    assert [result.call.name for result in last.results[-2:]] == ["recall", "read"]
    assert RECALLED in last.results[-2].text
    assert source("delta") in last.results[-1].text

    saved = json.dumps(agent.history)
    assert all(json.dumps(source(name)) in saved for name in ("alpha", "beta", "gamma", "delta"))
    # LangChain reads Anthropic's usage from a stream's last event, where this provider gives no input count.
    if (library, api) != ("langchain", "messages") or "stream" not in mode:
        assert [record.usage.input for record in records(agent)] == [r.tokens for r in provider.requests]
    assert {record.host for record in records(agent)} <= {library, "openai", "anthropic"}


@each(first_modes=[2])
def test_a_long_task_is_folded_and_stays_in_the_window(library, api, mode):
    script = in_order(
        read("alpha"), *([read(f"a{n}"), read(f"b{n}")] for n in range(9)), RECALL, "It is 763."
    )
    with Provider(script, Rules(window=9000)) as provider:
        agent = AGENTS[library](provider.url, api, mode, settings={"model": {"window": 9000}})
        assert agent.turn("Find the limits. Never touch setup.py.", image=True) == "It is 763."
    assert provider.rejected == []
    assert len(json.dumps(agent.history)) / 4 > 9000
    assert RECALLED not in provider.requests[-2].text
    assert RECALLED in provider.requests[-1].last.text
    assert "Never touch setup.py." in provider.requests[-1].text
    assert PNG_BASE64 in json.dumps(provider.requests[1].body)


@each(first_modes=[1])
def test_a_request_that_is_refused_as_too_long_is_tightened_and_sent_again(library, api, mode):
    script = in_order(*([read(f"a{n}"), read(f"b{n}")] for n in range(7)), "Read.")
    with Provider(script, Rules(window=7000)) as provider:
        assert AGENTS[library](provider.url, api, mode).turn("Read them all.") == "Read."
    assert 1 <= len(provider.rejected) <= 2
    assert all("too long" in reason or "maximum context" in reason for reason in provider.rejected)


@each(["responses"], first_modes=[2])
def test_other_errors_reach_the_caller(provider, library, api, mode):
    def refuse(request):
        raise Rejected("no such key", 401)

    provider.script = refuse
    with pytest.raises(Exception, match="no such key"):
        AGENTS[library](provider.url, api, mode).turn("Go.")
    assert len(provider.requests) == 1


@each(first_modes=[3])
def test_tools_are_selected_and_a_hidden_one_can_be_found_and_called(provider, library, api, mode):
    tools = [tool["function"] for tool in catalogue()]
    search = Call("search_tools", {"query": "weather forecast"})
    provider.script = in_order(search, Call("get_weather", {"city": "Oslo"}), "Sunny.")
    agent = AGENTS[library](provider.url, api, mode, settings={"preset": "dost"}, tools=tools)
    assert agent.turn("Refund the last payment.") == "Sunny."
    assert len(provider.requests[0].callable) < len(tools) / 2
    assert ["get_weather" in request.callable for request in provider.requests] == [False, True, True]
    assert provider.requests[-1].results[-1].text.startswith("ok")


@each(first_modes=[2, 3])
def test_structured_output_is_parsed_after_a_recall(provider, library, api, mode):
    def answer(request):
        # LangChain and LiteLLM ask some models for the output through a tool.
        output_tools = [name for name in request.tools if name in ("Limit", "json_tool_call")]
        return Call(output_tools[0], {"value": 763}) if output_tools else '{"value": 763}'

    provider.script = in_order(read("alpha"), Reply("Let me look.", [RECALL]), answer)
    agent = AGENTS[library](provider.url, api, mode, output=Limit)
    assert agent.turn("What is limit 77?") == Limit(value=763)
    assert RECALLED in provider.requests[-1].last.text
    assert len(provider.requests) == 3


@pytest.mark.parametrize("sessions", [(None, None), ("ann", "bob")])
@each(["messages"])
def test_two_people_who_open_with_the_same_words_share_nothing(provider, library, api, mode, sessions):
    # Even the calls' ids and the replies are the same. Only what the tool returns differs.
    same = [Call("read", {"path": "alpha"}, "call_1"), Call("recall", RECALL.arguments, "call_2"), "Hello."]
    provider.script = in_order(*same, *same, "Goodbye.")
    ann, bob = (AGENTS[library](provider.url, api, mode, session=session) for session in sessions)
    bob.dost = ann.dost
    bob.files = lambda name: "Bob has no such file."
    ann.turn("Hello.")
    assert RECALLED in provider.requests[2].last.text
    bob.turn("Hello.")
    assert bob.turn("Is that all?") == "Goodbye."
    assert not any(RECALLED in request.text for request in provider.requests[3:])
    assert len(provider.requests[-1].results) == 2


@each(["chat"])
def test_the_session_follows_the_frameworks_own_id(provider, library, api, mode):
    provider.script = in_order(read("alpha"), "Read.", "Yes.", "Hello.")
    first, second, other = (
        AGENTS[library](provider.url, api, mode, session=s) for s in ("one", "one", "two")
    )
    first.turn("Read alpha.")
    second.turn("Is this a new history?")
    other.turn("Read alpha.")
    counts = {name: len(first.dost.journal(name).records()) for name in first.dost.store().sessions()}
    assert sorted(counts.values()) == [1, 3]
    if library != "openai-agents":  # The Agents SDK gives out only a hash of its id.
        assert counts == {"one": 3, "two": 1}


@each(["messages"], first_modes=[0, 1])
def test_thinking_that_is_signed_against_the_history_stays_valid(provider, library, api, mode):
    def thought(*calls, text=""):
        def reply(request):
            made = [call(request) if callable(call) else call for call in calls]
            return Reply(text, made, f"Step {len(request.messages)}.")

        return reply

    provider.script = in_order(
        *(thought(read("alpha")), thought(read("beta")), thought(RECALL), thought(RECALL, read("gamma"))),
        *(thought(compress), thought(read("delta")), thought(text="Read."), thought(text="Yes.")),
    )
    agent = AGENTS[library](provider.url, api, mode, model="claude-fable-5-1")
    assert agent.turn("Read the files.") == "Read."
    assert agent.turn("Sure?") == "Yes."
    assert len([message for message in provider.requests[4].messages if message.thinking]) == 4
    assert SUMMARY in provider.requests[-1].text


@each(["responses"], first_modes=[0, 1])
def test_a_reasoning_item_stays_with_the_item_after_it(provider, library, api, mode):
    provider.script = in_order(
        Reply(calls=[read("alpha")], thinking="First."),
        Reply("Let me look.", [RECALL], thinking="Second."),
        Reply(calls=[RECALL, read("beta")], thinking="Third."),
        Reply("Read.", thinking="Fourth."),
        "Yes.",
    )
    agent = AGENTS[library](provider.url, api, mode)
    assert agent.turn("Read the files.") == "Read."
    assert agent.turn("Sure?") == "Yes."
    replies = [message for message in provider.requests[-1].messages if message.role == "assistant"]
    assert [reply.thinking for reply in replies] == ["First.", "Second.", "Third.", "Fourth."]
    assert [reply.text for reply in replies] == ["", "Let me look.", "", "Read."]


@each(["messages", "responses"], first_modes=[1])
def test_what_a_strategy_withholds_reaches_no_model(provider, library, api, mode):
    class Passwords(Strategy):
        @hookimpl
        def withhold(self, text):
            return re.findall(r"hunter2-\w+", text)

    provider.script = in_order(Reply("Trying hunter2-db.", [read("hunter2-db")]), "Done.")
    agent = AGENTS[library](provider.url, api, mode)
    agent.dost.register(Passwords)
    agent.files = lambda name: "The password is hunter2-mail."
    assert agent.turn("Log in with hunter2-db.") == "Done."
    assert not any("hunter2" in json.dumps(request.body) for request in provider.requests)
    assert provider.requests[-1].text.count("[withheld]") == 4
    assert "hunter2-mail" in json.dumps(agent.history)


@each(["chat"], first_modes=[2])
def test_switched_off_it_changes_and_stores_nothing(provider, scratch_home, library, api, mode):
    provider.script = in_order(read("alpha"), read("alpha"), "Read.")
    assert AGENTS[library](provider.url, api, mode, settings={"enabled": False}).turn("Go.") == "Read."
    assert provider.requests[-1].tools == ["read"]
    assert [result.text for result in provider.requests[-1].results] == [source("alpha")] * 2
    assert not (scratch_home / "dost").exists()


@each(["chat"], first_modes=[3])
def test_a_tool_of_the_agents_own_may_be_called_recall(provider, library, api, mode):
    own = {
        "name": "recall",
        "description": "Recall a product.",
        "parameters": {"type": "object", "properties": {}},
    }
    provider.script = in_order(Call("recall"), "Recalled.")
    assert AGENTS[library](provider.url, api, mode, tools=[own]).turn("Recall the kettle.") == "Recalled."
    assert provider.requests[-1].last.text.startswith("ok")


def test_a_conversation_resumes_in_a_new_process(provider, tmp_path):
    saved = []
    last_views = []
    for library, api, session in zip(AGENTS, [*APIS, "responses"], [None, "one", None, "two"], strict=True):
        provider.script = in_order(read("alpha"), read("beta"), read("gamma"), compress, "Read.")
        agent = AGENTS[library](provider.url, api, session=session)
        agent.turn("Read the three files.")
        saved.append({"library": library, "url": provider.url, "api": api, "session": session})
        saved[-1]["history"] = agent.history
        last_views.append(provider.requests[-1])
    (tmp_path / "saved.json").write_text(json.dumps(saved))

    provider.requests.clear()
    provider.script = in_order(*[RECALL, "It is 763."] * len(AGENTS))
    command = [sys.executable, "-m", "tests.frameworks.agents", tmp_path / "saved.json", "What was it?"]
    done = subprocess.run(
        command, cwd=HOOKS.parent, env=os.environ, capture_output=True, text=True, timeout=300
    )
    assert done.stdout == "It is 763.\n" * len(AGENTS), done.stderr
    for earlier, resumed in zip(last_views, provider.requests[1::2], strict=True):
        assert extends(resumed, earlier)
        assert RECALLED in resumed.last.text


@pytest.mark.parametrize("library", AGENTS)
def test_conversations_that_run_at_the_same_time_each_recall_their_own(provider, library):
    names = ["ann", "bob", "cy"]
    all_have_read = threading.Barrier(len(names), timeout=60)

    def script(request):
        if not request.results:
            return read("notes")
        if len(request.results) == 1:
            all_have_read.wait()
            return Call("recall", {"query": "limit_77"})
        return " ".join(sorted(set(re.findall(r"([a-z]+)_limit_77", request.last.text))))

    provider.script = script
    agents = [AGENTS[library](provider.url, "responses", "async") for _ in names]
    for name, agent in zip(names, agents, strict=True):
        agent.dost = agents[0].dost
        agent.files = lambda path, name=name: source(name)
    with ThreadPoolExecutor(len(names)) as pool:
        assert list(pool.map(lambda agent: agent.turn("Hello."), agents)) == names
