"""Learns from a provider's reported usage, and from its refusals, how it counts tokens and how it caches.

The rest of the engine sees only the outcome: `Calibration.prices` and `Calibration.limit`, both of which are
in DOST's own count of tokens.
"""

from dataclasses import dataclass, replace
from math import inf, sqrt
from statistics import fmean

from dost_plugin.core.calibration import fit_scale, is_plausible
from dost_plugin.core.conversation import Head
from dost_plugin.core.request import Prices
from dost_plugin.providers.models import Profile
from dost_plugin.providers.usage import Usage
from dost_plugin.settings.schema import ModelSettings
from dost_plugin.store.record import Record

SHARE_AFTER_REFUSAL = 0.75
"""How large the next try may be, as a share of a view that was refused as too long."""

_UNMEASURED_SCALE = 1.15
"""Other makers' tokenisers give more tokens than the one that DOST counts with."""
_SAFETY_MARGIN = 1.05
_MIN_SCALE = 0.9
_MAX_SCALE = 2.0
_CACHEABLE_TOKENS = 5_000
"""Every provider that has a cache uses it for a request of this size."""
_MISSES_TO_CONCLUDE = 5
"""Of the last ten requests. Any cache misses now and then."""
_SHORT_PAUSE = 60.0
"""Seconds. A miss after a shorter pause was not caused by the pause."""
_USUAL_LIFETIME = Profile().cache_lifetime
"""No provider documents a shorter one."""
_LONGEST_LIFETIME = 24 * 3600
"""A hit after a longer pause means that the clock jumped."""


@dataclass(frozen=True)
class Calibration:
    """What one session has learned about one model. It is stored under these field names."""

    ratios: tuple[float, ...] = ()
    """The reported sizes of the latest requests, divided by DOST's own counts."""
    hits: bool = False
    """Whether the provider has ever reported a cache hit. If so, its zeros are real figures."""
    writes: bool = False
    """The same for a write to the cache."""
    missed: tuple[bool, ...] = ()
    """For the latest requests whose history should have been cached, whether it was not."""
    lifetime: float = 0
    """The longest pause, in seconds, after which the cache still hit."""
    lapses: tuple[float, ...] = ()
    """The pauses after which it missed unexpectedly, unless it has since hit after a pause as long."""
    ceiling: int | None = None
    """The most tokens to send, once the provider has refused a request as too long."""
    ceiling_window: int = 0
    """The window that was assumed then. With another window, the ceiling no longer holds."""
    ceiling_reply: int = 0
    """The reply that was asked for then. Many providers count it, so a shorter one leaves more room."""

    def after_refusal(self, record: Record, head: Head, window: int, prompt_tokens: int) -> "Calibration":
        """`window` is the one in force from now on, and `prompt_tokens` the provider's count, or 0."""
        figures = record.figures
        ratio = prompt_tokens / (figures.tokens + figures.reserved)
        return replace(
            self,
            ratios=(*self.ratios[-4:], round(ratio, 3)) if is_plausible(ratio) else self.ratios,
            ceiling=int(SHARE_AFTER_REFUSAL * figures.tokens),
            ceiling_window=window,
            ceiling_reply=head.reply_tokens,
        )

    def after_usage(self, record: Record, usage: Usage) -> "Calibration":
        figures = record.figures
        pause = figures.pause
        ratio = usage.input / (figures.tokens + figures.reserved)
        if not is_plausible(ratio):
            return self
        updated = replace(
            self,
            ratios=(*self.ratios[-4:], round(ratio, 3)),
            hits=self.hits or bool(usage.cached),
            writes=self.writes or bool(usage.written),
        )
        if usage.cached is None:
            return updated

        # Other sessions keep the system prompt cached, so only the history says anything about this one.
        head = figures.system_tokens + figures.tool_tokens
        expected = figures.cached - head
        found = usage.cached / ratio - head
        survived = found > _CACHEABLE_TOKENS + head / 5 and pause <= _LONGEST_LIFETIME
        if survived:
            updated = replace(updated, lifetime=max(self.lifetime, pause))
        # A rewrite hides whether the history would have hit. If the rest did, the next pause is a new test.
        if survived or (record.rewrite and usage.cached):
            updated = replace(updated, lapses=tuple(lapse for lapse in self.lapses if lapse > pause))
        # What a rewrite leaves unchanged may end at no cache marker, so a miss then proves nothing.
        if expected < _CACHEABLE_TOKENS or record.rewrite:
            return updated
        missed = found < expected / 2
        if missed and pause > _SHORT_PAUSE:
            return replace(updated, lapses=(*updated.lapses[-2:], pause))
        return replace(updated, missed=(*self.missed[-9:], missed))

    def prices(self, profile: Profile, overrides: ModelSettings, head: Head) -> Prices:
        """Returns the listed prices, corrected by what has been learned. The user's settings win."""
        read = profile.cache_read
        write = profile.cache_write
        if head.cache_lifetime >= profile.long_lifetime and write > 1 and overrides.cache_write is None:
            write = profile.cache_write_long
        lifetime = max(head.cache_lifetime or profile.cache_lifetime, self.lifetime)
        if not self._zeros_may_mean_unknown(profile, head):
            lifetime = min(lifetime, self._likely_lifetime())
            if overrides.cache_read is None:
                read, write = self._observed_prices(read, write, overrides)
        return Prices(
            read=read,
            write=write,
            lifetime=overrides.cache_lifetime or lifetime,
            input=profile.input_price,
            output=profile.output_price,
            step=profile.price_step and int(profile.price_step / (self._scale or 1)),
            step_factor=profile.price_step_factor,
            listed_step=profile.price_step,
        )

    def limit(self, window: int, head: Head, reserved: int) -> int:
        """Returns the most tokens that a view may have."""
        asked = head.reply_tokens
        # Hosts ask any model for long replies. A request for more than the window gets the usual share.
        reply = min(asked, window // 2) if 0 < asked < window else min(window // 4, 16_000)
        scale = self._scale * _SAFETY_MARGIN if self._scale else _UNMEASURED_SCALE
        limit = int((window - reply) / scale) - reserved
        if not self.ceiling or window != self.ceiling_window:
            return limit
        freed_by_shorter_reply = max(self.ceiling_reply - (asked or reply), 0)
        return min(limit, self.ceiling + int(freed_by_shorter_reply / scale))

    @property
    def _scale(self) -> float | None:
        """The provider's tokens for each of DOST's, once usage has been reported."""
        if not self.ratios:
            return None
        return min(max(fit_scale(self.ratios).scale, _MIN_SCALE), _MAX_SCALE)

    def _zeros_may_mean_unknown(self, profile: Profile, head: Head) -> bool:
        """Hosts and gateways write 0 where a provider gave no figure. That does not disprove a cache."""
        should_cache = profile.known_to_cache and not head.lacks_markers
        missed_too_soon = any(self.missed) or any(lapse <= _USUAL_LIFETIME for lapse in self.lapses)
        return should_cache and missed_too_soon and not (self.hits or self.writes)

    def _likely_lifetime(self) -> float:
        """Returns a time between a pause that the cache survives and the shortest after which it missed."""
        lapses = [lapse for lapse in self.lapses if lapse > _USUAL_LIFETIME or len(self.lapses) > 1]
        if not lapses:
            return inf
        missed_after = min(lapses)
        hit_after = max(
            pause for pause in (_SHORT_PAUSE, _USUAL_LIFETIME, self.lifetime) if pause < missed_after
        )
        return round(sqrt(hit_after * missed_after))

    def _observed_prices(self, read: float, write: float, overrides: ModelSettings) -> tuple[float, float]:
        """Where the cache often misses, a token that should be cached costs what it has cost on average."""
        if self.hits and read >= 1:
            read = Profile().cache_read
        if sum(self.missed) < _MISSES_TO_CONCLUDE:
            return read, write
        if not (self.writes or overrides.cache_write):
            write = 1.0
        return round(read + fmean(self.missed) * (write - read), 4), write
