"""API keys: each has a tenant, a role and a name, and only its hash is stored."""

from __future__ import annotations

import re
import secrets
import time
from hashlib import sha256

from turnlog.domain.errors import InvalidRequest, NotFound, Unauthorized, quoted
from turnlog.services.context import Caller, actor_of_key, check_tenant
from turnlog.services.engine import Engine
from turnlog.services.operations.base import ROLES
from turnlog.storage.queries.keys import Key, KeyQueries, KeyRole

PREFIX = "tl_"
_ID = re.compile(PREFIX + "([0-9a-f]{12})_")
TRUST_SECONDS = 1.0  # how long the database's word holds, and so how long another process's revocation can take


class Keyring:
    """Safe to share between threads. `required` and `authenticate` may read the database; `recall` never does."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._keys = KeyQueries(engine.database.reserved())  # heartbeats have keys too
        self._callers: dict[bytes, tuple[Caller, float]] = {}  # holds real keys only, so strangers cannot fill it
        self._required = False
        self._keyless_until = 0.0

    def create(self, tenant: str, role: KeyRole, name: str | None = None) -> str:
        """Make a key and return its secret, which cannot be shown again."""
        check_tenant(tenant)
        if role not in ROLES:
            raise InvalidRequest(f"A role is reader, writer or admin, not {quoted(role)}.")
        id = secrets.token_hex(6)
        name = f"{role}-{id}" if name is None else name
        self._engine.limits.check_id("key's name", name)
        secret = f"{PREFIX}{id}_{secrets.token_hex(24)}"
        self._keys.insert(id, tenant, role, name, _hash(secret))
        self._required = True
        return secret

    def listed(self) -> list[Key]:
        return self._keys.all()

    def revoke(self, which: str) -> Key:
        """Revoke the key that has this id, secret or name. Revoking it twice is harmless."""
        id = which.split("_")[1] if which.startswith(PREFIX) else which
        keys = self.listed()
        found = [key for key in keys if key.id == id] or [key for key in keys if key.name == which]
        found = [key for key in found if key.revoked_at is None] or found[:1]
        if not found:
            raise NotFound(f"No key has the id or the name {quoted(id)}. `turnlog keys list` shows them.")
        if len(found) > 1:
            ids = ", ".join(key.id for key in found)
            raise InvalidRequest(f"Several keys have the name {quoted(which)}. Give one of their ids: {ids}.")
        self._keys.revoke(found[0].id)
        self._callers.clear()
        return found[0]

    def required(self) -> bool:
        """Say whether a key has ever existed."""
        if (known := self.recall_required()) is not None:
            return known
        until = time.monotonic() + TRUST_SECONDS
        if self._keys.any_exists():
            self._required = True
        self._keyless_until = until
        return self._required

    def authenticate(self, secret: str) -> Caller:
        if (caller := self.recall(secret)) is not None:
            return caller
        digest, until = _hash(secret), time.monotonic() + TRUST_SECONDS
        if (key := self._keys.live(digest)) is None:
            self._callers.pop(digest, None)
            raise Unauthorized("The API key is unknown or revoked. `turnlog keys create` makes one.")
        caller = Caller(key.tenant, actor_of_key(key.name), key.role, overrides_leases=key.role == "admin")
        self._callers[digest] = (caller, until)
        self._required = True
        return caller

    def recall(self, secret: str) -> Caller | None:
        """Return the caller of a key that was checked a moment ago."""
        held = self._callers.get(_hash(secret))
        return held[0] if held is not None and time.monotonic() < held[1] else None

    def recall_required(self) -> bool | None:
        """Return what `required` would, or None if that takes a look at the database."""
        return self._required if self._required or time.monotonic() < self._keyless_until else None


def id_in(secret: str) -> str | None:
    """The public part of what looks like a key. It tells apart keys of one name, and names one that is revoked."""
    found = _ID.match(secret)
    return found[1] if found else None


def _hash(secret: str) -> bytes:
    # A secret holds 192 random bits, so a slow hash or a salt would add nothing.
    return sha256(secret.encode(errors="replace")).digest()
