"""The report in Chromium and Firefox, by keyboard alone, on a desktop and at a phone's width."""

import json

import pytest

from dost_plugin import Dost
from tests.support.browsers import ChromiumTab, chromium, firefox
from tests.support.live import dost
from tests.support.reports import DEBUGGING, read_twice, replayed, step

pytestmark = pytest.mark.xdist_group("browsers")
PHONE = 380
MARKUP = (
    '</script><script>window.ran = 1</script><!--<img src="http://127.0.0.1:1/x" onerror="window.ran = 1">'
    "</title></style>{{ 7 * 7 }}"
)
FINAL = {"role": "assistant", "content": "All done, at long last."}


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def any_tab(request, tmp_path_factory):
    if request.param == "chromium":
        yield ChromiumTab(request.getfixturevalue("browser"))
    else:
        with firefox(tmp_path_factory.mktemp("firefox")) as opened:
            yield opened


@pytest.fixture
def tab(any_tab):
    """Whatever is done on the page, it must log nothing, fetch nothing and run none of a transcript."""
    any_tab.complaints.clear()
    yield any_tab
    assert any_tab.ask("window.ran") is None
    assert any_tab.complaints == []


@pytest.fixture
def page(tmp_path):
    def write(*sessions, options=("--preset", "dcp")):
        for number, session in enumerate(sessions):
            (tmp_path / f"{number}.json").write_text(json.dumps(session))
        replayed(tmp_path, *options, "--html", tmp_path / "r.html")
        return (tmp_path / "r.html").as_uri()

    return write


def fits(tab):
    return tab.ask("document.documentElement.scrollWidth <= innerWidth")


def test_transcript_text_stays_text(tab, page):
    session = {"model": MARKUP, "messages": [*read_twice(MARKUP + "\ud800"), FINAL]}
    tab.open(page(session, session))
    tab.shows("#sessions a", MARKUP[:60])
    tab.open(page(session, session) + "#s=2&r=3&m=2&q=script")
    tab.shows("h1", MARKUP[:60])
    tab.shows(".target pre", MARKUP)


def test_transcript_text_stays_text_without_the_content_policy(browser, page):
    """The policy is only a second defence."""
    tab = ChromiumTab(browser, bypass_csp=True)
    tab.open(page({"model": MARKUP, "messages": [*read_twice(MARKUP), FINAL]}) + "#r=3&m=2&q=img")
    tab.shows(".target pre", MARKUP)
    assert (tab.ask("window.ran"), tab.complaints) == (None, [])


def test_a_fold_is_reached_and_opened_on_a_phone(tab, page):
    tab.open(page(json.loads(DEBUGGING.read_text("utf-8")), options=()), PHONE)
    tab.shows("#cards dt", "estimate")
    tab.tab_to("#request")
    tab.press("Home", "ArrowRight")
    tab.shows("#picked", "Request 2 of 79")
    tab.shows("#rows", "Prompt and tools that were not recorded")
    tab.tab_to("#next-rewrite")
    tab.press("Enter")
    tab.shows("#about", "DOST changed earlier messages here")
    tab.shows(".row:has(.folded) .edit pre", "[DOST")
    tab.tab_to(".folded summary")
    tab.press("Enter")
    tab.shows(".folded pre", "Monthly invoices for metered subscriptions")
    tab.shows(".folded .said", "User: ")
    assert fits(tab)


@pytest.mark.parametrize("width", [PHONE, 1280])
def test_from_the_total_to_a_session_a_preset_a_miss_its_cause_and_back(tab, page, width):
    missing = [*read_twice("notes.txt"), *step("bash", {"command": "echo copy_a_only"}, "ok", "c")]
    missing += [*step("bash", {"command": "date"}, "Monday", "d"), FINAL]
    tab.open(page(read_twice("small talk")[:2], missing, options=("--preset", "balanced,dcp")), width)
    tab.shows("#facts", "2 sessions · 6 requests")
    tab.shows("#presets", "Input cost, with caching")
    assert fits(tab)
    tab.tab_to("#sessions [data-number='2'] a")
    tab.press("Enter")
    tab.shows("h1", "notes.txt")
    tab.tab_to("#switch a:last-child")
    tab.press("Enter")
    tab.shows("#context-legend .dost", "With dcp")
    tab.tab_to("#next-miss")
    tab.press("Enter")
    tab.shows("#about", "copy_a_only was removed from m2 by deduplication at request 3")
    tab.tab_to("#about a")
    tab.press("Enter")
    tab.shows(".target mark", "copy_a_only")
    tab.shows(".row:has(.target) .edit", "deduplication")
    assert fits(tab)
    tab.tab_to("#last", "Shift+Tab")
    tab.press("Enter")
    tab.shows(".answer", FINAL["content"])
    tab.tab_to("#back", "Shift+Tab")
    tab.press("Enter")
    tab.shows("#facts", "2 sessions")
    assert tab.ask("document.activeElement.innerText") == "notes.txt"


def test_search_finds_a_session_then_a_step_and_its_address_leads_there_again(tab, page):
    other = [*read_twice("plain.txt"), *step("bash", {"command": "ls"}, "a Needle (sharp) here", "c"), FINAL]
    tab.open(page([*read_twice("first.txt"), FINAL], other), PHONE)
    tab.shows("#sessions", "first.txt")
    tab.tab_to("#theme")
    tab.type("/needle (")
    tab.shows("#matching", "1 of 2 sessions match.")
    tab.tab_to("#sessions a")
    tab.press("Enter")
    tab.shows("#hits-heading", "Found in 1 place.")
    tab.tab_to("#hits a", "Shift+Tab")
    tab.press("Enter")
    tab.shows(".target mark", "Needle (")
    assert fits(tab)
    tab.open(tab.ask("location.href"))
    tab.shows(".target mark", "Needle (")
    tab.tab_to("#request", "Shift+Tab")
    tab.press("Home")
    tab.until("location.hash.includes('r=1')")


def test_an_address_that_leads_nowhere_and_a_page_without_content_still_work(tab, page):
    tab.open(
        page([*read_twice("notes.txt"), FINAL], options=("--preset", "dcp", "--no-content"))
        + "#s=9&r=99&m=x&p=no"
    )
    tab.shows("h1", "Session 1")
    tab.shows(".edit", "deduplication")
    assert "notes" not in tab.text("body")


def test_the_theme_follows_the_system_and_the_button(browser, page):
    tab = ChromiumTab(browser, color_scheme="dark")
    tab.open(page(read_twice("one request")[:2]))
    red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert tab.ask(red) < 50
    tab.tab_to("#theme")
    tab.press("Enter")
    assert tab.ask(red) > 200


def test_a_live_session_shows_exactly_what_the_model_got(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    live, messages = Dost({"preset": "dcp"}), read_twice("notes.txt")
    for length in (1, 3, 5):
        view = live.before_request({"model": "claude-sonnet-4-6", "messages": messages[:length]}, session="s")
    live.report_usage({"prompt_tokens": 1234, "completion_tokens": 5}, session="s")
    dost("report")
    tab.open((tmp_path / "dost-report.html").as_uri())
    tab.shows("#about", "The provider counted 1,234")
    written = tab.ask(
        "[...document.querySelectorAll('.edit')].find((e) => /dedup/.test(e.innerText)).innerText"
    )
    assert view["messages"][2]["content"].split("\n")[0] in written
