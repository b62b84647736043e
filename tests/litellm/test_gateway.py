"""Two real LiteLLM proxy workers on one Redis, in front of a scripted model."""

import json
import re
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

import pytest
import yaml

from dost_plugin import Dost
from dost_plugin.settings.paths import HOOKS
from tests.support.hosts import host_env
from tests.support.provider import Cache, Provider, Rules
from tests.support.redis_server import RedisServer, free_port, wait_for_port

pytestmark = [pytest.mark.host, pytest.mark.xdist_group("gateway")]

STEPS, WINDOW = 24, 16_000
PATHS = {"chat": "chat/completions", "messages": "messages", "responses": "responses"}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
# LiteLLM's own keys need a database. This lets any key in, as a caller of its own.
AUTH = """
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    return UserAPIKeyAuth(api_key=api_key)
"""


def text_of(reply, is_streamed):
    """The text of a reply in any format. That of a stream is joined from its deltas."""
    if not is_streamed:
        return re.search(r'"(?:content|text)": ?"([^"]*)"', reply)[1]
    events = [json.loads(line[5:]) for line in reply.splitlines() if line.startswith("data: {")]
    deltas = [(event.get("choices") or [event])[0].get("delta") or "" for event in events]
    return "".join(d if isinstance(d, str) else d.get("content") or d.get("text") or "" for d in deltas)


@dataclass
class Team:
    provider: Provider
    redis: RedisServer
    ports: list[int]
    logs: list

    def post(self, api, body, key, worker=0, session="s"):
        headers = {"Authorization": f"Bearer sk-{key}", "Content-Type": "application/json"}
        headers |= {"x-litellm-session-id": session} if session else {}
        url = f"http://127.0.0.1:{self.ports[worker]}/v1/{PATHS[api]}"
        with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
            assert text_of(reply.read().decode(), body.get("stream")) == "Done."
        return self.provider.requests[-1]

    def records(self):
        dost = Dost({"store": self.redis.url})
        found = {session: dost.journal(session).records() for session in dost.store().sessions()}
        return {session: records for session, records in found.items() if records}

    def wait_for_usage(self):
        self.wait_for(lambda: all(record.usage for records in self.records().values() for record in records))

    def wait_for(self, logged):
        """LiteLLM logs a reply after sending it."""
        deadline = time.monotonic() + 20
        while not logged():
            assert time.monotonic() < deadline, "the callback never heard of the reply"
            time.sleep(0.02)

    def run(self, api, key, model="gpt", workers=1, **options):
        """A long task, from a cold cache. Returns what the model was sent."""
        self.provider.cache = Cache()
        sent = []
        for step in range(STEPS + 1):
            sent.append(self.post(api, request(api, model, step, **options), key, step % workers))
            self.wait_for_usage()
        return sent


def source(step, name="part"):
    return "\n".join(f"{name}{step}_limit_{n} = {n * 7919 % 1000}" for n in range(160))


def request(api, model, steps, name="part", **options):
    history = [{"role": "user", "content": "Find the limits. Never touch setup.py."}]
    for step in range(steps):
        call, arguments, text = f"call_{step}", {"path": f"part{step}.py"}, source(step, name)
        function = {"name": "read", "arguments": json.dumps(arguments)}
        history += {
            "chat": [
                {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": call, "content": text},
            ],
            "messages": [
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": call, "name": "read", "input": arguments}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]},
            ],
            "responses": [
                {"type": "function_call", "call_id": call, **function},
                {"type": "function_call_output", "call_id": call, "output": text},
            ],
        }[api]
    tool = {"name": "read", "parameters": SCHEMA}
    body = {
        "chat": {"messages": history, "tools": [{"type": "function", "function": tool}]},
        "messages": {
            "messages": history,
            "tools": [{"name": "read", "input_schema": SCHEMA}],
            "max_tokens": 999,
        },
        "responses": {"input": history, "tools": [{"type": "function", **tool}], "store": False},
    }[api]
    return {"model": model, **body, **options}


@pytest.fixture(scope="module")
def running(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    with ExitStack() as stack:
        provider = stack.enter_context(Provider(rules=Rules(window=WINDOW)))
        team = Team(provider, stack.enter_context(RedisServer(folder)), [free_port(), free_port()], [])
        config = yaml.safe_load((HOOKS / "litellm" / "config.yaml").read_text())
        config["litellm_settings"]["callbacks"].append("prometheus")
        config["general_settings"] = {"custom_auth": "auth.check", "master_key": "sk-made-up-master"}
        config["model_list"] = [
            {
                "model_name": alias,
                "litellm_params": {"model": model, "api_base": provider.url + path, "api_key": "sk-made-up"},
                "model_info": {"max_input_tokens": WINDOW},
            }
            for alias, model, path in [
                ("gpt", "openai/gpt-4o", "/v1"),
                ("claude", "anthropic/claude-sonnet-4-6", ""),
                # A worker remembers the window that a refusal states, so each refusal has a server to itself.
                ("small-chat", "openai/gpt-4o", "/first/v1"),
                ("small-messages", "anthropic/claude-sonnet-4-6", "/second"),
                ("small-responses", "openai/gpt-4o", "/third/v1"),
            ]
        ]
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "auth.py").write_text(AUTH)
        (folder / ".dost.yaml").write_text(f"store: {team.redis.url}\n")
        workers = []
        for port in team.ports:
            env = host_env(folder / str(port), installed)  # a home each, as on two machines
            subprocess.run(
                [installed / "dost", "trust"], env=env, cwd=folder, check=True, capture_output=True
            )
            team.logs.append(folder / f"{port}.log")
            log = stack.enter_context(team.logs[-1].open("w"))
            command = [installed / "litellm", "-c", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
            workers.append(
                stack.enter_context(subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log))
            )
            stack.callback(workers[-1].kill)
        for port, worker in zip(team.ports, workers, strict=True):
            wait_for_port(port, worker)
        yield team


@pytest.fixture
def team(running):
    store = Dost({"store": running.redis.url}).store()
    for session in store.sessions():
        store.forget(session)
    running.provider.rejected.clear()
    yield running
    assert running.provider.rejected == []


@pytest.mark.parametrize(
    ("api", "model", "stream"),
    [
        ("chat", "claude", True),
        ("messages", "claude", True),
        ("responses", "gpt", True),
        ("messages", "gpt", False),
        ("responses", "claude", False),
    ],
)
def test_a_task_past_the_window_is_folded_and_its_usage_counted(team, api, model, stream):
    sent = team.run(api, "ann", model, stream=stream)
    assert len(json.dumps(request(api, model, STEPS))) / 4 > 1.3 * WINDOW
    assert "Never touch setup.py." in sent[-1].text
    assert source(STEPS - 1) in sent[-1].text
    assert sent[-1].tools == ["read"]
    assert "recall" not in sent[-1].text
    (records,) = team.records().values()
    assert [record.usage.input for record in records] == [each.tokens for each in sent]
    assert {record.model for record in records} <= {"openai/gpt-4o", "anthropic/claude-sonnet-4-6"}


def test_two_workers_taking_turns_send_the_same_views_as_one(team):
    alone = team.run("chat", "ann")
    in_turns = team.run("chat", "bob", workers=2)
    assert [each.body for each in in_turns] == [each.body for each in alone]
    assert any(later.tokens < earlier.tokens for earlier, later in pairwise(alone))


def test_a_session_id_is_private_to_its_key(team):
    team.post("chat", request("chat", "gpt", STEPS, name="secret"), "ann", session="shared")
    seen = team.post("chat", request("chat", "gpt", STEPS), "bob", session="shared")
    assert "secret" not in seen.text
    team.wait_for_usage()
    dost = Dost({"store": team.redis.url})
    held = [json.dumps(dost.store().table(session, "steps")) for session in team.records()]
    assert sorted("secret" in steps for steps in held) == [False, True]
    assert not any("sk-ann" in session or "sk-bob" in session for session in team.records())


def test_a_client_that_names_no_session_is_known_by_its_history(team):
    for steps in (1, 2):
        team.post("chat", request("chat", "gpt", steps), "ann", session=None)
    team.wait_for_usage()
    assert [len(records) for records in team.records().values()] == [2]


def test_conversations_with_no_session_and_the_same_opening_are_stored_apart(team):
    team.post("chat", request("chat", "gpt", STEPS, name="secret"), "ann", session=None)
    seen = team.post("chat", request("chat", "gpt", STEPS), "ann", session=None)
    assert "secret" not in seen.text
    team.wait_for_usage()
    assert [len(records) for records in team.records().values()] == [1, 1]


def test_a_view_made_by_the_callers_own_dost_passes_unchanged(team):
    view = Dost({}).before_request(request("chat", "gpt", STEPS), window=WINDOW)
    assert team.post("chat", view, "ann").body["messages"] == view["messages"]
    assert team.records() == {}


def test_the_files_in_an_aider_chat_outlast_a_fold(team):
    def exchange(said, answer):
        return [{"role": "user", "content": said}, {"role": "assistant", "content": answer}]

    files = f"I have *added these files to the chat* so you can edit them.\n{source(0, 'edited')}"
    messages = [{"role": "system", "content": "Edit code."}]
    for turn in range(STEPS):
        messages += exchange(f"Change {turn}.", source(turn))
    messages += exchange(files, "Ok.")
    for turn in range(12):
        messages += exchange(f"Try again, {turn}.", source(turn, "again"))
    seen = team.post("chat", {"model": "gpt", "messages": messages[:-1]}, "ann")
    assert files in seen.text
    assert source(0, "again") not in seen.text


@pytest.mark.parametrize("api", PATHS)
def test_after_a_refusal_for_length_the_clients_next_try_fits(team, monkeypatch, api):
    body = request(api, f"small-{api}", 5)
    size = team.post(api, body, "ann").tokens
    team.wait_for_usage()
    monkeypatch.setattr(team.provider, "rules", Rules(window=size - 100))
    with pytest.raises(urllib.error.HTTPError, match="400"):
        team.post(api, body, "bob")
    team.wait_for(lambda: len({records[0].figures.tokens for records in team.records().values()}) == 2)
    team.provider.rejected.clear()
    assert team.post(api, body, "bob").tokens < size


def test_litellms_metrics_page_has_dosts_figures_and_no_content(team):
    def page():
        asked = urllib.request.Request(
            f"http://127.0.0.1:{team.ports[0]}/metrics/", headers={"Authorization": "Bearer sk-ann"}
        )
        with urllib.request.urlopen(asked) as reply:
            return "\n".join(line for line in reply.read().decode().splitlines() if line.startswith("dost_"))

    team.post("chat", request("chat", "gpt", 2, "planted"), "planted", session="planted")
    team.wait_for(lambda: 'dost_reported_tokens_total{host="litellm"' in page())
    assert 'dost_requests_total{host="litellm",mode="on",model="gpt-4o"}' in page()
    assert "planted" not in page()
    assert [record.host for records in team.records().values() for record in records] == ["litellm"]


def test_requests_go_through_while_redis_is_down(team):
    team.post("chat", request("chat", "gpt", STEPS - 2), "ann")
    team.wait_for_usage()
    team.redis.stop()
    try:
        for worker in (0, 1, 0):  # worker 1 has never seen the session
            assert (
                source(STEPS - 2) in team.post("chat", request("chat", "gpt", STEPS - 1), "ann", worker).text
            )
    finally:
        team.redis.start()
    assert [log.read_text().count("cannot be reached") for log in team.logs] == [1, 1]
    team.post("chat", request("chat", "gpt", STEPS), "ann")
    assert len(team.records()) == 1
