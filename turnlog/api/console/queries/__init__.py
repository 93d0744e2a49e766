"""The operations behind the console. They have roles and tenants like any other, and no route of their own."""

from __future__ import annotations

from collections.abc import Callable

from turnlog.domain.commands import C
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.base import KeyRole, Operation, R, operation


def console_operation(
    role: KeyRole, command: type[C], result: type[R]
) -> Callable[[Callable[[Engine, Context, C], R]], Operation[C, R]]:
    return operation("", "", role, command, result, routed=False)
