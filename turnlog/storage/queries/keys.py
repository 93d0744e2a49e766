"""API keys."""

from __future__ import annotations

from typing import Literal, NamedTuple

from turnlog.storage.queries import Queries

KeyRole = Literal["reader", "writer", "admin"]


class Key(NamedTuple):
    id: str  # the part of the secret between its underscores, by which a leaked key can be recognised
    tenant: str
    role: KeyRole
    name: str
    created_at: int
    revoked_at: int | None


class KeyQueries(Queries):
    def insert(self, id: str, tenant: str, role: KeyRole, name: str, digest: bytes) -> None:
        with self.database.transaction() as tx:
            tx.execute("insert_key", {"id": id, "tenant": tenant, "role": role, "name": name, "digest": digest})

    def revoke(self, id: str) -> None:
        with self.database.transaction() as tx:
            tx.execute("revoke_key", {"id": id})

    def all(self) -> list[Key]:
        return [Key(*row) for row in self.database.query("list_keys", {})]

    def any_exists(self) -> bool:
        return bool(self.database.query("select_any_key", {}))

    def live(self, digest: bytes) -> Key | None:
        return next((Key(*row) for row in self.database.query("select_live_key", {"digest": digest})), None)
