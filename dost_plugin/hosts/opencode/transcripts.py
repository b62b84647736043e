"""Reads the output of `opencode export`, and OpenCode's own database, as Chat Completions requests."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.hosts.transcripts.saved import Place, SavedFile, token_count
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.replay.transcript import INTERRUPTED, RecordedRequest, Transcript

FILES = ("opencode*.db",)

_PART_TEXTS = {
    "compaction": "What did we do so far?",
    "subtask": "The following tool was executed by the user",
}
_CLEARED = "[Old tool result content cleared]"


def place() -> Place:
    return Place.at_home(".local/share", "opencode/opencode*.db", variable="XDG_DATA_HOME")


def recognises(file: SavedFile) -> bool:
    return file.is_database or any(map(_is_export, file.records))


def _is_export(record: Json) -> bool:
    return isinstance(record.get("info"), dict) and isinstance(record.get("messages"), list)


def read(file: SavedFile) -> Iterator[Transcript]:
    for export in _exports_in(file.path) if file.is_database else filter(_is_export, file.records):
        session = _Session(str(export["info"].get("title", "")))
        session.transcript.session = str(export["info"].get("id") or "")
        for message in export["messages"]:
            with session.transcript.skipping_malformed():
                session.add(message["info"], message["parts"])
        yield session.transcript


def _exports_in(path: Path) -> Iterator[Json]:
    """Yield every session in the database, which is opened read-only. A subagent has its own session."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            for session, title in database.execute("SELECT id, title FROM session ORDER BY time_created"):
                yield {"info": {"id": session, "title": title}, "messages": _rows(database, session)}
    except (sqlite3.Error, ValueError) as error:
        raise DostError(f"it cannot be read as OpenCode's database: {error}") from error


def _rows(database: sqlite3.Connection, session: str) -> list[Json]:
    parts = defaultdict(list)
    query = "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id"
    for message, data in database.execute(query, [session]):
        parts[message].append(json.loads(data))
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    return [
        {"info": {**json.loads(data), "id": message}, "parts": parts[message]}
        for message, data in database.execute(query, [session])
    ]


@dataclass
class _Message:
    """One message of the request."""

    source: str
    """The id of the OpenCode message that it comes from."""
    message: Json
    cleared_at: float = float("inf")
    """When OpenCode's own pruning blanked this result."""

    def at(self, time: float) -> Json:
        return {**self.message, "content": _CLEARED} if time >= self.cleared_at else self.message


class _Session:
    def __init__(self, title: str) -> None:
        self.transcript = Transcript("OpenCode", title)
        self._history: list[_Message] = []
        self._kept_from: str | None = None

    def add(self, info: Json, parts: list[Json]) -> None:
        source = info.get("id", "")
        if info["role"] == "user":
            if content := [block for part in parts for block in self._user_blocks(part)]:
                self._history.append(_Message(source, {"role": "user", "content": content}))
            return
        if info.get("summary"):
            self.transcript.add_side_request(info.get("modelID", ""), _usage(info))
        elif self._history:
            self._request(info, parts)
        # OpenCode leaves a failed reply out of later requests, but keeps what an aborted one had said.
        if info.get("error") and info["error"].get("name") != "MessageAbortedError":
            return
        reply = self._reply(source, parts)
        if info.get("summary") and not info.get("error"):
            self._compact(info["parentID"], reply)
        else:
            self._history += reply

    def _request(self, info: Json, parts: list[Json]) -> None:
        time = float(info["time"]["created"]) / 1000
        body = {"model": info.get("modelID", ""), "messages": [sent.at(time) for sent in self._history]}
        reply = "\n".join(part["text"] for part in parts if part["type"] == "text")
        self.transcript.requests.append(RecordedRequest(body, "chat", time, usage=_usage(info), reply=reply))

    def _compact(self, question: str, summary: list[_Message]) -> None:
        """Replace the history with the summary, followed by the latest turns, which OpenCode keeps."""
        sources = [sent.source for sent in self._history]
        asked = sources.index(question)
        kept = sources.index(self._kept_from) if self._kept_from in sources else asked
        self._history = [self._history[asked], *summary, *self._history[kept:asked]]

    def _user_blocks(self, part: Json) -> Iterator[Json]:
        if part["type"] == "compaction":
            self._kept_from = part.get("tail_start_id")
        if part["type"] in _PART_TEXTS:
            yield {"type": "text", "text": _PART_TEXTS[part["type"]]}
        elif part["type"] == "text" and part["text"] and not part.get("ignored"):
            yield {"type": "text", "text": part["text"]}
        elif part["type"] == "file" and part["mime"].startswith("image/"):
            yield {"type": "image_url", "image_url": {"url": part["url"]}}
        elif part["type"] == "file" and part["url"].startswith("data:application/pdf"):
            yield {"type": "file", "file": {"filename": part.get("filename", ""), "file_data": part["url"]}}
        else:
            self.transcript.skipped[f"{part['type']} part"] += 1

    def _reply(self, source: str, parts: list[Json]) -> list[_Message]:
        texts = []
        calls = []
        results = []
        media = []
        for part in parts:
            if part["type"] == "text":
                texts.append(part["text"])
            elif part["type"] == "tool":
                function = {"name": part["tool"], "arguments": _compact_json(part["state"].get("input", {}))}
                calls.append({"id": part["callID"], "type": "function", "function": function})
                results.append(self._result(source, part["callID"], part["state"]))
                media += [
                    b for file in part["state"].get("attachments") or () for b in self._user_blocks(file)
                ]
            elif part["type"] not in ("step-start", "step-finish"):
                self.transcript.skipped[f"{part['type']} part"] += 1
        if not any(texts) and not calls:
            return []
        reply = {"role": "assistant", "content": "\n".join(texts)} | ({"tool_calls": calls} if calls else {})
        attached = [_Message(source, {"role": "user", "content": media})] if media else []
        return [_Message(source, reply), *results, *attached]

    def _result(self, source: str, call: str, state: Json) -> _Message:
        if state["status"] != "completed" or (state.get("metadata") or {}).get("exit"):
            self.transcript.failed_calls.add(call)
        text = state.get("output", state.get("error", INTERRUPTED))
        cleared = (state.get("time") or {}).get("compacted") or float("inf")
        return _Message(source, {"role": "tool", "tool_call_id": call, "content": text}, cleared / 1000)


def _usage(info: Json) -> Usage | None:
    """OpenCode's `input` leaves out the cache. Some versions' `output` leaves out the reasoning."""
    tokens = info.get("tokens") or {}
    read, written = (token_count((tokens.get("cache") or {}).get(name)) for name in ("read", "write"))
    sent = token_count(tokens.get("input")) + read + written
    output = token_count(tokens.get("output"))
    if token_count(tokens.get("total")) > sent + output:
        output += token_count(tokens.get("reasoning"))
    return Usage(sent, read, written, output) if sent else None


def _compact_json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
