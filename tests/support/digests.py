"""Short ways to a digest, for tests of what it says."""

import re

from dost_plugin.testing import Chat

_OPENING = "[DOST: this record stands in"


def started(*, window=None, **digest):
    return Chat(settings={"digest": digest}, window=window).user("Draw the maps.")


def dull(chat, steps=12):
    for _ in range(steps):
        name = f"dull{len(chat.messages)}"
        chat.call(
            "read", {"path": f"src/{name}.py"}, "\n".join(f"{len(chat.messages)} ab {n}" for n in range(130))
        )
    return chat


def view(chat):
    """Once the cache has expired, all but the last steps is folded."""
    chat.now += 3_600
    sent = dull(chat).send()
    assert _OPENING in sent.text
    return sent.text


def bash(chat, command, output="", **keywords):
    return chat.call("bash", {"command": command}, output, **keywords)


def blocks(chat, *texts):
    chat.messages.append({"role": "user", "content": [{"type": "text", "text": text} for text in texts]})
    return chat


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def users(text):
    """What a view gives as the user's words."""
    return re.findall(r"(?ms)^<user>\n(.*?)\n</user>$", text)


def state(text):
    return re.split(r"\n\n", text.partition("\n## State")[2])[0]


def digest(text):
    return text[text.index(_OPENING) : text.rindex("[DOST: end of the record.]")]


def files(text):
    """The lines of the index of files, without their handles and without the dull reads."""
    section = text.partition("\n## Files")[2].partition("\n\n")[0]
    return [
        re.sub(r" \((?:up to )?m[\d, m]+\)| up to m\d+", "", line)
        for line in section.split("\n")[1:]
        if "dull" not in line
    ]


def changes(text):
    return [line for line in files(text) if re.search(r"[:;,] (?:written|edited|deleted|moved here)", line)]
