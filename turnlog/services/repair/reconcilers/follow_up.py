"""Asking again about unsettled calls, ever less often.

A call is due whenever its age has passed 10 s, 20 s, 40 s and so on, and from about an hour on, every hour. That
needs no record of who asked when. A process that is new asks about each once, and replicas each ask for themselves.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from turnlog.domain.errors import Conflict, CorruptLog, InvalidRequest, NotFound
from turnlog.domain.times import SECOND
from turnlog.domain.tool_calls import Ran, Verdict
from turnlog.services.context import Caller
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address
from turnlog.services.operations.cursors import AFTER_ANY_ID
from turnlog.services.operations.tool_calls import SettleCall, settle_call
from turnlog.services.repair.worker_pools import WIDTH, WorkerPools
from turnlog.storage.database import NO_LIMIT
from turnlog.storage.queries.lists import CallRow, ListFilter, ListQueries

logger = logging.getLogger("turnlog.reconcilers")

_FIRST_PAUSE, _LONGEST_PAUSE = 10 * SECOND, 3600 * SECOND
_PAGE = 500


class FollowUp:
    def __init__(self, engine: Engine, pools: WorkerPools, should_stop: Callable[[], bool]) -> None:
        self._engine = engine
        self._pools = pools
        self._should_stop = should_stop
        self._asked_at: dict[tuple[str, str], int] = {}  # when each tool's last whole round began

    def start(self, tenant: str | None) -> None:
        """Begin a round for each tool that has a reconciler, in one tenant or in all."""
        reconcilers = self._engine.reconcilers
        tenants = reconcilers.tenants_in_doubt() if tenant is None else [tenant]
        rounds = {(owner, tool) for owner in tenants for tool in reconcilers.tools(owner)}
        for settled in self._asked_at.copy().keys() - rounds:
            del self._asked_at[settled]
        for found in rounds:
            pool = ("unsettled calls", *reconcilers.service_of(*found))
            self._pools.submit(pool, found, partial(self._round, *found))

    def _round(self, tenant: str, tool: str) -> None:
        now, last = self._engine.database.now(), self._asked_at.get((tenant, tool), 0)
        due = (row for row in self._unsettled(tenant, tool) if _times_due(row, now) > _times_due(row, last))
        while rows := list(islice(due, WIDTH)):
            if self._should_stop():
                return
            self._follow_up(tenant, rows)
        self._asked_at[tenant, tool] = now

    def _follow_up(self, tenant: str, rows: list[CallRow]) -> None:
        """Ask about calls side by side. If that fails, go one by one, so that a damaged call holds up no other."""
        try:
            verdicts = self._engine.reconcilers.ask_across(tenant, rows, patient=True)
        except (CorruptLog, InvalidRequest) as error:
            if len(rows) == 1:
                _log_failure(tenant, rows[0], error)
            else:
                for row in rows:
                    self._follow_up(tenant, [row])
            return
        for row, verdict in zip(rows, verdicts, strict=True):
            self._settle(tenant, row, verdict)

    def _unsettled(self, tenant: str, tool: str) -> Iterator[CallRow]:
        for name in filter(None, dict.fromkeys((tool, tool.rpartition(".")[2]))):  # it may begin with a namespace
            where, after = ListFilter(tenant, NO_LIMIT, _PAGE, tool=name, unsettled=True), ("", 0)
            while rows := ListQueries(self._engine.database).calls(where, after, AFTER_ANY_ID):
                yield from (row for row in rows if self._engine.reconcilers.name_for(tenant, row.call) == tool)
                after = (rows[-1].conversation_id, rows[-1].call.version)

    def _settle(self, tenant: str, row: CallRow, verdict: Verdict) -> None:
        if verdict is None:
            return
        command = SettleCall(ran=True, output=verdict.output) if isinstance(verdict, Ran) else SettleCall(ran=False)
        caller, at = Caller(tenant, "reconciler", "writer"), Address(row.conversation_id, row.call.key)
        try:
            call = settle_call.run(self._engine, caller, at, command)
        except (Conflict, NotFound):
            pass  # it was settled or erased meanwhile
        except (CorruptLog, InvalidRequest) as error:
            _log_failure(tenant, row, error)
        else:
            text = "Settled call %s (%r) in conversation %r of tenant %s as %s"
            logger.info(text, call.key, call.name, call.conversation_id, tenant, call.settled)


def _log_failure(tenant: str, row: CallRow, error: CorruptLog | InvalidRequest) -> None:
    text = "Call %s in conversation %r of tenant %s stays unsettled: %s"
    logger.warning(text, row.call.key, row.conversation_id, tenant, error.detail)


def _times_due(row: CallRow, now: int) -> int:
    age = max(0, now - (row.call.closed_at or 0))
    return (min(age, _LONGEST_PAUSE) // _FIRST_PAUSE).bit_length() + age // _LONGEST_PAUSE
