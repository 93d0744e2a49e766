"""A store whose writes join the caller's own PostgreSQL transaction."""

from __future__ import annotations

import asyncio
import copy
import threading
from typing import Any, Self

from turnlog.client.embedded import require_embedded
from turnlog.domain.commands import BeginTurn, C, StartCall, TakeUp
from turnlog.domain.errors import ConfigurationError
from turnlog.domain.times import SECOND
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address, Backend, Operation, R


class JoinedBackend:
    """It has an engine of its own, with no cache and no observer, since what it writes may yet be rolled back."""

    def __init__(self, backend: Backend, connection: Any, loop: asyncio.AbstractEventLoop | None) -> None:
        from turnlog.storage.postgres.database import Postgres  # a store on SQLite need not import psycopg
        from turnlog.storage.postgres.joined import BorrowedConnection, JoinedPostgres

        self._embedded = require_embedded(backend, "using")
        own = self._embedded.engine
        if not isinstance(postgres := own.database.inner, Postgres):
            raise ConfigurationError("`using` needs a store on PostgreSQL.")
        self._database = JoinedPostgres(postgres, BorrowedConnection(connection, loop))
        self._engine = Engine(
            own.database.around(self._database),
            stale_after=own.rules.stale_after / SECOND,
            limits=own.limits,
            cache_bytes=0,
        )
        # Both would work outside the transaction while it holds its locks. The store's own engine sees to them.
        self._engine.outages.enabled = False
        self._engine.writer.has_reconciler = lambda tenant, call: False
        self._engine.transcripts.saver.close()  # its thread may not use the caller's connection
        self._one_at_a_time = threading.Lock()  # or their savepoints would interleave

    @property
    def root(self) -> Self:
        """It shares no thread with the store, since it can hold no lease."""
        return self

    @property
    def tenant(self) -> str:
        return self._embedded.tenant

    def scoped(self, tenant: str | None, actor: str | None) -> Self:
        view = copy.copy(self)
        view._embedded = self._embedded.scoped(tenant, actor)
        return view

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        self._embedded.require_own_process()
        if address.conversation_id is None:
            raise ConfigurationError(f"Only a conversation's own methods can join a transaction, not {operation.name}.")
        if isinstance(command, BeginTurn | TakeUp) or (
            isinstance(command, StartCall) and command.lease_seconds is not None
        ):
            raise ConfigurationError("Others must see a lease at once. Begin a turn or a job on the store itself.")
        with self._one_at_a_time:
            self._database.join()
            return operation.run(self._engine, self._embedded.caller, address, command)

    def close(self) -> None:
        """Nothing here is ours to close."""
