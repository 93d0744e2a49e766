"""Settling many calls by their idempotency keys, for the console and the shell. These operations have no routes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import AlreadySettled, TurnlogError, Unavailable
from turnlog.services.commit.pending_command import PendingCommand
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import operation
from turnlog.services.settling.matching import Comparison, compare
from turnlog.storage.queries.lists import CallRow
from turnlog.storage.queries.settling import KeyedCalls

LONGEST_NOTE = 4000


class CompareExport(c.Command):
    export: bytes


@operation("", "", "writer", CompareExport, Comparison, routed=False)
def compare_export(engine: Engine, context: Context, command: CompareExport) -> Comparison:
    """Find the tenant's idempotency keys in any text. Nothing is written."""
    return compare(engine.database, context.caller.tenant, command.export)


class CallAnswer(c.Command):
    idempotency_key: c.ShortText
    ran: bool
    output: str | None = None
    note: Annotated[str, Field(max_length=LONGEST_NOTE)] | None = None
    replaces: int | None = None  # for a correction: the version of the settlement that its author has seen


class SettleCalls(c.Command):
    answers: list[CallAnswer]


class AnswerResult(NamedTuple):
    idempotency_key: str
    status: Literal["saved", "refused", "unsure"]
    why: str = ""


@dataclass(frozen=True)
class AnswerResults:
    each: list[AnswerResult]


@operation("", "", "writer", SettleCalls, AnswerResults, routed=False)
def settle_calls(engine: Engine, context: Context, command: SettleCalls) -> AnswerResults:
    """Settle each call in a commit of its own. A refusal leaves the others alone, and a repeat changes nothing."""
    rows = KeyedCalls(engine.database).find(context.caller.tenant, [one.idempotency_key for one in command.answers])
    results, is_down = [], False
    for answer in command.answers:
        key = answer.idempotency_key
        if is_down:
            results.append(AnswerResult(key, "refused", "It was not tried, as the database had stopped answering."))
        elif key not in rows:
            results.append(AnswerResult(key, "refused", "No call has this key. Its conversation may have been erased."))
        else:
            try:
                _settle(engine, context, rows[key], answer)
                results.append(AnswerResult(key, "saved"))
            except TurnlogError as error:
                is_down = isinstance(error, Unavailable)
                results.append(AnswerResult(key, "unsure" if error.status >= 500 else "refused", error.detail))
    return AnswerResults(results)


def _settle(engine: Engine, context: Context, row: CallRow, answer: CallAnswer) -> None:
    def act(conversation: ConversationAggregate) -> None:
        call = conversation.find_call(CallRef(row.call.key))
        is_outrun = call.settled is not None and answer.replaces != call.output_version
        if is_outrun:
            _require_own(conversation.rules.past.event_at(conversation.id, call.output_version), context, answer)
        try:
            settled = conversation.settle(
                call, ran=answer.ran, output=answer.output, note=answer.note, correct=not is_outrun
            )
        except AlreadySettled as error:
            raise (AlreadySettled("It was settled with another answer first.") if is_outrun else error) from None
        if settled == call and not is_outrun:
            raise AlreadySettled("That answer is the one on record, so there is nothing to correct.")

    engine.run(PendingCommand(Context(context.caller, row.conversation_id), act, awaits_forks=True))


def _require_own(first: ev.DomainEvent | None, context: Context, answer: CallAnswer) -> None:
    """Only a repeat counts as saved. Another person's equal answer does not have this one's name and note."""
    if not isinstance(first, ev.CallSettled):
        raise AlreadySettled("The tool's own output came first.")
    if (first.actor, first.note) != (context.caller.actor, answer.note):
        raise AlreadySettled(f"It was settled by {first.actor} first.")
