"""Webhooks, and the queue of what has yet to reach each."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from turnlog.domain.times import SECOND
from turnlog.storage.codec import stored_topics
from turnlog.storage.database import Transaction, keys_of
from turnlog.storage.queries import Queries

CLAIM = 60 * SECOND  # well above the time that one attempt may take


class WebhookRow(NamedTuple):
    id: str
    tenant: str
    url: str
    secret: str
    types: Sequence[str]
    with_content: bool
    position: int  # how far the notification log has been queued


class Delivery(NamedTuple):
    webhook: str
    conversation: str
    position: int
    version: int
    commit_id: int
    attempts: int = 0


class Backlog(NamedTuple):
    deliveries: int = 0
    age: int = 0  # of the oldest


class WebhookQueries(Queries):
    def insert(self, webhook: WebhookRow) -> None:
        stored = {"types": json.dumps(webhook.types), "with_content": int(webhook.with_content)}
        with self.database.transaction() as tx:
            tx.execute("insert_webhook", webhook._asdict() | stored)

    def all(self) -> list[WebhookRow]:
        rows = [WebhookRow(*row) for row in self.database.query("list_webhooks", {})]
        return [row._replace(types=json.loads(str(row.types)), with_content=bool(row.with_content)) for row in rows]

    def remove(self, id: str) -> bool:
        with self.database.transaction() as tx:
            found = tx.execute("delete_webhook", {"webhook": id}) > 0
            tx.execute("delete_deliveries", {"webhook": id})
        return found

    def fork_version(self, stream: str, commit_id: int) -> int:
        """If this commit made a fork, return the version that follows its copies. Else 0."""
        params = keys_of(stream) | {"commit_id": commit_id, "topics": json.dumps(stored_topics("Forked"))}
        return int(self.database.query("select_fork_version", params)[0][0])

    def enqueue(self, webhook: WebhookRow, position: int, deliveries: Iterable[Delivery]) -> bool:
        """Queue what the log holds up to a position, unless another process has moved the webhook meanwhile."""
        now = self.database.now()
        with self.database.transaction() as tx:
            if not tx.execute(
                "advance_webhook", {"webhook": webhook.id, "after": webhook.position, "position": position}
            ):
                return False
            for delivery in deliveries:
                tx.execute("insert_delivery", delivery._asdict() | {"now": now})
        return True

    def claim_due(self, webhook: str, limit: int) -> list[Delivery]:
        """Take deliveries that are due, each the oldest of its conversation."""
        now = self.database.now()
        due = self.database.query("select_due_deliveries", {"webhook": webhook, "now": now, "limit": limit})
        if not due:
            return []
        with self.database.transaction() as tx:
            return _claim(tx, sorted(Delivery(*row) for row in due), now)  # in one order, so no two claims deadlock

    def finish(self, delivery: Delivery, *, claims_next: bool) -> Delivery | None:
        """Drop a delivery, and take the next one of its conversation."""
        now = self.database.now()
        with self.database.transaction() as tx:
            tx.execute("delete_delivery", delivery._asdict())
            following = tx.query("select_first_delivery", delivery._asdict()) if claims_next else []
            return next(iter(_claim(tx, [Delivery(*row) for row in following], now)), None)

    def postpone(self, delivery: Delivery, pause: int, error: str) -> None:
        due_at = self.database.now() + pause
        with self.database.transaction() as tx:
            tx.execute("postpone_delivery", delivery._asdict() | {"due_at": due_at, "error": error})

    def count(self, webhook: str) -> int:
        return int(self.database.query("count_deliveries", {"webhook": webhook})[0][0])

    def backlogs(self) -> dict[str, Backlog]:
        now = self.database.now()
        return {id: Backlog(count, now - at) for id, count, at in self.database.query("gauge_deliveries", {})}

    def error(self, webhook: str) -> str | None:
        """Why the oldest delivery that has failed did so."""
        return next((row[0] for row in self.database.query("select_delivery_error", {"webhook": webhook})), None)


def _claim(tx: Transaction, deliveries: Iterable[Delivery], now: int) -> list[Delivery]:
    times = {"now": now, "due_at": now + CLAIM}
    claimed = [delivery for delivery in deliveries if tx.execute("claim_delivery", delivery._asdict() | times)]
    return [delivery._replace(attempts=delivery.attempts + 1) for delivery in claimed]
