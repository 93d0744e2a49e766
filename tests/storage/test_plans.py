"""How much the database reads for a statement, in a table of some size."""

import re
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.console.scenes import Scene
from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.paths import ROOT
from turnlog.services.operations.reads import read_events
from turnlog.services.operations.steps import read_steps
from turnlog.storage.postgres.database import Postgres
from turnlog.storage.statements import PARAMETER, statements


@pytest.mark.parametrize("report", ["usage", "health"])
def test_a_report_on_the_last_hour_is_planned_for_that_hour(postgres_db, monkeypatch, report):
    with postgres_db.connect() as store:
        store.conversation("c").append([user("Hi.")], CHAT)
        postgres_db.sql(
            "INSERT INTO turnlog_activity"
            " (tenant, conversation, version, at, kind, name, model, turn_id, call_key, attempt, outcome)"
            " SELECT 'default', 'c' || n % 100, n, (extract(epoch FROM now()) - n * 600) * 1000000,"
            " 'provider', 'openai', 'gpt', '', '', 1, 'ok' FROM generate_series(1, 10000) AS n;"
            "ANALYZE turnlog_activity"
        )
        sent, query = [], Postgres.query

        def noting(database, name, params):
            sent.append(database.sql.named(name, params))
            return query(database, name, params)

        monkeypatch.setattr(Postgres, "query", noting)
        getattr(store, report)(since_seconds=3600)

    with psycopg.connect(postgres_db.url, cursor_factory=psycopg.RawCursor) as connection:
        sql, values = sent[-1]
        node = connection.execute(b"EXPLAIN (FORMAT JSON) " + sql, values).fetchone()[0][0]["Plan"]
    while "Relation Name" not in node:
        node = node["Plans"][-1]
    assert node["Node Type"] != "Seq Scan" and node["Plan Rows"] < 100


def most_rows(node):
    """The most rows that any step of a plan has looked at."""
    seen = node["Actual Rows"] + node.get("Rows Removed by Filter", 0) + node.get("Rows Removed by Join Filter", 0)
    return max([seen * node["Actual Loops"], *map(most_rows, node.get("Plans", ()))])


def rows_looked_at(db, sent, plans):
    """Run each statement again, prepared. Returns the most rows by its name."""
    looked_at = {}
    with psycopg.connect(db.url, cursor_factory=psycopg.ClientCursor) as connection:
        connection.execute(f"SET plan_cache_mode = {plans}")
        for number, (name, sql, values) in enumerate(sent):
            types = ", ".join("bigint" if type(value) is int else "text" for value in values)
            connection.execute(f"PREPARE s{number} {types and f'({types})'} AS ".encode() + sql)
            given = values and f"({', '.join(['%s'] * len(values))})"
            (plan,) = connection.execute(
                f"EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE s{number} {given or ''}", values
            ).fetchone()[0]
            looked_at[name] = max(looked_at.get(name, 0), most_rows(plan["Plan"]))
    return looked_at


@pytest.mark.parametrize("plans", ["force_custom_plan", "force_generic_plan"])
@pytest.mark.parametrize("has_statistics", [False, True])
def test_reading_the_end_of_a_long_conversation_looks_at_few_rows(postgres_db, monkeypatch, plans, has_statistics):
    """A table that has just grown has no statistics, and a prepared statement soon gets a plan for any values."""
    sent, query_all = [], Postgres.query_all

    def noting(database, questions):
        sent.extend((name, *database.sql.named(name, params)) for name, params in questions)
        return query_all(database, questions)

    with postgres_db.connect() as store:
        chat = store.conversation("c")
        for _ in range(4):
            chat.append([user(), calls("a", "b"), output("a"), output("b"), answer()] * 200, CHAT)
        if has_statistics:
            postgres_db.sql("ANALYZE turnlog_events, turnlog_calls, turnlog_conversations")
        monkeypatch.setattr(Postgres, "query_all", noting)
        for _ in range(2):
            chat.transcript(CHAT, last_turns=3)
            read_steps(chat._backend, chat._at(), last=8)
            chat.messages(limit=10)
            read_events(chat._backend, chat._at(), after=100, limit=10)
            chat.append([user()], CHAT)

    looked_at = rows_looked_at(postgres_db, sent, plans)
    assert {"select_tip", "select_page_backwards", "select_newest_calls", "select_contents"} <= looked_at.keys()
    assert {name: rows for name, rows in looked_at.items() if rows > 500} == {}


# The whole statements, without the parts that they share.
AGENDA = re.findall(r"^-- name: (\w+)\nSELECT", (ROOT / "turnlog/storage/sql/agenda.sql").read_text(), re.MULTILINE)
AGENDA_PARAMS = {
    "tenant": "default",
    "agent": "support",
    "at": 0,
    "after": "",
    "after_tenant": "",
    "since": 0,
    "stale_after": 0,
    "limit": 50,
    "offset": 0,
    "ids": '["failed"]',
    "turns": '["turn_1"]',
}


def copies_of_one(db, table):
    """Give 5,000 more conversations the rows that `rest` has in a table."""
    db.sql(
        f"CREATE TEMPORARY TABLE copied AS SELECT t.*, n FROM {table} AS t, generate_series(1, 5000) AS n"
        " WHERE conversation = 'rest';"
        "UPDATE copied SET conversation = 'rest' || n; ALTER TABLE copied DROP COLUMN n;"
        f"INSERT INTO {table} SELECT * FROM copied; DROP TABLE copied"
    )


@pytest.mark.parametrize("has_statistics", [False, True])
def test_postgres_looks_at_no_conversation_at_rest_to_find_what_needs_an_answer(postgres_db, has_statistics):
    scene = Scene(postgres_db.open_engine())
    with closing(scene.store):
        scene.send("rest")
        scene.store.conversation("rest").cancel()
        scene.doubt("rest")
        scene.give_up("failed")
        scene.send("failed")
        scene.hang("behind")
        scene.send("behind")
        tables = ["turnlog_conversations", "turnlog_agenda", "turnlog_calls", "turnlog_activity"]
        for table in tables:
            copies_of_one(postgres_db, table)
        if has_statistics:
            postgres_db.sql(f"ANALYZE {', '.join(tables)}")
        sent = [(name, *scene.engine.database.sql.named(name, AGENDA_PARAMS)) for name in AGENDA]

    # Until a table is analysed, nothing says that give-ups are rare. No worker sends these.
    excused = set() if has_statistics else {"gauge_given_up", "console_give_ups", "console_give_ups_total"}
    for plans in ("force_custom_plan", "force_generic_plan"):
        looked_at = rows_looked_at(postgres_db, sent, plans)
        assert looked_at["list_due_for_agent"] > 0 and looked_at["gauge_give_ups"] > 0
        assert {name for name, rows in looked_at.items() if rows > 20} <= excused, plans


def test_sqlite_scans_only_partial_indexes_to_find_what_needs_an_answer(sqlite_db):
    sqlite_db.connect().close()
    with closing(sqlite3.connect(sqlite_db.url.removeprefix("sqlite:///"))) as connection:
        connection.create_function("clock_us", 0, int)
        for name in AGENDA:
            sql = statements("sqlite")[name]
            plan = connection.execute(f"EXPLAIN QUERY PLAN {sql}", dict.fromkeys(PARAMETER.findall(sql), 0))
            reads = [
                step for *_, step in plan if re.match("SCAN|SEARCH", step) and not re.search("json_each|CONST", step)
            ]
            narrow = r"INDEX ix_turnlog_(agenda_\w+|activity_given_up)|\(tenant=\? AND conversation=\?"
            assert reads and [step for step in reads if not re.search(narrow, step)] == [], name
