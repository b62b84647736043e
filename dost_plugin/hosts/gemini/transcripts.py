"""Reads Gemini CLI's `tmp/PROJECT/chats/session-*.jsonl` as `generateContent` requests.

The file is a log. A message is written again whenever it gains something, and other records change, remove
or reorder earlier messages. A request is the list of messages as it stood when a reply first appeared.
Earlier versions wrote one JSON document with all the messages. Neither has the system prompt or the tools.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.hosts.gemini.config import home
from dost_plugin.hosts.transcripts.saved import Place, SavedFile, token_count
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.replay.transcript import INTERRUPTED, RecordedRequest, Transcript, parse_time


def place() -> Place:
    return Place(home() / "tmp", "*/chats", "GEMINI_CLI_HOME")


def recognises(file: SavedFile) -> bool:
    return any("sessionId" in record and "projectHash" in record for record in file.records[:1])


def subagent_files(path: Path) -> list[Path]:
    """Subagents' logs are in a folder named after the session's id, whose start ends the session's name."""
    if not path.name.startswith("session-"):
        return []
    short_id = path.name.partition(".")[0].rpartition("-")[2]
    folders = (folder for folder in path.parent.iterdir() if short_id and folder.name.startswith(short_id))
    return sorted(file for folder in folders for file in folder.glob("*.jsonl"))


def read(file: SavedFile) -> Iterator[Transcript]:
    transcript = Transcript("gemini", session=str(file.records[0].get("sessionId") or ""))
    _Log(transcript).read(file.records)
    for path in subagent_files(file.path):
        try:
            _Log(transcript, agent=path.stem).read(SavedFile(path).records)
        except DostError:
            transcript.skipped["unreadable log of a subagent"] += 1
    transcript.requests.sort(key=lambda request: request.time)
    yield transcript


class _Log:
    def __init__(self, transcript: Transcript, agent: str = "") -> None:
        self._transcript = transcript
        self._agent = agent
        self._messages: dict[str, Json] = {}
        """The conversation as it stands, by each message's id."""
        self._requests: dict[str, RecordedRequest] = {}
        """By the id of the reply."""
        self._time = 0.0

    def read(self, records: list[Json]) -> None:
        for record in records:
            with self._transcript.skipping_malformed():
                self._apply(record)

    def _apply(self, record: Json) -> None:
        if "$rewindTo" in record:
            ids = list(self._messages)
            kept = ids[: ids.index(record["$rewindTo"])] if record["$rewindTo"] in ids else []
            self._messages = {name: self._messages[name] for name in kept}
        elif "$patch" in record:
            self._patch(record["$patch"])
        elif "id" in record:
            self._add(record)
        else:
            fields = record.get("$set", record)
            if fields.get("summary") and not self._agent:
                self._transcript.title = str(fields["summary"])
            if "messages" in fields:
                self._messages = {}
                for message in fields["messages"]:
                    with self._transcript.skipping_malformed():
                        self._add(message)

    def _patch(self, patch: Json) -> None:
        for update in (patch, *patch.get("updates", ())):
            if message := self._messages.get(update.get("id", "")):
                results = {call["id"]: call for call in update.get("toolCalls") or ()}
                calls = [call | results.get(call["id"], {}) for call in message.get("toolCalls") or ()]
                content = update.get("content", message.get("content"))
                self._messages[update["id"]] = {**message, "content": content, "toolCalls": calls}
        for name in patch.get("removeIds", ()):
            self._messages.pop(name, None)
        for name in patch.get("orderIds", ()):
            if name in self._messages:
                self._messages[name] = self._messages.pop(name)

    def _add(self, message: Json) -> None:
        name = message["id"]
        _contents([message])  # A malformed message raises here, and not in every later request.
        # Gemini CLI writes some replies itself, as after an interruption. Those name no model.
        if message["type"] == "gemini" and message.get("model"):
            self._time = parse_time(message.get("timestamp"), self._time)
            if name not in self._requests and (contents := _contents(list(self._messages.values()))):
                body = {"model": message["model"], "contents": contents}
                self._requests[name] = RecordedRequest(body, "gemini", self._time, self._agent)
                self._transcript.requests.append(self._requests[name])
            if request := self._requests.get(name):
                request.usage = _usage(message.get("tokens") or {}) or request.usage
                request.reply = "".join(part.get("text", "") for part in _parts(message.get("content")))
        self._messages[name] = message


def _contents(messages: list[Json]) -> list[Json]:
    """Return the history as it is sent. Results are recorded with their calls, as user messages, or both."""
    recorded_results = {}
    for message in messages:
        for part in _parts(message.get("content")):
            if "functionResponse" in part:
                recorded_results[part["functionResponse"].get("id")] = part

    contents: list[Json] = []
    for message in messages:
        parts = _parts(message.get("content"))
        if message["type"] == "user":
            parts = [part for part in parts if "functionResponse" not in part]
            if parts and not parts[0].get("text", "").startswith(("/", "?")):  # Those are its own commands.
                _append(contents, "user", parts)
        elif message["type"] == "gemini":
            calls = message.get("toolCalls") or [p["functionCall"] for p in parts if "functionCall" in p]
            parts = [part for part in parts if "functionCall" not in part]
            for call in calls:
                parts.append({"functionCall": {field: call.get(field) for field in ("id", "name", "args")}})
            _append(contents, "model", parts)
            _append(
                contents, "user", [recorded_results.get(call.get("id")) or _result(call) for call in calls]
            )
    return contents


def _append(contents: list[Json], role: str, parts: list[Json]) -> None:
    if not parts:
        return
    is_more_text = (
        contents and contents[-1]["role"] == role and "functionResponse" not in contents[-1]["parts"][0]
    )
    if is_more_text:
        contents[-1]["parts"] += parts
    else:
        contents.append({"role": role, "parts": list(parts)})


def _parts(content: Any) -> list[Json]:
    """Content is a string, a part, or a list of either. Thoughts are not sent back."""
    items = content if isinstance(content, list) else [content]
    parts = [{"text": item} if isinstance(item, str) else item for item in items if item]
    return [part for part in parts if not part.get("thought") and part.get("text") != ""]


def _result(call: Json) -> Json:
    parts = _parts(call.get("result"))
    if found := next((part for part in parts if "functionResponse" in part), None):
        return found
    text = "".join(part.get("text", "") for part in parts)
    response = {"output": text} if text else {"error": INTERRUPTED}
    return {"functionResponse": {"id": call.get("id"), "name": call["name"], "response": response}}


def _usage(tokens: Json) -> Usage | None:
    counts = {name: token_count(tokens.get(name)) for name in ("input", "cached", "output", "thoughts")}
    if not counts["input"]:
        return None
    return Usage(counts["input"], counts["cached"], 0, counts["output"] + counts["thoughts"])
