"""Prometheus metrics of the turns that pass a gateway.

No label holds text that a client chose. A host is one that DOST knows, a model has its name from the
price table, and anything else is labelled `other`.
"""

from collections.abc import Mapping
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from dost_plugin.providers.models import listed_name
from dost_plugin.providers.usage import read_usage
from dost_plugin.store.record import Record

_LABELS = ("host", "model", "mode")
_REQUESTS = Counter("dost_requests", "Turns sent to a model.", _LABELS)
_HISTORY = Counter("dost_history_tokens", "Input tokens as the hosts sent them, by DOST's count.", _LABELS)
_VIEW = Counter("dost_view_tokens", "Input tokens as the models got them, by DOST's count.", _LABELS)
_REWRITES = Counter(
    "dost_rewrites", "Turns that changed content already sent, and so missed the cache.", _LABELS
)
_REFUSALS = Counter("dost_refusals", "Turns that the provider refused as too long.", _LABELS)
_REPORTED = Counter("dost_reported_tokens", "Tokens by the provider's count.", (*_LABELS, "kind"))
_SECONDS = Histogram(
    "dost_view_seconds", "Time to make a view.", buckets=(0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
)
_QUOTA = Gauge(
    "dost_quota_used_ratio",
    "Share of a subscription's quota that is used.",
    ("host", "window"),
    multiprocess_mode="mostrecent",
)


class TurnMetrics:
    """Counts one turn when it is created. `record` is None if DOST was switched off or failed."""

    def __init__(self, host: str, model: str, record: Record | None, seconds: float) -> None:
        self._host = host or "other"
        self._labels = (self._host, listed_name(model) or "other", _mode(record))
        _REQUESTS.labels(*self._labels).inc()
        _SECONDS.observe(seconds)
        if record:
            _HISTORY.labels(*self._labels).inc(record.figures.raw_tokens)
            _VIEW.labels(*self._labels).inc(record.figures.tokens)
            _REWRITES.labels(*self._labels).inc(1 if record.rewrite else 0)

    def count_refusal(self) -> None:
        _REFUSALS.labels(*self._labels).inc()

    def count_usage(self, reported: Mapping[str, Any], quota: Mapping[str, Any] | None) -> None:
        if usage := read_usage(reported):
            cached = usage.cached or 0
            tokens_by_kind = {
                "fresh": usage.input - cached - usage.written,
                "cache_read": cached,
                "cache_write": usage.written,
                "output": usage.output,
            }
            for kind, tokens in tokens_by_kind.items():
                _REPORTED.labels(*self._labels, kind).inc(max(0, tokens))
        for period, state in (quota or {}).items():
            _QUOTA.labels(self._host, period).set(state["used"])


def _mode(record: Record | None) -> str:
    if record and record.held_out:
        return "held_out"
    if record and record.own_tools is not None:  # A session that is switched off records no tools.
        return "on"
    return "off"
