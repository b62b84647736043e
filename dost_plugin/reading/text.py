"""Shortens and quotes text, so that it still reads and cannot pass for anyone else's."""

import re

_JOINTS = [re.compile(joint) for joint in (r"\n[ \t\r]*\n", r"\n", r"[.!?।؟] |[。！？]", " ")]
_FENCE = re.compile(r"(?m)^ {0,3}```")
# `List<User>` is code that the model may have to quote.
_MARKER = re.compile(
    r"<(?!(?<=\w<)User>)(?i:(?=\s{0,9}/?\s{0,9}(?:user_{0,9}|system-reminder)(?:[\s/][^<>]{0,200})?>))"
    r"|\[(?i:(?=\s{0,9}DOST\s{0,9}:))"
)


def one_line(text: str, length: int) -> str:
    """Put a text on one line of about `length` characters. A cut falls between words, and is marked."""
    line = " ".join(text[: length * 4].split())
    if len(line) <= length and len(text) <= length * 4:
        return line
    cut = line[:length]
    return (cut.rpartition(" ")[0] if " " in cut[length // 2 :] else cut) + " …"


def shorten_prose(text: str, length: int, hint: str = "") -> str:
    """Keep the start and the end of a text, about `length` characters in all, and mark the cut.

    The cut falls between paragraphs where there are any. `hint` is added to its mark.
    """
    if len(text) <= length + 100:
        return text
    head = text[: length * 3 // 5]
    tail = text[len(text) - length * 2 // 5 :]
    for joint in _JOINTS:
        if (ends := [match.end() for match in joint.finditer(head)]) and ends[-1] > len(head) // 3:
            head = head[: ends[-1]]
            break
    for joint in _JOINTS:
        if (match := joint.search(tail)) and match.end() < len(tail) * 2 // 3:
            tail = tail[match.end() :]
            break
    # A cut inside a code block would turn the rest of the text inside out.
    closing = "\n```" if len(_FENCE.findall(head)) % 2 else ""
    opening = "```\n" if len(_FENCE.findall(tail)) % 2 else ""
    return f"{head.rstrip()}{closing}\n[… cut.{hint}]\n{opening}{tail}"


def quoted(text: str, tag: str = "summary") -> str:
    """Put a text between tags that it cannot close, so that what follows is never taken for part of it."""
    text = text if tag == "user" else escape_markers(text)
    while f"</{tag}>" in text:
        tag += "_"
    return f"<{tag}>\n{text}\n</{tag}>"


def escape_markers(text: str) -> str:
    """Escape the marks of the user, the host and DOST in a text, since the model trusts them."""
    return _MARKER.sub(lambda mark: "&lt;" if mark[0] == "<" else "&#91;", text)


def fenced(text: str) -> str:
    """Put a text in a code fence that it cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"(?m)^ {0,3}(`{3,})", text))])
    return f"{fence}\n{text}\n{fence}"
