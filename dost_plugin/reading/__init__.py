"""Who said what in a conversation, and what its tool calls did, whichever host's tools they used.

Strategies import these names from here, and docs/reading.md lists them. The modules behind them are private.

These functions state only what a call or its result shows. Where they cannot tell, they give the answer
that does least harm: an unknown call may have changed anything, and an unknown answer confirms nothing.
"""

from dost_plugin.reading.call_patterns import call_matches, matches
from dost_plugin.reading.calls import (
    actions,
    checks,
    command,
    fetches,
    folder_of,
    is_inert,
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
from dost_plugin.reading.file_actions import Action, without_edit_blocks
from dost_plugin.reading.files import FileEvent, FileHistory, files_changed, files_read
from dost_plugin.reading.line_numbers import NumberedBlock, numbered_blocks
from dost_plugin.reading.markup import Remark, Speaker
from dost_plugin.reading.reminders import is_reminder, outside_reminders, without_reminders
from dost_plugin.reading.results import (
    ESCAPES,
    confirmed_changes,
    ends_job,
    exit_code,
    job_started,
    json_as_lines,
    printed,
    refused,
    says_unchanged,
    unwrapped,
)
from dost_plugin.reading.search_hits import Hit, read_hits
from dost_plugin.reading.source_text import is_source, source_lines
from dost_plugin.reading.speakers import (
    hosts_words,
    is_machine_text,
    remarks,
    subagent_report,
    user_reply,
    users_words,
)
from dost_plugin.reading.text import escape_markers, fenced, one_line, quoted, shorten_prose
from dost_plugin.reading.user_messages import find_rules, without_pastes
from dost_plugin.reading.verdicts import commit_line, key_lines, refused_commit, verdict

__all__ = [
    "ESCAPES",
    "Action",
    "FileEvent",
    "FileHistory",
    "Hit",
    "NumberedBlock",
    "Remark",
    "Speaker",
    "actions",
    "call_matches",
    "checks",
    "clip",
    "command",
    "commit_line",
    "confirmed_changes",
    "ends_job",
    "escape_markers",
    "exit_code",
    "fenced",
    "fetches",
    "files_changed",
    "files_read",
    "find_rules",
    "folder_of",
    "hosts_words",
    "is_inert",
    "is_machine_text",
    "is_reminder",
    "is_routine",
    "is_source",
    "job_started",
    "json_as_lines",
    "key_lines",
    "looks_again",
    "matches",
    "named_files",
    "numbered_blocks",
    "one_line",
    "only_looks",
    "outside_reminders",
    "polls",
    "printed",
    "printed_files",
    "quoted",
    "read_hits",
    "refused",
    "refused_commit",
    "remarks",
    "returns_message",
    "says_unchanged",
    "script",
    "searches",
    "shell_commands",
    "shorten_prose",
    "source_lines",
    "subagent_report",
    "subject",
    "todos",
    "unwrapped",
    "user_reply",
    "users_words",
    "verdict",
    "without_edit_blocks",
    "without_pastes",
    "without_reminders",
]
