"""Searches passages of a session for `recall`: by exact text first, then by keywords and meaning.

What is worked out about a passage is kept in memory only, so that no file holds a trace of a session
once it is forgotten.
"""

import re
import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dost_plugin.retrieval.models import Encoder, Vectors
from dost_plugin.retrieval.terms import Scores, terms

SIMILAR = 0.3
"""The similarity from which a passage counts as a match without sharing a word."""
EMBEDDING_SECONDS = 3
"""How long one search may embed new passages. Only a transformer needs longer; the next search goes on."""

_SATURATION = 1.2  # BM25's k1.
_LENGTH_PENALTY = 0.5  # BM25's b.
_TITLE_WEIGHT = 0.5  # What a term in the title counts for, against one in the text.
_IDENTIFIER_WEIGHT = 0.08  # What one identifier counts for, against the whole query word for word.
_IDENTIFIER = re.compile(r"\w[_/\\]\w|[_/]\w|\w\.\w\w|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|\d{3}")
_QUOTES = "\"'`"


class _Passage:
    def __init__(self, text: str) -> None:
        self.text = text
        self.terms = Counter(terms(text))
        self.length = self.terms.total()
        self.normalised = _normalise(text)
        self.vectors: dict[str, Vectors] = {}


_passage = lru_cache(maxsize=1 << 15)(_Passage)


def search(
    passages: Sequence[str],
    query: str,
    encoder: Encoder | None,
    limit: int,
    *,
    titles: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> list[int]:
    """Return the indexes of the passages that match, the best first. Among equals the latest comes first.

    `titles` says for each passage where it is from, in words that count for less than its own. `weights`
    holds a factor for each passage's score.
    """
    if not passages or not query.strip():
        return []
    scores = _scores(passages, titles or [""] * len(passages), query, encoder) * (weights or 1)
    best = scores.argsort(kind="stable")[::-1][:limit]
    return [int(index) for index in best if scores[index] > 0]


def _scores(texts: Sequence[str], titles: Sequence[str], query: str, encoder: Encoder | None) -> Scores:
    """Return one score for each text, which is 0 if it does not match."""
    passages = [_passage(text) for text in texts]
    query = query.strip().strip(_QUOTES) or query
    words = [word.strip(_QUOTES + ".,;:?!()") for word in query.split()]
    identifiers = [word for word in words if _IDENTIFIER.search(word)]
    # A question names a file or a function in passing, and its answer need not repeat the name.
    exact = _exact_scores(passages, query)
    for identifier in identifiers:
        exact = exact + _IDENTIFIER_WEIGHT * _exact_scores(passages, identifier)
    keywords = _keyword_scores(passages, titles, query)
    if len(words) == 1 and identifiers:
        # Someone who asks for `ERR_4012` is not helped by `ERR_4021`.
        return exact * (1 + keywords)
    meaning = np.zeros_like(keywords)
    if encoder and encoder.understands(query):
        meaning = _similarity(passages, query, encoder, keywords)
    matches = (exact > 0) | (keywords > 0) | (meaning >= SIMILAR)
    scores: Scores = matches * (2 * exact + 0.5 * keywords + meaning.clip(0, 1))
    return scores


def _normalise(text: str) -> str:
    """Letter case, spacing and the direction of slashes do not tell texts apart."""
    return " ".join(text.casefold().replace("\\\\", "/").replace("\\", "/").split())


def _exact_scores(passages: Sequence[_Passage], text: str) -> Scores:
    """Score 1 where the text stands by itself, and a quarter where it is part of a longer identifier."""
    needle = _normalise(text)
    alone = re.compile(rf"(?<!\w){re.escape(needle)}(?!\w)", re.ASCII)
    partial_score = 0.25 if _IDENTIFIER.search(text) else 0
    scores = np.zeros(len(passages), np.float32)
    for index, passage in enumerate(passages):
        if needle in passage.normalised:
            scores[index] = 1 if alone.search(passage.normalised) else partial_score
    return scores


def _keyword_scores(passages: Sequence[_Passage], titles: Sequence[str], query: str) -> Scores:
    """Score by BM25 with a field for the title, from 0 to 1.

    Counting the query's own terms is far quicker than indexing a growing session again for each search.
    """
    columns = {term: column for column, term in enumerate(dict.fromkeys(terms(query)))}
    counts = np.zeros((len(passages), len(columns)), np.float32)
    for row, passage in enumerate(passages):
        for term in passage.terms.keys() & columns.keys():
            counts[row, columns[term]] = passage.terms[term]
    holding = np.count_nonzero(counts, axis=0)
    rarity = np.log1p((len(passages) - holding + 0.5) / (holding + 0.5))
    in_title = {title: [columns[term] for term in terms(title) if term in columns] for title in set(titles)}
    for row, title in enumerate(titles):
        if in_title[title]:
            counts[row, in_title[title]] += _TITLE_WEIGHT
    lengths = np.array([passage.length for passage in passages]) + 1
    damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths / lengths.mean())
    scores: Scores = counts / (counts + damping[:, None]) @ rarity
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
