"""The backend that runs operations in this process."""

from __future__ import annotations

import os

from turnlog.domain.commands import C
from turnlog.domain.errors import ConfigurationError
from turnlog.services.context import Caller
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address, Operation, R
from turnlog.services.watch import Watch


class Embedded:
    """Runs every operation as one caller."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self.engine = engine
        self.caller = caller
        self._process = os.getpid()
        self._watch = Watch(engine)

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        if self._process != os.getpid():  # a child that used its parent's connections would corrupt both sides' work
            raise ConfigurationError("This store was opened before the process forked. Connect after the fork.")
        return operation.run(self.engine, self.caller, address, command)

    def close(self) -> None:
        if self._process == os.getpid():
            self._watch.stop()
            self.engine.close()
