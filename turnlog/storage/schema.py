"""Bringing a database's tables up to date, and refusing one that is ahead.

All pending migrations run in one transaction, with the rebuilding that they ask for. So a process that is killed
in the middle leaves the database as it was.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from turnlog.domain.errors import ConfigurationError, CorruptLog
from turnlog.migrations import Migration, migrations
from turnlog.storage import rebuild
from turnlog.storage.database import Database, Transaction, stream_id
from turnlog.storage.upgrade import complete_calls, upgrade

logger = logging.getLogger("turnlog.migrate")

Tracker = Callable[[Iterable[Any], str, int], Iterable[Any]]  # passes on items, given their name and their number
_CREATE_LEDGER = "CREATE TABLE IF NOT EXISTS turnlog_migrations (number INTEGER PRIMARY KEY, name TEXT NOT NULL);"
_LOG_EVERY_SECONDS = 5
_WITH_ENCRYPTION = 16  # the migration that has its tables
_WITH_KEY_PREFIXES = 20


def log_progress(items: Iterable[Any], description: str, total: int) -> Iterator[Any]:
    """Tell of slow work as a warning, which shows even where logging is not configured."""
    told = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() > told + _LOG_EVERY_SECONDS:
            told = time.monotonic()
            logger.warning("Upgrading the database. %s: %d of %d", description, done, total)
        yield item


def prepare(database: Database, *, migrate: bool, track: Tracker = log_progress) -> list[str]:
    """Return the migrations that were applied. An up-to-date database is only read, so it needs no DDL rights."""
    if not _pending(database, database.applied_migrations()):
        return []
    if not migrate:
        raise ConfigurationError(f"The tables in {database.description} are missing or old. Run `turnlog migrate`.")
    with database.migrating() as tx:
        tx.run_script(_CREATE_LEDGER)
        applied = {number for (number,) in tx.query("select_migrations", {})}
        missing = _pending(database, applied)
        for migration in track(missing, "Migrations", len(missing)) if applied and missing else missing:
            tx.run_script(migration.sql)
            tx.execute("insert_migration", {"number": migration.number, "name": migration.name})
        if applied:
            _rebuild(database, tx, missing, track, applied=max(applied))
            if _WITH_KEY_PREFIXES not in applied and not any(migration.rebuilds for migration in missing):
                for _ in track(complete_calls(tx), "Calls", tx.query("count_calls", {})[0][0]):
                    pass
    return [migration.name for migration in missing]


def encryption_of(database: Database) -> tuple[str, bytes | None] | None:
    """Give the id of the encrypted store that a database belongs to, and its standing unless it is a key database."""
    rows = database.query("select_encryption", {}) if _WITH_ENCRYPTION in database.applied_migrations() else []
    return (rows[0][0], rows[0][1]) if rows else None


def _pending(database: Database, applied: set[int]) -> list[Migration]:
    known = migrations(database.dialect)
    if unknown := applied - {migration.number for migration in known}:
        raise ConfigurationError(
            f"{database.description} was written by a newer turnlog: it has migration {max(unknown)}, and this "
            f"version knows up to {known[-1].number}. Upgrade turnlog."
        )
    return [migration for migration in known if migration.number not in applied]


def _rebuild(database: Database, tx: Transaction, missing: list[Migration], track: Tracker, *, applied: int) -> None:
    streams: Iterable[str]
    if any(migration.rebuilds for migration in missing):
        streams, total = rebuild.streams(tx), rebuild.count_conversations(tx)
    else:
        names = {name for migration in missing for name in migration.rebuilds_some}
        streams = sorted({stream_id(*row) for name in names for row in tx.query(name, {})})
        total = len(streams)
    for stream in track(streams, "Conversations", total) if total else ():
        try:
            if skipped := upgrade(database, tx, stream, applied=applied):
                logger.warning("%d damaged event(s) of %r were passed over. Run `turnlog verify`.", skipped, stream)
        except CorruptLog as error:  # it does not decrypt, which must not keep the whole store closed
            logger.warning("%r was passed over. %s", stream, error.detail)
