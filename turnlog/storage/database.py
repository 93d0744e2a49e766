"""What the store needs of a database."""

from __future__ import annotations

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from turnlog.domain.errors import ConfigurationError, quoted
from turnlog.domain.times import micros
from turnlog.projections.base import Row, Table

logger = logging.getLogger("turnlog.migrate")

Clock = Callable[[], float]
Params = dict[str, Any]
Question = tuple[str, Params]  # a named statement that only reads

NO_LIMIT = 2**62
TELL_EVERY_SECONDS = 5.0
CIPHERTEXT = b"\xfftl1"  # how an encrypted value begins. No UTF-8 does
UNDECRYPTED = CIPHERTEXT  # stands for a value that did not decrypt, so that only whoever parses it fails
WHY_UNDECRYPTED = "does not decrypt: it was changed or moved, or its key is lost"
IN_CLEAR = "needs_encryption"  # the constraint by which an encrypted database refuses any other
NO_KEY = "This process has no key for it: pass encryption_keys, or set TURNLOG_ENCRYPTION_KEYS."
CLOSED = "The store is closed. Connect again."


def stream_id(tenant: str, conversation: str) -> str:
    """Name a conversation's log. A tenant holds no slash, so the name can be split again."""
    return f"{tenant}/{conversation}"


def require_decrypted(conversation: str, value: bytes) -> None:
    """Tell a value that this process has no key for from a damaged one."""
    if value.startswith(CIPHERTEXT) and value != UNDECRYPTED:
        raise ConfigurationError(f"The conversation {quoted(conversation)} is encrypted. {NO_KEY}")


def keys_of(stream: str) -> Params:
    tenant, _, conversation = stream.partition("/")
    return {"tenant": tenant, "conversation": conversation}


def wait_to_migrate(try_lock: Callable[[], bool], description: str) -> None:
    """Wait for as long as another process migrates, and say so, since that can take minutes."""
    told = time.monotonic()
    while not try_lock():
        if time.monotonic() > told + TELL_EVERY_SECONDS:
            told = time.monotonic()
            logger.warning("Waiting for another process, which is upgrading %s or has it locked", description)
        time.sleep(0.02)


class DuplicateRow(Exception):
    """An insert met a row with the same key."""


@dataclass(slots=True)
class Write:
    """A guarded change to a conversation's head, and the rows that commit with it or not at all."""

    statement: str
    params: Params  # with `tenant` and `conversation`
    rows: list[tuple[Table, list[Row]]]


class Queryable(Protocol):
    """Whatever can run a named statement that only reads."""

    def query(self, name: str, params: Params) -> list[Row]: ...


class Transaction(ABC):
    @abstractmethod
    def query(self, name: str, params: Params) -> list[Row]: ...

    def query_all(self, questions: Sequence[Question]) -> list[list[Row]]:
        return [self.query(*question) for question in questions]

    @abstractmethod
    def execute(self, name: str, params: Params) -> int:
        """Run a named statement, and return how many rows it changed."""

    @abstractmethod
    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def run_script(self, sql: str) -> None:
        """Run a migration's statements."""

    def drop_key(self, stream: str) -> None:  # noqa: B027
        """Before a conversation's rows are deleted, see to it that its encryption key goes with them."""

    def write(self, write: Write) -> bool:
        """Do the write, unless its guard fails."""
        if not self.execute(write.statement, write.params):
            return False
        for table, rows in write.rows:
            self.insert(table, write.params["tenant"], write.params["conversation"], rows)
        return True


class Database(ABC):
    """Safe to share between threads. Every method raises `Unavailable` while the database is away."""

    dialect: str
    has_outbox: bool = False  # events get their positions after their commit, and not in it

    def __init__(self, description: str, clock: Clock | None) -> None:
        self.description = description  # fit for a log: it holds no password
        self.location = description  # the same for most spellings of one database's URL
        self.clock = clock  # stands in for the database's own, in tests
        self._offset = 0

    @abstractmethod
    def query(self, name: str, params: Params) -> list[Row]:
        """Run a named statement that only reads."""

    def query_all(self, questions: Sequence[Question]) -> list[list[Row]]:
        """Run several in order, in one round trip. Each sees what has been committed by the time that it starts."""
        return [self.query(*question) for question in questions]

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def write(self, write: Write) -> bool:
        """Commit the write durably, unless its guard fails. Raises `DuplicateRow`."""

    @abstractmethod
    def applied_migrations(self) -> set[int]: ...

    @abstractmethod
    def migrating(self) -> AbstractContextManager[Transaction]:
        """A transaction that no other migration runs beside. It has no deadline, and its schema exists."""

    @abstractmethod
    def close(self) -> None: ...

    def reserved(self) -> Database:
        """The same database, through a connection that is kept for heartbeats, so that no load can starve them."""
        return self

    @property
    def inner(self) -> Database:
        """The database itself, without any encryption around it."""
        return self

    def around(self, other: Database) -> Database:
        """Give another way into the same database the encryption that this one has."""
        return other

    def forget(self, stream: str) -> None:  # noqa: B027
        """Drop what is held of a conversation in memory."""

    def scrub(self) -> None:  # noqa: B027
        """After an erasure, clear deleted rows out of the database's files, where that can be done."""

    def drop_old_values(self) -> None:  # noqa: B027
        """After every row has been rewritten, clear out what the database itself has kept of the old ones."""

    def now(self) -> int:
        return self.note_time(self.query("select_clock", {})[0][0])

    def note_time(self, now: int) -> int:
        self._offset = now - time.monotonic_ns() // 1000
        return now

    def estimate_now(self) -> int:
        """Guess the database's time from its last reading. A write that relies on this must have it checked."""
        return micros(self.clock()) if self.clock else time.monotonic_ns() // 1000 + self._offset
