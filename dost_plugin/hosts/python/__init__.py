"""What the adapters for Python libraries share. An adapter only translates its library's objects.

There are two kinds of adapter. A framework that runs tools (LangChain, Pydantic AI) is given DOST's tools
like any others, and its adapter needs only `calls.ModelCall`. Elsewhere (LiteLLM, the OpenAI and Anthropic
clients, the Agents SDK) the adapter stands in for the model, and `calls.WrappedCall` answers DOST's tools
without the caller seeing them. `sending` has the loops that send a call's requests.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from dost_plugin import Dost


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failure to import a framework into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        advice = f'In your clone of DOST, run: pip install --upgrade ".[{extra}]"'
        raise ImportError(f"This adapter needs a recent {extra} ({error}). {advice}") from error


def started(dost: Dost | None) -> Dost:
    """Return this instance or a new one, with its embedding models loading in the background."""
    if dost is None:
        dost = Dost()
    elif not isinstance(dost, Dost):
        raise TypeError(
            f"`dost` must be a Dost, such as Dost({{'preset': 'dcp'}}), not {type(dost).__name__}."
        )
    dost.warm_up(wait=False)
    return dost


def to_json(value: Any) -> Any:
    """Return a copy made of dicts and lists. Agents often keep a library's own objects in their history."""
    if isinstance(value, dict):
        return {key: to_json(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(inner) for inner in value]
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True, by_alias=True, warnings=False)
    return value
