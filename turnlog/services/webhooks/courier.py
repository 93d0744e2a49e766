"""Delivering to webhooks. All progress is in the database, so any number of processes may do it, and may die.

A round first queues what is new in the log, and then sends what is due. Conversations go side by side, and the
events of each go one after the other. So an event that a receiver refuses holds up only its own conversation.
"""

from __future__ import annotations

import asyncio
import logging
import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

from turnlog.domain.errors import CorruptLog
from turnlog.domain.times import SECOND
from turnlog.services.repair.worker_pools import WIDTH, WorkerPools
from turnlog.services.webhooks.payloads import payload_of
from turnlog.storage.database import Database, keys_of, stream_id
from turnlog.storage.event_log import PAGE_EVENTS, EventLog
from turnlog.storage.notifications import STRIDE, Notifications, Positioned
from turnlog.storage.queries.webhooks import Delivery, WebhookQueries, WebhookRow

logger = logging.getLogger("turnlog.webhooks")

ANSWER_SECONDS = 10.0
MOST_QUEUED = 10_000  # for one webhook; the rest waits in the log
_FIRST_PAUSE, _LONGEST_PAUSE = 2 * SECOND, 600 * SECOND
_IN_A_ROW = 50  # of one conversation's events, before the others get their turn
_jitter = random.Random()


class Courier:
    def __init__(self, database: Database, pools: WorkerPools, should_stop: Callable[[], bool]) -> None:
        self._queries = WebhookQueries(database)
        self._notifications = Notifications(database)
        self._log = EventLog(database)
        self._pools = pools
        self._should_stop = should_stop

    def start(self, tenant: str | None) -> None:
        """Begin a round for each webhook whose last one has ended."""
        for webhook in self._queries.all():
            if tenant in (None, webhook.tenant):
                self._pools.submit(("webhook", webhook.id), None, partial(self._round, webhook))

    def _round(self, webhook: WebhookRow) -> None:
        """Go on until nothing is due, or the receiver has taken none of a batch."""
        with ThreadPoolExecutor(WIDTH, thread_name_prefix="turnlog-webhook") as pool:
            while not self._should_stop():
                webhook = self._queue_news(webhook)
                if not any(list(pool.map(partial(self._send_on, webhook), self._queries.claim_due(webhook.id, WIDTH)))):
                    return

    def _queue_news(self, webhook: WebhookRow) -> WebhookRow:
        while not self._should_stop() and self._queries.count(webhook.id) < MOST_QUEUED:
            page = self._notifications.read(
                webhook.position, PAGE_EVENTS, tenant=webhook.tenant, types=webhook.types, attachments=False
            )
            # Looking through a short stretch again costs less than a write that says it held nothing.
            if not page.events and page.position - webhook.position < STRIDE // 10:
                break
            if not self._queries.enqueue(webhook, page.position, list(self._news(webhook, page.events))):
                break
            webhook = webhook._replace(position=page.position)
        return webhook

    def _news(self, webhook: WebhookRow, events: list[Positioned]) -> Iterator[Delivery]:
        """Leave out what a fork has copied: it was news in its source."""

        @cache
        def copied_below(stream: str, commit_id: int) -> int:
            is_first = self._log.commit_id(stream, 1) == commit_id
            return self._queries.fork_version(stream, commit_id) if is_first else 0

        for position, commit_id, row in events:
            stream, version = str(row.originator_id), row.originator_version
            if not 0 < version < copied_below(stream, commit_id):
                yield Delivery(webhook.id, keys_of(stream)["conversation"], position, version, commit_id)

    def _send_on(self, webhook: WebhookRow, first: Delivery) -> bool:
        """Send a conversation's deliveries until one fails. Returns whether any arrived."""
        delivery: Delivery | None = first
        sent = 0
        while delivery is not None:
            if (error := self._send(webhook, delivery)) is not None:
                self._postpone(delivery, error)
                break
            sent += 1
            delivery = self._queries.finish(delivery, claims_next=sent < _IN_A_ROW and not self._should_stop())
        return sent > 0

    def _send(self, webhook: WebhookRow, delivery: Delivery) -> str | None:
        """Return what went wrong, if anything did."""
        from turnlog.services.endpoints import Endpoint, RequestFailed  # most stores never need an HTTP client

        stream = stream_id(webhook.tenant, delivery.conversation)
        try:
            events = self._log.read(stream, delivery.version - 1, delivery.version, attachments=False)
            payloads = [payload_of(self._log, webhook, delivery, event) for event in events]
            if payloads and self._log.commit_id(stream, delivery.version) == delivery.commit_id:  # else it was erased
                endpoint, id = Endpoint(webhook.url, webhook.secret), f"msg_{webhook.id}_{delivery.position}"
                asyncio.run(endpoint.post(id, payloads[0], seconds=ANSWER_SECONDS))
        except (RequestFailed, CorruptLog) as error:
            return str(error)
        return None

    def _postpone(self, delivery: Delivery, error: str) -> None:
        pause = min(_LONGEST_PAUSE, _FIRST_PAUSE << min(delivery.attempts - 1, 20))
        pause = int(pause * _jitter.uniform(0.75, 1))
        self._queries.postpone(delivery, pause, error)
        logger.warning(
            "Attempt %d to deliver position %d to webhook %s failed, and the next is due in %d s: %s",
            delivery.attempts,
            delivery.position,
            delivery.webhook,
            round(pause / SECOND),
            error,
        )
