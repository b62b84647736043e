"""The report in Chromium, and in part in Firefox, by keyboard alone, on a desktop and at a phone's width."""

import json
from urllib.parse import urlencode

import pytest

from dost_plugin import Fold, Replace, hookimpl
from tests.support.browsers import ChromiumTab, chromium, firefox
from tests.support.live import ScriptedAgent, dost, source
from tests.support.reports import DEBUGGING, read_twice, replayed, step

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browsers")]
in_both_browsers = pytest.mark.parametrize("any_tab", ["chromium", "firefox"], indirect=True)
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


@pytest.fixture(scope="module")
def any_tab(request, tmp_path_factory):
    if getattr(request, "param", "chromium") == "chromium":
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
    """Whether the page needs no sideways scrolling, and every figure lies whole inside the screen."""
    return tab.ask(
        """document.documentElement.scrollWidth <= innerWidth
        && [...document.querySelectorAll("td, dd")].filter((e) => e.checkVisibility()).every(
            (e) => e.getBoundingClientRect().right <= innerWidth && e.scrollWidth <= e.clientWidth + 1)"""
    )


@in_both_browsers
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


def test_from_the_total_to_a_session_a_preset_a_miss_its_cause_and_back(tab, page):
    missing = [*read_twice("notes.txt"), *step("bash", {"command": "echo copy_a_only"}, "ok", "c")]
    missing += [*step("bash", {"command": "date"}, "Monday", "d"), FINAL]
    tab.open(page(read_twice("small talk")[:2], missing, options=("--preset", "balanced,dcp")))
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


@pytest.fixture(scope="module")
def three_presets(tmp_path_factory):
    """Under the preset dost the example is folded many times."""
    home = tmp_path_factory.mktemp("three-presets")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        for name in ("HOME", "DOST_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(home))
        patch.setenv("HF_HUB_OFFLINE", "1")
        replayed(DEBUGGING, "--preset", "balanced,dcp,dost", "--html", home / "r.html")
    return (home / "r.html").as_uri()


def test_each_miss_links_to_the_request_at_which_a_search_says_that_it_left_the_view(tab, three_presets):
    tab.open(f"{three_presets}#p=dost")
    tab.shows("#context-legend .dost", "With dost")
    assert tab.ask("shown.run.requests.filter((r) => r.added.some((edit) => edit.first)).length") > 3
    misses = tab.ask(
        """shown.run.requests.flatMap((request, index) => request.missed.map((miss) => {
            const { verdict, events } = trace(matchingPassages(text(miss.text)), index);
            return { verdict, linked: miss.request, searched: events.at(-1).at + 1 };
        }))"""
    )
    assert misses
    assert all(miss["verdict"] == "hidden" and miss["linked"] == miss["searched"] for miss in misses)

    tab.tab_to("#next-miss")
    tab.press("Enter")
    tab.shows("#about", "Out of view")
    request = tab.text("#about li a").split("\n")[0].rpartition(" ")[2]
    tab.tab_to("#about li a")
    tab.press("Enter")
    tab.shows("#picked", f"Request {request} of")
    tab.shows("#found", f"At request {request}, the model cannot see this text.")
    tab.shows("#events", f"Request {request}: it ")


def test_a_search_for_a_tool_holds_through_a_switch_of_preset_on_a_phone(tab, three_presets):
    tab.open(f"{three_presets}#r=60", PHONE)
    tab.shows("#picked", "Request 60 of")
    assert fits(tab)
    tab.type("/todowrite")
    tab.shows("#hits", "the call todowrite")
    tab.tab_to("#switch a:last-child", "Shift+Tab")
    tab.press("Enter")
    tab.shows("#context-legend .dost", "With dost")
    tab.shows("#hits", "the call todowrite")
    assert tab.ask("address()") == {"p": "dost", "r": "60", "q": "todowrite"}
    assert fits(tab)


@in_both_browsers
def test_the_overview_has_the_amounts_saved_sorts_by_them_and_names_what_was_left_out(tab, page):
    long = [*read_twice("long.txt"), *[m for n in range(40) for m in step("bash", {"n": n}, "ok", f"c{n}")]]
    tab.open(page(read_twice("short.txt"), long, {"name": "a package"}), PHONE)
    tab.shows("#left-out", "2.json: it is not a transcript")
    tab.shows("#cards", "$")
    assert fits(tab)

    def amounts():
        cells = tab.text("#sessions tbody td:nth-child(2)").replace("$", "").split()
        return [float(cell) for cell in cells]

    most, least = amounts()
    assert most > least
    tab.tab_to("#sessions [aria-sort='descending'] button")
    tab.press("Enter")
    assert amounts() == [least, most]


class ThreeFolds:
    """Cuts one result, shortens another, and folds three times. The third fold drops customers.py."""

    @hookimpl
    def after_tool_result(self, request, call):
        if "cut_0" in call.output:
            yield Replace(call.result.at, call.output.split("\n")[0])

    @hookimpl
    def before_request(self, request):
        for call in request.history[-1].calls:
            if "b_0" in call.output:
                yield Replace(call.result.at, call.output.replace("return", "ret"), faithful=True)
        texts = {4: "You read customers.py.", 7: "You read customers.py and more.", 10: "You read files."}
        if text := texts.get(len(request.history)):
            yield Fold(1, len(request.history) - 2, text, urgent=True, reason="old steps")


@pytest.fixture
def live(tmp_path, monkeypatch):
    """A live session with its page. The provider counts 1.2 tokens for each of DOST's, and 500 more."""
    monkeypatch.chdir(tmp_path)
    host = ScriptedAgent()
    host.dost.register(ThreeFolds)
    host.reported = []
    for name in ["", "customers", *"abc", "cut", *"defgh", "customers", "test_a"]:
        host.read(name, 60) if name else host.send()
        figures = host.dost.status("first").latest.figures
        tokens = 500 + round(1.2 * figures.tokens)
        cached = 500 + round(1.2 * figures.cached) if figures.cached else 0
        usage = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": tokens - cached}
        host.dost.report_usage({"input_tokens": 0, "output_tokens": 50, **usage}, "first")
        host.reported.append(tokens)
    dost("report")
    host.page = (tmp_path / "dost-report.html").as_uri()
    return host


def test_a_live_session_shows_its_reported_usage_its_rewrites_cost_and_what_the_model_got(tab, live):
    tab.open(f"{live.page}#r=4", PHONE)
    tab.shows("#about", f"The provider counted {live.reported[3]:,} tokens")
    tab.shows("#about", "and cost $")
    tab.shows(".row:has(.folded) .edit pre", "You read customers.py.")
    tab.shows("#context-legend", "With DOST (reported)")
    share = dost("stats", "--json")["estimated"]["total"]["share_of_bill_saved"]
    tab.shows("#cards", f"{abs(share):.1%}")
    assert tab.ask("shown.run.requests.map((request) => request.tokens[1])") == live.reported
    assert fits(tab)


def test_a_search_says_when_a_name_came_left_and_came_back_and_a_hit_opens_its_own_edit(tab, live):
    tab.open(f"{live.page}#q=customers.py")
    tab.shows("#events .arrived", "Request 2: ")
    tab.shows("#events .left", "Request 10: ")
    tab.shows("#events .returned", "Request 12: ")
    tab.shows("#found", "At request 10, the model cannot see")
    tab.tab_to("#hits li:last-child a", "Shift+Tab")
    tab.press("Enter")
    tab.shows("#picked", "Request 7 of")
    tab.shows(".edit pre", "You read customers.py and more.")
    tab.tab_to("#hits li:first-child a", "Shift+Tab")
    tab.press("Enter")
    tab.shows("#picked", "Request 4 of")
    tab.shows(".target mark", "customers.py")


@in_both_browsers
def test_the_search_gives_the_same_answers_as_dost_why(tab, live):
    queries = [
        "customers.py",
        "a.py",
        "A_7(value)",
        "cut_0",
        "cut_9",
        "ustom",
        "b.py",
        "b_7",
        "b_7(value): return",
        "read",
        "and  more",
        "nowhere",
    ]
    verdicts = set()
    tab.open(live.page)
    for query in queries:
        answer = dost("why", query, "--json")
        verdicts.add(answer["verdict"])
        tab.ask(f"location.hash = {urlencode({'r': answer['request'], 'q': query})!r}")
        tab.until(f"byId('search').value === {json.dumps(query)}")
        assert tab.text("#found") == answer["answer"]
        events = "\n".join(event["sentence"].replace("`", "") for event in answer["events"])
        assert tab.text("#events li:not(.advice)") == events
        assert tab.text("#events .advice code:last-child") == (answer["command"] or "")
        assert tab.ask("byId('hits').children.length") == len(answer["places"])
    assert verdicts == {"visible", "hidden", "absent"}
    tab.ask("location.hash = 'r=7&q=customers.py'")
    tab.shows("#found", "At request 7, the model can see this name, but not the file's contents")


def test_a_session_past_its_window_leads_with_that_and_has_no_cost_without_a_price(
    tab, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    host = ScriptedAgent(model="home-made", window=16_000)
    for number in range(12):
        host.call("read", {"path": f"file{number}.py"}, source(f"file{number}"))
    dost("report")
    tab.open(f"{(tmp_path / 'dost-report.html').as_uri()}#r=12", PHONE)
    tab.shows("#cards .card:first-child", "Kept inside the window")
    tab.shows("#about", "could not have been sent")
    assert "$" not in tab.text("body") and fits(tab)
