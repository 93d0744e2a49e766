"""An operation is written once, and serves the embedded store, the HTTP API and the remote client."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Protocol, TypeVar

from pydantic import TypeAdapter

from turnlog.domain import jsonio
from turnlog.domain.commands import C, Command, checked
from turnlog.domain.limits import MOST_DEPTH
from turnlog.projections.transcript.result import Transcript, TranscriptBody, from_body, to_body

if TYPE_CHECKING:
    from turnlog.services.engine import Context, Engine

R = TypeVar("R")
KeyRole = Literal["reader", "writer", "admin"]
ROLES: tuple[KeyRole, ...] = ("reader", "writer", "admin")  # each may do what those before it may
DEFAULT_TENANT = "default"
CONVERSATION = "/v1/conversations/{conversation_id}"
_RESULTS = ("output", "effect_data", "raw_usage")  # the fields that handlers pass to `as_json`


class Caller(NamedTuple):
    tenant: str
    actor: str  # goes on record with each repair
    role: KeyRole
    # True for an admin's key. The embedded store and a server without keys may do all that an admin may,
    # but their callers are backends, whose plain aborts must respect a lease.
    overrides_leases: bool = False


class Address(NamedTuple):
    """What a request's path and headers say."""

    conversation_id: str | None = None
    target: str | None = None  # a call or a turn
    idempotency_key: str | None = None


@dataclass(frozen=True, eq=False)
class Operation(Generic[C, R]):
    name: str
    method: str
    path: str
    role: KeyRole
    command: type[C]
    result: type[R]
    handler: Callable[[Engine, Context, C], R]

    @property
    def body_type(self) -> type[Any]:
        return TranscriptBody if self.result is Transcript else self.result

    @cached_property
    def has_target(self) -> bool:
        return self.path.count("{") > 1

    def encode(self, result: R) -> bytes:
        return to_body(result) if isinstance(result, Transcript) else jsonio.dumps(result)

    def decode(self, data: bytes) -> R:
        body = self._adapter.validate_python(jsonio.parse(data))
        result: Any = from_body(body) if isinstance(body, TranscriptBody) else body
        return result  # type: ignore[no-any-return]

    def __call__(self, backend: Backend, address: Address, /, **fields: Any) -> R:
        return backend.run(self, address, checked(self.command, fields))

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.body_type)


def request_fields(command: Command) -> dict[str, Any]:
    """What is sent to a server, and what an idempotency key covers. A tool's result is as it would be stored."""
    fields = command.given()
    for name in _RESULTS:
        if name in fields and type(fields[name]) is not str:
            fields[name] = jsonio.loads(jsonio.dumps_result(fields[name], MOST_DEPTH + 1))
    return fields


class Backend(Protocol):
    """Where operations run: in this process, or on a server."""

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R: ...

    def close(self) -> None: ...


OPERATIONS: list[Operation[Any, Any]] = []


def operation(
    method: str, path: str, role: KeyRole, command: type[C], result: type[R], *, routed: bool = True
) -> Callable[[Callable[[Engine, Context, C], R]], Operation[C, R]]:
    """Declare an operation. The API serves each that is `routed`, with the handler's docstring as its text."""

    def declare(handler: Callable[[Engine, Context, C], R]) -> Operation[C, R]:
        declared = Operation(handler.__name__, method, path, role, command, result, handler)
        if routed:
            OPERATIONS.append(declared)
        return declared

    return declare
