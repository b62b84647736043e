"""Claude Code."""

from dost_plugin.reading.forms import Form, Markup, Voice, element

_QUEUED = (
    r"The user sent a new message while you were working:\n(.*?)"
    # The host's last paragraph varies. One that is not known may be the user's, and stays.
    r"(?:\n\n(?:IMPORTANT: |This is how Claude Code )(?:[^\n]|\n(?!\n))*+)?\Z"
)
_COMMAND = (
    r"<command-message>[^<]*</command-message>\s*<command-name>[^<]*</command-name>"
    r"(?:\s*<command-args>.*</command-args>)?"
)
_NAGS = (
    r"Whenever you read a file|The TodoWrite tool hasn't|The task tools haven't|Your todo list"
    r"|This is a reminder that your todo|Warning: the file exists|\[Truncated: |Plan mode still active"
)
_INSTRUCTIONS = r"Contents of ([^\n]{1,1000}?)(?: \([^\n]{0,200}\))?:(?:\n|\Z)"

MARKUP = Markup(
    reminder_tags=["system-reminder"],
    reminders=[
        Form(Voice.USER, _QUEUED, r"\1"),
        Form(Voice.LASTING, rf"{_INSTRUCTIONS}.*", subject=r"\1"),
        Form(Voice.LASTING, r"As you answer the user's questions.*", subject="context"),
        Form(Voice.LASTING, r"Plan mode is active.*", subject="plan mode"),
        Form(Voice.LASTING, r"(?:## Exited Plan Mode|You have exited plan mode).*", "", "plan mode"),
        Form(Voice.NOTICE, r"(Note: ([^\n]{1,1000}?) was modified).*", r"\1.", r"\2"),
        Form(Voice.REPORT, r"Another Claude session sent a message.*"),
        Form(Voice.PASSING, rf"(?:{_NAGS}).*"),
    ],
    messages=[
        Form(Voice.USER, _COMMAND),
        Form(Voice.LASTING, r"Base directory for this skill: ([^\n]*).*", subject=r"\1"),
        # What a command or a built-in skill expands to has no mark of its own.
        Form(
            Voice.LASTING, r"(?![<\[])([^\n]*).*", subject=r"\1", after="<command-message>|Launching skill: "
        ),
        Form(Voice.REPORT, rf"(?=<task-notification>.*?<result>){element('task-notification')}"),
        Form(Voice.REPORT, element("teammate-message")),
        Form(
            Voice.LASTING,
            r"This session is being continued from a previous conversation.*",
            subject="summary",
        ),
        Form(Voice.NOTICE, r"<task-notification>.*|\[Request interrupted by user[^\]]{0,40}\]"),
        Form(
            Voice.NOTICE, r"(?:Stop|SubagentStop|PreToolUse|PostToolUse)\S{0,60} hook (?:feedback|blocking).*"
        ),
        Form(Voice.NOTICE, r"<command-name>.*</command-\w+>|\[Image: (?:source|original)[^\]]{0,1000}\]"),
        Form(Voice.NOTICE, element(r"local-command-caveat|bash-input|ide_\w+|user-prompt-submit-hook")),
        Form(Voice.OUTPUT, element(r"(?:local-command|bash)-std(?:out|err)")),
    ],
    exit_codes=[r"\AExit code (?P<code>-?\d{1,10})\b"],
    silences=[r"\(Bash completed with no output\)|Tool ran without output or errors"],
    changes=[
        r"File created successfully|The file .{1,1000} has been (?:updated|overwritten)",
        r"Applied \d+ edits? to |(?:Updated|Inserted|Deleted) cell ",
    ],
    refusals=[
        r"(?s)(?:The user doesn't want to (?:proceed with this tool use|take this action)"
        r"|Permission for this tool use was denied)(?:.{0,400}?the user said:\s*(?P<reason>.*))?",
        r"Permission to use .{1,1000} has been denied",
    ],
    endings=[
        Form(Voice.LASTING, r"User has approved (?:your plan|the plan|exiting plan mode)", "", "plan mode")
    ],
    answers=[
        r"(?s)(?:User has answered your questions|Your questions have been answered): "
        r"(?P<text>.*?)(?:\. You can now continue with [^\n]{0,60})?\Z"
    ],
    reports=[r"(?s)(?:\[Subagent hand-back\][^\n]*\n)?(?P<text>.*)\nagentId: "],
    job_starts=[
        r"Command [^\n]{0,100}?background(?:ed by user)? (?:with |\()ID: (?P<id>[\w-]+)",
        r"Async agent launched[^\n]*\nagentId: (?P<id>[\w-]+)",
    ],
    job_ends=[r"<status>(?:completed|failed|killed|stopped)<|Successfully (?:stopped|killed)"],
    question_tools=["askuserquestion"],
    agent_tools=["agent", "task"],
    polling_tools=["bashoutput", "taskoutput"],
    inert_tools=["todowrite", "taskcreate", "taskupdate", "tasklist", "taskget", "toolsearch", "skill"],
)
