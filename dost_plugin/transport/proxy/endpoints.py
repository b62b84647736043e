"""The paths that reach a model, and how the clouds' bodies differ from those of the maker's own API."""

import base64
import re
from dataclasses import dataclass
from typing import Any

from dost_plugin.transport.proxy import bodies

_PLAIN = {
    "chat": ("/chat/completions",),
    "messages": ("/messages", "/messages/count_tokens"),
    "responses": ("/responses", "/responses/input_tokens", "/responses/compact"),
}
_BEDROCK = re.compile(r"/model/(.+)/(invoke|invoke-with-response-stream|count-tokens)$")
_VERTEX = re.compile(r"/publishers/anthropic/models/([^/]+):(?:rawPredict|streamRawPredict)$")
_COUNT = "/messages/count_tokens"


@dataclass(frozen=True)
class Endpoint:
    api: str
    path: str
    """As the maker's own API would have it."""
    model: str = ""
    """Where it stands in the path, and must not stand in the body."""
    boxed: bool = False
    """Bedrock counts the tokens of a body that comes in base64, inside another."""

    def open(self, sent: dict[str, Any]) -> dict[str, Any] | None:
        """The body as the maker's own API would take it. None if it is for a model of another kind."""
        if self.boxed:
            if "invokeModel" not in sent.get("input", {}):
                return None
            sent = bodies.parse(base64.b64decode(sent["input"]["invokeModel"]["body"]))
        if not self.model:
            return sent
        return {**sent, "model": self.model} if "anthropic_version" in sent else None

    def close(self, view: dict[str, Any]) -> dict[str, Any]:
        """The reverse of `open`."""
        if self.model:
            view = {name: value for name, value in view.items() if name != "model"}
        if self.boxed:
            return {"input": {"invokeModel": {"body": base64.b64encode(bodies.serialise(view)).decode()}}}
        return view


def endpoint_at(path: str) -> Endpoint | None:
    path = path.rstrip("/")
    if found := _BEDROCK.search(path):
        counts = found[2] == "count-tokens"
        return Endpoint("messages", _COUNT if counts else "/messages", found[1], boxed=counts)
    if found := _VERTEX.search(path):
        if found[1] == "count-tokens":
            return Endpoint("messages", _COUNT)
        return Endpoint("messages", "/messages", found[1])
    return next((Endpoint(api, path) for api, endings in _PLAIN.items() if path.endswith(endings)), None)
