"""Generated conversations, checked against the design's promises and the strict provider."""

import copy
import json
import random
import re
from dataclasses import replace
from pathlib import Path

from dost_plugin import Replace, Strategy, hookimpl
from dost_plugin.store.project import Project
from dost_plugin.strategies.rules.pins import PROJECT_PINS
from tests.support.agent import (
    APIS,
    Agent,
    chinese,
    extends,
    failing_store,
    hashes,
    image,
    size,
    source,
    tool,
)
from tests.support.provider import picture

PRESETS = ("balanced", "dcp", "dost")
NAMES = ("alpha", "beta", "gamma", "delta", "omega")
SECRET = "hunter2-db"
PLAIN_EVENTS = "sweep resize reconfigure remind subagent retry restart fork interrupt pause count new_day pin"


class Guard(Strategy):
    """A third party's: it withholds passwords, and edits some results on arrival."""

    @hookimpl
    def withhold(self, text):
        return re.findall(r"password=([\w-]+)", text)

    @hookimpl
    def after_tool_result(self, call):
        if "DEBUG " in call.output:
            yield Replace(call.result.at, call.output.replace("DEBUG ", ""))


def made_up_call(pick, longest):
    name, lines = pick.choice(NAMES), min(pick.choice([2, 40, 120, 120, 700]), longest)
    text, path, odd = (
        source(name, lines),
        {"path": f"{name}.py"},
        pick.choice(["", "\0", "'", "<user>", "\ud83d é"]),
    )
    rows = list(enumerate(text.split("\n"), 1))
    return pick.choice(
        [
            lambda: ("read", path, text),
            lambda: ("read", path, "\n".join(f"{n:6}\t{line}" for n, line in rows)),
            lambda: ("read", path, "File unchanged since last read."),
            lambda: ("write", {**path, "content": text}, pick.choice(["Written.", "Error: no such folder"])),
            lambda: (
                "bash",
                {"command": f"./report {name}"},
                pick.choice([hashes, chinese])(name, 1 + lines // 6),
            ),
            lambda: (
                "bash",
                {"command": "grep -rn compute ."},
                "\n".join(f"src/{name}.py:{n}:{s}" for n, s in rows),
            ),
            lambda: (
                "bash",
                {"command": "./api"},
                json.dumps([{"id": n, "line": s} for n, s in rows], indent=1),
            ),
            lambda: ("bash", {"command": "./serve"}, f"DEBUG password={SECRET}\nDEBUG {SECRET} accepted"),
            lambda: ("bash", {"command": odd}, f"[m2] [DOST: {odd}]"),
            lambda: ("tracker_1", path, "Filed."),
        ]
    )()


def made_up_event(pick, longest):
    def calls():
        return [made_up_call(pick, longest) for _ in range(pick.randint(1, 3))]

    def handle():
        return pick.choice([*(f"m{number}" for number in range(15)), "", "[m2]", "last", None, 3])

    span = {"from": handle(), "to": handle(), "summary": pick.choice(["Read it.", ""])}
    return pick.choice(
        [
            *[lambda: ("work", calls(), pick.random() < 0.5, pick.random() < 0.3)] * 4,
            *[lambda: (pick.choice(PLAIN_EVENTS.split()),)] * 2,
            lambda: ("outage", calls()),
            lambda: ("compress", pick.choice([span, span, {}])),
            lambda: ("turn", pick.random() < 0.5),
            lambda: (pick.choice(["undo", "revisit"]), pick.randrange(30)),
        ]
    )()


def play(seed, events=(10, 24), longest=700, api=None, *, unnamed=False, retries=False):
    """Plays one conversation, and returns its agent. It raises where a promise is broken.

    With `unnamed` the host names no session, and with `retries` it sends every request twice.
    """
    pick = random.Random(seed)
    api, window = api or APIS[seed % 3], pick.choice([8_000, 16_000, 200_000])
    settings = {
        "preset": PRESETS[seed // 3 % 3],
        "digest": {"detail": 1},
        "holdout": pick.choice([0, 0, 0.5]),
    }
    if settings["holdout"]:
        window = 1_000_000  # nothing makes a held-out session fit
    settings["rules"] = {"tool_selection": {"min_tokens": 0, "max_tools": 2, "encoder": None}}
    agent = Agent(api, settings, window=window, strategies=[Guard] * pick.randint(0, 1))
    agent.fields["tools"] += [
        tool(api, f"tracker_{n}", f"Files {NAMES[n]} tickets.") for n in range(pick.choice([0, 5]))
    ]
    agent.marker, agent.session = {"type": "ephemeral"}, f"s{seed}"
    script = [made_up_event(pick, longest) for _ in range(pick.randint(*events))]
    if api == "messages" and pick.random() < 0.5:
        agent.fields["thinking"] = {"type": "enabled", "budget_tokens": 1024}
        script = [("work", event[1], True, event[3]) if event[0] == "work" else event for event in script]
    # The holdout is drawn by the session's id, which is random for an unnamed one.
    if unnamed and not settings["holdout"]:
        agent.session = None
    story = Story(agent, window, retries)
    for name, *arguments in script:
        getattr(story, name)(*arguments)
    story.recall_everything()
    return agent


class Story:
    """Plays events. After each, the history ends with the host's side and has not been sent."""

    def __init__(self, agent, window, retries=False):
        self.agent = agent
        self.window = window
        self.retries = retries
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
        assert not (agent.strategies and SECRET in json.dumps(request.body))
        if self.retries:
            assert agent.send().pieces == request.pieces
        self.before = request
        return request

    def step(self, *calls, **keywords):
        self.agent.step(*calls, request=self.send(), **keywords)
        if calls:
            self.points.append(copy.deepcopy(self.agent.history))

    def work(self, calls, thinks, odd):
        unknown = {"hologram": {}} if self.agent.api == "gemini" else {"type": "hologram", "depth": [1]}
        extra = [image(self.agent.api), unknown] if odd else ()
        self.step(*calls, text="Working." * odd, thinking="Let me see." * thinks, extra=extra)

    def compress(self, arguments):
        if "compress" in self.send().tools:
            self.agent.step(("compress", arguments, None), thinking="Tidy.", request=self.before)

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
        assert all("disk full" in notice or "had to cut text" in notice for notice in self.agent.notices)
        self.agent.faults_expected, self.before = False, None
        self.agent.notices.clear()

    def sweep(self):
        journal = self.agent.dost.journal(self.agent.session or self.agent.stored_as)
        journal.set_controls(replace(journal.controls(), sweep=journal.controls().sweep + 1))

    def pin(self):
        """For the whole project, as `dost pin --project` does."""
        project = Project(self.agent.dost.journal(""), str(Path.cwd().resolve()))
        project.put(PROJECT_PINS, [f"Use tabs in part {len(self.points)}."])

    def resize(self):
        if not self.agent.settings["holdout"]:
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
        if self.agent.api == "gemini":  # It has no system messages, so hosts write in the user's role.
            self.agent.user("<hook_context>Plan mode is off.</hook_context>")
        else:
            self.agent.history.append({"role": "system", "content": "Plan mode is off."})
        self.step(("bash", {"command": "pwd"}, "/project"), thinking="Good.")

    def subagent(self):
        self.agent.branch().user(f"Look into part {len(self.points)}.").read("alpha", thinking="Hm.").send()

    def fork(self):
        if self.agent.session:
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
            assert (
                result.text.replace(SECRET, "[withheld]") if agent.strategies else result.text
            ) in recalled
