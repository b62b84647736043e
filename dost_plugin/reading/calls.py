"""What a call asks for, read from the names and arguments that hosts give their tools.

This is the one classifier of calls. It errs on the safe side: a call that it does not know may do anything.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from dost_plugin.core.conversation import Call, strings
from dost_plugin.core.toolbox import own_name
from dost_plugin.reading import markup, programs
from dost_plugin.reading.file_actions import Action, patch_actions
from dost_plugin.reading.shell import Script, program, read_script
from dost_plugin.reading.shell_syntax import Command, commands

_PATH = ("filepath", "path", "file", "filename", "targetfile", "notebookpath", "absolutepath", "relativepath")
_OLD = ("oldstring", "oldstr", "oldtext", "search")
_PATH_LISTS = ("paths", "files", "filepaths")
_LONGEST_PATH = 1_000
_LONGEST_SCRIPT = 100_000
_READERS = re.compile(r"(?:^|_)(?:read|view|open|cat)(?:_?(?:text_)?file)?$|get_file_contents?$")
_TEST_TOOLS = re.compile(r"(?:^|_)(?:run_?tests?|pytest)$")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKING = re.compile(r"grep|glob|ls|(?:web|code)?(?:search|fetch)|list|find|get|read|view|describe|lookup")
# A name such as `find_and_replace` or `get_next_job` starts like a lookup, and is none.
_ACTING = re.compile(
    r"and|or|next|pop|create|add|set|put|post|send|write|update|edit|replace|delete|remove|clear|mark|run|save"
)
# `ask_question` alone may ask a service, and `get_user_details` asks a database.
_QUESTION_TOOLS = re.compile(
    r"(?:^|_)(?:(?:ask|prompt|consult)_?(?:the_)?(?:user|human|operator|owner|follow_?up)"
    r"|(?:user|human)_(?:input|question|confirmation|approval)|clarif(?:y|ication|ying)|elicit)"
    r"|^(?:ask|human|questionnaire)$"
)
_USER_ANSWERED = re.compile(
    r"(?i)\W{0,3}(?:the )?(?:user|human)(?:'s)?(?: has)? "
    r"(?:wrote|answer|said|says|select|chose|picked|repl|respon)"
)
_OWN_TOOLS = ("compress", "recall", "search_tools")
_SEARCH_TOOLS = re.compile(r"(?i)grep|search_?(?:file|code|dir)")
_SEARCH_PROGRAMS = re.compile(r"(?<![\w./-])(?:[ef]?grep|rg|ag|ack)(?![\w./-])")
_MESSAGE_TOOLS = re.compile(
    r"(?i)(?:^|_)(?:(?:sub)?agents?|task|task_?output|background_output|skill)$"
    r"|question|user_input|ask_?(?:user|human)|plan_?mode|delegate"
)


@dataclass(frozen=True)
class _ParsedCall:
    actions: tuple[Action, ...]
    command: str | None = None
    script: Script | None = None


_parsed_calls: WeakKeyDictionary[Call, _ParsedCall] = WeakKeyDictionary()


def actions(call: Call) -> tuple[Action, ...]:
    """Return what the call would do if all went well. `confirmed_changes` says what it did."""
    return _parsed(call).actions


def command(call: Call) -> str | None:
    """Return the script that a shell tool was given, or None for any other tool."""
    return _parsed(call).command


def script(call: Call) -> Script | None:
    """Return a shell call's script as it was parsed, or None for any other tool."""
    return _parsed(call).script


def subject(call: Call) -> str:
    """Return the command, the paths or the short arguments that best say what the call was about."""
    paths = dict.fromkeys(action.path for action in actions(call) if action.path)
    text = command(call)
    if text and "*** Begin Patch" not in text:
        return text
    short = (str(value) for value in call.arguments.values() if len(str(value)) < 300)
    return ", ".join(paths) or " ".join(short)


def folder_of(call: Call) -> str:
    """Return the folder in which the call says that it runs, or an empty string."""
    return str(call.arguments.get("workdir") or "")


def named_files(call: Call) -> list[str]:
    """Return every word of the call that may be a path."""
    parsed = _parsed(call)
    arguments = _normalised_keys(call.arguments)
    given = strings([arguments.get(key) for key in (*_PATH, *_PATH_LISTS)])
    names = [*(a.path for a in parsed.actions), *given, *(parsed.script.words if parsed.script else ())]
    return [name for name in dict.fromkeys(names) if 0 < len(name) < _LONGEST_PATH]


def only_looks(call: Call) -> bool:
    """Whether the call is known to read, list or search, and to change nothing."""
    parsed = _parsed(call)
    if parsed.script:
        return not parsed.script.doing
    if parsed.actions:
        return all(action.verb == "read" for action in parsed.actions)
    words = _name_words(call)
    return any(map(_LOOKING.fullmatch, words[:2])) and not any(map(_ACTING.fullmatch, words))


def fetches(call: Call) -> bool:
    """Whether the call asks a site or a service for something, which may not be there to ask for again."""
    parsed = _parsed(call)
    if parsed.script:
        return any(command.words[:1] in (["curl"], ["wget"]) for command in parsed.script.doing)
    local = parsed.actions or is_inert(call) or _text(_normalised_keys(call.arguments), (*_PATH, "pattern"))
    return not local and only_looks(call)


def is_routine(call: Call) -> bool:
    """Whether the call does no more than test, build, lint, format or stage files, besides looking."""
    if (read := script(call)) is None:
        return any(action.verb == "test" for action in actions(call))
    return all(programs.is_routine(program(command)) and not command.outputs for command in read.doing)


def checks(call: Call) -> list[str]:
    """Return those of the call's commands that test, build or lint."""
    if (read := script(call)) is None:
        return [call.tool] if is_routine(call) else []
    commands = (program(command) for command in read.doing)
    return [
        " ".join(words)
        for words in commands
        if programs.is_routine(words) and not programs.only_tidies(words)
    ]


def looks_again(call: Call) -> bool:
    """Whether repeating the call shows the same thing as it is now, and not the next thing."""
    if fetches(call):  # a service may keep a cursor
        return script(call) is None and "url" in _normalised_keys(call.arguments)
    return only_looks(call) or is_routine(call)


def is_inert(call: Call) -> bool:
    """Whether the call changes nothing but the conversation, as a to-do list or a question does."""
    return call.tool.lower() in markup.entries("conversation_tools") or asks_user(call) or is_own(call)


def is_own(call: Call) -> bool:
    """Whether the call is to one of DOST's own tools."""
    return own_name(call.tool) in _OWN_TOOLS


def polls(call: Call) -> bool:
    """Whether the call fetches more output of a job that runs. Equal calls then return different things."""
    return call.tool.lower() in markup.entries("polling_tools")


def shell_commands(call: Call) -> list[str]:
    """Return each command of a shell call, from its program's name on, for matching against patterns.

    `cd api && sudo terraform plan | tail` gives `cd api`, `terraform plan` and `tail`.
    """
    read = script(call)
    return [" ".join(program(command)) or command.source for command in read.commands] if read else []


def asks_user(call: Call) -> bool:
    """Whether the call puts a question to the user, going by its tool's name and its answer."""
    if call.tool.lower() in markup.entries("question_tools"):
        return True
    if _QUESTION_TOOLS.search("_".join(_name_words(call))):
        return True
    has_question = not _normalised_keys(call.arguments).keys().isdisjoint(("question", "questions"))
    return has_question and bool(_USER_ANSWERED.match(call.output))


def todos(call: Call) -> list[tuple[str, str]] | None:
    """Return the text and status of each item, if the call sets a whole to-do list, or else None."""
    items = call.arguments.get("todos") or call.arguments.get("plan")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    return [
        (_text(i, ("content", "step", "title", "text")) or "", str(i.get("status") or "pending"))
        for i in items
    ]


def searches(call: Call) -> bool:
    """Whether the call prints the lines of files that match a pattern, perhaps among other things."""
    text = command(call)
    return bool(_SEARCH_TOOLS.search(call.tool) if text is None else _SEARCH_PROGRAMS.search(text))


def returns_message(call: Call) -> bool:
    """Whether the result is an agent's report, the user's answer, a skill, or DOST's own reply."""
    is_known = call.tool.lower() in markup.entries("agent_tools") or asks_user(call)
    return is_known or is_own(call) or bool(_MESSAGE_TOOLS.search(call.tool))


def printed_files(call: Call) -> list[str]:
    """Return the files whose text or diff the result may show. An empty name stands for an unknown one.

    This errs towards naming a file, since callers use it to decide what must stay exact.
    """
    text = command(call)
    if text is None:  # The answer to an edit may show the file too.
        return [action.path for action in actions(call) if action.verb in ("read", "edit", "write")]
    files: list[str] = []
    is_piped_into = False
    for one in commands(text[:_LONGEST_SCRIPT]) or [Command(words=[text])]:
        # Quoted words are split again, to see the `cat` in `ssh box 'cat a.py'`.
        words = [
            word for quoted in (*one.words, *one.inner) for word in re.findall(r"[^\s;&|'\"()]+", quoted)
        ]
        if not one.outputs and one.heredoc is None:
            files += programs.printed_files(words, is_piped_into=is_piped_into)
        is_piped_into = one.end == "|"
    return files


def _name_words(call: Call) -> list[str]:
    """Return the words of a tool's name in lower case, without the name of its MCP server."""
    return [word.lower() for word in _NAME_WORD.findall(call.tool.rpartition("__")[2])]


def _parsed(call: Call) -> _ParsedCall:
    if (parsed := _parsed_calls.get(call)) is None:
        parsed = _parsed_calls[call] = _parse(call)
    return parsed


def _parse(call: Call) -> _ParsedCall:
    text, sure = _command(call)
    if text is None:
        return _ParsedCall(tuple(_actions(call)))
    if text.startswith("*** Begin Patch"):
        return _ParsedCall(tuple(patch_actions(text)) if sure else ())
    read = read_script(text)
    return _ParsedCall(
        read.actions if sure else tuple(replace(a, proofs=()) for a in read.actions), text, read
    )


def _command(call: Call) -> tuple[str | None, bool]:
    """Return a shell tool's script, and whether the call surely runs it."""
    if call.free_form and len(call.input.text) < _LONGEST_SCRIPT:
        found = (reader(call.input.text) for reader in markup.entries("script_readers"))
        return next(filter(None, found), (None, False))
    arguments = _normalised_keys(call.arguments)
    given = arguments.get("command") or arguments.get("cmd")
    if isinstance(given, str) and isinstance(arguments.get("args"), list):
        given = [given, *arguments["args"]]
    if isinstance(given, list):
        return shlex.join(map(str, given)), True
    if isinstance(given, str) and not _text(arguments, _PATH):  # With a path, it names an editor's verb.
        return given, True
    return None, True


def _actions(call: Call) -> Iterator[Action]:
    arguments = _normalised_keys(call.arguments)
    tool = call.tool.lower()
    path = _text(arguments, _PATH)
    if _TEST_TOOLS.search(tool):
        yield Action("test")
    elif "patch" in tool or "diff" in arguments:
        yield from patch_actions("\n".join(strings(arguments)))
    elif re.search("move|rename", tool.replace("remove", "")):
        source = path or _text(arguments, ("source", "src", "oldpath", "from"))
        target = _text(arguments, ("destination", "dest", "dst", "newpath", "to"))
        if source and target:
            yield Action("rename", source, target)
    elif path and len(path) < _LONGEST_PATH:
        yield from _file_actions(str(arguments.get("command") or tool), path, arguments)


def _file_actions(verb: str, path: str, arguments: Mapping[str, Any]) -> Iterator[Action]:
    content = _text(arguments, ("content", "filetext", "contents", "text"))
    if _text(arguments, _OLD) or isinstance(arguments.get("edits"), list):
        yield Action("edit", path)
    elif _READERS.search(verb):
        first_line = _first_line(arguments)
        limit = arguments.get("limit")
        last_line = first_line + limit - 1 if first_line and isinstance(limit, int) and limit > 0 else None
        match arguments.get("viewrange"):
            case [int(), int(end)] if end > 0:
                last_line = end
        yield Action("read", path, line=first_line, last_line=last_line)
    elif re.search("write|create", verb) and "dir" not in verb:
        yield Action("write", path, content)
    elif re.search("edit|insert|replace|append", verb):
        yield Action("edit", path)
    elif re.search("delete|remove", verb):
        yield Action("delete", path)


def _first_line(arguments: Mapping[str, Any]) -> int | None:
    """Return the line at which a read tool starts, or None where its arguments do not make that plain."""
    start = arguments.get("offset") or arguments.get("startline") or arguments.get("viewrange") or 1
    if isinstance(start, list):
        start = start[0]
    return start if isinstance(start, int) and start > 0 and not arguments.get("tail") else None


def _normalised_keys(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments under one spelling: hosts write `file_path`, `filePath` or `FilePath`."""
    return {key.replace("_", "").lower(): value for key, value in arguments.items()}


def _text(arguments: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((arguments[key] for key in keys if isinstance(arguments.get(key), str)), None)
