"""Reads Claude Code's `projects/<project>/<session>.jsonl`, as Anthropic Messages requests.

Records form a tree through `parentUuid`: a rewind starts a branch, and a compaction or a subagent a new
root. One reply is spread over several records, a block in each, and results hang off their own call.
Newer versions also log each request's parameters, and its "shape": the system prompt and the tools.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dost_plugin.core.conversation import Json, strings
from dost_plugin.core.errors import DostError
from dost_plugin.core.tokens import count_tokens
from dost_plugin.hosts.transcripts.saved import (
    Place,
    SavedFile,
    one_hour_writes,
    recorded_usage,
    reply_text,
)
from dost_plugin.reports.replay.transcript import INTERRUPTED, RecordedRequest, Transcript, parse_time

_REQUEST_FIELDS = ("system", "tools", "max_tokens", "thinking")  # what DOST reads, besides the messages


def place() -> Place:
    return Place.at_home(".claude", "projects", variable="CLAUDE_CONFIG_DIR")


def recognises(file: SavedFile) -> bool:
    return any(map(_is_message, file.records))


def _is_message(record: Json) -> bool:
    return record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)


def companions(path: Path) -> list[Path]:
    """Return the subagents' logs, and the files that describe them."""
    return sorted((path.with_suffix("") / "subagents").rglob("agent-*")) if path.suffix == ".jsonl" else []


def _records(file: SavedFile) -> Iterator[Json]:
    yield from file.records
    for path in companions(file.path):
        if path.suffix != ".jsonl":
            continue
        try:
            yield from SavedFile(path, file.skipped).records
        except DostError:
            file.skipped[f"unreadable subagent file {path.name}"] += 1


def read(file: SavedFile) -> Iterator[Transcript]:
    tree = _Tree()
    for record in _records(file):
        with tree.transcript.skipping_malformed():
            tree.add(record)
    for link, reply, time, agent in sorted(tree.sent, key=lambda sent: sent[2]):
        history = [message for entry in link.entries() for message in entry.messages]
        body = {**reply.request_fields, "model": reply.latest.get("model") or "", "messages": history}
        request = RecordedRequest(body, "messages", time, agent)
        tree.transcript.requests.append(request)
        with tree.transcript.skipping_malformed():
            reply.fill_in(request)
    tree.transcript.complete = all("system" in request.body for request in tree.transcript.requests)
    yield tree.transcript


@dataclass(eq=False)
class _Entry:
    """A user message, or a whole reply with its results."""

    role: str
    blocks: list[Json]
    results: dict[str, Json] = field(default_factory=dict)
    request_fields: Json = field(default_factory=dict)
    """The rest of the request that it answers, where that is logged."""
    latest: Json = field(default_factory=dict)
    """The message in a reply's last record. Each record repeats the usage, as far as it had got."""

    def fill_in(self, request: RecordedRequest) -> None:
        """Give the request that this entry answers its reply and its usage."""
        request.reply = reply_text({"role": self.role, "content": self.blocks})
        counts = self.latest.get("usage") or {}
        request.usage = recorded_usage(counts)
        request.written_long = one_hour_writes(counts)
        if request.usage and self.latest.get("stop_reason", "unknown") is None:
            # The usage was logged in mid-stream and has only the first few output tokens, so count the text.
            written = [block.get(key) for block in self.blocks for key in ("text", "thinking", "input")]
            output = max(request.usage.output, sum(map(count_tokens, strings(written))))
            request.usage = replace(request.usage, output=output)

    @cached_property
    def messages(self) -> list[Json]:
        results = [
            self.results.get(block["id"])
            or {"type": "tool_result", "tool_use_id": block["id"], "content": INTERRUPTED, "is_error": True}
            for block in self.blocks
            if block["type"] == "tool_use"
        ]
        pairs = ((self.role, self.blocks), ("user", results))
        return [{"role": role, "content": blocks} for role, blocks in pairs if blocks]


@dataclass(frozen=True, eq=False)
class _Link:
    """The conversation up to one entry. The root link has no entry."""

    entry: _Entry | None = None
    parent: "_Link | None" = None

    def entries(self) -> list[_Entry]:
        link = self
        entries = []
        while link.entry and link.parent:
            entries.append(link.entry)
            link = link.parent
        return entries[::-1]


class _Tree:
    """Builds the tree of conversations from the records, and notes the place of each request in it."""

    def __init__(self) -> None:
        self.transcript = Transcript("Claude Code")
        self.sent: list[tuple[_Link, _Entry, float, str]] = []
        self._root = _Link()
        self._links: dict[str | None, _Link] = {None: self._root}
        self._latest: dict[str, _Link] = {}
        self._times: dict[str, float] = {}
        self._replies: dict[str, _Entry] = {}  # by message id, and by the id of each call
        self._preserved: Json = {}
        self._shapes: dict[str, Json] = {}
        self._request: Json = {}

    def add(self, record: Json) -> None:
        self.transcript.session = str(record.get("sessionId") or self.transcript.session)
        uuid = record.get("uuid")
        if uuid and uuid in self._links:
            self.transcript.skipped["repeated record"] += 1
            return
        agent = str(record.get("agentId") or "subagent") if record.get("isSidechain") else ""
        # Where the parent's line is lost, the latest record is the best guess.
        link = self._links.get(record.get("parentUuid", ""), self._latest.get(agent, self._root))
        link = self._follow(record, link, agent)
        if uuid and uuid == self._preserved.get("anchorUuid"):
            link = self._with_preserved(link)
        if uuid:
            self._links[uuid] = link
        if uuid or _is_message(record):
            self._latest[agent] = link

    def _follow(self, record: Json, link: _Link, agent: str) -> _Link:
        """Return the conversation as it stands after a record."""
        kind = record.get("type")
        attachment = record.get("attachment") or {}
        if kind == "assistant":
            return self._reply(record, link, agent)
        if kind == "user":
            return self._user(record, record["message"]["content"], link, agent)
        if attachment.get("type") == "queued_command":
            return self._user(record, attachment["prompt"], link, agent)
        if rendered := record.get("rendered"):  # a reminder, as it was sent
            blocks = [block for message in rendered for block in _blocks(message["content"])]
            return self._user(record, blocks, link, agent)
        if record.get("subtype") == "compact_boundary":
            self.transcript.add_side_request()
            self._preserved = (record.get("compactMetadata") or {}).get("preservedSegment") or {}
            return self._root
        if kind == "api-request-shape":
            self._shapes[record["shapeHash"]] = record["shape"]
        elif kind == "api-request":
            logged = {**record["params"], **self._shapes.get(record["shapeHash"], {})}
            self._request = {name: logged[name] for name in _REQUEST_FIELDS if name in logged}
        elif title := record.get("customTitle") or record.get("aiTitle"):
            self.transcript.title = str(title)
        else:
            self.transcript.skipped[f"the host's own {kind or 'untyped'!r} note"] += 1
        return link

    def _user(self, record: Json, content: str | list[Json], link: _Link, agent: str) -> _Link:
        self._times[agent] = parse_time(record.get("timestamp"), self._times.get(agent, 0))
        said = []
        for block in _blocks(content):
            if block["type"] != "tool_result":
                said.append(block)
            elif reply := self._replies.get(block["tool_use_id"]):
                reply.results[block["tool_use_id"]] = block
                link = self._end_of_step(reply, link, agent)
            else:
                self.transcript.skipped["result without a call"] += 1
        return _Link(_Entry("user", said), link) if said else link

    def _reply(self, record: Json, link: _Link, agent: str) -> _Link:
        message = record["message"]
        if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
            self.transcript.skipped["reply made up by the host"] += 1
            return link
        blocks = _blocks(message["content"])
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        key = message.get("id") or record.get("requestId") or str(len(self._replies))
        if reply := self._replies.get(key):
            link = self._end_of_step(reply, link, agent)
        else:
            reply = _Entry("assistant", [], request_fields=self._request)
            self._request = {}
            if "forkedFrom" in record:
                self.transcript.skipped["request inherited from another session"] += 1
            elif link.entry:
                self.sent.append((link, reply, self._times.get(agent, 0), agent))
            else:  # what it answered is not in the file, but it was paid for
                self.transcript.add_side_request(
                    message.get("model"), recorded_usage(message.get("usage") or {})
                )
            link = _Link(reply, link)
        reply.blocks += blocks
        reply.latest = {**reply.latest, **message}
        self._replies.update(dict.fromkeys([key, *calls], reply))
        return link

    def _end_of_step(self, reply: _Entry, link: _Link, agent: str) -> _Link:
        """The records of one step are not a branch, so keep the messages that arrived between them."""
        latest: _Link | None = self._latest.get(agent)
        while latest and latest.entry and latest.entry.role == "user":
            latest = latest.parent
        return self._latest[agent] if latest and latest.entry is reply else link

    def _with_preserved(self, link: _Link) -> _Link:
        """Add the last messages that a compaction kept. The log names them, and does not repeat them."""
        head, tail = (self._links.get(self._preserved.get(end)) for end in ("headUuid", "tailUuid"))
        if head and tail:
            for entry in tail.entries()[max(0, len(head.entries()) - 1) :]:
                link = _Link(entry, link)
            self._links[self._preserved["tailUuid"]] = link
        return link


def _blocks(content: str | list[Json]) -> list[Json]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]
