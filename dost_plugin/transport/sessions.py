"""Which session a request belongs to and what it is for, for adapters that see only HTTP requests."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from dost_plugin.core.request import Purpose
from dost_plugin.transport.clients import ProxyClient


class Origin(NamedTuple):
    session: str
    kind: Purpose


def recognise(
    headers: Mapping[str, str], body: Mapping[str, Any], path: str = "", hosts: Sequence[ProxyClient] = ()
) -> Origin:
    """The `session` and `kind` to pass to `Dost.before_request`, for a body of any format or shape."""
    headers = {name.lower(): value for name, value in headers.items()}
    messages = messages_of(body)
    named = headers.get("x-dost-session") or next(
        filter(None, (host.session_of(headers, body) for host in hosts)), None
    )
    return Origin(named or _from_opening(messages), _kind(hosts, headers, body, messages, path))


def host_of(hosts: Sequence[ProxyClient], headers: Mapping[str, str]) -> str:
    """The host that sent a request, where its headers tell."""
    names = set(map(str.lower, headers))
    return next((host.name for host in hosts if host.session_header in names), "")


def is_subagent(hosts: Sequence[ProxyClient], headers: Mapping[str, str]) -> bool:
    names = set(map(str.lower, headers))
    return any(host.subagent_header in names for host in hosts)


def caller(
    hosts: Sequence[ProxyClient], meta: Mapping[str, Any], session_of_call: Callable[[str], str | None]
) -> str | None:
    """The session that made an MCP call with this `_meta`."""
    named = (host.session_of_tool_call(meta, session_of_call) for host in hosts)
    # One host may run inside another, and inherit its environment: the call's own word comes first.
    return next(filter(None, named), None) or enclosing_session(hosts)


def enclosing_session(hosts: Sequence[ProxyClient] = ()) -> str | None:
    """The session of the host that started this process."""
    return next(filter(None, (os.environ.get(host.session_variable) for host in hosts)), None)


def messages_of(body: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The messages, or the Responses API's input items."""
    items = body.get("messages", body.get("input"))
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def texts_of(content: Any) -> list[str]:
    """The texts in a message's content, which is a string or a list of blocks."""
    if isinstance(content, list):
        return [
            part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str)
        ]
    return [content] if isinstance(content, str) else []


def _from_opening(messages: list[dict[str, Any]]) -> str:
    """Names a conversation by what the user said before the first reply: the one part that never changes."""
    opening = hashlib.sha256()
    for message in messages:
        if _is_reply(message):
            break
        if message.get("role") == "user":
            opening.update("".join(texts_of(message.get("content"))).encode(errors="surrogatepass"))
    return f"chat-{opening.hexdigest()[:24]}"


def _kind(
    hosts: Sequence[ProxyClient],
    headers: Mapping[str, str],
    body: Mapping[str, Any],
    messages: list[dict[str, Any]],
    path: str,
) -> Purpose:
    if any(host.must_pass_through(headers) for host in hosts):
        return "side"
    replied = any(map(_is_reply, messages))
    has_tools = body.get("tools") or any(message.get("type") == "additional_tools" for message in messages)
    if not replied and not has_tools:
        return "side"  # a title, a commit message or a summary: one question, with no history to prune
    if path.endswith(("/count_tokens", "/input_tokens")):
        return "count" if replied else "side"  # Claude Code also counts its schemas, one at a time

    last_said = next((texts_of(m.get("content")) for m in reversed(messages) if m.get("role") == "user"), [])
    purposes = {host.purpose_of(headers, last_said[-1] if last_said else "") for host in hosts}
    if "compaction" in purposes or path.endswith("/compact"):
        return "compaction"
    if "side" in purposes:
        # A question about the whole conversation needs the view, to fit the window and hit the cache.
        return "count" if replied else "side"
    return "turn"


def _is_reply(message: Mapping[str, Any]) -> bool:
    return message.get("role") == "assistant" or str(message.get("type")).endswith(("_call", "reasoning"))
