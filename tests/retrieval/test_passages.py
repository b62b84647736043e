import pytest

from dost_plugin.retrieval.passages import search

PASSAGES = [
    "Request failed with ERR_4012 after three retries",
    "Request failed with ERR_4021",
    r"Wrote C:\proj\src\billing\tax.py",
    "def parseHttpHeader(line): ...",
    "数据库连接失败了",
    "Ошибка подключения к серверу",
    "डेटाबेस से कनेक्शन विफल",
    "การเชื่อมต่อฐานข้อมูลล้มเหลว",
    "Request failed with ERR_40120",
    "tax is billed in src",
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("ERR_4012", [0, 8]),
        ("`err_4021`", [1]),
        ("ERR_9999", []),
        ("src/billing/tax.py", [2]),
        ("parse the http headers", [3]),
        ("retrying", [0]),
        ("连接", [4]),
        ("库", [4]),
        ("ОШИБКА", [5]),
        ("कनेक्शन", [6]),
        ("ฐานข้อมูล", [7]),
        ("zebra", []),
        ("(.*", []),
        ("  ", []),
    ],
)
def test_only_real_matches_come_back(query, expected):
    assert search(PASSAGES, query, None, 5) == expected


def test_an_identifier_in_a_question_counts_most():
    assert search(PASSAGES, "which request failed with ERR_4021?", None, 2)[0] == 1


def test_the_latest_of_equals_comes_first_and_the_limit_holds():
    assert search(["disk full"] * 4, "disk", None, 2) == [3, 2]
    assert search([], "disk", None, 2) == []
