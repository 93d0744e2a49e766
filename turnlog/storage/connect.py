"""From a URL to a database."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from turnlog.domain.errors import ConfigurationError
from turnlog.storage.database import NO_KEY, Clock, Database
from turnlog.storage.encryption.master_keys import KEY_DB_VARIABLE, read_master_keys
from turnlog.storage.schema import encryption_of, prepare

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


def open_prepared(
    url: str,
    *,
    migrate: bool,
    encryption_keys: Sequence[str] | str | None = None,
    key_db: str | None = None,
    prepare_tables: Callable[[Database], object] | None = None,
    **options: Any,
) -> Database:
    """Open a database whose tables are up to date, or can be brought up to date. With keys it is encrypted."""
    if url.endswith("/:memory:") and encryption_keys is None:
        encryption_keys = ()  # nothing of it is at rest, and it must not claim the environment's key database
    masters, prepare_tables = read_master_keys(encryption_keys), prepare_tables or partial(prepare, migrate=migrate)
    if key_db is None and (masters or encryption_keys is None):
        key_db = os.environ.get(KEY_DB_VARIABLE) or None
    if key_db is not None and not masters:
        raise ConfigurationError("A key database needs encryption_keys, and none is set. See TURNLOG_ENCRYPTION_KEYS.")
    if key_db is not None and not (isinstance(key_db, str) and key_db != url):
        raise ConfigurationError("key_db must be the URL of another database.")
    if key_db is not None and key_db.endswith("/:memory:") and not url.endswith("/:memory:"):
        raise ConfigurationError("key_db cannot be in memory: every conversation would be lost with the process.")
    with ExitStack() as opened:
        database = opened.enter_context(closing(open_database(url, **options)))
        if (found := encryption_of(database)) is not None and found[1] is None:
            raise ConfigurationError(
                f"Cannot open {database.description}, which holds only a store's keys. Name it as key_db."
            )
        if masters:
            from turnlog.storage.encryption.opening import unlock  # only this needs the package cryptography

            options["schema"] = None if key_db and key_db.startswith("sqlite:") else options.get("schema")
            keys_home = None if key_db is None else opened.enter_context(closing(open_database(key_db, **options)))
            if keys_home is not None and keys_home.location == database.location:
                raise ConfigurationError(f"key_db is the store's own database, {database.description}. Name another.")
            database = unlock(database, masters, keys_home, prepare_tables, may_begin=migrate)
        elif found is not None:
            raise ConfigurationError(f"Cannot open {database.description}, which is encrypted. {NO_KEY}")
        else:
            prepare_tables(database)
        opened.pop_all()
    return database
