"""Changes a host's config files, and takes the changes back. `installs` is the way in.

`jsonc` and `toml` offer the same functions, each from text to text. They address a value by its path, such as
`("hooks", "Stop", 0)`, and leave every other character of the file as it was.
"""

from collections.abc import Iterator
from typing import Any

KeyPath = tuple[str | int, ...]


def value_at(data: Any, path: KeyPath) -> Any:
    """Return the value at a path in parsed data, or None if there is none."""
    for key in path:
        if isinstance(data, dict):
            data = data.get(key)
        elif isinstance(data, list) and isinstance(key, int) and key < len(data):
            data = data[key]
        else:
            return None
    return data


def strings_in(data: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, str]]:
    """Yield each string in parsed data, however deep it lies, with its path."""
    if isinstance(data, str):
        yield path, data
    elif isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from strings_in(value, (*path, key))


def mentions(data: Any, marker: str) -> bool:
    """Say whether some string in parsed data contains `marker`."""
    return any(marker in text for _, text in strings_in(data))
