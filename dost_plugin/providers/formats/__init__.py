"""The wire formats. No other package knows the shape of a request body."""

from typing import Literal

from dost_plugin.providers.formats.base import Format
from dost_plugin.providers.formats.chat import ChatCompletions
from dost_plugin.providers.formats.gemini import GenerateContent
from dost_plugin.providers.formats.messages import Messages
from dost_plugin.providers.formats.responses import Responses

Api = Literal["chat", "messages", "responses", "gemini"]

FORMATS: dict[str, Format] = {
    "chat": ChatCompletions(),
    "messages": Messages(),
    "responses": Responses(),
    "gemini": GenerateContent(),
}
