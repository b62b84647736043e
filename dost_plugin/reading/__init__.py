"""Who said what in a conversation, and what its tool calls did, whichever host's tools they used.

Strategies import these names from here. The modules of this package are private.
"""

from dost_plugin.reading.action import Action
from dost_plugin.reading.call_patterns import call_matches
from dost_plugin.reading.calls import (
    actions,
    asks_user,
    checks,
    command,
    fetches,
    folder_of,
    is_inert,
    is_own,
    is_routine,
    looks_again,
    named_files,
    only_looks,
    polls,
    printed_files,
    returns_message,
    script,
    searches,
    shell_commands,
    subject,
    todos,
)
from dost_plugin.reading.clipping import clip
from dost_plugin.reading.files import FileEvent, FileHistory, files_changed, files_read
from dost_plugin.reading.forms import Remark, Voice
from dost_plugin.reading.globs import matches
from dost_plugin.reading.line_numbers import NumberedBlock, numbered_blocks
from dost_plugin.reading.outcomes import confirmed, ends_job, exit_code, job_started, refused
from dost_plugin.reading.output import ERROR_LINE, ESCAPES, printed, readable, says_unchanged, unwrapped
from dost_plugin.reading.patches import without_blocks
from dost_plugin.reading.reminders import is_reminder, user_words, without_reminders
from dost_plugin.reading.search_hits import Hit, read_hits
from dost_plugin.reading.source_text import is_source, source_lines
from dost_plugin.reading.text import abridged, escape_markers, fenced, one_line, quoted
from dost_plugin.reading.typed import rules, without_pastes
from dost_plugin.reading.verdicts import commit_line, key_lines, refused_commit, verdict
from dost_plugin.reading.voices import hosts_words, is_machine_text, remarks, reply_to, report, users_words

__all__ = [
    "ERROR_LINE",
    "ESCAPES",
    "Action",
    "FileEvent",
    "FileHistory",
    "Hit",
    "NumberedBlock",
    "Remark",
    "Voice",
    "abridged",
    "actions",
    "asks_user",
    "call_matches",
    "checks",
    "clip",
    "command",
    "commit_line",
    "confirmed",
    "ends_job",
    "escape_markers",
    "exit_code",
    "fenced",
    "fetches",
    "files_changed",
    "files_read",
    "folder_of",
    "hosts_words",
    "is_inert",
    "is_machine_text",
    "is_own",
    "is_reminder",
    "is_routine",
    "is_source",
    "job_started",
    "key_lines",
    "looks_again",
    "matches",
    "named_files",
    "numbered_blocks",
    "one_line",
    "only_looks",
    "polls",
    "printed",
    "printed_files",
    "quoted",
    "read_hits",
    "readable",
    "refused",
    "refused_commit",
    "remarks",
    "reply_to",
    "report",
    "returns_message",
    "rules",
    "says_unchanged",
    "script",
    "searches",
    "shell_commands",
    "source_lines",
    "subject",
    "todos",
    "unwrapped",
    "user_words",
    "users_words",
    "verdict",
    "without_blocks",
    "without_pastes",
    "without_reminders",
]
