"""Heartbeats. They run on a connection of their own and beside the queue of writes, so that no load starves them."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import Conflict, CorruptLog, Unavailable
from turnlog.domain.repair_scopes import Holder
from turnlog.domain.times import SECOND
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, TURN, operation
from turnlog.storage.queries.leases import LeaseKey, LeaseQueries, LeaseRow

MOST_LEASES = 5000
_TRIES, _PAUSE = 40, 0.05  # while a writer has the conversation locked


class LeaseName(c.Command):
    conversation_id: c.Id
    holder: c.Id = Field(description="A turn's id, or the claim_id of a job.")


class Heartbeats(c.Command):
    leases: Annotated[list[LeaseName], Field(max_length=MOST_LEASES)]


class CallHeartbeat(c.Command):
    claim_id: c.Id | None = Field(None, description="What the claim gave. Without it, whoever holds the call is meant.")


@dataclass(frozen=True, slots=True)
class HeartbeatsResult:
    statuses: list[Literal["live", "cancelled", "ended"]]  # one for each lease, in order


@dataclass(frozen=True, slots=True)
class CallHeartbeatResult:
    key: str
    lease_seconds: float


@operation("POST", "/v1/heartbeats", "writer", Heartbeats, HeartbeatsResult, urgent=True)
def heartbeats(engine: Engine, context: Context, command: Heartbeats) -> HeartbeatsResult:
    """Say of many leases whether they stand, and renew those that have used a fifth of their time."""
    keys = [LeaseKey(lease.conversation_id, lease.holder) for lease in command.leases]
    for key in keys:
        engine.limits.check_id("conversation id", key.conversation)
    queries, tenant = LeaseQueries(engine.database.reserved()), context.caller.tenant
    with engine.outages.witness():
        found = queries.find(tenant, keys)
        queries.renew(tenant, [key for key in keys if key in found and _is_due(found[key])])
    return HeartbeatsResult(
        ["ended" if key not in found else "cancelled" if found[key].cancelled else "live" for key in keys]
    )


@operation("POST", TURN + "/heartbeat", "writer", c.Nothing, r.HeartbeatResult, urgent=True)
def heartbeat(engine: Engine, context: Context, command: c.Nothing) -> r.HeartbeatResult:
    """Renew a turn's lease. It is refused once the turn has ended, and not merely because it is late."""
    if (lease := _renew(engine, context, context.target)) is None:
        engine.decide(context, lambda conversation: conversation.own_turn(context.target), dry_run=True)  # says why
        raise CorruptLog("The conversation's row does not match its state. Run `turnlog rebuild`.")
    return r.HeartbeatResult(context.target, lease.length / SECOND, lease.cancelled)


@operation("POST", CALL + "/heartbeat", "writer", CallHeartbeat, CallHeartbeatResult, urgent=True)
def call_heartbeat(engine: Engine, context: Context, command: CallHeartbeat) -> CallHeartbeatResult:
    """Renew a job's lease. It is refused once the call has closed, or another worker has claimed it."""

    def find(conversation: ConversationAggregate) -> tuple[str, str]:
        call = conversation.find_call(CallRef(context.target))
        if call.closed_at is None and call.lease is None:
            raise Conflict(f"Call {call.key} has no lease of its own. Start it with lease_seconds.")
        conversation.require_claim(call, Holder(None, command.claim_id or call.claim_id))
        return call.key, call.claim_id or ""

    key, claim_id = engine.decide(context, find, dry_run=True)
    if (lease := _renew(engine, context, claim_id)) is None:
        engine.decide(context, find, dry_run=True)
        raise Conflict(f"Call {key} was claimed anew during the heartbeat.")
    return CallHeartbeatResult(key, lease.length / SECOND)


def _is_due(lease: LeaseRow) -> bool:
    return not lease.cancelled and lease.left <= lease.length * 4 // 5


def _renew(engine: Engine, context: Context, holder: str) -> LeaseRow | None:
    """Renew one lease, unless it is cancelled. Returns None if it has ended."""
    queries, tenant = LeaseQueries(engine.database.reserved()), context.caller.tenant
    key = LeaseKey(context.conversation_id, holder)
    for _ in range(_TRIES):
        with engine.outages.witness():
            if length := queries.renew(tenant, [key]).get(key):
                return LeaseRow(length, length, cancelled=False)
            lease = queries.find(tenant, [key]).get(key)
            if lease is None or lease.cancelled:
                return lease
        time.sleep(_PAUSE)
    raise Unavailable("A writer kept the conversation locked, so the lease was not renewed. Send the heartbeat again.")
