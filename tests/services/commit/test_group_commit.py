"""Writes that wait together commit together, and one that is refused fails alone."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, output, sendable, user
from tests.support.commands import turnlog as command
from tests.support.servers import wait_until
from turnlog.storage.group_commit import GroupCommit
from turnlog.storage.sqlite.database import _Writer


@contextmanager
def held_up(store, first):
    """Stall one write in its commit. Yields a function that queues others behind it, and returns their futures."""
    engine, entered, go = store._backend.engine, threading.Event(), threading.Event()
    write = engine.database.write

    def stall(planned):
        engine.database.write = write
        entered.set()
        go.wait(60)
        return write(planned)

    def queue(*writes):
        futures = []
        for one in writes:
            futures.append(threads.submit(one))
            wait_until(lambda: len(engine.writer._batcher._lanes["default/c"]) == len(futures))
        return futures

    engine.database.write = stall
    with ThreadPoolExecutor(32) as threads:
        leader = threads.submit(first)
        assert entered.wait(60)
        try:
            yield queue
        finally:
            go.set()
    leader.result()


def outcome(future):
    error = future.exception()
    return error.code if error else getattr(future.result(), "status", "ok")


def test_queued_writes_share_one_commit_and_each_gets_its_own_answer(db):
    with db.connect() as store:
        chat = store.conversation("c")
        chat.append([user(), calls(*"abcd")], CHAT)
        chat.abort("d", "cancelled")
        with held_up(store, lambda: chat.start("a")) as queue:
            futures = queue(
                lambda: chat.record_output("a", "1", response_id=None),
                lambda: chat.start("b"),
                lambda: chat.start("b"),
                lambda: chat.record_output("a", "1"),
                lambda: chat.record_output("a", "2"),
                lambda: chat.record_output("nobody", "1"),
                lambda: chat.record_output("d", "late"),
                lambda: chat.record_output("d", "late"),
                lambda: chat.append([user("Once.")], CHAT, idempotency_key="k"),
                lambda: chat.append([user("Once.")], CHAT, idempotency_key="k"),
            )
        assert list(map(outcome, futures)) == [
            "recorded",
            "ok",
            "already_started",
            "duplicate",
            "already_answered",
            "unknown_call",
            "late",
            "duplicate",
            "ok",
            "ok",
        ]
        assert futures[-1].result() == futures[-2].result()
        commits = [id for (id,) in db.sql("SELECT commit_id FROM turnlog_events WHERE version > 8 ORDER BY version")]
        assert len(commits) == 4 and len(set(commits)) == 2
    assert command("verify", *db.arguments).status == 0


def test_what_the_database_refuses_fails_alone(postgres_db):
    with postgres_db.connect() as store:
        chat = store.conversation("c")
        postgres_db.sql("ALTER TABLE turnlog_events ADD CHECK (position('poison' IN message) = 0)")
        with held_up(store, lambda: chat.append([user("0")], CHAT)) as queue:
            futures = queue(*[lambda text=text: chat.append([user(text)], CHAT) for text in ("1", "poison", "2")])
        assert [future.exception() is None for future in futures] == [True, False, True]
        assert sendable(chat) == [user(text) for text in "012"]


def test_on_sqlite_other_conversations_share_the_transaction_and_a_taken_key_fails_alone(sqlite_db, monkeypatch):
    with sqlite_db.connect() as store, ThreadPoolExecutor(8) as threads:
        database, begun = store._backend.engine.database, []
        first = store.conversation("0").append([user()], CHAT, idempotency_key="k")
        monkeypatch.setattr("turnlog.storage.sqlite.database._BATCH_SECONDS", 60)
        begin = _Writer.run_when_free
        monkeypatch.setattr(_Writer, "run_when_free", lambda *given: (begun.append(given), begin(*given)))
        with database._writer.lock:
            futures = [threads.submit(store.conversation("lead").append, [user()], CHAT)]
            wait_until(database._alone.locked)
            futures += [
                threads.submit(store.conversation(id).append, [user()], CHAT, idempotency_key="k") for id in "120345"
            ]
            wait_until(lambda: len(database._writes._lanes.get(None, ())) == 5)  # behind their leader
        assert [future.result().version for future in futures] == [1] * 7 and futures[3].result() == first
        assert len(begun) <= 3


@pytest.mark.anyio
async def test_hundreds_of_outputs_at_once_are_all_recorded_with_no_lost_race(db):
    ids = [f"call_{number}" for number in range(600)]
    async with (
        turnlog.aconnect(db.url, schema=db.schema) as store,
        store.conversation("c").turn(lease_seconds=600) as turn,
    ):
        opened = (await turn.append([user(), calls(*ids)], CHAT)).open_calls
        results = await asyncio.gather(*(turn.record_output(call.key, "ok") for call in opened))
        assert sorted(result.version for result in results) == list(range(604, 1204))
        assert sum(result.resumable for result in results) == 1 and (await turn.end()).aborted == []


def test_when_the_database_is_away_those_who_queued_do_not_each_wait_for_it():
    entered, go, runs = threading.Event(), threading.Event(), []

    def run(tickets):
        runs.append(len(tickets))
        entered.set()
        go.wait(60)
        raise turnlog.Unavailable("Away.")

    batcher = GroupCommit(run)
    with ThreadPoolExecutor(4) as threads:
        futures = [threads.submit(batcher.submit, "lane", 0)]
        assert entered.wait(60)
        futures += [threads.submit(batcher.submit, "lane", number) for number in range(3)]
        wait_until(lambda: len(batcher._lanes["lane"]) == 3)
        go.set()
    assert ([type(future.exception()) for future in futures], runs, batcher._lanes) == (
        [turnlog.Unavailable] * 4,
        [1],
        {},
    )


@pytest.mark.parametrize("damage", ["DELETE FROM turnlog_conversations", "behind"])
def test_a_head_that_is_missing_or_behind_is_named_at_once(db, damage):
    with db.connect() as store:
        chat = store.conversation("c")
        chat.append([user()], CHAT)
        db.sql("CREATE TABLE old_head AS SELECT * FROM turnlog_conversations")
        chat.append([answer()], CHAT)
        db.sql("DELETE FROM turnlog_conversations")
        if damage == "behind":
            db.sql("INSERT INTO turnlog_conversations SELECT * FROM old_head")
        with pytest.raises(turnlog.CorruptLog, match="turnlog rebuild"):
            chat.append([user()], CHAT)


def test_a_clock_at_zero_is_a_time_like_any_other(db):
    with db.connect(clock=lambda: 0) as store:
        with store.conversation("c").turn() as turn:
            turn.append([user(), calls("a"), output("a")], CHAT)
        assert len(store.conversation("c").events()) == 6


def test_a_turns_own_input_does_not_make_an_unread_message_look_answered(chat):
    with chat.turn(messages=[user("First.")], format=CHAT) as turn:
        turn.transcript(CHAT)
        chat.append([user("Unread.")], CHAT)
        turn.append([user("Context.")], CHAT)
        turn.append([answer()], CHAT)
    assert sendable(chat) == [user("First."), user("Context."), answer(), user("Unread.")]


def test_with_no_turn_the_object_that_claimed_a_call_is_its_owner(store):
    worker, other = store.conversation("c"), store.conversation("c")
    worker.append([user(), calls("a", "b")], CHAT)
    worker.start("a"), worker.start("b")
    assert other.abort("a", "cancelled", never_ran=True).outcome == "unknown"
    assert worker.abort("b", "cancelled", never_ran=True).outcome == "not_run"
