"""Who is calling, and whether they may."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote_to_bytes

from starlette.types import Scope

from turnlog.api.workers import Workers
from turnlog.domain.errors import InvalidRequest, Unauthorized
from turnlog.domain.limits import Limits
from turnlog.services.api_keys import Keyring, id_in
from turnlog.services.context import ACTOR_HEADER, DEFAULT_TENANT, Caller
from turnlog.services.operations.base import Operation, require_role
from turnlog.services.read_log import READ, Read

_BACKEND = Caller(DEFAULT_TENANT, "api", "admin")
_OPERATOR = Caller(DEFAULT_TENANT, "admin", "admin")
_ACTOR = ACTOR_HEADER.lower().encode()


def header(scope: Scope, wanted: bytes) -> str:
    for name, value in scope["headers"]:
        if name == wanted:
            return value.decode("latin-1")  # type: ignore[no-any-return]
    return ""


def bearer(scope: Scope) -> str | None:
    scheme, _, secret = header(scope, b"authorization").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def decoded(where: str, raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InvalidRequest(f"The {where} is not UTF-8.") from None


class Access:
    """The keyring, for the event loop. It takes a thread only when its answer is no longer fresh."""

    def __init__(self, keyring: Keyring, workers: Workers, limits: Limits) -> None:
        self._keyring = keyring
        self._workers = workers
        self._limits = limits

    async def needs_keys(self) -> bool:
        known = self._keyring.recall_required()
        return await self._workers.run(self._keyring.required) if known is None else known

    async def admit(self, scope: Scope, operation: Operation[Any, Any]) -> Caller:
        """Give the caller, or refuse. Either way, a read's record learns what is known of who asked."""
        read: Read | None = scope.get(READ)
        secret = bearer(scope)
        if read is not None and secret is not None:
            read.key_id = id_in(secret)
        caller = await self._authenticate(secret, operation)
        if read is not None:
            read.admit(caller)
        if (person := self._person(scope)) is not None:
            caller = caller.acting_for(person)
            if read is not None:
                read.actor = person
        require_role(caller, operation)
        return caller

    async def _authenticate(self, secret: str | None, operation: Operation[Any, Any]) -> Caller:
        # A key is checked even where none is needed, so that its holder never lands in the default tenant.
        if secret is not None:
            return self._keyring.recall(secret) or await self._workers.run(lambda: self._keyring.authenticate(secret))
        if await self.needs_keys():
            raise Unauthorized("This server needs an API key. Send the header Authorization: Bearer KEY.")
        return _OPERATOR if operation.role == "admin" else _BACKEND

    def _person(self, scope: Scope) -> str | None:
        if not (given := [value for name, value in scope["headers"] if name == _ACTOR]):
            return None
        if len(given) > 1:
            raise InvalidRequest(f"The request has {len(given)} {ACTOR_HEADER} headers. Send one.")
        self._limits.check_id("actor", person := decoded(ACTOR_HEADER, unquote_to_bytes(given[0])))
        return person
