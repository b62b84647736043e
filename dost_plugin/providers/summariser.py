"""Calls the summary model that the user has named, through litellm."""

import os

from dost_plugin.core.errors import DostError
from dost_plugin.core.services import Completion
from dost_plugin.providers.models import profile
from dost_plugin.settings.schema import ModelSettings


def summarise(
    model: str,
    instructions: str,
    text: str,
    *,
    api_base: str | None,
    max_tokens: int,
    timeout: float,
    example: tuple[str, str] | None = None,
) -> Completion:
    """Ask the model to summarise `text`. `example` is a text and its summary, shown to the model first.

    This blocks, and the first call takes seconds to import litellm, so no request may wait for it.
    Raises `DostError` if the call fails.
    """
    # On import litellm would fetch its price table, and load a `.env` that may have come with a cloned
    # repository and name another endpoint.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True  # it prints hints to stdout, which some hosts read as protocol

    messages = [{"role": "system", "content": instructions}]
    if example:
        messages.append({"role": "user", "content": example[0]})
        messages.append({"role": "assistant", "content": example[1]})
    # A result can hold half an emoji, which cannot be encoded for the request.
    messages.append({"role": "user", "content": text.encode("utf-8", "replace").decode()})
    try:
        response = litellm.completion(
            model=model,
            messages=messages,
            api_base=api_base,
            max_tokens=max_tokens,
            timeout=timeout,
            max_retries=0,
        )
        choice = response.choices[0]
        usage = response.usage
    except Exception as error:  # litellm's errors share no base class
        raise DostError(f"The summary model {model} failed: {error}") from error
    prices = profile(model, ModelSettings())
    cost = None
    if prices.input_price is not None and prices.output_price is not None:
        cost = usage.prompt_tokens * prices.input_price + usage.completion_tokens * prices.output_price
    return Completion(
        text=choice.message.content or "",
        complete=choice.finish_reason == "stop",
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cost=cost,
    )
