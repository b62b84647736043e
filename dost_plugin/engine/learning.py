"""What reported usage and refusals teach about a model's tokens and its cache.

The engine sees only the outcome: `prices` and `limit`, both in DOST's own count.
"""

from dataclasses import dataclass, replace
from math import sqrt
from statistics import fmean, median

from dost_plugin.core.conversation import Head
from dost_plugin.core.prices import Prices
from dost_plugin.providers.models import Profile
from dost_plugin.providers.usage import Usage
from dost_plugin.settings.schema import ModelSettings
from dost_plugin.store.record import Record

AFTER_REFUSAL = 0.75
"""The share of a refused view that the next try may have."""

_UNMEASURED_SCALE = 1.15  # other makers' tokenisers are less thrifty than the one that DOST counts with
_MARGIN = 1.05
_SCALES = (0.9, 2.0)
_PLAUSIBLE = (0.6, 2.2)  # beyond this a count is empty, or summed over a server tool's passes
_CACHEABLE = 5_000  # no provider's minimum is higher
_MISSES_TO_CONCLUDE = 5  # of the last ten; any cache misses now and then
_BRIEF = 60.0  # a miss after less is not the pause's fault
_USUAL_LIFETIME = Profile().cache_lifetime  # no provider documents a shorter one
_LONGEST_LIFETIME = 24 * 3600  # a hit after a longer pause says that the clock jumped


@dataclass(frozen=True)
class Learned:
    """Of one model, in one session."""

    ratios: tuple[float, ...] = ()
    """The latest reported sizes, over DOST's own counts."""
    hits: bool = False
    writes: bool = False
    """With `hits`: the provider has reported one, so its zeros are figures and not blanks."""
    missed: tuple[bool, ...] = ()
    """For the latest requests whose history should have been cached, whether it was not."""
    lifetime: float = 0
    """The longest pause after which the cache still hit."""
    lapses: tuple[float, ...] = ()
    """The pauses after which it did not, though it should have, and none as long has hit since."""
    ceiling: int | None = None
    """The most tokens to send, after the provider refused more."""
    ceiling_window: int = 0
    """The window that was assumed then. With another, the ceiling no longer holds."""
    ceiling_reply: int = 0
    """The reply that was asked for then. Many providers count it, so a shorter one leaves more room."""

    # Learning

    def refused(self, record: Record, head: Head) -> "Learned":
        """After the provider found this request too long."""
        figures = record.figures
        ceiling = int(AFTER_REFUSAL * figures.tokens)
        return replace(self, ceiling=ceiling, ceiling_window=figures.window, ceiling_reply=head.reply_tokens)

    def taught(self, record: Record, usage: Usage) -> "Learned":
        figures, pause = record.figures, record.figures.pause
        ratio = usage.input / (figures.tokens + figures.reserved)
        if not _PLAUSIBLE[0] <= ratio <= _PLAUSIBLE[1]:
            return self
        learned = replace(
            self,
            ratios=(*self.ratios[-4:], round(ratio, 3)),
            hits=self.hits or bool(usage.cached),
            writes=self.writes or bool(usage.written),
        )
        if usage.cached is None:
            return learned
        # A system prompt stays warm through other sessions, so only the history tells of this one's cache.
        head = figures.system_tokens + figures.tool_tokens
        expected, found = figures.cached - head, usage.cached / ratio - head
        survived = found > _CACHEABLE + head / 5 and pause <= _LONGEST_LIFETIME
        if survived:
            learned = replace(learned, lifetime=max(self.lifetime, pause))
        # A rewrite hides whether the history would have hit. If the rest did, the next pause is a new test.
        if survived or (record.rewrite and usage.cached):
            learned = replace(learned, lapses=tuple(lapse for lapse in self.lapses if lapse > pause))
        if expected < _CACHEABLE or record.rewrite:  # what a rewrite leaves may end at no breakpoint
            return learned
        missed = found < expected / 2
        if missed and pause > _BRIEF:
            return replace(learned, lapses=(*learned.lapses[-2:], pause))
        return replace(learned, missed=(*self.missed[-9:], missed))

    # What follows from it

    def prices(self, profile: Profile, overrides: ModelSettings, head: Head) -> Prices:
        read, write = profile.cache_read, profile.cache_write
        if head.cache_lifetime >= profile.long_lifetime and write > 1 and overrides.cache_write is None:
            write = profile.cache_write_long
        lifetime = max(head.cache_lifetime or profile.cache_lifetime, self.lifetime)
        if not self._may_be_blanks(profile, head):
            lifetime = min(lifetime, self._lapse())
            if overrides.cache_read is None:
                read, write = self._as_billed(read, write, overrides)
        step = profile.price_step and int(profile.price_step / (self._scale or 1))
        money = profile.input_price, profile.output_price
        lifetime = overrides.cache_lifetime or lifetime
        return Prices(read, write, lifetime, *money, step, profile.price_step_factor, profile.price_step)

    def limit(self, window: int, head: Head, reserved: int) -> int:
        """The most tokens that a view may have."""
        asked = head.reply_tokens
        # Hosts ask for long replies of any model. A wish that cannot be met gets the usual share.
        reply = min(asked, window // 2) if 0 < asked < window else min(window // 4, 16_000)
        scale = self._scale * _MARGIN if self._scale else _UNMEASURED_SCALE
        limit = int((window - reply) / scale) - reserved
        if not self.ceiling or window != self.ceiling_window:
            return limit
        return min(limit, self.ceiling + int(max(self.ceiling_reply - (asked or reply), 0) / scale))

    @property
    def _scale(self) -> float | None:
        """The provider's tokens for one of DOST's."""
        return min(max(median(self.ratios), _SCALES[0]), _SCALES[1]) if self.ratios else None

    def _may_be_blanks(self, profile: Profile, head: Head) -> bool:
        """Hosts and gateways write 0 where a provider gave no figure. That disproves no listed cache."""
        listed = profile.known_to_cache and not head.lacks_markers
        too_soon = any(self.missed) or any(lapse <= _USUAL_LIFETIME for lapse in self.lapses)
        return listed and too_soon and not (self.hits or self.writes)

    def _lapse(self) -> float:
        """Where the cache probably ends: between a pause that it survives and the shortest lapse."""
        lapses = [lapse for lapse in self.lapses if lapse > _USUAL_LIFETIME or len(self.lapses) > 1]
        if not lapses:
            return float("inf")
        cold = min(lapses)
        warm = max(pause for pause in (_BRIEF, _USUAL_LIFETIME, self.lifetime) if pause < cold)
        return round(sqrt(warm * cold))

    def _as_billed(self, read: float, write: float, overrides: ModelSettings) -> tuple[float, float]:
        """Where hits often fail to come, a cached token costs what it has cost on average."""
        if self.hits and read >= 1:
            read = Profile().cache_read
        if sum(self.missed) < _MISSES_TO_CONCLUDE:
            return read, write
        write = write if self.writes or overrides.cache_write else 1.0
        return round(read + fmean(self.missed) * (write - read), 4), write
