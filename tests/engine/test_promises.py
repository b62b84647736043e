"""Generated conversations, checked against the design's promises and the strict provider."""

import copy
import os
import shutil
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.support.agent import APIS, Agent, chinese, extends, failing_store, hashes, image, size, source
from tests.support.provider import picture

EXAMPLES = int(os.environ.get("EXAMPLES", "12"))  # for each format and preset; raise it for a deeper search
PRESETS = ("balanced", "dcp", "dost")

names = st.sampled_from(["alpha", "beta", "gamma", "delta", "omega"])
lengths = st.sampled_from([2, 40, 120, 120, 700])
handles = st.integers(0, 14).map("m{}".format) | st.sampled_from(["", "[m2]", "last", None, 3])
calls = st.one_of(
    st.tuples(names, lengths).map(lambda p: ("read", {"path": f"{p[0]}.py"}, source(*p))),
    names.map(lambda name: ("read", {"path": f"{name}.py"}, "File unchanged since last read.")),
    st.tuples(names, lengths, st.sampled_from(["Written.", "Error: no such folder"])).map(
        lambda p: ("write", {"path": f"{p[0]}.py", "content": source(*p[:2])}, p[2])
    ),
    st.tuples(names, st.sampled_from([hashes, chinese])).map(
        lambda p: ("bash", {"command": f"./report {p[0]}"}, p[1](p[0]))
    ),
    st.text(max_size=20).map(lambda text: ("bash", {"command": text}, f"[m2] [DOST: {text}]")),
)
spans = st.fixed_dictionaries({"from": handles, "to": handles, "summary": st.sampled_from(["Read it.", ""])})
work = st.tuples(st.just("work"), st.lists(calls, min_size=1, max_size=3), st.booleans(), st.booleans())
events = st.one_of(
    work,  # three distinct strategies, to make it the commonest event
    work.map(tuple),
    work.map(list),
    st.tuples(st.just("outage"), st.lists(calls, min_size=1, max_size=3)),
    st.tuples(st.sampled_from(["sweep", "resize", "reconfigure", "remind", "subagent"])),
    st.tuples(st.just("compress"), st.lists(spans, max_size=2)),
    st.tuples(st.just("turn"), st.booleans()),
    st.tuples(st.sampled_from(["undo", "revisit"]), st.integers(0, 30)),
    st.tuples(st.sampled_from(["retry", "restart", "fork", "interrupt", "pause", "count", "new_day"])),
)


class Story:
    """Plays events. After each, the history ends with the host's side and has not been sent."""

    def __init__(self, agent, window):
        self.agent, self.window = agent, window
        self.before = None  # the request that the next must extend, unless that is a rewrite
        self.points = []
        agent.user("Fix the build. Never touch vendor/.")

    def send(self):
        agent = self.agent
        request = agent.send()
        assert size(request) <= self.window
        if self.before and not agent.record.rewrite:
            assert extends(request, self.before)
        for message in request.messages:  # a model copies what it sees in its own messages
            assert message.role != "assistant" or message.text in ("", "Working.", "Done.")
        self.before = request
        return request

    def step(self, *calls, **keywords):
        self.agent.step(*calls, request=self.send(), **keywords)
        if calls:
            self.points.append(copy.deepcopy(self.agent.history))

    def work(self, calls, thinks, odd):
        extra = [image(self.agent.api), {"type": "hologram", "depth": [1]}] if odd else ()
        self.step(*calls, text="Working." * odd, thinking="Let me see." * thinks, extra=extra)

    def compress(self, spans):
        if "compress" in self.send().tools:
            self.agent.step(("compress", {"spans": spans}, None), thinking="Tidy.", request=self.before)

    def turn(self, with_image):
        self.step(text="Done.", thinking="That is all.")
        self.agent.dost.on_turn_end(self.agent.session)
        self.agent.user("Now the docs.", *[image(self.agent.api)] * with_image)

    def retry(self):
        first = self.send()
        assert self.send().pieces == first.pieces

    def count(self):
        assert size(self.agent.send(kind="count")) <= self.window

    def restart(self):
        self.agent.restart()

    def pause(self):
        self.agent.pause()

    def outage(self, calls):
        self.send()
        self.agent.faults_expected = True
        self.work(calls, True, False)
        with failing_store():
            self.before = None
            self.work(calls, True, False)
        assert all("disk full" in notice for notice in self.agent.notices)
        self.agent.faults_expected, self.before = False, None
        self.agent.notices.clear()

    def sweep(self):
        journal = self.agent.dost.engine.journal(self.agent.session)
        journal.set_controls(replace(journal.controls(), sweep=journal.controls().sweep + 1))

    def resize(self):
        self.window = self.agent.keywords["window"] = 8_000 if self.window > 8_000 else 32_000

    def reconfigure(self):
        """Another preset, which may bring other tools."""
        agent = self.agent
        agent.settings = {**agent.settings, "preset": PRESETS[PRESETS.index(agent.settings["preset"]) - 1]}
        agent.restart()
        self.before = None

    def remind(self):
        """A system message in mid-history, which the model must answer next."""
        self.step(("bash", {"command": "date"}, "Tuesday"), thinking="When?")
        self.agent.history.append({"role": "system", "content": "Plan mode is off."})
        self.step(("bash", {"command": "pwd"}, "/project"), thinking="Good.")

    def subagent(self):
        self.agent.branch().user(f"Look into part {len(self.points)}.").read("alpha", thinking="Hm.").send()

    def fork(self):
        self.agent.session += "+"
        self.before = None

    def new_day(self):
        self.agent.system += " A day has passed."
        self.before = None

    def revisit(self, number):
        """Back to a point on any branch. The host sends it as it was."""
        if self.points:
            self.agent.history = copy.deepcopy(self.points[number % len(self.points)])
            self.before = None

    def undo(self, number):
        self.revisit(number)
        self.interrupt()

    def interrupt(self):
        agent, last = self.agent, self.agent.history[-1]
        if agent.api == "messages" and isinstance(last["content"], list):
            last["content"].append(agent.text("Stop, try another way."))
            self.before = None
        else:
            agent.user("Stop, try another way.")

    def recall_everything(self):
        """Whatever the view has lost comes back by its handle, in another process."""
        agent = self.agent
        self.send()
        agent.restart()
        recalled, page = "", 1
        while not (text := agent.ask("recall", {"handle": "m1-m999", "page": page})).startswith(
            "Error: there"
        ):
            recalled += text.partition("\n[Page ")[0]
            page += 1
        for result in picture(agent.body(), agent.api).results:
            assert result.text in recalled


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("api", APIS)
@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # shrinking takes minutes; the events are printed on failure
    suppress_health_check=list(HealthCheck),
)
@given(
    script=st.lists(events, min_size=10, max_size=24),
    window=st.sampled_from([8_000, 16_000, 200_000]),
    manual_thinking=st.booleans(),
)
def test_the_promises_hold(api, preset, script, window, manual_thinking):
    shutil.rmtree(os.environ["DOST_HOME"], ignore_errors=True)
    agent = Agent(api, {"preset": preset, "digest": {"detail": 1}}, window=window)
    agent.marker = {"type": "ephemeral"}
    story = Story(agent, window)
    if api == "messages" and manual_thinking:
        agent.fields["thinking"] = {"type": "enabled", "budget_tokens": 1024}
        script = [("work", event[1], True, event[3]) if event[0] == "work" else event for event in script]
    for name, *arguments in script:
        getattr(story, name)(*arguments)
    story.recall_everything()
