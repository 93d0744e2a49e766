"""PostgreSQL's planner keeps samples of a column, where no removal reaches them."""

from pathlib import Path

from tests.stored import scene
from tests.support.chat import CHAT, user
from turnlog.storage.encryption.columns import BY_TABLE

CONTENT = {(table, column) for table, columns in BY_TABLE.items() for column in columns}
RELEASE = Path(scene.__file__).parent / "format-2"


def sampled(db):
    return set(db.sql(f"SELECT tablename, attname FROM pg_stats WHERE schemaname = '{db.schema}'"))


def test_no_content_is_sampled(postgres_db):
    postgres_db.connect().close()
    unsampled = postgres_db.sql(
        "SELECT relname, attname FROM pg_attribute JOIN pg_class ON oid = attrelid "
        f"WHERE relnamespace = '{postgres_db.schema}'::regnamespace AND attstattarget = 0"
    )
    assert CONTENT - set(unsampled) == set()


def test_an_upgrade_drops_the_samples_that_were_taken(postgres_db):
    scene.restore(postgres_db, RELEASE)
    postgres_db.sql("ANALYZE turnlog_events")
    assert ("turnlog_events", "message") in sampled(postgres_db)
    postgres_db.connect().close()
    postgres_db.sql("ANALYZE turnlog_events")
    assert ("turnlog_events", "topic") in sampled(postgres_db) and sampled(postgres_db) & CONTENT == set()


def test_a_view_of_a_column_does_not_stop_the_upgrade(postgres_db):
    scene.restore(postgres_db, RELEASE)
    postgres_db.sql("CREATE VIEW said AS SELECT message FROM turnlog_events")
    with postgres_db.connect() as store:
        assert store.conversation("new").append([user()], CHAT).version == 1
