"""The tenant of the turn that a worker for all tenants is handling.

Its handler, tools and integrations were made once, with one store, and run for any tenant. So under such a turn, a
store that names no tenant of its own means the turn's. For a reconciler of all tenants, it means the call's.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context, ContextVar
from functools import partial
from typing import TypeVar

R = TypeVar("R")

served_tenant: ContextVar[str | None] = ContextVar("turnlog.tenant", default=None)


def in_served_tenant(work: Callable[[], R]) -> Callable[[], R]:
    """Let work that goes to another thread keep the tenant."""
    if (tenant := served_tenant.get()) is None:
        return work
    context = Context()
    context.run(served_tenant.set, tenant)
    return partial(context.run, work)
