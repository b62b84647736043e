import pytest

from dost_plugin import hookimpl
from dost_plugin.strategies.rules.deduplication import Deduplication
from dost_plugin.testing import Chat
from tests.support.chats import balanced, folded, read, source, steer, work


def test_a_pin_stays_through_folds_until_it_is_removed():
    chat = balanced()
    work(chat, 2)
    steer(chat, pins=("The port is 8443.",))
    assert read(chat, "a").rewrite is None
    assert folded(chat).text.count("The port is 8443.") == 1
    steer(chat, pins=())
    assert "8443" not in read(chat, "b").text


def test_a_chat_runs_only_the_strategies_that_it_is_given():
    chat = Chat(Deduplication).user("Look.")
    read(chat, "a")
    sent = read(chat, "a")
    assert sent.text.count(source("a")) == 1 and sent.tools == []


def test_a_strategy_that_raises_fails_the_test():
    class Broken:
        @hookimpl
        def before_request(self, request):
            raise KeyError("oops")

    with pytest.raises(AssertionError, match="oops"):
        Chat(Broken).user("Hello.").send()
