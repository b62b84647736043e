"""What DOST knows of a model: its window, and how its provider caches and bills.

The figures come from the price table in litellm's package, read as a file because importing litellm
takes seconds.
"""

import json
import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from dost_plugin.providers import families
from dost_plugin.settings.schema import ModelSettings


@dataclass(frozen=True, slots=True)
class Profile:
    """The defaults stand for a model of which nothing is known."""

    window: int = 128_000
    cache_read: float = 0.1
    """A multiple of the input price, like the next two. It is 1 only where there is known to be no cache."""
    cache_write: float = 1.25
    cache_write_long: float = 2.0
    """For a request that asks for `long_lifetime`."""
    cache_lifetime: float = 300.0
    price_step: int | None = None
    """The request size above which every token costs `price_step_factor` times as much."""
    price_step_factor: float = 1.0
    input_price: float | None = None
    """Dollars a token, like `output_price`."""
    output_price: float | None = None
    guess: str | None = None
    """For a model that is not listed, a line that tells the user what was assumed and how to set it."""
    long_lifetime: float = 3600.0
    known_to_cache: bool = False
    takes_tools: bool = False


class _Listing(NamedTuple):
    provider: str
    profile: Profile


# Providers that list their own models. Their figures are the fullest, and define the families.
_MAKERS = {"anthropic", "openai", "gemini", "deepseek", "xai", "mistral", "moonshot", "zai", "minimax"}
# Local runtimes bill nothing, but keep a prefix cache that saves time.
_LOCAL = {"ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "lmstudio", "llamafile", "lemonade"}
# These cache wherever they are sold, though a gateway's listing often leaves that out.
_CLOSED = re.compile(r"claude|gemini|gpt-\d|o\d")
_DECORATION = re.compile(
    r"^(?:[a-z-]+\.)+(?=[a-z])|^databricks-"  # us.anthropic.claude-...
    r"|(?:-v\d+(?=[:@])|(?<=\d)-v1$)|[:@].*"  # ...-v1:0, ...:free, ...@20250929
    r"|-20\d\d-?\d\d-?\d\d|-latest"
)
_OLLAMA = re.compile(r"^ollama(?:_chat)?/|^[\w.-]+:(?:latest|[\d.x]+[bm])\b")  # ollama/llama3, or llama3:8b
_STEP = re.compile(r"input_cost_per_token_above_\d+k_tokens")


@lru_cache(maxsize=256)
def profile(model: str, overrides: ModelSettings) -> Profile:
    name = _normal(model)
    found, source = _look_up(name.removesuffix("[1m]"))
    if name.endswith("[1m]"):
        found = replace(found, window=max(found.window, 1_000_000))
    given = {key: value for key, value in overrides if value is not None}
    if "input_price" in given:
        given["input_price"] /= 1e6
    if "price_step" in given and found.price_step is None:
        given["price_step_factor"] = 2.0
    found = replace(found, **given)
    if _OLLAMA.search(name) and not name.endswith("cloud") and "window" not in given:
        guess = (
            f"Ollama may give {model!r} a context as small as 4,096 tokens, and drops the excess unseen. "
            f"Unless the host reports a window, DOST assumes {found.window:,}. Start Ollama with "
            "OLLAMA_CONTEXT_LENGTH, and set `model.window` to the same in DOST's settings."
        )
    elif source and not {"window", "cache_read"} <= given.keys():
        guess = (
            f"The model {model!r} is not in litellm's table, so DOST assumes {source}: a window of "
            f"{found.window:,} tokens unless it is told one, and cached tokens at {found.cache_read:g} "
            "of the price. To correct that, set `model.window` and `model.cache_read` in DOST's settings."
        )
    else:
        return found
    return replace(found, guess=guess)


def listed_name(model: str) -> str | None:
    """The table's own name for a model, which holds none of the client's text; None if it is not listed."""
    listed, own, _ = _table()
    name = _normal(model).removesuffix("[1m]")
    return _exact(name, listed) or own.get(_bare(name))


def takes_tools(model: str) -> bool:
    """Whether the table lists this model as able to call tools."""
    listed, _, _ = _table()
    name = _exact(_normal(model), listed)
    return name is not None and listed[name].takes_tools


def _normal(model: str) -> str:
    return unquote(model).strip().lower()  # Bedrock has it in the path


def _exact(name: str, listed: dict[str, Profile]) -> str | None:
    """The longest end of a name that is listed, since hosts put their own routes in front."""
    parts = name.split("/")
    return next(filter(listed.__contains__, ("/".join(parts[start:]) for start in range(len(parts)))), None)


def _look_up(name: str) -> tuple[Profile, str | None]:
    """A model's figures and, if they are a guess, where they come from."""
    listed, own, resold = _table()
    parts, bare = name.split("/"), _bare(name)
    exact = listed.get(_exact(name, listed) or "")
    if _LOCAL.intersection(parts[:-1]):
        if known := exact or listed.get(name.replace("ollama_chat/", "ollama/").partition(":")[0]):
            return Profile(window=known.window, known_to_cache=True), None
        return Profile(known_to_cache=True), "its defaults"
    if exact:
        if exact.cache_read == 1 and _CLOSED.match(bare):
            return _with_cache_of(listed[own[bare]] if bare in own else Profile(), exact), None
        return exact, None
    if bare in own:
        return listed[own[bare]], None
    if sold := resold.get(bare):
        if _CLOSED.match(bare):
            return sold if sold.cache_read < 1 else _with_cache_of(Profile(), sold), None
        return Profile(window=sold.window), "the window that other providers give it"
    if relative := _nearest(bare, [each for each in own.values() if listed[each].cache_read < 1]):
        return listed[relative], f"the figures of {relative}"
    return Profile(), "its defaults"


def _with_cache_of(source: Profile, target: Profile) -> Profile:
    fields = ("cache_read", "cache_write", "cache_write_long", "cache_lifetime", "long_lifetime")
    return replace(target, known_to_cache=True, **{field: getattr(source, field) for field in fields})


def _bare(name: str) -> str:
    """A name without what providers add to it: route, region, date and revision."""
    return _DECORATION.sub("", name.rpartition("/")[2]).replace(".", "-")


def _nearest(bare: str, names: list[str]) -> str | None:
    """The listed model of the same brand that shares most words, and is the latest not newer than this."""

    def split(name: str) -> tuple[list[str], float]:
        version = re.search(r"(?<!\d)(\d\d?)(?:-(\d\d?))?(?![\db])", name)
        number = int(version[1]) + int(version[2] or 0) / 100 if version else 0
        return re.findall(r"[a-z]+", name), number

    words, version = split(bare)
    ranked = []
    for name in names:
        its_words, its_version = split(_bare(name))
        if its_words[:1] == words[:1] and its_version:
            shared = len(set(words) & set(its_words))
            ranked.append((-shared, its_version > version, abs(its_version - version), len(name), name))
    return min(ranked)[-1] if ranked else None


@cache
def _table() -> tuple[dict[str, Profile], dict[str, str], dict[str, Profile]]:
    """Profiles by listed name; the makers' own listed names by bare name; other profiles by bare name."""
    spec = find_spec("litellm")
    assert spec and spec.origin, "litellm is a dependency"
    file = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    # The hook shrinks each entry as it is read, so the whole table is never in memory.
    entries = json.loads(file.read_bytes(), object_hook=_listing)
    listed: dict[str, Profile] = {}
    own: dict[str, str] = {}
    offers: dict[str, list[Profile]] = {}
    distinct: dict[Profile, Profile] = {}
    for name in sorted(entries, key=len):  # an undated name comes before its snapshots
        if isinstance(entry := entries[name], _Listing):
            figures = entry.profile
            if lifetime := families.cache_lifetime(entry.provider, name):
                figures = replace(figures, cache_lifetime=lifetime)
            figures = listed[name.lower()] = distinct.setdefault(figures, figures)
            if entry.provider in _MAKERS and not name.startswith("ft:"):
                own.setdefault(_bare(name.lower()), name.lower())
            else:
                offers.setdefault(_bare(name.lower()), []).append(figures)
    return listed, own, {bare: _typical(each) for bare, each in offers.items() if bare not in own}


def _typical(offers: list[Profile]) -> Profile:
    """The offer with the median window, among those that price a cache if any does."""
    offers = [offer for offer in offers if offer.cache_read < 1] or offers
    return sorted(offers, key=lambda offer: offer.window)[(len(offers) - 1) // 2]


def _listing(entry: dict[str, Any]) -> Any:
    if "litellm_provider" not in entry:
        return entry  # the table itself, or a part of an entry
    window = entry.get("max_input_tokens") or entry.get("max_tokens")
    if entry.get("mode") not in ("chat", "responses") or not window:
        return None
    tiers = [tier for tier in entry.get("tiered_pricing", ()) if "range" in tier]
    prices = {**tiers[0], **entry} if tiers else entry
    price = prices.get("input_cost_per_token")
    figures: dict[str, Any] = {"input_price": price, "output_price": prices.get("output_cost_per_token")}
    if price:
        figures |= _cache_figures(prices, price)
        steps = [(int(tier["range"][0]), tier.get("input_cost_per_token")) for tier in tiers[1:]]
        steps += [(int(re.sub(r"\D", "", key)) * 1000, entry[key]) for key in filter(_STEP.fullmatch, entry)]
        if dearer := [(size, cost) for size, cost in steps if cost and cost > price]:
            size, cost = min(dearer)
            figures |= {"price_step": size, "price_step_factor": round(cost / price, 4)}
    figures["takes_tools"] = bool(entry.get("supports_function_calling"))
    return _Listing(entry["litellm_provider"], Profile(window=int(window), **figures))


def _cache_figures(prices: dict[str, Any], price: float) -> dict[str, float]:
    read = prices.get("cache_read_input_token_cost") or prices.get("input_cost_per_token_cache_hit")
    # OpenAI's entries all carry this flag; there, no cache price means no discount.
    if not read and prices.get("supports_prompt_caching") and prices["litellm_provider"] != "openai":
        return {"known_to_cache": True}
    write = max(price, prices.get("cache_creation_input_token_cost") or 0)
    hour, half_day = (prices.get(f"cache_creation_input_token_cost_above_{hours}hr") for hours in (1, 12))
    return {
        "cache_read": round(min(1.0, (read or price) / price), 4),
        "cache_write": round(write / price, 4),
        "cache_write_long": round((half_day or hour or (2 * price if write > price else price)) / price, 4),
        "long_lifetime": 3600.0 * (12 if half_day else 1),
        "known_to_cache": bool(read),
    }
