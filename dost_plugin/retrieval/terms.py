"""Keyword search: how text becomes terms, in any script, and how terms are scored."""

import logging
import sys
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import bm25s
import numpy as np
import regex
import Stemmer
from bm25s.stopwords import STOPWORDS_EN_PLUS
from numpy.typing import NDArray

logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets DEBUG, which would fill the host's log.

Scores = NDArray[np.float32]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
_TOKEN = regex.compile(rf"(?V1)[{_UNSPACED}]+|{_LETTERS}(?:[_./\\:\-]{{1,3}}{_LETTERS})*")
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]")
_PUNCTUATION = regex.compile(r"[_./\\:\-]+")
_CAMEL_CASE_BOUNDARY = regex.compile(r"(?<=[\p{Ll}\p{N}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)


def split_name(name: str) -> str:
    """Put spaces between the words of a name such as `getHTTPStatus` or `get_http_status`."""
    return str(_CAMEL_CASE_BOUNDARY.sub(" ", _PUNCTUATION.sub(" ", name)))


def terms(text: str) -> list[str]:
    """Return a text's stems, without stop words. A name or a path gives its parts, and itself as a whole."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text))
    return [term for token in tokens for term in _terms_of(token)]


@lru_cache(maxsize=1 << 16)
def _terms_of(token: str) -> tuple[str, ...]:
    if _IS_UNSPACED.match(token):
        # Nothing marks where words end, so pairs of characters stand in for them.
        return tuple(sys.intern(token[at : at + 2]) for at in range(max(1, len(token) - 1)))
    parts = split_name(token).casefold().split()
    words = [part for part in parts if part not in _STOP_WORDS]
    if len(parts) > 1:
        words.append("".join(parts))  # So `GitHub` meets `github`, and `readFile` meets `read_file`.
    # A stemmer must not be shared between threads.
    return tuple(map(sys.intern, Stemmer.Stemmer("english", 0).stemWords(words)))


class KeywordIndex:
    """A BM25 index over documents that are given as terms."""

    def __init__(self, documents: Sequence[Sequence[str]], length_penalty: float = 0.75) -> None:
        self._size = len(documents)
        self._known = {term for document in documents for term in document}
        self._index = bm25s.BM25(b=length_penalty)
        if self._known:
            self._index.index([list(document) for document in documents], show_progress=False)

    def scores(self, query: Sequence[str]) -> Scores:
        """Return one score for each document, which is 0 if it has none of the terms."""
        known = sorted(self._known.intersection(query))
        scores: Scores = self._index.get_scores(known) if known else np.zeros(self._size, np.float32)
        return scores
