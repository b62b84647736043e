import pytest

from tests.support.chats import balanced, bash, compress, dcp, folded, read, recall, source, steer, work

FILE = source("cart")


def test_three_reads_of_one_file_reach_the_model_once():
    chat = dcp()
    for _ in range(3):
        sent = read(chat, "cart")
    assert sent.text.count(FILE) == 1 and FILE in sent.results[-1]
    assert "recall m2" in sent.results[0] and FILE in recall(chat, handle="m2")


def test_key_order_and_spacing_do_not_tell_calls_apart_but_values_and_tools_do():
    chat = (
        dcp().call("read", '{"path":"a","limit":9}', FILE).call("read", '{ "limit": 9, "path": "a" }', FILE)
    )
    sent = (
        chat.call("read", {"path": "a", "limit": 8}, FILE)
        .call("view", {"path": "a", "limit": 9}, FILE)
        .send()
    )
    assert [FILE in result for result in sent.results] == [False, True, True, True]


@pytest.mark.parametrize(
    ("latest", "failed"),
    [
        ("Error: no such file", False),
        ("it went wrong", True),
        ("unchanged", False),
        (
            "File unchanged since last read.\n<system-reminder>" + "Take care. " * 40 + "</system-reminder>",
            False,
        ),
    ],
)
def test_the_only_good_copy_stays(latest, failed):
    chat = dcp()
    read(chat, "cart")
    assert FILE in chat.call("read", {"path": "src/cart.py"}, latest, failed=failed).send().text


def test_of_repeated_failures_the_latest_stays():
    chat = dcp()
    for run in "ab":
        sent = bash(chat, "make", f"Exit code 2\n{source(run)}")
    assert "failed, and superseded" in sent.results[0] and source("b") in sent.results[1]


def test_polls_of_a_running_process_all_stay():
    chat = dcp().call("write_stdin", {"id": 1}, source("a")).call("write_stdin", {"id": 1}, source("b"))
    assert source("a") in chat.send().text


def test_it_can_be_switched_off():
    chat = dcp(rules={"deduplication": False})
    read(chat, "cart")
    assert read(chat, "cart").text.count(FILE) == 2


def test_a_repeat_becomes_a_pointer_on_arrival_at_no_cost():
    chat = balanced()
    read(chat, "cart")
    sent = read(chat, "cart")
    assert sent.text.count(FILE) == 1 and "same output as the same call in m2" in sent.results[1]
    assert sent.rewrite is None


def test_a_pointer_keeps_what_the_host_put_around_the_output():
    chat = balanced()
    for number in (41, 42):
        sent = bash(
            chat, "npm start", f"Chunk ID: a\nProcess running with session ID {number}\nOutput:\n{FILE}"
        )
    assert sent.text.count(FILE) == 1 and "session ID 42" in sent.results[1]


@pytest.mark.parametrize("second", [FILE, "File unchanged since last read."])
def test_what_leans_on_a_superseded_copy_goes_with_it(second):
    chat = balanced()
    read(chat, "cart")
    chat.call("read", {"path": "src/cart.py"}, second).send()
    chat.call("read", {"path": "src/cart.py"}, source("edited")).send()
    steer(chat, sweep=1)
    sent = read(chat, "other")
    assert FILE not in sent.text and source("edited") in sent.text
    assert all("superseded" in result for result in sent.results[:2])


def test_a_pointer_whose_target_is_deduplicated_leads_to_nothing_no_more():
    chat = balanced()
    read(chat, "cart")
    bash(chat, "cat src/cart.py", FILE)
    work(chat, 2)
    bash(chat, "cat ./src/cart.py", FILE)
    chat.call("read", {"path": "src/cart.py"}, source("edited")).send()
    steer(chat, sweep=1)
    results = read(chat, "other").results
    assert FILE not in results[0] and FILE in results[1] and "in m3" in results[4]


def test_a_pointer_whose_target_is_folded_gets_its_text_back():
    chat = balanced()
    read(chat, "cart")
    work(chat, 1)
    assert FILE not in read(chat, "cart").results[-1]
    assert compress(chat, "m2", "m3").startswith("Compressed")
    assert FILE in chat.send().results[0]


@pytest.mark.parametrize("manual", [False, True])
def test_a_read_is_folded_and_a_re_read_says_unchanged(manual):
    chat = dcp(manual=manual)
    read(chat, "cart")
    compress(chat, "m2", "m2")
    assert FILE not in chat.send().text
    assert FILE in chat.call("read", {"path": "src/cart.py"}, "File unchanged.").send().results[-1]
    assert read(chat, "other").text.count(FILE) == 1


def test_the_same_after_a_fold():
    chat = balanced()
    read(chat, "cart")
    assert FILE not in folded(chat).text
    assert FILE in chat.call("read", {"path": "src/cart.py"}, "File unchanged.").send().results[-1]


@pytest.mark.parametrize("ending", ["", " since Monday"])
def test_a_service_that_says_unchanged_of_something_else_is_left_alone(ending):
    chat = balanced()
    chat.call("get_order", {"id": 7}, "status: pending, total 10").send()
    folded(chat)
    result = (
        chat.call("get_order", {"id": 7}, f"status: CANCELLED, total unchanged{ending}").send().results[-1]
    )
    assert "CANCELLED" in result and "pending" not in result


def test_a_program_that_says_unchanged_of_something_else_is_left_alone():
    chat = balanced()
    bash(chat, "kubectl apply -f web.yaml", "service/web created")
    folded(chat)
    assert "created" not in bash(chat, "kubectl apply -f web.yaml", "service/web unchanged").results[-1]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("browser_click", {"on": "Next"}), ("bash", {"command": "redis-cli LPOP jobs"}), ("fetch_page", {})],
)
def test_a_different_result_supersedes_only_where_the_call_looks_again(tool, arguments):
    text = dcp().call(tool, arguments, source("first")).call(tool, arguments, source("second")).send().text
    assert source("first") in text and source("second") in text
