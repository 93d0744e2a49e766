"""The record of the reaper's last sweep. It is in the database, so it is right whichever process reaps."""

from __future__ import annotations

from typing import NamedTuple

from turnlog.services.engine import Engine


class LastSweep(NamedTuple):
    """The counts span all tenants, so they are for the operator and not for a tenant."""

    at: int
    failed: int  # conversations that it could not repair
    aborted_total: int  # by all sweeps so far


def last_sweep(engine: Engine) -> LastSweep | None:
    rows = engine.database.query("select_last_sweep", {})
    return LastSweep(*rows[0]) if rows else None


def record_sweep(engine: Engine, *, aborted: int, failed: int) -> None:
    with engine.database.transaction() as tx:
        tx.execute("record_sweep", {"aborted": aborted, "failed": failed})
