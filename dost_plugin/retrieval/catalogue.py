"""Ranks tools for a request, by keywords and by meaning."""

import math
import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dost_plugin.core.conversation import Schema
from dost_plugin.core.services import EncoderService
from dost_plugin.retrieval.models import Encoder, Vectors, normalise
from dost_plugin.retrieval.terms import KeywordIndex, Scores, split_name, terms
from dost_plugin.retrieval.usage import UsageRecord
from dost_plugin.retrieval.vector_cache import embed

# benchmarks/tool_recall.py measures what a change to these weights does.
NAME_WEIGHT = 0.3
"""The weight of the name's own vector. It finds a tool whose description is long or in another language."""
TOKEN_WEIGHT = 0.4
"""The weight of the request's token that is closest to a tool. One telling word can drown in a long text."""
KEYWORD_WEIGHT = 0.6
KEYWORD_DAMPING = 1.8
"""Keyword scores are divided by the best one plus this, so that a weak best match stays weak."""
WHOLE_REQUEST_WEIGHT = 0.6
"""The weight of the request as a whole. The rest goes to the part of it that suits a tool best."""
WEAK_PART_LIFT = 0.75
"""How far a part with weak matches is lifted towards one with strong matches."""
PLACES_WITHOUT_BONUS = 3
"""The first places go by the request alone, so that a project's record never shuts out a new tool."""
RELATED_SIMILARITY = 0.22
CLEAR_SIMILARITY = 0.35
CLEAR_KEYWORDS = 0.5
INDEXING_SECONDS = 3
"""How long a request waits for new tools to be embedded. Keywords serve until that is done."""

_SHORTLIST = 50  # The tools that are compared with single tokens.
_MOST_PARTS = 8
_QUERY_END = 500  # Characters. Around pasted text, the request is at the start or at the end.
_TOOL_TEXT = 4000  # Characters of a description.
_PART_END = re.compile(r"(?<=[.?!;])\s+|(?<=[。？！；])|\n+|,?\s+(?:and|then)\s+")


@dataclass(frozen=True)
class Match:
    tool: Schema
    score: float
    keywords: float
    """BM25, where 1 is the most that one word can give."""
    similarity: float | None
    """None without an encoder."""
    bonus: float
    """What the project's record of its tools adds to the score."""

    @property
    def is_clear(self) -> bool:
        if self.similarity is None:
            return self.keywords >= CLEAR_KEYWORDS
        if self.similarity < RELATED_SIMILARITY:  # One shared word may be chance, so it takes two.
            return self.keywords >= 2 * CLEAR_KEYWORDS
        return self.keywords >= CLEAR_KEYWORDS or self.similarity >= CLEAR_SIMILARITY

    @property
    def is_plausible(self) -> bool:
        return self.keywords > 0 or (self.similarity or 0) >= RELATED_SIMILARITY


class Catalogue:
    """A search index over a list of tools."""

    def __init__(self, tools: Sequence[Schema]) -> None:
        self.tools = tools
        self._details = [
            " ".join([tool.description[:_TOOL_TEXT], *_parameter_text(tool.parameters)])[: 2 * _TOOL_TEXT]
            for tool in tools
        ]
        # The name counts three times, the description twice and the parameters once.
        self._keywords = KeywordIndex(
            [
                terms(tool.name) * 3 + terms(tool.description[:_TOOL_TEXT]) + terms(text)
                for tool, text in zip(tools, self._details, strict=True)
            ]
        )
        self._indexes = {tool.name: index for index, tool in enumerate(tools)}
        self._rarest_word_score = math.log(1 + (len(tools) - 0.5) / 1.5)  # For a word of one tool alone.
        self._embedding_threads: dict[str, threading.Thread] = {}
        self._vectors: dict[str, Vectors] = {}
        self._lock = threading.Lock()

    def ready_encoder(self, encoders: EncoderService, name: str | None) -> Encoder | None:
        """Return the encoder with this name, once it is loaded and has embedded these tools."""
        encoder: Encoder | None = encoders.get(name)
        if encoder is None or not self.tools:
            return None
        timeout: float = 0  # Only the request that starts the embedding waits for it.
        with self._lock:
            if encoder.key not in self._embedding_threads:
                thread = threading.Thread(target=self._embed, args=(encoder, encoders.home), daemon=True)
                self._embedding_threads[encoder.key] = thread
                thread.start()
                timeout = INDEXING_SECONDS
        self._embedding_threads[encoder.key].join(None if encoders.patient else timeout)
        return encoder if encoder.key in self._vectors else None

    def rank(
        self, query: str, encoder: Encoder | None, limit: int, usage: UsageRecord | None = None
    ) -> list[Match]:
        """Return the best tools first. `encoder` must come from `ready_encoder`.

        A request may ask for several things, so each tool is scored against the whole request and against
        each of its parts. In the matrices below, row 0 is the whole, each part has a further row, and each
        tool has a column.
        """
        if not self.tools:
            return []
        parts = split_request(query)
        part_terms = [terms(part) for part in parts]
        all_terms = [term for each in part_terms for term in each]
        keywords = np.stack([self._keywords.scores(each) for each in [all_terms, *part_terms]])
        keywords = keywords / self._rarest_word_score

        similarity = np.zeros_like(keywords)
        if encoder:
            part_vectors, token_vectors = encoder.encode_parts(parts)
            similarity = _dot(part_vectors, self._vectors[encoder.key])
        scores = _combine(similarity, keywords)
        if encoder:
            shortlist = np.argsort(-scores)[:_SHORTLIST]
            closest_token = _dot(token_vectors, self._vectors[encoder.key][shortlist]).max(axis=0, initial=0)
            scores[shortlist] += TOKEN_WEIGHT * closest_token

        bonuses = np.zeros_like(scores)
        if usage:
            for name, bonus in usage.bonuses(all_terms).items():
                if name in self._indexes:
                    bonuses[self._indexes[name]] = bonus
        return [
            Match(
                self.tools[index],
                float(scores[index]),
                float(keywords[0, index]),
                float(similarity[:, index].max()) if encoder else None,
                float(bonuses[index]),
            )
            for index in _best_indexes(scores, bonuses, limit)
        ]

    def similar_to(self, name: str, encoder: Encoder | None) -> list[str]:
        """Return the names of the tools that resemble this one, the closest first."""
        own = self._indexes[name]
        if encoder:
            vectors = self._vectors[encoder.key]
            scores = _dot(vectors[own : own + 1], vectors)[0]
        else:
            scores = self._keywords.scores(terms(f"{name} {self._details[own]}"))
        return [self.tools[index].name for index in np.argsort(-scores, kind="stable") if scores[index] > 0]

    def _embed(self, encoder: Encoder, home: Path) -> None:
        names = [split_name(tool.name) for tool in self.tools]
        texts = [f"{name}: {details}" for name, details in zip(names, self._details, strict=True)]
        of_texts, of_names = np.split(embed(texts + names, encoder, home), 2)
        self._vectors[encoder.key] = normalise(of_texts + NAME_WEIGHT * of_names)


_recent: deque[Catalogue] = deque(maxlen=8)


def catalogue_of(tools: Sequence[Schema]) -> Catalogue:
    """Return an index over these tools. Sessions mostly have the same tools, so recent indexes are reused."""
    tools = tuple(tools)
    catalogue = next((each for each in list(_recent) if each.tools == tools), None)
    if catalogue is None:
        catalogue = Catalogue(tools)
        _recent.appendleft(catalogue)
    return catalogue


def split_request(query: str) -> list[str]:
    """Split a request into sentences and clauses, each of which may need a tool of its own."""
    if len(query) > 2 * _QUERY_END:
        query = f"{query[:_QUERY_END]}\n{query[-_QUERY_END:]}"
    cuts = [0]
    for gap in _PART_END.finditer(query):
        before = query[cuts[-1] : gap.start()]
        after = query[gap.end() : gap.end() + 80]
        if len(terms(before)) > 1 and len(terms(after)) > 1:  # A single word joins its neighbour.
            cuts.append(gap.end())
    cuts = cuts[:: math.ceil(len(cuts) / _MOST_PARTS)]
    return [query[start:end] for start, end in zip(cuts, [*cuts[1:], len(query)], strict=True)]


def _combine(similarity: Scores, keywords: Scores) -> Scores:
    """Turn the rows for a request and for its parts into one score for each tool."""
    best_keywords = keywords.max(axis=1, keepdims=True)
    rows = similarity + KEYWORD_WEIGHT * keywords / (best_keywords + KEYWORD_DAMPING)
    whole = rows[0]
    parts = rows[1:]
    best_of_part = parts.max(axis=1, keepdims=True)
    lifted = parts + WEAK_PART_LIFT * (best_of_part.max() - best_of_part) * (parts > 0)
    scores: Scores = WHOLE_REQUEST_WEIGHT * whole + (1 - WHOLE_REQUEST_WEIGHT) * lifted.max(axis=0)
    return scores


def _best_indexes(scores: Scores, bonuses: Scores, limit: int) -> list[int]:
    without_bonus = np.argsort(-scores, kind="stable")[:PLACES_WITHOUT_BONUS]
    with_bonus = np.argsort(-(scores + bonuses), kind="stable")[:limit]
    return list(dict.fromkeys([*without_bonus, *with_bonus]))[:limit]


def _dot(asked: Vectors, tools: Vectors) -> Scores:
    # `@` would wake a pool of threads, which costs more than this much arithmetic.
    similarity: Scores = np.einsum("qd,td->qt", asked, tools)
    return similarity


def _parameter_text(schema: object, depth: int = 6) -> Iterator[str]:
    """Yield the names, descriptions and choices in a JSON Schema, which may be malformed."""
    if not isinstance(schema, dict) or not depth:
        return
    if isinstance(description := schema.get("description"), str):
        yield description
    if isinstance(choices := schema.get("enum"), list):
        yield from map(str, choices)
    for key in ("properties", "$defs"):
        if isinstance(members := schema.get(key), dict):
            for name, member in members.items():
                yield split_name(str(name))
                yield from _parameter_text(member, depth - 1)
    for key in ("items", "anyOf", "oneOf", "allOf"):
        nested = schema.get(key)
        for member in nested if isinstance(nested, list) else [nested]:
            yield from _parameter_text(member, depth - 1)
