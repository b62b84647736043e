"""DOST's lines in Codex's config.toml.

Each line that DOST adds ends in `ADDED`, and each that it displaces stays as a comment. So the file itself
says how to undo it, and `sed` alone can. Codex rewrites some tables without their comments, so
`without_dost` also knows DOST's by what they hold.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from dost_plugin.hosts.codex.config import flatten
from dost_plugin.hosts.editing.toml import Statement, lines, statements
from dost_plugin.transport.daemon.state import is_ours

LAUNCHER = "dost.sh"
ADDED, DISPLACED = "# added by DOST", "# before DOST: "
NEW_FILE = f"# This file was made by `dost install`. {ADDED}"
_UNENDED = "# The line above had no end."
_SERVER = ("mcp_servers", "dost")
_STRING = re.compile(r""" "(?:[^"\\\n]|\\.)*" | '[^'\n]*' """, re.VERBOSE)


def meaning(text: str) -> dict[str, Any]:
    return dict(flatten(tomllib.loads(text)))


def installed_url(text: str) -> str:
    return next(filter(is_ours, map(str, meaning(text).values())), "")


def with_dost(text: str, key: tuple[str, ...], url: str, tables: str) -> str | None:
    """With the base URL at `key`, and these tables. None if the file's layout leaves no place for them."""
    end = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith("\n"):
        text, tables = text + end, f"{_UNENDED}\n{tables}"
    # A server of this name is from a set-up by hand.
    own = [_displaced(one) if one.path[:2] == _SERVER else one for one in statements(text)]
    wanted = meaning("".join(one.text for one in own)) | {".".join(key): url}
    for changed in _ways_to_set(own, key, json.dumps(url), end):
        if _means(changed, wanted) and _is_valid(whole := changed + _added(tables, end)):
            return whole
    return None


def without_dost(text: str) -> str:
    sections: list[list[Statement]] = [[]]
    for statement in statements(text):
        if statement.is_header:
            sections.append([])
        sections[-1].append(statement)
    served = any(LAUNCHER in one.text for section in sections for one in section if one.path[:2] == _SERVER)
    kept, ends_with_ours = "", False
    for section in filter(None, sections):
        is_hook = section[0].path[:1] == ("hooks",) and any(_runs_launcher(one) for one in section)
        for one in section:
            placed = (is_hook and one.path) or (served and one.path[:2] == _SERVER)
            ends_with_ours = bool(placed or ADDED in one.text or (one.path and installed_url(one.text)))
            kept += "" if ends_with_ours else one.text
    if _UNENDED in text and ends_with_ours:
        kept = kept.removesuffix("\n").removesuffix("\r")
    restored = "".join(line.removeprefix(DISPLACED) for line in lines(kept))
    return restored if _is_valid(restored) else kept  # the user has since set the same key again


def _ways_to_set(own: list[Statement], key: tuple[str, ...], value: str, end: str) -> Iterator[str]:
    """A key can be spelled in many ways, so each place is tried, and the parser says which is right."""
    texts = [one.text for one in own]
    for at, one in enumerate(own):
        before, after = "".join(texts[:at]), "".join(texts[at + 1 :])
        if one.is_header and one.path == key[:-1]:
            yield before + one.text + _added(f"{key[-1]} = {value}", end) + after
        elif one.path and one.path[:1] == key[:1] and not one.is_header:
            for string in _STRING.finditer(one.text):
                new = one.text[: string.start()] + value + one.text[string.end() :]
                yield before + _displaced(one).text + _added(new, end) + after
    yield _added(f"{'.'.join(map(_bare, key))} = {value}", end) + "".join(texts)


def _bare(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)


def _runs_launcher(statement: Statement) -> bool:
    return bool(statement.path and re.search(rf"[/\\]{re.escape(LAUNCHER)}'? \w+", statement.text))


def _added(text: str, end: str) -> str:
    return "".join(f"{line.rstrip()} {ADDED}{end}" for line in lines(text))


def _displaced(statement: Statement) -> Statement:
    return Statement("".join(DISPLACED + line for line in lines(statement.text)), ())


def _means(text: str, wanted: Mapping[str, Any]) -> bool:
    return _is_valid(text) and meaning(text) == wanted


def _is_valid(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
