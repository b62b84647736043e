"""What the hosts' readers share: a saved file, the place where a host keeps them, and a few helpers."""

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.providers.usage import Usage, read_usage

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 512 << 20
NOT_JSON = "line that is not JSON"
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".zst": zstd.open}
_PREFACE = re.compile(r"\AExporting session: \w+")  # OpenCode prints this before an export


@dataclass(frozen=True)
class Place:
    """Where a host keeps its sessions."""

    folder: Path
    pattern: str
    """A glob pattern for the files, or for folders of them."""
    variable: str = ""
    """The environment variable by which the host lets the user move the folder."""

    @staticmethod
    def at_home(folder: str, pattern: str, *, variable: str) -> "Place":
        return Place(Path(os.environ.get(variable) or Path.home() / folder), pattern, variable)


@dataclass
class SavedFile:
    """A file that is read when it is first needed. A database has no text, so its reader opens the path."""

    path: Path
    skipped: Counter[str] = field(default_factory=Counter)
    """What `records` left out, by kind."""

    @property
    def is_database(self) -> bool:
        return self.path.suffix == ".db"

    @cached_property
    def text(self) -> str:
        if self.is_database:
            return ""
        try:
            with _OPENERS.get(self.path.suffix, open)(self.path, "rb") as file:
                too_large = self.path.stat().st_size > MAX_BYTES
                data: bytes = b"" if too_large else file.read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
            raise DostError(getattr(error, "strerror", None) or str(error)) from error
        if too_large or len(data) > MAX_BYTES:
            raise DostError(f"it is larger than the limit of {MAX_BYTES >> 20} MB")
        # A file that is still being written can end in the middle of a character.
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()

    @cached_property
    def records(self) -> list[Json]:
        """The objects in a JSON document, or in JSON Lines."""
        text = _PREFACE.sub("", self.text).strip()
        try:
            document = json.loads(text or "[]")
        except RecursionError as error:
            raise DostError("its JSON is nested too deeply") from error
        except ValueError as error:
            values = list(self._lines(text))
            # Lines of a broken document can parse by themselves, so a lone bracket settles which it is.
            if re.match(r"[\[{]\s*\n", text) or (not values and text[0] in "[{"):
                raise DostError(f"its JSON is broken or cut off: {error}") from error
        else:
            values = document if isinstance(document, list) else [document]
        records = [value for value in values if isinstance(value, dict)]
        self.skipped += Counter({"malformed record": len(values) - len(records)})
        return records

    def _lines(self, text: str) -> Iterator[Any]:
        lines = [line for line in text.split("\n") if line.strip()]  # not splitlines: JSON may hold U+2028
        for number, line in enumerate(lines, 1):
            try:
                yield json.loads(line)
            except (ValueError, RecursionError):
                self.skipped["last line, cut off" if number == len(lines) else NOT_JSON] += 1


def is_from_model(item: Json) -> bool:
    """Whether a message, or an item of the Responses API, is part of the model's reply."""
    kind = str(item.get("type", ""))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def reply_text(message: Json) -> str:
    """Return what a reply says, apart from its calls and its thinking."""
    content = message.get("content") if message.get("role") == "assistant" else None
    if not isinstance(content, list):
        return str(content or "")
    blocks = (block for block in content if isinstance(block, dict))
    return "".join(
        f"{block.get('text')}\n" for block in blocks if block.get("type") in ("text", "output_text")
    )


def one_hour_writes(usage: Json) -> int:
    """Return the tokens that Anthropic's usage says were written to the one-hour cache."""
    return token_count((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"))


def token_count(value: str | float | None) -> int:
    """Read a count. A file that went through another tool can have 12.0 or "12" where the host wrote 12."""
    return int(float(value or 0))


def recorded_usage(counts: Json) -> Usage | None:
    """Read a provider's usage object, as a file has it."""
    return read_usage(_with_whole_numbers(counts))


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_whole_numbers(item) for name, item in value.items()}
    return token_count(value) if re.fullmatch(r"[0-9]+(\.0)?", str(value)) else value
