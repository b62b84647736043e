"""JSON bodies to and from bytes, within limits that cap the memory that one body can take."""

import gzip
import io
import json
import sys
import zlib
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 128 * 2**20
"""As sent, and once decompressed. Providers refuse far less."""
MAX_VALUES = 4_000_000
"""A parsed value takes some 20 times the bytes of a short one. A million tokens of chat stay well below."""


class TooLarge(Exception):
    """The body is past `MAX_BYTES`."""


class Unreadable(Exception):
    """The body is no JSON object that DOST can parse; the message says why."""


def parse(sent: bytes, encoding: str = "") -> dict[str, Any]:
    text = _decompress(sent, encoding.strip().lower())
    # Each value follows one of these. Counting them inside strings too errs on the safe side.
    if len(text) > MAX_VALUES and sum(map(text.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise Unreadable(f"it has more than {MAX_VALUES:,} commas and brackets")
    try:
        body = json.loads(text)
    except RecursionError as error:
        raise Unreadable("it is nested too deeply") from error
    except ValueError as error:
        raise Unreadable("it is not valid JSON") from error
    if not isinstance(body, dict):
        raise Unreadable("it is not a JSON object")
    return body


def serialise(body: dict[str, Any]) -> bytes:
    with suppress(PydanticSerializationError):  # half an emoji, or deep nesting
        quick = to_json(body)  # four times as fast, but it writes a number past a float's range as a word
        if b"Infinity" not in quick:
            return quick
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.encode(errors="backslashreplace")  # half an emoji goes back to being a JSON escape


def _decompress(sent: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return sent
    if encoding not in ("gzip", "zstd"):
        raise Unreadable("it is compressed with neither gzip nor zstd")
    try:
        with (
            gzip.GzipFile(fileobj=io.BytesIO(sent)) if encoding == "gzip" else zstd.ZstdFile(io.BytesIO(sent))
        ) as file:
            text = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise Unreadable(f"it is not valid {encoding}") from error
    if len(text) > MAX_BYTES:
        raise TooLarge
    return text
