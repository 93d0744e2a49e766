"""Where the keys are kept, and how one is made, wrapped and destroyed.

Each conversation has a random key, which a master key wraps. It is kept in the store's own database, where it commits
and is deleted with its conversation, or in a key database. There it is stored before anything is encrypted with it, and
destroyed after its conversation's erasure has committed. So a crash can leave a key too many, and never one too few.

The store has one key more, for what belongs to no conversation and for the digests that are looked up across them.
"""

from __future__ import annotations

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools import FIFOCache
from cryptography.exceptions import InvalidTag

from turnlog.domain.errors import ConfigurationError, CorruptLog, quoted
from turnlog.projections.base import Row
from turnlog.storage.database import CIPHERTEXT, Database, Queryable, Transaction, keys_of, stream_id
from turnlog.storage.encryption.ciphers import MARK, CipherKey, key_id
from turnlog.storage.tables import CONVERSATION_KEYS

_MOST_CACHED = 10_000
BATCH = 500


class StoreStanding(NamedTuple):
    """What is known of an encrypted store. It is wrapped with the store's key, so that nobody can change it."""

    store_key: str  # in hex
    is_whole: bool  # nothing is left in clear, so a row in clear is refused
    has_key_db: bool
    key_db_knows: bool = False  # which store it belongs to
    retired: Sequence[tuple[str, int]] = ()  # master keys that were rotated out lately, in hex, each with the time


class KeyStore:
    def __init__(self, main: Database, key_db: Database | None, masters: Sequence[bytes], store_id: str) -> None:
        self.main, self.key_db, self.store_id = main, key_db, store_id
        self.masters = {key.mark: key for key in map(CipherKey, masters)}  # the newest first
        self._retired: dict[bytes, CipherKey] = {}
        self._cached: FIFOCache[str, CipherKey] = FIFOCache(_MOST_CACHED)  # by stream
        self._lock = threading.Lock()

    # The store's own row

    def take_standing(self, wrapped: bytes) -> StoreStanding:
        self._master_mark = wrapped[:MARK]  # first, since a process that lacks this one must make no more keys
        self.standing = standing = StoreStanding(*json.loads(self._unwrap(wrapped, "")))
        self.store_key = CipherKey(bytes.fromhex(standing.store_key))
        self._retired = {key.mark: key for key in (CipherKey(bytes.fromhex(secret)) for secret, _ in standing.retired)}
        return standing

    def refresh(self) -> None:
        self.take_standing(self.main.reserved().query("select_encryption", {})[0][1])

    def wrapped_standing(self, standing: StoreStanding, master: CipherKey) -> bytes:
        return master.encrypt(json.dumps(standing).encode(), self._place(""))

    def change_standing(self, change: Callable[[StoreStanding], StoreStanding]) -> None:
        """Change it under its row's lock."""
        with self.main.transaction() as tx:
            standing, master = self._locked_standing(tx)
            tx.execute("update_encryption", {"standing": self.wrapped_standing(change(standing), master)})
        self.refresh()

    def rotate(self) -> None:
        """Put the newest master key in use, and keep the one that it replaces in the standing.

        A paused process or a caller's open transaction may yet commit a key under the old one, after all others have
        been rewrapped. That key must still open when the old master has been taken out of the settings.
        """
        now = self.main.now()
        with self.main.transaction() as tx:
            standing, old = self._locked_standing(tx)
            standing = standing._replace(retired=[*standing.retired, (old.secret.hex(), now)])
            tx.execute("update_encryption", {"standing": self.wrapped_standing(standing, self.newest_master)})
        self.refresh()

    def _locked_standing(self, tx: Transaction) -> tuple[StoreStanding, CipherKey]:
        """Give it with the master key that wraps it."""
        ((wrapped,),) = tx.query("lock_encryption", {})
        return self.take_standing(wrapped), self._master_with(wrapped[:MARK])

    @property
    def master(self) -> CipherKey:
        """The one that wraps new keys. It changes with `turnlog encrypt`, so that every process can have it by then."""
        return self._master_with(self._master_mark)

    @property
    def newest_master(self) -> CipherKey:
        return next(iter(self.masters.values()))

    # Conversations' keys

    def cached(self, stream: str) -> CipherKey | None:
        """It may be an erased namesake's. A write with it must have the head's mark checked."""
        with self._lock:
            return self._cached.get(stream)

    def remember(self, stream: str, key: CipherKey) -> None:
        with self._lock:
            self._cached[stream] = key

    def forget(self, stream: str) -> None:
        with self._lock:
            self._cached.pop(stream, None)

    def find(self, source: Queryable, wanted: Iterable[tuple[str, bytes]]) -> dict[bytes, CipherKey | None]:
        """Look keys up by stream and mark. A destroyed one is None, and a lost or changed one is left out."""
        found: dict[bytes, CipherKey | None] = {self.store_key.mark: self.store_key}
        missing: dict[str, set[tuple[str, str]]] = defaultdict(set)  # by tenant
        for stream, mark in wanted:
            if (key := self.cached(stream)) is not None and key.mark == mark:
                found[mark] = key
            elif mark not in found and mark.startswith(CIPHERTEXT):
                tenant, _, conversation = stream.partition("/")
                missing[tenant].add((conversation, key_id(mark)))
        for tenant, ids in missing.items():
            params = {"tenant": tenant, "conversations": json.dumps([conversation for conversation, _ in ids])}
            for conversation, id, wrapped in (self.key_db or source).query("select_conversation_keys", params):
                if (conversation, id) in ids:
                    with suppress(CorruptLog):
                        found[CIPHERTEXT + bytes.fromhex(id)] = self._key_in(stream_id(tenant, conversation), wrapped)
        return found

    def make(self, stream: str) -> tuple[CipherKey, list[Row]]:
        """Give a new key, and the rows that must commit with the first value that it encrypts."""
        key = CipherKey.new()
        rows: list[Row] = [(key_id(key.mark), self.master.encrypt(key.secret, self._place(stream)))]
        if self.key_db is None:
            return key, rows
        with self.key_db.transaction() as tx:
            tx.insert(CONVERSATION_KEYS, **keys_of(stream), rows=rows)
        return key, []

    def drop(self, tx: Transaction, stream: str, mark: bytes) -> None:
        """Call this in the transaction that erases a conversation."""
        params = keys_of(stream) | {"key_id": key_id(mark)}
        tx.execute("delete_conversation_key" if self.key_db is None else "insert_doomed_key", params)
        self.forget(stream)

    def destroy_doomed(self) -> None:
        """Destroy the keys of the erasures that have committed. The rows stay, to tell them from lost keys."""
        while self.key_db is not None and (doomed := self.main.query("select_doomed_keys", {"limit": BATCH})):
            named = [dict(zip(("tenant", "conversation", "key_id"), row, strict=True)) for row in doomed]
            with self.key_db.transaction() as tx:
                for params in named:
                    tx.execute("destroy_conversation_key", params)
            self.key_db.scrub()
            with self.main.transaction() as tx:
                for params in named:
                    tx.execute("delete_doomed_key", params)

    def rewrapped(self, stream: str, wrapped: bytes) -> bytes:
        return self.master.encrypt(self._unwrap(wrapped, stream), self._place(stream))

    def _key_in(self, stream: str, wrapped: bytes | None) -> CipherKey | None:
        if wrapped is None:
            return None
        self.remember(stream, key := CipherKey(self._unwrap(wrapped, stream)))
        return key

    def _unwrap(self, wrapped: bytes, stream: str) -> bytes:
        try:
            return self._master_with(wrapped[:MARK]).decrypt(wrapped, self._place(stream))
        except (InvalidTag, ValueError):
            whose = quoted(stream) if stream else "the store"
            raise CorruptLog(f"The stored key of {whose} was changed, or moved from another place.") from None

    def _master_with(self, mark: bytes) -> CipherKey:
        if (master := self.masters.get(mark) or self._retired.get(mark)) is None:
            raise ConfigurationError(
                f"The encryption key is wrong: {self.main.description} needs the key with the id {key_id(mark)}, and "
                f"this process has {', '.join(map(key_id, self.masters))}. Add it to the encryption keys."
            )
        return master

    def _place(self, stream: str) -> bytes:
        return f"{self.store_id}\0{stream}".encode()
