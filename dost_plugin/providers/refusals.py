"""Reads the errors in which providers refuse a request for its length."""

import re

_TOO_LONG = re.compile(
    "|".join(
        (
            r"context[_ ]length[_ ]exceeded|request_too_large",  # the codes of OpenAI and Anthropic
            r"(?:prompt|input) (?:is )?too long",  # Anthropic, Bedrock, Ollama
            r"maximum (?:context|prompt|input) (?:length|limit)",  # vLLM, OpenRouter, Mistral, xAI
            r"exceeds? (?:the )?(?:context (?:window|limit)|available context size)",  # OpenAI, llama.cpp
            r"exceeds the maximum number of tokens|request payload size exceeds",  # Gemini
            r"input token count is \d+ but model only supports",  # Vertex AI
            r"(?:longer|greater) than the (?:model.{1,3}s )?context length",  # Together, LM Studio
            r"reduce the length of the messages",  # Groq
            r"token count.{0,30} exceeds the limit of|exceeds the limit of [\d,]+ tokens",  # Copilot
            r"context window exceeds limit",  # MiniMax
            r"exceeded model token limit|token length too long",  # Kimi
            r"length is \d+ while limit is",  # Cerebras
            r"tokens exceed the configured limit",  # Azure
            r"`max_new_tokens` must be <",  # Text Generation Inference
            r"too many (?:input )?tokens",  # Bedrock, Cohere, AI21
        )
    ),
    re.IGNORECASE,
)
# These speak of too many tokens as well, and waiting cures them. A smaller view would be a loss for nothing.
_RATE_LIMIT = re.compile(
    r"rate[\s_-]*limit|throttl|too many requests|please wait|\bper[ _-](?:min|hour|day)", re.IGNORECASE
)
_NUMBER = r"(\d{1,3}(?:,\d{3})+|\d+)"
_WINDOW = re.compile(
    "|".join(
        pattern.replace("<N>", _NUMBER)
        for pattern in (
            r"\bn_ctx\W{1,5}<N>|available context size \(<N>",  # llama.cpp, LM Studio
            r"(?:context|prompt|input) length (?:is |of |\()(?:only )?<N>",  # OpenAI, vLLM, xAI, Together
            r"<N> maximum",  # Anthropic, Mistral
            r"context limit: \d+ \+ \d+ > <N>",  # Anthropic, counting the reply
            r"tokens allowed \(?<N>|model only supports up to <N>",  # Gemini, Vertex AI
            r"(?:the|configured) limit of <N>|while limit is <N>",  # Copilot, Azure, Cerebras
            r"(?:token limit|max input tokens): <N>",  # Kimi, Bedrock
            r"`max_new_tokens` must be <= <N>",  # Text Generation Inference
        )
    ),
    re.IGNORECASE,
)
_PROMPT_TOKENS = re.compile(
    r"n_prompt_tokens\W{1,5}(\d+)|request \((\d+) tokens\)|too long: (\d+) tokens|token count \((\d+)\)"
    r"|(\d+) in the messages|(?:messages (?:resulted in|have)|request has) (\d+) (?:input )?tokens"
)
_WINDOWS = range(512, 20_000_000)
"""A number outside this range is something else, such as a limit in bytes."""


def stated_window(refusal: str) -> int | None:
    """Returns the context window that a refusal for length states, in the provider's tokens."""
    window = _first_number(_WINDOW, refusal)
    return window if window in _WINDOWS and "bytes" not in refusal else None


def stated_prompt_tokens(refusal: str) -> int:
    """Returns how long the provider found the refused request, or 0 if it does not say."""
    return _first_number(_PROMPT_TOKENS, refusal)


def _first_number(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.search(text)
    return int(match[match.lastindex or 0].replace(",", "")[:12]) if match else 0


def says_too_long(text: str) -> bool:
    """Whether this error refuses a request that a smaller view could mend."""
    return bool(_TOO_LONG.search(text)) and not _RATE_LIMIT.search(text)
