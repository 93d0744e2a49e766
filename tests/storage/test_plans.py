"""How much PostgreSQL reads for a statement, in a table of some size."""

import psycopg
import pytest

from tests.support.chat import CHAT, user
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
