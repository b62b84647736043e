"""The words in which providers refuse a request for its length."""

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


def says_too_long(text: str) -> bool:
    """Whether this error refuses a request that a smaller view could mend."""
    return bool(_TOO_LONG.search(text)) and not _RATE_LIMIT.search(text)
