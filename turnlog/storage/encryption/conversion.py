"""Encrypting what is in clear, and rotating the master key. Both are safe beside writers, and can be run again.

A conversation is encrypted whole, in one transaction, by its first write or by `turnlog encrypt`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from turnlog.domain.errors import ConfigurationError, CorruptLog, quoted
from turnlog.projections.base import Row, Table
from turnlog.projections.calls import CALLS
from turnlog.projections.details import DetailsProjection
from turnlog.storage.database import CIPHERTEXT, NO_LIMIT, Queryable, Transaction, keys_of, stream_id
from turnlog.storage.encryption.ciphers import CipherKey
from turnlog.storage.encryption.columns import BY_TABLE
from turnlog.storage.encryption.key_store import BATCH, KeyStore
from turnlog.storage.encryption.rows import DIGEST, encrypt_params, encrypt_rows
from turnlog.storage.event_log import PAGE_BYTES, PAGE_EVENTS
from turnlog.storage.rebuild import holding
from turnlog.storage.tables import ANSWERS, ATTACHMENTS, CHUNKS, CONVERSATION_KEYS, EVENTS

_ANSWERS_AT_ONCE = 50


def marks_of(source: Queryable, stream: str) -> list[bytes]:
    """How a conversation's first event and its head begin. They name the same key, unless one was changed."""
    return [mark for mark in source.query("select_key_marks", keys_of(stream))[0] if mark is not None]


def mark_of(source: Queryable, stream: str) -> bytes | None:
    """The mark of a conversation's key, or some clear text. None if there is no such conversation."""
    marks = marks_of(source, stream)
    return next((mark for mark in marks if mark.startswith(CIPHERTEXT)), marks[0] if marks else None)


def encrypt_conversation(keys: KeyStore, tx: Transaction, stream: str) -> CipherKey:
    """Encrypt what is in clear under an id, and give its conversation's key, or the store's if it has none."""
    with holding(tx, stream):
        mark = mark_of(tx, stream)
        is_clear = mark is not None and not mark.startswith(CIPHERTEXT)
        if is_clear:
            key, rows = keys.make(stream)
            tx.insert(CONVERSATION_KEYS, **keys_of(stream), rows=rows)
        elif (found := keys.store_key if mark is None else keys.find(tx, [(stream, mark)]).get(mark)) is not None:
            key = found
        else:
            raise CorruptLog(f"The key of {quoted(stream)} is not on record, or was destroyed.")
        conversion = _Conversion(keys, tx, stream, key)
        conversion.events(until=NO_LIMIT if is_clear else 0)  # those below 0 tell of earlier erasures
        conversion.answers()
        if is_clear:
            conversion.the_rest()
    return key


class _Conversion:
    def __init__(self, keys: KeyStore, tx: Transaction, stream: str, key: CipherKey) -> None:
        self._keys, self._tx, self._stream, self._key = keys, tx, stream, key
        self._ids = keys_of(stream)

    def events(self, *, until: int) -> None:
        bounds = {"after": -NO_LIMIT, "until": until, "limit": PAGE_EVENTS, "room": PAGE_BYTES}
        while page := self._tx.query("select_event_page", self._ids | bounds):
            rows = [(version, commit, at, topic, state, message) for commit, version, topic, state, at, message in page]
            self._rewrite(EVENTS, [row for row in rows if not row[4].startswith(CIPHERTEXT)])
            bounds["after"] = rows[-1][0]

    def answers(self) -> None:
        after = ""
        while page := self._tx.query("select_answers", self._ids | {"after": after, "limit": _ANSWERS_AT_ONCE}):
            self._rewrite(ANSWERS, [row for row in page if not row[-1].startswith(CIPHERTEXT)])
            after = page[-1][0]

    def the_rest(self) -> None:
        query, ids = self._tx.query, self._ids
        for table in (CALLS, DetailsProjection.table):
            self._rewrite(table, query(f"all_{table.name}", dict(ids)))
        for (snapshot,) in query("select_state", dict(ids)):
            self._tx.execute(
                "update_snapshot", encrypt_params(self._keys, ids | {"snapshot": snapshot}, lambda: self._key)
            )
        for (turn,) in query("select_chunk_turns", dict(ids)):
            bounds = {"turn": turn, "after": 0, "limit": PAGE_EVENTS, "room": PAGE_BYTES}
            while page := query("select_chunks", ids | bounds):
                self._rewrite(CHUNKS, [(turn, number, 0, 0, data) for number, data in page])
                bounds["after"] = page[-1][0]
        for (digest,) in query("select_attachment_digests", dict(ids)):
            if len(digest) == DIGEST:  # one at a time, since each may be large
                self._rewrite(ATTACHMENTS, query("take_attachment", ids | {"digest": digest}))

    def _rewrite(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            encrypted = encrypt_rows(self._keys, table, self._stream, rows, lambda: self._key)
            self._tx.insert(_overwriting(table), **self._ids, rows=encrypted)


@cache
def _overwriting(table: Table) -> Table:
    return table if table.changing else replace(table, changing=tuple(BY_TABLE[table.name]))


def streams_in_clear(keys: KeyStore) -> Iterator[str]:
    """Yield each id under which something is in clear. Whoever encrypts it meanwhile may get an id twice."""
    for statement in ("select_clear_heads", "select_clear_events", "select_clear_answers"):
        place = ("", "")
        while rows := keys.main.query(
            statement, {"tenant": place[0], "conversation": place[1], "magic": CIPHERTEXT, "limit": BATCH}
        ):
            yield from (stream_id(*row) for row in rows)
            place = rows[-1]


def rewrap_keys(keys: KeyStore, on_fault: Callable[[str], object]) -> Iterator[str]:
    """Wrap each conversation's key under the master key that is now in use, and yield its stream."""
    home, place = keys.key_db or keys.main, {"tenant": "", "conversation": "", "key_id": ""}
    while rows := home.query("select_keys_to_rewrap", place | {"master": keys.master.mark, "limit": BATCH}):
        with home.transaction() as tx:
            for *ids, old in rows:
                place = dict(zip(place, ids, strict=True))
                try:
                    wrapped = keys.rewrapped(stream_id(*ids[:2]), old)
                except (CorruptLog, ConfigurationError) as error:  # it must not keep the others under the old key
                    on_fault(f"{stream_id(*ids[:2])}: {error.detail}")
                else:
                    tx.execute("rewrap_key", place | {"old": old, "wrapped": wrapped})
        yield from (stream_id(*row[:2]) for row in rows)


def streams_with_destroyed_keys(keys: KeyStore) -> Iterator[tuple[str, str]]:
    """Yield the stream and the id of each key that an erasure has destroyed in the key database."""
    place = {"tenant": "", "conversation": "", "key_id": ""}
    while keys.key_db is not None and (rows := keys.key_db.query("select_destroyed_keys", place | {"limit": BATCH})):
        yield from ((stream_id(tenant, conversation), id) for tenant, conversation, id in rows)
        place = dict(zip(place, rows[-1], strict=True))
