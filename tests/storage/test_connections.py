"""A commit as one statement, and the connections that send it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import turnlog
from tests.support.chat import CHAT, calls, output, sendable, user
from turnlog.storage.postgres import connection


def test_writes_of_more_shapes_than_are_kept_prepared_all_commit(db, monkeypatch):
    monkeypatch.setattr(connection, "MOST_PREPARED", 20)
    sent = []
    with db.connect() as store:
        chat = store.conversation("c")
        for questions in range(1, 15):
            for count in range(1, 7):
                ids = [f"call_{questions}_{count}_{n}" for n in range(count)]
                messages = [*[user("Go.")] * questions, calls(*ids), *map(output, ids)]
                chat.append(messages, CHAT)
                sent += messages
        assert sendable(chat) == sent


def test_a_write_whose_last_row_fails_stores_nothing(sqlite_db):
    with sqlite_db.connect() as store:
        chat = store.conversation("c")
        chat.append([user("Kept.")], CHAT)
        sqlite_db.sql("CREATE TRIGGER full BEFORE INSERT ON turnlog_events BEGIN SELECT json('{'); END")
        with pytest.raises(turnlog.Unavailable):
            chat.append([calls("a")], CHAT)
        assert chat.info().version == 1 and sqlite_db.sql("SELECT * FROM turnlog_calls") == []


@pytest.mark.parametrize("pool_size", [1, 2])
def test_more_threads_than_connections_all_get_their_turn(postgres_db, pool_size):
    def converse(id):
        return [store.conversation(id).append([user("Hi.")], CHAT).version for _ in range(20)]

    with postgres_db.connect(pool_size=pool_size) as store, ThreadPoolExecutor(6) as threads:
        assert list(threads.map(converse, "abcdef")) == [list(range(1, 21))] * 6
    with pytest.raises(turnlog.ConfigurationError, match="closed"):
        converse("a")


@pytest.mark.parametrize(
    "options",
    [{"stale_after": "10m"}, {"pool_size": 0}, {"cache_bytes": "1"}, {"limits": {}}, {"clock": 5}, {"schema": 5}],
)
def test_an_option_that_is_not_usable_is_named(options):
    with pytest.raises(turnlog.ConfigurationError, match=f"^{next(iter(options))} must be"):
        turnlog.connect("sqlite:///:memory:", **options)


@pytest.mark.parametrize(
    ("url", "mend"),
    [
        ("sqlite:///chat.db?timeout=5", "takes no options"),
        ("sqlite+aiosqlite:///chat.db", "sqlite:// alone"),
        ("postgresql+psycopg://me:secret@127.0.0.1/chat", "postgresql:// alone"),
        ("sqlite:///notes.txt", "not a database. Name another file"),
    ],
)
def test_a_url_that_would_miss_its_database_is_refused(url, mend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("These are notes, and no database.")
    with pytest.raises(turnlog.ConfigurationError, match=mend):
        turnlog.connect(url)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
