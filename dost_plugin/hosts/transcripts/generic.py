"""Reads the two kinds of transcript that belong to no host: captured requests, and lists of messages."""

import re
from collections.abc import Iterator

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.hosts import all_hosts
from dost_plugin.hosts.aider import prompt as aider
from dost_plugin.hosts.transcripts.saved import (
    SavedFile,
    is_from_model,
    one_hour_writes,
    recorded_usage,
    reply_text,
)
from dost_plugin.providers.formats import Api
from dost_plugin.reports.replay.transcript import RecordedRequest, Transcript, parse_time
from dost_plugin.transport.sessions import recognise

_API_BY_PATH: dict[str, Api] = {"completions": "chat", "messages": "messages", "responses": "responses"}
_TOKEN_COUNT_PATHS = ("/count_tokens", "/input_tokens", ":countTokens")
_GEMINI_MODEL = re.compile(r"/models/([^/:]+):")
_REQUEST_FIELDS = ("model", "system", "instructions", "tools", "max_tokens")
_OTHER_USAGE_FIELDS = ("metrics", "tokens", "token_usage", "usage_metadata", "usage")


def is_capture(file: SavedFile) -> bool:
    return any(isinstance(record.get("body"), dict) for record in file.records)


def read_capture(file: SavedFile) -> Iterator[Transcript]:
    """Read one `{"path", "headers", "body"}` a line, each with an optional `time` and `usage`."""
    transcript = Transcript("Captured requests", complete=True)
    time = 0.0
    for record in file.records:
        with transcript.skipping_malformed():
            time = parse_time(record.get("time"), time)
            _add_captured(transcript, record, time)
    transcript.runs_tools = any(r.api == "responses" or r.body.get("tools") for r in transcript.requests)
    yield transcript


def _add_captured(transcript: Transcript, record: Json, time: float) -> None:
    body = record["body"]
    path = (record.get("path") or "").partition("?")[0]
    counts = record.get("usage") or {}
    if path.endswith(_TOKEN_COUNT_PATHS):
        transcript.skipped["token count"] += 1
        return
    if isinstance(body.get("contents"), list):
        api: Api = "gemini"
        if model := _GEMINI_MODEL.search(path):
            body = {"model": model[1], **body}
    elif _holds_messages(body):
        api = _API_BY_PATH.get(path.rpartition("/")[2]) or _api_of(body)
    else:
        transcript.skipped["request without messages"] += 1
        return
    if recognise(record.get("headers") or {}, body, path, all_hosts()).kind != "turn":
        transcript.add_side_request(str(body.get("model") or ""), recorded_usage(counts))
        return
    request = RecordedRequest(
        body, api, time, usage=recorded_usage(counts), written_long=one_hour_writes(counts)
    )
    if prompt := aider.take_apart(body):
        request.body = prompt.conversation
        request.reserved = prompt.lifted_tokens()
    transcript.requests.append(request)


def is_message_list(file: SavedFile) -> bool:
    return any(map(_holds_messages, file.records))


def read_message_list(file: SavedFile) -> Iterator[Transcript]:
    """Read messages in an OpenAI or Anthropic format, bare or inside a request body.

    Each reply stands for one request, and may carry the provider's `usage`. A body may add a `title`, `times`
    (one for each message) and `errors` (the ids of the calls that failed).
    """
    bodies = file.records
    if any("role" in record for record in bodies):
        has_responses_items = any("role" not in record and is_from_model(record) for record in bodies)
        bodies = [{"input" if has_responses_items else "messages": bodies}]
    for body in filter(_holds_messages, bodies):
        yield _read_conversation(body)


def _holds_messages(record: Json) -> bool:
    return "role" in record or isinstance(record.get("messages", record.get("input")), list)


def _api_of(body: Json) -> Api:
    if "messages" not in body:
        return "responses"
    contents = [message.get("content") for message in body["messages"] if isinstance(message, dict)]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    kinds = [block.get("type") for block in blocks if isinstance(block, dict)]
    return "messages" if "system" in body or "tool_use" in kinds or "thinking" in kinds else "chat"


def _read_conversation(body: Json) -> Transcript:
    transcript = Transcript("Message list", str(body.get("title") or ""))
    api = _api_of(body)
    key = "input" if api == "responses" else "messages"
    fields = {name: body[name] for name in _REQUEST_FIELDS if body.get(name)}
    times = [0.0] * len(body[key])
    with transcript.skipping_malformed():
        transcript.failed_calls.update(body.get("errors") or ())
        times = _request_times(body.get("times") or [], len(body[key]))

    history: list[Json] = []
    for message, time in zip(body[key], times, strict=True):
        if not isinstance(message, dict) or not ("role" in message or (key == "input" and "type" in message)):
            transcript.skipped["malformed record"] += 1
            continue
        if is_from_model(message) and history and not is_from_model(history[-1]):
            transcript.requests.append(RecordedRequest({**fields, key: list(history)}, api, time))
        if transcript.requests and is_from_model(message):
            _add_reply(transcript.requests[-1], message)
        history.append(message)

    has_system_message = any(message.get("role") in ("system", "developer") for message in history[:1])
    has_prompt = has_system_message or "system" in fields or "instructions" in fields
    may_use_tools = api == "messages" or any(m.get("role") == "tool" or "call_id" in m for m in history)
    transcript.complete = has_prompt and ("tools" in fields or not may_use_tools)
    return transcript


def _add_reply(request: RecordedRequest, message: Json) -> None:
    """Take a reply's text and usage. A record of usage that DOST cannot read must not be passed over."""
    request.reply += reply_text(message)
    match message:
        case {"usage": dict(counts)} | {"extra": {"response": {"usage": dict(counts)}}} if (
            usage := recorded_usage(counts)
        ):
            request.usage = usage
            request.written_long = one_hour_writes(counts)
            if isinstance(message.get("model"), str):
                request.body["model"] = message["model"]
        case {"metrics": {"tokens": {"prompt": _}}}:
            raise DostError(
                "it is Cline's history, which DOST cannot price. Cline cuts old messages from its requests"
                " but not from this file, and its usage does not tell cache reads from cache writes"
            )
        case _:
            for name in _OTHER_USAGE_FIELDS:
                if isinstance(message.get(name), dict) and any(message[name].values()):
                    raise DostError(
                        f"its replies record their usage under `{name}`, in a form that DOST cannot read,"
                        " so no saving can be checked against it"
                    )


def _request_times(stamps: list[str | float | None], count: int) -> list[float]:
    """Return for each message the time of the one before it, which is when a reply was asked for."""
    times = [parse_time(next(filter(None, stamps), None), 0)]
    for stamp in (stamps + [None] * count)[: count - 1]:
        times.append(max(times[-1], parse_time(stamp, times[-1])))
    return times[:count]
