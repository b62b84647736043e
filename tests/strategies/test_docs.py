"""The code in the docs runs, and the sample digest is what the code writes."""

import re
import runpy
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import yaml

from dost_plugin.testing import Chat
from tests.support.chats import bash, turn

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"(?ms)^(`{{3,}}){language}\n(.*?)^\1$", (DOCS / page).read_text(encoding="utf-8"))


def test_the_tutorial(tmp_path, monkeypatch):
    page = "writing-a-strategy.md"
    for name, (_, code) in zip(("stale_pages.py", "test.py"), blocks(page, "python"), strict=True):
        (tmp_path / name).write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    runpy.run_path(str(tmp_path / "test.py"))["test_a_page_goes_after_the_set_number_of_turns"]()

    named = tomllib.loads(blocks(page, "toml")[0][1])["project"]["entry-points"]["dost"]
    entries = [EntryPoint(name, value, "dost") for name, value in named.items()]
    monkeypatch.setattr("dost_plugin.engine.plugins.entry_points", lambda group: entries)
    settings = {**yaml.safe_load(blocks(page, "yaml")[0][1]), "planner": {"timing": "immediate"}}
    chat = Chat(settings=settings).user("Look it up.").call("webfetch", {}, "The page.")
    assert ["The page." in turn(chat, "And?").text for _ in range(3)] == [True, True, False]
    del sys.modules["stale_pages"]


CART = """\
from decimal import Decimal

from shop.coupons import discount_for


def cart_total(items, coupon=None):
    subtotal = sum(item.price * item.quantity for item in items)
    return round(float(subtotal) * (1 - discount_for(coupon)), 2)
"""


def sample_digest():
    chat = Chat(
        settings={"digest": {"max_tokens": 650}, "rules": {"fold": {"raw_steps": 1, "min_tokens": 500}}}
    )
    chat.user("Totals are a cent off when a coupon is used. Fix it.")
    chat.call("read", {"path": "shop/cart.py"}, CART)
    passing = "".join(f"case {n} of the cart is fine\n" for n in range(200))
    bash(
        chat, "pytest", f"Exit code 1\n{passing}FAILED tests/test_cart.py::test_coupon\n1 failed, 200 passed"
    )
    old = "round(float(subtotal) * (1 - discount_for(coupon)), 2)"
    new = '(subtotal * (1 - discount_for(coupon))).quantize(Decimal("0.01"))'
    chat.call("edit", {"path": "shop/cart.py", "oldString": old, "newString": new}, "Edited.")
    bash(chat, "pytest -q", "201 passed")
    bash(chat, "git commit -am 'Keep totals in Decimal'", "[main 4f2a9c1] Keep totals in Decimal")
    request = "Now rename coupons.py to discounts.py. Never touch migrations/."
    turn(chat, request, "Fixed: the total went through a float. It now stays a Decimal.")
    bash(chat, "git mv shop/coupons.py shop/discounts.py")
    chat.now += 3_600
    return bash(chat, "grep -rl coupons shop", "shop/cart.py").messages[1]["content"]


def test_the_sample_digest_up_to_its_working_set():
    """What the working set holds depends on fitted weights."""
    shown, written = blocks("how-it-works.md", "text")[-1][1], sample_digest()
    assert "## Ledger" in shown and written.startswith(re.split("\n## (?:Also seen|Working set)", shown)[0])
