"""Reads pi's `sessions/<project>/<time>_<id>.jsonl`, as Chat Completions requests.

Entries form a tree through `parentId`. A request is the path to its reply, from the latest compaction on.
The system prompt and the tools are on record too, as a series of changes.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dost_plugin.core.conversation import Json
from dost_plugin.hosts.transcripts.saved import Place, SavedFile, token_count
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.replay.transcript import INTERRUPTED, RecordedRequest, Transcript, parse_time

# The words with which pi hands a summary to the model. DOST's readers know it by them.
_SUMMARIES = {
    "compaction": "The conversation history before this point was compacted into the following summary:",
    "branch_summary": "The following is a summary of a branch that this conversation came back from:",
}


def place() -> Place:
    return Place.at_home(".pi/agent", "sessions", variable="PI_CODING_AGENT_DIR")


def recognises(file: SavedFile) -> bool:
    return any(record.get("type") == "session" and "cwd" in record for record in file.records[:1])


def read(file: SavedFile) -> Iterator[Transcript]:
    header, *entries = file.records
    tree = _Tree()
    tree.transcript.session = str(header.get("id") or "")
    with tree.transcript.skipping_malformed():
        tree.forked_at = parse_time(header["timestamp"], 0) if header.get("parentSession") else 0
    for entry in entries:
        with tree.transcript.skipping_malformed():
            tree.add(entry)
    yield tree.transcript


@dataclass(frozen=True)
class _Context:
    """What the model would get after some entry."""

    sections: Json = field(default_factory=dict)
    tools: Json = field(default_factory=dict)
    messages: tuple[tuple[str, Json | None], ...] = ()
    """By the id of its entry. An entry with no message is there too, since a compaction may name it."""

    def with_system(self, system: Json) -> "_Context":
        """Apply a system entry, which changes the prompt and the tools."""
        said = {f"#{len(self.sections)}": _text(system.get("content") or "")}
        removed = {tool["name"] for tool in system.get("toolsRemoved") or ()}
        tools = {name: tool for name, tool in self.tools.items() if name not in removed}
        for tool in system.get("toolsAdded") or ():
            tools[tool["name"]] = {key: tool.get(key) for key in ("name", "description", "parameters")}
        return replace(self, sections=self.sections | said | (system.get("sections") or {}), tools=tools)

    def body(self, model: str) -> Json:
        system = "\n\n".join(filter(None, self.sections.values()))
        messages = [{"role": "system", "content": system}] if system else []
        history = [message for _, message in self.messages if message]
        results = {message["tool_call_id"]: message for message in history if message["role"] == "tool"}
        for message in (message for message in history if message["role"] != "tool"):
            messages.append(message)
            for call in message.get("tool_calls", ()):
                unanswered = {"role": "tool", "tool_call_id": call["id"], "content": INTERRUPTED}
                messages.append(results.get(call["id"], unanswered))
        tools = [{"type": "function", "function": tool} for tool in self.tools.values()]
        return {"model": model, "messages": messages, **({"tools": tools} if tools else {})}


class _Tree:
    def __init__(self) -> None:
        self.transcript = Transcript("pi")
        self.forked_at = 0.0
        """Entries from before this time were copied from another session, which paid for them."""
        self._after: dict[str | None, _Context] = {None: _Context()}
        self._latest = _Context()
        self._time = 0.0

    def add(self, entry: Json) -> None:
        # Where the parent's line is lost, or entries have no ids yet, the latest is the best guess.
        context = self._after.get(entry.get("parentId", ""), self._latest)
        name = entry.get("id", f"#{len(self._after)}")
        kind = entry["type"]
        self._after[name] = self._latest = context  # a malformed entry does not cut off its children
        self._time = parse_time(entry.get("timestamp"), self._time)
        message = None
        if kind == "message" and entry["message"]["role"] == "system":
            context = context.with_system(entry["message"])
        elif kind == "message":
            message = self._message(entry["message"], context)
        elif kind == "custom_message":
            message = {"role": "user", "content": _blocks(entry["content"])}
        elif kind == "context_edit":
            context = replace(context, messages=tuple(_edited(each, entry) for each in context.messages))
        elif kind == "session_info":
            self.transcript.title = str(entry.get("name") or "")
        elif kind in _SUMMARIES:
            text = f"{_SUMMARIES[kind]}\n\n<summary>\n{entry['summary']}\n</summary>"
            message = {"role": "user", "content": text}
        if kind == "compaction":
            names = [each for each, _ in context.messages]
            first = entry.get("firstKeptEntryId")
            kept = context.messages[names.index(first) :] if first in names else ()
            context = replace(context, messages=(("", message), *kept))
            message = None
        asked_a_model = kind == "usage" or (kind in _SUMMARIES and not entry.get("fromHook"))
        if asked_a_model and self._time >= self.forked_at:
            earlier = (request.body["model"] for request in reversed(self.transcript.requests))
            self.transcript.add_side_request(entry.get("model") or next(earlier, ""), _usage(entry))
        self._after[name] = self._latest = replace(context, messages=(*context.messages, (name, message)))

    def _message(self, message: Json, context: _Context) -> Json | None:
        role = message["role"]
        if role == "assistant":
            return self._reply(message, context)
        if role == "toolResult":
            if message.get("isError"):
                self.transcript.failed_calls.add(message["toolCallId"])
            return {
                "role": "tool",
                "tool_call_id": message["toolCallId"],
                "content": _text(message["content"]),
            }
        if role == "bashExecution":  # the user's own `!command`
            text = f"Ran `{message['command']}`\n```\n{message['output']}\n```"
            return None if message.get("excludeFromContext") else {"role": "user", "content": text}
        return {"role": "user", "content": _blocks(message["content"])}

    def _reply(self, message: Json, context: _Context) -> Json | None:
        text = _text(message["content"])
        usage = _usage(message)
        ended = message.get("stopReason")
        if self._time < self.forked_at:
            self.transcript.skipped["request inherited from another session"] += 1
        elif ended == "error" and not usage:
            self.transcript.skipped["failed request"] += 1
        else:
            time = message["timestamp"] / 1000 if message.get("timestamp") else self._time
            request = RecordedRequest(
                context.body(message.get("model", "")), "chat", time, usage=usage, reply=text
            )
            request.written_long = token_count((message.get("usage") or {}).get("cacheWrite1h"))
            first = not self.transcript.requests
            self.transcript.complete = bool(context.sections) and (first or self.transcript.complete)
            self.transcript.requests.append(request)
        calls = [_call(block) for block in message["content"] if block["type"] == "toolCall"]
        if ended in ("error", "aborted") or not (text or calls):  # pi leaves these out of later requests
            return None
        return {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}


def _edited(named: tuple[str, Json | None], edit: Json) -> tuple[str, Json | None]:
    name, message = named
    if name != edit["targetId"] or message is None:
        return named
    new = edit["replacement"]
    return name, new and {**message, "content": _text(new["content"] if isinstance(new, dict) else new)}


def _call(block: Json) -> Json:
    arguments = json.dumps(block.get("arguments", {}), ensure_ascii=False, separators=(",", ":"))
    return {
        "id": block["id"],
        "type": "function",
        "function": {"name": block["name"], "arguments": arguments},
    }


def _text(content: str | list[Json]) -> str:
    return "\n".join(block["text"] for block in _blocks(content) if block["type"] == "text")


def _blocks(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [
        {"type": "image_url", "image_url": {"url": f"data:{block['mimeType']};base64,{block['data']}"}}
        if block["type"] == "image"
        else {"type": "text", "text": block["text"]}
        for block in content
        if block["type"] in ("text", "image")
    ]


def _usage(record: Json) -> Usage | None:
    """pi's `input` leaves out the cache, and its `output` includes reasoning."""
    counts = record.get("usage") or {}
    fresh, read, written, output = (
        token_count(counts.get(n)) for n in ("input", "cacheRead", "cacheWrite", "output")
    )
    return Usage(fresh + read + written, read, written, output) if fresh + read + written else None
