"""Makes aider's prompt look like a conversation that only grows.

aider builds each request anew: instructions, examples, read-only files, repo map, finished turns,
the files in the chat, the current turn, and a reminder of the edit format. All but the turns move
or change, and none of them may be pruned. So they are lifted out, and put back around the view.
"""

import re
from dataclasses import dataclass
from typing import Any

from dost_plugin.core.conversation import MESSAGE_TOKENS
from dost_plugin.core.tokens import count_tokens
from dost_plugin.transport.sessions import messages_of, texts_of

Message = dict[str, Any]

_IMAGE_TOKENS = 1_600  # the most that providers usually charge for one

# aider sends each block as a user message that it answers itself, with an "Ok".
_CHAT_FILES = re.compile(
    r"(?:I have|These files have been) \*added these files to the chat\*"
    r"|I am not sharing (?:any files|the full contents of any files)"
    r"|Don't try and edit any existing code without asking me to add the files"
    r"|These are some files we have been discussing"
)
_CHAT_IMAGES = re.compile(r"(?:Image|PDF) file: ")
_REFERENCES = re.compile(
    r"I switched to a new code base\."  # closes the examples
    r"|Here are some READ ONLY files|(?:Image|PDF) file: "
    r"|Here are summaries of some files present|I am working with you on code in a git repository"
)


@dataclass(frozen=True)
class Prompt:
    """One request of aider's, taken apart."""

    conversation: dict[str, Any]
    """The body with only the system prompt and the turns."""
    references: list[Message]
    chat_files: list[Message]
    current: list[Message]
    """The turns after the files. A request without any only keeps the cache warm."""
    reminder: list[Message]
    reminder_text: str
    """For most models the reminder is no message, but the end of the user's last."""

    def lifted_tokens(self) -> int:
        """The room that the view must leave."""
        tokens = count_tokens(self.reminder_text)
        for message in (*self.references, *self.chat_files, *self.reminder):
            content, texts = message.get("content"), texts_of(message.get("content"))
            images = len(content) - len(texts) if isinstance(content, list) else 0
            tokens += MESSAGE_TOKENS + sum(map(count_tokens, texts)) + images * _IMAGE_TOKENS
        return tokens

    def around(self, view: dict[str, Any]) -> dict[str, Any]:
        """The request to send, given the view of `conversation`."""
        system, turns = _split_system(messages_of(view))
        turns = [_unmarked(message) for message in turns]
        if self.reminder_text:
            turns[-1] = _with_closing_text(turns[-1], texts_of(turns[-1]["content"])[-1] + self.reminder_text)
        # The files go before what is left of the current turn, and never between a question and its answer.
        at = max(0, len(turns) - len(self.current))
        while at and turns[at - 1].get("role") != "assistant":
            at -= 1
        messages = [*system, *self.references, *turns[:at], *self.chat_files, *turns[at:], *self.reminder]
        return _with_messages(view, messages)


def take_apart(body: dict[str, Any]) -> Prompt | None:
    """None, unless this is a chat request of aider's, in any of the three formats."""
    if body.get("tools"):
        return None
    system, rest = _split_system(messages_of(body))
    files_at = next((at for at in range(len(rest)) if _is_block(rest, at, _CHAT_FILES)), None)
    if files_at is None:
        return None
    files_end = files_at + (4 if _is_block(rest, files_at + 2, _CHAT_IMAGES) else 2)
    instructions = texts_of(body.get("system") or body.get("instructions"))
    # A model that takes no system prompt gets the instructions as a first exchange.
    turns_at = 0 if system or instructions else min(2, files_at)
    turns_at = max([turns_at, *(at + 2 for at in range(files_at) if _is_block(rest, at, _REFERENCES))])

    current, reminder, reminder_text = rest[files_end:], [], ""
    if current and _is_system(current[-1]):
        reminder = [current.pop()]
    elif current and (said := texts_of(current[-1].get("content"))):
        instructions = instructions or texts_of((system or rest)[0].get("content"))
        if reminder_text := _repeated_ending(said[-1], "".join(instructions)):
            current[-1] = _with_closing_text(current[-1], said[-1].removesuffix(reminder_text))
    conversation = _with_messages(body, [*system, *rest[turns_at:files_at], *current])
    return Prompt(conversation, rest[:turns_at], rest[files_at:files_end], current, reminder, reminder_text)


def _repeated_ending(said: str, instructions: str) -> str:
    """The reminder, with the blank line before it. The instructions end with the same text."""
    at = max(0, len(said) - len(instructions))
    while (at := said.find("\n\n", at + 1)) > 0:
        if instructions.endswith(said[at + 1 :]):
            return said[at:]
    return ""


def _is_block(messages: list[Message], at: int, opening: re.Pattern[str]) -> bool:
    pair = messages[at : at + 2]
    if [message.get("role") for message in pair] != ["user", "assistant"]:
        return False
    asked, answered = (next(iter(texts_of(message.get("content"))), "") for message in pair)
    return answered.startswith("Ok") and bool(opening.match(asked))


def _is_system(message: Message) -> bool:
    return message.get("role") in ("system", "developer")


def _split_system(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    count = next((at for at, message in enumerate(messages) if not _is_system(message)), len(messages))
    return messages[:count], messages[count:]


def _unmarked(message: Message) -> Message:
    """aider's own cache markers are on the lifted blocks, and with the engine's there could be too many."""
    if not isinstance(content := message.get("content"), list):
        return message
    return {
        **message,
        "content": [{k: v for k, v in block.items() if k != "cache_control"} for block in content],
    }


def _with_closing_text(message: Message, text: str) -> Message:
    content = message["content"]
    return {
        **message,
        "content": text if isinstance(content, str) else [*content[:-1], {**content[-1], "text": text}],
    }


def _with_messages(body: dict[str, Any], messages: list[Message]) -> dict[str, Any]:
    return {**body, "messages" if "messages" in body else "input": messages}
