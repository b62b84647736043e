"""Sends one transcript's requests through the real engine, on a store that is then thrown away."""

import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from dost_plugin.api import Dost
from dost_plugin.core.conversation import Json
from dost_plugin.core.edits import OfferTools
from dost_plugin.core.errors import DostError
from dost_plugin.engine.plugins import Plugins
from dost_plugin.providers.formats import FORMATS
from dost_plugin.providers.formats.parsing import Body, parse_steps
from dost_plugin.providers.models import Profile, profile
from dost_plugin.providers.usage import Usage
from dost_plugin.reports.costs import Outcome
from dost_plugin.reports.passages import PassageIndex
from dost_plugin.reports.replay.out_of_view import Miss, find_misses
from dost_plugin.reports.replay.pricing import FitQuality, ReplayPricing, TranscriptFit
from dost_plugin.reports.replay.transcript import RecordedRequest, Transcript
from dost_plugin.reports.timeline import Timeline
from dost_plugin.reports.wording import format_duration, format_tokens, plural
from dost_plugin.settings.document import Layer
from dost_plugin.settings.presets import PRESETS
from dost_plugin.settings.schema import ModelSettings, Settings
from dost_plugin.settings.source import disabled_by_environment, load_settings
from dost_plugin.store.sqlite import SqliteStore

USUAL_MODEL = "claude-sonnet-4-6"
"""The model whose prices are used for a transcript that names none."""
MAX_SIZE_ERROR = 0.2
"""A transcript whose fitted sizes are further than this from its recorded usage is refused."""
ABOUT_REPLAY = (
    "The figures with DOST are estimates from a replay. No model ran: the recorded replies stand in for it,"
    " so it never called compress or recall. Costs are at API list prices."
)
_SESSION = "replay"
_MAX_UNREAD_SHARE = 0.2
_NOT_PROSE = re.compile("thinking|reasoning|^extra$")  # agents keep their own notes under `extra`
_SETTINGS_LEFT_OUT = {("store",), ("enabled",), ("manual",)}


@dataclass(frozen=True)
class Replay:
    """One session under one preset."""

    preset: str
    index: PassageIndex
    outcome: Outcome
    misses: dict[int, list[Miss]]
    """By the request's index in the timeline."""
    replies: dict[str, str]
    """By record key: what the model answered."""
    fillers: dict[str, int]
    """By record key: the tokens of filler in the system prompt."""
    quality: FitQuality | None
    assumptions: list[str]
    notices: list[str]
    """What the engine had to tell the user."""

    @property
    def timeline(self) -> Timeline:
        return self.index.timeline


def replay(
    transcript: Transcript, settings: Json, model: str | None, progress: Callable[[float], None]
) -> Replay:
    """Replay a transcript. Raises `DostError` if no honest figure can be given for it.

    `model` takes the place of the recorded models. `progress` is called with the share of the requests done.
    """
    _check_readable(transcript)
    engine_notices: list[str] = []
    fit = TranscriptFit(transcript)
    originals: dict[str, RecordedRequest] = {}
    now = transcript.requests[0].time
    with tempfile.TemporaryDirectory(prefix="dost-replay-") as home:
        dost = Dost(settings, clock=lambda: now, home=home, notify=engine_notices.append)
        journal = dost.journal(_SESSION)
        assert isinstance(journal.store, SqliteStore), "a replay's settings name no other store"
        pricing = ReplayPricing(
            transcript,
            fit,
            lambda name: _profile(dost, model or name or USUAL_MODEL),
            other_model=bool(model),
        )
        with closing(journal.store):
            for call_id in transcript.failed_calls:
                dost.after_tool_result(call_id, failed=True, session=_SESSION)
            pairs = zip(transcript.requests, fit.requests(), strict=True)
            for number, (original, request) in enumerate(pairs, 1):
                now = request.time
                name = model or request.body.get("model") or USUAL_MODEL
                request.body["model"] = name
                if number == 1:
                    _load_encoders(dost, request)
                prepared = dost.prepare(
                    request.body,
                    request.api,
                    _SESSION,
                    window=None if model or _model_settings(dost, name).window else transcript.window,
                    reserved=request.reserved,
                    offer_tools=transcript.runs_tools,
                )
                record = prepared.record
                if record and record.key not in originals:
                    originals[record.key] = original
                    if usage := pricing.add(original, record):  # the engine learns from it, as it does live
                        dost.report_usage(_usage_json(usage), _SESSION)
                elif original.usage:  # a retry, or a request that DOST lets through
                    pricing.add_unchanged(name, original.usage, original.written_long)
                progress(number / len(transcript.requests))
            if transcript.has_usage:
                for name, usage in transcript.side_usage:
                    pricing.add_unchanged(name, usage)
            timeline = Timeline(journal, pricing.costs)

    # Advice about files in the store's folder is of no use, since the folder is gone.
    told = [". ".join(part for part in notice.split(". ") if home not in part) for notice in engine_notices]
    if not timeline.requests:
        raise DostError(" ".join(["DOST could not read the history of any of its requests.", *told]))
    quality = pricing.quality()
    if quality and quality.size_error > MAX_SIZE_ERROR:
        raise DostError(
            f"its messages do not fit its recorded usage: their sizes are off by {quality.size_error:.0%} on"
            " average. The host sent other text than the file holds, so no saving can be estimated."
            " If DOST was attached to that session, `dost stats` has its figures"
        )

    if pricing.undersized_requests:
        told.append(
            f"For {plural(pricing.undersized_requests, 'request')}, the recorded usage is less than half of"
            " the history. Something had already pruned it, such as DOST or the host, so the figures without"
            " DOST are too low there."
        )

    index = PassageIndex(timeline)
    misses = find_misses(index)
    outcome = Outcome(
        totals=timeline.totals + pricing.unchanged,
        steps_with_calls=len(misses),
        steps_out_of_view=sum(map(bool, misses.values())),
        replayed_sessions=1,
        sessions_with_usage=int(quality is not None),
    )
    return Replay(
        preset=settings["preset"],
        index=index,
        outcome=outcome,
        misses=misses,
        replies={key: request.reply for key, request in originals.items()},
        fillers={key: fit.of(request).filler for key, request in originals.items()},
        quality=quality,
        assumptions=[_describe_fit(fit, quality), *_describe_gaps(transcript, model, timeline, pricing)],
        notices=told,
    )


def _check_readable(transcript: Transcript) -> None:
    """Refuse a transcript if much of its text is in a shape that DOST does not know."""
    longest = max(transcript.requests, key=lambda r: len(r.body.get(FORMATS[r.api].history_field, ())))
    body = Body.read(FORMATS[longest.api], longest.body)
    if body is None:
        return
    total = 0
    unread = 0
    for step in parse_steps(body, (), len)[0]:
        length = _prose_length(step.messages)
        total += length
        # A log can hold the same text in several fields, so only a very low share shows that it was not read.
        if sum(len(part.text) for part in step.parts if part.kind != "opaque") < length / 10:
            unread += length
    if unread > _MAX_UNREAD_SHARE * total:
        raise DostError(
            f"{unread / total:.0%} of its text is in a message format that DOST does not know,"
            " so no saving can be estimated."
            " If DOST was attached to that session, `dost stats` has its figures"
        )


def _prose_length(value: object) -> int:
    """Count the characters of text in some JSON, apart from the model's thinking."""
    if isinstance(value, str):
        return len(value) if " " in value else 0  # otherwise it is an id, an image or encrypted
    if isinstance(value, list):
        return sum(map(_prose_length, value))
    if not isinstance(value, dict) or value.get("thought") or _NOT_PROSE.search(str(value.get("type"))):
        return 0
    return sum(_prose_length(item) for key, item in value.items() if not _NOT_PROSE.search(key))


def _model_settings(dost: Dost, model: str) -> ModelSettings:
    return (dost.settings(model) or Settings()).model


def _profile(dost: Dost, model: str) -> Profile:
    return profile(model, _model_settings(dost, model))


def _usage_json(usage: Usage) -> Json:
    details = {"cached_tokens": usage.cached, "cache_write_tokens": usage.written}
    return {"prompt_tokens": usage.input, "completion_tokens": usage.output, "prompt_tokens_details": details}


def _load_encoders(dost: Dost, request: RecordedRequest) -> None:
    """Wait for the embedding models if tools get hidden, so that a replay always gives the same result."""
    if not request.body.get("tools"):
        return
    record = dost.prepare(request.body, request.api, "probe").record
    if record and any(isinstance(edit, OfferTools) for edit in record.added):
        dost.warm_up()
    dost.journal(_SESSION).store.forget("probe")


def _describe_fit(fit: TranscriptFit, quality: FitQuality | None) -> str:
    if quality is None:
        note = "No usage is recorded, so the figures without DOST are estimates too."
        if fit.main.overhead:
            note += f" The host's prompt and tools are assumed to add {format_tokens(fit.main.overhead)}."
        return note
    return (
        "The figures without DOST are the recorded usage. To estimate those with DOST, the replay assumes"
        f" {format_tokens(quality.unseen_tokens)} of prompt and tools that the transcript lacks,"
        f" {quality.scale:.2f} of the provider's tokens for each that DOST counts, and a cache that lasts"
        f" {format_duration(quality.cache_lifetime)}. That gives the recorded sizes to within"
        f" {quality.size_error:.1%} on average, and the recorded cache hits and misses on"
        f" {quality.cache_agreement:.0%} of requests."
    )


def _describe_gaps(
    transcript: Transcript, model: str | None, timeline: Timeline, pricing: ReplayPricing
) -> list[str]:
    notes = []
    if not model and not all(request.body.get("model") for request in transcript.requests):
        notes.append(
            f"No model is recorded, so the prices are those of {USUAL_MODEL}. --model names another."
        )
    if pricing.requests_without_usage:
        notes.append(
            f"No cost is counted for {plural(pricing.requests_without_usage, 'request')} with no usage on"
            " record, as happens when a reply is interrupted."
        )
    if not_replayed := len(transcript.requests) + transcript.side_requests - len(timeline.requests):
        notes.append(
            f"The replay leaves {plural(not_replayed, 'request')} as recorded: titles, the host's own"
            " compactions and exact retries. They cost the same with and without DOST."
        )
    return notes


def replay_settings(presets: list[str], notify: Callable[[str], None]) -> list[Json]:
    """Return the settings for each preset, or for the user's own if none is named.

    They are the user's settings, less those that would reach outside the replay or make it do nothing.
    """
    for preset in presets:
        if preset not in PRESETS:
            raise DostError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    if disabled_by_environment():
        raise DostError("DOST_DISABLED is set, so a replay would change nothing. Unset it first.")
    layers = load_settings(Plugins(notify).sections)
    for notice in layers.notices():
        notify(notice)
    left_out = _SETTINGS_LEFT_OUT | ({("preset",)} if presets else set())

    def as_mapping(layer: Layer) -> Json:
        mapping: Json = {}
        for key, entry in layer.items():
            calls_a_model = key[0] == "judgment" and key[-1] == "model"
            if entry.document not in layers.documents or key in left_out or calls_a_model:
                continue
            section = mapping
            for name in key[:-1]:
                section = section.setdefault(str(name), {})
            section[str(key[-1])] = entry.value
        return mapping

    by_model: dict[str, Layer] = {}
    for glob, layer in layers.sections:
        by_model.setdefault(glob, {}).update(layer)
    common = as_mapping(layers.entries(""))
    common["models"] = {glob: as_mapping(layer) for glob, layer in by_model.items()}
    # No model calls `recall` in a replay, so its encoder need not be loaded.
    common.setdefault("judgment", {}).setdefault("recall", {})["encoder"] = None
    return [{**common, "preset": preset} for preset in presets or [layers.settings("").preset]]
