import gzip
import json

import pytest

from dost_plugin.transport.proxy import replies
from dost_plugin.transport.proxy.replies import Framing, Reply, ServerSentEvents

TOO_LONG = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}


def stream(*events, end="\n\n"):
    return "".join(f"event: x\ndata: {json.dumps(event)}{end}" for event in events).encode()


def relay(data, size, streamed, encoding=""):
    reply = Reply(ServerSentEvents() if streamed else Framing(), encoding)
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    return reply, b"".join(reply.feed(chunk) for chunk in [*chunks, b""])


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("end", ["\n\n", "\r\n\r\n"])
def test_usage_and_calls_are_read_wherever_the_chunks_end(size, end):
    data = stream(
        {
            "type": "message_start",
            "message": {"content": [], "usage": {"input_tokens": 9, "output_tokens": 1}},
        },
        {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "a", "name": "Read"}},
        {
            "type": "content_block_start",
            "content_block": {"type": "tool_use", "id": "b", "name": "mcp__dost__recall"},
        },
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 30}},
        end=end,
    )
    reply, passed = relay(data, size, streamed=True)
    assert (passed, reply.usage) == (data, {"input_tokens": 9, "output_tokens": 30})
    assert reply.mcp_calls == [("b", "mcp__dost__recall")]


@pytest.mark.parametrize("size", [1, 10_000])
def test_a_refusal_inside_a_stream_is_kept_back_only_before_any_content(size):
    created = stream({"type": "response.created", "response": {"instructions": "prompt is too long"}})
    text = stream({"type": "response.output_text.delta", "delta": "Hi"})
    failed = stream({"type": "response.failed", "response": {"error": TOO_LONG}}) + b"data: [DONE]\n\n"
    reply, passed = relay(created + failed, size, streamed=True)
    assert (passed, reply.refusal) == (created, failed)
    reply, passed = relay(created + text + failed, size, streamed=True)
    assert (passed, reply.refusal) == (created + text + failed, b"")


@pytest.mark.parametrize(
    ("body", "refused"),
    [
        ({"error": TOO_LONG}, True),
        ({"type": "error", "error": {"message": "prompt is too long: 9 tokens > 8 maximum"}}, True),
        (
            [
                {
                    "error": {
                        "message": "The input token count (9) exceeds the maximum number of tokens allowed"
                    }
                }
            ],
            True,
        ),
        ({"message": "Input is too long for requested model."}, True),
        ({"object": "error", "message": "This model's maximum context length is 8 tokens"}, True),
        ({"error": "the request exceeds the available context size"}, True),
        ({"error": {"message": "Invalid API key"}}, False),
        ({"choices": [{"message": {"content": "It says that the prompt is too long."}}]}, False),
        ({"type": "message", "content": [{"type": "text", "text": "prompt is too long"}]}, False),
    ],
)
def test_each_providers_refusal_and_nothing_else(body, refused):
    data = json.dumps(body).encode()
    reply, passed = relay(data, 9, streamed=False)
    assert (reply.refusal, passed) == ((data, b"") if refused else (b"", data))


def test_a_reply_compressed_against_our_wish_is_read_and_unchanged():
    data = gzip.compress(b'{"usage": {"prompt_tokens": 5}}')
    reply, passed = relay(data, 9, streamed=False, encoding="gzip")
    assert (passed, reply.usage) == (data, {"prompt_tokens": 5})


def test_an_endless_event_is_not_held(monkeypatch):
    monkeypatch.setattr(replies, "MAX_HELD", 10)
    reply = Reply(ServerSentEvents())
    assert [reply.feed(chunk) for chunk in (b"data: 12", b"3456", b"7")] == [b"", b"data: 123456", b"7"]
