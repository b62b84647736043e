"""Codex."""

import re

from dost_plugin.reading.markup import Markup, Speaker, TextPattern, element

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|(?:String\.raw)?`(?:[^`\\]|\\.)*+`"""
_STRINGS = re.compile(_STRING, re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CALL = re.compile(r"\btools\b\W{0,3}(\w*)")
_COMMAND = re.compile(rf"""\bcmd["']?:\s{{0,3}}({_STRING})\s*+[,}}]""", re.DOTALL)
_BRANCHES = re.compile(r"\b(?:if|for|while|try|catch|function|return)\b|=>|[?&|]")
_CODE = r"(?P<code>-?\d{1,10})"
_HEADER = r"(?:(?:Command|Chunk ID|Exit code|Wall time|Script \w+)\b.*\n)(?:(?!Output:).*\n){0,60}?"


def _script(code: str) -> tuple[str, bool] | None:
    """Return the script or patch that JavaScript for the tool `exec` runs, and whether it surely runs it."""
    bare = _STRINGS.sub('""', code)
    tools = _CALL.findall(bare)
    is_sure = len(tools) == 1 and not _BRANCHES.search(bare)
    if tools == ["apply_patch"]:
        # A patch may be one string, or lines that are joined. Only the names of its files matter here.
        text = "\n".join(map(_value, _STRINGS.findall(code)))
        start = text.find("*** Begin Patch")
        has_computed_path = re.search(r"(?m)^\*\*\* [\w ]+: (?:.*\$\{|$)", text)
        return (text[start:], is_sure) if start >= 0 and not has_computed_path else None
    literals = _COMMAND.findall(code)
    if set(tools) != {"exec_command"} or len(literals) != len(tools):
        return None
    is_computed = any(literal.endswith("`") and "${" in literal for literal in literals)
    return "\n".join(map(_value, literals)), is_sure and not is_computed


def _value(literal: str) -> str:
    """Return the text that a JavaScript string literal stands for."""
    if literal.startswith("String.raw"):
        return literal.removeprefix("String.raw")[1:-1]
    return _ESCAPE.sub(_unescaped, literal[1:-1])


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) > 1:
        return chr(int(escape[1][1:], 16)).encode(errors="replace").decode()
    return {"n": "\n", "t": "\t", "r": "\r", "\n": ""}.get(escape[1], escape[1])


MARKUP = Markup(
    reminder_tags=["environment_context"],
    reminders=[TextPattern(Speaker.HOST_RULE, r"<(?:cwd|shell|current_date)>.*", subject="environment")],
    messages=[
        TextPattern(
            Speaker.HOST_RULE, r"# AGENTS\.md instructions([^\n]*).*</INSTRUCTIONS>", subject=r"AGENTS.md\1"
        ),
        TextPattern(Speaker.HOST_RULE, element("user_instructions"), subject="AGENTS.md"),
        TextPattern(Speaker.HOST_RULE, r"<skill>\s*<name>([^<]*).*</skill>", subject=r"skill \1"),
        TextPattern(Speaker.OTHER_AGENT, element("subagent_notification")),
        TextPattern(
            Speaker.HOST_RULE, r"Another language model started to solve this problem.*", subject="summary"
        ),
        TextPattern(Speaker.HOST_NOTICE, element("turn_aborted")),
        TextPattern(Speaker.COMMAND, element("user_shell_command")),
    ],
    output_prefixes=[rf"{_HEADER}Output:\n*"],
    exit_codes=[
        rf"\A(?:{_HEADER})?(?:Process exited with code|Exit code:) {_CODE}\n",
        rf'\A(?:{_HEADER}Output:\s*)?\{{[\s\S]*?(?<!\\)"exit_code": ?{_CODE}',
    ],
    edit_confirmations=[r"Success\. Updated the following files", r"\{\}\s*\Z"],
    refusals=[r"(?:exec command|patch) rejected(?: by user|: )"],
    user_answers=[r'(?s)(?P<text>\{\s*"answers".*)'],
    job_starts=[
        rf"(?:{_HEADER})?Process running with session ID (?P<id>\d+)",
        rf'{_HEADER}Output:\s*\{{[^\n]{{0,200}}?"session_id": ?(?P<id>\d+)',
        r"Script running with cell ID (?P<id>[\w-]+)",
        r'\{"agent_id": ?"(?P<id>[\w-]+)"',
    ],
    job_ends=[
        r"\AScript (?:completed|failed|terminated)",
        r'Process exited with code|"exit_code": ?-?\d|"(?:completed|errored|previous_status)":',
    ],
    question_tools=["request_user_input"],
    agent_tools=["wait_agent", "close_agent"],
    polling_tools=["write_stdin", "wait", "wait_agent"],
    conversation_tools=["update_plan", "view_image", "tool_search"],
    script_readers=[_script],
)
