"""What outlasts the background process, in a folder that only its user can enter.

| File         | What it holds                                                        |
|--------------|----------------------------------------------------------------------|
| `address`    | The port, the secret key, and the process id until a clean stop      |
| `lock`       | Held by the process for as long as it has the port                   |
| `entrances/` | For each base URL that was given to a host, where its requests go on |
| `notes/`     | What a host's hooks have said of a session, and its requests do not  |
| `log`        | The standard error of the latest start                               |
"""

import hashlib
import hmac
import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dost_plugin.core.errors import DostError
from dost_plugin.settings import paths

INSTALLED = Path(__file__).stat().st_ctime_ns
"""When this copy of DOST was put on disk. The background process gives way to a later one."""
_URL = re.compile(r"http://127\.0\.0\.1:\d+/dost-([0-9a-f]{32})")
_NOTES_LAST = 30 * 86_400


def folder() -> Path:
    return paths.home().absolute() / "daemon"


def read(name: str) -> dict[str, Any]:
    """Empty for a file that is missing or damaged: a hook or `dost install` writes each again."""
    try:
        return dict(json.loads((folder() / name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write(name: str, data: dict[str, Any]) -> None:
    file = prepare() / name
    draft = file.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(data), encoding="utf-8")
    draft.replace(file)


def prepare() -> Path:
    try:
        for one in (folder().parent, folder(), folder() / "entrances", folder() / "notes"):
            one.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder().chmod(0o700)
    except OSError as error:
        raise DostError(f"Cannot use {folder()}: {error.strerror}.") from error
    return folder()


def sign(key: str, *parts: object) -> str:
    return hmac.new(key.encode(), json.dumps(parts).encode(), "sha256").hexdigest()[:32]


class Entrance(NamedTuple):
    """What a base URL stands for. The URL holds a secret, so a request cannot choose any of this."""

    host: str
    upstream: str
    """The base URL that the host would have used. Empty for its default."""
    project: str = ""
    """Empty where the URL stands in the host's config, and so serves every project."""
    cloud: str = ""

    def url(self) -> str:
        """At the running process."""
        address = read("address")
        token = sign(address["key"], "entrance", *self)
        if not read(f"entrances/{token}"):
            write(f"entrances/{token}", self._asdict())
        return f"http://127.0.0.1:{address['port']}/dost-{token}"


def entrance_at(url: str) -> Entrance | None:
    row = read(f"entrances/{match[1]}") if (match := _URL.match(url)) else {}
    return Entrance(*(row.get(name, "") for name in Entrance._fields)) if row else None


def is_ours(url: str) -> bool:
    return bool(_URL.match(url))


def behind(url: str) -> str:
    """The user's own base URL, where this one is DOST's."""
    if not is_ours(url):
        return url
    if entrance := entrance_at(url):
        return entrance.upstream
    raise DostError(f"The base URL is DOST's, but {folder()} does not know it. Run `dost install` again.")


def close_entrance(url: str, successor: str = "") -> None:
    """A successor that differs only in its port is the same entrance."""
    if (match := _URL.match(url)) and match[1] not in successor:
        (folder() / "entrances" / match[1]).unlink(missing_ok=True)


def entrances() -> list[Entrance]:
    files = (folder() / "entrances").glob("*")
    return list(filter(None, (entrance_at(f"http://127.0.0.1:0/dost-{file.name}") for file in files)))


def note(*about: str) -> dict[str, Any]:
    return read(_note_name(about))


def keep_note(data: dict[str, Any], *about: str) -> None:
    write(_note_name(about), data)


def drop_old_notes() -> None:
    for file in (folder() / "notes").glob("*"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _NOTES_LAST:
                file.unlink()


def _note_name(about: tuple[str, ...]) -> str:
    return f"notes/{hashlib.sha256(json.dumps(about).encode()).hexdigest()[:32]}"
