"""From a URL to a database."""

from __future__ import annotations

from typing import Any

from turnlog.domain.errors import ConfigurationError
from turnlog.storage.database import Clock, Database
from turnlog.storage.schema import prepare

DB_TIMEOUT = 10.0  # seconds
MOST_DB_TIMEOUT = 86_400.0


def open_database(
    url: str,
    *,
    schema: str | None = None,
    pool_size: int = 10,
    clock: Clock | None = None,
    db_timeout: float = DB_TIMEOUT,
) -> Database:
    if not (isinstance(db_timeout, int | float) and 0 < db_timeout <= MOST_DB_TIMEOUT):
        raise ConfigurationError("db_timeout must be a number of seconds above 0, and a day at most.")
    scheme, found, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/") and len(rest) > 1:
        if schema is not None:
            raise ConfigurationError("A schema can be named only for PostgreSQL.")
        if "?" in rest:  # it would become part of the file's name, and so open another database than was meant
            raise ConfigurationError("An SQLite URL takes no options. Leave out the '?' and what follows it.")
        from turnlog.storage.sqlite.database import SQLite

        return SQLite(rest[1:], clock, db_timeout)
    if scheme in ("postgresql", "postgres") or (not found and "=" in url):
        from turnlog.storage.postgres.database import Postgres

        return Postgres(url, schema, pool_size, clock, db_timeout)
    if found and scheme.startswith(("sqlite+", "postgresql+")):
        raise ConfigurationError(f"The database URL names a driver. Begin it with {scheme.partition('+')[0]}:// alone.")
    raise ConfigurationError(
        "The database URL is not one that turnlog reads. Use sqlite:///relative.db, sqlite:////absolute.db "
        "or postgresql://user@host/database."
    )


def open_prepared(url: str, *, migrate: bool, **options: Any) -> Database:
    """Open a database whose tables are up to date, or can be brought up to date."""
    database = open_database(url, **options)
    try:
        prepare(database, migrate=migrate)
    except BaseException:
        database.close()
        raise
    return database
