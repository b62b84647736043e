"""The old text that a digest keeps, and the text that comes back unasked."""

from dost_plugin.testing import Chat

CART = [
    "def total_with_discount(cart_lines, voucher):",
    "    subtotal = sum(line.price * line.quantity for line in cart_lines)",
    "    if voucher and voucher.minimum_spend <= subtotal:",
    "        return subtotal - voucher.amount_in_cents",
    "    return subtotal + shipping_cost(cart_lines)",
]


def numbered(lines, start=1):
    return "\n".join(f"{number:>6}\t{line}" for number, line in enumerate(lines, start))


def started(detail=50, **settings):
    chat = Chat(settings={"digest": {"detail": detail}, **settings}).user("Fix the voucher bug.")
    chat.send()
    chat.call("read", {"path": "/shop/cart.py"}, numbered(CART, 40)).send()
    return chat


def folded(chat):
    """Goes on with other work until the cache has expired, and returns the digest."""
    for number in range(12):
        chat.call(
            "bash", {"command": f"ping {number}"}, "\n".join(f"ok {number} {n}" for n in range(200))
        ).send()
    chat.now += 3600
    sent = chat.call("bash", {"command": "date"}, "Monday").send()
    assert sent.rewrite
    return sent.messages[1]["content"]


def test_an_excerpt_keeps_its_indentation_and_says_where_it_is_from():
    digest = folded(started())
    assert "/shop/cart.py (from m2; you have not changed it):\n```\n⋮ line 40\n" + "\n".join(CART) in digest


def test_a_file_read_then_edited_is_shown_as_it_is_now():
    edit = {"path": "/shop/cart.py", "old_string": "<= subtotal:", "new_string": "< subtotal + 1:"}
    digest = folded(started().call("edit", edit, "Done."))
    assert "with your edits applied" in digest
    assert "\n".join(CART).replace("<= subtotal:", "< subtotal + 1:") in digest
    assert "<= subtotal" not in digest


def test_a_failed_edit_is_not_applied():
    edit = {"path": "/shop/cart.py", "old_string": "<= subtotal:", "new_string": "> subtotal:"}
    assert "\n".join(CART) in folded(started().call("edit", edit, "Error: read-only file", failed=True))


def test_a_change_that_the_call_does_not_show_is_flagged():
    digest = folded(started().call("bash", {"command": "sed -i s/voucher/coupon/ /shop/cart.py"}, ""))
    assert "a command has changed the file since" in digest


def test_excerpts_follow_a_rename_and_go_with_a_deletion():
    assert "/shop/basket.py (from" in folded(
        started().call("bash", {"command": "mv /shop/cart.py /shop/basket.py"}, "")
    )
    assert CART[1] not in folded(started().call("bash", {"command": "rm /shop/cart.py"}, ""))


def test_reads_of_one_file_form_one_block_in_line_order():
    top = ["from shop.shipping import shipping_cost, free_threshold"]
    digest = folded(started().call("read", {"path": "/shop/cart.py", "limit": 1}, numbered(top)))
    assert digest.count("/shop/cart.py (from") == 1
    assert f"{top[0]}\n⋮ line 40\n{CART[0]}" in digest


def test_detail_0_keeps_no_excerpt():
    assert CART[1] not in folded(started(detail=0))


def test_a_message_brings_folded_text_back_at_the_end_with_no_rewrite():
    chat = started(digest={"detail": 5, "max_tokens": 250})
    assert CART[1] not in folded(chat)
    unrelated = chat.say("Pinged.").user("Thanks. What day is it?").send()
    assert CART[1] not in unrelated.text
    sent = chat.say("Monday.").user("Why does total_with_discount ignore the minimum?").send()
    assert "\n".join(CART) in sent.messages[-1]["content"]
    assert sent.messages[: len(unrelated.messages)] == unrelated.messages
    again = chat.call("grep", {"pattern": "total_with_discount"}, "1 file").send()
    assert again.text.count(CART[1]) == 1
