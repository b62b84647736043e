"""Reads the outcome of a test run or a commit from its output, and finds the lines that say why."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from dost_plugin.reading.results import ERROR_LINE, ESCAPES, unwrapped
from dost_plugin.reading.source_text import is_source

_COUNT = r"\d+ (?:passed|failed|passing|failing|pass|fail|errors?|failures?|examples?|tests?)\b"
# A runner's own totals are a line of counts. A test may print such words too, but in a sentence.
_TOTALS = re.compile(
    rf"(?:Tests?(?: Suites| Files)?:? +|test result: \w+\. )?(?=.*{_COUNT})(?:\d++ \w++(?: out)?[,;| ]*)+"
    r"(?:(?:finished )?in [\d.]+ ?(?:s|seconds)\b.*|\(.*\))?"
    r"|[#ℹ] (?:pass|fail) \d+|OK(?: \(.*\))?|FAILED \(.*\)|PASS"
    r"|FAIL(?:\s+\S+\s+[\d.\[(].*)?|ok\s+\S+\s+[\d(].*"
)
_FINAL = re.compile(r" in [\d.]+ ?(?:s|seconds)\b")
_FAILURE = re.compile(r"\b[1-9]\d* (?:fail|error)|^FAIL|^. fail [1-9]")
_SUCCESS = re.compile(r"\b[1-9]\d* pass|^(?:ok|OK|PASS)\b|^. pass [1-9]|\b0 failures")
_FAILING_TEST = re.compile(r"\s{0,8}(?:FAILED|--- FAIL:|FAIL:|not ok \d+ -|\(fail\)|[✗×✖]) (\S{1,150})")
_COMMITTED = re.compile(r"\[[^\]]{1,200} [0-9a-f]{7,12}\] ")
_NO_COMMIT = re.compile(r"(?m)^(?:nothing (?:added )?to commit|no changes added|fatal: |Aborting commit)")
# What a host or a task runner adds after any failure. It does not say why.
_FOOTER = re.compile(
    r"\[?(?:Process |(?:The c|C)ommand )?(?:exited with|finished with exit|[Ee]xit) code|CommandExecError"
    r"|Shell cwd was reset|</?\w+>$|FAIL$|exit status \d+$|make(?:\[\d+\])?: \*\*\* .*Error \d+$"
    r"|npm (?:ERR!|error) A complete log"
)
_NOT_FOUND = re.compile(r"command not found|: not found|No module named|No such file")
_PROBLEM = re.compile(
    rf"{_NOT_FOUND.pattern}|[Pp]ermission denied|not permitted|not met|\[rejected\]|CONFLICT"
)
# Every line that `ERROR_LINE` matches has one of these, and they are several times quicker to look for.
_MAY_BE_ERROR = re.compile("rror|ERROR|FA[IT]|ailed|atal|panic|Traceback|Exception|E {3}")
_PASSING_TEST = re.compile(r"\bPASSED\b|^(?:--- PASS|RUN |ok |[✓✔])")
_NAMES_AND_NUMBERS = re.compile(r"(?<!\S)\S*?(?:\d|Test|test_)\S*")
_PADDING = "=… \t\r"
_COUNT_OF_PROBLEMS = re.compile(r"(?:Found |\W )?\d+ (?:issue|problem|error|warning)s?\b")
_DIAGNOSTIC = re.compile(
    r"(?:\[\S{1,40}\] )?\S{1,200}\.\w{1,5}(?::\d+:\d+:?|\(\d+,\d+\):) \S"
)  # a.go:3:7: why
# Source code, in a file, a traceback or a code frame, speaks of errors without being one.
_CODE = re.compile(
    r"(?:raise|except|catch|throw|return|if|def|func|class|from|import|with)\b[ (:]"
    r"|//|/?\* |:(?:param|raises)"
    r"|>? ?\d+ *[│|\t]|\d+ {2,}\S|\S+\.\w+-\d+-"
)
_NO_TESTS = re.compile(r"no tests? (?:to run|files)|^PASS$")
_MANY_ERRORS = 4
_MOST_LINES = 1_000  # that are read at each end of an output


@dataclass(frozen=True)
class Verdict:
    """What a test runner's own totals say."""

    failed: bool
    passed: bool


def verdict(output: str) -> Verdict:
    """Read whether a test run `passed` or `failed` from its totals. Where there are none, it did neither."""
    lines = _lines(output)
    bare = (line.strip(_PADDING) for line in lines)
    totals = [line for line in bare if len(line) < 200 and _TOTALS.fullmatch(line)]
    if totals and totals[-1][0].isdigit() and _FINAL.search(totals[-1]):  # pytest sums up once, at the end
        totals = [line for line in totals if _FINAL.search(line)]
    failures = [line for line in totals if _FAILURE.search(line)]
    names = list(dict.fromkeys(match[1] for line in lines if (match := _FAILING_TEST.match(line))))
    failed = bool(failures or (names and not any(_FINAL.search(line) for line in totals)))
    return Verdict(failed, not failed and any(map(_SUCCESS.search, totals)))


def refused_commit(output: str) -> bool:
    """Whether an output says that git made no commit. Not every host shows the exit status."""
    return bool(_NO_COMMIT.search("\n".join(_lines(output))))


def commit_line(output: str) -> str | None:
    """Return git's word that it has committed, which a hook's output may bury."""
    return next(filter(_COMMITTED.match, reversed(_lines(output))), None)


def key_lines(lines: Sequence[str], *, failed: bool) -> list[int]:
    """Return the indexes of the lines of an output that say how it went, the most telling first.

    These are git's line for a commit, a test runner's totals, and errors. Of a command that `failed`,
    the last lines count too, since its error may be in any language.
    """
    by_kind: dict[str, list[int]] = {
        "commit": [],
        "totals": [],
        "error": [],
        "other": [],
        "filler": [],
        "count": [],
    }
    for index, line in enumerate(lines):
        if not _MOST_LINES < index < len(lines) - _MOST_LINES:
            by_kind[_kind_of_line(line[:400])].append(index)
    commits = by_kind["commit"]
    totals = by_kind["totals"]
    errors = by_kind["error"]
    others = by_kind["other"]
    if errors and is_source("\n".join(lines[:_MOST_LINES])):  # Only a line at the margin can be a message.
        errors = [index for index in errors if lines[index][:1].isalpha()]

    failing_totals = [index for index in totals if _FAILURE.search(lines[index].strip(_PADDING))]
    telling_totals = [index for index in totals if not _NO_TESTS.search(lines[index])]
    has_passed = bool(totals) and not failing_totals and not failed
    if has_passed:  # Tests that pass may print errors. One after the totals is another command's.
        errors = [index for index in errors if index > totals[-1] or _NOT_FOUND.search(lines[index][:400])]
    found = [*commits[-1:], *(failing_totals or telling_totals or totals)[-1:], *by_kind["count"][-2:]]
    if failing_totals:  # A script may run the tests, mend the code, and run them again.
        found += [i for i in totals[-1:] if i > failing_totals[-1] and " passed" in lines[i][:400]]
    failing_tests = [index for index in errors if _FAILING_TEST.match(lines[index][:400])]
    found += [*errors[-1:], *(failing_tests or errors)[:1], *failing_tests[1:_MANY_ERRORS]]
    if failed and len(errors) < _MANY_ERRORS:
        found += others[-1:]
    if errors and errors[0] + 1 in others and not _DIAGNOSTIC.match(lines[errors[0]][:400].strip()):
        found.append(errors[0] + 1)  # The line after an error often says why.
    # One error of each wording comes first. Tests that fail for one reason differ only in names and numbers.
    by_wording = {_NAMES_AND_NUMBERS.sub("", lines[index][:400]).strip(): index for index in reversed(errors)}
    diagnostics = [index for index in errors if _DIAGNOSTIC.match(lines[index][:400].strip())]
    return list(
        dict.fromkeys([*found, *sorted(by_wording.values()), *diagnostics, *reversed(failing_totals)])
    )


@lru_cache(maxsize=4096)  # An output is read once for each length at which the digest may quote it.
def _kind_of_line(whole_line: str) -> str:
    line = whole_line.strip(_PADDING)
    if not line or _FOOTER.match(line):
        return "filler"
    if _COMMITTED.match(line):
        return "commit"
    if len(line) < 200 and _TOTALS.fullmatch(line):
        return "totals"
    if _COUNT_OF_PROBLEMS.match(line):
        return "count"
    if _DIAGNOSTIC.match(line):
        return "error"
    if _CODE.match(line):
        return "other"
    is_error = (_MAY_BE_ERROR.search(whole_line) and ERROR_LINE.search(whole_line)) or _PROBLEM.search(line)
    return "error" if is_error and not _PASSING_TEST.search(line) else "other"


def _lines(output: str) -> list[str]:
    text = unwrapped(output)
    ends = text if len(text) < 40_000 else f"{text[:20_000]}\n{text[-20_000:]}"
    return [line.lstrip("=")[:400] for line in ESCAPES.sub("", ends).splitlines()]
