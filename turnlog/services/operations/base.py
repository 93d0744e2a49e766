"""An operation is written once, and serves the embedded store, the HTTP API and the remote client."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from pydantic import TypeAdapter

from turnlog.domain import jsonio
from turnlog.domain.commands import C, Command, checked
from turnlog.domain.errors import Forbidden
from turnlog.domain.limits import MOST_DEPTH
from turnlog.services.commit.pending_command import PendingCommand
from turnlog.services.context import Caller, Context, Replay, fingerprint_of
from turnlog.services.engine import Engine
from turnlog.storage.queries.keys import KeyRole

R = TypeVar("R")
ROLES: tuple[KeyRole, ...] = ("reader", "writer", "admin")  # each may do what those before it may
CONVERSATION = "/v1/conversations/{conversation_id}"
CALL: str = CONVERSATION + "/calls/{call}"
TURN: str = CONVERSATION + "/turns/{turn}"
_ID_FIELDS = (
    "turn_id",
    "response_id",
    "resume",
    "target",
    "conversation_id",
    "claim_id",
    "takes",
    "child",
    "called_by",
    "client_id",
)
_RESULTS = ("output", "effect_data", "raw_usage", "metadata")  # the fields that handlers pass to `as_json`


class Address(NamedTuple):
    """What a request's path and headers say."""

    conversation_id: str | None = None
    target: str | None = None  # a call, a turn, a message or a file
    idempotency_key: str | None = None


class Wire(NamedTuple):
    """The form over HTTP of a result that has another one in Python."""

    body_type: type[Any]
    to_body: Callable[[Any], Any]  # gives a `body_type`, or its JSON
    from_body: Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Operation(Generic[C, R]):
    name: str
    method: str
    path: str
    role: KeyRole
    command: type[C]
    result: type[R]
    handler: Callable[[Engine, Context, C], R]
    # A heartbeat. It waits behind nothing, and is neither sent again nor replayed: the next one is its retry.
    urgent: bool = False
    plan: Callable[[Engine, Context, C], PendingCommand[R]] | None = None  # see `planned_operation`
    wire: Wire | None = None

    @property
    def body_type(self) -> type[Any]:
        return self.wire.body_type if self.wire else self.result

    @cached_property
    def path_names(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    @cached_property
    def id_names(self) -> list[str]:
        """What errors call the ids in its path: the conversation's, and then the target's."""
        return [name.removesuffix("_id") + " id" for name in self.path_names]

    def encode(self, result: R) -> bytes:
        body = self.wire.to_body(result) if self.wire else result
        return body if isinstance(body, bytes) else jsonio.dumps(body)

    def decode(self, data: bytes) -> R:
        body = self._adapter.validate_python(jsonio.parse(data))
        result: Any = self.wire.from_body(body) if self.wire else body
        return result  # type: ignore[no-any-return]

    def run(self, engine: Engine, caller: Caller, address: Address, command: C) -> R:
        return self.handler(engine, self._context(engine, caller, address, command), command)

    def prepare(self, engine: Engine, caller: Caller, address: Address, command: C) -> PendingCommand[R]:
        """Do all that `run` does before its commit."""
        assert self.plan is not None
        return self.plan(engine, self._context(engine, caller, address, command), command)

    def _context(self, engine: Engine, caller: Caller, address: Address, command: C) -> Context:
        """Check what all requests have in common."""
        require_role(caller, self)
        conversation_id, target, key = address
        check_id = engine.limits.check_id
        if conversation_id is not None:
            check_id("conversation id", conversation_id)
        if len(self.id_names) > 1:
            check_id(self.id_names[1], target)
        for name in self._id_fields:
            if (value := getattr(command, name)) is not None:
                check_id(name, value)
        replay = None
        if key is not None:
            check_id("idempotency key", key)
            fingerprint = fingerprint_of([self.name, conversation_id, target], request_fields(command))
            replay = Replay(key, fingerprint, self.encode, self.decode)
        return Context(caller, conversation_id or "", target or "", replay)

    def __call__(self, backend: RunsOperations, address: Address, /, **fields: Any) -> R:
        return backend.run(self, address, checked(self.command, fields))

    def request(self, address: Address, /, **fields: Any) -> PlannedRequest[R]:
        """Check the fields, and send nothing yet."""
        return PlannedRequest(self, address, checked(self.command, fields))

    @cached_property
    def _id_fields(self) -> list[str]:
        return [name for name in _ID_FIELDS if name in self.command.model_fields]

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.body_type)


class PlannedRequest(NamedTuple, Generic[R]):
    """An operation with its arguments, as `Backend.run` takes them."""

    operation: Operation[Any, R]
    address: Address
    command: Any


def require_role(caller: Caller, operation: Operation[Any, Any]) -> None:
    if caller.role != "admin" and ROLES.index(caller.role) < ROLES.index(operation.role):
        raise Forbidden(f"This needs a key with the role {operation.role}, and the key's role is {caller.role}.")


def request_fields(command: Command) -> dict[str, Any]:
    """What is sent to a server, and what an idempotency key covers. A tool's result is as it would be stored."""
    fields = command.given()
    for name, value in fields.items():
        if type(value) is list and value and isinstance(value[0], Command):
            fields[name] = [inner.given() for inner in value]
    for name in _RESULTS:
        if name in fields and type(fields[name]) is not str:
            fields[name] = jsonio.loads(jsonio.dumps_result(fields[name], MOST_DEPTH + 1))
    return fields


class RunsOperations(Protocol):
    def run(self, operation: Operation[C, R], address: Address, command: C) -> R: ...


class Backend(RunsOperations, Protocol):
    """Where operations run: in this process, or on a server."""

    @property
    def root(self) -> Backend:
        """The backend that this one is a view of, or else itself. What its views share is kept under it."""

    @property
    def tenant(self) -> str | None:
        """None on a server, where the key names it."""

    def scoped(self, tenant: str | None, actor: str | None) -> Backend:
        """Make a view, which owns nothing. None keeps what this one has."""

    def close(self) -> None: ...


OPERATIONS: list[Operation[Any, Any]] = []


def operation(
    method: str,
    path: str,
    role: KeyRole,
    command: type[C],
    result: type[R],
    *,
    routed: bool = True,
    urgent: bool = False,
    wire: Wire | None = None,
) -> Callable[[Callable[[Engine, Context, C], R]], Operation[C, R]]:
    """Declare an operation. The API serves each that is `routed`, with the handler's docstring as its text."""

    def declare(handler: Callable[[Engine, Context, C], R]) -> Operation[C, R]:
        declared = Operation(handler.__name__, method, path, role, command, result, handler, urgent, wire=wire)
        if routed:
            OPERATIONS.append(declared)
        return declared

    return declare


def planned_operation(
    method: str, path: str, role: KeyRole, command: type[C], result: type[R]
) -> Callable[[Callable[[Engine, Context, C], PendingCommand[R]]], Operation[C, R]]:
    """Declare an operation that is one commit. Its function only returns the `PendingCommand`, to be queued."""

    def declare(plan: Callable[[Engine, Context, C], PendingCommand[R]]) -> Operation[C, R]:
        @wraps(plan)
        def handler(engine: Engine, context: Context, given: C) -> R:
            return engine.run(plan(engine, context, given))

        OPERATIONS.append(declared := Operation(plan.__name__, method, path, role, command, result, handler, plan=plan))
        return declared

    return declare
