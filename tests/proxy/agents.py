"""Scripted models for the real hosts: generators that yield a reply and are sent the next request."""

import base64
import json
import re
import subprocess
import sys
from datetime import UTC, datetime

from tests.proxy.serving import source
from tests.support.hosts import host_env, program

DOST_RUN = [sys.executable, "-m", "dost_plugin", "run"]
CLAUDE_CODE, CODEX = "@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3"
QUIET_CLAUDE = dict.fromkeys(
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"), "1"
)
FILES = 36
SUMMARY = "Tables 0 to 2 price parcels by weight alone."


def scripted(steps):
    """A provider's script from a generator."""
    next(steps)
    return steps.send


def project(folder):
    folder.mkdir()
    for number in range(FILES):
        (folder / f"rates_{number}.py").write_text(source(number, 150))
    subprocess.run([program("git"), "init", "-q", folder], check=True)
    return folder


def offline_env(home, host, provider, **extra):
    """Whatever else a host would fetch goes to the scripted provider, which refuses it."""
    return host_env(home, host, HTTPS_PROXY=provider.url, NO_PROXY="127.0.0.1", **extra)


def line(number, at=77):
    return source(number, 150).splitlines()[at]


def handle(request):
    return re.findall(r"\[(m\d+)\]", request.results[-1].text)[-1]


def read_and_recall(read, dost, number):
    """Proves that DOST's tools reach the conversation that this request is in."""
    request = yield read(number)
    request = yield dost("recall", {"handle": handle(request)})
    assert line(number, 3) in request.results[-1].text
    return request


def long_review(read, dost):
    """Reads every file, compressing the first three and at the end recalling a line that was folded."""
    yield None
    handles = []
    for number in range(3):
        handles.append(handle((yield read(number))))
    yield dost("compress", {"from": handles[0], "to": handles[-1], "summary": SUMMARY})
    request = yield read(3)
    assert line(1) not in request.text
    assert SUMMARY in request.text
    for number in range(4, FILES):
        request = yield read(number)
    assert len(request.results) < FILES - 10, "nothing was folded"
    assert "Never touch legacy.py" in request.text
    missing = next(number for number in range(4, FILES) if line(number) not in request.text)
    request = yield dost("recall", {"query": f"rate_{missing}_77"})
    assert line(missing) in request.results[-1].text
    yield "The review is finished."


def saved(output):
    """The share of tokens saved, by the last line of `dost run`."""
    return int(re.search(r"tokens: (\d+)(?:\.\d+)?% saved", output.splitlines()[-1])[1])


def chatgpt_login():
    """A made-up token, and the auth.json that holds it."""
    claims = {
        "https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "made-up-account"}
    }
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.made-up"
    tokens = {
        "id_token": token,
        "access_token": token,
        "refresh_token": "made-up",
        "account_id": "made-up-account",
    }
    login = json.dumps(
        {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
    )
    return token, login
