"""What a call's result says: its output without the host's wrapping, its exit status, and what it confirms.

An answer that is not known is never taken for a success.
"""

import json
import posixpath
import re
from collections.abc import Iterator

from dost_plugin.core.conversation import Call, is_too_deep
from dost_plugin.reading import markup
from dost_plugin.reading.calls import actions, command, script
from dost_plugin.reading.file_actions import Action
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

_STATUS_SAMPLE = 4_000
_COMPLAINT = re.compile(
    r"(?:\b(?:\w{0,2}sh|mv|rm|cp|cd|cat|tee|mkdir|touch|sed|head|tail|nl|fatal|error|usage)|\(eval\)):"
)
_PRINTER_COMPLAINT = re.compile(r"(?m)^(?:cat|nl|sed|head|tail|\w{0,2}sh(?:: line \d+|:\d+)?): \S")
_READ_ERROR = re.compile(
    r"(?i:no such|not found|not exist|denied|too large|exceeds|is a directory|cannot|can't|could not|unable"
    r"|^\W*(?:error|failed|traceback)\b)|\bE[A-Z]{4,7}:"
)
_ONE_SENTENCE = re.compile(r"[A-Z][a-z]+(?: [^\s=(){};]+){2,40}")
_LONGEST_ERROR = 600  # characters
_REPORTED = re.compile(r"(?m)^(?:rm|removed|renamed|removed directory) '.*'$")  # by `git rm`, and with -v
# How the file tools of other hosts and of MCP servers say so, as the whole of a short answer.
_DONE = re.compile(
    r"(?i)(?:ok|done|success|(?:successfully |file )?(?:edited|wrote|written|created|updated|saved"
    r"|moved|renamed|deleted|removed|applied|patched)\b"
    r"(?![^\n]*\b(?:not?|nothing|0|fail\w*|error|but)\b)[^\n]{0,300})\W{0,3}"
)


def says_unchanged(call: Call) -> bool:
    """Whether the host answered a repeated read with a remark in place of the file."""
    text = call.output if len(call.output) > 3_000 else unwrapped(call.output) or call.output
    if len(text) > 300 or not _UNCHANGED.search(text) or text.strip().count("\n") > 1:
        return False
    # A program or a service says "unchanged" of other things than its output.
    reads = command(call) is None and any(action.verb == "read" for action in actions(call))
    return reads or bool(_SINCE_LAST_CALL.match(text) or _ONLY_UNCHANGED.fullmatch(text))


def unwrapped(text: str) -> str:
    """Return a result without the host's reminders, timings and tags, which differ between equal outputs."""
    text = trailing(text)[0]
    if wrapper := markup.match("output_prefixes", text[:4_000]):
        text = text[wrapper.end() :]
    end = text[-_ENDS:].rstrip("\n")
    if end.endswith((">", "]")) and (closer := markup.search("output_suffixes", end)):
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
    """Return the call's output without wrapping or terminal escapes. It is empty if there was none."""
    text = ESCAPES.sub("", unwrapped(call.output)).strip("\r\n")
    return "" if not text.strip() or (len(text) < 100 and markup.match("empty_outputs", text)) else text


def json_as_lines(text: str) -> str:
    """Write a JSON object as lines of keys and values, so that the prose in it keeps its line breaks."""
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


def refused(call: Call) -> bool:
    """Whether the user or a policy refused the call, so that no part of it ran."""
    return bool(markup.match("refusals", call.output))


def job_started(call: Call) -> str | None:
    """Return the id under which the call goes on running, or None if it has ended."""
    match = markup.match("job_starts", call.output[:_STATUS_SAMPLE])
    return match["id"] if match else None


def ends_job(text: str) -> bool:
    """Whether a result or a notice says that a job has ended."""
    return bool(markup.search("job_ends", text[:_STATUS_SAMPLE]))


def exit_code(call: Call) -> int | None:
    """Return the exit status that the result shows. Many hosts show none, or none for a success."""
    text = call.output
    if text.count('"exit_code"') > 1:  # The call ran several commands.
        return None
    ends = text if len(text) < _STATUS_SAMPLE + 200 else f"{text[:_STATUS_SAMPLE]}\n{text[-200:]}"
    match = markup.search("exit_codes", ends)
    return int(match["code"] or 0) if match else None


def confirmed_changes(call: Call, failed: bool | None) -> list[Action]:
    """Return the changes to files that surely happened.

    `failed` is False only where the host reports a success, and None where nothing says either way.
    """
    changes = [action for action in actions(call) if action.path and action.verb != "read"]
    if not changes or call.result is None or failed or refused(call) or job_started(call):
        return []
    if command(call) is None:
        answer = unwrapped(call.output).strip()
        known = failed is False or markup.match("edit_confirmations", answer) or _DONE.fullmatch(answer)
        return changes if known else []
    output = printed(call)
    clean = exit_code(call) == 0
    if _COMPLAINT.search(output):
        return []
    # Without a status, any output may be a refusal in words that are not known.
    if not clean and _REPORTED.sub("", output).strip():
        return []
    return [action for action in changes if "silence" in action.proofs or (clean and action.proofs)]


def confirmed_reads(call: Call, failed: bool | None) -> list[Action]:
    """Return the reads whose file the result surely shows. `failed` is None where nothing says either way."""
    read = script(call)
    reads = [action for action in (read.reads if read else actions(call)) if action.verb == "read"]
    if not reads or call.result is None or failed or call.result.is_error or refused(call):
        return []
    if says_unchanged(call) or markup.match("folder_listings", call.output):
        return []
    output = unwrapped(call.output).strip()
    if read:
        # After a complaint, the rest of a chain may not have run.
        return [] if not output or job_started(call) or _PRINTER_COMPLAINT.search(output) else reads
    first_line = output[:300].partition("\n")[0]
    names_file = posixpath.basename(reads[0].path) in first_line
    reads_like_error = (
        names_file or _READ_ERROR.search(first_line) or _ONE_SENTENCE.fullmatch(output[:_LONGEST_ERROR])
    )
    may_be_error = len(output) < _LONGEST_ERROR and reads_like_error
    is_numbered = first_line.partition("\t")[0].partition("→")[0].partition(":")[0].isdigit()
    return [] if not output or (may_be_error and failed is None and not is_numbered) else reads
