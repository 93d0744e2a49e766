"""Who asks for something, and of which conversation."""

from __future__ import annotations

import re
from collections.abc import Callable
from hashlib import blake2b
from typing import Any, NamedTuple

from turnlog.domain import jsonio
from turnlog.domain.errors import ConfigurationError, IdempotencyKeyReused, UnknownConversation, quoted
from turnlog.storage.commit import OF_REQUEST, Answer
from turnlog.storage.database import stream_id
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.keys import KeyRole

DEFAULT_TENANT = "default"
ACTOR_HEADER = "Turnlog-Actor"


class Caller(NamedTuple):
    tenant: str
    actor: str  # goes on record with what it causes
    role: KeyRole
    # True for an admin's key. The embedded store and a server without keys may do all that an admin may,
    # but their callers are backends, whose plain aborts must respect a lease.
    overrides_leases: bool = False

    def acting_for(self, person: str) -> Caller:
        """Put a person on record after the key's name, which ends at the first bar."""
        return self._replace(actor=f"{self.actor}|{person}")


def actor_of_key(name: str) -> str:
    """With a bar left in its name, a key could be mistaken for another that acts for a person."""
    return name.replace("|", "%7C")


class Replay(NamedTuple):
    """A request's idempotency key, and what it takes to give the first answer again."""

    key: str
    fingerprint: bytes
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]

    def matches(self, stored: bytes) -> bool:
        """A redaction leaves only the second digest. Format 2 stored only the first, so then it leaves nothing."""
        return stored in (self.fingerprint, self.fingerprint[OF_REQUEST:], self.fingerprint[:OF_REQUEST], b"")


def fingerprint_of(address: list[str | None], fields: object) -> bytes:
    """A digest of a whole request, and then one of its operation and its ids, which tells nothing of its content."""
    whole = blake2b(jsonio.dumps([*address, fields]), digest_size=OF_REQUEST)
    return whole.digest() + blake2b(jsonio.dumps(address), digest_size=8).digest()


class Context(NamedTuple):
    caller: Caller
    conversation_id: str  # empty for an operation that has none
    target: str = ""
    replay: Replay | None = None

    @property
    def stream(self) -> str:
        return stream_id(self.caller.tenant, self.conversation_id)

    def answer(self, result: object, now: int) -> Answer | None:
        """The record to store, if the request has an idempotency key."""
        replay = self.replay
        return None if replay is None else Answer(replay.key, replay.fingerprint, now, replay.encode(result))

    def first_answer(self, log: EventLog) -> Any:
        """What an earlier request under the same idempotency key was told, or None."""
        replay = self.replay
        if replay is None or (found := log.answer(self.stream, replay.key)) is None:
            return None
        if not replay.matches(found[0]):
            raise IdempotencyKeyReused(
                f"The idempotency key {quoted(replay.key)} was first used for another request. Use a new key."
            )
        return replay.decode(found[1])

    def unknown(self) -> UnknownConversation:
        return UnknownConversation(
            f"There is no conversation {quoted(self.conversation_id)}. Its first append or turn creates it."
        )


def check_tenant(tenant: str) -> None:
    if not isinstance(tenant, str) or not re.fullmatch(r"[\w.@:-]{1,64}", tenant, re.ASCII):
        raise ConfigurationError(f"A tenant is 1 to 64 letters, digits or any of _.@:- and {quoted(tenant)} is not.")
