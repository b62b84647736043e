"""Bedrock and Vertex, with made-up credentials and servers on loopback."""

import base64
import json
from functools import partial

import httpx
import pytest
from aiohttp import web
from botocore.eventstream import EventStreamBuffer
from yarl import URL

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.claude import config, route
from dost_plugin.transport.proxy.clouds import Bedrock
from dost_plugin.transport.proxy.replies import AwsFrames, Reply
from tests.proxy.agents import CLAUDE_CODE, DOST_RUN, QUIET_CLAUDE, handle, line, offline_env, scripted
from tests.proxy.serving import history, serving
from tests.support.clouds import BEARER, FRAMES, NO_METADATA, SECRETS, Cloud, chunk, frame
from tests.support.hosts import npm_host, run_host
from tests.support.provider import Call

KEYS = {"AWS_ACCESS_KEY_ID": "AKIAMADEUP", "AWS_SECRET_ACCESS_KEY": SECRETS["AKIAMADEUP"]}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1"}
MODEL = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
INVOKE = f"/model/{MODEL}/invoke-with-response-stream"
PREDICT = "/projects/p/locations/{}/publishers/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict"
SMALL = {"model": {"window": 16_000}}
START = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 9}}}


@pytest.fixture(autouse=True)
def no_metadata(monkeypatch):
    for name, value in NO_METADATA.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def cloud(provider):
    with Cloud(provider) as cloud:
        yield cloud
    assert not cloud.refused


def signed(key="AKIAMADEUP", region="eu-west-1"):
    scope = f"{key}/20260101/{region}/bedrock/aws4_request"
    return {
        "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=00",
        "X-Amz-Content-SHA256": "00",
        "X-Amz-Security-Token": "the host's",
        "x-dost-session": "s",
    }


def body(steps=20):
    return {k: v for k, v in history("messages", steps).items() if k != "model"} | {"anthropic_version": "1"}


def bedrock(env):
    return partial(Bedrock, NO_METADATA | env)


@pytest.mark.parametrize("model", [MODEL, "arn:aws:bedrock:eu-west-1:1:inference-profile%2F" + MODEL])
def test_a_pruned_request_is_signed_again_and_its_frames_are_read(cloud, provider, model):
    with serving(cloud.url, SMALL, kind=bedrock(KEYS)) as proxy:
        url = f"{proxy.url}/model/{model}/invoke-with-response-stream"
        reply = httpx.post(url, json=body(), headers=signed(), timeout=60)
        assert httpx.get(f"{proxy.url}/inference-profiles?type=X", headers=signed()).status_code == 200
    frames = EventStreamBuffer()
    frames.add_data(reply.content)  # AWS's reader checks each checksum
    assert b"message_stop" in base64.b64decode(json.loads(list(frames)[-1].payload)["bytes"])
    assert cloud.callers == {"AKIAMADEUP"}
    [request] = provider.requests
    assert len(request.results) < 20
    record = proxy.dost.journal("s").record()
    assert record.model.endswith(MODEL)
    assert record.usage.input == request.tokens


def test_the_hosts_profile_signs_and_never_this_processs_keys(cloud, tmp_path, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    file = tmp_path / "credentials"
    env = {"AWS_SHARED_CREDENTIALS_FILE": str(file)}
    with serving(cloud.url, kind=bedrock(env)) as proxy:
        send = partial(
            httpx.post, proxy.url + INVOKE, json=body(1), headers=signed("AKIAPROFILE"), timeout=60
        )
        refused = send()
        assert (refused.status_code, cloud.callers) == (400, set())
        assert "Unable to locate credentials" in refused.json()["message"]
        file.write_text(
            f"[default]\naws_access_key_id=AKIAPROFILE\naws_secret_access_key={SECRETS['AKIAPROFILE']}\n"
        )
        assert (send().status_code, cloud.callers) == (200, {"AKIAPROFILE"})


def test_a_proxy_that_signs_serves_only_those_who_were_given_its_url(cloud):
    with serving(cloud.url, kind=bedrock(KEYS)) as proxy:
        for prefix in ("", "/guess"):
            url = f"{URL(proxy.url).origin()}{prefix}{INVOKE}"
            assert httpx.post(url, json=body(1), headers=signed()).status_code == 403
    assert not cloud.callers


def test_counts_get_the_view_on_both_clouds(cloud, provider):
    boxed = {"input": {"invokeModel": {"body": base64.b64encode(json.dumps(body()).encode()).decode()}}}
    counts = {
        f"/model/{MODEL}/count-tokens": boxed,
        "/publishers/anthropic/models/count-tokens:rawPredict": body() | {"model": MODEL},
    }
    headers = {"Authorization": BEARER, "x-dost-session": "s"}
    with serving(cloud.url, SMALL) as proxy:
        httpx.post(proxy.url + INVOKE, json=body(), headers=headers, timeout=60)
        for path, sent in counts.items():
            httpx.post(proxy.url + path, json=sent, headers=headers, timeout=60)
    assert [count.text for count in provider.counted] == [provider.requests[0].text] * 2


def test_a_refusal_in_a_frame_is_tightened_and_other_makers_models_pass_untouched():
    seen = []

    async def refuse_once(request):
        seen.append(await request.read())
        refusal = frame(
            {"message": "Input is too long for requested model."}, "exception", "validationException"
        )
        return web.Response(body=refusal if len(seen) == 1 else chunk(START), content_type=FRAMES)

    other = json.dumps({"messages": body()["messages"]}).encode()
    with serving(refuse_once) as proxy:
        assert httpx.post(proxy.url + INVOKE, json=body(), timeout=60).content == chunk(START)
        httpx.post(f"{proxy.url}/model/amazon.nova-pro-v1:0/invoke", content=other)
    assert len(seen[1]) < len(seen[0])
    assert seen[2] == other


@pytest.mark.parametrize("size", [1, 13, 10_000])
def test_each_frame_passes_whole_wherever_the_chunks_end(size):
    call = {"content_block": {"type": "tool_use", "id": "a", "name": "mcp__dost__recall"}}
    frames = [chunk(START), chunk(call), frame({"bytes": 7}), chunk({"usage": {"output_tokens": 3}})]
    data, reply = b"".join(frames), Reply(AwsFrames())
    passed = list(filter(None, (reply.feed(data[at : at + size]) for at in range(0, len(data), size))))
    assert passed == ([data] if size > len(data) else frames)
    assert reply.usage == {"input_tokens": 9, "output_tokens": 3}
    assert reply.mcp_calls == [("a", "mcp__dost__recall")]


def test_bytes_that_are_no_frame_are_not_held():
    assert Reply(AwsFrames()).feed(bytes(20)) == bytes(20)


@pytest.mark.parametrize(
    ("env", "path", "headers", "start"),
    [
        (BEDROCK, INVOKE, {}, "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        (BEDROCK, INVOKE, signed(region="us-west-2"), "https://bedrock-runtime.us-west-2.amazonaws.com"),
        (BEDROCK, INVOKE, signed(region="a.example#"), "https://bedrock-runtime.eu-west-1.amazonaws.com"),
        (BEDROCK, "/inference-profiles", {}, "https://bedrock.eu-west-1.amazonaws.com"),
        (
            BEDROCK | {"ANTHROPIC_BEDROCK_BASE_URL": "https://a.example/b"},
            INVOKE,
            signed(),
            "https://a.example/b",
        ),
        (VERTEX, PREDICT.format("us-east5"), {}, "https://us-east5-aiplatform.googleapis.com/v1"),
        (VERTEX, PREDICT.format("eu"), {}, "https://aiplatform.eu.rep.googleapis.com/v1"),
        (VERTEX, PREDICT.format("global"), {}, "https://aiplatform.googleapis.com/v1"),
        (VERTEX, PREDICT.format("a.example"), {}, "https://aiplatform.googleapis.com/v1"),
    ],
)
def test_the_address_follows_the_requests_region(env, path, headers, start):
    _, url, cloud = config.endpoint(env)
    assert str(route.upstream(url, cloud, env).locate(URL(path), headers)) == start + path


def test_no_region_is_guessed():
    with pytest.raises(DostError, match="AWS_REGION"):
        route.upstream("", "bedrock", {})


LOGINS = {
    "AKIAMADEUP": BEDROCK | KEYS | {"AWS_SESSION_TOKEN": "made-up"},
    "bearer": BEDROCK | {"AWS_BEARER_TOKEN_BEDROCK": BEARER.split()[1]},
    "vertex": VERTEX
    | {
        "CLOUD_ML_REGION": "europe-west1",
        "ANTHROPIC_VERTEX_PROJECT_ID": "made-up",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
        "ANTHROPIC_CUSTOM_HEADERS": f"Authorization: {BEARER}",
    },
}


@pytest.mark.host
@pytest.mark.parametrize("login", LOGINS)
def test_claude_code_compresses_and_recalls(login, cloud, provider, folder, scratch_home):
    wiring = LOGINS[login] | {config.endpoint(LOGINS[login]).variable: cloud.url} | NO_METADATA | QUIET_CLAUDE
    env = offline_env(scratch_home, npm_host(CLAUDE_CODE), provider, **wiring)

    def model():
        yield None
        handles = []
        for number in range(3):
            handles.append(handle((yield Call("Read", {"file_path": str(folder / f"rates_{number}.py")}))))
        span = {"from": handles[0], "to": handles[-1], "summary": "By weight."}
        request = yield Call("mcp__dost__compress", span)
        assert line(1) not in request.text
        request = yield Call("mcp__dost__recall", {"query": "rate_1_77"})
        assert line(1) in request.results[-1].text
        yield "The review is finished."

    provider.script = scripted(model())
    done = run_host([*DOST_RUN, "claude", "-p", "Review the rate tables."], env, folder)
    assert done.stdout.strip() == "The review is finished."
    assert "6 requests" in done.stderr
    assert cloud.callers == {"bearer" if login == "vertex" else login}
