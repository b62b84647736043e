"""The paths that reach a model, and how a cloud's bodies differ from those of the model maker's own API."""

import base64
import re
from dataclasses import dataclass
from typing import Any

from dost_plugin.transport.proxy import bodies

_PATH_ENDINGS = {
    "chat": ("/chat/completions",),
    "messages": ("/messages", "/messages/count_tokens"),
    "responses": ("/responses", "/responses/input_tokens", "/responses/compact"),
}
_BEDROCK = re.compile(r"/model/(.+)/(invoke|invoke-with-response-stream|count-tokens)$")
_VERTEX = re.compile(r"/publishers/anthropic/models/([^/]+):(?:rawPredict|streamRawPredict)$")
_GEMINI = re.compile(r"/(?:models|tunedModels)/([^/]+):(generateContent|streamGenerateContent|countTokens)$")
_CODE_ASSIST = re.compile(r"/v1internal:(generateContent|streamGenerateContent)$")
_COUNT_PATH = "/messages/count_tokens"

_OTHER_MODEL_PATHS = re.compile(
    r"/(chat|generate|generate_stream|completions?|complete|converse|converse-stream|interactions)$"
    r"|:(stream)?(generateContent|rawPredict)$",
    re.IGNORECASE,
)
_NO_REPLY_PATHS = re.compile(
    r"embed|count|tokenize|template|moderation|rerank|cachedContents|/(create|threads)$", re.IGNORECASE
)
"""Requests to these may hold a conversation, but no model answers it."""
_CONVERSATION_KEYS = ("messages", "contents", "chat_history", "input", "inputs")


@dataclass(frozen=True)
class Endpoint:
    api: str
    path: str
    """The path as it would be in the maker's own API."""
    model: str = ""
    """The model's name, if it is given in the path and must not be in the body."""
    in_base64: bool = False
    """Whether the body is inside another, in base64, as when Bedrock counts its tokens."""
    envelope: str = ""
    """The field in which the request may stand, inside a body that has other fields too."""

    def unwrap(self, sent: dict[str, Any]) -> dict[str, Any] | None:
        """Return the body as the maker's own API would take it, or None if it is in another format."""
        if self.api == "gemini":
            request = sent.get(self.envelope, sent)
            return {**request, "model": self.model or sent.get("model")} if "contents" in request else None
        if self.in_base64:
            if "invokeModel" not in sent.get("input", {}):
                return None
            sent = bodies.parse(base64.b64decode(sent["input"]["invokeModel"]["body"]))
        if not self.model:
            return sent
        if "anthropic_version" not in sent:
            return None
        return {**sent, "model": self.model}

    def wrap(self, view: dict[str, Any], sent: dict[str, Any]) -> dict[str, Any]:
        """Undo `unwrap`."""
        if self.api == "gemini":
            request = {name: value for name, value in view.items() if name != "model"}
            if "model" in (original := sent.get(self.envelope, sent)):
                request["model"] = original["model"]
            return {**sent, self.envelope: request} if self.envelope in sent else request
        if self.model:
            view = {name: value for name, value in view.items() if name != "model"}
        if self.in_base64:
            return {"input": {"invokeModel": {"body": base64.b64encode(bodies.serialise(view)).decode()}}}
        return view


def endpoint_at(path: str) -> Endpoint | None:
    """Return the endpoint that a path leads to, if it is one whose requests DOST can prune."""
    path = path.rstrip("/")
    if match := _BEDROCK.search(path):
        if match[2] == "count-tokens":
            return Endpoint("messages", _COUNT_PATH, model=match[1], in_base64=True)
        return Endpoint("messages", "/messages", model=match[1])
    if match := _VERTEX.search(path):
        if match[1] == "count-tokens":
            return Endpoint("messages", _COUNT_PATH)
        return Endpoint("messages", "/messages", model=match[1])
    if match := _GEMINI.search(path):
        if match[2] == "countTokens":
            return Endpoint("gemini", _COUNT_PATH, model=match[1], envelope="generateContentRequest")
        return Endpoint("gemini", f":{match[2]}", model=match[1])
    if match := _CODE_ASSIST.search(path):  # Google's service for users who log in, and have no key.
        return Endpoint("gemini", f":{match[1]}", envelope="request")
    for api, endings in _PATH_ENDINGS.items():
        if path.endswith(endings):
            return Endpoint(api, path)
    return None


def is_model_request(path: str, sent: bytes, encoding: str = "") -> bool:
    """Say whether a POST to a path that `endpoint_at` does not know asks a model for a reply.

    It does if other APIs are known to use that path so, or if the body holds a list of messages.
    """
    path = path.rstrip("/")
    if _OTHER_MODEL_PATHS.search(path):
        return True
    if _NO_REPLY_PATHS.search(path):
        return False
    try:
        body = bodies.parse(sent, encoding)
    except (bodies.Unreadable, bodies.TooLarge):
        return False
    for key in _CONVERSATION_KEYS:
        items = body.get(key)
        if isinstance(items, list) and any(isinstance(item, dict) and "role" in item for item in items):
            return True
    return False
