"""Reads the table of models' windows and prices that comes with litellm.

The table is read as a file, because importing litellm takes seconds.
"""

import json
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from dost_plugin.providers import families


@dataclass(frozen=True, slots=True)
class Profile:
    """What DOST knows of a model. The defaults stand for a model of which nothing is known."""

    window: int = 128_000
    """The most tokens that a request may have."""
    cache_read: float = 0.1
    """The price of a cached token, as a multiple of the input price. It is 1 if there is no cache."""
    cache_write: float = 1.25
    """The price of a token that is written to the cache, as a multiple of the input price."""
    cache_write_long: float = 2.0
    """The same for a request that asks for `long_lifetime`."""
    cache_lifetime: float = 300.0
    """The seconds for which an unused cache entry lasts."""
    price_step: int | None = None
    """The request size above which every token costs `price_step_factor` times as much."""
    price_step_factor: float = 1.0
    input_price: float | None = None
    """Dollars for one token, like `output_price`. None if the price is not known, and 0 if it is free."""
    output_price: float | None = None
    guess: str | None = None
    """For a model that is not listed, a line that tells the user what was assumed and how to set it."""
    long_lifetime: float = 3600.0
    """The longer cache lifetime that a request can ask for, in seconds."""
    known_to_cache: bool = False
    """The table says that the model has a cache. Otherwise the cache figures are only defaults."""
    takes_tools: bool = False


class PriceTable(NamedTuple):
    """All names are in lower case. A base name is what `base_name` returns."""

    profiles: dict[str, Profile]
    """Every model, by the name under which it is listed."""
    maker_names: dict[str, str]
    """For each base name, the name under which the model's own maker is listed."""
    resold: dict[str, Profile]
    """For each base name that only other providers sell, a typical one of their profiles."""


class _Entry(NamedTuple):
    provider: str
    profile: Profile


# These providers sell their own models, and their entries are the most complete.
_MAKERS = {"anthropic", "openai", "gemini", "deepseek", "xai", "mistral", "moonshot", "zai", "minimax"}
_NAME_AFFIXES = re.compile(
    r"^(?:[a-z-]+\.)+(?=[a-z])|^databricks-"  # us.anthropic.claude-...
    r"|(?:-v\d+(?=[:@])|(?<=\d)-v1$)|[:@].*"  # ...-v1:0, ...:free, ...@20250929
    r"|-20\d\d-?\d\d-?\d\d|-latest"
)
_PRICE_STEP_FIELD = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


def base_name(name: str) -> str:
    """Return a model's name without what providers add to it: a route, a region, a date or a revision."""
    return _NAME_AFFIXES.sub("", name.rpartition("/")[2]).replace(".", "-")


@cache
def price_table() -> PriceTable:
    spec = find_spec("litellm")
    assert spec and spec.origin, "litellm is a dependency"
    file = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    # The hook shrinks each entry as it is read, so the whole table is never in memory.
    entries = json.loads(file.read_bytes(), object_hook=_read_entry)

    table = PriceTable({}, {}, {})
    resellers: dict[str, list[Profile]] = {}
    shared: dict[Profile, Profile] = {}  # Many models have equal figures, and share one object.
    for listed_name in sorted(entries, key=len):  # An undated name comes before its snapshots.
        entry = entries[listed_name]
        if not isinstance(entry, _Entry):
            continue
        profile = entry.profile
        if lifetime := families.cache_lifetime(entry.provider, listed_name):
            profile = replace(profile, cache_lifetime=lifetime)
        profile = shared.setdefault(profile, profile)
        name = listed_name.lower()
        table.profiles[name] = profile
        if entry.provider in _MAKERS and not name.startswith("ft:"):
            table.maker_names.setdefault(base_name(name), name)
        else:
            resellers.setdefault(base_name(name), []).append(profile)
    for name, profiles in resellers.items():
        if name not in table.maker_names:
            table.resold[name] = _typical(profiles)
    return table


def _typical(profiles: list[Profile]) -> Profile:
    """Return the profile with the median window, among those with a cache if any has one."""
    profiles = [profile for profile in profiles if profile.cache_read < 1] or profiles
    return sorted(profiles, key=lambda profile: profile.window)[(len(profiles) - 1) // 2]


def _read_entry(entry: dict[str, Any]) -> Any:
    """Turn a chat model's JSON into an `_Entry`, and another model's into None."""
    if "litellm_provider" not in entry:
        return entry  # This is the table itself, or a part of an entry.
    window = entry.get("max_input_tokens") or entry.get("max_tokens")
    if entry.get("mode") not in ("chat", "responses") or not window:
        return None
    tiers = [tier for tier in entry.get("tiered_pricing", ()) if "range" in tier]
    prices = {**tiers[0], **entry} if tiers else entry
    price = prices.get("input_cost_per_token")
    fields = _cache_fields(prices, price) | _price_step_fields(entry, tiers[1:], price) if price else {}
    profile = Profile(
        window=int(window),
        input_price=price,
        output_price=prices.get("output_cost_per_token"),
        takes_tools=bool(entry.get("supports_function_calling")),
        **fields,
    )
    return _Entry(entry["litellm_provider"], profile)


def _cache_fields(prices: dict[str, Any], price: float) -> dict[str, Any]:
    read = prices.get("cache_read_input_token_cost") or prices.get("input_cost_per_token_cache_hit")
    # All of OpenAI's entries have this flag, so there the lack of a cache price means no discount.
    if not read and prices.get("supports_prompt_caching") and prices["litellm_provider"] != "openai":
        return {"known_to_cache": True}
    write = max(price, prices.get("cache_creation_input_token_cost") or 0)
    write_for_hour = prices.get("cache_creation_input_token_cost_above_1hr")
    write_for_half_day = prices.get("cache_creation_input_token_cost_above_12hr")
    write_long = write_for_half_day or write_for_hour or (2 * price if write > price else price)
    return {
        "cache_read": round(min(1.0, (read or price) / price), 4),
        "cache_write": round(write / price, 4),
        "cache_write_long": round(write_long / price, 4),
        "long_lifetime": 3600.0 * (12 if write_for_half_day else 1),
        "known_to_cache": bool(read),
    }


def _price_step_fields(entry: dict[str, Any], tiers: list[dict[str, Any]], price: float) -> dict[str, Any]:
    """Find the smallest request size above which the input price is higher."""
    steps = [(int(tier["range"][0]), tier.get("input_cost_per_token")) for tier in tiers]
    for field, cost in entry.items():
        if match := _PRICE_STEP_FIELD.fullmatch(field):
            steps.append((int(match[1]) * 1000, cost))
    higher = [(size, cost) for size, cost in steps if cost and cost > price]
    if not higher:
        return {}
    size, cost = min(higher)
    return {"price_step": size, "price_step_factor": round(cost / price, 4)}
