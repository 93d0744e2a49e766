"""The leases of a conversation's turns and jobs, as far as the evidence proves them."""

from dataclasses import dataclass, field
from typing import NamedTuple

GAP = 2.5  # seconds; turnlog takes only a longer silence for an outage
_TIME_TO_STOP = 5
_LEFT = 0.25  # seconds that a lease must have left as an outage begins, since turnlog dates that by its own requests


class Renewal(NamedTuple):
    until: float  # the lease lasted at least until then
    known_at: float  # it had been renewed by then


@dataclass
class Lease:
    holder: str  # a turn's id, or a job's claim id
    length: float
    renewals: list = field(default_factory=list)
    ended_at: float = float("inf")
    taken: bool = False  # it ended because someone else took it for run out

    @property
    def until(self):
        return max((renewal.until for renewal in self.renewals), default=0)

    def was_running_at(self, outage):
        """Say whether turnlog owes this lease a fresh start after the outage."""
        renewed = any(r.known_at <= outage.ended and r.until >= outage.began + _LEFT for r in self.renewals)
        return renewed and self.ended_at >= outage.began and outage.ended - outage.began > GAP


def leases_of(history):
    """Return each lease by its holder."""
    leases, jobs, calls, cancelled = {}, {}, {}, {}  # `jobs` has the lease that each call is under
    claimed_at, stopped_by_repair = {}, set()
    for event in history.events:
        kind, key, turn = event["type"], event.get("key"), event.get("turn_id")
        if key in jobs and kind in ("ToolCallStarted", "ToolCallAborted", "ToolCallReleased", "ToolOutputRecorded"):
            lease = jobs.pop(key)
            lease.ended_at, lease.taken = event["at"], kind in ("ToolCallStarted", "ToolCallAborted")
        if kind in ("ToolCallIssued", "ToolCallStarted"):
            calls[key] = turn
            if event.get("lease_seconds"):
                jobs[key] = leases[event["claim_id"]] = Lease(event["claim_id"], event["lease_seconds"])
                claimed_at[event["claim_id"]] = event["at"]
        elif kind == "TurnBegan":
            leases[turn] = Lease(turn, event["lease_seconds"])
        elif kind == "CancelRequested":
            cancelled[turn] = event["at"]
        elif kind == "TurnEnded":
            leases[turn].ended_at, leases[turn].taken = event["at"], event["reason"] == "expired"
            if event["actor"] == "reaper":
                stopped_by_repair.add(turn)
        elif kind == "ToolCallAborted" and (event["scope"], event["reason"]) == ("stale", "stopped"):
            stopped_by_repair.add(calls[key])

    for turn, at in cancelled.items():
        lease = leases[turn]
        lease.taken |= turn in stopped_by_repair
        if lease.ended_at != at:  # else the lease had run out, and the stop itself ended the turn
            lease.renewals.append(Renewal(at + _TIME_TO_STOP, at))
    for request in history.granted("/turns") + history.granted("/start") + history.granted("/heartbeat"):
        answer, is_heartbeat = request["answer"], request["path"].endswith("/heartbeat")
        holder = request["body"].get("claim_id") or answer.get("claim_id") or answer["turn_id"]
        if (lease := leases.get(holder)) and not answer.get("cancelled"):
            # A heartbeat renews at each try. A turn may have begun at the first, and a job's lease runs from its event.
            since = request["tried_at"] if is_heartbeat else claimed_at.get(holder, request["sent_at"])
            lease.renewals.append(Renewal(since + lease.length, request["answered_at"]))
    return leases
