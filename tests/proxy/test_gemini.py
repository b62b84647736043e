"""Gemini's format through the proxy, with a scripted client in place of Gemini CLI."""

import json

import httpx
import pytest
from yarl import URL

from dost_plugin.hosts.gemini.route import Google
from dost_plugin.transport.proxy.tool_loop import MAX_ROUNDS
from tests.proxy.serving import serving, source
from tests.support.provider import Call, Rejected, Reply, Rules, in_order

MODEL = "gemini-3.1-pro-preview"
API = f"/v1beta/models/{MODEL}"
VERTEX = f"/v1beta1/projects/shop/locations/europe-west4/publishers/google/models/{MODEL}"
STREAM = ":streamGenerateContent?alt=sse"
GEMINI_CLI = {"User-Agent": "GeminiCLI/0.72.0"}
TOOLS = [{"functionDeclarations": [{"name": "read_file", "description": "Reads a file."}]}]
SMALL = {"model": {"window": 16_000}}


def history(steps, prompt="Review the rate tables."):
    contents = [{"role": "user", "parts": [{"text": prompt}]}]
    for number in range(steps):
        name = {"id": f"call_{number}", "name": "read_file"}
        call = {"functionCall": {**name, "args": {"file_path": f"rates_{number}.py"}}}
        result = {"functionResponse": {**name, "response": {"output": source(number)}}}
        contents.append(
            {"role": "model", "parts": [{**call, "thoughtSignature": "skip_thought_signature_validator"}]}
        )
        contents.append({"role": "user", "parts": [result]})
    return {"contents": contents, "tools": TOOLS}


def post(proxy, path, body, headers=None):
    return httpx.post(proxy.url + path, json=body, headers=headers, trust_env=False, timeout=60)


def candidates(response):
    chunks = (json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:"))
    return [chunk.get("response", chunk)["candidates"][0] for chunk in chunks]


def parts(response):
    return [part for candidate in candidates(response) for part in candidate["content"]["parts"]]


@pytest.mark.parametrize("model_path", [API, VERTEX])
@pytest.mark.parametrize("verb", [":generateContent", STREAM, ":streamGenerateContent"])
def test_a_request_is_pruned_and_its_usage_is_recorded(provider, model_path, verb):
    with serving(provider.url, SMALL) as proxy:
        response = post(proxy, model_path + verb, history(20), {"x-dost-session": "s"})
    assert "Done." in response.text
    [request] = provider.requests
    assert request.path == model_path + verb
    assert len(request.results) < 10
    assert request.tools == ["read_file"]
    assert proxy.dost.journal("s").records()[-1].usage.input == request.tokens
    assert not proxy.notices


def test_code_assists_envelope_is_kept_and_names_the_session(provider):
    envelope = {"model": MODEL, "project": "shop", "user_prompt_id": "p1"}
    with serving(provider.url, SMALL) as proxy:
        body = {**envelope, "request": {**history(20), "session_id": "abc"}}
        post(proxy, f"/v1internal{STREAM}", body, GEMINI_CLI)
    [request] = provider.requests
    assert {name: request.envelope[name] for name in envelope} == envelope
    assert set(request.envelope["request"]) == {"contents", "tools", "session_id"}
    assert len(request.results) < 10
    assert proxy.dost.journal("abc").records()[-1].usage.input == request.tokens


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_count_is_of_the_view(provider, wrapped):
    body = {"generateContentRequest": {**history(20), "model": f"models/{MODEL}"}} if wrapped else history(20)
    with serving(provider.url, SMALL) as proxy:
        assert post(proxy, f"{API}:countTokens", body).json()["totalTokens"] < 16_000


def test_a_refusal_for_length_is_tightened_and_sent_again(provider):
    with serving(provider.url) as proxy:
        post(proxy, API + STREAM, history(20))
        provider.rules = Rules(window=provider.requests[0].tokens - 1)
        assert parts(post(proxy, API + STREAM, history(20)))[0] == {"text": "Done."}
    assert "exceeds the maximum number of tokens" in provider.rejected.pop()


def test_a_request_with_a_server_side_cache_goes_out_as_it_came(provider):
    body = {"contents": history(20)["contents"], "cachedContent": "cachedContents/abc"}
    with serving(provider.url, SMALL) as proxy:
        post(proxy, API + STREAM, body, GEMINI_CLI)
    assert provider.requests[0].body == {**body, "model": MODEL}


def test_the_proxy_answers_recall_and_the_model_goes_on_seeing_it(provider):
    provider.script = in_order(Reply("Checking. ", [Call("recall", {"query": "rate_3_17"})]), "It is 3458.")
    body = history(20)
    with serving(provider.url, SMALL) as proxy:
        response = post(proxy, API + STREAM, body, GEMINI_CLI)
    assert "".join(part["text"] for part in parts(response)) == "Checking. It is 3458."
    assert [candidate.get("finishReason") for candidate in candidates(response)] == [None, None, "STOP"]

    body["contents"].append({"role": "model", "parts": [{"text": "Checking. It is 3458."}]})
    body["contents"].append({"role": "user", "parts": [{"text": "Thanks."}]})
    with serving(provider.url, SMALL) as restarted:
        post(restarted, API + STREAM, body, GEMINI_CLI)
    first, second, third = provider.requests
    assert "rate_3_17" not in first.text
    assert "def rate_3_17" in second.results[-1].text
    assert third.pieces[: len(second.pieces)] == second.pieces


@pytest.mark.parametrize("own_first", [True, False])
def test_among_parallel_calls_the_client_gets_only_its_own(provider, own_first):
    calls = [Call("recall", {"handle": "m2"}), Call("read_file", {"file_path": "a.py"})]
    provider.script = in_order(calls if own_first else calls[::-1])
    body = history(2)
    with serving(provider.url) as proxy:
        response = post(proxy, API + STREAM, body, GEMINI_CLI)
        [call] = parts(response)
        assert candidates(response)[-1]["finishReason"] == "STOP"
        result = {"functionResponse": {"name": "read_file", "response": {"output": "a = 1"}}}
        body["contents"] += [{"role": "model", "parts": [call]}, {"role": "user", "parts": [result]}]
        post(proxy, API + STREAM, body, GEMINI_CLI)
    assert [call.name for call in provider.requests[1].calls[-2:]] == ["recall", "read_file"]


def test_a_model_that_only_ever_recalls_is_handed_back_to_the_client(provider):
    provider.script = lambda request: Call("recall", {"handle": "m2"})
    with serving(provider.url) as proxy:
        [call] = parts(post(proxy, API + STREAM, history(2), GEMINI_CLI))
    assert call["functionCall"]["name"] == "recall"
    assert len(provider.requests) == MAX_ROUNDS + 1


def test_after_an_error_in_a_later_round_the_clients_retry_starts_afresh(provider):
    def out_of_quota(request):
        raise Rejected("Quota exceeded.", 429)

    provider.script = in_order(Call("recall", {"handle": "m2"}), out_of_quota, "Done.")
    body = history(2)
    with serving(provider.url) as proxy:
        assert post(proxy, API + STREAM, body, GEMINI_CLI).json()["error"]["code"] == 429
        post(proxy, API + STREAM, body, GEMINI_CLI)
        body["contents"] += [{"role": "model", "parts": [{"text": "Done."}]}, history(0)["contents"][0]]
        post(proxy, API + STREAM, body, GEMINI_CLI)
    assert [len(request.calls) for request in provider.requests] == [2, 3, 2, 2]


def test_the_clis_side_requests_go_out_as_they_came(provider):
    routing = {
        "contents": history(20)["contents"],
        "generationConfig": {"responseMimeType": "application/json"},
    }
    with serving(provider.url, SMALL) as proxy:
        post(proxy, f"{API}:generateContent", routing, GEMINI_CLI)
    assert provider.requests[0].body == {**routing, "model": MODEL}


@pytest.mark.parametrize(
    ("env", "path", "origin"),
    [
        ({}, API, "generativelanguage.googleapis.com"),
        ({}, "/v1internal:fetchAdminControls", "cloudcode-pa.googleapis.com"),
        ({}, VERTEX, "europe-west4-aiplatform.googleapis.com"),
        ({}, VERTEX.replace("europe-west4", "global"), "aiplatform.googleapis.com"),
        ({}, VERTEX.replace("europe-west4", "eu"), "aiplatform.eu.rep.googleapis.com"),
        ({"GOOGLE_CLOUD_LOCATION": "us"}, "/v1beta1/publishers/google/x", "aiplatform.us.rep.googleapis.com"),
        ({"GOOGLE_VERTEX_BASE_URL": "https://vertex.example"}, VERTEX, "vertex.example"),
        ({"GOOGLE_GEMINI_BASE_URL": "https://gateway.example"}, API, "gateway.example"),
    ],
)
def test_each_service_and_region_keeps_its_own_endpoint(env, path, origin):
    assert str(Google(env).locate(URL(path), {})) == f"https://{origin}{path}"


def test_an_organisations_controls_reach_the_client(provider):
    controls = provider.code_assist["fetchAdminControls"] = {"strictModeDisabled": False}
    with serving(provider.url) as proxy:
        assert (
            post(proxy, "/v1internal:fetchAdminControls", {"project": "shop"}, GEMINI_CLI).json() == controls
        )
    assert not proxy.notices


def test_a_conversation_with_the_same_opening_gets_none_of_anothers_hidden_steps(provider):
    def request(session, *later):
        mark = {"text": f"<hook_context>dost-session={session}</hook_context>"}
        return {"contents": [{"role": "user", "parts": [{"text": "Hello."}, mark]}, *later], "tools": TOOLS}

    later = [{"role": "model", "parts": [{"text": "Done."}]}, {"role": "user", "parts": [{"text": "More."}]}]
    provider.script = in_order("Done.", Call("recall", {"query": "Hello"}))
    with serving(provider.url) as proxy:
        for body in (request("b"), request("a"), request("b", *later), request("a", *later)):
            post(proxy, API + STREAM, body, GEMINI_CLI)
    assert [len(sent.calls) for sent in provider.requests[-2:]] == [0, 1]
