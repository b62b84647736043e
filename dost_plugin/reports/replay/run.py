"""Sends a transcript's requests through the real engine, on a store that is thrown away."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from dost_plugin.api import Dost
from dost_plugin.core.edits import OfferTools
from dost_plugin.core.errors import DostError
from dost_plugin.providers.models import Profile, profile
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.replay.fit import Fit
from dost_plugin.reports.replay.misses import Miss, find_misses
from dost_plugin.reports.replay.recorded import Agreement, Recorded
from dost_plugin.reports.replay.transcript import Json, RecordedRequest, Transcript
from dost_plugin.reports.timeline import Timeline
from dost_plugin.reports.totals import Score
from dost_plugin.reports.wording import counted, duration, tokens
from dost_plugin.settings.schema import ModelSettings, Settings
from dost_plugin.store.sqlite import SqliteStore

USUAL_MODEL = "claude-sonnet-4-6"
"""Prices a transcript that names no model."""
ESTIMATES = (
    "The figures with DOST are estimates from a replay: no model ran, the recorded replies stand in for it,"
    " and so compress and recall were never called. Money is at API list prices."
)
_SESSION = "replay"


@dataclass(frozen=True)
class Replay:
    preset: str
    timeline: Timeline
    score: Score
    misses: dict[int, list[Miss]]
    originals: dict[str, RecordedRequest]
    """By record key."""
    fit: Fit
    agreement: Agreement | None
    assumptions: list[str]
    notices: list[str]
    """What the engine had to tell the user."""


def replay(
    transcript: Transcript, settings: Json, model: str | None, progress: Callable[[float], None]
) -> Replay:
    """`model` takes the place of the recorded ones. `progress` gets the share of the requests done."""
    notices: list[str] = []
    fit, originals = Fit(transcript), {}
    now = transcript.requests[0].time
    with tempfile.TemporaryDirectory(prefix="dost-replay-") as home:
        dost = Dost(settings, clock=lambda: now, home=home, notify=notices.append)
        store = dost.journal(_SESSION).store
        assert isinstance(store, SqliteStore), "a replay's settings name no other store"
        recorded = Recorded(fit, lambda name: _profile(dost, model or name or USUAL_MODEL))
        with closing(store):
            for call in transcript.failed_calls:
                dost.after_tool_result(call, failed=True, session=_SESSION)
            for number, (original, request) in enumerate(
                zip(transcript.requests, fit.requests(), strict=True)
            ):
                now = request.time
                name = request.body["model"] = model or request.body.get("model") or USUAL_MODEL
                if not number:
                    _load_encoders(dost, request)
                dost.before_request(
                    request.body,
                    request.api,
                    _SESSION,
                    window=None if model or _overrides(dost, name).window else transcript.window,
                    reserved=request.reserved,
                    offer_tools=transcript.runs_tools,
                )
                record = dost.last_record(_SESSION)
                if record and record.key not in originals:
                    originals[record.key] = original
                    if transcript.has_usage and (usage := recorded.add(original, record)):
                        dost.report_usage(_as_reported(usage), _SESSION)  # the engine learns as it does live
                elif original.usage:  # a retry, or a request that DOST lets through
                    recorded.set_aside(name, original.usage, original.written_long)
                progress((number + 1) / len(transcript.requests))
            for name, usage in transcript.side_usage if transcript.has_usage else ():
                recorded.set_aside(name, usage)
            timeline = Timeline(dost.journal(_SESSION), recorded.costs)
    # Advice about files in the store's folder went with the folder.
    notices = [". ".join(part for part in notice.split(". ") if home not in part) for notice in notices]
    if not timeline.moments:
        raise DostError(" ".join(["DOST could reach the history of none of its requests.", *notices]))

    misses, agreement = find_misses(timeline), recorded.agreement()
    missing = sum(map(bool, misses.values()))
    score = Score(timeline.totals + recorded.aside, len(misses), missing, 1, int(agreement is not None))
    notes = [*_basis(fit, agreement), *_gaps(transcript, model, len(timeline.moments), recorded)]
    return Replay(settings["preset"], timeline, score, misses, originals, fit, agreement, notes, notices)


def _overrides(dost: Dost, model: str) -> ModelSettings:
    return (dost.settings(model) or Settings()).model


def _profile(dost: Dost, model: str) -> Profile:
    return profile(model, _overrides(dost, model))


def _as_reported(usage: Usage) -> Json:
    details = {"cached_tokens": usage.cached, "cache_write_tokens": usage.written}
    return {"prompt_tokens": usage.input, "completion_tokens": usage.output, "prompt_tokens_details": details}


def _load_encoders(dost: Dost, request: RecordedRequest) -> None:
    """Live requests never wait for a model. A replay does, to be repeatable, but only if tools get hidden."""
    if request.body.get("tools"):
        dost.before_request(request.body, request.api, "probe")
        record = dost.last_record("probe")
        if record and any(isinstance(edit, OfferTools) for edit in record.added):
            dost.warm_up()
        dost.journal(_SESSION).store.forget("probe")


def _basis(fit: Fit, found: Agreement | None) -> list[str]:
    if found is None:
        filler = f" {tokens(fit.main.unseen)} tokens of filler stand in for the host's prompt and schemas."
        return ["No usage is recorded, so both sides are estimates." + filler * bool(fit.main.unseen)]
    return [
        f"The side without DOST is the recorded usage. The side with it is a model fitted to that record:"
        f" {tokens(found.unseen_tokens)} tokens of prompt and schemas beyond the transcript,"
        f" {found.scale:.2f} of the provider's tokens for each of DOST's, and a cache that lasts"
        f" {duration(found.cache_lifetime)}. It gives the recorded sizes to within {found.size_error:.1%} on"
        f" average, and the cache's hits and misses on {found.cache_agreement:.0%} of requests. Where it is"
        " off, the record is followed on both sides."
    ]


def _gaps(transcript: Transcript, model: str | None, replayed: int, recorded: Recorded) -> list[str]:
    notes = []
    if not model and not all(request.body.get("model") for request in transcript.requests):
        notes.append(
            f"No model is recorded, so the prices are those of {USUAL_MODEL}; --model names another."
        )
    if recorded.unrecorded:
        notes.append(
            f"Neither side is charged for {counted(recorded.unrecorded, 'request')} with no usage on record,"
            " as when a reply is interrupted."
        )
    if passed := len(transcript.requests) + transcript.side_requests - replayed:
        notes.append(
            f"Not replayed: {counted(passed, 'request')} (titles, the host's own compactions, exact retries)."
            " Any usage on record for them counts on both sides."
        )
    return notes
