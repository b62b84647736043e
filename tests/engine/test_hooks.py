"""Hooks, third parties' strategies, and settings that change while a session runs."""

from dataclasses import dataclass

import pytest

from dost_plugin import DostError, Fold, Note, Replace, Strategy, StrategySettings, hookimpl
from tests.support.agent import APIS, Agent, extends, source

PLUGIN = """
from dost_plugin import Replace, Strategy, StrategySettings, hookimpl

class Redact(Strategy):
    class Settings(StrategySettings):
        word: str = "nothing"

    @hookimpl
    def after_tool_result(self, request, call):
        if request.settings.word in call.output:
            yield Replace(call.result.at, call.output.replace(request.settings.word, "***"))
"""


@pytest.fixture
def redact(tmp_path, monkeypatch):
    (tmp_path / "dost_redact.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    return __import__("dost_redact").Redact


def install(folder, entry):
    (folder / "redact-1.dist-info").mkdir()
    (folder / "redact-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: redact\nVersion: 1\n")
    (folder / "redact-1.dist-info/entry_points.txt").write_text(f"[dost]\nredact = {entry}\n")


class Listener:
    def __init__(self):
        self.results, self.turns = [], 0

    @hookimpl
    def after_tool_result(self, request, call):
        self.results.append((call.id, request.failed(call)))

    @hookimpl
    def on_turn_end(self):
        self.turns += 1


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("reported", [False, True])
def test_hooks_fire_once_whether_or_not_the_host_reports_first(api, reported):
    listener = Listener()
    agent = Agent(api, strategies=[listener])
    for turn in range(3):
        agent.user(f"Task {turn}.").read("a", 3)
        if reported:
            agent.dost.after_tool_result(f"call_{turn + 1}", failed=True, session="s")
        agent.send(kind="count")
        agent.send()
        agent.answer()
        for _ in range(2 * reported):
            agent.dost.on_turn_end("s")
        agent.restart()
    agent.user("Thanks.").send()
    assert listener.results == [(f"call_{number}", reported) for number in (1, 2, 3)]
    assert listener.turns == 3


def test_a_result_to_which_the_user_adds_words_is_announced_once_and_keeps_its_edit(redact):
    listener = Listener()
    agent = Agent(settings={"rules": {"redact": {"word": "hunter2"}}}, strategies=[listener, redact])
    agent.user("Go.").step(("bash", {}, "password hunter2")).send()
    agent.history[-1]["content"].append(agent.text("Stop."))
    assert agent.send().results[0].text == "password ***"
    assert len(listener.results) == 1


@pytest.mark.parametrize("way", ["entry point", "register"])
def test_a_third_partys_strategy_takes_its_settings_from_the_yaml(way, redact, tmp_path):
    if way == "entry point":
        install(tmp_path, "dost_redact:Redact")
    (tmp_path / "dost.yaml").write_text("rules:\n  redact:\n    word: hunter2\n")
    agent = Agent(settings=tmp_path / "dost.yaml", strategies=[redact] * (way == "register"))
    assert "password ***" in agent.user("Go.").step(("bash", {}, "password hunter2")).send().last.text


def test_an_entry_point_that_cannot_load_is_reported_and_skipped(redact, tmp_path):
    install(tmp_path, "dost_redact:Missing")
    agent = Agent()
    agent.faults_expected = True
    assert "recall" in agent.user("Go.").send().tools
    assert ["redact could not be loaded" in notice for notice in agent.notices] == [True]


def test_a_strategy_that_fits_no_hook_or_repeats_a_name_is_refused():
    class Misspelt:
        @hookimpl
        def before_requests(self, request): ...

    class Twin(Strategy):
        name = "fold"

    dost = Agent().dost
    with pytest.raises(DostError, match="before_requests"):
        dost.register(Misspelt)
    with pytest.raises(DostError, match="already a strategy named fold"):
        dost.register(Twin)
    dost.register(Listener)


def test_a_saved_change_of_settings_counts_on_the_next_request(tmp_path):
    file = tmp_path / "dost.yaml"
    file.write_text("preset: dcp\n")
    agent = Agent(settings=file).user("Go.").read("a", thinking="Hm.").read("a", thinking="Hm.")
    assert agent.send().text.count(source("a")) == 1
    file.write_text("preset: dcp\nrules:\n  deduplication: off\n")
    assert agent.send().text.count(source("a")) == 2
    assert agent.record.rewrite == "the settings changed"


@dataclass(frozen=True)
class OwnNote(Note):
    pass


def half_done(request):
    yield Replace((1, 1), "gone", urgent=True)
    request.memory["half"] = True
    raise RuntimeError("out of ideas")


RUBBISH = {
    "raises": half_done,
    "text": lambda request: "a view",
    "number": lambda request: 7,
    "no such part": lambda request: [Replace((99, 0), "x")],
    "empty text": lambda request: [Replace((1, 1), " ", urgent=True)],
    "arguments that are no object": lambda request: [Replace((1, 0), "[DOST: gone]", urgent=True)],
    "text of another type": lambda request: [Fold(1, 1, None, urgent=True)],
    "a reason that cannot be stored": lambda request: [Note(1, "x", reason=object(), urgent=True)],
    "an edit that cannot be read back": lambda request: [OwnNote(1, "x", urgent=True)],
    "a fold of the last step": lambda request: [Fold(1, len(request.history) - 1, "x")],
    "a fold that fails to write": lambda request: [Fold(1, 1, "", write=lambda: 1 / 0, urgent=True)],
    "a fold that writes no text": lambda r: [Fold(1, 1, "", write=lambda: Fold(1, 1, ()), urgent=True)],
    "memory that is no JSON": lambda request: request.memory.update(seen={1}),
}


@pytest.mark.parametrize("rubbish", RUBBISH)
def test_a_strategy_that_raises_or_returns_rubbish_is_skipped_and_reported_once(rubbish):
    class Careless(Strategy):
        @hookimpl
        def before_request(self, request):
            assert not request.memory
            return RUBBISH[rubbish](request) if len(request.history) > 2 else None

    agent = Agent(strategies=[Careless]).user("Go.").reads(2, thinking="Hm.")
    agent.faults_expected, before = True, agent.request
    request = agent.read("file0", thinking="Hm.").send()
    assert extends(request, before)
    assert "same output" in request.last.text  # the other strategies still work
    assert ["The strategy careless failed" in notice for notice in agent.notices] == [True]


def test_a_strategy_whose_tool_fails_costs_only_that_tool():
    class Toolless(Strategy):
        class Settings(StrategySettings): ...

        def tool(self, config):
            raise OSError("no prompt file")

        def answer(self, request, arguments): ...

    agent = Agent(strategies=[Toolless])
    agent.faults_expected = True
    assert "recall" in agent.user("Go.").read("a").send().tools
    assert ["no prompt file" in notice for notice in agent.notices] == [True]


def test_a_folds_text_finds_a_step_in_view_wherever_it_was_asked_to_go():
    class Astray(Strategy):
        @hookimpl
        def before_request(self, request):
            return [Fold(1, 1, "[DOST: cut]", after=-5, urgent=True)] * (len(request.history) > 2)

    assert "[DOST: cut]" in Agent(strategies=[Astray]).user("Go.").reads(2).send().text


@pytest.mark.parametrize("option", ["wrapper", "hookwrapper"])
def test_a_hook_wrapper_is_refused_with_advice(option):
    class Around(Strategy):
        @hookimpl(**{option: True})
        def before_request(self, request):
            return (yield)

    agent = Agent().user("Go.")
    with pytest.raises(
        DostError, match=r"`before_request` of the strategy around is a hook wrapper.*tryfirst"
    ):
        agent.dost.register(Around)
    assert agent.dost.plugins.name_of(Around) is None
