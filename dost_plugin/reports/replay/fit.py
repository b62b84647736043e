"""What a transcript lacks, as far as its usage tells.

Transcripts leave out the system prompt and the tool schemas, which every request pays for. Without them
DOST's saving would look larger than it is, so filler of their size stands in.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from dost_plugin.core.conversation import Step
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.parsing import Body, HeadParser, parse_steps
from dost_plugin.reports.replay.transcript import RecordedRequest, Transcript
from dost_plugin.reports.slope import FittedLine, line_through, sample, slope

USUAL_TOKENS = 10_000
"""Assumed for the two together, where the transcript has no usage to tell their size by."""


class Fit:
    """A line for each agent and model, since each has its own prompt and its own tokeniser."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        groups = defaultdict(list)
        for request in transcript.requests:
            groups[_group(request)].append(request)
        self._fits = {group: _fit(requests, transcript.complete) for group, requests in groups.items()}
        self.main, _ = self._fits[max(groups, key=lambda group: (not group[0], len(groups[group])))]

    def line(self, request: RecordedRequest) -> FittedLine:
        return self._fits[_group(request)][0]

    def filler(self, request: RecordedRequest) -> int:
        return self._fits[_group(request)][1]

    def requests(self) -> Iterator[RecordedRequest]:
        """With their filler, and asking for the one-hour cache where the record shows that they did."""
        text = cache(lambda size: " filler" * size)
        long: dict[str, bool] = {}
        for request in self._transcript.requests:
            body = dict(request.body)
            if filler := text(self.filler(request)):
                key = FORMATS[request.api].history_field
                body[key] = [{"role": "system", "content": filler}, *body[key]]
            if request.usage and request.usage.written:
                long[request.agent] = bool(request.written_long)
            if long.get(request.agent):
                body["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
            yield replace(request, body=body)


def _group(request: RecordedRequest) -> tuple[str, str]:
    return request.agent, str(request.body.get("model") or "")


def _fit(requests: list[RecordedRequest], complete: bool) -> tuple[FittedLine, int]:
    """The line, and the tokens of filler."""
    measured = _counts(sample([request for request in requests if request.usage]))
    points = [(size, request.usage.input) for request, _, size in measured if request.usage]
    head = next((head for _, head, _ in _counts(requests[:1])), USUAL_TOKENS)
    if not points:
        filler = 0 if complete else max(0, USUAL_TOKENS - head)
        return FittedLine(1, filler), filler
    line = line_through(points, slope(points) or 1)
    # Whatever a provider makes of code, it counts a prompt no more thriftily than DOST's encoding does.
    whole_head = min(1, line.scale) * (head + line.unseen)
    return line, 0 if complete else max(0, round(whole_head) - head)


def _counts(requests: Sequence[RecordedRequest]) -> Iterator[tuple[RecordedRequest, int, int]]:
    """Each request with DOST's count of its head, and of all of it."""
    heads = HeadParser()
    steps: list[Step] = []
    for request in requests:
        if body := Body.read(FORMATS[request.api], request.body):
            head, steps = heads.parse(body), parse_steps(body, steps)[0]
            fixed = head.system_tokens + sum(tool.tokens for tool in head.tools if tool.kind != "deferred")
            yield request, fixed, fixed + request.reserved + sum(step.tokens for step in steps)
