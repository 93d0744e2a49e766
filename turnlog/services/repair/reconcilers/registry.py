"""An engine's reconcilers: this process's functions, and the addresses in the database."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Mapping, Sequence
from functools import partial

from turnlog.domain import jsonio, texts
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.limits import Limits
from turnlog.domain.ports import Rules
from turnlog.domain.results import Call
from turnlog.domain.tool_calls import CallRecord, Ran, Verdict, reconciler_name
from turnlog.services.operations.presenters import show_calls
from turnlog.services.repair.reconcilers.questions import NoVerdict, Questions, ReconcilerFunction, log_no_verdict
from turnlog.services.served_tenant import served_tenant
from turnlog.storage.database import Database, keys_of, stream_id
from turnlog.storage.queries.reconcilers import ReconcilerQueries, ReconcilerRow

_FRESH_SECONDS = 1  # for which the addresses are not read again
_MOST_TENANTS = 1024  # that keep functions of their own. A runner registers its tools' again before each turn


class Reconcilers:
    def __init__(self, database: Database, rules: Rules, limits: Limits) -> None:
        self.questions = Questions()
        self._queries = ReconcilerQueries(database)
        self._now = database.estimate_now
        self._rules = rules
        self._limits = limits
        self._for_all: Mapping[str, ReconcilerFunction] = {}
        self._by_tenant: dict[str, Mapping[str, ReconcilerFunction]] = {}  # the oldest first
        self._registering = threading.Lock()
        self._addresses: dict[str, dict[str, ReconcilerRow]] = {}  # by tenant and tool
        self._fresh_until = 0.0

    def register(self, tenant: str | None, functions: Mapping[str, ReconcilerFunction]) -> None:
        """Give them to one tenant, or to all. Its own function goes before one for all, and that before an address."""
        with self._registering:
            if tenant is None:
                self._for_all = {**self._for_all, **functions}
            elif not functions.items() <= self._functions(tenant).items():
                if served_tenant.get() is not None:  # their tools have run in the turn's tenant, as a sub-agent's do
                    functions = {tool: partial(_ask_in_its_tenant, one) for tool, one in functions.items()}
                self._by_tenant[tenant] = {**self._by_tenant.get(tenant, {}), **functions}
                if len(self._by_tenant) > _MOST_TENANTS:
                    del self._by_tenant[next(iter(self._by_tenant))]

    def knows(self, tenant: str, call: CallRecord) -> bool:
        return self._find(tenant, self.name_for(tenant, call)) is not None

    def name_for(self, tenant: str, call: CallRecord) -> str:
        return reconciler_name(call, self.tools(tenant) if call.namespace else ())

    def tools(self, tenant: str) -> set[str]:
        """Those that have a reconciler."""
        return {*self._functions(tenant), *self._current_addresses().get(tenant, ())}

    def tenants_in_doubt(self) -> list[str]:
        """Those that have unsettled calls, if there is any reconciler to ask."""
        exists = self._for_all or self._by_tenant or self._current_addresses()
        return self._queries.tenants_with_unsettled_calls() if exists else []

    def service_of(self, tenant: str, tool: str) -> tuple[str, ...]:
        """Name whom a question waits for. All tenants' functions for a tool count as one, and share their threads."""
        return (tool,) if tool in self._functions(tenant) else (tenant, tool)

    def ask(self, stream: str, calls: Sequence[CallRecord]) -> dict[str, Verdict]:
        """Give what is known of a conversation's calls, by key, in bounded time. Hold no lock meanwhile."""
        tenant, conversation_id = keys_of(stream).values()
        verdicts = self.ask_across(tenant, [(conversation_id, call) for call in calls])
        return {call.key: verdict for call, verdict in zip(calls, verdicts, strict=True)}

    def ask_across(
        self, tenant: str, calls: Sequence[tuple[str, CallRecord]], *, patient: bool = False
    ) -> list[Verdict]:
        """The same for calls of any conversations, each given with its conversation's id."""
        questions = []
        for conversation_id, call in calls:
            function = None if call.hosted else self._find(tenant, self.name_for(tenant, call))
            (shown,) = show_calls(self._rules.past, stream_id(tenant, conversation_id), [call])
            questions.append((function or (lambda _: None), shown))
        verdicts = self.questions.ask(tenant, questions, patient=patient)
        return [
            self.storable(verdict, call, shown)
            for verdict, (_, call), (_, shown) in zip(verdicts, calls, questions, strict=True)
        ]

    def storable(self, verdict: Verdict, call: CallRecord, shown: Call) -> Verdict:
        """An output that cannot be stored counts as no verdict, so that it does not stop the repair.

        So does `NotRun` for a tool that may yet run.
        """
        if not isinstance(verdict, Ran):
            return None if call.may_yet_run(self._now()) else verdict
        output = texts.NO_OUTPUT if verdict.output is None else verdict.output
        try:
            self._limits.check_size(len(jsonio.dumps_result(output, self._limits.max_depth)))
            self._rules.write_output(call, output, False)
        except InvalidRequest as error:
            log_no_verdict(shown, NoVerdict(f"its output cannot be stored. {error.detail}"))
            return None
        return Ran(output)

    def _find(self, tenant: str, tool: str) -> ReconcilerFunction | None:
        if (function := self._by_tenant.get(tenant, {}).get(tool)) is not None:
            return function
        if (function := self._for_all.get(tool)) is not None:
            return partial(_ask_in_its_tenant, function)
        if (row := self._current_addresses().get(tenant, {}).get(tool)) is None:
            return None
        from turnlog.services.repair.reconcilers.over_http import ask_over_http  # most stores never need an HTTP client

        return partial(ask_over_http, row, self._limits.max_bytes)

    def _functions(self, tenant: str) -> dict[str, ReconcilerFunction]:
        return {**self._for_all, **self._by_tenant.get(tenant, {})}

    def _current_addresses(self) -> dict[str, dict[str, ReconcilerRow]]:
        if time.monotonic() >= self._fresh_until:
            addresses: dict[str, dict[str, ReconcilerRow]] = {}
            for row in self._queries.all():
                addresses.setdefault(row.tenant, {})[row.tool] = row
            self._addresses = addresses
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        return self._addresses


def _ask_in_its_tenant(function: ReconcilerFunction, call: Call) -> Verdict | Awaitable[Verdict]:
    served_tenant.set(call.tenant)  # for this thread, which ends with the question
    return function(call)
