"""The outcome of a test run, and the line that states an error, read from output."""

import re
from dataclasses import dataclass

from dost_plugin.reading.output import ERROR_LINE, ESCAPES, unwrapped
from dost_plugin.reading.text import one_line

_TOTALS = re.compile(
    r"\b\d+ (?:passed|failed|passing|failing|pass|fail|errors?|failures?|examples)\b"
    r"|^Ran \d+ test|^# (?:pass|fail) \d"
)
_FAILURE = re.compile(
    r"\b[1-9]\d* (?:failed|failing|fail|errors?|failures?)\b"
    r"|^(?:--- )?FAIL|^not ok|^# fail [1-9]|^Traceback|^panic:"
)
_SUCCESS = re.compile(r"\b[1-9]\d* (?:passed|passing|pass)\b|^(?:ok|OK|PASS)\b|^# pass [1-9]|\b0 failures")
_FAILING_TEST = re.compile(
    r"\s{0,8}(?:FAILED|--- FAIL:|FAIL:|ERROR:?|not ok \d+ -|\(fail\)|[✗×✖]) (\S{1,150})"
)
_NO_COMMIT = re.compile(r"(?m)^(?:nothing (?:added )?to commit|no changes added|fatal: |Aborting commit)")
_EXIT = re.compile(
    r"\[?(?:Process |(?:The c|C)ommand )?(?:exited with|finished with exit|[Ee]xit) code", re.ASCII
)


@dataclass(frozen=True)
class Verdict:
    failed: bool
    passed: bool
    detail: str
    """The runner's own totals, and the first failing tests."""


def verdict(output: str) -> Verdict:
    """A pipe such as `| tail` hides the exit code, so the text is read too."""
    lines = _lines(output)
    totals = [line.strip("= \t") for line in lines if _TOTALS.search(line)][-1:]
    names = list(dict.fromkeys(match[1] for line in lines if (match := _FAILING_TEST.match(line))))
    failed = any(_FAILURE.search(line) for line in lines)
    failing = [f"failing: {', '.join(names[:4])}{' and more' * (len(names) > 4)}"] if names and failed else []
    detail = "; ".join([*(one_line(total, 120) for total in totals), *failing])
    return Verdict(failed, not failed and any(_SUCCESS.search(line) for line in lines), detail)


def refused_commit(output: str) -> bool:
    """Not every host shows the exit code."""
    return bool(_NO_COMMIT.search("\n".join(_lines(output))))


def error_line(output: str) -> str:
    lines = [line for line in _lines(output) if line.strip() and not _EXIT.match(line)] or _lines(output)
    errors = [line for line in lines if ERROR_LINE.search(line)]
    # A traceback names its error last; most other tools do so first.
    line = errors[-1] if errors and "Traceback" in errors[0] else next(iter(errors or lines), "no output")
    return one_line(re.sub("</?tool_use_error>", "", line), 200)


def _lines(output: str) -> list[str]:
    text = unwrapped(output)
    ends = text if len(text) < 40_000 else f"{text[:20_000]}\n{text[-20_000:]}"
    return [line[:400] for line in ESCAPES.sub("", ends).splitlines()]
