"""`turnlog verify` and `turnlog rebuild`, on databases that were damaged behind turnlog's back."""

from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests.support.chat import CHAT, answer, calls, output, sendable, user
from tests.support.servers import run_turnlog
from turnlog.cli.maintenance import commands
from turnlog.domain import events as ev
from turnlog.services.maintenance.audit import audit

HISTORY = [user(), calls("a"), output("a"), answer()]  # five events, of which the third issues the call
HURT = "conversation = 'hurt'"


@pytest.fixture
def filled(db):
    with db.connect() as store:
        for name in ("hurt", "sound"):
            store.conversation(name).append(HISTORY, CHAT)
    return db


def run(command, db):
    result = CliRunner().invoke(commands, [command, *db.arguments], catch_exceptions=False)
    return result.exit_code, result.stdout


def damage(db, statement):
    """Run a statement on the conversation `hurt`. Text in angle brackets stands for its bytes."""
    before, _, rest = statement.partition("<")
    text, _, after = rest.partition(">")
    blob = ("'\\x{}'" if db.is_postgres else "x'{}'").format(text.encode().hex()) if rest else ""
    db.sql(f"{before}{blob}{after} {'AND' if 'WHERE' in statement else 'WHERE'} {HURT}")


def test_a_rebuild_mends_each_damaged_projection_that_verify_finds(filled):
    for statement, finding in [
        ("DELETE FROM turnlog_calls", "turnlog_calls"),
        ("UPDATE turnlog_calls SET state = 'issued', closed_at = NULL", "turnlog_calls"),
        ("DELETE FROM turnlog_conversations", "is missing"),
        ("UPDATE turnlog_conversations SET tip = 7", "tip"),
        ("UPDATE turnlog_conversations SET snapshot = <junk>", "snapshot"),
    ]:
        damage(filled, statement)
        code, said = run("verify", filled)
        assert (code, finding in said, "default/hurt" in said, "default/sound" in said) == (1, True, True, False), said
        assert run("rebuild", filled)[0] == 0
        assert run("verify", filled) == (0, "Verified 2 conversation(s): 0 with faults.\n")
    with filled.connect() as store:
        store.conversation("hurt").append([user()], CHAT)
        assert sendable(store.conversation("hurt")) == [*HISTORY, user()]


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("DELETE FROM turnlog_events WHERE version = 2", "event 2 is missing"),
        ("UPDATE turnlog_events SET state = <junk> WHERE version = 3", "cannot be read"),
        ("UPDATE turnlog_events SET topic = 'Unheard.1' WHERE version = 3", "Unheard.1"),
        ("UPDATE turnlog_events SET message = <{cut> WHERE version = 1", "not JSON"),
    ],
)
def test_a_damaged_log_is_reported_and_left_alone(filled, statement, finding):
    damage(filled, statement)
    before = filled.sql(f"SELECT * FROM turnlog_conversations WHERE {HURT}")
    for command in ("verify", "rebuild"):
        code, said = run(command, filled)
        assert (code, finding in said, "2 conversation(s): 1 with faults" in said) == (1, True, True), said
    assert filled.sql(f"SELECT * FROM turnlog_conversations WHERE {HURT}") == before


def test_verify_goes_on_past_a_message_that_cannot_be_rendered(filled):
    damage(filled, """UPDATE turnlog_events SET state = <{"format":"morse","role":"user"}> WHERE version = 5""")
    code, said = run("verify", filled)
    assert (code, "cannot be rendered" in said, "2 conversation(s): 1 with faults" in said) == (1, True, True), said


def test_verify_tells_lost_events_from_a_wrong_projection(filled):
    damage(filled, "DELETE FROM turnlog_events WHERE version = 5")
    assert "events are lost" in run("verify", filled)[1]
    damage(filled, "DELETE FROM turnlog_events")
    assert "projections and no events" in run("verify", filled)[1]
    run("rebuild", filled)
    assert run("verify", filled) == (0, "Verified 1 conversation(s): 0 with faults.\n")


def test_a_row_that_no_other_table_knows_of_is_found_and_removed(db):
    with db.connect() as store, store.conversation("hurt").turn() as turn:
        turn.append([user(), calls("a")], CHAT)
    for table in ("events", "conversations", "calls"):
        damage(db, f"DELETE FROM turnlog_{table}")
    assert "projections and no events" in run("verify", db)[1]
    run("rebuild", db)
    assert db.sql("SELECT * FROM turnlog_activity") == []


def test_a_rebuild_keeps_a_live_turn_alive_even_if_its_lease_was_lost(db):
    with db.connect() as store, (chat := store.conversation("hurt")).turn(lease_seconds=3600) as turn:
        turn.append([user(), calls("a")], CHAT)
        before = chat.info()
        run("rebuild", db)
        after = chat.info()  # the time for which the rebuild held the conversation is added to its lease
        assert after.turn_id == before.turn_id and 0 <= (after.lease_expires_at - before.lease_expires_at).seconds < 60
        damage(db, "DELETE FROM turnlog_conversations")
        run("rebuild", db)
        assert store.repair().aborted == []
        assert turn.record_output("a", "ok").status == "recorded"


def test_the_real_command_shows_progress_and_exits_with_1(sqlite_db):
    with sqlite_db.connect() as store:
        store.conversation("hurt").append(HISTORY, CHAT)
    damage(sqlite_db, "DELETE FROM turnlog_calls")
    result = run_turnlog("verify", *sqlite_db.arguments)
    assert (result.returncode, "1/1" in result.stderr) == (1, True), result.stderr


def event(kind, **fields):
    return kind("default/c", 0, 1, **fields)


def issue(**fields):
    names = {"key": "k", "call_id": "a", "name": "n", "format": CHAT, "response_id": "r", "message_version": 1}
    return event(ev.ToolCallIssued, **names, **fields)


def reap(outcome="unknown"):
    why = {"reason": "hanging", "scope": "stale", "actor": "x", "outcome": outcome, "text": ""}
    return event(ev.ToolCallAborted, key="k", format=CHAT, **why)


BEGAN = event(ev.TurnBegan, turn_id="t", actor="x", lease_seconds=30)
OUTPUT = event(ev.ToolOutputRecorded, key="k", format=CHAT)


@pytest.mark.parametrize(
    ("events", "finding"),
    [
        ([issue(), OUTPUT, OUTPUT], "lifecycle"),
        ([issue(), reap(), OUTPUT], "lifecycle"),
        ([OUTPUT], "not open"),
        ([issue(), issue()], "again"),
        ([BEGAN, BEGAN], "has not ended"),
        ([replace(BEGAN, lease_seconds=None)], "wrong type"),
        ([event(ev.MessageAppended, format=CHAT, role="model", turn_id="t")], "fenced"),
        ([BEGAN, issue(turn_id="t"), reap()], "under a lease"),
        ([issue(state="waiting"), reap()], "waiting for a person"),
        ([issue(state="detached"), reap()], "detached"),
        ([issue(), event(ev.RetryScheduled, key="k", attempt=1, due_at=2), reap()], "retry"),
        ([issue(), event(ev.ToolCallStarted, key="k", actor="x"), reap("not_run")], "was not run"),
    ],
)
def test_the_audit_names_each_broken_promise(events, finding):
    numbered = [replace(event, originator_version=version) for version, event in enumerate(events, start=1)]
    assert list(audit(numbered[:-1])) == []
    [fault] = audit(numbered)
    assert finding in fault
