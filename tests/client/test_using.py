from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import make_conninfo
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import create_async_engine

import turnlog
from tests.support.chat import CHAT, calls, output, sendable, user
from tests.support.servers import wait_until
from tests.support.workers import AGENT, due, take

pytestmark = pytest.mark.quick_on_sqlite


@pytest.fixture
def db(postgres_db):
    return postgres_db


@pytest.fixture
def store(db, clock):
    with db.connect(clock=clock) as opened:
        db.sql("CREATE TABLE orders (id TEXT)")
        opened.conversation("c").append([user(), calls("a", "b")], CHAT)
        yield opened


@pytest.fixture
def connection(db, store):
    with psycopg.connect(db.url, row_factory=dict_row, cursor_factory=psycopg.ClientCursor) as opened:
        yield opened
        opened.rollback()


def order(db):
    return f"INSERT INTO {db.schema}.orders VALUES ('o')"


def found(db, store):
    return len(db.sql("SELECT * FROM orders")), store.conversation("c").call("a").state


def test_a_row_and_its_output_commit_as_one(db, store, connection):
    heard = []
    store._backend.engine.observers.append(heard.append)
    chat = store.using(connection).conversation("c")
    for end, text in [(connection.rollback, "rolled back"), (connection.commit, "committed")]:
        chat.record_output("a", text, idempotency_key="once")
        connection.execute(order(db))
        chat.record_output("b", "ok")
        assert sendable(chat)[2] == output("a", text)
        assert found(db, store) == (0, "issued") and len(store.events().events) == 4
        end()
    assert found(db, store) == (1, "answered") and len(store.events().events) == 6
    assert sendable(store.conversation("c"))[2] == output("a", "committed")
    assert heard == []


def test_a_refusal_spoils_nothing_and_no_setting_stays(db, store, connection):
    connection.execute(order(db))
    chat = store.using(connection).conversation("c")
    chat.record_output("a", "ok", idempotency_key="k")
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.record_output("a", "other")
    with pytest.raises(turnlog.IdempotencyKeyReused):
        chat.record_output("b", "ok", idempotency_key="k")
    assert connection.execute("SHOW lock_timeout").fetchone() == {"lock_timeout": "0"}
    connection.commit()
    assert found(db, store) == (1, "answered")


def test_a_lost_race_is_decided_again_inside_the_transaction(db, store, connection):
    with psycopg.connect(db.url) as rival, ThreadPoolExecutor() as pool:
        store.using(rival).conversation("c").abort("a", "cancelled")
        connection.execute(order(db))
        pid, result = (
            connection.info.backend_pid,
            pool.submit(store.using(connection).conversation("c").record_output, "a", "ok"),
        )
        wait_until(lambda: result.done() or db.sql(f"SELECT pg_blocking_pids({pid})") != [([],)])
        rival.commit()
        assert result.result().status == "late"
    connection.commit()
    assert found(db, store) == (1, "aborted")


def test_a_lock_that_is_held_too_long_spoils_nothing(db, store, connection):
    with psycopg.connect(db.url) as rival, db.connect(db_timeout=1) as hasty:
        store.using(rival).conversation("c").record_output("b", "ok")
        connection.execute(order(db))
        with pytest.raises(turnlog.Unavailable, match="held a lock"):
            hasty.using(connection).conversation("c").record_output("a", "ok")
    connection.commit()
    assert found(db, store) == (1, "issued")


def test_an_outdated_snapshot_raises_what_the_callers_retry_expects(db, store, connection):
    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    connection.execute(order(db))
    store.conversation("c").record_output("b", "ok")
    chat = store.using(connection).conversation("c")
    with pytest.raises(psycopg.errors.SerializationFailure):
        chat.record_output("a", "ok")
    connection.rollback()
    assert chat.record_output("a", "ok").resumable


def test_a_large_write_a_fork_and_an_erasure_join_too(store, connection):
    joined = store.using(connection)
    joined.conversation("big").append([user(f"é{number}") for number in range(50)], CHAT)
    assert sendable(joined.conversation("big").fork("copy"))[-1] == user("é49")
    joined.conversation("c").erase()
    connection.rollback()
    assert [info.id for info in store.conversations().conversations] == ["c"]


def test_no_reconciler_is_asked_inside_the_transaction(db, store, connection, clock):
    asked = []
    with db.connect(clock=clock, reconcilers={"charge": asked.append}) as asking:
        clock.advance(601)
        assert len(asking.using(connection).conversation("c").repair().aborted) == 2
    assert asked == []


def test_what_cannot_join_is_refused(db, store, connection, sqlite_db):
    def refused(match):
        return pytest.raises(turnlog.ConfigurationError, match=match)

    elsewhere = "template1" if connection.info.dbname != "template1" else "postgres"
    with psycopg.connect(make_conninfo(db.url, dbname=elsewhere)) as other:
        with refused("another database"):
            store.using(other).conversation("c").record_output("a", "ok")
        assert other.execute("SELECT 1").fetchone() == (1,)
    with turnlog.connect(make_url(db)) as by_path, refused("search_path"):
        by_path.using(connection).conversation("c").record_output("a", "ok")
    with psycopg.connect(db.url, autocommit=True) as idle, refused("no transaction"):
        store.using(idle).conversation("c").record_output("a", "ok")
    with psycopg.connect(db.url, client_encoding="latin1") as western, refused("client_encoding"):
        store.using(western).conversation("c").record_output("a", "ok")
    with sqlite_db.connect() as on_sqlite, refused("on PostgreSQL"):
        on_sqlite.using(connection)
    with refused("psycopg 3 Connection"):
        store.using(db.url)
    joined = store.using(connection)
    with refused("lease"), joined.conversation("c").turn():
        pass
    with refused("lease"), joined.conversation("c").job("a"):
        pass
    with refused("conversation's own"):
        joined.events()
    assert found(db, store) == (0, "issued")


def make_url(db):
    """The same tables, found through a search path."""
    return f"{db.url}{'&' if '?' in db.url else '?'}options=-csearch_path%3D{db.schema}"


CONNECTIONS = [
    {},
    {"prepare_threshold": 0},
    {"prepare_threshold": 0, "autocommit": True, "row_factory": dict_row},  # LangGraph's
    {"options": "-c extra_float_digits=-3 -c DateStyle=German -c TimeZone=Asia/Tokyo -c bytea_output=escape"},
]


@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize("options", CONNECTIONS)
def test_a_connection_joins_whatever_its_settings(db, store, options, pipelined):
    with psycopg.connect(db.url, **options) as connection, connection.pipeline() if pipelined else nullcontext():
        chat = store.using(connection).conversation("c")
        for rolls_back in (True, False):
            with connection.transaction(force_rollback=rolls_back):
                connection.execute(order(db))
                chat.record_output("a", "ok", idempotency_key="k")
                with pytest.raises(turnlog.IdempotencyKeyReused):
                    chat.record_output("b", "ok", idempotency_key="k")
                chat.record_output("b", "ok")
                assert sendable(chat)[2] == output("a", "ok") and found(db, store) == (0, "issued")
    assert found(db, store) == (1, "answered")


@pytest.mark.anyio
@pytest.mark.parametrize("pipelined", [False, True])
@pytest.mark.parametrize("options", CONNECTIONS[2:])
async def test_an_async_connection_joins_whatever_its_settings(db, store, options, pipelined):
    async with (
        turnlog.aconnect(db.url, schema=db.schema) as opened,
        await psycopg.AsyncConnection.connect(db.url, **options) as connection,
        connection.pipeline() if pipelined else nullcontext(),
        connection.transaction(),
    ):
        await connection.execute(order(db))
        chat = opened.using(connection).conversation("c")
        await chat.record_output("a", "ok", idempotency_key="k")
        with pytest.raises(turnlog.IdempotencyKeyReused):
            await chat.record_output("b", "ok", idempotency_key="k")
        assert found(db, store) == (0, "issued")
    assert found(db, store) == (1, "answered")


def test_in_a_pipeline_the_callers_errors_stay_its_own_and_ours_spoil_nothing(db, store, connection):
    with psycopg.connect(db.url) as rival, db.connect(db_timeout=1) as hasty, connection.pipeline():
        chat = hasty.using(connection).conversation("c")
        with pytest.raises(psycopg.errors.DivisionByZero):
            connection.execute("SELECT 1 / count(*) FROM pg_sleep(0.05) WHERE random() < 0")
            chat.record_output("a", "ok")
        connection.rollback()
        store.using(rival).conversation("c").record_output("b", "ok")
        connection.execute(order(db))
        with pytest.raises(turnlog.Unavailable, match="held a lock"):
            chat.record_output("a", "ok")
        connection.commit()
    assert found(db, store) == (1, "issued")


@pytest.mark.anyio
async def test_an_async_store_joins_sqlalchemys_async_transaction(db, store):
    engine = create_async_engine("postgresql+psycopg://", async_creator=lambda: psycopg.AsyncConnection.connect(db.url))
    async with turnlog.aconnect(db.url, schema=db.schema) as opened, engine.begin() as connection:
        joined = opened.using((await connection.get_raw_connection()).driver_connection)
        await joined.conversation("c").record_output("a", "ok")
        await connection.exec_driver_sql(order(db))
        assert found(db, store) == (0, "issued")
    await engine.dispose()
    assert found(db, store) == (1, "answered")


def test_it_joins_sqlalchemys_transaction(db, store):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(db.url))
    with engine.begin() as session:
        session.exec_driver_sql(order(db))
        store.using(session.connection.driver_connection).conversation("c").record_output("a", "ok")
        assert found(db, store) == (0, "issued")
    engine.dispose()
    assert found(db, store) == (1, "answered")


@pytest.mark.anyio
async def test_an_async_store_joins_an_async_connection(db, store):
    async with (
        turnlog.aconnect(db.url, schema=db.schema) as opened,
        await psycopg.AsyncConnection.connect(db.url, autocommit=True) as connection,
    ):
        for rolls_back in (True, False):
            assert found(db, store) == (0, "issued")
            async with connection.transaction(force_rollback=rolls_back), opened.using(connection) as joined:
                await connection.execute(order(db))
                await joined.conversation("c").record_output("a", "ok")
        assert (await opened.conversation("c").call("a")).state == "answered"
    assert found(db, store) == (1, "answered")


def test_a_row_and_a_send_commit_as_one(db, store, connection):
    joined, chat = store.using(connection).conversation("new"), store.conversation("new")
    for end, text in [(connection.rollback, "rolled back"), (connection.commit, "committed")]:
        connection.execute(order(db))
        joined.send([user(text)], CHAT, agent=AGENT, context=text, idempotency_key="once")
        assert [one.text for one in joined.inbox()] == [text]
        assert due(store) == [] and db.sql("SELECT * FROM orders") == []
        end()
    assert due(store) == ["new"] and len(db.sql("SELECT * FROM orders")) == 1
    turn = take(chat)
    assert (turn.context, sendable(chat), chat.inbox()) == ("committed", [user("committed")], [])


def test_a_decision_and_a_withdrawal_roll_back_with_the_caller(store, connection):
    chat, joined = store.conversation("new"), store.using(connection).conversation("new")
    chat.send([user()], CHAT, agent=AGENT)
    turn = take(chat)
    turn.append([calls("pay")], CHAT, waiting=["pay"])
    turn.end()
    queued = chat.send([user("More.")], CHAT, agent=AGENT)
    for end, found in [(connection.rollback, ([], 1)), (connection.commit, (["new"], 0))]:
        joined.approve("pay")
        joined.withdraw(queued.id)
        end()
        assert (due(store), len(chat.inbox())) == found
    with pytest.raises(turnlog.ConfigurationError, match="lease"):
        take(joined)
