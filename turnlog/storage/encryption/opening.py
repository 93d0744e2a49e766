"""Checking a process's keys against its database, and turning encryption on. A refusal changes nothing."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence

from turnlog.domain.errors import ConfigurationError
from turnlog.storage.database import CIPHERTEXT, IN_CLEAR, Database, Transaction
from turnlog.storage.encryption.ciphers import CipherKey
from turnlog.storage.encryption.database import EncryptedDatabase, EncryptedTransaction
from turnlog.storage.encryption.key_store import KeyStore, StoreStanding
from turnlog.storage.schema import encryption_of
from turnlog.storage.statements import statements

# Every write adds a row to one of these tables.
_GUARDED = {"events": "state", "chunks": "data", "idempotency": "answer", "renderings": "memory"}
_REFUSALS = {
    "sqlite": "CREATE TRIGGER turnlog_{table}_{name} BEFORE INSERT ON turnlog_{table} "
    "WHEN substr(new.{column}, 1, 4) <> x'{magic}' BEGIN SELECT RAISE(ABORT, '{name}'); END;\n",
    "postgres": "ALTER TABLE turnlog_{table} ADD CONSTRAINT {name} "
    "CHECK (substr({column}, 1, 4) = decode('{magic}', 'hex')) NOT VALID;\n",
}


def unlock(
    main: Database,
    masters: Sequence[bytes],
    key_db: Database | None,
    prepare: Callable[[Database], object],
    *,
    may_begin: bool,
) -> EncryptedDatabase:
    """`prepare` brings a database's tables up to date. A store in clear is encrypted from now, if it `may_begin`."""
    if (found := encryption_of(main)) is None:
        _require_own(main, key_db, None)
        if not may_begin:
            raise ConfigurationError(f"{main.description} is not encrypted yet. Run `turnlog encrypt`.")
        for database in (main,) if key_db is None else (key_db, main):
            prepare(database)
        found = _turn_on(main, masters, has_key_db=key_db is not None)
    keys = KeyStore(main, key_db, masters, found[0])
    standing = keys.take_standing(found[1] or b"")
    if standing.has_key_db != (key_db is not None):
        where = "in a key database. Name that" if standing.has_key_db else "in itself, and cannot move them. Name none"
        raise ConfigurationError(
            f"{main.description} keeps its conversations' keys {where} with key_db, or TURNLOG_KEY_DB."
        )
    _require_own(main, key_db, keys)
    encrypted = EncryptedDatabase(main, keys)
    if key_db is not None:
        prepare(key_db)
        if not standing.key_db_knows:
            keys.change_standing(lambda _: _claim(key_db, keys))
    prepare(encrypted)
    encrypted.start_upkeep()
    return encrypted


def _claim(key_db: Database, keys: KeyStore) -> StoreStanding:
    """It runs under the standing's lock, so of processes that start together with different ones, only one passes."""
    if not keys.standing.key_db_knows:
        with key_db.transaction() as tx:
            tx.execute("insert_encryption", {"store_id": keys.store_id, "standing": None})
    _require_own(keys.main, key_db, keys)  # another new store may have come first
    return keys.standing._replace(key_db_knows=True)


def _require_own(main: Database, key_db: Database | None, keys: KeyStore | None) -> None:
    if key_db is None:
        return
    if (found := encryption_of(key_db)) is None:
        if keys is not None and keys.standing.key_db_knows:
            raise ConfigurationError(
                f"The key database, {key_db.description}, has no keys of this store. Name the one that has."
            )
        if key_db.applied_migrations() and key_db.query("select_any_row", {}):
            raise ConfigurationError(f"The key database, {key_db.description}, holds conversations. Name an empty one.")
        return
    store = (keys.store_id,) if keys else encryption_of(main)  # another process may just have turned it on
    if store is None or found != (store[0], None):
        raise ConfigurationError(f"The key database, {key_db.description}, belongs to another store. Name this one's.")


def _turn_on(main: Database, masters: Sequence[bytes], *, has_key_db: bool) -> tuple[str, bytes | None]:
    """From this commit on the database itself refuses clear text, also from a process that was connected before."""
    with main.migrating() as tx:
        if rows := tx.query("select_encryption", {}):
            return rows[0][0], rows[0][1]
        if main.dialect == "postgres":  # writers take this lock first, so none holds another while it waits
            tx.run_script("LOCK TABLE turnlog_conversations IN EXCLUSIVE MODE;")
        names = {"name": IN_CLEAR, "magic": CIPHERTEXT.hex()}
        tx.run_script("".join(_REFUSALS[main.dialect].format(table=t, column=c, **names) for t, c in _GUARDED.items()))
        keys = KeyStore(main, None, masters, secrets.token_hex(16))
        standing = StoreStanding(CipherKey.new().secret.hex(), not tx.query("select_any_row", {}), has_key_db)
        keys.take_standing(wrapped := keys.wrapped_standing(standing, keys.newest_master))
        tx.execute("insert_encryption", {"store_id": keys.store_id, "standing": wrapped})
        if main.dialect == "sqlite":  # FTS5 would keep the terms of deleted entries
            tx.run_script(statements("sqlite")["drop_search_terms"])
        _replace_what_is_shared(tx, EncryptedTransaction(keys, tx))
    return keys.store_id, wrapped


def _replace_what_is_shared(tx: Transaction, encrypting: Transaction) -> None:
    """Renderings and the search index are made again as they are needed. Secrets are few."""
    for statement in ("delete_all_renderings", "delete_all_search_entries", "delete_all_search_progress"):
        tx.execute(statement, {})
    for tenant, tool, url, secret in tx.query("list_reconcilers", {}):
        encrypting.execute("upsert_reconciler", {"tenant": tenant, "tool": tool, "url": url, "secret": secret})
    for id, tenant, url, secret, *_ in tx.query("list_webhooks", {"webhook": ""}):
        encrypting.execute("update_webhook_secret", {"id": id, "tenant": tenant, "url": url, "secret": secret})
