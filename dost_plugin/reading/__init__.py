"""Who said what in a conversation, and what its tool calls did, whichever host's tools they used.

Strategies import these names from here. The modules of this package are private.
"""

from dost_plugin.reading.action import Action
from dost_plugin.reading.calls import (
    actions,
    asks_user,
    command,
    fetches,
    folder_of,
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
from dost_plugin.reading.files import FileEvent, FileHistory, files_changed, files_read
from dost_plugin.reading.globs import matches
from dost_plugin.reading.outcomes import refused
from dost_plugin.reading.output import ERROR_LINE, ESCAPES, printed, says_unchanged, unwrapped
from dost_plugin.reading.reminders import is_reminder, user_words, without_reminders
from dost_plugin.reading.text import abridged, clip, fenced, one_line, quoted
from dost_plugin.reading.verdicts import refused_commit, verdict
from dost_plugin.reading.voices import hosts_words, is_machine_text, users_words

__all__ = [
    "ERROR_LINE",
    "ESCAPES",
    "Action",
    "FileEvent",
    "FileHistory",
    "abridged",
    "actions",
    "asks_user",
    "clip",
    "command",
    "fenced",
    "fetches",
    "files_changed",
    "files_read",
    "folder_of",
    "hosts_words",
    "is_machine_text",
    "is_own",
    "is_reminder",
    "is_routine",
    "looks_again",
    "matches",
    "named_files",
    "one_line",
    "only_looks",
    "polls",
    "printed",
    "printed_files",
    "quoted",
    "refused",
    "refused_commit",
    "returns_message",
    "says_unchanged",
    "script",
    "searches",
    "shell_commands",
    "subject",
    "todos",
    "unwrapped",
    "user_words",
    "users_words",
    "verdict",
    "without_reminders",
]
