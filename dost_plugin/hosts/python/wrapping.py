"""`dost_plugin.wrap`, which picks the adapter for a client or a function."""

import inspect
from functools import partial
from typing import Any, TypeVar, cast

from dost_plugin import Dost
from dost_plugin.hosts.python import started
from dost_plugin.hosts.python.clients import library_of, wrap_client, wrap_method
from dost_plugin.hosts.python.hidden_steps import HiddenStepStore

T = TypeVar("T")
_LIBRARIES = ("litellm", "openai", "anthropic")


def wrap(target: T, dost: Dost | None = None, *, host: str | None = None) -> T:
    """Return an OpenAI or Anthropic client, or LiteLLM's `completion`, with DOST in front of it.

        client = wrap(OpenAI())
        client.chat.completions.create(model="gpt-5", messages=messages, dost_session="order-4711")

    The original is left as it is. `dost_session` is optional: without it, DOST knows a conversation by its
    history. `host` is the name by which `dost stats` groups the calls, by default the library's.
    """
    if library := library_of(target):
        return cast(T, wrap_client(target, HiddenStepStore(started(dost)), host or library))
    if isinstance(target, type) and target.__module__.partition(".")[0] in _LIBRARIES:
        raise TypeError(f"wrap() takes a client, not its class: write wrap({target.__name__}()).")
    function: Any = target.func if isinstance(target, partial) else target
    function = inspect.unwrap(function, stop=inspect.ismethod)
    client = getattr(getattr(function, "__self__", None), "_client", None)
    if library := library_of(client):
        return cast(T, wrap_method(target, client, HiddenStepStore(started(dost)), host or library))
    # LiteLLM's other functions take other formats. A function from elsewhere is taken for a stand-in.
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    is_completion = getattr(function, "__name__", "").startswith(("completion", "acompletion"))
    if callable(target) and (is_completion or package not in _LIBRARIES):
        from dost_plugin.hosts.litellm.wrapper import wrap_completion

        return cast(T, wrap_completion(cast(Any, target), started(dost), host or "litellm"))
    raise TypeError(
        f"DOST cannot wrap {getattr(function, '__name__', type(target).__name__)}. wrap() takes an OpenAI or "
        "Anthropic client, one of its methods such as client.chat.completions.create, or LiteLLM's "
        "completion or acompletion. Agent frameworks have adapters of their own in dost_plugin.hosts."
    )
