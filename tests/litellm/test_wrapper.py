"""The wrapper around the real litellm, with a scripted model."""

import asyncio
import re
import runpy

import pytest
from pydantic import BaseModel

from dost_plugin import Dost, Strategy, hookimpl
from dost_plugin.core.errors import StoreError
from dost_plugin.settings.paths import HOOKS
from dost_plugin.store.sqlite import SqliteStore
from tests.proxy.serving import history
from tests.support.agent import failing_store
from tests.support.provider import Call, Provider, Rejected, Reply, Rules, in_order
from tests.support.tools import catalogue

READ = {"type": "function", "function": {"name": "read", "parameters": {"type": "object", "properties": {}}}}
SUMMARY = "The first two files hold only constants."
MODES = ["sync", "sync stream", "async", "async stream"]


def source(name):
    return "\n".join(f"{name}_limit_{n} = {n * 7919 % 1000}" for n in range(120))


def read(name):
    return Call("read", {"path": name})


def compress(request):
    handles = [re.search(r"\[(m\d+)\]\s*\Z", result.text)[1] for result in request.results[:2]]
    return Call("compress", {"from": handles[0], "to": handles[1], "summary": SUMMARY})


RECALL = Call("recall", {"query": "alpha_limit_77"})


class Agent:
    """The loop that a user of LiteLLM writes."""

    def __init__(self, provider, mode="sync", settings=None, model="openai/gpt-4o", **options):
        self.mode, self.settings = mode, settings or {}
        base = provider.url + ("/v1" if model.startswith("openai/") else "")
        self.options = {"model": model, "api_base": base, "api_key": "sk-made-up", "tools": [READ], **options}
        self.messages = [{"role": "system", "content": "You read code."}]
        self.told = []
        self.restart()

    def restart(self):
        import litellm

        from dost_plugin.hosts.litellm import wrap

        self.dost = Dost(self.settings, notify=self.told.append)
        self.send = wrap(litellm.acompletion if "async" in self.mode else litellm.completion, self.dost)

    def complete(self):
        import litellm

        before, streamed = repr(self.messages), "stream" in self.mode
        streaming = {"stream": True, "stream_options": {"include_usage": True}} if streamed else {}
        result = self.send(messages=self.messages, **streaming, **self.options)

        async def awaited():
            return [chunk async for chunk in await result] if streamed else await result

        if "async" in self.mode:
            result = asyncio.run(awaited())
        if streamed:
            self.chunks = list(result)
            result = litellm.stream_chunk_builder(self.chunks)
        if self.dost.settings():  # left to itself, LiteLLM edits the messages that it is given
            assert repr(self.messages) == before
        return result

    def turn(self, text):
        self.messages.append({"role": "user", "content": text})
        while True:
            self.response = self.complete()
            reply = self.response.choices[0].message
            self.messages.append(reply)
            for call in reply.tool_calls or ():
                assert call.function.name == "read"
                name = re.search(r'"path": "(\w+)"', call.function.arguments)[1]
                self.messages.append({"role": "tool", "tool_call_id": call.id, "content": source(name)})
            if not reply.tool_calls:
                return reply.content


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider
    assert provider.rejected == []


def extends(later, earlier):
    return later.pieces[: len(earlier.pieces)] == earlier.pieces


@pytest.mark.parametrize("mode", MODES)
def test_compress_and_recall_are_answered_unseen_and_outlast_a_restart(provider, mode):
    provider.script = in_order(
        read("alpha"), read("beta"), read("gamma"), compress, "Read.", "Still here.", RECALL, "It is 763."
    )
    agent = Agent(provider, mode)
    assert agent.turn("Read the three files.") == "Read."
    compressed = provider.requests[-1]
    assert SUMMARY in compressed.text
    assert source("alpha") not in compressed.text

    agent.restart()
    assert agent.turn("Are you there?") == "Still here."
    assert extends(provider.requests[-1], compressed)

    assert agent.turn("What was that one value?") == "It is 763."
    assert provider.requests[-1].last.result.call.name == "recall"
    assert "alpha_limit_77 = 763" in provider.requests[-1].last.text
    assert not re.search(r"compress|recall|DOST|\[m\d", str(agent.messages))
    assert agent.told == []


@pytest.mark.parametrize("mode", MODES)
def test_a_call_to_dost_among_the_callers_is_taken_out_and_put_back(provider, mode):
    provider.script = in_order(read("alpha"), [RECALL, read("beta"), RECALL, read("gamma")], "Read.")
    agent = Agent(provider, mode)
    assert agent.turn("Read the files.") == "Read."
    assert len(agent.messages[4].tool_calls) == 2
    last = provider.requests[-1]
    assert [result.call.name for result in last.results] == ["read", "recall", "read", "recall", "read"]
    assert [result.call for result in last.results] == last.calls
    assert "alpha_limit_77 = 763" in last.results[3].text
    assert len(provider.requests) == 3


def test_a_stream_reads_as_one_reply(provider):
    provider.script = in_order(Reply("Let me look.", [RECALL]), Reply("Now this.", [RECALL, read("alpha")]))
    agent = Agent(provider, "sync stream")
    agent.messages.append({"role": "user", "content": "Go."})
    agent.complete()
    choices = [choice for chunk in agent.chunks for choice in chunk.choices]
    assert [choice.delta.content for choice in choices if choice.delta.content] == [
        *("Let me", " look."),
        *("\n\nNow ", "this."),
    ]
    assert {call.index for choice in choices for call in choice.delta.tool_calls or ()} == {0}
    assert [choice.finish_reason for choice in choices if choice.finish_reason] == ["tool_calls"]
    assert [choice.delta.role for choice in choices if choice.delta.role] == ["assistant"]
    assert len({chunk.id for chunk in agent.chunks}) == 1


def test_text_reaches_the_caller_before_the_reply_ends():
    from litellm.types.utils import ModelResponseStream

    from dost_plugin.hosts.litellm import wrap

    def completion(**_):
        yield ModelResponseStream(choices=[{"delta": {"content": "First."}}])
        pytest.fail("the wrapper read ahead")

    messages = [{"role": "user", "content": "Go."}]
    stream = wrap(completion, Dost({}))("gpt-4o", messages, tools=[READ], stream=True)
    assert next(stream).choices[0].delta.content == "First."


@pytest.mark.parametrize("mode", ["sync", "sync stream"])
def test_the_caller_gets_the_text_and_usage_of_every_round_and_the_model_its_own_words(provider, mode):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
    provider.script = in_order(Reply("The answer.", [RECALL], usage=usage), Reply("More?", usage=usage))
    agent = Agent(provider, mode)
    assert agent.turn("Go.") == "The answer.\n\nMore?"
    assert (agent.response.usage.prompt_tokens, agent.response.usage.completion_tokens) == (2000, 20)
    if mode == "sync":
        assert agent.response._hidden_params["response_cost"] == pytest.approx(2000 * 2.5e-6 + 20 * 1e-5)
    agent.turn("No.")
    replies = [message.text for message in provider.requests[-1].messages if message.role == "assistant"]
    assert replies == ["The answer.", "More?"]


@pytest.mark.parametrize("mode", ["sync", "sync stream"])
def test_signed_thinking_stays_valid_around_hidden_steps(provider, mode):
    def thought(*calls, text=""):
        return lambda request: Reply(
            text,
            [call(request) if callable(call) else call for call in calls],
            f"Step {len(request.messages)}.",
        )

    provider.script = in_order(
        *(thought(read("alpha")), thought(read("beta")), thought(RECALL), thought(RECALL, read("gamma"))),
        *(thought(compress), thought(read("delta")), thought(text="Read."), thought(text="Yes.")),
    )
    agent = Agent(provider, mode, model="anthropic/claude-fable-5-1", thinking={"type": "adaptive"})
    assert (agent.turn("Read the files."), agent.turn("Sure?")) == ("Read.", "Yes.")
    assert all(message.thinking for message in provider.requests[4].messages if message.role == "assistant")
    assert SUMMARY in provider.requests[-1].text


def test_a_model_that_keeps_calling_dost_is_left_the_callers_tools(provider):
    provider.script = lambda request: RECALL if "recall" in request.tools else "Giving up."
    assert Agent(provider).turn("Go.") == "Giving up."
    assert (len(provider.requests), provider.requests[-1].tools) == (6, ["read"])


@pytest.mark.parametrize("mode", ["sync", "async stream"])
def test_a_model_that_never_stops_calling_dost_still_ends(provider, mode):
    provider.script = lambda request: RECALL
    agent = Agent(provider, mode, tools=[])
    agent.messages += [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]
    assert not agent.turn("Go.")
    assert agent.response.choices[0].finish_reason == "stop"
    assert (len(provider.requests), provider.requests[-1].body["tool_choice"]) == (6, "none")


def test_broken_arguments_get_advice_and_do_not_spoil_the_history(provider):
    provider.script = in_order(Call("recall", '{"query": "alp'), "Done.")
    assert Agent(provider).turn("Go.") == "Done."
    assert "JSON object" in provider.requests[-1].last.text
    assert provider.requests[-1].calls[0].arguments == {}


def test_a_new_session_id_keeps_a_compression_and_a_history_cut_before_it_does_not(provider):
    provider.script = in_order(read("alpha"), read("beta"), read("gamma"), compress, "Read.")
    agent = Agent(provider, dost_session="first")
    agent.turn("Read the three files.")
    agent.options["dost_session"] = "second"
    agent.turn("Go on.")
    assert source("alpha") not in provider.requests[-1].text
    del agent.messages[-3:]
    agent.complete()
    assert source("alpha") in provider.requests[-1].text
    assert SUMMARY not in provider.requests[-1].text


def test_sessions_with_the_same_opening_cannot_recall_each_other(provider):
    provider.script = in_order(read("alpha"), "Read.", read("beta"), RECALL, "Nothing.")
    Agent(provider, dost_session="ann").turn("Hello.")
    Agent(provider, dost_session="bob").turn("Hello.")
    assert "alpha_limit_77 = " not in provider.requests[-1].text


def test_a_tool_of_the_callers_named_recall_is_the_callers(provider):
    provider.script = in_order(Call("recall", {"memory": 3}))
    own = {"name": "recall", "parameters": {"type": "object", "properties": {"memory": {"type": "integer"}}}}
    agent = Agent(provider, tools=[{"type": "function", "function": own}])
    agent.messages.append({"role": "user", "content": "Go."})
    assert agent.complete().choices[0].message.tool_calls[0].function.name == "recall"


@pytest.mark.parametrize(
    ("options", "offered"),
    [({"tools": None}, True), ({"tools": None, "model": "openai/unlisted"}, False), ({"n": 2}, False)],
)
def test_tools_are_offered_only_where_calls_can_be_made_and_answered(provider, options, offered):
    agent = Agent(provider, **options)
    agent.turn("Hello.")
    agent.turn("Go on.")
    assert ("recall" in provider.requests[-1].tools) == offered


@pytest.mark.parametrize("mode", ["sync", "async stream"])
def test_a_request_refused_as_too_long_is_tightened_once(mode):
    script = in_order(*(read(f"file{n}") for n in range(14)), "Read.")
    with Provider(script, Rules(window=7000)) as provider:
        assert Agent(provider, mode).turn("Read them all.") == "Read."
    assert 1 <= len(provider.rejected) <= 2


def test_other_errors_reach_the_caller(provider):
    import litellm

    def refuse(request):
        raise Rejected("no such key", 401)

    provider.script = refuse
    with pytest.raises(litellm.AuthenticationError):
        Agent(provider).turn("Go.")
    assert len(provider.requests) == 1


def test_reported_usage_reaches_the_figures(provider):
    provider.script = in_order(read("alpha"), RECALL, "Read.")
    agent = Agent(provider, "sync stream", dost_session="s")
    agent.turn("Go.")
    reported = [record.usage.input for record in agent.dost.journal("s").records()]
    assert reported == [request.tokens for request in provider.requests]


def test_switched_off_it_changes_and_stores_nothing(provider, scratch_home):
    provider.script = in_order(read("alpha"), read("alpha"), "Read.")
    Agent(provider, settings={"enabled": False}).turn("Go.")
    assert provider.requests[-1].tools == ["read"]
    assert [result.text for result in provider.requests[-1].results] == [source("alpha")] * 2
    assert not (scratch_home / "dost").exists()


def test_a_store_that_cannot_be_used_stops_nothing(provider, scratch_home):
    (scratch_home / "dost").write_text("a file where the folder should be")
    provider.script = in_order(read("alpha"), RECALL, "Read.")
    agent = Agent(provider)
    assert agent.turn("Go.") == "Read."
    assert len([text for text in agent.told if "store" in text]) == 1


def test_a_compression_holds_while_the_store_is_down(provider, monkeypatch):
    def fail(*_):
        raise StoreError("The store is down.")

    provider.script = in_order(read("alpha"), read("beta"), read("gamma"), compress, "Read.")
    agent = Agent(provider)
    agent.turn("Read the three files.")
    monkeypatch.setattr(SqliteStore, "_run", fail)
    agent.turn("Go on.")
    assert extends(provider.requests[-1], provider.requests[-2])


def test_the_snippet_wraps_both_functions(provider):
    snippet = runpy.run_path(str(HOOKS / "litellm" / "wrapped.py"))
    keywords = {**Agent(provider).options, "messages": [{"role": "user", "content": "Go."}]}
    snippet["completion"](**keywords)
    asyncio.run(snippet["acompletion"](**keywords))
    assert ["recall" in request.tools for request in provider.requests] == [True, True]


@pytest.mark.parametrize("mode", MODES)
def test_a_search_for_a_hidden_tool_is_answered_unseen(provider, mode):
    search = Call("search_tools", {"query": "weather forecast"})
    provider.script = in_order(search, Call("get_weather", {"city": "Oslo"}))
    agent = Agent(provider, mode, {"preset": "dost"}, tools=catalogue())
    agent.messages.append({"role": "user", "content": "Refund the last payment."})
    [call] = agent.complete().choices[0].message.tool_calls
    assert call.function.name == "get_weather"
    assert ["get_weather" in request.tools for request in provider.requests] == [False, True]


def test_a_hidden_call_that_could_not_be_saved_reaches_other_workers_once_the_store_is_back(provider):
    provider.script = in_order(read("alpha"), "Read.", RECALL, "It is 763.", "Yes.", "Yes.")
    agent = Agent(provider)
    agent.turn("Read alpha.")
    with failing_store(("put", "append")):
        agent.turn("What is limit 77?")
    agent.turn("Sure?")
    agent.restart()
    agent.turn("Quite sure?")
    assert extends(provider.requests[-1], provider.requests[-2])
    assert len(provider.requests[-1].results) == 2


def test_a_call_that_is_not_pruned_still_loses_what_is_withheld():
    from dost_plugin.hosts.litellm import wrap

    class Passwords(Strategy):
        @hookimpl
        def withhold(self, text):
            return re.findall(r"hunter2-\w+", text)

    dost = Dost({})
    dost.register(Passwords)
    sent = wrap(dict, dost)("gpt-4o", [{"role": "user", "content": "A title for hunter2-db?"}], seed=1)
    assert sent == {
        "model": "gpt-4o",
        "messages": [{"role": "user", "content": "A title for [withheld]?"}],
        "seed": 1,
    }


@pytest.mark.parametrize(
    ("words", "tries"), [("Your request exceeded model token limit", 2), ("No such field", 1)]
)
def test_a_refusal_for_length_that_litellm_does_not_know_is_tightened_too(words, tries):
    import litellm

    from dost_plugin.hosts.litellm import wrap

    sizes = []

    def refuse(**keywords):
        sizes.append(len(str(keywords["messages"])))
        raise litellm.BadRequestError(words, "gpt-4o", "openai")

    with pytest.raises(litellm.BadRequestError):
        wrap(refuse, Dost({}))(**history("chat", 20))
    assert len(sizes) == len(set(sizes)) == tries
    assert sizes == sorted(sizes, reverse=True)


def test_two_people_who_open_with_the_same_words_and_name_no_session_share_nothing(provider):
    provider.script = in_order(read("alpha"), "Read.", RECALL, "Nothing.")
    ann = Agent(provider)
    bob = Agent(provider)
    bob.send = ann.send
    ann.turn("Hello.")
    bob.turn("Hello.")
    assert provider.requests[-1].last.result.call.name == "recall"
    assert "alpha_limit_77 = " not in provider.requests[-1].text


@pytest.mark.parametrize(("session", "kept"), [("s", True), (None, False)])
def test_hidden_steps_outlast_a_change_to_an_earlier_result_only_in_a_named_session(provider, session, kept):
    provider.script = in_order(read("alpha"), RECALL, "It is 763.")
    agent = Agent(provider, dost_session=session)
    agent.turn("Read alpha.")
    agent.messages[3]["content"] = "Shortened by the caller."
    agent.turn("Sure?")
    assert ("recall" in [call.name for call in provider.requests[-1].calls]) == kept


def test_hidden_steps_in_the_first_store_format_are_put_back(provider):
    def call(call_id, name):
        function = {"name": name, "arguments": "{}"}
        return {
            "role": "assistant",
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }

    steps = [call("call_2", "recall"), {"role": "tool", "tool_call_id": "call_2", "content": "x = 3"}]
    steps[0]["content"] = "Let me look."
    agent = Agent(provider, dost_session="s")
    row = {"steps": steps, "said": "Let me look.\n\n", "calls": [], "reasoning": {}}
    agent.dost.save_hidden_steps("b375230d938923c6795d5a3e", row, "s")  # the key that 0.2.0 gave this history
    agent.messages += [
        {"role": "user", "content": "Go."},
        call("call_1", "read"),
        {"role": "tool", "tool_call_id": "call_1", "content": "x = 3"},
        {"role": "assistant", "content": "Let me look.\n\nIt is 3."},
    ]
    agent.turn("Sure?")
    replies = [message.text for message in provider.requests[-1].messages if message.role == "assistant"]
    assert replies == ["", "Let me look.", "It is 3."]


@pytest.mark.parametrize("mode", ["sync", "async stream"])
def test_structured_output_gets_no_remark_before_it(provider, mode):
    class Limit(BaseModel):
        value: int

    provider.script = in_order(Reply("Let me look.", [RECALL]), '{"value": 763}')
    assert Agent(provider, mode, response_format=Limit).turn("Go.") == '{"value": 763}'
    assert provider.requests[-1].body["response_format"]["type"] == "json_schema"


def test_a_routers_completion_can_be_wrapped(provider):
    import litellm

    from dost_plugin import wrap

    deployment = {"model": "openai/gpt-4o", "api_base": f"{provider.url}/v1", "api_key": "sk-made-up"}
    router = litellm.Router([{"model_name": "gpt-4o", "litellm_params": deployment}])
    provider.script = in_order(RECALL, "Found.")
    response = wrap(router.completion)("gpt-4o", [{"role": "user", "content": "Go."}], tools=[READ])
    assert response.choices[0].message.content == "Found."


def test_litellms_functions_for_other_formats_are_refused():
    import litellm

    from dost_plugin import wrap

    with pytest.raises(TypeError, match="completion or acompletion"):
        wrap(litellm.responses)


def test_an_empty_list_of_tools_works_from_the_first_request(provider):
    provider.script = in_order("Hello.", "Goodbye.")
    agent = Agent(provider, tools=[], tool_choice="auto")
    assert (agent.turn("Hello."), agent.turn("Goodbye.")) == ("Hello.", "Goodbye.")
    first, second = provider.requests
    assert "tools" not in first.body and "tool_choice" not in first.body and "recall" in second.tools
