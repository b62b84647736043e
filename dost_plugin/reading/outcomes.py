"""What came of a call. An answer that is not known is no success: it is quoted, and nothing is concluded."""

import posixpath
import re

from dost_plugin.core.conversation import Call
from dost_plugin.reading import markup
from dost_plugin.reading.action import Action
from dost_plugin.reading.calls import actions, command, script
from dost_plugin.reading.output import printed, says_unchanged, unwrapped

_ENDS = 4_000
_COMPLAINT = re.compile(
    r"(?:\b(?:\w{0,2}sh|mv|rm|cp|cd|cat|tee|mkdir|touch|sed|head|tail|nl|fatal|error|usage)|\(eval\)):"
)
_PRINTER_COMPLAINT = re.compile(r"(?m)^(?:cat|nl|sed|head|tail|\w{0,2}sh(?:: line \d+|:\d+)?): \S")
_READ_ERROR = re.compile(
    r"(?i:no such|not found|not exist|denied|too large|exceeds|is a directory|cannot|can't|could not|unable"
    r"|^\W*(?:error|failed)\b)|\bE[A-Z]{4,7}:"
)
_LONGEST_ERROR = 600  # characters
_REPORTED = re.compile(r"(?m)^(?:rm|removed|renamed|removed directory) '.*'$")  # by `git rm`, and with -v
# How the file tools of other hosts and of MCP servers say so, as the whole of a short answer.
_DONE = re.compile(
    r"(?i)(?:ok|done|success|(?:successfully |file )?(?:edited|wrote|written|created|updated|saved"
    r"|moved|renamed|deleted|removed|applied|patched)\b"
    r"(?![^\n]*\b(?:not?|nothing|0|fail\w*|error|but)\b)[^\n]{0,300})\W{0,3}"
)


def refused(call: Call) -> bool:
    return bool(markup.opening("refusals", call.output))


def job_started(call: Call) -> str | None:
    """The id under which it goes on running."""
    match = markup.opening("job_starts", call.output[:_ENDS])
    return match["id"] if match else None


def ends_job(text: str) -> bool:
    return bool(markup.anywhere("job_ends", text[:_ENDS]))


def exit_code(call: Call) -> int | None:
    """Return the exit status that the result shows. Many hosts show none, or none for a success."""
    text = call.output
    if text.count('"exit_code"') > 1:  # The call ran several commands.
        return None
    ends = text if len(text) < _ENDS + 200 else f"{text[:_ENDS]}\n{text[-200:]}"
    match = markup.anywhere("exit_codes", ends)
    return int(match["code"] or 0) if match else None


def confirmed(call: Call, failed: bool | None) -> list[Action]:
    """The changes to files that surely happened. `failed` is False only where the host says so."""
    changes = [action for action in actions(call) if action.path and action.verb != "read"]
    if not changes or call.result is None or failed or refused(call) or job_started(call):
        return []
    if command(call) is None:
        answer = unwrapped(call.output).strip()
        known = failed is False or markup.opening("changes", answer) or _DONE.fullmatch(answer)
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
    if says_unchanged(call) or markup.opening("folder_listings", call.output):
        return []
    output = unwrapped(call.output).strip()
    if read:
        # After a complaint, the rest of a chain may not have run.
        return [] if not output or job_started(call) or _PRINTER_COMPLAINT.search(output) else reads
    first_line = output[:300].partition("\n")[0]
    names_file = posixpath.basename(reads[0].path) in first_line
    may_be_error = len(output) < _LONGEST_ERROR and (names_file or bool(_READ_ERROR.search(first_line)))
    is_numbered = first_line.partition("\t")[0].partition("→")[0].partition(":")[0].isdigit()
    return [] if not output or (may_be_error and failed is None and not is_numbered) else reads
