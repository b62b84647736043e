"""Chooses the tools for a user's message, and the companions of a tool that turned out to be needed."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dost_plugin.retrieval.catalogue import Catalogue, Match
from dost_plugin.retrieval.models import Encoder
from dost_plugin.retrieval.overview import server_of
from dost_plugin.retrieval.terms import terms
from dost_plugin.retrieval.usage import UsageRecord

Choice = list[tuple[str, float]]
"""The names of tools with their scores, the best first."""

_ALWAYS_CHOSEN = 3
_LEAST_SHARE_OF_BEST = 0.5  # A fourth or fifth tool that scores less is almost never needed.
_FRAGMENT_TERMS = 2  # As in "and tomorrow?"
_BRIEF_TERMS = 6
_CARRIED_TOOLS = 2  # Of the previous message's, for a follow-up.
_CARRIED_SHARE = 0.8  # What is left of their scores.
_CLOSING_QUESTION = re.compile(r"(?:[^.!?\n。？]|\.(?=\S))+[?？]\W*\Z")

_VOTING_PLACES = 20  # Of each list of companions.
_VOTE_DAMPING = 3  # The larger it is, the less a list's first place counts for over its second.
_PARTNER_VOTES = 4  # What the project has done outweighs any guess.


@dataclass(frozen=True)
class Ranker:
    """Everything that goes into the ranking of a project's tools."""

    catalogue: Catalogue
    encoder: Encoder | None
    usage: UsageRecord

    def rank(self, query: str, limit: int) -> list[Match]:
        return self.catalogue.rank(query, self.encoder, limit, self.usage)


def choose(ranker: Ranker, words: str, reply: str, previous: Choice, limit: int) -> Choice:
    """Choose tools for the user's `words`, given the model's last `reply` and the previous choice."""
    term_count = len(terms(words[:400]))
    if term_count <= _BRIEF_TERMS and (question := _CLOSING_QUESTION.search(reply[-300:])):
        words = f"{question[0].strip()}\n{words}"  # "Shall I open a pull request?" "Yes."

    ranked = ranker.rank(words, limit)
    matches = ranked[:_ALWAYS_CHOSEN]
    for match in ranked[_ALWAYS_CHOSEN:]:
        if match.score + match.bonus > _LEAST_SHARE_OF_BEST * ranked[0].score:
            matches.append(match)
    choice = [(match.tool.name, match.score) for match in matches]
    if not previous:
        return choice

    best_now = choice[0][1]
    best_before = previous[0][1]
    if best_now <= best_before and not any(match.is_clear for match in matches):
        return previous
    # A few words that say less than the message before them probably continue it.
    says_less = term_count <= _BRIEF_TERMS and best_now < _CARRIED_SHARE * best_before
    if term_count <= _FRAGMENT_TERMS or says_less:
        return _carry_over(previous, choice, limit)
    return choice


def _carry_over(previous: Choice, choice: Choice, limit: int) -> Choice:
    scores = {name: score * _CARRIED_SHARE for name, score in previous[: min(_CARRIED_TOOLS, limit - 1)]}
    for name, score in choice:
        if name in scores or len(scores) < limit:
            scores[name] = max(score, scores.get(name, score))
    return sorted(scores.items(), key=lambda entry: -entry[1])


def companions(
    ranker: Ranker, words: str, *, needed: Sequence[str], present: Collection[str], tokens: float
) -> list[str]:
    """Guess which tools a task will need next. They are not `present`, and take up at most `tokens`.

    `needed` are the tools that it has just turned out to need, the surest first. Four lists vote, each by its
    order alone, since their scores have no common scale.
    """
    sizes = {tool.name: tool.tokens for tool in ranker.catalogue.tools}
    for_the_request = [match.tool.name for match in ranker.rank(words, len(sizes))]
    server = server_of(needed[0])
    of_the_same_server = [name for name in for_the_request if server and server_of(name) == server]
    lists = [
        (_PARTNER_VOTES, ranker.usage.partners(needed)),
        (1, ranker.catalogue.similar_to(needed[0], ranker.encoder)),
        (1, of_the_same_server),
        (1, for_the_request),
    ]
    votes: dict[str, float] = defaultdict(float)
    for weight, names in lists:
        absent = [name for name in dict.fromkeys(names) if name in sizes and name not in present]
        for place, name in enumerate(absent[:_VOTING_PLACES]):
            votes[name] += weight / (_VOTE_DAMPING + place)

    chosen = []
    for name in sorted(votes, key=lambda name: -votes[name] / sizes[name] ** 0.5):  # Small tools come first.
        if sizes[name] <= tokens:
            chosen.append(name)
            tokens -= sizes[name]
    return chosen
