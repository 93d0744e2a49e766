"""Who is calling, and whether they may."""

from __future__ import annotations

from typing import Any

from starlette.types import Scope

from turnlog.api.workers import Workers
from turnlog.domain.errors import Unauthorized
from turnlog.services.api_keys import Keyring
from turnlog.services.context import DEFAULT_TENANT, Caller
from turnlog.services.operations.base import Operation, require_role

_BACKEND = Caller(DEFAULT_TENANT, "api", "admin")
_OPERATOR = Caller(DEFAULT_TENANT, "admin", "admin")


def header(scope: Scope, wanted: bytes) -> str:
    for name, value in scope["headers"]:
        if name == wanted:
            return value.decode("latin-1")  # type: ignore[no-any-return]
    return ""


def bearer(scope: Scope) -> str | None:
    scheme, _, secret = header(scope, b"authorization").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


class Access:
    """The keyring, for the event loop. It takes a thread only when its answer is no longer fresh."""

    def __init__(self, keyring: Keyring, workers: Workers) -> None:
        self._keyring = keyring
        self._workers = workers

    async def needs_keys(self) -> bool:
        known = self._keyring.recall_required()
        return await self._workers.run(self._keyring.required) if known is None else known

    async def admit(self, scope: Scope, operation: Operation[Any, Any]) -> Caller:
        # A key is checked even where none is needed, so that its holder never lands in the default tenant.
        if (secret := bearer(scope)) is not None:
            caller = self._keyring.recall(secret) or await self._workers.run(lambda: self._keyring.authenticate(secret))
            require_role(caller, operation)
            return caller
        if await self.needs_keys():
            raise Unauthorized("This server needs an API key. Send the header Authorization: Bearer KEY.")
        return _OPERATOR if operation.role == "admin" else _BACKEND
