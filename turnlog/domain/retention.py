"""What keeps a conversation, and what ends it: a hold, an expiry, and the overwriting that a hold has put off.

Only the conversation on which a hold was placed has it in its state. `storage/queries/holds.py` finds what it covers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from turnlog.domain import events as ev

KEPT_WHILE = "turnlog_kept_while"  # in a conversation's metadata: the start of the ids of those that share it
RETENTION_EVENTS = (ev.HoldPlaced, ev.HoldLifted, ev.OverwriteDeferred, ev.OverwriteCompleted, ev.ExpirySet)


class Retention(NamedTuple):
    held_at: int | None = None
    held_by: str = ""
    reason: str = ""
    expires_at: int | None = None
    deferred: int = 0  # the version of the newest `OverwriteDeferred`, until it is completed

    def after(self, event: ev.DomainEvent) -> Retention:
        match event:
            case ev.HoldPlaced():
                return self._replace(held_at=event.at, held_by=event.actor, reason=event.reason)
            case ev.HoldLifted():
                return self._replace(held_at=None, held_by="", reason="")
            case ev.OverwriteDeferred():
                return self._replace(deferred=event.originator_version)
            case ev.OverwriteCompleted():
                return self._replace(deferred=0)
            case ev.ExpirySet():
                return self._replace(expires_at=event.expires_at)
            case ev.Forked():  # it has copied the withheld messages, but nobody has decided how long it is to be kept
                return Retention(deferred=self.deferred)
        return self


def sharers_prefix(metadata: Any) -> str | None:
    """The start of the ids of the conversations that share this one as their state, if it is such."""
    prefix = (metadata or {}).get(KEPT_WHILE)
    return prefix if isinstance(prefix, str) and prefix and prefix.isprintable() else None
