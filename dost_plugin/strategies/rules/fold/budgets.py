"""Every limit and weight of the digest, and the function that fits entries into them."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from dost_plugin.core.tokens import estimate_tokens

# The whole digest

MOST_OF_ROOM = 0.4
"""Of the window's room for the history. The rest is for the work that goes on."""

# The latest steps, and the evidence for the current request

RAW_STEP_TOKENS = 2_000
"""What each of the latest steps may take on average, unless `rules.fold.raw_tokens` is set."""
READS_TOGETHER = 3
READS_OF_ROOM = 0.92
"""So many of the latest reads stay if they fit at all, since a task may need several large files at once."""
SHORT_SEARCH_STEPS = 9
"""A longer search through the project's files is folded before its answer, since they can be read again."""
OPEN_OF_ROOM = 0.6
"""The evidence for the current request leaves the rest of the room for the digest and the answer."""
FETCHED_AGAIN_STEPS = 12
"""Text that the agent had to fetch again after a fold stays for so many steps."""

# Reads and edits that stay in view as the steps that they were

WORKING_TOKENS = 3_000
"""How much of them stays, at `digest.detail: 1`. This is one ordinary file. 0 keeps none."""
WORKING_OF_HISTORY = 0.08
"""They also take no more than this share of the history, or a short session's fold would gain too little."""
WORKING_STEPS = 15
"""The agent is working on a file if it has changed or named it within so many steps."""
OLDEST_WORKING_STEP = 80
"""Older steps go even so, since the agent has most likely moved on to another part of the file."""

# Single entries, in characters

GIST = 700
"""The short form of a long text. It is enough for the first paragraph and the last."""
LONG_PROSE = 8_000
"""The full form of an earlier answer or of a report. Few are longer."""
SHORT_REPLY = 200
"""A message such as "yes, the second" means nothing without the answer that it replies to."""
SHORT_NOTICE = 2_400
"""A notice or report of this size stands whole, since cutting it would save little."""
LABEL = 120
"""A command in a call's line. Nine in ten fit."""
WHOLE_INPUT = 700
"""A command or a tool's arguments in the fuller form of that line."""
INLINE_OUTPUT = 160
"""An output that stands whole in its call's line."""
WHOLE_OUTPUT = 2_800
"""An output that may be quoted whole. A longer one is cut down to its totals, its errors and its ends."""
WHOLE_CHECK = 900
"""The same for tests, builds and linters, whose long output is mostly about what passed."""
WHOLE_LISTING = 1_400
"""The same for a listing such as `git log` or `ls`, which can be run again."""
WHOLE_SEARCH = 400
"""The same for a search or a diff. These are source code, which goes stale as files change."""

# Single entries, in tokens

WHOLE_MESSAGE_TOKENS = 1_200
"""People seldom type more than this, so in a longer message what was pasted may give way."""
PASTED_MESSAGE_TOKENS = 4_000
"""A longer message still stands whole, up to this size, while there is room."""

# Lists in the state

MOST_CHECKS = 4
"""A project seldom has more than tests, a linter, a type check and a build."""
CHECKS_MATTER_FOR_STEPS = 25
"""An older run of another check says little, once files have changed."""
MOST_ERRORS = 3
MOST_JOBS = 8
ERRORS_MATTER_FOR_STEPS = 40
"""An agent that has worked on for so long has dealt with the error, or does not need to."""


class Allowance(Enum):
    """A part of the digest with a limit of its own, so that a long session's digest stops growing."""

    UNLIMITED = auto()
    """The user's words, the agent's last answer and the state. Only the whole budget limits them."""
    SOURCES = auto()
    LIKELY_SOURCES = auto()
    PROSE = auto()
    REPORTS = auto()
    CALLS = auto()
    EDITS = auto()
    OUTPUTS = auto()
    FILES = auto()


_ALLOWANCE_TOKENS = {
    # A long issue with its comments, or a spec of thirty pages.
    Allowance.SOURCES: 16_000,
    # Texts that only may be a source, or whose request seems to be done. An ordinary issue still fits.
    Allowance.LIKELY_SOURCES: 2_500,
    # The agent's own findings and plans. Models that took over from a digest relied on these most.
    Allowance.PROSE: 7_000,
    # A report cannot be had again, but the agent usually repeats what matters in its own words.
    Allowance.REPORTS: 2_000,
    # About fifty lines for calls that may have sent, pushed or deleted something.
    Allowance.CALLS: 2_000,
    # These lines only show that an announced edit followed. The index of files has every edit.
    Allowance.EDITS: 400,
    # Quoted output, at `digest.detail: 1`. Most of it can be had again by running the command.
    Allowance.OUTPUTS: 1_700,
    # About forty files, the changed ones first.
    Allowance.FILES: 1_400,
}
_OUTPUTS_OF_FOLDED = 0.2
"""In a short session every output would fit, and the fold would gain nothing."""


class Worth:
    """The order in which a tight budget keeps entries. Those from `MESSAGE` down fade with age."""

    REQUEST = 10_000.0
    """The message that opened the current turn. It stays even where it does not fit."""
    RULE = 1_000.0
    """A sentence such as "Never edit vendor/". Breaking it may do harm that cannot be undone."""
    LASTING = 500.0
    """What the host has said for the rest of the session, such as a folder's instructions."""
    STATE = 200.0
    """It is short, and keeps the agent from doing work twice."""
    SOURCE = 100.0
    """What the open request rests on: its issue or spec, and the agent's last answer."""
    SUMMARY = 30.0
    """Text that someone has already condensed."""
    MESSAGE = 20.0
    """The user's other words, which nothing else can bring back."""
    ACTION = 6.0
    """A call that may have changed something. Doing it twice may do harm."""
    ANSWER = 4.0
    """The reply that ended a turn, which sums that turn up."""
    PROSE = 2.0
    """A longer reply between calls, which usually holds a finding."""
    REMARK = 1.0
    """A short reply between calls, which usually only announces the next one."""
    LOOKUP = 0.5
    """Output that can be had again."""


CURRENT_TURN_BONUS = 2.0
"""What the agent has said since the user last wrote bears on what it does next."""
RECENT_OUTPUT_BONUS = 4.0
RECENT_STEPS = 8
"""The output of the last few folded steps is often the list of errors that the agent is working through."""
SHORT_FORM_BONUS = 1.5
"""A little of many things serves a reader better than all of a few."""
_HALF_LIFE_STEPS = 60
"""An entry of this age is worth half as much: about three turns of a coding session."""
_SHORT_OUTPUT = 200
"""Past this many characters, an output's worth falls with the square root of its size."""
_HANDLE_TOKENS = 3


@dataclass(frozen=True, slots=True)
class Entry:
    """One thing that the digest could say."""

    place: tuple[int, int]
    """Its step's index, and its order in that step. Entries with one place are forms of one thing."""
    text: str
    worth: float
    allowance: Allowance = Allowance.UNLIMITED
    from_tool: bool = False
    """It quotes a tool or the host, so it never stands in the system message."""
    key: str = ""
    """Of the places with the same key, only the latest is told."""
    supersedes: bool = False
    """The earlier places with its key are not copies of it, so they are not counted."""
    goes_stale: bool = False
    """It quotes lines of files, so it is left out once the agent has changed any file."""
    user_text: str = ""
    """The typed message that `text` refers to, which goes out in the user's role."""
    section: str = "story"
    """`story`, `state` or `files`."""

    @property
    def tokens(self) -> int:
        return _HANDLE_TOKENS + estimate_tokens(self.text) + estimate_tokens(self.user_text)


def by_size(worth: float, text: str) -> float:
    """Lower the worth of a long output, so that several short ones outlast it."""
    return float(worth * min(1, _SHORT_OUTPUT / len(text)) ** 0.5)


def fit(entries: Iterable[Entry], *, last: int, budget: int, detail: float, folded: int) -> list[Entry]:
    """Return the fullest form of each thing that there is room for, in the order of their places.

    `last` is the index of the last folded step, and `folded` the tokens of all the folded steps.
    """

    def rank(entry: Entry) -> tuple[float, int]:
        step = entry.place[0]
        age = last - step if entry.worth <= Worth.MESSAGE else 0
        return entry.worth / (1 + age / _HALF_LIFE_STEPS), step

    left = dict(_ALLOWANCE_TOKENS)
    left[Allowance.UNLIMITED] = budget
    left[Allowance.OUTPUTS] = int(detail * min(left[Allowance.OUTPUTS], _OUTPUTS_OF_FOLDED * folded))
    chosen: dict[tuple[str, tuple[int, int]], Entry] = {}
    for entry in sorted(entries, key=rank, reverse=True):
        shorter = chosen.get((entry.section, entry.place))
        cost = entry.tokens - (shorter.tokens if shorter else 0)
        if 0 <= cost <= min(budget, left[entry.allowance]) or entry.worth >= Worth.REQUEST:
            chosen[entry.section, entry.place] = entry
            budget -= cost
            left[entry.allowance] -= cost
    return sorted(chosen.values(), key=lambda entry: entry.place)


# The planner needs a digest's size before it is written.

_FIRST_SIZE = 40
_GROWTH = 24
_KEPT = 0.88
_MOST_OF_FOLDED = 0.5


def likely_tokens(earlier: int, new: int) -> int:
    """Guess the size of a digest that takes in one of `earlier` tokens, and `new` tokens of steps.

    In recorded sessions a digest grows with the square root of what it takes in.
    """
    likely = _KEPT * earlier + _GROWTH * new**0.5 if earlier else _FIRST_SIZE * new**0.5
    return int(min(likely, earlier + _MOST_OF_FOLDED * new))
