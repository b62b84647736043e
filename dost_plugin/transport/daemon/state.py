"""The background process's files, in a folder that only its user can enter.

| File         | What it holds                                                                        |
|--------------|--------------------------------------------------------------------------------------|
| `address`    | The port and the secret key.                                                         |
| `lock`       | Nothing. The process locks it for as long as it has the port.                        |
| `pid-N`      | Nothing. N is the process's id. The file goes at a clean stop, and stays at a crash. |
| `entrances/` | The `Destination` of each base URL that was given to a host.                         |
| `sessions/`  | Notes about sessions, such as their project. They hold no variable's value.          |
| `log`        | The standard error of the latest start.                                              |

The process must start and serve on a full disk. That is why the process id and the mark of a disabled
base URL are in files' names, which take no space, and why a note that cannot be written is no error.
"""

import hashlib
import hmac
import json
import os
import re
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from dost_plugin.core.errors import DostError
from dost_plugin.settings import paths

INSTALLED = Path(__file__).stat().st_ctime_ns
"""When this copy of DOST was put on disk. The background process gives way to a later copy."""

_BASE_URL = re.compile(r"http://127\.0\.0\.1:\d+/dost-([0-9a-f]{32})")
_DISABLED = ".retired"
_KEEP_SECONDS = 30 * 86_400


def folder() -> Path:
    return paths.home().absolute() / "daemon"


def prepare() -> Path:
    """Create the folder if it is missing, and return it."""
    try:
        folder().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder().mkdir(mode=0o700, exist_ok=True)
        folder().chmod(0o700)
    except OSError as error:
        raise DostError(f"Cannot use {folder()}: {error.strerror}.") from error
    return folder()


def read(name: str) -> dict[str, Any]:
    """Return a file's JSON, or nothing if it is missing or damaged. A hook or an install writes it again."""
    try:
        return dict(json.loads((folder() / name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write(name: str, data: dict[str, Any]) -> None:
    """Replace a file's JSON in one step. Raises `DostError` if that is impossible."""
    if read(name) == data:
        return
    file = prepare() / name
    draft = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        draft.write_text(json.dumps(data), encoding="utf-8")
        draft.replace(file)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise DostError(f"Cannot write to {folder()}: {error.strerror}.") from error


def sign(key: str, *parts: object) -> str:
    return hmac.new(key.encode(), json.dumps(parts).encode(), "sha256").hexdigest()[:32]


def recorded_pid() -> int | None:
    """Return the id of the process that is running, or that has crashed. None after a clean stop."""
    for file in folder().glob("pid-[0-9]*"):
        with suppress(ValueError):
            return int(file.name.removeprefix("pid-"))
    return None


def record_pid(pid: int | None) -> None:
    with suppress(OSError):
        for file in folder().glob("pid-*"):
            file.unlink(missing_ok=True)
        if pid:
            (folder() / f"pid-{pid}").touch()


class Destination(NamedTuple):
    """Where the requests go that a host sends to one of DOST's base URLs.

    The URL ends in a secret token, under which this is stored. So a request can choose none of it.
    """

    host: str
    upstream: str
    """The base URL that the host would have used. Empty for its default."""
    project: str = ""
    """Empty if the URL is in the host's config, and so serves every project."""
    cloud: str = ""
    """See `ProxyClient.upstream`."""

    def url(self) -> str:
        """Store this destination, and return its base URL. If that was disabled, it is enabled again."""
        address = read("address")
        token = sign(address["key"], "entrance", *self)
        _rename_destination(token + _DISABLED, token)
        write(f"entrances/{token}", self._asdict())
        return f"http://127.0.0.1:{address['port']}/dost-{token}"


def is_ours(url: str) -> bool:
    return bool(_BASE_URL.match(url))


def destination_of(url: str) -> Destination | None:
    """Return the destination of a base URL, even of a disabled one."""
    token = _token_in(url)
    return (_stored_destination(token) or _stored_destination(token + _DISABLED)) if token else None


def destinations() -> list[Destination]:
    """Return the destinations of the base URLs that are not disabled."""
    return list(_destinations_by_token().values())


def behind(url: str) -> str:
    """Return the user's own base URL if this one is DOST's, and otherwise this one."""
    if not is_ours(url):
        return url
    if destination := destination_of(url):
        return destination.upstream
    raise DostError(f"The base URL is DOST's, but {folder()} does not know it. Run `dost install` again.")


def disable_url(url: str, successor: str = "") -> None:
    """Stop pruning and storing the requests to a base URL. They are still forwarded, for open sessions.

    `successor` is the URL that replaces it. If that differs only in its port, nothing is disabled.
    """
    token = _token_in(url)
    if token and token != _token_in(successor):
        _rename_destination(token, token + _DISABLED)


def disable_project_urls(host: str) -> None:
    """Disable the base URLs that a host's plugin has made for single projects."""
    for token, destination in _destinations_by_token().items():
        if destination.host == host and destination.project:
            _rename_destination(token, token + _DISABLED)


def is_url_disabled(url: str) -> bool:
    token = _token_in(url)
    return bool(token) and not (folder() / "entrances" / token).exists()


def note(*about: str) -> dict[str, Any]:
    return read(_note_name(about))


def keep_note(data: dict[str, Any], *about: str) -> None:
    with suppress(DostError):
        write(_note_name(about), data)
        with suppress(OSError):
            os.utime(folder() / _note_name(about))  # An unchanged note that is in use must not expire.


def remove_old_files() -> None:
    """Delete the notes that have not been used for a month, and any credentials that DOST 0.2 stored."""
    remove_stored_credentials()
    for file in folder().glob("sessions/*"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > _KEEP_SECONDS:
                file.unlink()


def remove_stored_credentials() -> None:
    """Delete DOST 0.2's notes, which held proxy passwords and AWS tokens, and its URLs with a login."""
    shutil.rmtree(folder() / "notes", ignore_errors=True)
    for token, destination in _destinations_by_token().items():
        if destination.project and has_login(destination.upstream):
            with suppress(OSError):
                (folder() / "entrances" / token).unlink()


def has_login(url: str) -> bool:
    return bool(re.match(r"\s*\w+://[^/]*@", url))


def _token_in(url: str) -> str:
    match = _BASE_URL.match(url)
    return match[1] if match else ""


def _stored_destination(name: str) -> Destination | None:
    row = read(f"entrances/{name}")
    return Destination(*(row.get(field, "") for field in Destination._fields)) if row else None


def _destinations_by_token() -> dict[str, Destination]:
    tokens = [file.name for file in folder().glob("entrances/*") if not file.suffix]
    return {token: destination for token in tokens if (destination := _stored_destination(token))}


def _rename_destination(old: str, new: str) -> None:
    with suppress(FileNotFoundError):
        (folder() / "entrances" / old).replace(folder() / "entrances" / new)


def _note_name(about: tuple[str, ...]) -> str:
    return f"sessions/{hashlib.sha256(json.dumps(about).encode()).hexdigest()[:32]}"
