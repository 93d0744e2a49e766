"""The backend that runs operations in this process."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Self

from turnlog.client.write_queue import WriteQueue
from turnlog.domain.commands import C
from turnlog.domain.errors import ConfigurationError
from turnlog.services.context import Caller, check_tenant
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address, Backend, Operation, R
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction
from turnlog.services.store_monitor import StoreMonitor


class Embedded:
    """Runs every operation as one caller. Its views are copies with other callers."""

    def __init__(self, engine: Engine, caller: Caller, *, names_tenant: bool = False) -> None:
        self.engine = engine
        self.caller = caller
        self.names_tenant = names_tenant  # the program chose it, and did not leave it to the default
        self.write_queue = WriteQueue(engine) if engine.database.dialect == "sqlite" else None
        self._view_of: Embedded | None = None
        self._process = os.getpid()
        self._watch = StoreMonitor(engine)

    @property
    def root(self) -> Embedded:
        return self._view_of or self

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    def scoped(self, tenant: str | None, actor: str | None) -> Self:
        view = copy.copy(self)
        view._view_of = self.root
        if tenant is not None:
            check_tenant(tenant)
            view.caller, view.names_tenant = view.caller._replace(tenant=tenant), True
        if actor is not None:
            self.engine.limits.check_id("actor", actor)
            view.caller = view.caller._replace(actor=actor)
        return view

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        self.require_own_process()
        return operation.run(self.engine, self.caller, address, command)

    def register(self, reconcilers: Mapping[str, ReconcilerFunction], *, all_tenants: bool = False) -> None:
        self.engine.reconcilers.register(None if all_tenants else self.tenant, reconcilers)

    def require_own_process(self) -> None:
        if self._process != os.getpid():  # a child that used its parent's connections would corrupt both sides' work
            raise ConfigurationError("This store was opened before the process forked. Connect after the fork.")

    def close(self) -> None:
        if self._view_of is None and self._process == os.getpid():
            self._watch.stop()
            self.engine.close()


def require_embedded(backend: Backend, method: str) -> Embedded:
    if not isinstance(backend, Embedded):
        raise ConfigurationError(f"`{method}` needs a store that `connect` has opened on a database, not on a server.")
    backend.require_own_process()
    return backend


def require_all_tenants(backend: Backend) -> Embedded:
    """A store that was given one tenant may have been handed to code that is to see no other."""
    embedded = require_embedded(backend, "all_tenants")
    if embedded.names_tenant:
        raise ConfigurationError(f"`all_tenants` needs a store that names no tenant, and this is {embedded.tenant}'s.")
    return embedded
