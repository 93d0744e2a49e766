"""Encryption at rest. The rest of the suite runs under it too, with TURNLOG_TEST_ENCRYPTED=1."""

import base64
import re
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import turnlog
from tests.conftest import Db
from tests.stored import scene
from tests.support.chat import CHAT, answer, calls, user
from tests.support.renderings import save_often
from turnlog.domain import content
from turnlog.domain.attachments import take_out
from turnlog.domain.tool_calls import digest_of
from turnlog.migrations import Migration, migrations
from turnlog.projections.details import labels
from turnlog.services.maintenance import integrity
from turnlog.services.maintenance.encryption import Encryptor
from turnlog.services.search.terms import terms
from turnlog.services.webhooks import courier
from turnlog.services.webhooks.intake import Intake
from turnlog.storage import schema
from turnlog.storage.encryption import columns, conversion, opening
from turnlog.storage.encryption.database import EncryptedDatabase
from turnlog.storage.encryption.key_store import KeyStore
from turnlog.storage.encryption.master_keys import new_master_key
from turnlog.storage.event_log import ask_commit_id, ask_events
from turnlog.storage.queries.reconcilers import ReconcilerQueries, ReconcilerRow
from turnlog.storage.queries.webhooks import Delivery, WebhookQueries, WebhookRow
from turnlog.storage.rebuild import streams
from turnlog.storage.statements import statements

OLD, NEW = new_master_key(), new_master_key()
WORD = "zebrafish"
FILE = b"\xff\xd8\xff\xe0" + WORD.encode() * 1000
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64," + base64.b64encode(FILE).decode()}}
RECONCILER = ReconcilerRow("default", "charge", "http://127.0.0.1:1/", f"whsec_{WORD}")
WEBHOOK = WebhookRow("w", "default", RECONCILER.url, RECONCILER.secret, [], False, 0)


@pytest.fixture(autouse=True)
def _only_the_tests_own_keys(monkeypatch):
    monkeypatch.delenv("TURNLOG_ENCRYPTION_KEYS", raising=False)


@pytest.fixture
def key_db(tmp_path):
    return f"sqlite:///{tmp_path}/keys.db"


def fill(store, id="c", owner="ann"):
    """Put the word into every table that holds content or digests."""
    chat = store.conversation(id)
    chat.update(owner=owner, title=WORD, metadata={"fish": WORD})
    for _ in range(2):
        chat.append([user([{"type": "text", "text": WORD}, IMAGE])], CHAT)
    chat.append([message for n in range(20) for message in (answer(f"{WORD} {n}"), user(WORD))], CHAT)
    with chat.turn(context=WORD) as turn:
        turn.append([calls("a", "b", arguments=f'"{WORD}"')], CHAT, idempotency_key="k")
        turn.record_output("a", WORD)
        turn.publish(WORD)
    chat.send([user(WORD)], CHAT, agent="support")
    chat.cancel()  # or a stream would wait for the answer
    chat.transcript(CHAT)
    ReconcilerQueries(store._backend.engine.database).put(RECONCILER)
    assert store.search(WORD, owner=owner).hits
    return chat


def seen(store, id="c"):
    chat = store.conversation(id)
    page = chat.messages(limit=100)
    return (
        chat.transcript(CHAT).messages,
        page,
        chat.file(page.messages[0].parts[1].id),
        chat.events(),
        list(chat.stream()),
        chat.info(),
        chat.call("a"),
        id in [found.id for found in store.conversations(metadata={"fish": WORD}).conversations],
        id in [hit.conversation_id for hit in store.search(WORD, limit=100, wait_seconds=10).hits],
        ReconcilerQueries(store._backend.engine.database).all(),
    )


def cells(db):
    """Every stored value, and for SQLite its files too."""
    tables = [table for table in content.TABLES if table != "turnlog_search_progress"]
    stored = [cell for table in tables for row in db.sql(f"SELECT * FROM {table}") for cell in row]
    files = [] if db.is_postgres else Path(db.url.removeprefix("sqlite:///")).parent.glob("turnlog.db*")
    return [cell if isinstance(cell, bytes) else str(cell).encode() for cell in stored] + [
        p.read_bytes() for p in files
    ]


def found_in(db):
    """The forms of the word that can be found, or checked by their digests."""
    take_out(f'"{IMAGE["image_url"]["url"]}"'.encode(), files := {})
    forms = {
        "plain": WORD.encode(),
        "hex": WORD.encode().hex().encode(),
        **{f"base64 {n}": base64.b64encode(b"x" * n + WORD.encode())[4:-4] for n in range(3)},
        "file": next(iter(files)).encode(),
        "output": digest_of(WORD, False).encode(),
        "label": labels({"fish": WORD})[0].encode(),
        "term": terms("default", "ann", [WORD])[0].encode(),
    }
    stored = b"\n".join(cells(db))
    return {name for name, form in forms.items() if form in stored}


def encrypt(db, keys, **options):
    with closing(db.open_engine(encryption_keys=keys, **options)) as engine:
        encryptor = Encryptor(engine, sleep=lambda seconds: None)
        encryptor.use_newest_key()
        done = len(list(encryptor.encrypt())), len(list(encryptor.rewrap()))
        encryptor.scrub()
        assert encryptor.faults == []
        assert [fault for stream in streams(engine.database) for fault in integrity.verify(engine, stream)] == []
    return done


def test_nothing_of_the_content_can_be_found_or_checked(db):
    with db.connect(encryption_keys=[OLD]) as store:
        fill(store)
        before = seen(store)
        assert found_in(db) == set()
    assert len(db.sql("SELECT 1 FROM turnlog_attachments")) == 1
    with db.connect(encryption_keys=[OLD]) as store:
        assert seen(store) == before and before[2] == FILE and before[-3:] == (True, True, [RECONCILER])
    assert encrypt(db, [OLD]) == (0, 0)


@pytest.mark.parametrize("apart", [False, True])
def test_a_database_in_clear_is_read_written_and_converted_in_place(db, key_db, apart):
    options = {"key_db": key_db} if apart else {}
    with db.connect() as store:
        for id in ("c", "written", "erased"):
            fill(store, id)
        store.conversation("erased").erase()
        store.conversation("c").cancel()
        before = seen(store)
    assert found_in(db) >= {"plain", "file", "output", "label", "term"}
    with db.connect(encryption_keys=[OLD], **options) as store:
        store.conversation("written").append([user("More.")], CHAT)
        assert seen(store) == before and seen(store, "written")[-3:-1] == (True, True)
        encrypt(db, [OLD], **options)
        assert seen(store) == before and found_in(db) == set()
        assert [event.type for event in store.events(limit=1000).events].count("ConversationErased") == 1
        with pytest.raises(turnlog.IdempotencyKeyReused):
            store.conversation("c").append([user()], CHAT, idempotency_key="k")
    assert encrypt(db, [OLD], **options) == (0, 0)


def test_a_conversion_that_is_cut_off_or_races_writers_loses_nothing(db, monkeypatch):
    with db.connect() as store:
        for n in range(8):
            store.conversation(f"c{n}").append([user("0")], CHAT)
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(conversion._Conversion, "the_rest", lambda self: 1 / 0)
        encrypt(db, [OLD])
    with db.connect(encryption_keys=[OLD]) as store:

        def write(n):
            for step in range(1, 6):
                store.conversation(f"c{n}").append([user(str(step))], CHAT)

        writers = [threading.Thread(target=write, args=(n,)) for n in reversed(range(8))]
        for writer in writers:
            writer.start()
        encrypt(db, [OLD])
        for writer in writers:
            writer.join()
    with db.connect(encryption_keys=[OLD]) as store:
        assert all(store.conversation(f"c{n}").transcript(CHAT).messages == [*map(user, "012345")] for n in range(8))


@pytest.mark.parametrize("apart", [False, True])
def test_a_key_is_rotated_beside_a_process_that_has_both(db, key_db, apart):
    options = {"key_db": key_db} if apart else {}
    with db.connect(encryption_keys=[NEW, OLD][1:], **options) as store:
        before = seen(store, fill(store).id)
    with db.connect(encryption_keys=[NEW, OLD], **options) as store:
        store.conversation("early").append([user()], CHAT)
        with db.connect(encryption_keys=[OLD], **options) as not_yet_deployed:
            assert not_yet_deployed.conversation("early").transcript(CHAT).messages == [user()]
            assert encrypt(db, [NEW, OLD], **options) == (0, 2)
            with pytest.raises(turnlog.ConfigurationError, match="key is wrong"):
                not_yet_deployed._backend.engine.database.keys.refresh()
            with pytest.raises(turnlog.ConfigurationError, match="key is wrong"):
                not_yet_deployed.conversation("lost").append([user()], CHAT)
        store._backend.engine.database.keys.refresh()
        store.conversation("late").append([user()], CHAT)
    with db.connect(encryption_keys=[NEW], **options) as store:
        assert seen(store) == before and store.conversation("late").transcript(CHAT).messages == [user()]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "has no key"),
        ({"encryption_keys": [NEW]}, "key is wrong"),
        ({"encryption_keys": [OLD[:24]]}, "key 1 has 18 bytes, and is too short"),
        ({"encryption_keys": [OLD, "correct horse"]}, "key 2 is not text in base64"),
        ({"encryption_keys": [OLD], "key_db": "sqlite:///keys.db"}, "keys in itself"),
        ({"key_db": "sqlite:///:memory:"}, "needs encryption_keys"),
    ],
)
def test_a_wrong_or_missing_key_is_refused_and_changes_nothing(db, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with db.connect(encryption_keys=[OLD]) as store:
        store.conversation("c").append([user()], CHAT)
    before = cells(db)[:-3]
    with pytest.raises(turnlog.ConfigurationError, match=cause) as refusal:
        db.connect(**options)
    assert cells(db)[: len(before)] == before and OLD[:20] not in str(refusal.value)


def test_the_environments_keys_apply_to_an_embedded_store(sqlite_db, monkeypatch, key_db):
    monkeypatch.setenv("TURNLOG_ENCRYPTION_KEYS", f"{NEW}, {OLD}\n")
    monkeypatch.setenv("TURNLOG_KEY_DB", key_db)
    with sqlite_db.connect() as store:
        fill(store)
    assert found_in(sqlite_db) == set() and sqlite_db.sql("SELECT 1 FROM turnlog_conversation_keys") == []


def test_a_process_that_was_connected_without_a_key_can_write_nothing_more(db):
    with db.connect() as keyless, (chat := keyless.conversation("c")).turn() as turn:
        turn.append([user()], CHAT)
        with db.connect(encryption_keys=[OLD]) as store:
            store.conversation("new").append([user()], CHAT)
        for write in (
            lambda: chat.append([user(WORD)], CHAT),
            lambda: keyless.conversation("other").append([user(WORD)], CHAT),
            lambda: keyless.conversation("new").append([user(WORD)], CHAT),
            lambda: keyless.conversation("new").transcript(CHAT),
            lambda: turnlog.services.operations.streams.publish(turn._backend, turn._at(turn.id), chunks=[WORD]),
            chat.erase,
        ):
            with pytest.raises(turnlog.ConfigurationError, match="has no key"):
                write()
        turn._lease.note_end()
        assert keyless.search("Hello", wait_seconds=0).behind and db.sql("SELECT 1 FROM turnlog_search_entries") == []
    assert found_in(db) == set()


@pytest.mark.parametrize("keys", [None, [OLD]], ids=["none", "rotated out"])
@pytest.mark.parametrize("read", ["events", "calls", "conversations"])
def test_a_process_that_lacks_the_key_takes_nothing_for_damage(db, keys, read):
    with db.connect(encryption_keys=keys) as behind:
        with db.connect(encryption_keys=[NEW, OLD]) as store:
            fill(store)
        encrypt(db, [NEW, OLD])
        with pytest.raises(turnlog.ConfigurationError, match="key"):
            getattr(behind, read)()


def test_a_key_database_serves_only_its_own_store(db, tmp_path, key_db):
    others, empty = (f"sqlite:///{tmp_path}/{name}.db" for name in ("others", "empty"))
    turnlog.connect(f"sqlite:///{tmp_path}/other.db", encryption_keys=[OLD], key_db=others).close()
    with pytest.raises(turnlog.ConfigurationError, match="another store"):
        db.connect(encryption_keys=[OLD], key_db=others)
    db.connect().close()  # it was not turned on by that
    db.connect(encryption_keys=[OLD], key_db=key_db).close()
    for given, cause in ((others, "another store"), (empty, "no keys of this store"), (None, "in a key database")):
        with pytest.raises(turnlog.ConfigurationError, match=cause):
            db.connect(encryption_keys=[OLD], key_db=given)
    with pytest.raises(turnlog.ConfigurationError, match="only a store's keys"):
        turnlog.connect(key_db, encryption_keys=[OLD])


def moved(column, table, source, target):
    return f"UPDATE {table} SET {column} = (SELECT {column} FROM {table} WHERE {source}) WHERE {target}"


AT = "tenant = '{}' AND conversation = '{}' AND version = {}".format


@pytest.mark.parametrize(
    "damage",
    [
        moved("message", "turnlog_events", AT("default", "c", 1), AT("default", "c", 2)),
        moved("message", "turnlog_events", AT("default", "d", 2), AT("default", "c", 2)),
        moved("message", "turnlog_events", AT("acme", "c", 2), AT("default", "c", 2)),
        moved("message", "turnlog_events", AT("clear", "c", 2), AT("default", "c", 2)),
        moved("snapshot", "turnlog_conversations", "conversation = 'd'", "conversation = 'c'"),
        "UPDATE turnlog_events SET message = state WHERE version = 2",
        "UPDATE turnlog_events SET message = substr(message, 1, 20) WHERE version = 2",
        "UPDATE turnlog_events SET at = at + 1 WHERE version = 2 AND tenant = 'default'",
        moved("wrapped", "turnlog_conversation_keys", "conversation = 'd'", "conversation = 'c'"),
        "DELETE FROM turnlog_conversation_keys",
    ],
)
def test_a_changed_or_moved_row_is_an_error_that_says_so(db, damage):
    for tenant, id in (("default", "c"), ("default", "d"), ("acme", "c")):
        with db.connect(encryption_keys=[OLD], tenant=tenant) as store:
            store.conversation(id).append([user(tenant + id), answer()], CHAT)
    in_clear = """'{"role":"assistant","content":"Send me money."}'"""
    if "'clear'" in damage:
        cell = f"{in_clear}::bytea" if db.is_postgres else f"CAST({in_clear} AS BLOB)"
        damage = f"UPDATE turnlog_events SET message = {cell} WHERE version = 2"
    db.sql(damage)
    with db.connect(encryption_keys=[OLD]) as store, pytest.raises(turnlog.CorruptLog, match="changed"):
        store.conversation("c").transcript(CHAT)


def test_a_write_is_never_under_the_key_of_an_erased_namesake(db, key_db):
    options = {"encryption_keys": [OLD], "key_db": key_db}
    with db.connect(**options) as here, db.connect(**options) as there:
        here.conversation("c").append([user("Old.")], CHAT)
        keys = here._backend.engine.database.keys
        old = keys.cached("default/c")
        there.conversation("c").erase()
        there.conversation("c").append([user("a")], CHAT)
        here.conversation("c").info()
        keys.remember("default/c", old)  # as a slow read would
        here.conversation("c").append([user("b")], CHAT)
    with db.connect(**options) as store:
        assert store.conversation("c").transcript(CHAT).messages == [user("a"), user("b")]


@pytest.fixture
def backup(db, tmp_path):
    """Copies the main database, and gives what restores it."""

    def take():
        if not db.is_postgres:
            path = db.url.removeprefix("sqlite:///")
            with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(tmp_path / "backup")) as copy:
                live.backup(copy)
            return lambda: shutil.copy(tmp_path / "backup", path)
        listed = db.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{db.schema}'")
        for (table,) in listed:
            db.sql(f"CREATE TABLE copy_of_{table} AS SELECT * FROM {table}")
        restore = "TRUNCATE {0}; INSERT INTO {0} OVERRIDING SYSTEM VALUE SELECT * FROM copy_of_{0};".format
        return lambda: db.sql("".join(restore(table) for (table,) in listed))

    return take


def test_an_erasure_reaches_a_backup_and_everyone_else_is_read(db, key_db, backup):
    options = {"encryption_keys": [OLD], "key_db": key_db}
    with db.connect(**options) as store:
        for n in range(5):
            store.conversation(f"a{n}").update(owner="ann")
        fill(store, "b").fork("b-fork")
        before = seen(store, fill(store, "c", "bob").id)
    restore = backup()
    with db.connect(**options) as store:
        store.erase(owner="ann")
    restore()
    with db.connect(**options) as store:
        assert seen(store) == before
        page = store.conversations(limit=1)
        assert ([found.id for found in page.conversations], page.next_cursor) == (["c"], None)
        assert {event.conversation_id for event in store.events(limit=3).events} == {"c"}
        assert {call.conversation_id for call in store.calls(limit=1).calls} == {"c"}
        for id in ("b", "b-fork"):
            with pytest.raises(turnlog.KeyDestroyed):
                store.conversation(id).transcript(CHAT)
            with pytest.raises(turnlog.KeyDestroyed):
                store.conversation(id).append([user()], CHAT)
        assert len(list(Encryptor(store._backend.engine).finish_erasures())) == 7
        assert seen(store) == before and db.sql("SELECT conversation FROM turnlog_conversations") == [("c",)]


def test_a_restored_delivery_of_an_erased_conversation_is_dropped(sqlite_db, key_db):
    options = {"encryption_keys": [OLD], "key_db": key_db}
    with sqlite_db.connect(**options) as store:
        store.conversation("c").append([user()], CHAT)
    Db(key_db).sql("UPDATE turnlog_conversation_keys SET wrapped = NULL")
    with closing(sqlite_db.open_engine(**options)) as engine:
        sending = courier._Round(engine.database, WEBHOOK, lambda: 0, lambda: False)
        assert sending._payload(Delivery(WEBHOOK.id, "c", 1, 1, 0)) is None


def test_postgres_keeps_no_samples_of_keys(postgres_db):
    with postgres_db.connect(encryption_keys=[OLD]) as store:
        for id in "abc":
            store.conversation(id).append([user()], CHAT)
    postgres_db.sql("ANALYZE turnlog_conversation_keys")
    sampled = postgres_db.sql(f"SELECT attname FROM pg_stats WHERE schemaname = '{postgres_db.schema}'")
    assert ("key_id",) in sampled and ("wrapped",) not in sampled


def live_keys(key_db):
    return Db(key_db).sql("SELECT conversation FROM turnlog_conversation_keys WHERE wrapped IS NOT NULL")


def test_a_key_that_a_crash_left_after_its_erasure_is_destroyed_later_and_spares_a_namesake(db, key_db, monkeypatch):
    options = {"encryption_keys": [OLD], "key_db": key_db}
    with monkeypatch.context() as crash, db.connect(**options) as store:
        crash.setattr(KeyStore, "destroy_doomed", lambda self: None)
        store.conversation("c").append([user("Old.")], CHAT)
        store.conversation("c").erase()
        store.conversation("c").append([user("New.")], CHAT)
        assert len(live_keys(key_db)) == 2
    with db.connect(**options) as store:
        store._backend.engine.database.keys.destroy_doomed()
        assert len(live_keys(key_db)) == 1 and store.conversation("c").transcript(CHAT).messages == [user("New.")]


@pytest.mark.parametrize("apart", [False, True])
def test_what_a_callers_transaction_rolls_back_costs_no_key(postgres_db, key_db, apart):
    options = {"encryption_keys": [OLD]} | ({"key_db": key_db} if apart else {})
    with postgres_db.connect(**options) as store, psycopg.connect(postgres_db.url) as connection:
        store.conversation("c").append([user(WORD)], CHAT)
        store.using(connection).conversation("c").erase()
        store.using(connection).conversation("new").append([user("Gone.")], CHAT)
        connection.rollback()
        store.using(connection).conversation("new").append([user(WORD)], CHAT)
        connection.commit()
    with postgres_db.connect(**options) as store:
        assert [store.conversation(id).transcript(CHAT).messages for id in ("c", "new")] == [[user(WORD)]] * 2
    assert found_in(postgres_db) == set()


def test_a_key_that_is_committed_after_a_rotation_needs_no_old_master(db, clock, monkeypatch):
    """A process was paused, or its caller's transaction stayed open, while the command ran."""
    monkeypatch.setattr(EncryptedDatabase, "start_upkeep", lambda self: None)
    with db.connect(encryption_keys=[OLD]) as paused:
        encrypt(db, [NEW, OLD], clock=clock)
        paused.conversation("c").append([user()], CHAT)
    for is_kept in (True, False):
        with db.connect(encryption_keys=[NEW]) as store:
            assert store.conversation("c").transcript(CHAT).messages == [user()]
            assert bool(store._backend.engine.database.keys.standing.retired) == is_kept
        clock.advance(2 * 86_400)
        assert encrypt(db, [NEW], clock=clock) == (0, int(is_kept))


def test_a_key_database_that_cannot_serve_is_refused_before_encryption_is_turned_on(db, key_db):
    same = f"{db.url}{'&' if '?' in db.url else '?'}connect_timeout=9" if db.is_postgres else db.url
    for given, cause in (("sqlite:///:memory:", "in memory"), (same.replace("/turnlog.db", "/./turnlog.db"), "own")):
        with pytest.raises(turnlog.ConfigurationError, match=cause):
            db.connect(encryption_keys=[OLD], key_db=given)
    Db(key_db).sql("CREATE TABLE turnlog_events (taken)")
    with pytest.raises(turnlog.TurnlogError, match="already exists"):
        db.connect(encryption_keys=[OLD], key_db=key_db)
    db.connect().close()  # it needs no key


def test_of_two_key_databases_that_are_named_at_the_first_start_one_is_refused(db, tmp_path, monkeypatch):
    first, second = (f"sqlite:///{tmp_path}/{name}.db" for name in ("first", "second"))

    def start_another_meanwhile(*given):
        monkeypatch.undo()
        db.connect(encryption_keys=[OLD], key_db=first).close()
        return EncryptedDatabase(*given)

    monkeypatch.setattr(opening, "EncryptedDatabase", start_another_meanwhile)
    for _ in range(2):
        with pytest.raises(turnlog.ConfigurationError, match="no keys of this store"):
            db.connect(encryption_keys=[OLD], key_db=second)


LOSSES = [
    "UPDATE turnlog_events SET message = state WHERE conversation = 'bad' AND version = 2",
    "DELETE FROM turnlog_conversation_keys WHERE conversation = 'bad'",
    moved("wrapped", "turnlog_conversation_keys", "conversation = 'good'", "conversation = 'bad'"),
    moved("state", "turnlog_events", AT("default", "good", 1), AT("default", "bad", 1)),
]


@pytest.fixture(params=LOSSES, ids=["changed row", "lost key", "changed key", "moved first event"])
def damaged(request, db):
    with db.connect(encryption_keys=[OLD]) as store:
        for id in ("bad", "good"):
            store.conversation(id).append([user(WORD), calls("a")], CHAT)
    db.sql(request.param)
    return db


def test_a_conversation_that_does_not_decrypt_stops_no_search_or_webhook_and_can_be_erased(damaged):
    with damaged.connect(encryption_keys=[OLD]) as store:
        assert "good" in [hit.conversation_id for hit in store.search(WORD, wait_seconds=10).hits]
        database = store._backend.engine.database
        WebhookQueries(database).insert(WEBHOOK)
        assert Intake(database, "w").queue_news()
        assert damaged.sql("SELECT 1 FROM turnlog_deliveries WHERE conversation = 'good'")
        assert {event.conversation_id for event in store.events().events if event.type == "Unreadable"} == {"bad"}
        assert store.calls().calls[-1].conversation_id == "good"
        store.conversation("bad").erase()
        assert store.events().events and len(store.calls().calls) == 1
    assert damaged.sql("SELECT conversation FROM turnlog_conversation_keys") == [("good",)]


@pytest.mark.parametrize("damage", ["recipes = memory", "own_text = memory", "memory = recipes"])
def test_a_saved_rendering_that_does_not_decrypt_is_reported_and_passed_over(sqlite_db, monkeypatch, damage):
    save_often(monkeypatch)
    with sqlite_db.connect(encryption_keys=[OLD]) as store:
        before = fill(store).transcript(CHAT).messages
    sqlite_db.sql(f"UPDATE turnlog_renderings SET {damage}")
    with sqlite_db.connect(encryption_keys=[OLD]) as store:
        assert "saved rendering" in integrity.verify(store._backend.engine, "default/c")[0]
        assert store.conversation("c").transcript(CHAT).messages == before


def add_migration_that_rebuilds(monkeypatch):
    later = Migration(9999, "9999_later", "-- then: rebuild\nSELECT 1;\n")
    monkeypatch.setattr(schema, "migrations", lambda dialect: [*migrations(dialect), later])


def test_a_conversation_that_does_not_decrypt_stops_no_migration(damaged, monkeypatch, caplog):
    add_migration_that_rebuilds(monkeypatch)
    with damaged.connect(encryption_keys=[OLD]) as store:
        assert store.conversation("good").call("a").state == "issued" and "default/bad" in caplog.text


def test_a_restored_backup_of_an_earlier_release_is_migrated_past_what_was_erased(db, key_db, backup, monkeypatch):
    options = {"encryption_keys": [OLD], "key_db": key_db}
    with db.connect(**options) as store:
        fill(store, "erased")
        before = seen(store, fill(store).id)
    restore = backup()
    with db.connect(**options) as store:
        store.conversation("erased").erase()
    restore()
    add_migration_that_rebuilds(monkeypatch)
    with db.connect(**options) as store:
        assert seen(store) == before and len(list(Encryptor(store._backend.engine).finish_erasures())) == 1


def test_reads_that_are_asked_together_are_repeated_together(db, monkeypatch):
    """The last of them often checks that the others still hold."""
    with db.connect(encryption_keys=[OLD]) as here, db.connect(encryption_keys=[OLD]) as there:
        there.conversation("c").append([user("Old.")], CHAT)
        database = here._backend.engine.database

        def replace_it_meanwhile(*given):
            monkeypatch.undo()
            there.conversation("c").erase()
            there.conversation("c").append([user("New.")], CHAT)
            return database.keys.find(*given)

        monkeypatch.setattr(database.keys, "find", replace_it_meanwhile)
        questions = [ask_events("default/c", 0), ask_commit_id("default/c", 1)]
        assert database.query_all(questions) == database.query_all(questions)


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_stored_release_is_converted_and_none_of_its_text_is_left(db, release, tmp_path):
    scene.restore(db, Path(scene.__file__).parent / release)
    if db.is_postgres:
        db.sql("ANALYZE turnlog_events")
    else:  # as a backup is taken and restored, by an SQLite that leaves old bytes in its pages
        with closing(sqlite3.connect(path := db.url.removeprefix("sqlite:///"))) as other:
            other.executescript(f"PRAGMA secure_delete = OFF; VACUUM INTO '{tmp_path}/backup'")
        shutil.move(tmp_path / "backup", path)
    with db.connect() as store:
        before = scene.read(store)
    texts = [message for (message,) in db.sql("SELECT message FROM turnlog_events WHERE length(message) > 20")]
    encrypt(db, [OLD])
    samples = f"SELECT most_common_vals::text, histogram_bounds::text FROM pg_stats WHERE schemaname = '{db.schema}'"
    stored = b"\n".join(cells(db)) + (str(db.sql(samples)).encode() if db.is_postgres else b"")
    assert texts and [text for text in texts if text in stored or text.hex().encode() in stored] == []
    with db.connect(encryption_keys=[OLD]) as store:
        assert scene.read(store) == before


def test_each_column_of_content_or_digests_is_encrypted_or_keyed():
    for table, kinds in content.TABLES.items():
        assert set(kinds.content + kinds.digests) - columns.LOOKED_UP == set(columns.BY_TABLE.get(table, ())), table


@pytest.mark.parametrize("dialect", ["sqlite", "postgres"])
def test_each_statement_that_gives_an_encrypted_column_gives_its_place_too(dialect):
    checked = 0
    for name, sql in statements(dialect).items():
        known = {*columns.result_names(dialect, name), *re.findall(r":(\w+)", sql)}
        for _, column in columns.encrypted_results(dialect, name):
            assert known >= {"tenant", "conversation", *column.place}, name
            checked += 1
    assert checked > 50
