"""What differs between providers, and how one refuses."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    window: int | None = None
    max_bytes: int = 32_000_000
    signatures: str = "bound"  # "bound" to the prefix, to their own "text" only, or "any" (for captures)
    system_only_first: bool = False  # the chat templates of many local models
    reasoning_content: bool = False  # DeepSeek, Kimi: every reply comes back with its thinking
    no_user_after_tool: bool = False  # Mistral
    call_ids: str = ".*"  # Mistral wants [a-zA-Z0-9]{9}
    converse: bool = False  # Bedrock's Converse
    signed_calls: bool = False  # Gemini
    counts_reply: bool = False  # the window must hold `max_tokens` too
    llama_cpp: bool = False  # answer as llama.cpp's server does: /props, its header and its refusal


class Rejected(Exception):
    """A refusal. A script may raise one to have it sent."""

    def __init__(self, message, status=400, code=None, headers=None, **fields):
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers or {}
        self.fields = fields


def require(condition, message):
    if not condition:
        raise Rejected(message)
