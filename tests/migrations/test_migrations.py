import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from psycopg.conninfo import make_conninfo
from typer.testing import CliRunner

import turnlog
from tests.support.chat import CHAT, calls, sendable, user
from turnlog.cli.maintenance import commands
from turnlog.migrations import migrations
from turnlog.storage import schema
from turnlog.storage.connect import open_database


def migrate(db):
    return CliRunner().invoke(commands, ["migrate", *db.arguments], catch_exceptions=False).output


def test_of_many_simultaneous_starts_one_migrates_and_none_fails(db):
    together = threading.Barrier(24, timeout=120)

    def start(_):
        together.wait()
        with closing(open_database(db.url, schema=db.schema, pool_size=1)) as database:
            together.wait()
            return schema.prepare(database, migrate=True)

    with ThreadPoolExecutor(24) as threads:
        applied = [names for names in threads.map(start, range(24)) if names]
    assert applied == [[migration.name for migration in migrations("sqlite")]]


def test_a_database_from_a_newer_version_is_refused(db):
    migrate(db)
    db.sql("INSERT INTO turnlog_migrations VALUES (9999, 'future')")
    with pytest.raises(turnlog.ConfigurationError, match=r"newer turnlog.*9999.*Upgrade"):
        db.connect()


def test_a_store_that_may_not_migrate_says_who_should(db):
    with pytest.raises(turnlog.ConfigurationError, match="turnlog migrate"):
        db.connect(migrate=False)
    assert migrate(db).startswith("Applied")
    assert "up to date" in migrate(db)
    db.connect(migrate=False).close()


def test_a_migration_that_fails_leaves_nothing_and_a_sound_one_keeps_the_data(db, monkeypatch):
    def add(sql):
        newest = migrations("sqlite")[0]._replace(number=9000, name="9000_more", sql=sql)
        monkeypatch.setattr(schema, "migrations", lambda dialect: [*migrations(dialect), newest])

    with db.connect() as store:
        store.conversation("c").append([user()], CHAT)
    add("CREATE TABLE turnlog_more (n INTEGER);\nNONSENSE;\n")
    with pytest.raises(turnlog.TurnlogError, match="NONSENSE"):
        db.connect()
    add("CREATE TABLE turnlog_more (n INTEGER);\n")
    with db.connect() as store:
        assert sendable(store.conversation("c")) == [user()]
    assert db.sql("SELECT * FROM turnlog_more") == []


def test_a_named_schema_holds_all_the_tables_and_is_a_store_of_its_own(postgres_db):
    other = replace(postgres_db, schema=f"{postgres_db.schema}-B")
    try:
        with postgres_db.connect() as first, other.connect() as second:
            first.conversation("c").append([user()], CHAT)
            assert second.conversations().conversations == []
        assert postgres_db.sql(f"SELECT count(*) FROM {postgres_db.schema}.turnlog_events") == [(1,)]
    finally:
        postgres_db.sql(f'DROP SCHEMA IF EXISTS "{other.schema}" CASCADE')
    with pytest.raises(turnlog.ConfigurationError, match="schema's name"):
        turnlog.connect(postgres_db.url, schema='x"; DROP')


def test_a_role_without_ddl_rights_works_once_another_has_migrated(postgres_db):
    owner, role = postgres_db, f"{postgres_db.schema}_app"
    owner.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'swordfish'")
    limited = replace(owner, url=make_conninfo(owner.url, user=role, password="swordfish"))
    try:
        with pytest.raises(turnlog.ConfigurationError, match="turnlog migrate") as refusal:
            limited.connect()
        assert "swordfish" not in str(refusal.value)
        migrate(owner)
        owner.sql(f"GRANT USAGE ON SCHEMA {owner.schema} TO {role}")
        owner.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {owner.schema} TO {role}")
        with limited.connect() as store:
            with store.conversation("c").turn() as turn:
                turn.append([user(), calls("a")], CHAT, idempotency_key="k")
            assert len(sendable(store.conversation("c"))) == 3
            assert store.conversation("c").erase().events == 6
    finally:
        owner.sql(f"DROP OWNED BY {role}; DROP ROLE {role}")
