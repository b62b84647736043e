"""Finds the reminders that hosts put around the user's words and after results."""

import re
from collections.abc import Iterable, Iterator

from dost_plugin.core.conversation import Part
from dost_plugin.reading import markup

_MAY_QUOTE = re.compile(r"\n|\w[./]\w")
_MOST_TRAILING = 20


def split(text: str) -> Iterator[tuple[str, str]]:
    """Yield each piece of a text with its reminder tag. A piece outside has none, or `?` if that is in doubt.

    A reminder that quotes a file may quote a closing tag, so what stands between it and the next reminder
    may be the file's.
    """
    for tag in markup.entries("reminder_tags"):
        before, opened, rest = text.partition(f"<{tag}>")
        span, closed, after = rest.rpartition(f"</{tag}>")
        if opened and closed:
            yield from split(before)
            quoting = False
            for piece in span.split(f"<{tag}>"):
                inside, _, between = piece.partition(f"</{tag}>")
                quoting = quoting or bool(_MAY_QUOTE.search(inside.strip()))
                yield tag, inside
                yield "?" if quoting or f"</{tag}>" in between else "", between
            yield from split(after)
            return
    yield "", text


def trailing(result: str) -> tuple[str, list[str]]:
    """Split a result into its own text and the reminders at its end. Any others are the tool's own text."""
    found: list[str] = []
    for tag in markup.entries("reminder_tags"):
        opener = f"<{tag}>"
        closer = f"</{tag}>"
        while len(found) < _MOST_TRAILING and result[-200:].rstrip().endswith(closer):
            before, opened, inside = result.rstrip().removesuffix(closer).rpartition(opener)
            if not opened or before[-1:] not in ("", "\n") or closer in inside:
                break
            result = before.rstrip()
            found.insert(0, inside)
    return result, found


def outside_reminders(parts: Iterable[Part]) -> str:
    """Return all text in the user's role that stands outside reminders, whoever wrote it."""
    texts = (part.text for part in parts if part.kind == "user")
    return "\n".join("".join(piece for tag, piece in split(text) if not tag).strip() for text in texts)


def without_reminders(text: str) -> str:
    """Return a message without its reminders. Stored sessions hash this, so it must not change."""
    for tag in markup.entries("reminder_tags"):
        first, *rest = text.split(f"<{tag}>")
        closed = (piece.partition(f"</{tag}>") for piece in rest)
        text = first + "".join(after if end else f"<{tag}>{inside}" for inside, end, after in closed)
    return text.strip()


def is_reminder(text: str) -> bool:
    """Whether a block in the user's role holds nothing but reminders."""
    words = without_reminders(text)
    return not words or bool(markup.match("attachment_captions", words))
