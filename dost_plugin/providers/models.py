"""Finds a model's window, prices and cache rules from its name, however a host or gateway spells that."""

import re
from dataclasses import replace
from functools import lru_cache
from urllib.parse import unquote

from dost_plugin.providers.price_table import Profile, base_name, price_table
from dost_plugin.settings.schema import ModelSettings

__all__ = ["Profile", "listed_name", "profile", "takes_tools"]

# Local runtimes bill nothing, but keep a prefix cache that saves time.
_LOCAL_ROUTES = {
    "ollama",
    "ollama_chat",
    "hosted_vllm",
    "vllm",
    "lm_studio",
    "lmstudio",
    "llamafile",
    "lemonade",
}
# These models have a cache wherever they are sold, though a gateway's entry often leaves that out.
_ALWAYS_CACHED = re.compile(r"claude|gemini|gpt-\d|o\d")
_OLLAMA_NAME = re.compile(r"^ollama(?:_chat)?/|^[\w.-]+:(?:latest|[\d.x]+[bm])\b")  # ollama/llama3, llama3:8b
_LONG_CONTEXT_SUFFIX = "[1m]"  # Claude Code's way to ask for a window of a million tokens
_VERSION = re.compile(r"(?<!\d)(\d\d?)(?:-(\d\d?))?(?![\db])")


@lru_cache(maxsize=256)
def profile(model: str, overrides: ModelSettings) -> Profile:
    """Return what is known or assumed of a model, with the user's own settings applied."""
    name = _normalise(model)
    found, assumption = _look_up(name.removesuffix(_LONG_CONTEXT_SUFFIX))
    if name.endswith(_LONG_CONTEXT_SUFFIX):
        found = replace(found, window=max(found.window, 1_000_000))
    is_ollama = _OLLAMA_NAME.search(name) and not name.endswith("cloud")
    if is_ollama or (_has_local_route(name) and not name.endswith("cloud")):
        found = replace(found, input_price=0.0, output_price=0.0)

    given = {key: value for key, value in overrides if value is not None}
    if "input_price" in given:
        given["input_price"] /= 1e6  # The setting is for a million tokens.
    if "price_step" in given and found.price_step is None:
        given["price_step_factor"] = 2.0
    found = replace(found, **given)

    if is_ollama and "window" not in given:
        guess = (
            f"Ollama may give {model!r} a context as small as 4,096 tokens, and drops the excess unseen. "
            f"Unless the host reports a window, DOST assumes {found.window:,}. Start Ollama with "
            "OLLAMA_CONTEXT_LENGTH, and set `model.window` to the same in DOST's settings."
        )
    elif assumption and not {"window", "cache_read"} <= given.keys():
        guess = (
            f"The model {model!r} is not in litellm's table, so DOST assumes {assumption}: a window of "
            f"{found.window:,} tokens unless it is told one, and cached tokens at {found.cache_read:g} "
            "of the price. To correct that, set `model.window` and `model.cache_read` in DOST's settings."
        )
    else:
        return found
    return replace(found, guess=guess)


def listed_name(model: str) -> str | None:
    """Return the table's own name for a model, which holds none of the client's text, or None."""
    name = _normalise(model).removesuffix(_LONG_CONTEXT_SUFFIX)
    return _exact_name(name) or price_table().maker_names.get(base_name(name))


def takes_tools(model: str) -> bool:
    """Whether the table lists this model as able to call tools."""
    name = _exact_name(_normalise(model))
    return name is not None and price_table().profiles[name].takes_tools


def _normalise(model: str) -> str:
    return unquote(model).strip().lower()  # On Bedrock the name comes from a URL.


def _has_local_route(name: str) -> bool:
    return not _LOCAL_ROUTES.isdisjoint(name.split("/")[:-1])


def _exact_name(name: str) -> str | None:
    """Return the longest ending of a name that is listed. Hosts put their own routes in front."""
    parts = name.split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((ending for ending in endings if ending in price_table().profiles), None)


def _look_up(name: str) -> tuple[Profile, str | None]:
    """Return a model's profile and, if that is a guess, the words that say what was assumed."""
    table = price_table()
    base = base_name(name)
    exact = table.profiles.get(_exact_name(name) or "")
    from_maker = table.profiles.get(table.maker_names.get(base, ""))

    if _has_local_route(name):
        without_tag = name.replace("ollama_chat/", "ollama/").partition(":")[0]
        if listed := exact or table.profiles.get(without_tag):
            return Profile(window=listed.window, known_to_cache=True), None
        return Profile(known_to_cache=True), "its defaults"
    if exact:
        if exact.cache_read == 1 and _ALWAYS_CACHED.match(base):
            return _with_cache_of(exact, from_maker or Profile()), None
        return exact, None
    if from_maker:
        return from_maker, None
    if resold := table.resold.get(base):
        if not _ALWAYS_CACHED.match(base):
            return Profile(window=resold.window), "the window that other providers give it"
        return (resold if resold.cache_read < 1 else _with_cache_of(resold, Profile())), None

    with_cache = [listed for listed in table.maker_names.values() if table.profiles[listed].cache_read < 1]
    if relative := _nearest_relative(base, with_cache):
        return table.profiles[relative], f"the figures of {relative}"
    return Profile(), "its defaults"


def _with_cache_of(target: Profile, source: Profile) -> Profile:
    fields = ("cache_read", "cache_write", "cache_write_long", "cache_lifetime", "long_lifetime")
    return replace(target, known_to_cache=True, **{field: getattr(source, field) for field in fields})


def _nearest_relative(base: str, names: list[str]) -> str | None:
    """Return the model of the same brand that shares most words, preferring the latest that is not newer."""
    words, version = _words_and_version(base)
    ranked = []
    for name in names:
        other_words, other_version = _words_and_version(base_name(name))
        if other_words[:1] == words[:1] and other_version:
            shared_words = len(set(words) & set(other_words))
            is_newer = other_version > version
            ranked.append((-shared_words, is_newer, abs(other_version - version), len(name), name))
    return min(ranked)[-1] if ranked else None


def _words_and_version(base: str) -> tuple[list[str], float]:
    match = _VERSION.search(base)
    version = int(match[1]) + int(match[2] or 0) / 100 if match else 0
    return re.findall(r"[a-z]+", base), version
