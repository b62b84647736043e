"""The wire formats. Only this package knows their shapes."""

from dost_plugin.formats.base import Format
from dost_plugin.formats.chat import Chat
from dost_plugin.formats.messages import Messages
from dost_plugin.formats.responses import Responses

FORMATS: dict[str, Format] = {"chat": Chat(), "messages": Messages(), "responses": Responses()}
