"""The sample digest and the example in the docs are what the code does."""

from dost_plugin import reading
from dost_plugin.testing import Chat
from tests.support.digests import bash, digest
from tests.support.docs import DOCS, blocks

ISSUE = """\
Totals are a cent off with a coupon

1. A total must round half up, to whole cents.
2. A refund must round in the same way as the total that it refunds.
3. Do not change the format of stored orders."""


def listing(name, lines):
    return "\n".join(f"{n:>6}\t{name}_{n} = price_of(item_{n})" for n in range(1, lines + 1))


def sample_view():
    chat = Chat(settings={"rules": {"fold": {"raw_steps": 1}}}).user("Fix issue 12.")
    chat.call("read", {"path": "shop/cart.py"}, listing("cart", 240))
    bash(chat, "gh issue view 12", ISSUE)
    chat.call("read", {"path": "shop/refunds.py"}, listing("refund", 180))
    passing = "".join(f"test_total[{n}] PASSED\n" for n in range(200))
    failure = "E   AssertionError: 19.99 != 20.00\n1 failed, 200 passed in 2.1s"
    bash(chat, "pytest -v", f"Exit code 1\n{passing}{failure}")
    old = "".join(f"cart_{n} = price_of(item_{n})\n" for n in range(1, 60))
    chat.call("edit", {"path": "shop/cart.py", "oldString": old, "newString": "cart = total()"}, "Edited.")
    chat.messages[-2]["content"] = "The subtotal goes through a float, so 19.995 rounds down."
    bash(chat, "pytest -q", "201 passed in 2.0s")
    bash(chat, "git commit -am 'Keep totals in Decimal'", "[main 4f2a9c1] Keep totals in Decimal")
    chat.say("Totals now stay a Decimal.\n\nRefunds still round down. Shall I fix them too?")
    chat.user("Yes. Never touch migrations/.")
    bash(chat, "git mv shop/refunds.py shop/returns.py")
    return bash(chat, "grep -rl refunds shop", "shop/cart.py").send().text


def test_the_sample_digest():
    view = sample_view()
    [(_, messages), (_, record)] = blocks("digest.md", "text")
    assert messages.strip() in view
    assert record.strip() == f"{digest(view)}[DOST: end of the record.]"


def test_the_example_of_reading():
    exec(blocks("reading.md", "python")[0][1], {"__name__": "example"})


def test_every_public_name_of_reading_is_documented():
    page = (DOCS / "reading.md").read_text(encoding="utf-8")
    assert [name for name in reading.__all__ if f"`{name}" not in page] == []
