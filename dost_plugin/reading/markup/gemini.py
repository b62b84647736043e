"""Gemini CLI."""

from dost_plugin.reading.markup import Markup, Speaker, TextPattern, element

_PROCESS_GROUP = r"(?:\nBackground PIDs: [\d, ]+)?\nProcess Group PGID: \d+"
_END_OF_OUTPUT = r"\n</untrusted_context>\Z"
_STEERING = r"User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>.*"

MARKUP = Markup(
    # The session's context holds the date and the folder's files, and is written anew on each resume.
    reminder_tags=["session_context", "hook_context"],
    attachment_captions=[r"--- (?:Content from referenced files|End of content) ---\Z"],
    reminders=[
        TextPattern(Speaker.HOST_NAG, r"dost-session=[\w-]+"),
        TextPattern(Speaker.HOST_RULE, r"This is the Gemini CLI\..*", subject="context"),
    ],
    messages=[
        TextPattern(Speaker.USER, _STEERING, r"\1"),
        TextPattern(Speaker.HOST_RULE, element("loaded_context"), subject="context"),
        TextPattern(Speaker.HOST_RULE, element("state_snapshot"), subject="summary"),
        # An attached file is two blocks: its name, then its text.
        TextPattern(Speaker.HOST_NOTICE, r"Content from @?[^\n]{1,1000}:\Z"),
        TextPattern(Speaker.COMMAND, r".*", after=r"Content from @?[^\n]{1,1000}:\Z"),
        TextPattern(Speaker.COMMAND, r"I ran the following shell command:\n```sh\n.*"),
        TextPattern(Speaker.HOST_NAG, r"Here is (?:the|a summary of changes in the) user's editor context.*"),
        TextPattern(Speaker.HOST_NAG, r"System: (?:Please continue\.|Potential loop detected\.).*"),
        TextPattern(Speaker.HOST_NOTICE, r"You have stopped calling tools without finishing\..*"),
    ],
    output_prefixes=[
        r"<untrusted_context[^>\n]{0,100}>\n(?:Output: )?",
        r"\nIMPORTANT: The file content has been truncated\.\n.*\n.*\n\n--- FILE CONTENT \(truncated\) ---\n",
    ],
    output_suffixes=[rf"(?:\nExit Code: -?\d+)?(?:{_PROCESS_GROUP})?{_END_OF_OUTPUT}"],
    exit_codes=[
        rf"\nExit Code: (?P<code>-?\d{{1,10}}){_PROCESS_GROUP}{_END_OF_OUTPUT}",
        # It states no status of 0. That shows in the lack of any other line before the process group.
        rf"\n(?!Error: |Exit Code: |Signal: |Background PIDs: ).*(?P<code>){_PROCESS_GROUP}{_END_OF_OUTPUT}",
    ],
    empty_outputs=[r"\(empty\)"],
    edit_confirmations=[
        r"Successfully (?:modified file|created and wrote to new file|overwrote file)|Created new file: "
    ],
    refusals=[
        r"\[Operation Cancelled\] (?:Reason: )?User denied execution",
        r"Tool execution (?:for \S{1,200} )?denied by policy",
        r"Command was cancelled by user before it could start",
        r"(?s)Plan rejected\. (?:User feedback: (?P<reason>.*?)\n\nThe plan is stored at|No feedback)",
    ],
    user_answers=[r'(?s)(?P<text>\{"answers":.*)'],
    agent_reports=[
        r"(?s)Subagent '[^'\n]{1,200}' finished\.\nTermination Reason: GOAL\nResult:\n(?P<text>.*)"
    ],
    job_starts=[
        r"(?:<untrusted_context[^>\n]{0,100}>\n)?"
        r"Command (?:moved to background \(|is running in background\. )PID: (?P<id>\d+)"
    ],
    question_tools=["ask_user"],
    agent_tools=["invoke_agent", "codebase_investigator", "delegate_to_agent"],
    polling_tools=["read_background_output"],
    conversation_tools=["write_todos", "update_topic", "activate_skill", "enter_plan_mode"],
)
