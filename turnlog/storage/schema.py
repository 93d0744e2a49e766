"""Bringing a database's tables up to date, and refusing one that is ahead."""

from __future__ import annotations

from turnlog.domain.errors import ConfigurationError
from turnlog.migrations import Migration, migrations
from turnlog.storage.database import Database

CREATE_LEDGER = "CREATE TABLE IF NOT EXISTS turnlog_migrations (number INTEGER PRIMARY KEY, name TEXT NOT NULL)"


def pending(database: Database, applied: set[int]) -> list[Migration]:
    known = migrations(database.dialect)
    if unknown := applied - {migration.number for migration in known}:
        raise ConfigurationError(
            f"{database.description} was written by a newer turnlog: it has migration {max(unknown)}, and this "
            f"version knows up to {known[-1].number}. Upgrade turnlog."
        )
    return [migration for migration in known if migration.number not in applied]


def prepare(database: Database, *, migrate: bool) -> list[str]:
    """Return the migrations that were applied. An up-to-date database is only read, so it needs no DDL rights."""
    if not pending(database, database.applied_migrations()):
        return []
    if not migrate:
        raise ConfigurationError(f"The tables in {database.description} are missing or old. Run `turnlog migrate`.")
    return database.apply_migrations()
