"""eventsourcing's own cases for an application recorder, on the statements that commit production's writes.

Two things in them cannot apply as written:

- They insert events with no aggregate, so `HeadMoving` supplies the change to the head that every commit has.
- They expect `insert_events` to return positions. On PostgreSQL an event has none until the log is read, so ours
  returns none, and `HeadMoving` reads them from the log.
"""

import secrets
from contextlib import closing
from uuid import uuid4

import pytest
from eventsourcing.tests import persistence

from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.events import RenderingUpgraded
from turnlog.storage.codec import StoredRow
from turnlog.storage.commit import plan_write
from turnlog.storage.recorder import Recorder


class HeadMoving(Recorder):
    def __init__(self, engine, with_positions):
        super().__init__(engine.database)
        self.engine, self.with_positions = engine, with_positions

    def insert_events(self, stored_events):
        stream = stored_events[0].originator_id
        head, now = self.engine.log.load(stream)
        conversation = ConversationAggregate(stream, head, self.engine.rules, now, "test", secrets.randbits(62))
        for _ in stored_events:
            conversation.emit(RenderingUpgraded)  # stands in for the case's event, which has no class
        rows = [StoredRow(stream, e.originator_version, e.topic, e.state, now, None) for e in stored_events]
        super().insert_events(rows, write=plan_write([conversation], (), guessed_time=False))
        if self.with_positions:
            newest = self.select_notifications(self.max_notification_id() - len(rows) + 1, len(rows))
            return [notification.id for notification in newest]
        return None


@pytest.mark.parametrize(
    "case",
    [
        "test_insert_select",
        "optional_test_insert_subscribe",
        "test_performance",
        "test_concurrent_throughput",
        pytest.param("test_concurrent_no_conflicts", marks=pytest.mark.slow),
    ],
)
def test_the_recorder_passes_the_librarys_case(db, case):
    with closing(db.open_engine()) as engine:

        class Cases(persistence.ApplicationRecorderTestCase):
            def create_recorder(self):
                return HeadMoving(engine, with_positions="insert" in case)

            def new_originator_id(self):
                return f"default/{uuid4()}"

        getattr(Cases(), case)()
        assert [(Recorder(engine.database).max_notification_id(),)] == db.sql("SELECT count(*) FROM turnlog_events")
