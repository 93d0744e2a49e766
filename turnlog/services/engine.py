"""Running a command: decide on a cached state, commit under a guard, and on any doubt load and decide again."""

from __future__ import annotations

import os
import random
import re
import threading
import time
from collections.abc import Callable
from hashlib import blake2b
from typing import Any, NamedTuple

from turnlog.domain import jsonio
from turnlog.domain.commands import C
from turnlog.domain.decision import Decision, Rules
from turnlog.domain.entries import Entry
from turnlog.domain.errors import (
    ConfigurationError,
    Forbidden,
    IdempotencyKeyReused,
    TurnlogError,
    Unavailable,
    UnknownConversation,
    quoted,
)
from turnlog.domain.limits import Limits
from turnlog.domain.times import micros
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.services.cache import Cache
from turnlog.services.erasure_watch import ErasureWatch
from turnlog.services.operations.base import ROLES, Address, Caller, Operation, R, request_fields
from turnlog.services.transcripts import Transcripts
from turnlog.storage.application import Answer, Head, Log
from turnlog.storage.database import Clock, Database, open_database
from turnlog.storage.recorder import stream_id
from turnlog.storage.schema import prepare

STALE_AFTER_SECONDS = 600.0
CACHE_BYTES = 96 * 1024 * 1024
_CONTENTION_SECONDS = 30
_HEAD_BYTES, _CALL_BYTES = 900, 1100  # rough weights of the Python objects
_ID_FIELDS = ("turn_id", "response_id", "resume", "target", "conversation_id")
_entropy = random.Random()  # not the shared generator, which a host may seed

# A child that used its parent's connections would corrupt both sides' work.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))
    os.register_at_fork(after_in_child=_entropy.seed)


class Replay(NamedTuple):
    """A request's idempotency key, and what it takes to give the first answer again."""

    key: str
    fingerprint: bytes
    operation: Operation[Any, Any]


class Context(NamedTuple):
    caller: Caller
    conversation_id: str  # empty for an operation that has none
    target: str = ""
    replay: Replay | None = None

    @property
    def stream(self) -> str:
        return stream_id(self.caller.tenant, self.conversation_id)


class Engine:
    """One process's store. Any number of threads may share it, and any number of processes its database."""

    def __init__(
        self,
        database: Database,
        *,
        stale_after: float = STALE_AFTER_SECONDS,
        limits: Limits | None = None,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self.database = database
        self.limits = limits or Limits()
        self.log = Log(database)
        self.rules = Rules(micros(stale_after), self.log, _write_output)
        self.transcripts = Transcripts(self.log, cache_bytes - cache_bytes // 4)
        self.observers: list[Callable[[Decision], None]] = []  # each hears of every commit
        self.on_conflict: Callable[[], None] = lambda: None
        self._heads: Cache[Head] = Cache(cache_bytes // 4)
        self._queues = [threading.Lock() for _ in range(256)]

    def run(self, caller: Caller, operation: Operation[C, R], address: Address, command: C) -> R:
        require_role(caller, operation)
        conversation_id, target, key = address
        check_id = self.limits.check_id
        if conversation_id is not None:
            check_id("conversation id", conversation_id)
        if operation.has_target:
            check_id("call or turn id", target)
        fields = command.__dict__
        for name in _ID_FIELDS:
            if (value := fields.get(name)) is not None:
                check_id(name, value)
        replay = None
        if key is not None:
            check_id("idempotency key", key)
            request = jsonio.dumps([operation.name, conversation_id, target, request_fields(command)])
            replay = Replay(key, blake2b(request, digest_size=16).digest(), operation)
        return operation.handler(self, Context(caller, conversation_id or "", target or "", replay), command)

    def decide(
        self,
        context: Context,
        act: Callable[[Decision], R],
        *,
        creates: bool = False,
        dry_run: bool = False,
        on_replay: Callable[[Decision, R], None] | None = None,
    ) -> R:
        """Commit the events that `act` decides, and return its result. It may be called several times."""
        stream = context.stream
        if not dry_run and (head := self._heads.get(stream)) is not None:
            # Only the commit can confirm a cached head. So a refusal, or a result that writes nothing, is
            # decided again below.
            d = self._decision(context, stream, head, self.database.estimate_now())
            try:
                result = act(d)
            except Unavailable:
                raise
            except TurnlogError:
                pass
            else:
                if (d.events or d.renews) and self._commit(context, head, d, result, guessed_time=True):
                    return result

        # Queueing spares this process's threads from undoing each other's work. Correctness does not need it.
        queue = self._queues[hash(stream) % len(self._queues)]
        queued = queue.acquire(timeout=0.5)
        try:
            deadline, attempt = time.monotonic() + _CONTENTION_SECONDS, 0
            while time.monotonic() < deadline:
                head, now = self.log.load(stream)
                d = self._decision(context, stream, head, now)
                # The key is read after the head, so it is there if the head holds its request's events.
                if (first := self.first_answer(context)) is not None:
                    if on_replay is not None:
                        on_replay(d, first)
                    return first  # type: ignore[no-any-return]
                if head.state.version == 0 and not creates:
                    raise self.unknown(context)
                result = act(d)
                if dry_run or not (d.events or d.renews or context.replay):
                    return result
                if self._commit(context, head, d, result, guessed_time=False):
                    return result
                attempt += 1
                time.sleep(_entropy.uniform(0, min(0.05, 0.0005 * attempt)))
        finally:
            if queued:
                queue.release()
        raise Unavailable(f"Other writers kept the conversation busy for {_CONTENTION_SECONDS} s. Nothing was stored.")

    def head(self, context: Context) -> Head:
        """Load the conversation's head for a read."""
        head, _ = self.log.load(context.stream)
        if head.state.version == 0:
            raise self.unknown(context)
        return head

    def first_answer(self, context: Context) -> Any:
        replay = context.replay
        if replay is None or (found := self.log.answer(context.stream, replay.key)) is None:
            return None
        if found[0] != replay.fingerprint:
            raise IdempotencyKeyReused(
                f"The idempotency key {quoted(replay.key)} was first used for another request. Use a new key."
            )
        return replay.operation.decode(found[1])

    def once(self, context: Context, act: Callable[[], R]) -> R:
        """Give a repeated request the first answer, where the work is not one conversation's commit."""
        context = context._replace(conversation_id="")
        if (first := self.first_answer(context)) is not None:
            return first  # type: ignore[no-any-return]
        result = act()
        answer = answer_for(context, result, self.database.now())
        if answer is None or self.log.keep_answer(context.stream, answer):
            return result
        return self.first_answer(context)  # type: ignore[no-any-return]

    def unknown(self, context: Context) -> UnknownConversation:
        self.forget(context.stream)
        return UnknownConversation(
            f"There is no conversation {quoted(context.conversation_id)}. Its first append or turn creates it."
        )

    def forget(self, stream: str) -> None:
        """Drop what this process holds of a conversation."""
        self._heads.drop(stream)
        self.transcripts.forget(stream)

    def close(self) -> None:
        self.database.close()

    def _decision(self, context: Context, stream: str, head: Head, now: int) -> Decision:
        # With the time in it, it differs even between copies of one process, as a fork or a VM snapshot makes.
        nonce = (_entropy.getrandbits(62) ^ time.perf_counter_ns()) + 1
        return Decision(self.rules, stream, head.state, head.lease_until, now, context.caller.actor, nonce)

    def _commit(self, context: Context, head: Head, d: Decision, result: object, *, guessed_time: bool) -> bool:
        moved = self.log.commit(head, d, guessed_time=guessed_time, answer=answer_for(context, result, d.now))
        if moved is None:
            self._heads.drop(d.stream)
            self.on_conflict()
            return False
        size = _HEAD_BYTES
        for call in moved.state.calls.values():
            size += _CALL_BYTES + len(call.arguments or "")
        self._heads.put(d.stream, moved, size)
        for observer in self.observers:
            observer(d)
        return True


class Embedded:
    """The backend that runs operations in this process, as one caller."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self.engine = engine
        self.caller = caller
        self._forks = len(_forks)
        self._erasures = ErasureWatch(engine)

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        if self._forks != len(_forks):
            raise ConfigurationError("This store was opened before the process forked. Connect after the fork.")
        return self.engine.run(self.caller, operation, address, command)

    def close(self) -> None:
        if self._forks == len(_forks):
            self._erasures.stop()
            self.engine.close()


def open_engine(
    url: str,
    *,
    schema: str | None = None,
    migrate: bool = True,
    pool_size: int = 10,
    stale_after: float = STALE_AFTER_SECONDS,
    limits: Limits | None = None,
    cache_bytes: int = CACHE_BYTES,
    clock: Clock | None = None,
) -> Engine:
    for usable, need in (
        (isinstance(stale_after, int | float) and 0 <= stale_after < 1e10, "stale_after must be a number, 0 or more"),
        (isinstance(pool_size, int) and pool_size >= 1, "pool_size must be a whole number, 1 or more"),
        (isinstance(cache_bytes, int | float) and cache_bytes >= 0, "cache_bytes must be a number, 0 or more"),
        (limits is None or isinstance(limits, Limits), "limits must be a turnlog.Limits"),
        (clock is None or callable(clock), "clock must be a function that gives seconds since 1970"),
        (schema is None or isinstance(schema, str), "schema must be text"),
    ):
        if not usable:
            raise ConfigurationError(f"{need}.")
    database = open_database(url, schema=schema, pool_size=pool_size, clock=clock)
    try:
        prepare(database, migrate=migrate)
    except BaseException:
        database.close()
        raise
    return Engine(database, stale_after=stale_after, limits=limits, cache_bytes=cache_bytes)


def answer_for(context: Context, result: object, now: int) -> Answer | None:
    replay = context.replay
    return None if replay is None else Answer(replay.key, replay.fingerprint, now, replay.operation.encode(result))


def require_role(caller: Caller, operation: Operation[Any, Any]) -> None:
    if caller.role != "admin" and ROLES.index(caller.role) < ROLES.index(operation.role):
        raise Forbidden(f"This needs a key with the role {operation.role}, and the key's role is {caller.role}.")


def check_tenant(tenant: str) -> None:
    if not isinstance(tenant, str) or not re.fullmatch(r"[\w.@:-]{1,64}", tenant, re.ASCII):
        raise ConfigurationError(f"A tenant is 1 to 64 letters, digits or any of _.@:- and {quoted(tenant)} is not.")


def _write_output(call: CallRecord, output: Any, is_error: bool) -> Entry:
    return get_format(call.format).write_output(call, output, is_error)
