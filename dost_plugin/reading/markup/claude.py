"""Claude Code."""

from dost_plugin.reading.markup import Markup, Speaker, TextPattern, element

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
        TextPattern(Speaker.USER, _QUEUED, r"\1"),
        TextPattern(Speaker.HOST_RULE, rf"{_INSTRUCTIONS}.*", subject=r"\1"),
        TextPattern(Speaker.HOST_RULE, r"As you answer the user's questions.*", subject="context"),
        TextPattern(Speaker.HOST_RULE, r"Plan mode is active.*", subject="plan mode"),
        TextPattern(
            Speaker.HOST_RULE, r"(?:## Exited Plan Mode|You have exited plan mode).*", "", "plan mode"
        ),
        TextPattern(Speaker.HOST_NOTICE, r"(Note: ([^\n]{1,1000}?) was modified).*", r"\1.", r"\2"),
        TextPattern(Speaker.OTHER_AGENT, r"Another Claude session sent a message.*"),
        TextPattern(Speaker.HOST_NAG, rf"(?:{_NAGS}).*"),
    ],
    messages=[
        TextPattern(Speaker.USER, _COMMAND),
        TextPattern(Speaker.HOST_RULE, r"Base directory for this skill: ([^\n]*).*", subject=r"\1"),
        # What a command or a built-in skill expands to has no mark of its own.
        TextPattern(
            Speaker.HOST_RULE,
            r"(?![<\[])([^\n]*).*",
            subject=r"\1",
            after="<command-message>|Launching skill: ",
        ),
        TextPattern(
            Speaker.OTHER_AGENT, rf"(?=<task-notification>.*?<result>){element('task-notification')}"
        ),
        TextPattern(Speaker.OTHER_AGENT, element("teammate-message")),
        TextPattern(
            Speaker.HOST_RULE,
            r"This session is being continued from a previous conversation.*",
            subject="summary",
        ),
        TextPattern(Speaker.HOST_NOTICE, r"<task-notification>.*|\[Request interrupted by user[^\]]{0,40}\]"),
        TextPattern(
            Speaker.HOST_NOTICE,
            r"(?:Stop|SubagentStop|PreToolUse|PostToolUse)\S{0,60} hook (?:feedback|blocking).*",
        ),
        TextPattern(
            Speaker.HOST_NOTICE, r"<command-name>.*</command-\w+>|\[Image: (?:source|original)[^\]]{0,1000}\]"
        ),
        TextPattern(
            Speaker.HOST_NOTICE, element(r"local-command-caveat|bash-input|ide_\w+|user-prompt-submit-hook")
        ),
        TextPattern(Speaker.COMMAND, element(r"(?:local-command|bash)-std(?:out|err)")),
    ],
    exit_codes=[r"\AExit code (?P<code>-?\d{1,10})\b"],
    empty_outputs=[r"\(Bash completed with no output\)|Tool ran without output or errors"],
    edit_confirmations=[
        r"File created successfully|The file .{1,1000} has been (?:updated|overwritten)",
        r"Applied \d+ edits? to |(?:Updated|Inserted|Deleted) cell ",
    ],
    refusals=[
        r"(?s)(?:The user doesn't want to (?:proceed with this tool use|take this action)"
        r"|Permission for this tool use was denied)(?:.{0,400}?the user said:\s*(?P<reason>.*))?",
        r"Permission to use .{1,1000} has been denied",
    ],
    rule_endings=[
        TextPattern(
            Speaker.HOST_RULE, r"User has approved (?:your plan|the plan|exiting plan mode)", "", "plan mode"
        )
    ],
    user_answers=[
        r"(?s)(?:User has answered your questions|Your questions have been answered): "
        r"(?P<text>.*?)(?:\. You can now continue with [^\n]{0,60})?\Z"
    ],
    agent_reports=[r"(?s)(?:\[Subagent hand-back\][^\n]*\n)?(?P<text>.*)\nagentId: "],
    job_starts=[
        r"Command [^\n]{0,100}?background(?:ed by user)? (?:with |\()ID: (?P<id>[\w-]+)",
        r"Async agent launched[^\n]*\nagentId: (?P<id>[\w-]+)",
    ],
    job_ends=[r"<status>(?:completed|failed|killed|stopped)<|Successfully (?:stopped|killed)"],
    question_tools=["askuserquestion"],
    agent_tools=["agent", "task"],
    polling_tools=["bashoutput", "taskoutput"],
    conversation_tools=[
        "todowrite",
        "taskcreate",
        "taskupdate",
        "tasklist",
        "taskget",
        "toolsearch",
        "skill",
    ],
)
