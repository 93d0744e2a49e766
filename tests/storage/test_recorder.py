"""eventsourcing's own recorder cases, on both databases."""

from contextlib import closing

from eventsourcing.tests import persistence

from turnlog.storage.recorder import Recorder


def test_the_recorder_passes_the_library_s_cases(db):
    with closing(db.open_engine()) as engine:

        class Cases(persistence.AggregateRecorderTestCase):
            def create_recorder(self):
                return Recorder(engine.database)

        Cases().test_insert_and_select()
        Cases().test_performance()
    assert db.sql("SELECT count(*) FROM turnlog_events") == [(114,)]
