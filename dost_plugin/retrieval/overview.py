"""Says in few words what a list of tools is good for."""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

from dost_plugin.core.tokens import estimate_tokens
from dost_plugin.retrieval.terms import split_name, terms

_VAGUE = frozenset(terms("add api create delete find get info list mcp read search server set tool update"))
_SERVER = re.compile(r".+__(?=.)|[^_.]+[_.](?=.)")


def server_of(name: str) -> str:
    """Return the prefix that hosts give to one server's tools, such as `mcp__github__` or `git_`, if any."""
    match = _SERVER.match(name)
    if match is None:
        return ""
    prefix = match[0]
    is_only_a_verb = "__" not in prefix and _VAGUE.issuperset(terms(prefix))
    return "" if is_only_a_verb else prefix


def overview(hidden: Collection[str], all_names: tuple[str, ...], tokens: int) -> str:
    """List the hidden names if they fit in `tokens`, or else their topics, such as `git, file, issue`."""
    servers: dict[str, list[str]] = {}
    for name in hidden:
        servers.setdefault(server_of(name), []).append(name)
    listed = ", ".join(_listed(server, names) for server, names in servers.items())
    return listed if estimate_tokens(listed) <= tokens else _topics(all_names, tokens)


def _listed(server: str, names: list[str]) -> str:
    """Write a shared prefix once, as a shell would: `git_{add,log}`."""
    if not server or len(names) == 1:
        return ", ".join(names)
    return f"{server}{{{','.join(name.removeprefix(server) for name in names)}}}"


@lru_cache(maxsize=16)
def _topics(names: tuple[str, ...], tokens: int) -> str:
    """Pick, again and again, the word that stands in the most names that have no topic yet."""
    uncovered = [_words(name) for name in names]
    topics: list[str] = []
    while counts := Counter(stem for words in uncovered for stem in words):
        stem = counts.most_common(1)[0][0]
        topic = next(words[stem] for words in uncovered if stem in words)
        if estimate_tokens(", ".join([*topics, topic])) > tokens:
            break
        topics.append(topic)
        uncovered = [words for words in uncovered if stem not in words]
    return ", ".join(topics)


def _words(name: str) -> dict[str, str]:
    """Return the telling words of a name, by their stems."""
    words = (word for word in split_name(name).lower().split() if not word.isdigit())
    return {stem: word for word in words for stem in terms(word)[:1] if stem not in _VAGUE}
