"""Reconciling from the client's side, for a backend whose reconcilers no server can call."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, model_validator

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.tool_calls import NotRun, Ran, Verdict, reconciler_name
from turnlog.services.commit.pending_command import PendingCommand
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.presenters import report_calls, show_listed
from turnlog.storage.database import NO_LIMIT
from turnlog.storage.queries.lists import CallRow, ListFilter, ListQueries

MOST_CALLS = 200


class FindDoubts(c.Command):
    tools: Annotated[list[str], Field(max_length=10_000)]


class CallVerdict(c.Command):
    key: c.Id
    started_at: c.Moment | None = Field(
        description="As it was listed. A verdict is void once the call is claimed anew."
    )
    ran: StrictBool | None = Field(description="Null if the reconciler cannot say.")
    output: Any = None

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if not self.ran and self.output is not None:
            raise ValueError("only a tool that ran has an output")
        return self

    @classmethod
    def on(cls, call: r.Call, verdict: Verdict) -> Self:
        ran = None if verdict is None else isinstance(verdict, Ran)
        return cls(key=call.key, started_at=call.started_at, ran=ran, output=getattr(verdict, "output", None))

    @property
    def verdict(self) -> Verdict:
        return None if self.ran is None else Ran(self.output) if self.ran else NotRun()


class RecordVerdicts(c.Command):
    verdicts: Annotated[list[CallVerdict], Field(max_length=MOST_CALLS)]


@operation("POST", CONVERSATION + "/doubts", "writer", FindDoubts, r.CallPage)
def find_doubts(engine: Engine, context: Context, query: FindDoubts) -> r.CallPage:
    """List these tools' unsettled calls, and those that stale repair would abort as unknown. Nothing changes."""

    def act(conversation: ConversationAggregate) -> r.CallPage:
        conversation.repair_stale()
        before, id = conversation.head.state.calls, context.conversation_id
        calls = [before[call.key] for call in conversation.aborted if call.is_unsettled]
        where = ListFilter(context.caller.tenant, NO_LIMIT, 5 * MOST_CALLS, unsettled=True)
        calls += [row.call for row in ListQueries(engine.database).calls(where, (id, 0), id)]
        wanted = [call for call in calls if reconciler_name(call, query.tools) in query.tools]
        listed = show_listed(
            engine.database, context.caller.tenant, [CallRow(id, call) for call in wanted[:MOST_CALLS]]
        )
        return r.CallPage([call for calls in listed for call in calls], None)

    return engine.decide(context, act, dry_run=True)


@operation("POST", CONVERSATION + "/verdicts", "writer", RecordVerdicts, r.RepairResult)
def record_verdicts(engine: Engine, context: Context, command: RecordVerdicts) -> r.RepairResult:
    """Store what reconcilers said of calls in doubt. A stale call is repaired with it, and an aborted one settled."""

    def act(conversation: ConversationAggregate) -> r.RepairResult:
        on_open_calls, on_aborted_calls = {}, []
        for given in command.verdicts:
            call = conversation.find_call(CallRef(given.key))
            (shown,) = report_calls(conversation.id, [call])
            if shown.started_at == given.started_at and not call.hosted:
                verdict = engine.reconcilers.storable(given.verdict, call, shown)
                if call.closed_at is None:
                    on_open_calls[call.key] = verdict
                elif call.is_unsettled and verdict is not None:
                    on_aborted_calls.append((call.key, verdict))
                elif verdict is not None:  # it may be sent again because the forks had not heard
                    conversation.findings.append(call.key)
        if on_open_calls:
            conversation.verdicts = {**conversation.verdicts, **on_open_calls}
            conversation.repair_stale()
        for key, verdict in on_aborted_calls:
            ran, output = isinstance(verdict, Ran), getattr(verdict, "output", None)
            conversation.settle(conversation.state.call(key), ran=ran, output=output, note=None)
        aborted, left = conversation.aborted, conversation.state.open_calls
        return r.RepairResult(
            conversation.version, *(report_calls(conversation.id, calls) for calls in (aborted, left))
        )

    return engine.run(PendingCommand(context, act, awaits_forks=True))
