"""OpenCode, and its plugin for terminals."""

from dost_plugin.reading.markup import Markup, Speaker, TextPattern, element

_QUEUED = r"The user sent the following message:\n(.*?)(?:\s{0,4}Please address this message[^\n]*)?\Z"

MARKUP = Markup(
    reminder_tags=["system-reminder"],
    attachment_captions=[r"Attached .{0,200}from tool result:\Z"],
    reminders=[
        TextPattern(Speaker.USER, _QUEUED, r"\1"),
        TextPattern(
            Speaker.HOST_RULE, r"Instructions from: ([^\n]*).*?(?=\nInstructions from: |\Z)", subject=r"\1"
        ),
        TextPattern(Speaker.HOST_RULE, r"# Plan Mode.*", subject="plan mode"),
        TextPattern(Speaker.HOST_RULE, r"Your operational mode has changed from plan.*", "", "plan mode"),
    ],
    messages=[
        TextPattern(
            Speaker.HOST_NOTICE, r"Continue if you have next steps[^\n]*\Z|What did we do so far\?\Z"
        ),
        TextPattern(Speaker.HOST_NOTICE, r"The following tool was executed by the user\Z"),
        TextPattern(Speaker.HOST_NOTICE, r"Summarize the task tool output above and continue[^\n]*\Z"),
        TextPattern(Speaker.HOST_NOTICE, r"Called the \w+ tool with the following input: [^\n]*"),
        TextPattern(
            Speaker.COMMAND, r"<path>[^\n]*</path>\n<type>.*</(?:content|entries)>|<file>\n\d+\| .*</file>"
        ),
        TextPattern(Speaker.HOST_NOTICE, element("pty_exited")),
    ],
    output_prefixes=[r"<path>.*</path>\n<type>\w+</type>\n<content>\n?|<file>\n"],
    output_suffixes=[r"(?:\n+\((?:End of file|Showing lines|File has more).*\))?\n?</(?:content|file)>\Z"],
    folder_listings=[r"<path>.*</path>\n<type>directory</type>"],
    empty_outputs=[r"\(no output\)"],
    edit_confirmations=[r"Edit applied successfully|Wrote file successfully"],
    refusals=[
        r"(?s)(?:Error: )?The user rejected permission to use this specific tool call"
        r"(?: with the following feedback: (?P<reason>.*))?",
        r"(?:Error: )?The user has specified a rule which prevents you",
    ],
    rule_endings=[TextPattern(Speaker.HOST_RULE, r"User approved switching to build", "", "plan mode")],
    user_answers=[
        r"(?s)User has answered your questions: (?P<text>.*?)(?:\. You can now continue [^\n]{0,60})?\Z"
    ],
    agent_reports=[r"(?s)(?:<task |task_id: ).{0,300}?<task_result>(?P<text>.*)</task_result>"],
    job_starts=[r"<pty_spawned>\nID: (?P<id>\w+)"],
    job_ends=[r'<pty_(?:killed|exited)>|<pty_output [^>]{0,100}status="(?:exited|killed)"'],
    question_tools=["question"],
    agent_tools=["task"],
    polling_tools=["pty_read"],
    conversation_tools=["todowrite", "todoread", "skill", "lsp"],
)
