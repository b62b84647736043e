"""Works out which session an HTTP request belongs to, and what it is for, from its headers and its body."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dost_plugin.core.request import Purpose
from dost_plugin.transport.clients import ProxyClient

SESSION_HEADER = "x-dost-session"
"""Any client can name its session with this header."""


class Origin(NamedTuple):
    session: str | None
    """None if the request names no session."""
    kind: Purpose
    host: str = ""
    """The name of the host that sent it, if the request shows that."""
    subagent: bool = False


def recognise(
    headers: Mapping[str, str], body: Mapping[str, Any], path: str = "", hosts: Sequence[ProxyClient] = ()
) -> Origin:
    """Describe a request in any format. A body of an unexpected shape counts as a side request."""
    headers = {name.lower(): value for name, value in headers.items()}
    session = None
    sender = ""
    for host in hosts:
        if session := host.session_of(headers, body):
            sender = host.name
            break
    return Origin(
        session=headers.get(SESSION_HEADER) or session or None,
        kind=_purpose(headers, body, path, hosts),
        host=sender,
        subagent=any(host.subagent_header in headers for host in hosts),
    )


def session_of_tool_call(
    hosts: Sequence[ProxyClient], meta: Mapping[str, Any], session_of_call: Callable[[str], str | None]
) -> str | None:
    """Return the session that made an MCP call with this `_meta`."""
    # A host that runs inside another inherits that one's environment, so what the call says comes first.
    for host in hosts:
        if session := host.session_of_tool_call(meta, session_of_call):
            return session
    return enclosing_session(hosts)


def enclosing_session(hosts: Sequence[ProxyClient]) -> str | None:
    """Return the session of the host that started this process."""
    for host in hosts:
        if session := os.environ.get(host.session_variable):
            return session
    return None


def messages_of(body: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the messages, the input items of a Responses request, or Gemini's contents as messages."""
    if isinstance(contents := body.get("contents"), list):
        return [_from_gemini(content) for content in contents if isinstance(content, dict)]
    items = body.get("messages", body.get("input"))
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    if isinstance(items, list):
        return [item for item in items if isinstance(item, dict)]
    return []


def _from_gemini(content: dict[str, Any]) -> dict[str, Any]:
    return {
        "role": "assistant" if content.get("role") == "model" else "user",
        "content": content.get("parts"),
    }


def texts_of(content: Any) -> list[str]:
    """Return the texts in a message's content, which is a string or a list of blocks."""
    if isinstance(content, str):
        return [content]
    if isinstance(content, list):
        blocks = (block for block in content if isinstance(block, dict))
        return [block["text"] for block in blocks if isinstance(block.get("text"), str)]
    return []


def _purpose(
    headers: Mapping[str, str], body: Mapping[str, Any], path: str, hosts: Sequence[ProxyClient]
) -> Purpose:
    if any(host.must_pass_through(headers) for host in hosts):
        return "side"
    messages = messages_of(body)
    has_reply = any(map(_is_reply, messages))
    has_tools = body.get("tools") or any(message.get("type") == "additional_tools" for message in messages)
    if not has_reply and not has_tools:
        return "side"  # A title or a commit message is one question, with no history to prune.
    if path.endswith(("/count_tokens", "/input_tokens")):
        return "count" if has_reply else "side"  # Claude Code also counts its schemas, one at a time.

    last_user_text = _last_user_text(messages)
    declared = {host.purpose_of(headers, last_user_text) for host in hosts}
    if "compaction" in declared or path.endswith("/compact"):
        return "compaction"
    if not has_tools and any(host.turns_have_tools(headers) for host in hosts):
        return "side"
    if "side" in declared:
        # A question about the whole conversation needs the view, to fit the window and hit the cache.
        return "count" if has_reply else "side"
    return "turn"


def _last_user_text(messages: list[dict[str, Any]]) -> str:
    for message in reversed(messages):
        if message.get("role") == "user":
            texts = texts_of(message.get("content"))
            return texts[-1] if texts else ""
    return ""


def _is_reply(message: Mapping[str, Any]) -> bool:
    return message.get("role") == "assistant" or str(message.get("type")).endswith(("_call", "reasoning"))
