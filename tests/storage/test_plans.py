"""How much PostgreSQL reads for a statement, in a table of some size."""

import psycopg
import pytest

from tests.support.chat import CHAT, answer, calls, output, user
from turnlog.services.operations.reads import read_events
from turnlog.services.operations.steps import read_steps
from turnlog.storage.postgres.database import Postgres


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

    looked_at = {}
    with psycopg.connect(postgres_db.url, cursor_factory=psycopg.ClientCursor) as connection:
        connection.execute(f"SET plan_cache_mode = {plans}")
        for number, (name, sql, values) in enumerate(sent):
            types = ", ".join("bigint" if type(value) is int else "text" for value in values)
            connection.execute(f"PREPARE s{number} {types and f'({types})'} AS ".encode() + sql)
            given = values and f"({', '.join(['%s'] * len(values))})"
            (plan,) = connection.execute(
                f"EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE s{number} {given or ''}", values
            ).fetchone()[0]
            looked_at[name] = max(looked_at.get(name, 0), most_rows(plan["Plan"]))
    assert {"select_tip", "select_page_backwards", "select_newest_calls", "select_contents"} <= looked_at.keys()
    assert {name: rows for name, rows in looked_at.items() if rows > 500} == {}
