"""How names and rows become bytes. Any string that JSON allows survives, lone surrogates included."""

import json
import zlib
from typing import Any

COMPRESS_FROM = 1_500  # Bytes. The record that every request writes and reads is usually smaller.
_ZLIB_MARK = b"x"  # Every zlib stream starts with this byte, and no JSON text does.
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode

UNREADABLE = (zlib.error, UnicodeDecodeError, json.JSONDecodeError)
"""What decoding raises for bytes that this module did not write."""


def encode_name(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def decode_name(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def encode_row(value: Any) -> bytes:
    data = encode_name(_to_json(value))
    return data if len(data) < COMPRESS_FROM else zlib.compress(data, level=1)


def decode_row(data: bytes) -> Any:
    return json.loads(decode_name(zlib.decompress(data) if data.startswith(_ZLIB_MARK) else data))
