"""What the storage layer tells apart, and callers outside turnlog need not."""

from __future__ import annotations

from turnlog.domain.errors import Unavailable


class Locked(Unavailable):
    """Another transaction held a lock for too long. The database itself answers, so other work can go on."""
