"""One of the user's config files, read into memory for editing."""

import codecs
from pathlib import Path
from typing import Any

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.editing import KeyPath, jsonc, mentions, toml, value_at


class ConfigFile:
    """A text file, which can also be edited by path if it is TOML or JSON. Nothing here writes to disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._format = toml if path.suffix == ".toml" else jsonc
        try:
            saved = path.read_bytes() if path.exists() else None
            self.saved_text = None if saved is None else saved.decode("utf-8-sig")
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from error
        self._has_bom = bool(saved and saved.startswith(codecs.BOM_UTF8))
        self.text = self.saved_text
        """The text with the edits so far. None means that there is no such file, or should be none."""

    def encoded(self) -> bytes:
        return (self.text or "").encode("utf-8-sig" if self._has_bom else "utf-8")

    def is_blank(self) -> bool:
        return not (self.text or "").strip()

    def get(self, *path: str | int) -> Any:
        """Return the value at a path, or None if there is none. With no path, return all the data."""
        return value_at(self._load(self.text), path)

    def get_saved(self, *path: str | int) -> Any:
        """Return a value as it is on disk, without the edits."""
        return value_at(self._load(self.saved_text), path)

    def source_at(self, path: KeyPath) -> str:
        """Return an existing value as it was typed."""
        return str(self._format.source_at(self._editable(), path))

    def put(self, path: KeyPath, value: Any) -> None:
        self.put_source(path, self._format.dump(value))

    def put_source(self, path: KeyPath, source: str) -> None:
        self._check_containers(path[:-1], list if isinstance(path[-1], int) else dict)
        self.text = self._format.put(self._editable(), path, source)

    def append(self, path: KeyPath, value: Any) -> None:
        self._check_containers(path, list)
        self.text = self._format.append(self._editable(), path, value)

    def remove(self, path: KeyPath) -> None:
        if self.get(*path) is not None:
            self.text = self._format.remove(self._editable(), path)

    def remove_if_empty(self, path: KeyPath, keep_depth: int = 0) -> None:
        """Remove the table or list at a path if it is empty, and so its parents below `keep_depth` keys."""
        for depth in range(len(path), keep_depth, -1):
            if self.get(*path[:depth]) in ({}, []) and not self._has_comment(path[:depth]):
                self.remove(path[:depth])

    def remove_items(self, path: KeyPath, marker: str) -> None:
        """Remove the items of a list in which some string contains `marker`.

        An item may be a group with a list of its own, as a group of hooks is. If the user has added to that
        list, the group stays with what they added.
        """
        items = self.get(*path)
        if not isinstance(items, list):
            return
        for index, item in reversed(list(enumerate(items))):
            if not mentions(item, marker):
                continue
            shared = [key for key in item if _is_shared(item[key], marker)] if isinstance(item, dict) else []
            if shared:
                self.remove_items((*path, index, shared[0]), marker)
            else:
                self.remove((*path, index))

    def add_line(self, line: str) -> None:
        text = self.text or ""
        newline = "\r\n" if "\r\n" in text else "\n"
        if text and not text.endswith("\n"):
            self.text = text + newline + line
        else:
            self.text = text + line + newline

    def remove_line(self, line: str) -> None:
        if self.text is None:
            return
        kept = "".join(one for one in self.text.splitlines(keepends=True) if one.rstrip() != line)
        if self.text.endswith(line):  # the line break before it was added with it
            kept = kept.removesuffix("\n").removesuffix("\r")
        self.text = kept

    def is_valid(self, text: str) -> bool:
        try:
            self._load(text)
        except DostError:
            return False
        return True

    def _has_comment(self, path: KeyPath) -> bool:
        return self._format is jsonc and "/" in self.source_at(path)

    def _editable(self) -> str:
        if self._format is jsonc and self.is_blank():
            return jsonc.EMPTY
        return self.text or ""

    def _load(self, text: str | None) -> Any:
        try:
            data = self._format.load(text) if text and text.strip() else {}
        except (ValueError, RecursionError) as error:
            raise self._unreadable(error) from error
        if not isinstance(data, dict):
            raise DostError(f"{self.path} must hold an object. It was left as it is.")
        return data

    def _check_containers(self, path: KeyPath, last_kind: type) -> None:
        """Refuse to edit below a value that is not a table or list, where one is needed."""
        for depth in range(1, len(path) + 1):
            kind = last_kind
            if depth < len(path):
                kind = list if isinstance(path[depth], int) else dict
            parent = self.get(*path[: depth - 1])
            if isinstance(parent, dict) and not isinstance(parent.get(path[depth - 1], kind()), kind):
                name = ".".join(map(str, path[:depth]))
                wanted = "a list" if kind is list else "an object"
                raise DostError(f"In {self.path}, `{name}` must be {wanted}. It was left as it is.")

    def _unreadable(self, error: Exception) -> DostError:
        return DostError(f"Cannot read {self.path}: {error}. It was left as it is.")


def _is_shared(value: Any, marker: str) -> bool:
    """Say whether this is a list of tables that has both DOST's and the user's."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return False
    return {mentions(item, marker) for item in value} == {True, False}
