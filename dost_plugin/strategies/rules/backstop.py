"""The last resort: no view exceeds the window, or the size of body that providers accept.

The backstop tries ever more painful cuts, and stops as soon as the view fits: it folds old steps, clips
results, folds protected steps too, and at last clips everything. Each of its edits lands before the next is
made, so the sizes that it reads are always current.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dost_plugin.core.conversation import Part
from dost_plugin.core.edits import Edit, Replace, Withdraw
from dost_plugin.core.hookspecs import hookimpl
from dost_plugin.core.reasons import RewriteReason
from dost_plugin.core.request import Request
from dost_plugin.core.strategy import Stage, Strategy
from dost_plugin.core.tokens import count_tokens
from dost_plugin.core.view import View
from dost_plugin.reading import clip
from dost_plugin.settings.schema import StrategySettings
from dost_plugin.strategies.arguments import omit_bulky_arguments
from dost_plugin.strategies.rules.fold.writer import Digest

_MOST_MEDIA_BYTES = 24_000_000  # Anthropic refuses a body of 32 MB.
_MOST_MEDIA_PARTS = 90  # It also refuses more than 100 images.
_TARGET_SHARE = 0.75  # Cut to below the limit, so that the next steps fit without another cut.
_RECENT_SHARE = 0.35  # The share of the room that the latest steps keep in a fold.
_SMALLEST_CLIP = 60  # tokens
_MARK_TOKENS = 20  # What it costs to say that something was left out.
_LONGEST_ARGUMENT = 160  # Characters. A path stays.

_NO_ROOM = (
    "The system prompt and the tools alone fill this model's context window, so DOST cannot make "
    "requests fit. Use fewer tools or a larger window, or correct the setting `model.window`."
)
_CUT_WITHOUT_RECALL = (
    "DOST had to cut text to make a request fit, and the model cannot call `recall` here to get it back. "
    "Your transcript still has it. Use a larger window, or attach DOST so that the model has its tools."
)


class Backstop(Strategy):
    class Settings(StrategySettings):
        """Cuts a view that would overflow the window, even at the cost of protected content."""

    name = "backstop"
    stage = Stage.GUARD

    @hookimpl
    def before_request(self, request: Request) -> Iterator[Edit]:
        cuts_for_good = request.purpose == "turn" and not request.recall_hint(request.history[-1])
        for edit in _cuts(request):
            if cuts_for_good and isinstance(edit, Replace):
                request.notify(_CUT_WITHOUT_RECALL)
            yield edit


def _cuts(request: Request) -> Iterator[Edit]:
    yield from _drop_oldest_media(request)
    if request.room <= 0:
        request.notify(_NO_ROOM)
        return
    if _overflows(request):
        yield from _fold(request, spare_protected=True)
    if _overflows(request):
        yield from _clip_results(request)
    if _overflows(request):
        yield from _fold(request, spare_protected=False)
    if _overflows(request):
        yield from _clip_everything(request)


def _overflows(request: Request) -> bool:
    return request.view.tokens > request.outlook.limit


def _drop_oldest_media(request: Request) -> Iterator[Edit]:
    view = request.view
    parts = (part for step in view.steps for part in step.parts)
    media = [part for part in parts if part.kind == "media" and not view.replacement(part.at)]
    size = sum(part.size for part in media)
    if size <= _MOST_MEDIA_BYTES and len(media) <= _MOST_MEDIA_PARTS:
        return
    while size > _TARGET_SHARE * _MOST_MEDIA_BYTES or len(media) > _TARGET_SHARE * _MOST_MEDIA_PARTS:
        if len(media) == 1 and size <= _MOST_MEDIA_BYTES:  # The newest stays if the provider will take it.
            return
        oldest = media.pop(0)
        size -= oldest.size
        yield _name_in_place_of(oldest, "the request is too large")


def _fold(request: Request, *, spare_protected: bool) -> Iterator[Edit]:
    """Fold all but the latest steps. They and the digest share what the steps that must stay leave over."""
    view = request.view
    history = request.history
    steps_that_stay = request.staying if spare_protected else request.required

    first_recent = len(history) - 1
    room = request.room - _step_tokens(view, [0, *steps_that_stay(1, first_recent - 1, ())])
    recent_room = _RECENT_SHARE * room - view.step_tokens(history[first_recent])
    while first_recent > 1 and view.shows(first_recent - 1):
        recent_room -= _step_tokens(view, [first_recent - 1])
        if recent_room <= 0:
            break
        first_recent -= 1
    if first_recent <= 1:
        return

    digest = Digest.until(request, first_recent - 1)
    digest_room = int(_TARGET_SHARE * room) - _step_tokens(view, range(digest.last + 1, len(history)))
    budget = min(digest.budget, max(digest_room, request.room // 5))
    keep = steps_that_stay(1, digest.last, ())
    yield replace(digest, keep=keep, budget=budget).proposal(RewriteReason.WINDOW_FULL)


def _step_tokens(view: View, indexes: Iterable[int]) -> int:
    """Count these steps as they would be sent, without a digest that is attached to one of them."""
    digests = {fold.anchor: fold.tokens for fold in view.folds}
    return sum(view.step_tokens(view.history[index]) - digests.get(index, 0) for index in indexes)


def _clip_results(request: Request) -> Iterator[Edit]:
    calls = (call for step in request.view.steps for call in step.calls)
    results = [call.result for call in calls if call.result and not request.protected(call)]
    yield from _clip_largest(request, results, smallest=request.room // 10)


def _clip_everything(request: Request) -> Iterator[Edit]:
    view = request.view
    for note in view.notes():
        if note.spare:
            yield Withdraw(note, reason=RewriteReason.WINDOW_FULL)
    parts = [part for step in view.steps for part in step.parts if part.kind != "opaque"]
    if request.purpose == "compaction":  # The host's instructions come last, and stay whole if they can.
        instructions = [part for part in request.history[-1].parts if part.kind == "user"][-1:]
        parts = [part for part in parts if part not in instructions or part.tokens > request.room * 2 // 3]
    # Clipping a copy ends the pointers to it, which brings their text back. So one round may not be enough.
    for smallest in (_SMALLEST_CLIP, _SMALLEST_CLIP, 0):
        if _overflows(request):
            yield from _clip_largest(request, parts, smallest=smallest)


def _clip_largest(request: Request, parts: Sequence[Part], *, smallest: int) -> Iterator[Edit]:
    """Clip the largest parts to one size: the highest at which the view fits, but not under `smallest`."""
    view = request.view
    excess = view.tokens - request.outlook.limit + int((1 - _TARGET_SHARE) * request.room / 2)
    size = max(_common_size([view.size(part) for part in parts], excess), smallest)
    for part in parts:
        if view.size(part) > size + _MARK_TOKENS:
            yield from _clip_part(request, part, size)


def _common_size(sizes: Sequence[int], excess: int) -> int:
    """Return the size to which the largest parts must all be cut, to take `excess` tokens off their sum."""
    descending = [*sorted(sizes, reverse=True), 0]
    size = 0
    total = 0
    for number in range(1, len(descending)):
        total += descending[number - 1]
        size = (total - excess) // number
        if size >= descending[number]:
            break
    return size


def _clip_part(request: Request, part: Part, tokens: int) -> Iterator[Edit]:
    view = request.view
    step = request.history[part.at[0]]
    if part.kind == "media":
        yield _name_in_place_of(part, RewriteReason.WINDOW_FULL)
    elif part.kind == "call":
        call = next(call for call in step.calls if call.input == part)
        yield from omit_bulky_arguments(request, call, _LONGEST_ARGUMENT, RewriteReason.WINDOW_FULL)
    else:
        # The original is clipped, not a shorter form whose note could fall into a gap.
        whole = part.text if part.tokens >= view.size(part) else view.text(part)
        length = len(whole) * tokens // count_tokens(whole)
        text = clip(whole, length, request.recall_hint(step))
        if count_tokens(text) > tokens:  # The lines that stayed are denser than the rest.
            text = clip(whole, length * tokens * 9 // (10 * count_tokens(text)), request.recall_hint(step))
        yield Replace(part.at, text, reason=RewriteReason.WINDOW_FULL)


def _name_in_place_of(media: Part, reason: str) -> Replace:
    return Replace(media.at, f"[DOST: left out, since {reason}: {media.text}]", reason=reason)
