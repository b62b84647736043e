"""Scores passages: exact text first, then keywords and meaning together.

What is worked out about a passage is kept in memory only, so that no file holds a trace of a session
once it is forgotten.
"""

import re
import time
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dost_plugin.retrieval.models import Encoder, Vectors
from dost_plugin.retrieval.terms import Keywords, Scores, terms

SIMILAR = 0.3
"""The similarity from which a passage counts as a match without sharing a word."""
EMBEDDING_SECONDS = 3
"""How long one search may embed new passages. Only a transformer needs longer; the next search goes on."""

_IDENTIFIER = re.compile(r"\w[_/\\]\w|[_/]\w|\w\.\w\w|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|\d{3}")
_QUOTES = "\"'`"


class _Passage:
    def __init__(self, text: str) -> None:
        self.text = text
        self.terms = tuple(terms(text))
        self.folded = _fold(text)
        self.vectors: dict[str, Vectors] = {}


_passage = lru_cache(maxsize=1 << 15)(_Passage)


def score(texts: Sequence[str], query: str, encoder: Encoder | None) -> Scores:
    """One score a text; 0 where it does not match."""
    passages = [_passage(text) for text in texts]
    query = query.strip().strip(_QUOTES) or query
    words = [word.strip(_QUOTES + ".,;:?!()") for word in query.split()]
    identifiers = [word for word in words if _IDENTIFIER.search(word)]
    exact = sum((_holding(passages, text) for text in identifiers), _holding(passages, query))
    keywords = _keywords(passages, query)
    if len(words) == 1 and identifiers:
        # Someone who asks for `ERR_4012` is not helped by `ERR_4021`.
        return exact * (1 + keywords)
    meaning = np.zeros_like(keywords)
    if encoder and encoder.understands(query):
        meaning = _similarity(passages, query, encoder, keywords)
    matches = (exact > 0) | (keywords > 0) | (meaning >= SIMILAR)
    scores: Scores = matches * (2 * exact + 0.5 * keywords + meaning.clip(0, 1))
    return scores


def _fold(text: str) -> str:
    """Letter case, spacing and the direction of slashes do not tell texts apart."""
    return " ".join(text.casefold().replace("\\\\", "/").replace("\\", "/").split())


def _holding(passages: Sequence[_Passage], text: str) -> Scores:
    """1 where the text stands by itself. An identifier that is part of a longer one gets a quarter."""
    needle = _fold(text)
    alone = re.compile(rf"(?<!\w){re.escape(needle)}(?!\w)", re.ASCII)
    part = 0.25 if _IDENTIFIER.search(text) else 0
    return np.array(
        [(1 if alone.search(each.folded) else part) if needle in each.folded else 0 for each in passages],
        np.float32,
    )


def _keywords(passages: Sequence[_Passage], query: str) -> Scores:
    # Passages are of one size, so BM25 needs no lengths, and an index of the query's own terms is exact.
    # That is far quicker than indexing a growing session again for each search.
    wanted = set(terms(query))
    documents = [[term for term in passage.terms if term in wanted] for passage in passages]
    scores = Keywords(documents, length_penalty=0).scores(list(wanted))
    return scores / max(float(scores.max()), 1e-9)


def _similarity(passages: Sequence[_Passage], query: str, encoder: Encoder, keywords: Scores) -> Scores:
    likeliest_first = (passages[position] for position in keywords.argsort(kind="stable")[::-1])
    new = [passage for passage in likeliest_first if encoder.key not in passage.vectors]
    deadline = time.monotonic() + EMBEDDING_SECONDS
    for start in range(0, len(new), 16):
        batch = new[start : start + 16]
        for passage, vector in zip(batch, encoder.encode([each.text for each in batch]), strict=True):
            passage.vectors[encoder.key] = vector
        if time.monotonic() > deadline:
            break
    asked = encoder.encode([query])[0]
    unknown = np.zeros_like(asked)
    similarity: Scores = np.stack([each.vectors.get(encoder.key, unknown) for each in passages]) @ asked
    return similarity
