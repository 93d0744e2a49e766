"""A database that encrypts what is written to the one inside it, and decrypts what is read from that."""

from __future__ import annotations

import logging
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from turnlog.domain.errors import CorruptLog, KeyDestroyed, TurnlogError, Unavailable, quoted
from turnlog.projections.base import Row, Table
from turnlog.storage.database import (
    CIPHERTEXT,
    NO_LIMIT,
    Database,
    Params,
    Question,
    Transaction,
    Write,
    stream_id,
)
from turnlog.storage.encryption.ciphers import CipherKey
from turnlog.storage.encryption.conversion import encrypt_conversation, mark_of, marks_of
from turnlog.storage.encryption.key_store import KeyStore
from turnlog.storage.encryption.rows import EncryptedResult, encrypt_params, encrypt_rows, has_encrypted_results
from turnlog.storage.statements import UNDER_KEY, statements
from turnlog.storage.tables import CONVERSATION_KEYS

logger = logging.getLogger("turnlog")

UPKEEP_SECONDS = 1.0
_MOST_READS = 10  # of one statement, while erasures keep taking the keys of its rows


class _Cryptor:
    """What a database and a transaction do alike, each on its own inner one."""

    def __init__(
        self, keys: KeyStore, inner: Database | Transaction, begin: Callable[[], AbstractContextManager[Transaction]]
    ) -> None:
        self._keys, self._inner, self._begin = keys, inner, begin

    def query_all(self, questions: Sequence[Question]) -> list[list[Row]]:
        answers, results = self._read(questions)
        for index, result in results.items():
            if result.erased and not result.spans_conversations:
                raise KeyDestroyed(
                    f"The conversation {quoted(min(result.erased))} was erased, and its key destroyed. These rows are "
                    "from a backup of before that. `turnlog encrypt --finish-erasures` deletes them."
                )
            answers[index] = self._refilled(*questions[index], result.rows(), len(answers[index]))
        return answers

    def write(self, write: Write) -> bool:
        """The guard also checks that the conversation is under the key in use, so the cached one can be tried."""
        stream = stream_id(write.params["tenant"], write.params["conversation"])
        if write.statement == "insert_head":
            key, rows = self._keys.make(stream)
            encrypted = self._encrypted(write, stream, key, write.statement)
            encrypted.rows += [(CONVERSATION_KEYS, rows)] if rows else []
            if is_written := self._inner.write(encrypted):
                self._keys.remember(stream, key)
            return is_written
        guarded, tried = write.statement + UNDER_KEY, self._keys.cached(stream)
        if tried is not None and self._inner.write(self._encrypted(write, stream, tried, guarded)):
            return True
        key = self.key_of(stream)
        return (tried is None or key.mark != tried.mark) and self._inner.write(
            self._encrypted(write, stream, key, guarded)
        )

    def key_of(self, stream: str) -> CipherKey:
        """Find the key that a conversation is under now. One that is in clear is encrypted first, all of it."""
        if (mark := mark_of(self._inner, stream)) is None:
            return self._keys.store_key
        if not mark.startswith(CIPHERTEXT) and not self._keys.standing.is_whole:
            with self._begin() as tx:
                return encrypt_conversation(self._keys, tx, stream)
        if (key := self._keys.find(self._inner, [(stream, mark)]).get(mark)) is not None:
            return key
        if mark_of(self._inner, stream) != mark:  # it has just been erased, so the guard will fail
            return self._keys.store_key
        raise CorruptLog(f"The key of {quoted(stream)} is not on record. Its rows were changed, or the key was lost.")

    def _encrypted(self, write: Write, stream: str, key: CipherKey, statement: str) -> Write:
        def own_key() -> CipherKey:
            return key

        rows = [(table, encrypt_rows(self._keys, table, stream, rows, own_key)) for table, rows in write.rows]
        return Write(statement, encrypt_params(self._keys, write.params, own_key) | {"key_mark": key.mark}, rows)

    def _keyed(self, params: Params) -> Params:
        return encrypt_params(self._keys, params, lambda: self._keys.store_key)

    def _read(self, questions: Sequence[Question]) -> tuple[list[list[Row]], dict[int, EncryptedResult]]:
        """Give the answers, and by their index those that need decrypting, with their keys.

        An erasure may take a key away just after its rows were read. So a key counts as missing only when two reads
        lack it. All questions are asked again, since a later one may vouch for the answer to an earlier one.
        """
        lacked, dialect = set[tuple[str, bytes]](), self._keys.main.dialect
        for _ in range(_MOST_READS):
            answers = self._inner.query_all([(name, self._keyed(params)) for name, params in questions])
            results = {
                index: EncryptedResult(self._keys, self._inner, name, params, answers[index])
                for index, (name, params) in enumerate(questions)
                if answers[index] and has_encrypted_results(dialect, name)
            }
            if not (lacking := {one for result in results.values() for one in result.lacking} - lacked):
                break
            lacked |= lacking
        return answers, results

    def _refilled(self, name: str, params: Params, rows: list[Row], read: int) -> list[Row]:
        """A page that has lost erased conversations' rows must not pass for the end of its list."""
        if len(rows) == read or (limit := params.get("limit")) is None or "offset" in params:
            return rows
        if params.get("room", NO_LIMIT) < NO_LIMIT:  # a page that ends by bytes is the last only if it is empty
            return rows or self.query_all([(name, params | {"room": NO_LIMIT})])[0]
        wanted = int(params.get("wanted_rows") or limit)
        if read < limit or len(rows) >= wanted:
            return rows[:wanted]
        return self.query_all([(name, params | {"limit": 2 * limit, "wanted_rows": wanted})])[0][:wanted]


class EncryptedTransaction(Transaction):
    def __init__(self, keys: KeyStore, inner: Transaction) -> None:
        self._keys, self._inner = keys, inner
        self._cryptor = _Cryptor(keys, inner, lambda: nullcontext(inner))
        self._held: dict[str, CipherKey] = {}  # a transaction writes to a conversation under its head's lock

    def query(self, name: str, params: Params) -> list[Row]:
        return self._cryptor.query_all([(name, params)])[0]

    def execute(self, name: str, params: Params) -> int:
        def own_key() -> CipherKey:
            return self._key_of(stream_id(params["tenant"], params["conversation"]))

        name += UNDER_KEY if name + UNDER_KEY in statements(self._keys.main.dialect) else ""
        return self._inner.execute(name, encrypt_params(self._keys, params, own_key))

    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None:
        stream = stream_id(tenant, conversation)
        encrypted = encrypt_rows(self._keys, table, stream, rows, partial(self._key_of, stream))
        self._inner.insert(table, tenant, conversation, encrypted)

    def write(self, write: Write) -> bool:
        return self._cryptor.write(write)

    def run_script(self, sql: str) -> None:
        self._inner.run_script(sql)

    def drop_key(self, stream: str) -> None:
        self._held.pop(stream, None)
        for mark in set(marks_of(self._inner, stream)):
            if mark.startswith(CIPHERTEXT):
                self._keys.drop(self._inner, stream, mark)

    def _key_of(self, stream: str) -> CipherKey:
        if stream not in self._held:
            self._held[stream] = self._cryptor.key_of(stream)
        return self._held[stream]


class EncryptedDatabase(Database):
    def __init__(self, inner: Database, keys: KeyStore) -> None:
        super().__init__(inner.description, inner.clock)
        self.dialect, self.has_outbox = inner.dialect, inner.has_outbox
        self.keys, self._inner = keys, inner
        self._cryptor = _Cryptor(keys, inner, inner.transaction)
        self._closing = threading.Event()
        self._upkeep: threading.Thread | None = None

    def start_upkeep(self) -> None:
        """Hear of a new master key, and destroy the keys that a crash or a caller's own transaction has left."""
        given = (weakref.ref(self.keys), self._closing)  # a store that nobody closed must still be collected
        self._upkeep = threading.Thread(target=_keep_up, args=given, name="turnlog-keys", daemon=True)
        self._upkeep.start()

    @property
    def inner(self) -> Database:
        return self._inner

    def around(self, other: Database) -> Database:
        return EncryptedDatabase(other, self.keys)

    def reserved(self) -> Database:
        return self if (reserved := self._inner.reserved()) is self._inner else self.around(reserved)

    def query(self, name: str, params: Params) -> list[Row]:
        return self._cryptor.query_all([(name, params)])[0]

    def query_all(self, questions: Sequence[Question]) -> list[list[Row]]:
        return self._cryptor.query_all(questions)

    def write(self, write: Write) -> bool:
        return self._cryptor.write(write)

    def transaction(self) -> AbstractContextManager[Transaction]:
        return self._encrypting(self._inner.transaction())

    def migrating(self) -> AbstractContextManager[Transaction]:
        return self._encrypting(self._inner.migrating())

    def applied_migrations(self) -> set[int]:
        return self._inner.applied_migrations()

    def forget(self, stream: str) -> None:
        self.keys.forget(stream)

    def scrub(self) -> None:
        self._inner.scrub()
        try:
            self.keys.destroy_doomed()
        except Unavailable as error:
            raise Unavailable(
                "The rows are deleted. Their key is not destroyed yet, which any running process will see to. "
                f"{error.detail}"
            ) from None

    def note_time(self, now: int) -> int:
        return self._inner.note_time(now)

    def estimate_now(self) -> int:
        return self._inner.estimate_now()

    def close(self) -> None:
        self._closing.set()
        if self._upkeep is not None:
            self._upkeep.join()
        self._inner.close()
        if self.keys.key_db is not None:
            self.keys.key_db.close()

    @contextmanager
    def _encrypting(self, transaction: AbstractContextManager[Transaction]) -> Iterator[Transaction]:
        with transaction as tx:
            yield EncryptedTransaction(self.keys, tx)


def _keep_up(held: weakref.ref[KeyStore], closing: threading.Event) -> None:
    failing = False
    while not closing.wait(UPKEEP_SECONDS) and (keys := held()) is not None:
        try:
            keys.refresh()
            keys.destroy_doomed()
            failing = False
        except TurnlogError as error:
            if not failing:
                logger.warning("The encryption keys cannot be kept up to date: %s", error.detail)
            failing = True
        del keys
