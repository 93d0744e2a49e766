"""turnlog as an eventsourcing application, driven by the library's own tools."""

import json
import runpy
import sqlite3
from contextlib import closing

import pytest
from eventsourcing.application import AggregateNotFoundError
from eventsourcing.persistence import IntegrityError
from eventsourcing.system import Follower
from eventsourcing.utils import get_topic

import turnlog
from tests.support.chat import CHAT, calls, user
from tests.support.paths import ROOT
from turnlog import events
from turnlog.application import Conversations
from turnlog.domain.events import EVENT_TYPES

ODD = {"role": "user", "content": "Half \ud83c", "big": 2**70, "meta": {"_type_": "x", "_data_": 1}}


@pytest.fixture
def env(db):
    return {"TURNLOG_DB": db.url, "TURNLOG_DB_SCHEMA": db.schema or "", "PERSISTENCE_MODULE": "eventsourcing.popo"}


@pytest.fixture
def app(env):
    with Conversations(env) as opened:
        yield opened


@pytest.fixture
def chat(db):
    with db.connect() as store:
        yield store.conversation("ticket/42")


def test_the_repository_gives_a_conversation_now_and_as_it_was(app, chat):
    chat.append([user(), calls("a")], CHAT)
    chat.record_output("a", "ok")
    now, then = app.repository.get("default/ticket/42"), app.repository.get("default/ticket/42", version=3)
    assert (now.version, now.state.open_calls) == (4, [])
    assert (then.version, [call.call_id for call in then.state.open_calls]) == (3, ["a"])
    assert "default/nobody" not in app.repository
    with pytest.raises(AggregateNotFoundError):
        app.repository.get("default/nobody", version=1)
    then.annotate("msg_1", {})
    with pytest.raises(IntegrityError):
        app.save(then)


def test_a_plain_follower_gets_the_very_events_that_were_stored(app, chat):
    class Recording(Follower):
        def policy(self, domain_event, processing_event):
            seen.append(domain_event)

    class Picky(Recording):
        topics = (get_topic(events.ToolCallIssued), get_topic(events.ConversationErased))

    with chat.turn() as turn:
        turn.append([ODD, calls("a")], CHAT)
        turn.report_attempt("a", output="ok", effect="paid", effect_data=ODD["meta"])
        turn.report_recovery("s", "recover", attempts=1, reason="r", steps=["retry"])
    seen, stored = [], list(app.events.get("default/ticket/42"))
    for follower in (Recording(), Picky()):
        follower.follow(app.name, app.notification_log)
        follower.pull_and_process(app.name)
    assert seen == [*stored, stored[3]] and json.loads(seen[1].message) == ODD
    chat.erase()
    follower.pull_and_process(app.name)
    assert (type(seen[-1]), seen[-1].tenant, seen[-1].conversation_id) == (
        events.ConversationErased,
        "default",
        chat.id,
    )


def test_the_public_module_has_every_event():
    assert set(events.__all__) == {*EVENT_TYPES, "DomainEvent", "Unreadable"}


def test_without_a_database_it_says_what_to_set():
    with pytest.raises(turnlog.ConfigurationError, match="TURNLOG_DB"):
        Conversations()


def test_the_example_keeps_its_table_of_refunds_across_restarts_and_erasures(env, chat, tmp_path):
    example = runpy.run_path(str(ROOT / "examples/refunds_projection.py"))

    def refunds():
        with example["follow"](env["TURNLOG_DB"], tmp_path / "refunds.db", schema=env["TURNLOG_DB_SCHEMA"]) as runner:
            runner.wait(runner.app.recorder.max_notification_id(), timeout=60)
        with closing(sqlite3.connect(tmp_path / "refunds.db")) as connection:
            return [status for (status,) in connection.execute("SELECT status FROM refunds ORDER BY rowid")]

    chat.append([user(), calls("a", "b", name="refund"), calls("c", name="lookup")], CHAT)
    chat.record_output("a", "Refunded.")
    chat.abort("b", "cancelled")
    assert refunds() == ["done", "unknown"]
    chat.settle("b", ran=False)
    assert refunds() == ["done", "not_run"]
    chat.erase()
    assert refunds() == []


def test_opening_sqlite_leaves_the_hosts_adapters_alone(sqlite_db):
    sqlite_db.connect().close()
    assert {kind.__name__ for kind, _ in sqlite3.adapters} <= {"date", "datetime"}
