"""The record of each install, and the one way in which an install changes the user's files.

    with installs.editing("codex", folder) as install:
        install.set_value(folder / "config.toml", ("openai_base_url",), url)

`editing` first takes back, in memory, what the last install in that place did. The block then sees the user's
own config and makes its changes anew. At the end all files are replaced together, and a record of the changes
goes to `installs/` in DOST's folder. `undo` takes an install back and makes no new changes.

The record says what each change was and what it replaced. It holds no copy of a file, because configs hold
keys. A change is taken back only where it still stands, so whatever has been changed since stays.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from dost_plugin.core.errors import DostError
from dost_plugin.hosts.editing import KeyPath, strings_in
from dost_plugin.settings import paths

if TYPE_CHECKING:
    from dost_plugin.hosts.editing.config_file import ConfigFile


@dataclass
class Change:
    kind: Literal["value", "item", "line", "file"]
    file: str
    path: list[str | int] = field(default_factory=list)
    value: Any = None
    marker: str = ""
    """Text by which the value is known as DOST's even after it has been edited or moved."""
    replaced: str | None = None
    """The source text of the value that was there."""
    existing_depth: int = 0
    """How many keys of the path existed. The tables and lists below them were made for this change."""


@dataclass
class Record:
    host: str
    place: str
    """The folder whose config was changed. With the host, it identifies the install."""
    url: str = ""
    """DOST's base URL, if the install put one into the config."""
    changes: list[Change] = field(default_factory=list)
    blank_files: dict[str, str | None] = field(default_factory=dict)
    """The config files that were missing (None), or held only this white space."""
    new_folders: list[str] = field(default_factory=list)


def recorded(host: str) -> list[Record]:
    """Return the installs in a host, wherever they were made."""
    records = map(_read_record, sorted(_folder().glob(f"{host}-*.json")))
    return [record for record in records if record]


def record_of(host: str, place: Path) -> Record | None:
    return _read_record(_record_file(host, place))


def places(host: str, *current: Path) -> list[Path]:
    """Return where an uninstall must look: the `current` places, and every recorded one."""
    known = [*current, *(Path(record.place) for record in recorded(host))]
    return list({place.resolve(): place for place in known}.values())


def remember(host: str, place: Path) -> None:
    """Make sure that `dost uninstall` will look in this place, by writing an empty record if it has none.

    An install has no record if DOST 0.2.0 made it, or if the record was lost.
    """
    if record_of(host, place) is None:
        with suppress(DostError):
            _write_together({_record_file(host, place): _encode(Record(host, str(place)))})


def each_place(folders: Iterable[Path], uninstall: Callable[[Path], list[str]]) -> Iterator[str]:
    """Uninstall from each folder. One that fails does not stop the others, and is reported at the end."""
    failures = []
    for folder in folders:
        try:
            yield from uninstall(folder)
        except DostError as error:
            failures.append(str(error))
    if failures:
        raise DostError("\n".join(failures))


@contextmanager
def editing(host: str, place: Path) -> Iterator["Install"]:
    """Replace the last install in a place with the block's changes. If the block raises, no file changes."""
    from filelock import FileLock

    lock = FileLock(_folder() / "lock")
    try:
        for folder in (_folder().parent, _folder()):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise DostError(f"Cannot use {_folder()}: {error.strerror}.") from error
    try:
        install = Install(host, place)
        yield install
        install.save()
    finally:
        lock.release()


def undo(host: str, place: Path) -> Record:
    """Uninstall: take back the changes that were recorded for a place, and return their record."""
    with editing(host, place) as install:
        return install.earlier  # `editing` has taken them back, and saves the files on the way out.


class Install:
    """The changes of one install. Nothing is written before `save`."""

    def __init__(self, host: str, place: Path) -> None:
        self.earlier = record_of(host, place) or Record(host, str(place))
        self.record = Record(host, str(place))
        self._files: dict[Path, ConfigFile] = {}
        self._own_folders: set[str] = set()
        self.undo(self.earlier)

    def undo(self, record: Record) -> None:
        for change in reversed(record.changes):
            _undo(change, self.file(Path(change.file)))
        for name, blank in record.blank_files.items():
            file = self.file(Path(name))
            if "".join((file.text or "").split()) in ("", "{}") and not file.path.is_symlink():
                file.text = blank
        self._own_folders.update(record.new_folders)

    def file(self, path: Path) -> "ConfigFile":
        """Return a file as it stands so far. An edit made directly on it is saved but not recorded."""
        from dost_plugin.hosts.editing.config_file import ConfigFile  # hooks only read records

        if path not in self._files:
            self._files[path] = ConfigFile(path)
        return self._files[path]

    def set_value(self, path: Path, keys: KeyPath, value: Any, marker: str = "") -> None:
        """Set a value in a TOML or JSON file.

        An uninstall takes the value back if it still contains `marker`. With no marker, it does so only if
        the user has not changed the value.
        """
        file = self.file(path)
        change = self._record_change("value", file, keys, value, marker)
        if file.get(*keys) is not None:
            change.replaced = file.source_at(keys)
        file.put(keys, value)

    def add_item(self, path: Path, keys: KeyPath, value: Any, marker: str) -> None:
        """Add an item to a list in a TOML or JSON file. Some string in the item must contain the marker."""
        file = self.file(path)
        self._record_change("item", file, keys, value, marker)
        file.append(keys, value)

    def adopt_item(self, path: Path, keys: KeyPath, value: Any, marker: str) -> None:
        """Replace an item of DOST's that no record lists, where it stands. `keys` end with its index."""
        file = self.file(path)
        self._record_change("item", file, keys[:-1], value, marker).existing_depth -= 1
        file.put(keys, value)

    def add_line(self, path: Path, line: str) -> None:
        """Add a line at the end of a text file, such as `.env`."""
        file = self.file(path)
        self._record_change("line", file, (), line)
        file.add_line(line)

    def add_file(self, path: Path, text: str) -> None:
        """Write a file that is DOST's own. An uninstall deletes it."""
        self.record.changes.append(Change("file", str(path)))
        self.file(path).text = text

    def remove_when_empty(self, folder: Path) -> None:
        self._own_folders.add(str(folder))

    def save(self) -> None:
        record_file = _record_file(self.record.host, Path(self.record.place))
        changed = [file for file in self._files.values() if file.text != file.saved_text]
        own_files = {change.file for change in self.record.changes if change.kind == "file"}
        changed.sort(key=lambda file: str(file.path) not in own_files)  # a config refers to DOST's own files
        contents = {file.path: file.encoded() for file in changed if file.text is not None}

        missing = {str(folder) for path in contents for folder in path.parents if not folder.exists()}
        self.record.new_folders = sorted(self._own_folders | missing, reverse=True)
        if self.record.changes:
            contents = {record_file: _encode(self.record), **contents}
        _write_together(contents, is_secret=bool(self.record.url))

        unwanted = [file.path for file in changed if file.text is None]
        if not self.record.changes:
            unwanted.append(record_file)
        for path in unwanted:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise DostError(f"Cannot remove {path}: {error.strerror}.") from error
        for folder in self.record.new_folders:
            with suppress(OSError):  # the folder still holds something
                Path(folder).rmdir()

    def _record_change(
        self,
        kind: Literal["value", "item", "line"],
        file: "ConfigFile",
        keys: KeyPath,
        value: Any,
        marker: str = "",
    ) -> Change:
        if file.is_blank():
            self.record.blank_files[str(file.path)] = file.text
        depth = sum(file.get(*keys[: count + 1]) is not None for count in range(len(keys)))
        change = Change(kind, str(file.path), list(keys), value, marker, existing_depth=depth)
        self.record.changes.append(change)
        return change


def _undo(change: Change, file: "ConfigFile") -> None:
    path = tuple(change.path)
    if change.kind == "file":
        file.text = None
    elif change.kind == "line":
        file.remove_line(change.value)
    elif change.kind == "item":
        file.remove_items(path, change.marker)
    else:
        for found in _where_value_stands(change, file):
            if change.replaced is None:
                file.remove(found)
            else:
                file.put_source(found, change.replaced)
    file.remove_if_empty(path, change.existing_depth)


def _where_value_stands(change: Change, file: "ConfigFile") -> list[KeyPath]:
    path = tuple(change.path)
    if not change.marker:
        return [path] if file.get(*path) == change.value else []
    marked = [found for found, text in strings_in(file.get()) if change.marker in text]
    if isinstance(change.value, str):  # the user may have renamed its table, or copied it to another
        return marked[::-1]
    return [path] if any(found[: len(path)] == path for found in marked) else []


def _write_together(contents: dict[Path, bytes], is_secret: bool = False) -> None:
    """Write every file beside its target first, so that on a full disk none of them changes.

    A file keeps its permissions and any link to it. A new one is private if the contents are secret.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            target = path.resolve()
            drafts[target] = target.with_name(f"{target.name}.{os.getpid()}.dost")
            target.parent.mkdir(parents=True, exist_ok=True)
            drafts[target].touch(mode=0o600 if is_secret or target.exists() else 0o666)
            drafts[target].write_bytes(content)
            if target.exists():
                shutil.copymode(target, drafts[target])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
        raise DostError(f"Cannot write {path}: {error.strerror}. It was left as it is.") from error


def _folder() -> Path:
    return paths.home().absolute() / "installs"


def _record_file(host: str, place: Path) -> Path:
    return _folder() / f"{host}-{hashlib.sha256(os.fsencode(place.resolve())).hexdigest()[:16]}.json"


def _encode(record: Record) -> bytes:
    return json.dumps(asdict(record), indent=2).encode()


def _read_record(file: Path) -> Record | None:
    """A damaged record counts as none. Each host can also recognise DOST's entries by what they hold."""
    try:
        fields = json.loads(file.read_bytes())
        return Record(**fields | {"changes": [Change(**change) for change in fields["changes"]]})
    except (OSError, ValueError, TypeError, KeyError):
        return None
