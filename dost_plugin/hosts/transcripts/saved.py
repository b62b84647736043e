"""What a host's reader works with: a saved file, and the place where such files are kept."""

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

from dost_plugin.core.errors import DostError
from dost_plugin.reports.replay.transcript import Json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 512 << 20
NOT_JSON = "line that is not JSON"
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".zst": zstd.open}
_PREFACE = re.compile(r"\AExporting session: \w+")  # what a terminal shows before an export


@dataclass(frozen=True)
class Place:
    folder: Path
    pattern: str
    """Matches files, or folders of them."""
    variable: str = ""
    """The environment variable by which the host lets the user move the folder."""

    @staticmethod
    def at_home(folder: str, pattern: str, *, variable: str) -> "Place":
        return Place(Path(os.environ.get(variable) or Path.home() / folder), pattern, variable)


@dataclass
class SavedFile:
    """It is read when first asked for. A database has no text: its reader opens the path."""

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
