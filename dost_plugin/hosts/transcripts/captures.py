"""Captured requests, one `{"path", "headers", "body"}` a line, with an optional `time` and `usage`."""

from collections.abc import Iterator

from dost_plugin.hosts import all_hosts
from dost_plugin.hosts.aider import prompt as aider
from dost_plugin.hosts.transcripts import messages
from dost_plugin.hosts.transcripts.saved import SavedFile
from dost_plugin.providers.usage import read_usage
from dost_plugin.reports.replay.transcript import Api, Json, RecordedRequest, Transcript, seconds
from dost_plugin.transport.sessions import recognise

_ROUTES: dict[str, Api] = {"completions": "chat", "messages": "messages", "responses": "responses"}


def recognises(file: SavedFile) -> bool:
    return any(isinstance(record.get("body"), dict) for record in file.records)


def read(file: SavedFile) -> Iterator[Transcript]:
    transcript = Transcript("Captured requests", complete=True)
    time = 0.0
    for record in file.records:
        with transcript.tolerant():
            time = seconds(record.get("time"), time)
            _add(transcript, record, time)
    transcript.runs_tools = any(r.api == "responses" or r.body.get("tools") for r in transcript.requests)
    yield transcript


def _add(transcript: Transcript, record: Json, time: float) -> None:
    body, path = record["body"], (record.get("path") or "").partition("?")[0]
    usage = read_usage(record.get("usage") or {})
    if path.endswith(("/count_tokens", "/input_tokens")):
        transcript.skipped["token count"] += 1
    elif not messages.holds_messages(body):
        transcript.skipped["request without messages"] += 1
    elif recognise(record.get("headers") or {}, body, path, all_hosts()).kind != "turn":
        transcript.add_side_request(str(body.get("model") or ""), usage)
    else:
        api = _ROUTES.get(path.rpartition("/")[2]) or messages.api_of(body)
        request = RecordedRequest(body, api, time, usage=usage)
        request.written_long = messages.written_long(record.get("usage") or {})
        if prompt := aider.take_apart(body):
            request.body, request.reserved = prompt.conversation, prompt.lifted_tokens()
        transcript.requests.append(request)
