"""The addresses at which tools' owners are asked."""

from __future__ import annotations

from typing import NamedTuple

from turnlog.storage.queries import Queries


class ReconcilerRow(NamedTuple):
    tenant: str
    tool: str
    url: str
    secret: str


class ReconcilerQueries(Queries):
    def put(self, reconciler: ReconcilerRow) -> None:
        with self.database.transaction() as tx:
            tx.execute("upsert_reconciler", reconciler._asdict())

    def all(self) -> list[ReconcilerRow]:
        return [ReconcilerRow(*row) for row in self.database.query("list_reconcilers", {})]

    def remove(self, tenant: str, tool: str) -> bool:
        with self.database.transaction() as tx:
            return tx.execute("delete_reconciler", {"tenant": tenant, "tool": tool}) > 0

    def tenants_with_unsettled_calls(self) -> list[str]:
        return [tenant for (tenant,) in self.database.query("select_unsettled_tenants", {})]
