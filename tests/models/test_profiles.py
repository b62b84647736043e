"""Profiles, against a small table in litellm's format: the real one changes with every release."""

import json
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import pytest

from dost_plugin.providers import models, price_table
from dost_plugin.settings.schema import ModelSettings


def entry(provider, window, price=None, read=None, write=None, **more):
    prices = {
        "input_cost_per_token": price,
        "cache_read_input_token_cost": read,
        "cache_creation_input_token_cost": write,
    }
    listed = {key: dollars / 1e6 for key, dollars in prices.items() if dollars is not None}
    return {"litellm_provider": provider, "mode": "chat", "max_input_tokens": window, **listed, **more}


TABLE = {
    "sample_spec": {"litellm_provider": "one of ...", "mode": "one of ...", "max_input_tokens": "a number"},
    "claude-opus-4-5": entry("anthropic", 200_000, 5, 0.5, 6.25),
    "claude-opus-5-5": entry("anthropic", 1_000_000, 4, 0.2, 5),
    "claude-haiku-5-5": entry(
        "anthropic", 900_000, 1, 0.1, 1.25, input_cost_per_token_above_100k_tokens=5e-6
    ),
    "us.anthropic.claude-3-7-sonnet-20250219-v1:0": entry("bedrock", 199_000, 3, 0.3, 3.75),
    "gpt-4": entry("openai", 8192, 30, supports_prompt_caching=True),
    "gpt-4o": entry("openai", 127_000, 2.5, 1.25),
    "gpt-5": entry("openai", 272_000, 1.25, 0.125),
    "gpt-6.2-astra": entry("openai", 922_000, 8, 0.4, 10, cache_creation_input_token_cost_above_12hr=2e-5),
    "gpt-6.2-sol": entry("openai", 921_000, 2, 0.1, 2.5),
    "gateway/openai/gpt-4o": entry("gateway", 64_000, 3),
    "cloud/llama-3-8b": entry("cloud", 16_000, 0.05),
    "cloud/flash": entry(
        "cloud",
        500_000,
        tiered_pricing=[
            {"range": [0, 256_000.0], "input_cost_per_token": 1e-6},
            {"range": [256_000.0, 5e5], "input_cost_per_token": 3e-6},
        ],
    ),
    "ollama/llama3": entry("ollama", 8000, 0),
}


@pytest.fixture
def profile(tmp_path, monkeypatch):
    (tmp_path / "model_prices_and_context_window_backup.json").write_text(json.dumps(TABLE))
    monkeypatch.setattr(price_table, "find_spec", lambda name: SimpleNamespace(origin=tmp_path / "init.py"))
    monkeypatch.setattr(models, "price_table", cache(price_table.price_table.__wrapped__))
    return lambda name, **overrides: models.profile.__wrapped__(name, ModelSettings(**overrides))


@pytest.mark.parametrize(
    "name",
    [
        "claude-opus-4-5",
        "Anthropic/Claude-Opus-4.5",
        "claude-opus-4-5-20251101",
        "vertex_ai/claude-opus-4-5@20251101",
        "bedrock/eu.anthropic.claude-opus-4-5-20251101-v1:0",
        "publishers/anthropic/models/claude-opus-4-5-v2@20251101",
        "us-gov.anthropic.claude-opus-4-5-20251101-v1%3A0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-5-v1",
        "litellm_proxy/anthropic/claude-opus-4-5-latest",
    ],
)
def test_a_listed_model_is_known_under_any_route(profile, name):
    assert profile(name) == models.Profile(200_000, 0.1, 1.25, 2, input_price=5e-6, known_to_cache=True)


def test_a_listed_name_is_the_tables_own(profile):
    names = ["eu.anthropic.claude-opus-4-5-v1:0", "my-secret/gpt-4o", "gpt-4o-my-secret"]
    assert list(map(models.listed_name, names)) == ["claude-opus-4-5", "gpt-4o", None]


def test_the_long_context_suffix_widens_the_window(profile):
    assert (profile("claude-opus-4-5[1m]").window, profile("claude-opus-4-5[1m]").guess) == (1_000_000, None)


def test_a_model_that_only_a_reseller_still_lists_is_known(profile):
    assert (profile("claude-3-7-sonnet-20250219").window, profile("claude-3-7-sonnet").guess) == (
        199_000,
        None,
    )


@pytest.mark.parametrize(
    ("name", "relative"),
    [
        ("claude-opus-5-6", "claude-opus-5-5"),
        ("claude-opus-4-9", "claude-opus-4-5"),
        ("gpt-6.3-astra", "gpt-6.2-astra"),
        ("openai/gpt-5-mock", "gpt-5"),
        ("gpt-mock", "gpt-4o"),
    ],
)
def test_a_new_model_takes_the_figures_of_its_nearest_family(profile, name, relative):
    found = profile(name)
    assert (found.window, found.cache_read) == (profile(relative).window, profile(relative).cache_read)
    assert f"figures of {relative}:" in found.guess


@pytest.mark.parametrize("name", ["m", "", "sample_spec", "\ud800/", "vllm/gpt-5-distilled"])
def test_an_unknown_model_gets_the_defaults(profile, name):
    found = profile(name)
    assert (found.window, found.cache_read, found.cache_write, found.cache_lifetime) == (
        128_000,
        0.1,
        1.25,
        300,
    )
    assert not found.input_price
    assert "128,000" in found.guess and "`model.window`" in found.guess and "\n" not in found.guess


def test_caching_is_absent_only_where_that_is_known(profile):
    assert profile("gpt-4").cache_read == profile("cloud/llama-3-8b").cache_read == 1
    assert (profile("gateway/openai/gpt-4o").cache_read, profile("gateway/openai/gpt-4o").window) == (
        0.5,
        64_000,
    )
    assert (profile("ollama_chat/llama3:8b").cache_read, profile("ollama_chat/llama3:8b").window) == (
        0.1,
        8000,
    )
    assert (profile("meta/Llama-3-8B").cache_read, profile("meta/Llama-3-8B").window) == (0.1, 16_000)


def test_price_steps_and_lifetimes(profile):
    assert (profile("claude-haiku-5-5").price_step, profile("claude-haiku-5-5").price_step_factor) == (
        100_000,
        5,
    )
    assert (profile("cloud/flash").price_step, profile("cloud/flash").price_step_factor) == (256_000, 3)
    assert (profile("gpt-6.2-astra").cache_lifetime, profile("gpt-4o").cache_lifetime) == (1800, 300)


def test_the_users_figures_win_and_end_the_guessing(profile):
    found = profile("m", window=8000, cache_read=1, input_price=2, price_step=5000)
    assert (found.window, found.cache_read, found.input_price, found.guess) == (8000, 1, 2e-6, None)
    assert (found.price_step, found.price_step_factor) == (5000, 2)


def test_the_real_table_is_read_without_importing_litellm():
    code = """
import sys
from dost_plugin.providers.models import ModelSettings, profile
found = profile("gpt-4o", ModelSettings())
print(found.window, found.cache_read, found.guess, "litellm" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "128000 0.5 None False"


@pytest.mark.parametrize("name", ["ollama/llama3", "llama3:8b", "hosted_vllm/qwen", "lm_studio/qwen"])
def test_a_local_model_is_free_unless_the_user_prices_it(profile, name):
    assert profile(name).input_price == 0
    assert profile(name, input_price=2).input_price == 2e-6
    assert profile("ollama/gpt-oss:120b-cloud").input_price is None
