"""The backend that runs operations in this process."""

from __future__ import annotations

import os
from collections.abc import Mapping

from turnlog.client.write_queue import WriteQueue
from turnlog.domain.commands import C
from turnlog.domain.errors import ConfigurationError
from turnlog.services.context import Caller
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address, Backend, Operation, R
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction
from turnlog.services.store_monitor import StoreMonitor


class Embedded:
    """Runs every operation as one caller."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self.engine = engine
        self.caller = caller
        self.write_queue = WriteQueue(engine, caller) if engine.database.dialect == "sqlite" else None
        self._process = os.getpid()
        self._watch = StoreMonitor(engine)

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        self.require_own_process()
        return operation.run(self.engine, self.caller, address, command)

    def register(self, reconcilers: Mapping[str, ReconcilerFunction]) -> None:
        self.engine.reconcilers.register(self.caller.tenant, reconcilers)

    def require_own_process(self) -> None:
        if self._process != os.getpid():  # a child that used its parent's connections would corrupt both sides' work
            raise ConfigurationError("This store was opened before the process forked. Connect after the fork.")

    def close(self) -> None:
        if self._process == os.getpid():
            self._watch.stop()
            self.engine.close()


def require_embedded(backend: Backend, method: str) -> Embedded:
    if not isinstance(backend, Embedded):
        raise ConfigurationError(f"`{method}` needs a store that `connect` has opened on a database, not on a server.")
    backend.require_own_process()
    return backend
