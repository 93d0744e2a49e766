"""The upgrade of conversations in which format 2 stored a provider's state without knowing it."""

import json
import re
from contextlib import closing

import pytest

from tests.formats import wire
from tests.formats.wire import ANTHROPIC, CHAT, GEMINI, RESPONSES
from tests.stored import scene
from tests.support.commands import turnlog as command
from tests.support.paths import ROOT
from turnlog.client.embedded import Embedded
from turnlog.client.store import Store
from turnlog.domain import jsonio
from turnlog.domain.ids import mint
from turnlog.services.context import Caller
from turnlog.storage import schema
from turnlog.storage.queries.settling import KeyedCalls

SETTING = {"type": "configuration_update", "reasoning": {"effort": "high"}}
SIGNED = {"role": "assistant", "content": [{"type": "compaction", "content": "They met.", "signature": "c2ln"}]}
CALL = {"type": "function_call", "call_id": "c1", "name": "delete", "namespace": "crm", "arguments": "{}"}
REFUND = {"type": "mcp_call", "id": "mcp_1", "name": "refund", "arguments": "{}", "output": "Paid back."}


def said(format, role, message=None, **fields):
    message = message or (wire.answer if role == "model" else wire.say)(format)[0]
    return "MessageAppended", {"format": format, "verbatim": False, "role": role, **fields}, message


ISSUED = {"key": mint("tc", 3, 1), "call_id": "c1", "name": "delete", "format": RESPONSES}
SHOT = wire.show(ANTHROPIC, wire.image_block(ANTHROPIC, wire.png(2001, 9)))[0]
HOLLOW = wire.show(CHAT, wire.image_block(CHAT, ""))[0]
LOGS = {
    "plain": [said(ANTHROPIC, "user"), said(RESPONSES, "model"), said(GEMINI, "user")],
    "one image": [said(ANTHROPIC, "user", SHOT)],
    "setting": [
        said(RESPONSES, "model", SETTING),
        said(RESPONSES, "model", continues=True),
        *[said(RESPONSES, role) for role in ("user", "model") * 10],
        said(RESPONSES, "user"),
    ],
    "compacted": [said(ANTHROPIC, "user"), said(ANTHROPIC, "model", SIGNED), said(ANTHROPIC, "model", SIGNED)],
    "hosted": [said(RESPONSES, "user"), said(RESPONSES, "model", REFUND)],
    "namespace": [
        said(RESPONSES, "user"),
        said(RESPONSES, "model", CALL),
        ("ToolCallIssued", ISSUED | {"response_id": mint("resp", 2, 1), "message_version": 2}, None),
    ],
    "images": [said(ANTHROPIC, "user", SHOT)] * 21,
    "hollow": [said(CHAT, "user", HOLLOW, verbatim=True)],
}


def cell(db, value):
    digits = jsonio.dumps(value).hex()
    return "NULL" if value is None else f"decode('{digits}', 'hex')" if db.is_postgres else f"x'{digits}'"


def with_logs(db, logs):
    scene.restore(db, ROOT / "tests/stored/format-2")
    rows = [
        f"('old', '{id}', {version}, 1, 1, '{topic}.1', {cell(db, state)}, {cell(db, message)})"
        for id, log in logs.items()
        for version, (topic, state, message) in enumerate(log, 1)
    ]
    columns = "tenant, conversation, version, commit_id, at, topic, state, message"
    db.sql(f"INSERT INTO turnlog_events ({columns}) VALUES {', '.join(rows)}")
    return db


@pytest.fixture
def old(db):
    return with_logs(db, LOGS)


@pytest.fixture
def replayed(monkeypatch):
    replayed, upgrade = [], schema.upgrade

    def noting(database, tx, stream, **options):
        replayed.append(stream)
        return upgrade(database, tx, stream, **options)

    monkeypatch.setattr(schema, "upgrade", noting)
    return replayed


def test_only_what_may_hold_such_state_is_replayed_and_its_epoch_rises_once(old, replayed):
    with old.connect(tenant="old") as store:
        ids = {stream.removeprefix("old/") for stream in replayed if stream.startswith("old/")}
        assert ids == LOGS.keys() - {"plain"}
        assert {id: store.conversation(id).info().epoch for id in ids} == dict.fromkeys(ids, 1) | {"one image": 0}

        setting = store.conversation("setting")
        assert setting.transcript(RESPONSES, last_turns=1).messages == [SETTING, *wire.say(RESPONSES)]
        assert [message.role for message in setting.messages(limit=50).messages[:2]] == ["system", "assistant"]
        assert store.conversation("compacted").transcript(ANTHROPIC).messages == [SIGNED]
        assert "Paid back." in json.dumps(store.conversation("hosted").transcript(CHAT).messages)
        assert store.conversation("namespace").call("c1").namespace == "crm"
        assert "has no bytes" in json.dumps(store.conversation("hollow").transcript(CHAT).messages)
        images = store.conversation("images")
        assert images.transcript(ANTHROPIC).epoch < images.rewind(1).epoch
    old.sql("DELETE FROM turnlog_events WHERE conversation = 'plain'")  # it was given no head
    assert command("verify", *old.arguments).status == 0


def test_a_plain_call_is_found_by_its_key_without_a_replay(db, replayed, monkeypatch):
    monkeypatch.setattr("turnlog.storage.upgrade._CALLS_AT_ONCE", 2)
    scene.restore(db, ROOT / "tests/stored/format-2")

    with closing(db.open_engine()) as engine:
        rows = db.sql("SELECT tenant, conversation, state FROM turnlog_calls")
        assert {state for tenant, id, state in rows if f"{tenant}/{id}" not in replayed} >= {"answered", "aborted"}
        for tenant in {tenant for tenant, *_ in rows}:
            calls = Store(Embedded(engine, Caller(tenant, "test", "admin"))).calls(limit=1000).calls
            found = KeyedCalls(engine.database).find(tenant, [call.idempotency_key for call in calls])
            assert [row.call.key for row in found.values()] == [call.key for call in calls]
    assert command("verify", *db.arguments).status == 0


def test_a_damaged_call_does_not_stop_the_upgrade(db):
    scene.restore(db, ROOT / "tests/stored/format-2")
    db.sql(f"UPDATE turnlog_calls SET rest = {cell(db, {})}")

    assert [command(name, *db.arguments).status for name in ("migrate", "verify", "rebuild", "verify")] == [0, 1, 0, 0]


def test_a_turn_in_which_a_message_had_landed_verifies_and_is_owed_no_answer(db):
    id, lease = mint("turn", 1, 1), 30_000_000
    with_logs(
        db, {"live": [("TurnBegan", {"turn_id": id, "actor": "app", "lease_seconds": 30.0}, None), said(CHAT, "user")]}
    )
    snapshot = {"version": 2, "created_at": 1, "updated_at": 1, "last_message_at": 1, "last_input": 2, "last_turn": id}
    snapshot |= {"format": CHAT, "turn": {"id": id, "origin": id, "lease": lease, "claims": False}, "open_calls": 0}
    db.sql(
        "INSERT INTO turnlog_conversations (tenant, conversation, version, tip, created_at, updated_at, "
        "last_message_at, turn_id, lease, lease_until, grace, snapshot) "
        f"VALUES ('old', 'live', 2, 1, 1, 1, 1, '{id}', {lease}, {lease + 1}, 0, {cell(db, snapshot)})"
    )
    assert command("migrate", *db.arguments).status == command("verify", *db.arguments).status == 0
    with db.connect(tenant="old", clock=lambda: scene.NOW) as store:
        assert store.conversation("live").info().turn_id == id
        assert store.repair().turns_ended == 1
        assert store.conversations(needs_answer=True).conversations == []


def test_an_export_of_format_2_gains_the_same_facts_when_it_is_imported(sqlite_db, tmp_path):
    with sqlite_db.connect() as store:
        store.conversation("c").append([*wire.say(ANTHROPIC), SIGNED], ANTHROPIC)
    exported = command("export", "c", "--events", *sqlite_db.arguments).data
    assert b',"compacts":true' in exported
    (file := tmp_path / "old.jsonl").write_bytes(re.sub(rb',"compacts":true|,"checksum":"[^"]*"', b"", exported))

    assert command("import", file, "--prefix", "old-", *sqlite_db.arguments).status == 0
    with sqlite_db.connect() as store:
        assert store.conversation("old-c").transcript(ANTHROPIC).messages == [SIGNED]
