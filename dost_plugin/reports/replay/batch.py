"""Replays many files under one or more presets, and keeps only the figures of each."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dost_plugin.core.errors import DostError
from dost_plugin.reports.figures import Turn, turns
from dost_plugin.reports.replay.recorded import Agreement
from dost_plugin.reports.replay.run import Replay, replay
from dost_plugin.reports.replay.transcript import Json, NoSessionError, Transcript
from dost_plugin.reports.totals import Score
from dost_plugin.reports.wording import counted, line

_MOST_SKIPPED = 30


@dataclass(frozen=True)
class Result:
    """Of one session."""

    file: Path
    host: str
    title: str
    models: list[str]
    requests: int
    scores: dict[str, Score]
    """By preset."""
    turns: list[Turn]
    """Under the first preset."""
    skipped: Counter[str]
    assumptions: list[str]
    notices: list[str]
    fit: Agreement | None

    @property
    def facts(self) -> list[str]:
        return [self.host, ", ".join(self.models), counted(self.requests, "request")]


@dataclass
class Batch:
    read: Callable[[Path], Iterator[Transcript]]
    settings: Sequence[Json]
    model: str | None = None
    observe: Callable[[Result, list[Replay]], None] = lambda result, runs: None
    """Sees each session in full, before all but its figures is dropped."""
    results: list[Result] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    no_session: dict[Path, str] = field(default_factory=dict)

    @property
    def requests(self) -> int:
        return sum(result.requests for result in self.results)

    @property
    def scores(self) -> dict[str, Score]:
        presets = (settings["preset"] for settings in self.settings)
        return {
            preset: sum((result.scores[preset] for result in self.results), Score()) for preset in presets
        }

    def add(self, file: Path, progress: Callable[[float], None]) -> None:
        """`progress` gets the share of the current session that is done."""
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
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            self.unreadable[file] = f"its messages have an unexpected shape ({type(error).__name__}: {error})"

    def _replay(self, file: Path, transcript: Transcript, progress: Callable[[float], None]) -> None:
        runs = [replay(transcript, each, self.model, progress) for each in self.settings]
        timeline = runs[0].timeline
        rows = turns(timeline)
        result = Result(
            file=file,
            host=transcript.host,
            title=transcript.title or next((turn.words for turn in rows if turn.words), file.name),
            models=list(dict.fromkeys(moment.record.model for moment in timeline.moments)),
            requests=len(transcript.requests) + transcript.side_requests,
            scores={run.preset: run.score for run in runs},
            turns=rows,
            skipped=transcript.skipped,
            assumptions=runs[0].assumptions,
            notices=list(dict.fromkeys(notice for run in runs for notice in run.notices)),
            fit=runs[0].agreement,
        )
        self.observe(result, runs)
        self.results.append(result)


def skipped_note(skipped: Counter[str]) -> list[str]:
    kinds = [f"{line(kind, 60)} ×{count:,}" for kind, count in skipped.most_common()]
    if kinds[_MOST_SKIPPED:]:
        kinds[_MOST_SKIPPED:] = ["more, which --json lists"]
    return [f"Skipped: {'; '.join(kinds)}."] if kinds else []
