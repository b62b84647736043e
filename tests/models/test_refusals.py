import httpx
import pytest

from dost_plugin.providers.refusals import says_too_long, stated_window
from tests.proxy.serving import history, serving
from tests.support.provider import Provider, Rejected, in_order

TOO_LONG = {
    "OpenAI": '{"code": "context_length_exceeded"}',
    "OpenAI's Responses": "Your input exceeds the context window of this model.",
    "Anthropic": "prompt is too long: 9000 tokens > 8000 maximum",
    "Anthropic, with the reply": "input length and `max_tokens` exceed context limit: 7000 + 4000 > 8000",
    "Anthropic, in bytes": '{"type": "request_too_large"}',
    "Azure": "Input tokens exceed the configured limit of 8000 tokens.",
    "Bedrock": "Input is too long for requested model.",
    "Bedrock, other models": "Too many input tokens. Max input tokens: 8000",
    "Gemini": "The input token count (9000) exceeds the maximum number of tokens allowed (8000).",
    "vLLM": "This model's maximum context length is 8000 tokens.",
    "llama.cpp": "the request exceeds the available context size",
    "xAI": "This model's maximum prompt length is 8000 but the request contains 9000 tokens.",
    "Groq": "Please reduce the length of the messages or completion.",
    "Copilot": "prompt token count of 9000 exceeds the limit of 8000",
    "LM Studio": "The number of tokens to keep from the initial prompt is greater than the context length",
    "MiniMax": "invalid params, context window exceeds limit",
    "Kimi": "Your request exceeded model token limit: 8000",
    "Cerebras": "Current length is 9000 while limit is 8000",
    "Together": "The input (9000 tokens) is longer than the model's context length (8000 tokens).",
    "Text Generation Inference": "`inputs` tokens + `max_new_tokens` must be <= 8000.",
    "Cohere": "too many tokens: the prompt has 9000",
}


@pytest.mark.parametrize("provider", TOO_LONG)
def test_each_providers_wording_is_known(provider):
    assert says_too_long(TOO_LONG[provider])
    assert says_too_long(repr({"message": TOO_LONG[provider], "hint": 'a "quoted" word'}))


@pytest.mark.parametrize(
    "error",
    [
        "Too many tokens, please wait before trying again.",
        "ThrottlingException: Too many tokens",
        "Too many tokens per day.",
        '{"type": "rate_limit_error", "message": "Too many tokens. Reduce the length of the messages."}',
        "The number of images exceeds the limit of 20.",
        "`max_new_tokens` must be strictly positive",
        "Invalid API key",
        "",
    ],
)
def test_rate_limits_and_other_errors_are_not_about_length(error):
    assert not says_too_long(error)


@pytest.mark.parametrize(
    ("error", "status", "tries"), [(TOO_LONG["Kimi"], 400, 2), ("Too many tokens, please wait.", 429, 1)]
)
def test_only_a_refusal_for_length_is_tightened_and_sent_once_more(error, status, tries):
    def refuse(request):
        raise Rejected(error, status)

    with Provider(in_order(refuse)) as provider, serving(provider.url) as proxy:
        reply = httpx.post(f"{proxy.url}/v1/chat/completions", json=history("chat", 12), timeout=60)
    sizes = [request.tokens for request in provider.requests]
    assert (len(set(sizes)), max(sizes), reply.is_success) == (tries, sizes[0], tries == 2)


@pytest.mark.parametrize("provider", TOO_LONG)
def test_the_window_is_read_wherever_a_refusal_states_it(provider):
    assert stated_window(TOO_LONG[provider]) == (8000 if "8000" in TOO_LONG[provider] else None)


@pytest.mark.parametrize(
    ("error", "window"),
    [
        ('{"type":"exceed_context_size_error","n_prompt_tokens":40031,"n_ctx":32768}', 32768),
        ("{'message': 'exceeds the available context size', 'n_ctx': 32768}", 32768),
        ("This model's maximum context length is 32,768 tokens. However, you requested 40,000.", 32768),
        ("The model is loaded with context length of only 4096 tokens", 4096),
        ("Request payload size exceeds the limit of 10485760 bytes.", None),
    ],
)
def test_other_ways_to_state_a_window(error, window):
    assert stated_window(error) == window
