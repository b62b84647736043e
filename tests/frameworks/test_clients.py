"""What is particular to the wrapped OpenAI and Anthropic clients."""

import asyncio
import json
import subprocess
import sys

import anthropic
import httpx2
import openai
import pytest

from dost_plugin import Dost, wrap
from tests.frameworks.agents import KEY, READ, Client, source
from tests.frameworks.test_every_adapter import APIS, RECALL, RECALLED, SUMMARY, compress, read
from tests.support.provider import Call, Rejected, Reply, in_order

TOOLS = [{"type": "function", "function": READ}]
CHAT = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Go."}], "tools": TOOLS}
RESPONSES = {"model": "gpt-5", "input": "Go.", "tools": [{"type": "function", **READ}]}
MESSAGES = {
    "model": "claude-sonnet-4-6",
    "max_tokens": 100,
    "messages": [{"role": "user", "content": "Go."}],
    "tools": [{"name": "read", "input_schema": READ["parameters"]}],
}


@pytest.fixture
def gpt(provider):
    return wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY), Dost({}))


@pytest.fixture
def claude(provider):
    return wrap(anthropic.Anthropic(base_url=provider.url, api_key=KEY), Dost({}))


def mocked(answer):
    """A client whose server is a function from the request's body to an HTTP response."""
    transport = httpx2.MockTransport(lambda request: answer(json.loads(request.content)))
    http_client = httpx2.Client(transport=transport)
    return wrap(
        openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key=KEY, http_client=http_client), Dost({})
    )


def sse(events):
    content = (f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events)
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=content)


def chunk(finish_reason=None, **delta):
    return {"id": "one", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def test_the_wrapped_client_is_of_the_same_type_and_the_original_is_unchanged(provider):
    original = openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY, max_retries=7)
    wrapped = wrap(original)
    assert isinstance(wrapped, openai.OpenAI)
    assert wrapped.max_retries == 7
    assert list(wrapped.models.list()) == []
    for client in (wrapped, original, wrapped.with_options(timeout=30), wrap(wrapped)):
        client.chat.completions.create(**CHAT)
    assert [request.tools.count("recall") for request in provider.requests] == [1, 0, 1, 1]


def test_raw_responses_have_the_headers_and_hide_dosts_calls(provider, gpt, claude):
    provider.script = in_order(*[RECALL, "Found."] * 5)
    raw = gpt.chat.completions.with_raw_response.create(**CHAT, dost_session="s")
    assert raw.headers["content-type"] == "application/json"
    assert raw.parse().choices[0].message.content == "Found."
    with gpt.with_streaming_response.responses.create(**RESPONSES) as raw:
        assert raw.parse().output_text == "Found."
    with gpt.chat.completions.with_streaming_response.create(**CHAT, stream=True) as raw:
        lines = [line for line in raw.iter_lines() if line]
    assert "recall" not in "".join(lines)
    assert lines.index("data: [DONE]") == len(lines) - 1
    assert claude.messages.with_raw_response.create(**MESSAGES).parse().content[0].text == "Found."
    raw = claude.with_raw_response.messages.create(**MESSAGES, stream=True)
    assert [event.type for event in raw.parse()].count("message_start") == 1
    assert len(provider.requests) == 10


def test_the_beta_namespaces_have_dost_too(provider, gpt, claude):
    provider.script = in_order(*[RECALL, "Found."] * 4)
    assert claude.beta.messages.create(**MESSAGES, betas=["any"]).content[0].text == "Found."
    assert provider.requests[-1].headers["anthropic-beta"] == "any"
    with claude.beta.messages.stream(**MESSAGES, dost_session="s") as stream:
        assert stream.get_final_text() == "Found."
    assert gpt.beta.responses.create(**RESPONSES).output[0].content[0].text == "Found."
    assert gpt.beta.chat.completions.create(**CHAT).choices[0].message.content == "Found."


def test_anthropics_tool_runner_runs_only_its_own_tools(provider, claude):
    @anthropic.beta_tool
    def read_file(path: str) -> str:
        """Read a file."""
        return source(path)

    provider.script = in_order(Call("read_file", {"path": "alpha"}), RECALL, "It is 763.")
    runner = claude.beta.messages.tool_runner(**{**MESSAGES, "tools": [read_file]}, dost_session="s")
    assert runner.until_done().content[0].text == "It is 763."
    assert RECALLED in provider.requests[-1].last.text


def test_a_token_count_is_that_of_the_view(provider):
    provider.script = in_order(read("alpha"), read("beta"), read("gamma"), compress, "Read.")
    agent = Client(provider.url, "messages")
    agent.turn("Read the three files.")
    agent.ask("And now?", image=False)
    keywords = agent.keywords()
    del keywords["max_tokens"]
    assert agent.client().messages.count_tokens(**keywords).input_tokens == provider.counted[0].tokens
    assert SUMMARY in provider.counted[0].text
    assert source("alpha") not in provider.counted[0].text


def test_a_method_can_be_wrapped_by_itself(provider):
    provider.script = in_order(*[RECALL, "Found."] * 2)
    create = wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY).chat.completions.create)
    assert create(**CHAT, dost_session="s").choices[0].message.content == "Found."
    create = wrap(anthropic.AsyncAnthropic(base_url=provider.url, api_key=KEY).messages.create)
    assert asyncio.run(create(**MESSAGES)).content[0].text == "Found."


@pytest.mark.parametrize(
    "pick",
    [
        lambda client: type(client),
        lambda client: client.chat,
        lambda client: client.chat.completions,
        lambda client: client.embeddings.create,
        lambda client: client.completions.create,
        lambda client: client.chat.completions.with_raw_response.create,
        lambda client: "gpt-5",
    ],
)
def test_what_cannot_be_wrapped_gets_an_error_that_says_what_can(pick):
    with pytest.raises(TypeError, match=r"wrap\(OpenAI\(\)\)|OpenAI or Anthropic client"):
        wrap(pick(openai.OpenAI(api_key=KEY)))


def test_settings_in_place_of_a_dost_get_a_clear_error():
    with pytest.raises(TypeError, match="must be a Dost"):
        wrap(openai.OpenAI(api_key=KEY), {"preset": "dcp"})


def test_a_header_names_the_session_and_does_not_reach_the_provider(provider):
    dost = Dost({})
    client = wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY), dost)
    anns = client.with_options(default_headers={"x-dost-session": "ann"})
    anns.chat.completions.create(**CHAT)
    anns.chat.completions.create(**CHAT, dost_session="bob")
    assert [len(dost.journal(name).records()) for name in ("ann", "bob")] == [1, 1]
    assert not any("x-dost-session" in request.headers for request in provider.requests)


def test_the_librarys_own_objects_and_extra_fields_pass_through(provider, gpt, claude):
    provider.script = in_order(*[[RECALL, read("alpha")], "Read."] * 2)
    reply = gpt.chat.completions.create(**CHAT).choices[0].message
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "text"}
    history = iter([*CHAT["messages"], reply, result])
    gpt.chat.completions.create(**{**CHAT, "messages": history}, seed=openai.omit, extra_body={"top_k": 3})
    assert provider.requests[-1].body["top_k"] == 3
    assert "seed" not in provider.requests[-1].body

    content = claude.messages.create(**MESSAGES).content
    result = {"type": "tool_result", "tool_use_id": content[0].id, "content": "text"}
    added = [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    claude.messages.create(**{**MESSAGES, "messages": iter([*MESSAGES["messages"], *added])})
    for request in provider.requests[1::2]:
        assert [call.name for call in request.calls] == ["recall", "read"]


@pytest.mark.parametrize("mode", ["sync", "async stream"])
@pytest.mark.parametrize("api", APIS)
def test_the_caller_gets_the_text_and_usage_of_every_reply_and_the_model_its_own_words(provider, api, mode):
    provider.script = in_order(Reply("The answer.", [RECALL]), "More?")
    agent = Client(provider.url, api, mode)
    keywords = agent.keywords
    if (api, mode) == ("chat", "async stream"):
        agent.keywords = lambda: {**keywords(), "stream_options": {"include_usage": True}}
    assert agent.turn("Go.") == ("The answer.More?" if api == "responses" else "The answer.\n\nMore?")
    usage = agent.response.usage
    total = usage.prompt_tokens if api == "chat" else usage.input_tokens
    assert total == sum(request.tokens for request in provider.requests)
    agent.turn("No.")
    replies = [message.text for message in provider.requests[-1].messages if message.role == "assistant"]
    assert replies == ["The answer.", "More?"]


@pytest.mark.parametrize("api", APIS)
def test_a_model_that_never_stops_calling_dost_still_ends(provider, api):
    provider.script = lambda request: RECALL
    assert not Client(provider.url, api).turn("Go.")
    assert len(provider.requests) == 6
    assert provider.requests[-1].tools == ["read"]


def test_a_failure_of_a_hidden_request_is_retried_or_raised_by_the_library(provider, gpt):
    def refuse(status):
        def script(request):
            raise Rejected("not now", status, headers={"retry-after-ms": "1"})

        return script

    provider.script = in_order(RECALL, refuse(429), "Found.", RECALL, refuse(401))
    assert gpt.chat.completions.create(**CHAT).choices[0].message.content == "Found."
    with pytest.raises(openai.AuthenticationError):
        list(gpt.chat.completions.create(**CHAT, stream=True))


def test_a_stream_has_usage_only_if_the_caller_asked_for_it(provider, gpt):
    chunks = list(gpt.chat.completions.create(**CHAT, stream=True))
    assert provider.requests[-1].body["stream_options"] == {"include_usage": True}
    assert all(chunk.choices and not chunk.usage for chunk in chunks)


def test_a_server_that_refuses_stream_options_is_asked_without_them():
    def answer(body):
        if "stream_options" in body:
            return httpx2.Response(422, json={"message": "Extra inputs are not permitted: stream_options"})
        return sse([chunk(content="Hello.", finish_reason="stop")])

    stream = mocked(answer).chat.completions.create(**CHAT, stream=True)
    assert [each.choices[0].delta.content for each in stream] == ["Hello."]


def test_text_reaches_the_caller_before_the_reply_ends_and_closing_ends_the_request():
    responses = []

    def events():
        yield chunk(role="assistant", content="First.")
        pytest.fail("the wrapper read ahead")

    def answer(body):
        responses.append(sse(events()))
        return responses[-1]

    with mocked(answer).chat.completions.create(**CHAT, stream=True) as stream:
        assert next(stream).choices[0].delta.content == "First."
    with mocked(answer).chat.completions.create(**CHAT, stream=True):
        pass
    assert [response.is_closed for response in responses] == [True, True]


def test_a_whole_reply_in_one_chunk_keeps_its_text_and_its_signature():
    function = {"name": "recall", "arguments": "{}"}
    call = {"id": "a", "type": "function", "function": function, "extra_content": {"signature": "abc"}}
    replies = [chunk("stop", content="One.", tool_calls=[call]), chunk("stop", content="Two.")]
    bodies = []

    def answer(body):
        bodies.append(body)
        return sse([replies[len(bodies) - 1]])

    choices = [each.choices[0] for each in mocked(answer).chat.completions.create(**CHAT, stream=True)]
    assert [(c.delta.content, c.finish_reason) for c in choices] == [("One.", None), ("\n\nTwo.", "stop")]
    assert bodies[1]["messages"][1]["tool_calls"] == [call]


@pytest.mark.parametrize(("message", "tries"), [("Your input exceeds the context window.", 2), ("Oops.", 1)])
def test_a_refusal_for_length_at_the_start_of_a_stream_is_tightened_too(message, tries):
    history = [{"role": "user", "content": "Go."}]
    for n in range(12):
        history.append({"type": "function_call", "call_id": f"c{n}", "name": "read", "arguments": "{}"})
        history.append({"type": "function_call_output", "call_id": f"c{n}", "output": source(f"file{n}")})
    sizes = []

    def answer(body):
        sizes.append(len(json.dumps(body)))
        response = {"id": f"resp_{len(sizes)}", "output": []}
        failed = {"type": "response.failed", "response": {**response, "error": {"message": message}}}
        completed = {"type": "response.completed", "response": response}
        return sse([{"type": "response.created", "response": response}, completed if sizes[1:] else failed])

    events = list(mocked(answer).responses.create(**{**RESPONSES, "input": history}, stream=True))
    assert [event.type for event in events][1:] == ["response.completed" if tries == 2 else "response.failed"]
    assert {event.response.id for event in events} == {f"resp_{tries}"}
    assert sizes == sorted(set(sizes), reverse=True)


def test_a_history_that_the_server_holds_gets_the_results_of_hidden_calls():
    def call(name):
        return {"type": "function_call", "call_id": name, "name": name, "arguments": "{}"}

    outputs = [[call("compress")], [call("recall"), call("read")], []]
    bodies = []

    def answer(body):
        bodies.append(body)
        return httpx2.Response(200, json={"id": f"resp_{len(bodies)}", "output": outputs[len(bodies) - 1]})

    client = mocked(answer)
    first = client.responses.create(**RESPONSES)
    assert [item.name for item in first.output] == ["read"]
    result = {"type": "function_call_output", "call_id": "read", "output": "text"}
    client.responses.create(**{**RESPONSES, "input": [result]}, previous_response_id=first.id)
    assert bodies[-1]["previous_response_id"] == "resp_2"
    assert [item["call_id"] for item in bodies[-1]["input"]] == ["recall", "read"]
    assert bodies[-1]["tools"] == RESPONSES["tools"]


def test_a_plain_chat_does_not_get_the_hidden_steps_of_one_with_another_system_prompt(provider, gpt):
    provider.script = in_order(Call("recall", {"query": "Ann Smith"}), "Hi.")
    for name, turns in (("Ann Smith", ["Hello."]), ("Bob", ["Hello.", "Hi.", "Well?"])):
        roles = ["user", "assistant", "user"]
        messages = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
        prompt = {"role": "system", "content": f"You talk to {name}."}
        gpt.chat.completions.create(**{**CHAT, "messages": [prompt, *messages]})
    assert "Ann Smith" not in provider.requests[-1].text


def test_wrapping_a_client_imports_no_other_library():
    code = (
        "import sys, openai; from dost_plugin import wrap; wrap(openai.OpenAI(api_key='none'));"
        "print({'litellm', 'anthropic', 'langchain', 'pydantic_ai', 'agents'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
