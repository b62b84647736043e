"""Made-up material for conversations, and a scripted model's habits."""

import re
from dataclasses import replace

from dost_plugin.testing import Chat

WORDS = ("order", "invoice", "ledger", "basket", "refund", "coupon", "parcel")


def source(name, lines=40):
    """A file of about 14 tokens a line, no two lines alike."""
    return "\n".join(f"    {name}_{n} = compute({WORDS[n % 7]}, {n}) + offset" for n in range(lines))


def read(chat, name, lines=40):
    return chat.call("read", {"path": f"src/{name}.py"}, source(name, lines)).send()


def bash(chat, command, output="", **keywords):
    return chat.call("bash", {"command": command}, output, **keywords).send()


def work(chat, steps, name="filler", lines=90):
    """Reads of about 1.2K tokens, each with its request."""
    for _ in range(steps):
        sent = read(chat, f"{name}{len(chat.messages)}", lines)
    return sent


def turn(chat, words, answer="Done."):
    return chat.say(answer).user(words).send()


def folded(chat):
    """The view once the cache has expired, with enough work behind it that all before is folded."""
    work(chat, 9)
    chat.now += 3_600
    sent = work(chat, 1)
    assert "this record stands in" in sent.text
    return sent


def compress(chat, first, last, summary="The work so far."):
    """DOST's answer."""
    chat.call("compress", {"from": first, "to": last, "summary": summary})
    return chat.messages[-1]["content"]


def recall(chat, **arguments):
    return chat.dost.call_tool("recall", arguments, chat.session)


def nudged(sent):
    """The handles in a nudge at the end of the view."""
    found = re.search(r"\[DOST: [^\]]*?(m\d+) to (m\d+)", str(sent.messages[-1]["content"]))
    return found and found.groups()


def obey(chat, sent, summary="Read the files; nothing in them needs a change."):
    """Compresses what a nudge names."""
    if span := nudged(sent):
        compress(chat, *span, summary)
        return chat.send()
    return sent


def steer(chat, **controls):
    """What the live commands do."""
    journal = chat.dost.journal(chat.session)
    journal.set_controls(replace(journal.controls(), **controls))


def dcp(*, window=None, **settings):
    chat = Chat(settings={"preset": "dcp", **settings}, window=window)
    chat.user("Fix the checkout bug.").send()
    return chat


def balanced(*, window=None, **settings):
    """The digest quotes no output unless a test asks, since what it would choose depends on tuning."""
    return dcp(window=window, **{"preset": "balanced", "digest": {"detail": 0}, **settings})
