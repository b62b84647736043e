"""Each host's own screen in a real terminal, with a scripted model."""

from contextlib import ExitStack

import pytest

from tests.install.real import Claude, ClaudeWithoutMods, Codex, crash, is_turn
from tests.proxy.agents import line
from tests.proxy.serving import source
from tests.support.hosts import conda_host
from tests.support.provider import in_order

pytestmark = [pytest.mark.host, pytest.mark.isolated]


@pytest.mark.parametrize("kind", [Claude, ClaudeWithoutMods, Codex])
def test_commands_status_a_crash_and_clear(kind, scratch_home, provider, folder):
    host = kind(scratch_home, provider)
    host.dost("install", host.name)
    provider.script = lambda request: (
        f"Answer to {request.text.count('Question')}." if is_turn(request) else "Title"
    )

    def turns():
        return list(filter(is_turn, provider.requests))

    with host.screen(folder) as screen:
        screen.enter(f"{host.prefix} pin the port is 8443")
        screen.wait("1. the port is 8443")
        assert not provider.requests
        screen.enter("Question one")
        screen.wait("nothing saved yet, 1 pin")
        assert "the port is 8443" in turns()[0].text

        crash()
        screen.enter("Question two")
        screen.wait("Answer to 2.")
        assert "the port is 8443" in turns()[-1].text

        screen.settle()
        screen.enter("/clear")
        screen.wait_until_gone("Answer to 2.")
        screen.enter("Question three")
        screen.wait("Answer to 1.")
    first, *_, cleared = turns()
    assert first.headers[host.session_header] != cleared.headers[host.session_header]
    assert "the port is 8443" in cleared.text


def test_claude_codes_compaction_is_the_digest_and_makes_no_request(scratch_home, provider, folder):
    host = Claude(scratch_home, provider)
    host.dost("install", "claude")
    provider.script = in_order(*map(host.read(folder), range(20)), "Table 5 overcharges.")
    host.ask(folder, "Review the rate tables. Never touch legacy.py.")
    before = provider.requests[-1]
    host.resume(folder, "/compact")
    assert provider.requests[-1] is before

    provider.script = in_order(host.call("recall", {"query": "rate_1_77"}))
    host.resume(folder, "And now?")
    after, recalled = provider.requests[-2:]
    assert not after.results and after.tokens < before.tokens - 20_000
    assert all(
        text in after.text for text in ("Never touch legacy.py.", "rates_3.py", "Table 5 overcharges.")
    )
    assert line(1) in recalled.results[-1].text


def test_a_turn_that_went_around_dost_is_not_lost_to_the_digest(scratch_home, provider, folder):
    host = Claude(scratch_home, provider)
    host.dost("install", "claude")
    provider.script = in_order(*map(host.read(folder), range(3)))
    host.ask(folder, "Review the rate tables.")
    host.resume(folder, "Use metres from now on.", DOST_DISABLED="1")
    provider.script = lambda request: "<summary>Metres.</summary>"
    host.resume(folder, "/compact")
    assert "Respond with TEXT ONLY" in provider.requests[-1].text
    assert "Use metres from now on." in provider.requests[-1].text


@pytest.mark.parametrize(
    ("kind", "sample"),
    [
        *((kind, None) for kind in (Claude, ClaudeWithoutMods, Codex)),
        (ClaudeWithoutMods, "claude-gateway"),
        (Codex, "codex-provider"),
    ],
)
def test_an_open_session_goes_on_after_an_uninstall(
    kind, sample, scratch_home, provider, folder, installed_by_0_2_0
):
    host = kind(scratch_home, provider)
    if sample:
        installed_by_0_2_0(sample, f"{provider.url}/team")
    else:
        host.dost("install", host.name)
    provider.script = lambda request: (
        f"Answer to {request.text.count('Question')}." if is_turn(request) else "Title"
    )
    with host.screen(folder) as screen:
        screen.enter(f"{host.prefix} pin the port is 8443")
        screen.wait("1. the port is 8443")
        screen.enter("Question one")
        screen.wait("nothing saved yet, 1 pin")
        host.dost("uninstall", host.name)
        screen.enter("Question two")
        screen.wait("Answer to 2.")
    pruned, unpruned = filter(is_turn, provider.requests)
    assert pruned.text.count("the port is 8443") > unpruned.text.count("the port is 8443")


@pytest.mark.parametrize("kind", [Claude, ClaudeWithoutMods])
def test_claude_codes_idle_compaction_loses_nothing(kind, scratch_home, provider, folder):
    """Claude Code compacts a large session after 54 idle minutes. libfaketime moves its clock there."""
    host = kind(scratch_home, provider)
    host.dost("install", "claude")
    host.dost("daemon", "start")
    (folder / ".dost.yaml").write_text("manual: true\n")  # no fold, so that the session stays large
    for number in range(16):
        (folder / f"rates_{number}.py").write_text(source(number, 400))
    clock = scratch_home / "clock"
    clock.write_text("+0")
    host.save_state(env={"LD_PRELOAD": ""})  # the programs that it starts keep the real clock
    host.env |= {
        "ENABLE_PROMPT_CACHING_1H": "1",
        "CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS": "100000",
        "LD_PRELOAD": str(conda_host("libfaketime").parent / "lib/faketime/libfaketimeMT.so.1"),
        "MCP_TIMEOUT": "36000000",  # a server that is still starting must outlast the jump
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # with it, the thread that runs mods never wakes
    }

    def answer_turns(*replies):
        turns = in_order(*replies)

        def script(request):
            if "Respond with TEXT ONLY" in request.text:
                return "<summary>Tables were read. Never touch legacy.py.</summary>"
            return turns(request) if is_turn(request) else "Title"

        provider.script = script

    with ExitStack() as stack:
        try:
            screen = stack.enter_context(host.screen(folder))
        except AssertionError:  # The other tests here show that it starts with DOST and the real clock.
            pytest.skip("Claude Code did not start under libfaketime")
        answer_turns(*map(host.read(folder), range(16)), "Table 5 overcharges.")
        screen.enter("Review the rate tables. Never touch legacy.py.")
        screen.wait("Table 5 overcharges.")
        screen.settle()
        clock.with_suffix(".new").write_text(f"+{54 * 60}")
        clock.with_suffix(".new").replace(clock)  # The file is read all the time, so it must never be empty.
        screen.wait("Compacted while idle")
        answer_turns(host.call("recall", {"query": "rate_1_77"}), "Recalled.")
        screen.enter("And table 1?")
        screen.wait("Recalled.")
    summaries = [request for request in provider.requests if "Respond with TEXT ONLY" in request.text]
    assert len(summaries) == (0 if kind is Claude else 1)  # the mod answers with the digest
    *_, after, recalled = filter(is_turn, provider.requests)
    assert after.tokens < 50_000 and "Never touch legacy.py." in after.text
    assert line(1) in recalled.results[-1].text
