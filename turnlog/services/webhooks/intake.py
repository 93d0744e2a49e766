"""Queueing the events of the notification log that a webhook is to get."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.storage.database import Database, keys_of
from turnlog.storage.event_log import PAGE_EVENTS
from turnlog.storage.notifications import STRIDE, Notifications, Positioned
from turnlog.storage.queries.events import EventQueries
from turnlog.storage.queries.webhooks import Delivery, WebhookQueries

# With this many conversations waiting for a first attempt, the rest waits in the log. What has failed or stands
# behind another event does not count, or it could fill the queue and shut the other conversations out.
MOST_UNTRIED = 10_000
_PAGES_AT_ONCE = 10


class Intake:
    def __init__(self, database: Database, webhook_id: str) -> None:
        self._database, self._webhook_id = database, webhook_id
        self._queries = WebhookQueries(database)
        self._notifications = Notifications(database)

    def queue_news(self) -> bool:
        """Read on in the log. Returns whether there was anything to read."""
        pages = 0
        while pages < _PAGES_AT_ONCE and self._queue_page():
            pages += 1
        return pages > 0

    def _queue_page(self) -> bool:
        webhook = self._queries.get(self._webhook_id)
        if webhook is None or webhook.standing.disabled or self._queries.count_untried(webhook.id) >= MOST_UNTRIED:
            return False
        page = self._notifications.read(
            webhook.position, PAGE_EVENTS, tenant=webhook.tenant, types=webhook.types, attachments=False
        )
        # Looking through a short stretch again costs less than a write that says it held nothing.
        if not page.events and page.position - webhook.position < STRIDE // 10:
            return False
        return self._queries.enqueue(webhook, page.position, list(self._news(page.events)))

    def _news(self, events: list[Positioned]) -> Iterator[Delivery]:
        """Leave out what a fork has copied: it was news in its source."""
        log, webhooks = EventQueries(self._database), WebhookQueries(self._database)
        commits = {(str(row.originator_id), commit_id) for _, commit_id, row in events}
        first = {stream: log.commit_id(stream, 1) for stream in {stream for stream, _ in commits}}
        copied_below = {
            (stream, id): webhooks.fork_version(stream, id) for stream, id in commits if first[stream]() == id
        }
        for position, commit_id, row in events:
            stream, version = str(row.originator_id), row.originator_version
            if (stream, commit_id) not in copied_below or not 0 < version < copied_below[stream, commit_id]():
                yield Delivery(self._webhook_id, keys_of(stream)["conversation"], position, version, commit_id)
