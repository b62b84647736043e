"""Replays many files under one or more presets, and keeps only the figures of each session."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dost_plugin.core.conversation import Json
from dost_plugin.core.errors import DostError
from dost_plugin.reports.costs import Outcome, Totals
from dost_plugin.reports.replay.pricing import FitQuality
from dost_plugin.reports.replay.run import Replay, replay
from dost_plugin.reports.replay.transcript import NoSessionError, Transcript
from dost_plugin.reports.timeline import Payback, Timeline
from dost_plugin.reports.wording import one_line, plural

_LISTED_KINDS = 30


@dataclass
class Turn:
    """A message from the user, and the requests that followed it."""

    message: str
    conversation: int
    """Its conversation's number, from 1. A subagent starts another, and so does the host's compaction."""
    first_request: Totals
    last_request: Totals
    totals: Totals = field(default_factory=Totals)
    calls: Counter[str] = field(default_factory=Counter)
    strategies: list[str] = field(default_factory=list)
    """The strategies whose edits took effect, in order."""


@dataclass(frozen=True)
class SessionResult:
    file: Path
    host: str
    title: str
    models: list[str]
    requests: int
    outcomes: dict[str, Outcome]
    """By preset. The fields below describe the first preset."""
    turns: list[Turn]
    rewrites: dict[int, Payback | None]
    """By the number of the request."""
    skipped: Counter[str]
    assumptions: list[str]
    notices: list[str]
    fit: FitQuality | None

    @property
    def facts(self) -> list[str]:
        return [self.host, ", ".join(self.models), plural(self.requests, "request")]


@dataclass
class Batch:
    read: Callable[[Path], Iterator[Transcript]]
    settings: Sequence[Json]
    model: str | None = None
    on_session: Callable[[SessionResult, list[Replay]], None] | None = None
    """It is called with each session in full, before all but the figures is dropped."""
    ran_behind_dost: Callable[[str], bool] = lambda session: False
    results: list[SessionResult] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    no_session: dict[Path, str] = field(default_factory=dict)

    @property
    def requests(self) -> int:
        return sum(result.requests for result in self.results)

    @property
    def outcomes(self) -> dict[str, Outcome]:
        presets = [settings["preset"] for settings in self.settings]
        return {name: sum((result.outcomes[name] for result in self.results), Outcome()) for name in presets}

    @property
    def left_out(self) -> dict[Path, str]:
        """Each file that holds a session that was not replayed, or no session at all, with the cause."""
        return self.unreadable | self.no_session

    def add(self, file: Path, progress: Callable[[float], None]) -> None:
        """Replay a file's sessions. `progress` is called with the share of the current one that is done."""
        with self._noting_failure(file):
            for transcript in self.read(file):
                with self._noting_failure(file):
                    self._replay(file, transcript, progress)

    @contextmanager
    def _noting_failure(self, file: Path) -> Iterator[None]:
        try:
            yield
        except NoSessionError as error:
            self.no_session[file] = str(error)
        except DostError as error:
            self.unreadable[file] = str(error)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            self.unreadable[file] = f"its messages have an unexpected shape ({type(error).__name__}: {error})"

    def _replay(self, file: Path, transcript: Transcript, progress: Callable[[float], None]) -> None:
        if transcript.session and self.ran_behind_dost(transcript.session):
            raise DostError(
                "it ran behind DOST, so its recorded usage is of requests that were already pruned, and a"
                f" replay can claim no saving. `dost stats --session {transcript.session}` has its figures"
            )
        replays = [replay(transcript, settings, self.model, progress) for settings in self.settings]
        timeline = replays[0].timeline
        turns = _turns(timeline)
        result = SessionResult(
            file=file,
            host=transcript.host,
            title=transcript.title or next((turn.message for turn in turns if turn.message), file.name),
            models=list(dict.fromkeys(request.record.model for request in timeline.requests)),
            requests=len(transcript.requests) + transcript.side_requests,
            outcomes={each.preset: each.outcome for each in replays},
            turns=turns,
            rewrites={r.number: timeline.payback(r) for r in timeline.requests if r.record.rewrite},
            skipped=transcript.skipped,
            assumptions=replays[0].assumptions,
            notices=list(dict.fromkeys(notice for each in replays for notice in each.notices)),
            fit=replays[0].quality,
        )
        if self.on_session:
            self.on_session(result, replays)
        self.results.append(result)


def _turns(timeline: Timeline) -> list[Turn]:
    turns: list[Turn] = []
    turn_of_request: list[Turn] = []
    conversations = 0
    for request in timeline.requests:
        steps = request.new_steps
        message = next((step.words for step in reversed(steps) if step.words), "")
        if request.previous is None:
            conversations += 1
            turn = Turn(message, conversations, request.totals, request.totals)
            turns.append(turn)
        else:
            turn = turn_of_request[request.previous.index]
            turn.calls.update(call.tool for step in steps for call in step.calls)
            if message:
                turn = Turn(message, turn.conversation, request.totals, request.totals)
                turns.append(turn)
        turn.last_request = request.totals
        turn.totals += request.totals
        revisions = [part.revision for step in steps for part in step.parts if part.revision]
        names = [name for revision in revisions for name, _ in revision.saved]
        names += [edit.strategy for edit in request.record.added]
        turn.strategies = list(dict.fromkeys([*turn.strategies, *names]))
        turn_of_request.append(turn)
    return turns


def describe_skipped(skipped: Counter[str]) -> list[str]:
    """Return a sentence that counts the skipped records by kind, or nothing if there were none."""
    kinds = [f"{one_line(kind, 60)} ×{count:,}" for kind, count in skipped.most_common(_LISTED_KINDS)]
    if len(skipped) > _LISTED_KINDS:
        kinds.append("more, which --json lists")
    return [f"Log entries that were not replayed, by kind: {'; '.join(kinds)}."] if kinds else []
