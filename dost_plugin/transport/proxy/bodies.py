"""Turns JSON bodies into objects and back, within limits on the memory that one body can take."""

import gzip
import io
import json
import sys
import zlib
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 128 * 2**20
"""The limit for a body, both as sent and once decompressed. Providers refuse far smaller ones."""
MAX_VALUES = 4_000_000
"""A short value takes about 20 times its bytes once parsed. A million tokens of chat stay well below this."""


class TooLarge(Exception):
    """The body has more than `MAX_BYTES`."""


class Unreadable(Exception):
    """The body is not a JSON object that DOST can parse. The message says why."""


def parse(sent: bytes, encoding: str = "") -> dict[str, Any]:
    """`encoding` is the value of the Content-Encoding header."""
    text = _decompress(sent, encoding.strip().lower())
    # Each value follows one of these characters. Counting those inside strings too errs on the safe side.
    if len(text) > MAX_VALUES and sum(map(text.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise Unreadable(f"it has more than {MAX_VALUES:,} commas and brackets")
    try:
        body = _load(text)
    except RecursionError as error:
        raise Unreadable("it is nested too deeply") from error
    except ValueError as error:
        raise Unreadable("it is not valid JSON") from error
    if not isinstance(body, dict):
        raise Unreadable("it is not a JSON object")
    return body


def serialise(body: dict[str, Any]) -> bytes:
    # pydantic is four times as fast as `json`. It refuses half an emoji and deep nesting, and it writes a
    # number that is too large for a float as `Infinity`, which is not JSON.
    with suppress(PydanticSerializationError):
        data = to_json(body)
        if b"Infinity" not in data:
            return data
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return text.encode(errors="backslashreplace")  # Half an emoji becomes a JSON escape again.


def _load(text: bytes) -> Any:
    try:
        return from_json(text)  # It is twice as fast as `json`, but refuses half an emoji and deep nesting.
    except ValueError:
        return json.loads(text)


def _decompress(sent: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return sent
    if encoding not in ("gzip", "zstd"):
        raise Unreadable("it is compressed with neither gzip nor zstd")
    source = io.BytesIO(sent)
    try:
        with gzip.GzipFile(fileobj=source) if encoding == "gzip" else zstd.ZstdFile(source) as file:
            text = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise Unreadable(f"it is not valid {encoding}") from error
    if len(text) > MAX_BYTES:
        raise TooLarge
    return text
