"""Prometheus metrics. No label holds a tenant, an id or a tool, so their number is bounded and they are no secret."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import TurnlogError
from turnlog.domain.times import SECOND
from turnlog.domain.tool_calls import OPEN, Settled
from turnlog.services.engine import Engine
from turnlog.storage.queries.agenda import AgendaQueries
from turnlog.storage.queries.sweeps import SweepQueries, UnsettledQueries
from turnlog.storage.queries.webhooks import WebhookQueries

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_RECENT = 3600 * SECOND


class Metrics:
    """Counts what this process does, and reads the rest from the database at each scrape."""

    def __init__(self, engine: Engine) -> None:
        self._registry = CollectorRegistry()
        own: CollectorRegistry | None = self._registry
        if os.environ.get("PROMETHEUS_MULTIPROC_DIR"):  # each worker counts into a file there, and any sums them
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
            own = None
        self._registry.register(_Stored(engine))

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"turnlog_{name}", text, labels, registry=own)

        self._requests = counter("requests", "HTTP requests.", "operation", "status")
        self._appends = counter("appends", "Commits that stored a message or an output.")
        self._aborts = counter("aborts", "Calls that this server aborted.", "reason", "scope")
        self._late = counter("late_outputs", "Outputs that came after their call's abort.")
        self._settled = counter("settlements", "Calls in doubt that this server settled.", "settled")
        self._latency = Histogram(
            "turnlog_request_seconds", "The time until an answer begins.", ["operation"], registry=own, buckets=_BUCKETS
        )
        # Looking labels up costs more than counting, so each series is kept.
        self._series: dict[tuple[str, int], tuple[Counter, Histogram]] = {}
        for reason in get_args(ev.Reason):
            for scope in get_args(ev.Scope):
                self._aborts.labels(reason, scope)  # increase() misses the first step of a series that was not at 0
        for settled in get_args(Settled):
            self._settled.labels(settled)
        engine.observers.append(self._count_commit)
        engine.writer.on_conflict = counter("conflicts", "Commits that lost a race, and were decided again.").inc

    def count_request(self, operation: str, status: int, seconds: float) -> None:
        if (series := self._series.get((operation, status))) is None:
            series = self._requests.labels(operation, str(status)), self._latency.labels(operation)
            self._series[operation, status] = series
        series[0].inc()
        series[1].observe(seconds)

    def render(self) -> bytes:
        # The _created series would double the output, and several workers have none.
        return b"".join(line for line in generate_latest(self._registry).splitlines(True) if b"_created" not in line)

    def _count_commit(self, conversation: ConversationAggregate) -> None:
        appended = False
        for event in conversation.events:
            if type(event) is ev.ToolCallAborted:
                self._aborts.labels(event.reason, event.scope).inc()
            elif type(event) is ev.CallSettled:
                self._settled.labels("ran" if event.ran else "not_run").inc()
            elif isinstance(event, ev.WithMessage):
                appended = True
                if type(event) is ev.LateOutputRecorded:
                    self._late.inc()
        if appended:
            self._appends.inc()


class _Stored(Collector):
    """What is the same from every worker and replica."""

    def __init__(self, engine: Engine) -> None:
        self._database, self._stale_after = engine.database, engine.rules.stale_after

    def collect(self) -> Iterator[Metric]:
        try:
            found = [*self._calls(), *self._answers(), *self._sweeps(), *self._webhooks()]
        except TurnlogError:
            found = []  # the counters must still be served in an outage
        yield GaugeMetricFamily("turnlog_database_up", "Whether the database answered this scrape.", bool(found))
        yield from found

    def _calls(self) -> Iterator[Metric]:
        found = SweepQueries(self._database).unclosed_by_state()
        counts = GaugeMetricFamily("turnlog_open_calls", "Calls that block a transcript.", labels=["state"])
        ages = GaugeMetricFamily("turnlog_oldest_open_call_seconds", "Since its issue or claim.", labels=["state"])
        for state in sorted(OPEN):
            count, age = found.get(state, (0, 0))
            counts.add_metric([state], count)
            ages.add_metric([state], _seconds(age))
        yield from (counts, ages)
        count, age = found.get("detached", (0, 0))
        yield GaugeMetricFamily("turnlog_background_calls", "Detached calls that have no output yet.", count)
        yield GaugeMetricFamily("turnlog_oldest_background_call_seconds", "Since its issue or claim.", _seconds(age))
        count, age = UnsettledQueries(self._database).gauge()
        yield GaugeMetricFamily("turnlog_unsettled_calls", "Aborted calls whose tool may have run.", count)
        yield GaugeMetricFamily("turnlog_oldest_unsettled_call_seconds", "Since its abort.", _seconds(age))

    def _answers(self) -> Iterator[Metric]:
        since = self._database.estimate_now() - _RECENT
        due, age, given_up, give_ups = AgendaQueries(self._database).gauges(self._stale_after, since)
        yield GaugeMetricFamily("turnlog_needed_answers", "Conversations that wait for a worker.", due)
        yield GaugeMetricFamily("turnlog_oldest_needed_answer_seconds", "Since one could take it up.", _seconds(age))
        yield GaugeMetricFamily("turnlog_given_up_conversations", "With no response or stop since.", given_up)
        # The next response clears a conversation, perhaps between two scrapes.
        yield GaugeMetricFamily("turnlog_recent_give_ups", "Answers that were given up in the last hour.", give_ups)

    def _sweeps(self) -> Iterator[Metric]:
        at, failed, aborted = SweepQueries(self._database).last() or (0, 0, 0)
        yield GaugeMetricFamily("turnlog_last_sweep_timestamp_seconds", "When any reaper last finished.", at / SECOND)
        yield GaugeMetricFamily("turnlog_last_sweep_failures", "Conversations that it could not repair.", failed)
        yield CounterMetricFamily("turnlog_sweep_aborts", "Calls that any reaper has aborted.", aborted)

    def _webhooks(self) -> Iterator[Metric]:
        queries = WebhookQueries(self._database)
        disabled = sum(webhook.standing.disabled for webhook in queries.all())
        yield GaugeMetricFamily("turnlog_disabled_webhooks", "Webhooks whose receiver answered 410.", disabled)
        backlogs = queries.backlogs().values()
        count, age = sum(found.deliveries for found in backlogs), max((found.age for found in backlogs), default=0)
        yield GaugeMetricFamily("turnlog_waiting_deliveries", "Events that have yet to reach a webhook.", count)
        yield GaugeMetricFamily("turnlog_oldest_waiting_delivery_seconds", "Since it was queued.", _seconds(age))


def _seconds(age: int) -> float:
    return max(0, age) / SECOND
