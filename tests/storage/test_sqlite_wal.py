"""Several processes on one SQLite file: no checkpoint runs beside a write, no lock is left, and the WAL is bounded."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import turnlog
from tests.support.chat import CHAT, user
from turnlog.storage.sqlite import database

KILLED_WHILE_WRITING = """
import os, signal, sys, turnlog
store = turnlog.connect(sys.argv[1])
if os.fork() == 0:
    os.write(1, b"forked\\n")
    sys.stdin.read()
    os._exit(0)
with store._backend.engine.database.transaction():
    os.write(1, b"writing\\n")
    signal.pause()
"""


@contextmanager
def python(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], cwd=Path(__file__).parents[2], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def race(db, action, lock):
    """Write at each stall of another process's checkpoint, and afterwards.

    Returns the stalls at which a write got in, and whether the file then holds all that was acknowledged.
    """
    got_in, written = [], []

    def append(id, size):
        store.conversation(id).append([user("x" * size)], CHAT)
        written.append(id)

    with db.connect(db_timeout=0.1) as store:
        with python("-m", "tests.storage.stalling_writer", db.url, action, lock) as other:
            for stall in other.stdout:
                with suppress(turnlog.Unavailable):
                    append(stall.strip(), 10)  # the first checkpoints the whole WAL, so the second starts it afresh
                    got_in.append(stall.strip())
                print(file=other.stdin, flush=True)
            assert other.wait() == 0
        with suppress(turnlog.Unavailable):
            append("later", 6_000_000)
    try:
        stored = {id for (id,) in db.sql("SELECT conversation FROM turnlog_events")}
        return got_in, db.sql("PRAGMA integrity_check") == [("ok",)] and stored >= {*written, "later"}
    except sqlite3.DatabaseError:
        return got_in, False


@pytest.mark.parametrize("action", ["commit", "migration", "large WAL", "scrub"])
@pytest.mark.slow
def test_no_write_gets_in_beside_the_checkpoint_of_another_process(sqlite_db, action):
    assert race(sqlite_db, action, "locked") == ([], True)


@pytest.mark.slow
def test_without_the_lock_a_write_gets_in_at_both_stalls(sqlite_db):
    """This damages the file on SQLite 3.40.1. That is not asserted, since a vendor may patch any release."""
    got_in, _ = race(sqlite_db, "commit", "unlocked")
    assert got_in == ["checkpoint begins", "header is read"]


@pytest.mark.slow
def test_a_killed_process_leaves_no_lock_even_to_its_forked_child(sqlite_db):
    with sqlite_db.connect(db_timeout=0.1) as store, python("-c", KILLED_WHILE_WRITING, sqlite_db.url) as other:
        assert {other.stdout.readline(), other.stdout.readline()} == {"forked\n", "writing\n"}
        for wait in (lambda: store.conversation("c").append([user()], CHAT), store._backend.engine.database.scrub):
            with pytest.raises(turnlog.Unavailable, match="locked for too long"):
                wait()
        other.kill()
        other.wait()
        assert store.conversation("c").append([user()], CHAT).version == 1


def test_stores_share_the_lock_whatever_they_call_the_file_and_whichever_closes(sqlite_db, tmp_path):
    (tmp_path / "link.db").symlink_to(tmp_path / "turnlog.db")
    with sqlite_db.connect() as store, turnlog.connect(f"sqlite:///{tmp_path}/link.db", db_timeout=0.1) as linked:
        with store._backend.engine.database.transaction():
            turnlog.connect(f"sqlite:///{tmp_path}/link.db").close()
            with pytest.raises(turnlog.Unavailable, match="Another write kept"):
                linked.conversation("c").append([user()], CHAT)
        assert linked.conversation("c").append([user()], CHAT).version == 1
    assert sorted(os.listdir(tmp_path)) == ["link.db", "turnlog.db"]


def test_reads_that_always_overlap_neither_let_the_wal_grow_nor_stop_a_scrub(sqlite_db, tmp_path, monkeypatch):
    def relay(*_):
        readers.reverse()
        readers[0].executescript("BEGIN; SELECT count(*) FROM turnlog_events")
        readers[1].rollback()

    monkeypatch.setattr(database, "LARGEST_WAL", largest := 200_000)
    monkeypatch.setattr(database, "_WAIT_FOR_READS", 60)
    file, wal = tmp_path / "turnlog.db", tmp_path / "turnlog.db-wal"
    with sqlite_db.connect() as store, closing(sqlite3.connect(file)) as one, closing(sqlite3.connect(file)) as other:
        readers = [one, other]
        monkeypatch.setattr(database, "time", SimpleNamespace(**vars(time) | {"sleep": relay}))
        for _ in range(40):
            relay()
            store.conversation("c").append([user()], CHAT)
            assert wal.stat().st_size < 2 * largest
        store.conversation("c").erase()
        assert wal.stat().st_size == 0


def test_a_long_read_delays_few_writes_and_the_wal_shrinks_after_it(sqlite_db, tmp_path, monkeypatch):
    def append(times):
        for _ in range(times):
            store.conversation("c").append([user()], CHAT)
            yield (tmp_path / "turnlog.db-wal").stat().st_size

    monkeypatch.setattr(database, "LARGEST_WAL", largest := 200_000)
    monkeypatch.setattr(database, "_WAIT_FOR_READS", 0)
    with sqlite_db.connect() as store, closing(sqlite3.connect(tmp_path / "turnlog.db")) as reader:
        assert max(append(40)) < 2 * largest
        store._backend.engine.database._writer.connection.set_trace_callback((statements := []).append)
        reader.executescript("BEGIN; SELECT count(*) FROM turnlog_events")
        grown = max(append(60))
        assert grown > 4 * largest and 1 <= sum("wal_checkpoint" in sql for sql in statements) <= 4
        reader.rollback()
        sizes = list(append(100))
        assert max(sizes) < 2 * grown + largest and sizes[-1] < 2 * largest
