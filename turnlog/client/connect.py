"""From a URL to a store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from turnlog.client.async_store import AsyncStore
from turnlog.client.embedded import Embedded
from turnlog.client.store import Store
from turnlog.domain.errors import ConfigurationError
from turnlog.domain.limits import Limits
from turnlog.services.context import DEFAULT_TENANT, Caller, check_tenant
from turnlog.services.engine import open_engine
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction, check_reconcilers
from turnlog.storage.database import Clock

DEFAULT_URL = "sqlite:///turnlog.db"


class Options(TypedDict, total=False):
    # For a database:
    tenant: str
    actor: str  # goes on record with what the store's calls cause
    schema: str | None
    migrate: bool
    stale_after: float  # seconds
    reconcilers: Mapping[str, ReconcilerFunction]  # by tool; asked before a stale call is aborted
    limits: Limits
    pool_size: int
    db_timeout: float  # seconds until a database that hangs gives Unavailable
    cache_bytes: int
    encryption_keys: Sequence[str]  # the newest first; by default those in TURNLOG_ENCRYPTION_KEYS
    key_db: str  # the URL of a database for the conversations' keys
    clock: Clock  # seconds since 1970; stands in for the database's clock, in tests
    # For a server:
    api_key: str | None
    timeout: float  # seconds, for one try
    retry_for: float  # seconds


_REMOTE = {"api_key", "timeout", "retry_for"}


def connect(url: str = DEFAULT_URL, **options: Unpack[Options]) -> Store:
    """Open a store: `sqlite:///file.db`, `postgresql://…`, or a turnlog server's `http(s)://…`."""
    if not isinstance(url, str):
        raise ConfigurationError(f"The URL must be text, such as {DEFAULT_URL}.")
    remote = is_server(url)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - Options.__optional_keys__:
        raise TypeError(f"connect() has no option {min(unknown)!r}")
    if misplaced := given.keys() - _REMOTE if remote else given.keys() & _REMOTE:
        other = "a database URL: a server has its own settings" if remote else "a server's URL"
        raise ConfigurationError(f"The option {min(misplaced)} applies only to {other}.")
    if remote:
        from turnlog.client.remote import Remote

        return Store(Remote(url, **given))
    names_tenant = "tenant" in given
    caller = embedded_caller(given.pop("tenant", DEFAULT_TENANT), given.pop("actor", "app"))
    check_reconcilers(reconcilers := given.pop("reconcilers", {}))
    backend = Embedded(open_engine(url, **given), caller, names_tenant=names_tenant)
    backend.register(reconcilers, all_tenants=not names_tenant)
    return Store(backend)


def aconnect(url: str = DEFAULT_URL, **options: Unpack[Options]) -> AsyncStore:
    """Open a store for asyncio, with `async with` or `await`. It takes what `connect` takes."""
    return AsyncStore(lambda: connect(url, **options))


def is_server(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def embedded_caller(tenant: str, actor: str) -> Caller:
    check_tenant(tenant)
    Limits().check_id("actor", actor)
    return Caller(tenant, actor, "admin")
