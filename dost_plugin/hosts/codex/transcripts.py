"""Reads Codex's `sessions/<date>/rollout-*.jsonl`, as Responses requests.

The file is a log of the items that Codex appends to its history, and of events that replace or cut it.
"""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.hosts.transcripts.saved import (
    Place,
    SavedFile,
    is_from_model,
    reply_text,
    token_count,
)
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.replay.transcript import INTERRUPTED, RecordedRequest, Transcript, parse_time

_FOLDERS = ("sessions", "archived_sessions")
_MCP_RESOURCE_TOOL_TOKENS = 430
_OUTPUTS = {"function_call": "function_call_output", "custom_tool_call": "custom_tool_call_output"}


def place() -> Place:
    return Place.at_home(".codex", "*sessions", variable="CODEX_HOME")


def recognises(file: SavedFile) -> bool:
    return any(r.get("type") in ("session_meta", "response_item") and "payload" in r for r in file.records)


def read(file: SavedFile) -> Iterator[Transcript]:
    log = _Log()
    with log.transcript.skipping_malformed():
        try:
            log.inherit(_inherited(file, {file.path.name}))
        except DostError:
            log.transcript.skipped["earlier history, in a file that is missing or unreadable"] += 1
    log.add_all(file.records)
    log.flush_side_usage()
    log.transcript.attachment_tokens = _attachment_tokens(file.records)
    yield log.transcript


def _attachment_tokens(records: list[Json]) -> int:
    """Codex declares three tools for MCP resources once it has any MCP server, and DOST's would be one.

    It has them already if the session used another server. A model that calls tools from a script, through
    `exec`, is not sent their schemas.
    """
    items = [record.get("payload") for record in records if record.get("type") == "response_item"]
    for item in items:
        if isinstance(item, dict) and is_from_model(item):
            name = f"{item.get('namespace') or ''}{item.get('name')}"
            if name.startswith("mcp__") or (name == "exec" and item.get("type") == "custom_tool_call"):
                return 0
    return _MCP_RESOURCE_TOOL_TOKENS


def _inherited(file: SavedFile, seen: set[str]) -> list[Json]:
    """Return the records that a fork or a rewind did not copy, but points to in its parent's file."""
    meta: Json = next(
        (record["payload"] for record in file.records if record.get("type") == "session_meta"), {}
    )
    if not (base := meta.get("history_base")):
        return []
    parent = SavedFile(_rollout(base["thread_id"], file.path, seen))
    end = base["end_ordinal_exclusive"]
    shared = takewhile(lambda pair: pair[1].get("ordinal", pair[0]) < end, enumerate(parent.records))
    return _inherited(parent, seen | {parent.path.name}) + [record for _, record in shared]


def _rollout(id: str, near: Path, seen: set[str]) -> Path:
    """Find a thread's file anywhere in the same Codex home or, for a copied file, in the same folder."""
    homes = (folder.parent for folder in near.absolute().parents if folder.name in _FOLDERS)
    home = next(homes, None)
    if home:
        files = [file for name in _FOLDERS for file in (home / name).rglob("*.jsonl*")]
    else:
        files = list(near.parent.iterdir())
    for path in files:
        if path.name.partition(".jsonl")[0].endswith(id) and path.name not in seen:
            return path
    raise DostError(f"there is no rollout {id}")


class _Log:
    """Follows the records, keeping the history as Codex kept it."""

    def __init__(self) -> None:
        self.transcript = Transcript("Codex")
        self._meta: Json = {}
        self._fields: Json = {"model": ""}
        self._history: list[Json] = []
        self._unanswered: dict[str, str] = {}
        self._time = 0.0
        self._replying = False
        self._inherited = False
        self._awaiting: RecordedRequest | None = None
        """The request whose usage has yet to come."""
        self._last_totals: Json | None = None
        self._early_usage: Usage | None = None
        """Older versions log a request's usage before its reply."""
        self._counts_early = False

    def inherit(self, records: list[Json]) -> None:
        self._inherited = True
        self.add_all([record for record in records if record.get("type") != "session_meta"])
        self._inherited = False
        self._replying = False

    def add_all(self, records: list[Json]) -> None:
        for record in records:
            with self.transcript.skipping_malformed():
                self._add(record)

    def _add(self, record: Json) -> None:
        kind = record["type"]
        payload = record.get("payload", {})
        if kind == "response_item" and payload["type"] != "ghost_snapshot":
            self._item(payload, parse_time(record.get("timestamp"), self._time))
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "turn_context":
            self._fields["model"] = payload["model"]
        elif kind == "compacted":
            self._compact(payload)
        elif kind == "session_meta" and not self._meta:  # a fork repeats its parent's after its own
            self._meta = payload
            self.transcript.session = str(payload.get("id") or "")
            if instructions := (payload.get("base_instructions") or {}).get("text"):
                self._fields["instructions"] = instructions
        else:
            self.transcript.skipped[f"{kind} record"] += 1

    def _item(self, item: Json, time: float) -> None:
        starts_reply = is_from_model(item) and not self._replying
        self._replying = is_from_model(item)
        if starts_reply or item.get("role") == "user":
            self._answer_calls()
        if starts_reply and self._inherited:
            self.transcript.skipped["request inherited from another session"] += 1
        elif starts_reply and self._history:
            body = {**self._fields, "input": list(self._history)}
            self._awaiting = RecordedRequest(body, "responses", self._time, usage=self._early_usage)
            self._early_usage = None
            self.transcript.requests.append(self._awaiting)
        if self.transcript.requests and not self._inherited:
            self.transcript.requests[-1].reply += reply_text(item)
        if item["type"] in _OUTPUTS:
            self._unanswered[item["call_id"]] = _OUTPUTS[item["type"]]
        elif item["type"] in _OUTPUTS.values():
            self._unanswered.pop(item["call_id"], None)
        self._history.append(item)
        self._time = time

    def _answer_calls(self) -> None:
        for call, kind in self._unanswered.items():
            self._history.append({"type": kind, "call_id": call, "output": INTERRUPTED})
        self._unanswered.clear()

    def _event(self, event: Json) -> None:
        if event["type"] in ("task_started", "turn_started"):
            self.transcript.window = token_count(event.get("model_context_window")) or self.transcript.window
            if self._meta.get("forked_from_id") and event.get("turn_id"):
                # Ids are UUIDv7 and so sort by time: a turn older than the thread was copied into it.
                self._inherited = event["turn_id"] < self._meta["id"]
        elif event["type"] == "token_count":
            if event.get("info"):
                self._count(event["info"])
        elif event["type"] == "thread_rolled_back":
            turns = [index for index, item in enumerate(self._history) if _is_prompt(item)]
            if turns and event["num_turns"]:
                self._replace(self._history[: turns[-event["num_turns"] :][0]])
        elif event.get("exit_code") or event.get("success") is False:
            self.transcript.failed_calls.add(event["call_id"])
        elif event["type"] == "item_completed" and event["item"].get("exit_code"):
            self.transcript.failed_calls.add(event["item"]["id"])
        else:
            self.transcript.skipped["display event"] += 1

    def _count(self, info: Json) -> None:
        """Take a request's usage. The event is repeated, with the same totals, when rate limits change."""
        last = info["last_token_usage"]
        totals = info.get("total_token_usage") or last
        repeated = totals == self._last_totals
        self._last_totals = totals
        if repeated or self._inherited or not token_count(last["input_tokens"]):
            return
        cached = last.get("cached_input_tokens")
        usage = Usage(
            input=token_count(last["input_tokens"]),
            cached=None if cached is None else token_count(cached),
            written=token_count(last.get("cache_write_input_tokens")),
            output=token_count(last.get("output_tokens")),
        )
        if self._awaiting and not self._counts_early:
            self._awaiting.usage = usage
            self._awaiting = None
            self._replying = False  # a reply can follow a reply, with nothing between them
            return
        self.flush_side_usage()
        self._early_usage = usage
        if self.transcript.requests and not self._counts_early:
            self.flush_side_usage()
        else:
            self._counts_early = True

    def flush_side_usage(self) -> None:
        """Count usage that no logged reply goes with, such as a compaction's. It was paid for too."""
        if self._early_usage:
            self.transcript.side_usage.append((self._fields["model"], self._early_usage))
        self._early_usage = None

    def _compact(self, compaction: Json) -> None:
        self.flush_side_usage()
        if not self._inherited:
            self.transcript.add_side_request()
        if not self.transcript.requests:
            self._counts_early = False
        summary = [{"type": "input_text", "text": compaction.get("message") or ""}]
        # Older versions record only the summary; the user's messages stayed before it.
        rebuilt = [
            *filter(_is_prompt, self._history),
            {"type": "message", "role": "user", "content": summary},
        ]
        self._replace(compaction.get("replacement_history") or rebuilt)

    def _replace(self, history: list[Json]) -> None:
        self._history = [item for item in history if item["type"] != "ghost_snapshot"]
        self._unanswered.clear()
        self._replying = False


def _is_prompt(item: Json) -> bool:
    """Whether the user typed this; Codex also sends its own context in the user role."""
    if item.get("role") != "user":
        return False
    text = "".join(part.get("text", "") for part in item["content"])
    return not text.startswith(
        ("<environment_context>", "<turn_aborted>", "<user_instructions>", "# AGENTS.md")
    )
