"""OpenCode, and its plugin for terminals."""

from dost_plugin.reading.forms import Form, Markup, Voice, element

_QUEUED = r"The user sent the following message:\n(.*?)(?:\s{0,4}Please address this message[^\n]*)?\Z"

MARKUP = Markup(
    reminder_tags=["system-reminder"],
    fillers=[r"Attached .{0,200}from tool result:\Z"],
    reminders=[
        Form(Voice.USER, _QUEUED, r"\1"),
        Form(Voice.LASTING, r"Instructions from: ([^\n]*).*?(?=\nInstructions from: |\Z)", subject=r"\1"),
        Form(Voice.LASTING, r"# Plan Mode.*", subject="plan mode"),
        Form(Voice.LASTING, r"Your operational mode has changed from plan.*", "", "plan mode"),
    ],
    messages=[
        Form(Voice.NOTICE, r"Continue if you have next steps[^\n]*\Z|What did we do so far\?\Z"),
        Form(Voice.NOTICE, r"The following tool was executed by the user\Z"),
        Form(Voice.NOTICE, r"Summarize the task tool output above and continue[^\n]*\Z"),
        Form(Voice.NOTICE, r"Called the \w+ tool with the following input: [^\n]*"),
        Form(Voice.OUTPUT, r"<path>[^\n]*</path>\n<type>.*</(?:content|entries)>|<file>\n\d+\| .*</file>"),
        Form(Voice.NOTICE, element("pty_exited")),
    ],
    wrappers=[r"<path>.*</path>\n<type>\w+</type>\n<content>\n?|<file>\n"],
    closers=[r"(?:\n+\((?:End of file|Showing lines|File has more).*\))?\n?</(?:content|file)>\Z"],
    folder_listings=[r"<path>.*</path>\n<type>directory</type>"],
    silences=[r"\(no output\)"],
    changes=[r"Edit applied successfully|Wrote file successfully"],
    refusals=[
        r"(?s)(?:Error: )?The user rejected permission to use this specific tool call"
        r"(?: with the following feedback: (?P<reason>.*))?",
        r"(?:Error: )?The user has specified a rule which prevents you",
    ],
    endings=[Form(Voice.LASTING, r"User approved switching to build", "", "plan mode")],
    answers=[
        r"(?s)User has answered your questions: (?P<text>.*?)(?:\. You can now continue [^\n]{0,60})?\Z"
    ],
    reports=[r"(?s)(?:<task |task_id: ).{0,300}?<task_result>(?P<text>.*)</task_result>"],
    job_starts=[r"<pty_spawned>\nID: (?P<id>\w+)"],
    job_ends=[r'<pty_(?:killed|exited)>|<pty_output [^>]{0,100}status="(?:exited|killed)"'],
    question_tools=["question"],
    agent_tools=["task"],
    polling_tools=["pty_read"],
    inert_tools=["todowrite", "todoread", "skill", "lsp"],
)
