"""What the providers' docs say of a family of models, and litellm's price table does not."""

import re

_OTHER_MAKERS = re.compile(
    r"deepseek|kimi|moonshot|glm|minimax|qwen|mimo|gpt-|gemini|gemma|grok|mistral|devstral|llama"
)
_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(?P<major>\d)(?:[-.](?P<minor>\d)\b)?\b")
_GPT = re.compile(r"gpt-(?P<major>\d)(?:[-.](?P<minor>\d)\b)?\b")
# The makers' own spelling of a name. Clouds and gateways add to it, and have rules of their own.
_ANTHROPIC_NAME = re.compile(r"(?:anthropic/)?claude-[a-z]+-\d(?:-\d)?(?:-\d{8})?")
_OPENAI_NAME = re.compile(r"(?:openai/)?gpt-[\w.-]+")


def binds_thinking(model: str) -> bool:
    """Whether the signature of the model's thinking covers all that came before it.

    The answer is yes for a name that DOST cannot place, since that may be an alias of such a model.
    """
    name = model.lower()
    if claude := _CLAUDE.search(name):
        return _version(claude) > (5, 0)
    return "claude" in name or not _OTHER_MAKERS.search(name)


def takes_tool_references(model: str) -> bool:
    """Whether Anthropic's API lets a tool result load a deferred tool, with no beta header."""
    claude = _CLAUDE.search(model)
    return bool(claude and _ANTHROPIC_NAME.fullmatch(model) and _version(claude) >= (4, 5))


def takes_additional_tools(model: str) -> bool:
    """Whether OpenAI's API takes an `additional_tools` item in mid-history."""
    gpt = _GPT.search(model)
    return bool(gpt and _OPENAI_NAME.fullmatch(model) and _version(gpt) >= (5, 4) and "nano" not in model)


def requires_call_signatures(model: str) -> bool:
    """Whether a model on Google's API wants a signature on the current turn's calls, as Gemini 3 does."""
    return not re.search(r"gemini-[12]\b|gemma", model)


def calls_functions(model: str) -> bool:
    """Whether a model on Google's API takes function declarations. Image and speech models refuse them."""
    return not re.search(r"gemma|-image|-tts", model)


def cache_lifetime(provider: str, model: str) -> float | None:
    """Return the seconds that an unused cache entry typically lives, or None for the usual five minutes."""
    if provider == "deepseek":
        return 3 * 3600  # its docs say "hours to days"
    gpt = _GPT.search(model)
    version = _version(gpt) if gpt else (0, 0)
    # Before GPT-5.5 the long retention is only a default, which Azure does not share.
    if version >= (5, 5) or (provider == "openai" and version >= (4, 1)):
        return 1800
    return None


def _version(match: re.Match[str]) -> tuple[int, int]:
    return int(match["major"]), int(match["minor"] or 0)
