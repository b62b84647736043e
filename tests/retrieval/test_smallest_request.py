"""The `dost` preset on a long search through logs, with 60 tools."""

import gzip
import json
import random
from pathlib import Path

import pytest

from dost_plugin.core.tokens import count_tokens
from dost_plugin.testing import Chat
from tests.support.shared import SHARED, needs_shared

number = random.Random(0).randrange
EXAMPLE = Path(__file__).parents[2] / "examples" / "many-tools.json.gz"


@pytest.fixture(params=["example", pytest.param("real", marks=needs_shared)])
def tools(request):
    if request.param == "example":
        return json.loads(gzip.decompress(EXAMPLE.read_bytes()))["tools"]
    return json.loads((SHARED / "toolsets" / "catalogue-60.json").read_bytes())["tools"]


def lines(tokens, template):
    length = tokens // count_tokens(template.format(1000, 1000) + "\n")
    return "\n".join(template.format(number(1000, 9999), number(1000, 9999)) for _ in range(length))


def test_the_first_request_sheds_nine_tenths_of_the_schemas(tools):
    sent = Chat(settings={"preset": "dost"}, tools=tools).user("find the error in the logs").send()
    assert count_tokens(json.dumps(sent.body["tools"])) < 0.1 * count_tokens(json.dumps(tools))
    assert any("log" in name for name in sent.tools)


def test_the_first_ten_turns_and_the_hundredth_start_within_4500_tokens(tools):
    talk = Chat(settings={"preset": "dost"}, tools=tools)
    names = [tool["function"]["name"] for tool in tools]
    lister = next(name for name in names if name in ("list_directory", "logs_list_files"))
    searcher = next(name for name in names if name in ("search_files", "logs_search"))
    for turn in range(1, 101):
        talk.user(f"Find the error in the logs of service {turn}")
        if turn <= 11 or turn >= 99:
            sent = talk.send()
            assert count_tokens(json.dumps(sent.body)) <= 4500
            assert f"logs of service {turn}" in sent.text
            assert turn < 3 or f"Service {turn - 2} ran out" in sent.text
        if turn == 11:
            assert 70_000 < count_tokens(json.dumps([talk.messages, tools])) < 100_000
        where = {"path": f"/var/log/service-{turn}"}
        talk.call(lister, where, lines(2000, "[FILE] worker-{}.log {} KB"))
        talk.call(searcher, where, lines(5000, "app.log:{}: ERROR job {} timed out"))
        if turn <= 10:
            assert {lister, searcher} <= set(talk.send().tools)
        talk.say(f"Service {turn} ran out of database connections, so its jobs timed out.")
