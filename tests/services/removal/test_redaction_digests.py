"""Nothing that a redaction leaves depends on the text, so no guess can be tested against it."""

import base64
import json
import re

import pytest

import turnlog
from tests.services.removal.test_redaction import CARD, stored_bytes
from tests.support.chat import CHAT, calls, output, user
from tests.support.commands import turnlog as command
from turnlog.domain import content
from turnlog.services.search.terms import terms

OTHER_CARD = "5500005555555559"


def cells(db, table, column):
    """Without the random part of the ids that turnlog mints."""
    rows = db.sql(f"SELECT {column} FROM {table} WHERE conversation = 'c'")
    return sorted(re.sub(r"_[0-9a-f]{8}\b", "", repr(row)) for row in rows)


def digests(db):
    """Those in the events, and those in columns."""
    with db.connect() as store:
        found = [event.data.get("digest") for event in store.conversation("c").events()]
    for table, fields in content.TABLES.items():
        for column in fields.digests:
            found.append(cells(db, table, column))
    return found


def fill(db, clock, card):
    file = "data:text/csv;base64," + base64.b64encode(f"{card}\n".encode() * 1000).decode()
    history = json.dumps([user(card), user([{"type": "file", "file": {"file_data": file}}])]).encode()
    assert command("import", "-", "--id", "c", *db.arguments, stdin=history).status == 0
    with db.connect(clock=clock) as store:
        chat = store.conversation("c")
        chat.update(metadata={"card": card})
        chat.append([user(card), calls("done", "late", "settled")], CHAT, idempotency_key="append")
        chat.record_output("done", card, idempotency_key="output")
        for id in ("late", "settled"):
            chat.abort(id, "hanging")
        chat.record_output("late", card)
        chat.settle("settled", ran=True, output=card)
        assert store.search(card).hits


def test_the_digests_that_are_left_are_the_same_whatever_the_text_was(db, clock):
    before, after = [], []
    for card in (CARD, OTHER_CARD):
        fill(db, clock, card)
        before.append(digests(db))
        with db.connect(clock=clock) as store:
            store.conversation("c").redact([card])
            after.append(digests(db))
            store.conversation("c").erase()
    assert sum(one != other for one, other in zip(*before, strict=True)) == 9
    assert after[0] == after[1]


def test_sqlites_pages_lose_the_search_terms_before_the_receipt(sqlite_db, sqlite_store):
    term = terms("default", None, [CARD])[0][2:].encode()  # FTS5 stores a shared prefix once
    sqlite_store.conversation("c").append([user(CARD)], CHAT)
    assert sqlite_store.search(CARD).hits and term in stored_bytes(sqlite_db)
    sqlite_store.conversation("c").redact([CARD])
    assert term not in stored_bytes(sqlite_db)


def test_a_request_that_is_sent_again_gets_its_first_answer_and_stores_nothing(chat):
    first = chat.append([user(CARD)], CHAT, idempotency_key="k")
    for _ in range(2):
        chat.redact([CARD])
        assert chat.append([user(CARD)], CHAT, idempotency_key="k") == first
    with pytest.raises(turnlog.IdempotencyKeyReused):
        chat.record_output("a", "ok", idempotency_key="k")
    assert CARD not in str(chat.events())


def test_a_request_that_format_2_has_answered_is_known_before_and_after(db):
    with db.connect() as store:
        chat = store.conversation("c")
        first = chat.append([user(CARD)], CHAT, idempotency_key="k")
        db.sql("UPDATE turnlog_idempotency SET fingerprint = substr(fingerprint, 1, 16)")
        assert chat.append([user(CARD)], CHAT, idempotency_key="k") == first
        chat.redact([CARD])
        assert db.sql("SELECT length(fingerprint) FROM turnlog_idempotency") == [(0,)]
        assert chat.append([user(CARD)], CHAT, idempotency_key="k") == first


def test_a_worker_that_sends_its_output_again_does_not_bring_the_text_back(db, clock):
    fill(db, clock, CARD)
    with db.connect(clock=clock) as store:
        chat = store.conversation("c")
        chat.redact([CARD])
        assert chat.record_output("done", CARD, idempotency_key="output").status == "recorded"
        for again in (
            lambda: chat.record_output("done", CARD),
            lambda: chat.append([output("done", CARD)], CHAT),
            lambda: chat.record_output("late", CARD),
            lambda: chat.settle("settled", ran=True, output=CARD),
        ):
            with pytest.raises(turnlog.Conflict):
                again()
    assert CARD.encode() not in stored_bytes(db)
