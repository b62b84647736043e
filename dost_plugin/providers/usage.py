"""Reads the token counts that providers report, in any of the formats."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Usage:
    """The provider's token counts for one request."""

    input: int
    """All of the input, with what was read from the cache and written to it."""
    cached: int | None
    """The input that was read from the cache, or None if the provider does not say."""
    written: int
    """The input that was written to the cache."""
    output: int


def read_usage(usage: Mapping[str, Any]) -> Usage | None:
    """Read a reply's `usage`, or Gemini's `usageMetadata`. Return None if it counts no input."""
    if prompt := _count(usage, "promptTokenCount", "prompt_token_count"):
        return _read_gemini_usage(usage, prompt)

    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    if not isinstance(details, Mapping):
        return None
    cached = _count(details, "cached_tokens")
    if cached is None:
        cached = _count(usage, "cache_read_input_tokens", "prompt_cache_hit_tokens")
    written = _count(usage, "cache_creation_input_tokens") or _count(details, "cache_write_tokens") or 0
    total = _count(usage, "prompt_tokens", "input_tokens") or 0
    if _count(usage, "prompt_tokens") is None and not details:  # Anthropic's count leaves the cache out
        total += (cached or 0) + written
    if not total:
        return None
    return Usage(total, cached, written, _count(usage, "completion_tokens", "output_tokens") or 0)


def is_one_pass(usage: Mapping[str, Any]) -> bool:
    """Whether the model read the prompt only once. With server tools, the counts are sums over passes."""
    server_tool_calls = usage.get("server_tool_use") or {}
    return len(usage.get("iterations") or ()) <= 1 and not any(server_tool_calls.values())


def _read_gemini_usage(usage: Mapping[str, Any], prompt: int) -> Usage:
    # Google leaves out a count of 0, and bills thinking as output.
    cached = _count(usage, "cachedContentTokenCount", "cached_content_token_count") or 0
    answer = _count(usage, "candidatesTokenCount", "candidates_token_count") or 0
    thinking = _count(usage, "thoughtsTokenCount", "thoughts_token_count") or 0
    return Usage(prompt, cached, 0, answer + thinking)


def _count(counts: Mapping[str, Any], *names: str) -> int | None:
    """Return the first of these fields that is a number."""
    return next((counts[name] for name in names if isinstance(counts.get(name), int)), None)
