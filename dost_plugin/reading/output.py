"""What a result says, inside the wrapping that its host gave it."""

import json
import re
from collections.abc import Iterator

from dost_plugin.core.conversation import Call, is_too_deep
from dost_plugin.reading import markup
from dost_plugin.reading.calls import actions, command
from dost_plugin.reading.reminders import trailing

ERROR_LINE = re.compile(
    r"\b(?:[Ee]rror|ERROR|FAIL(?:ED)?|[Ff]ailed|[Ff]atal|FATAL|panic|Traceback|Exception)\b"
    r"|\w(?:Error|Exception)\b|^E {3}"
)
ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)|[()][0-B]|[=>78M])"
)

_ENDS = 400
_WRAPPER_FIELDS = (
    "output",
    "metadata",
    "exit_code",
    "returncode",
    "chunk_id",
    "session_id",
    "wall_time_seconds",
    "original_token_count",
)
_UNCHANGED = re.compile(r"\bunchanged\b|(?:not|n't) (?:been )?(?:changed|modified)", re.IGNORECASE)
_ONLY_UNCHANGED = re.compile(r"\W*(?:(?:file|output) (?:is )?)?unchanged\W*", re.IGNORECASE)
_SINCE_LAST_CALL = re.compile(
    r"\W*(?:\w+ ){0,4}since (?:\w+ )?(?:last|previous|earlier) (?:read|call|run)", re.IGNORECASE
)


def says_unchanged(call: Call) -> bool:
    """Some hosts answer a repeated read with a remark in place of the file."""
    text = call.output if len(call.output) > 3_000 else unwrapped(call.output) or call.output
    if len(text) > 300 or not _UNCHANGED.search(text) or text.strip().count("\n") > 1:
        return False
    # A program or a service says "unchanged" of other things than its output.
    reads = command(call) is None and any(action.verb == "read" for action in actions(call))
    return reads or bool(_SINCE_LAST_CALL.match(text) or _ONLY_UNCHANGED.fullmatch(text))


def unwrapped(text: str) -> str:
    """The output itself, without reminders, timings and tags, which differ between equal outputs."""
    text = trailing(text)[0]
    if wrapper := markup.opening("wrappers", text[:4_000]):
        text = text[wrapper.end() :]
    end = text[-_ENDS:].rstrip("\n")
    if end.endswith((">", "]")) and (closer := markup.anywhere("closers", end)):
        text = text[:-_ENDS] + end[: closer.start()]
    if text.startswith("{") and '"output"' in text[:_ENDS]:
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError):
            return text
        says_more = any(value for name, value in fields.items() if name not in _WRAPPER_FIELDS)
        if isinstance(fields.get("output"), str) and not says_more:
            return str(fields["output"])
    return text


def printed(call: Call) -> str:
    """What a reader would take for the call's output. Empty where the host says that there was none."""
    text = ESCAPES.sub("", unwrapped(call.output)).strip("\r\n")
    return "" if not text.strip() or (len(text) < 100 and markup.opening("silences", text)) else text


def readable(text: str) -> str:
    """JSON as lines of keys and values, so that the prose in it keeps its line breaks."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return "\n".join(_leaves(value, "")) if isinstance(value, dict) and not is_too_deep(value) else text


def _leaves(value: object, key: str) -> Iterator[str]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from _leaves(item, name)
    else:
        yield f"{key}: {value}"
