"""Webhooks, and the queue of what has yet to reach each."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from turnlog.domain.times import SECOND
from turnlog.projections.base import Row
from turnlog.storage.codec import stored_topics
from turnlog.storage.database import NO_LIMIT, Transaction, keys_of
from turnlog.storage.queries import Later, Queries

CLAIM = 60 * SECOND  # well above the time that one attempt may take
_NEVER = NO_LIMIT  # when a delivery is due that stands behind another


class Standing(NamedTuple):
    """What a receiver has said or shown of itself. See services/webhooks/pacing.py."""

    disabled: bool = False  # it answered 410
    paused_until: int = 0  # by its Retry-After
    failures: int = 0  # since the last success
    unavailable: bool = False  # the last of them was no refusal of one event
    probe_at: int = 0


class WebhookRow(NamedTuple):
    id: str
    tenant: str
    url: str
    secret: str
    types: Sequence[str]
    with_content: bool
    position: int  # how far the notification log has been queued
    standing: Standing = Standing()


class Delivery(NamedTuple):
    webhook: str
    conversation: str
    position: int
    version: int
    commit_id: int
    attempts: int = 0
    sent_as: str | None = None  # the id under which format 2 has sent it


class Backlog(NamedTuple):
    deliveries: int = 0
    age: int = 0  # of the oldest


class WebhookQueries(Queries):
    def insert(self, webhook: WebhookRow) -> None:
        stored = {"types": json.dumps(webhook.types), "with_content": int(webhook.with_content)}
        with self.database.transaction() as tx:
            tx.execute("insert_webhook", webhook._asdict() | stored)

    def all(self) -> list[WebhookRow]:
        return [_webhook(row) for row in self.database.query("list_webhooks", {"webhook": ""})]

    def get(self, id: str) -> WebhookRow | None:
        return next(map(_webhook, self.database.query("list_webhooks", {"webhook": id})), None)

    def enable(self, id: str) -> bool:
        """Forget what the receiver has answered so far."""
        with self.locked(id) as queue:
            if queue is not None:
                queue.standing = Standing()
        return queue is not None

    def remove(self, id: str) -> bool:
        with self.database.transaction() as tx:
            found = tx.execute("delete_webhook", {"webhook": id}) > 0
            tx.execute("delete_deliveries", {"webhook": id})
        return found

    def fork_version(self, stream: str, commit_id: int) -> Later[int]:
        """If this commit made a fork, return the version that follows its copies. Else 0."""
        params = keys_of(stream) | {"commit_id": commit_id, "topics": json.dumps(stored_topics("Forked"))}
        return self._later("select_fork_version", params, lambda rows: int(rows[0][0]))

    def enqueue(self, webhook: WebhookRow, position: int, deliveries: Sequence[Delivery]) -> bool:
        """Queue what the log holds up to a position, unless another process has moved the webhook meanwhile."""
        params = {"webhook": webhook.id, "after": webhook.position, "now": self.database.now(), "never": _NEVER}
        with self.database.transaction() as tx:
            if not tx.execute("advance_webhook", params | {"position": position}):
                return False
            if listed := [(one.conversation, one.position, one.version, one.commit_id) for one in deliveries]:
                conversations = list({one.conversation for one in deliveries})
                tx.execute("insert_deliveries", params | {"deliveries": json.dumps(listed)})
                tx.execute("release_new_deliveries", params | {"conversations": json.dumps(conversations)})
        return True

    @contextmanager
    def locked(self, webhook: str) -> Iterator[LockedQueue | None]:
        """Work on a webhook's queue and its standing, in one transaction. None if there is no such webhook."""
        now = self.database.now()
        with self.database.transaction() as tx:
            rows = tx.query("lock_webhook", {"webhook": webhook})
            queue = LockedQueue(tx, webhook, _standing(rows[0]), now) if rows else None
            yield queue
            if queue is not None and queue.standing != _standing(rows[0]):
                stored = {name: int(value) for name, value in queue.standing._asdict().items()}
                tx.execute("update_standing", stored | {"webhook": webhook})

    def any_due(self, webhook: str) -> bool:
        return bool(self.database.query("select_any_due", {"webhook": webhook, "now": self.database.now()}))

    def count_untried(self, webhook: str) -> int:
        """How many conversations wait for a first attempt."""
        return int(self.database.query("count_untried", {"webhook": webhook, "never": _NEVER})[0][0])

    def backlogs(self) -> dict[str, Backlog]:
        now = self.database.now()
        return {id: Backlog(count, now - at) for id, count, at in self.database.query("gauge_deliveries", {})}

    def error(self, webhook: str) -> str | None:
        """Why the oldest delivery that has failed did so."""
        return next((row[0] for row in self.database.query("select_delivery_error", {"webhook": webhook})), None)


class LockedQueue:
    """One webhook's deliveries, while no other process can change them. `standing` is stored at the end."""

    def __init__(self, tx: Transaction, webhook: str, standing: Standing, now: int) -> None:
        self._tx, self._webhook = tx, webhook
        self.standing = standing
        self.now = now

    def claim_untried(self, limit: int, *, newest: bool) -> list[Delivery]:
        return self._claim("select_newest_untried" if newest else "select_oldest_untried", limit)

    def claim_retries(self, limit: int) -> list[Delivery]:
        return self._claim("select_due_retries", limit)

    def finish(self, delivery: Delivery) -> None:
        """Drop a delivery, and let the next one of its conversation fall due."""
        self._tx.execute("delete_delivery", delivery._asdict())
        self._tx.execute("release_next_delivery", delivery._asdict() | {"now": self.now, "never": _NEVER})

    def postpone(self, delivery: Delivery, pause: int, error: str) -> None:
        self._tx.execute("postpone_delivery", delivery._asdict() | {"due_at": self.now + pause, "error": error})

    def _claim(self, statement: str, limit: int) -> list[Delivery]:
        params = {"webhook": self._webhook, "now": self.now, "limit": limit}
        due = [Delivery(*row) for row in self._tx.query(statement, params)] if limit > 0 else []
        for delivery in due:
            self._tx.execute("claim_delivery", delivery._asdict() | {"due_at": self.now + CLAIM})
        return [delivery._replace(attempts=delivery.attempts + 1) for delivery in due]


def _webhook(row: Row) -> WebhookRow:
    id, tenant, url, secret, types, with_content, position = row[:7]
    return WebhookRow(id, tenant, url, secret, json.loads(types), bool(with_content), position, _standing(row[7:]))


def _standing(row: Row) -> Standing:
    disabled, paused_until, failures, unavailable, probe_at = row
    return Standing(bool(disabled), paused_until, failures, bool(unavailable), probe_at)
