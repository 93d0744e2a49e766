"""Delivering to webhooks. All progress is in the database, so any number of processes may do it, and may die.

Conversations go side by side, and the events of each go one after the other. A webhook's requests share one event
loop, so one that hangs holds a socket and no thread. After a moment it gives up its place to the next.
"""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import KeyDestroyed
from turnlog.domain.times import SECOND
from turnlog.services.repair.worker_pools import WorkerPools
from turnlog.services.webhooks import pacing
from turnlog.services.webhooks.intake import Intake
from turnlog.services.webhooks.pacing import DeliveryFailure, Room
from turnlog.services.webhooks.payloads import id_of, payload_of
from turnlog.storage.database import Database, stream_id
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.webhooks import Delivery, WebhookQueries, WebhookRow

logger = logging.getLogger("turnlog.webhooks")

ANSWER_SECONDS = 10.0
PLACES, PLACES_FOR_RETRIES = 8, 4
PATIENCE_SECONDS = 0.5  # for which a request keeps its place
MOST_OPEN, MOST_OPEN_BYTES = 160, 32 * 1024 * 1024  # of a webhook's requests; past either, each keeps its place
_LOOK_EVERY_SECONDS = 0.1

Outcome = tuple[Delivery, DeliveryFailure | None]


class Courier:
    def __init__(self, database: Database, pools: WorkerPools, should_stop: Callable[[], bool]) -> None:
        self._database = database
        self._pools = pools
        self._should_stop = should_stop
        self._ticks = 0

    def start(self, tenant: str | None) -> None:
        """Begin a round for each webhook whose last one has ended, and have the others look for news."""
        self._ticks += 1
        for webhook in WebhookQueries(self._database).all():
            if tenant in (None, webhook.tenant) and not webhook.standing.disabled:
                self._pools.submit(("webhook", webhook.id), None, partial(self._round, webhook))

    def _round(self, webhook: WebhookRow) -> None:
        _Round(self._database, webhook, lambda: self._ticks, self._should_stop).run()


@dataclass(slots=True)
class _Request:
    delivery: Delivery
    sent_at: float = math.inf  # until its event has been read
    size: int = 0


class _Round:
    """Sends to one webhook until no request is open and none may be begun.

    It probes only once for each tick of the courier. So with no schedule, it ends however the receiver behaves.
    """

    def __init__(
        self, database: Database, webhook: WebhookRow, ticks: Callable[[], int], should_stop: Callable[[], bool]
    ) -> None:
        self._webhook, self._ticks, self._should_stop = webhook, ticks, should_stop
        self._queries = WebhookQueries(database)
        self._intake = Intake(database, webhook.id)
        self._log = EventLog(database)
        self._open: dict[asyncio.Task[DeliveryFailure | None], _Request] = {}
        self._begun_since_success = 0

    def run(self) -> None:
        tick = self._ticks()
        if not self._should_stop() and (self._intake.queue_news() or self._queries.any_due(self._webhook.id)):
            asyncio.run(self._dispatch(tick))

    async def _dispatch(self, tick: int) -> None:
        may_probe = True
        while True:
            if tick != (tick := self._ticks()):
                may_probe = True
                await self._queue_news()
            outcomes, room = self._take_outcomes(), self._room(may_probe)
            may_probe = may_probe and not room.requests
            for delivery in await asyncio.to_thread(self._exchange, outcomes, room):
                request = _Request(delivery)
                self._open[asyncio.create_task(self._send(request))] = request
                self._begun_since_success += 1
            if self._open:
                await asyncio.wait(self._open, timeout=_LOOK_EVERY_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            elif not await self._queue_news():
                return

    async def _queue_news(self) -> bool:
        return not self._should_stop() and await asyncio.to_thread(self._intake.queue_news)

    def _take_outcomes(self) -> list[Outcome]:
        outcomes = [(self._open.pop(task).delivery, task.result()) for task in list(self._open) if task.done()]
        if any(failure is None for _, failure in outcomes):
            self._begun_since_success = 0
        return outcomes

    def _room(self, may_probe: bool) -> Room:
        placed = list(self._open.values())
        if len(placed) + PLACES <= MOST_OPEN and sum(request.size for request in placed) < MOST_OPEN_BYTES:
            placed = [request for request in placed if request.sent_at > time.monotonic() - PATIENCE_SECONDS]
        free = 0 if self._should_stop() else max(0, PLACES - len(placed))
        for_retries = PLACES_FOR_RETRIES - sum(request.delivery.attempts > 1 for request in placed)
        return Room(free, min(free, for_retries), may_probe, self._begun_since_success >= pacing.LONG_RUN)

    def _exchange(self, outcomes: Sequence[Outcome], room: Room) -> list[Delivery]:
        """Record how requests have ended and claim the next, in one transaction."""
        if not outcomes and not (room.requests and self._queries.any_due(self._webhook.id)):
            return []
        with self._queries.locked(self._webhook.id) as queue:
            if queue is None:
                return []
            before = queue.standing
            for delivery, failure in outcomes:
                queue.standing = pacing.standing_after(queue.standing, failure, queue.now)
                if failure is None:
                    queue.finish(delivery)
                else:
                    queue.postpone(delivery, pacing.pause_after(delivery, failure), failure.error)
            claimed = pacing.claim_next(queue, room)
        id, after = self._webhook.id, queue.standing
        if after.disabled and not before.disabled:
            logger.error(
                "Webhook %s answered 410, and is disabled. Its events wait for `turnlog webhooks enable %s`", id, id
            )
        elif before.paused_until <= queue.now < after.paused_until:
            logger.warning("Webhook %s is paused for %d s, as it asked", id, (after.paused_until - queue.now) // SECOND)
        return claimed

    async def _send(self, request: _Request) -> DeliveryFailure | None:
        from turnlog.services.endpoints import Endpoint, RequestFailed  # most stores never need an HTTP client

        delivery = request.delivery
        try:
            if (payload := await asyncio.to_thread(self._payload, delivery)) is not None:
                request.size, request.sent_at = len(jsonio.dumps(payload)), time.monotonic()
                endpoint = Endpoint(self._webhook.url, self._webhook.secret)
                await endpoint.post(id_of(delivery), payload, seconds=ANSWER_SECONDS)
            return None
        except RequestFailed as error:
            failure = DeliveryFailure(str(error), error.unavailable, error.status == HTTPStatus.GONE, error.retry_after)
        except Exception as error:  # it must not end the other conversations' requests
            failure = DeliveryFailure(
                type(error).__name__
            )  # this is stored, and the error's text might quote the event
            logger.exception("An event could not be sent to webhook %s", delivery.webhook)
        logger.warning(
            "Attempt %d to deliver position %d to webhook %s failed: %s",
            delivery.attempts,
            delivery.position,
            delivery.webhook,
            failure.error,
        )
        return failure

    def _payload(self, delivery: Delivery) -> dict[str, Any] | None:
        """None if the event was erased."""
        stream = stream_id(self._webhook.tenant, delivery.conversation)
        try:
            events = self._log.read(stream, delivery.version - 1, delivery.version, attachments=False)
        except KeyDestroyed:  # a restored backup has brought its delivery back
            return None
        payload = payload_of(self._log, self._webhook, delivery, events[0]) if events else None
        return payload if self._log.commit_id(stream, delivery.version) == delivery.commit_id else None
