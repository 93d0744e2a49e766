"""A database that is moved by export and import still knows what was removed from it."""

import json

import pytest

import turnlog
from tests.conftest import Db
from tests.support.chat import CHAT, answer, user
from tests.support.commands import turnlog as command
from turnlog.storage.queries import erasure

RECEIPTS = "SELECT tenant, conversation, receipt_id, at, actor, events, kind FROM turnlog_erasures ORDER BY 1, 2, 3"
OLD = [user("A secret."), answer("Noted.")]


@pytest.fixture
def other(tmp_path):
    return Db(f"sqlite:///{tmp_path}/other.db")


def with_removals(db):
    with db.connect() as store, db.connect(tenant="acme") as theirs:
        for chat in (*map(store.conversation, ("gone", "reused", "reused")), theirs.conversation("theirs")):
            chat.append(OLD, CHAT, expected_version=0)
            chat.erase()
        store.conversation("reused").append([user("Anew. Oops.")], CHAT)
        store.conversation("reused").redact(["Oops."])
    return db


def export(db, *options):
    return command("export", "--events", *options, *db.arguments)


def take(db, data, *options):
    return command("import", "-", *options, *db.arguments, stdin=data)


@pytest.mark.parametrize("direction", ["from", "to"])
def test_an_id_stays_erased_after_a_move(db, other, direction, monkeypatch):
    monkeypatch.setattr(erasure, "BATCH", 2)
    source, target = (db, other) if direction == "from" else (other, db)
    exported = export(with_removals(source), "--all-tenants")

    assert exported.errors.endswith("Exported 1 conversation and 5 removal receipts.\n")
    assert b"secret" not in exported.data
    assert take(target, exported.data)[:2] == (0, b"Imported 1 conversation and 5 removal receipts.\n")
    assert take(target, exported.data)[:2] == (0, b"Imported 0 conversations (1 already there).\n")

    assert target.sql(RECEIPTS) == source.sql(RECEIPTS)
    with target.connect() as store:
        for id in ("gone", "reused"):
            with pytest.raises(turnlog.UnknownConversation, match="erased"):
                store.conversation(id).sync(OLD, CHAT)
        assert [each.id for each in store.conversations().conversations] == ["reused"]
    assert command("verify", *target.arguments).status == 0


def test_an_export_has_the_receipts_of_its_tenant_alone_and_none_if_it_names_conversations(db):
    with_removals(db)

    def receipts(*options):
        return {line["conversation_id"] for line in export(db, *options).lines if line["type"] == "Receipt"}

    assert (receipts(), receipts("--tenant", "acme"), receipts("reused")) == ({"gone", "reused"}, {"theirs"}, set())


def test_receipts_follow_a_prefix_and_a_tenant_but_not_another_id(db, other):
    data = export(with_removals(other)).data

    assert take(db, data, "--id", "new").status == 0 and not db.sql(RECEIPTS)
    assert take(db, data, "--prefix", "old/", "--tenant", "t").status == 0
    assert {row[:2] for row in db.sql(RECEIPTS)} == {("t", "old/gone"), ("t", "old/reused")}


def test_a_receipt_erases_nothing(db, other):
    with db.connect() as store:
        store.conversation("gone").append(OLD, CHAT)
        assert take(db, export(with_removals(other)).data).status == 0
        assert store.conversation("gone").transcript(CHAT).messages == OLD


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"checksum": "0"}, "changed after its export"),
        ({"at": "2024-01-31T12:00:00"}, "timezone"),
        ({"data": {"kind": "other"}}, "kind"),
        ({"data": {"events": 2**70}}, "events"),
        ({"data": {"actor": "\0"}}, "actor"),
        ({"data": {"receipt_id": "\0"}}, "receipt_id"),
    ],
)
def test_a_damaged_receipt_is_reported_and_the_rest_is_imported(db, other, change, complaint):
    lines = export(with_removals(other)).lines
    gone = next(line for line in lines if line["conversation_id"] == "gone")
    del gone["checksum"]
    gone |= change | {"data": gone["data"] | change.get("data", {})}

    done = take(db, "\n".join(map(json.dumps, lines)).encode())

    assert done.status == 2 and complaint in done.errors and "'gone'" in done.errors
    assert done.data == b"Imported 1 conversation (1 unreadable) and 3 removal receipts.\n"
