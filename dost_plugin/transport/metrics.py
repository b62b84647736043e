"""Prometheus metrics of the turns that pass a gateway.

No label holds a client's text: a host is one that DOST knows, and a model has the price table's name.
"""

from collections.abc import Mapping
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from dost_plugin.providers.models import listed_name
from dost_plugin.providers.usage import read_usage
from dost_plugin.store.record import Record

_BY = ("host", "model", "mode")
_REQUESTS = Counter("dost_requests", "Turns sent to a model.", _BY)
_HISTORY = Counter("dost_history_tokens", "Input tokens as the hosts sent them, by DOST's count.", _BY)
_VIEW = Counter("dost_view_tokens", "Input tokens as the models got them, by DOST's count.", _BY)
_REWRITES = Counter("dost_rewrites", "Turns that changed content already sent, and so missed the cache.", _BY)
_REFUSALS = Counter("dost_refusals", "Turns that the provider refused as too long.", _BY)
_REPORTED = Counter("dost_reported_tokens", "Tokens by the provider's count.", (*_BY, "kind"))
_SECONDS = Histogram(
    "dost_view_seconds", "Time to make a view.", buckets=(0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
)
_QUOTA = Gauge(
    "dost_quota_used_ratio",
    "Share of a subscription's quota that is used.",
    ("host", "window"),
    multiprocess_mode="mostrecent",
)


class CountedTurn:
    """Counts one turn. `record` is None if DOST was off or failed."""

    def __init__(self, host: str, model: str, record: Record | None, seconds: float) -> None:
        mode = (
            "held_out"
            if record and record.held_out
            else "on"
            if record and record.own_tools is not None
            else "off"
        )
        self._labels = (host or "other", listed_name(model) or "other", mode)
        _REQUESTS.labels(*self._labels).inc()
        _SECONDS.observe(seconds)
        if record:
            _HISTORY.labels(*self._labels).inc(record.figures.raw_tokens)
            _VIEW.labels(*self._labels).inc(record.figures.tokens)
            _REWRITES.labels(*self._labels).inc(bool(record.rewrite))

    def refused(self) -> None:
        _REFUSALS.labels(*self._labels).inc()

    def answered(self, reported: Mapping[str, Any], quota: Mapping[str, Any] | None) -> None:
        if usage := read_usage(reported):
            cached = usage.cached or 0
            fresh = usage.input - cached - usage.written
            kinds = {
                "fresh": fresh,
                "cache_read": cached,
                "cache_write": usage.written,
                "output": usage.output,
            }
            for kind, tokens in kinds.items():
                _REPORTED.labels(*self._labels, kind).inc(max(0, tokens))
        for window, state in (quota or {}).items():
            _QUOTA.labels(self._labels[0], window).set(state["used"])
