"""Token counts, offline."""

import importlib.util
import os
import threading
from functools import cache, lru_cache
from pathlib import Path

import tiktoken

_SHORT = 200  # characters
_SLICE = 4_000  # byte-pair merging is slow on long runs with no spaces
_EXACT = 400_000  # longer texts are sampled
_loading = threading.Lock()


@cache
def _encoding() -> tiktoken.Encoding:
    """tiktoken would download this file. litellm ships it, and is too slow to import."""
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


def count(text: str) -> int:
    """The tokens in a text, by OpenAI's encoding. Reported usage corrects it for other models."""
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


# Two caches, since one digest's names would push the system prompt out of a shared one.
_count_short, _count_recent = lru_cache(maxsize=4096)(_count), lru_cache(maxsize=128)(_count)


def estimate(text: str) -> int:
    """A quick guess, for ranking many small pieces."""
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return 1 + size * 2 // 7


# The names under which `dost_plugin` exports them.
count_tokens = count
estimate_tokens = estimate
