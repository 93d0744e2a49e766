"""A write that follows a write of the same process, or its read of the head, asks the database nothing first."""

import threading
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, output, sendable, user
from turnlog.services.operations import streams
from turnlog.services.operations.base import Address
from turnlog.storage.postgres.database import Postgres
from turnlog.storage.sqlite.database import SQLite


@pytest.fixture
def store(db, clock, asks):
    with db.connect(clock=clock) as opened:
        yield opened


@pytest.fixture
def elsewhere(db, clock, store):
    with db.connect(clock=clock) as opened:
        yield opened.conversation("c")


@pytest.fixture
def chat(store):
    return store.conversation("c")


@pytest.fixture
def asks(monkeypatch):
    """`with asks("query", "write")` checks which methods of the database this thread calls in the block."""
    called, depth = [], []

    def count(kind, name):
        method = getattr(kind, name)

        def counted(*given):
            if threading.current_thread() is not threading.main_thread():
                return method(*given)
            if not depth:
                called.append(name.removesuffix("_all"))
            depth.append(name)
            try:
                return method(*given)
            finally:
                depth.pop()

        monkeypatch.setattr(kind, name, counted)

    for kind in (SQLite, Postgres):
        for name in ("query", "query_all", "write", "transaction"):
            count(kind, name)

    @contextmanager
    def check(*expected):
        called.clear()
        yield
        assert called == list(expected)

    return check


@pytest.mark.parametrize("with_keys", [False, True])
def test_each_write_of_a_turn_is_one_statement(chat, asks, clock, with_keys):
    def write(method, *given, **options):
        clock.advance(1)
        with asks("write"):
            method(*given, **options, idempotency_key=str(clock()) if with_keys else None)

    chat.append([user()], CHAT)
    for messages in ([], [user()], [user(), user()]):  # each turn uses the same call ids again
        with ExitStack() as stack:
            with asks("write"):
                turn = stack.enter_context(chat.turn(messages=messages, format=CHAT))
            write(turn.append, [user()], CHAT)
            write(turn.append, [calls("a", "b")], CHAT, based_on=1)
            write(turn.start, "a")
            write(turn.record_output, "a", "ok")
            write(turn.append, [output("b")], CHAT)
            write(turn.report_request, "p", "m", messages=[calls("a", "b")], format=CHAT, start=["a"])
            write(turn.report_attempt, "a", output="ok")
            with asks("write"):
                stack.close()  # which aborts b, so that its id is in doubt


def test_chunks_are_stored_in_one_statement_unless_the_log_has_moved(chat, elsewhere, asks):
    with chat.turn() as turn:
        publish = partial(streams.publish, chat._backend, Address("c", turn.id))
        with asks("write", "write"):
            assert [publish(chunks=["a", "b"], after=0).chunks, publish(chunks=["c"], after=2).chunks] == [2, 3]
        assert publish(chunks=["a", "b"], after=0).chunks == 3
        with pytest.raises(turnlog.Conflict):
            publish(chunks=["e"], after=4)
        elsewhere.append([user()], CHAT)
        with asks("write", "transaction"):
            publish(chunks=["d"], after=3)
    with pytest.raises(turnlog.TurnEnded):
        publish(chunks=["e"], after=4)
    assert [chunk.data for chunk in streams.read_chunks(chat._backend, Address("c")).chunks] == list("abcd")


def test_each_write_with_no_turn_is_one_statement(chat, asks):
    chat.append([user()], CHAT)
    for message in [calls("a", "b"), output("b"), output("a"), answer(), user()] * 2:
        with asks("write"):
            chat.append([message], CHAT)


@pytest.mark.parametrize("key", [None, "k"])
def test_a_new_conversation_takes_one_read_and_one_write(chat, asks, key):
    with asks("query", "write"):
        chat.append([user()], CHAT, idempotency_key=key)


def test_whether_a_new_id_was_erased_is_read_with_its_head(store, asks):
    with asks("query", "write"):
        store.conversation("whole").append([user(), answer()], CHAT)
    with store.conversation("in a turn").turn() as turn, asks("write"):
        turn.append([user(), answer()], CHAT)


def test_a_write_uses_the_head_that_a_read_has_loaded(chat, elsewhere, asks):
    for _ in range(2):
        elsewhere.append([user()], CHAT)
        chat.info()
        with asks("write"):
            chat.append([answer()], CHAT)


def test_a_read_does_not_make_a_write_look_up_the_arguments_of_its_calls(chat, asks):
    chat.append([user(), calls("a", "b")], CHAT)
    chat.info()
    with asks("write"):
        assert chat.start("a").arguments is not None


def test_a_read_tells_the_writer_of_a_lease_that_was_renewed(chat, db, asks, clock):
    with chat.turn(lease_seconds=3600) as turn:
        turn.append([user()], CHAT)
        clock.advance(3601)
        db.sql("UPDATE turnlog_conversations SET lease_until = lease_until + 3600000000")
        chat.info()
        with asks("write"):
            turn.append([answer()], CHAT)


def test_a_head_that_was_read_is_not_trusted(chat, elsewhere):
    elsewhere.append([user(), calls("a")], CHAT)
    chat.info()
    elsewhere.record_output("a", "first")
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.record_output("a", "second")
    chat.info()
    elsewhere.erase()
    with pytest.raises(turnlog.UnknownConversation):
        chat.append([answer()], CHAT)
    chat.append([user("Anew.")], CHAT)
    assert sendable(elsewhere) == [user("Anew.")]
