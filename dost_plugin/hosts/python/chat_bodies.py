"""For frameworks with messages of their own, whose history reaches DOST as a Chat Completions body.

Each message and block of that body has a key `source` with the index of the object that it stands for. DOST
passes unknown keys through, so the adapter can make the view out of the framework's original objects, and
change only what DOST changed. What has no `source` in the view, DOST has added.
"""

import json
from collections.abc import Sequence
from typing import Any

from dost_plugin.core.conversation import Json


def function_tool(name: str, description: str | None, parameters: Json) -> Json:
    function = {"name": name, "description": description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def text_block(text: str, source: int) -> Json:
    return {"type": "text", "text": text, "source": source}


def tool_call(call_id: str | None, name: str | None, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def assistant_message(
    content: Sequence[Json], calls: Sequence[Json], signed_thinking: Sequence[str], rest: Sequence[Any]
) -> Json:
    """`rest` is whatever else the reply holds. DOST counts its tokens, and it stays or goes with its step."""
    return {
        "role": "assistant",
        "content": list(content),
        "tool_calls": list(calls),
        "thinking_blocks": [{"type": "thinking", "thinking": text} for text in signed_thinking],
        "reasoning_content": list(rest),
    }


def usage(input_tokens: int, cached: int | None, written: int, output_tokens: int) -> Json:
    """`input_tokens` includes those that were read from the cache and those that were written to it."""
    details = {"cached_tokens": cached, "cache_write_tokens": written}
    return {
        "prompt_tokens": input_tokens,
        "prompt_tokens_details": details,
        "completion_tokens": output_tokens,
    }


def texts_by_source(message: Json) -> dict[int, str]:
    return {
        block["source"]: block["text"]
        for block in message["content"]
        if "text" in block and "source" in block
    }


def changed_arguments(original: Json, viewed: Json) -> dict[str, Json]:
    """Return the new arguments of the calls that DOST changed, by the call's id."""
    changed = [call for call in viewed["tool_calls"] if call not in original["tool_calls"]]
    return {call["id"]: _parsed(call["function"]["arguments"]) for call in changed}


def _parsed(arguments: str) -> Json:
    try:
        parsed = json.loads(arguments)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
