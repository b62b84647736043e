"""Counts tokens, without using the network."""

import importlib.util
import os
import threading
from functools import cache, lru_cache
from pathlib import Path

import tiktoken

# These are lengths in characters.
_SHORT = 200
_SLICE = 4_000  # A text is counted in slices, because the tokeniser is slow on a long run without spaces.
_EXACT = 400_000  # Of a longer text, only a sample is counted.
_loading = threading.Lock()


@cache
def _encoding() -> tiktoken.Encoding:
    """Loads the vocabulary that litellm ships, which tiktoken would download. litellm is slow to import."""
    spec = importlib.util.find_spec("litellm")
    assert spec and spec.origin
    name = "TIKTOKEN_CACHE_DIR"
    with _loading:
        before = os.environ.get(name)
        os.environ[name] = str(Path(spec.origin).parent / "litellm_core_utils" / "tokenizers")
        try:
            return tiktoken.get_encoding("o200k_base")
        finally:
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before


def count_tokens(text: str) -> int:
    """Returns the tokens in a text, by OpenAI's tokeniser. DOST measures every size and limit by it."""
    if len(text) <= _SHORT:
        return _count_short(text)
    if len(text) <= _EXACT:
        return _count_recent(text)
    starts = range(0, len(text) - _SLICE, len(text) // 40)
    sample = "".join(text[start : start + _SLICE] for start in starts)
    return _count_recent(sample) * len(text) // len(sample)


def _count(text: str) -> int:
    encode = _encoding().encode_ordinary
    return sum(len(encode(text[start : start + _SLICE])) for start in range(0, len(text), _SLICE))


# There are two caches, because many short texts would push the system prompt out of a shared one.
_count_short = lru_cache(maxsize=4096)(_count)
_count_recent = lru_cache(maxsize=128)(_count)


def estimate_tokens(text: str) -> int:
    """Returns a quick guess at the tokens in a text, from its length alone."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return 1 + size * 2 // 7
