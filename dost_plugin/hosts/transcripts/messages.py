"""A plain list of messages in any of the three wire formats, bare or inside a request body.

Each reply in it stands for one request. A body may add `times`, one for each message, and `errors`, the
ids of the calls that failed.
"""

from collections.abc import Iterator

from dost_plugin.hosts.transcripts.saved import SavedFile
from dost_plugin.reports.replay.transcript import Api, Json, RecordedRequest, Transcript, seconds

_SYSTEM = ("system", "developer")
_TEXT = ("text", "output_text")
_FIELDS = ("model", "system", "instructions", "tools", "max_tokens")


def recognises(file: SavedFile) -> bool:
    return any(map(holds_messages, file.records))


def holds_messages(record: Json) -> bool:
    return "role" in record or isinstance(record.get("messages", record.get("input")), list)


def from_model(item: Json) -> bool:
    kind = str(item.get("type", ""))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def prose(message: Json) -> str:
    """What a reply says, apart from its calls and its thinking."""
    content = message.get("content") if message.get("role") == "assistant" else None
    if not isinstance(content, list):
        return str(content or "")
    blocks = (block for block in content if isinstance(block, dict))
    return "".join(f"{block.get('text')}\n" for block in blocks if block.get("type") in _TEXT)


def written_long(usage: Json) -> int:
    """The tokens that Anthropic's usage says went into the one-hour cache."""
    return int((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0)


def api_of(body: Json) -> Api:
    if "messages" not in body:
        return "responses"
    contents = [message.get("content") for message in body["messages"] if isinstance(message, dict)]
    blocks = [block for content in contents if isinstance(content, list) for block in content]
    kinds = [block.get("type") for block in blocks if isinstance(block, dict)]
    return "messages" if "system" in body or "tool_use" in kinds or "thinking" in kinds else "chat"


def read(file: SavedFile) -> Iterator[Transcript]:
    records = file.records
    if any("role" in record for record in records):
        typed = any("role" not in record and from_model(record) for record in records)
        records = [{"input" if typed else "messages": records}]
    for body in filter(holds_messages, records):
        yield _conversation(body)


def _conversation(body: Json) -> Transcript:
    transcript = Transcript("Message list", str(body.get("title") or ""))
    api = api_of(body)
    key = "input" if api == "responses" else "messages"
    fields = {name: body[name] for name in _FIELDS if body.get(name)}
    times = [0.0] * len(body[key])
    with transcript.tolerant():
        transcript.failed_calls.update(body.get("errors") or ())
        times = _clock(body.get("times") or [], len(body[key]))
    history: list[Json] = []
    for message, time in zip(body[key], times, strict=True):
        if not isinstance(message, dict) or not ("role" in message or (key == "input" and "type" in message)):
            transcript.skipped["malformed record"] += 1
            continue
        if from_model(message) and history and not from_model(history[-1]):
            transcript.requests.append(RecordedRequest({**fields, key: list(history)}, api, time))
        if transcript.requests:
            transcript.requests[-1].reply += prose(message)
        history.append(message)
    instructed = (
        "system" in fields or "instructions" in fields or any(m.get("role") in _SYSTEM for m in history[:1])
    )
    answered = any(m.get("role") == "tool" or "call_id" in m for m in history) or api == "messages"
    transcript.complete = instructed and ("tools" in fields or not answered)
    return transcript


def _clock(stamps: list[str | float | None], count: int) -> list[float]:
    """For each message, the time of the one before it, which is when a reply was asked for."""
    clock = [seconds(next(filter(None, stamps), None), 0)]
    for stamp in (stamps + [None] * count)[: count - 1]:
        clock.append(max(clock[-1], seconds(stamp, clock[-1])))
    return clock[:count]
