"""A tenant's conversations that wait for a worker, and the answers that were given up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from turnlog.console.queries import console_operation, read_among
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.agenda import Agenda
from turnlog.domain.times import SECOND
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.storage.queries.agenda import AgendaReport, Total

AnswerList = Literal["needed", "given-up", "recent"]
Cause = Literal["input", "news", "decision", "handover", "failure", "death"]
_RECENT = 86_400 * SECOND


@dataclass(frozen=True)
class AnswerTotals:
    by_list: dict[AnswerList, Total]


@console_operation("reader", c.Nothing, AnswerTotals)
def count_answers(engine: Engine, context: Context, query: c.Nothing) -> AnswerTotals:
    tenant, report = context.caller.tenant, AgendaReport(engine.database)
    needed, given_up = report.due_total(tenant, engine.rules.stale_after), report.given_up_total(tenant)
    recent = report.give_ups_total(tenant, engine.database.estimate_now() - _RECENT)
    return AnswerTotals({"needed": needed(), "given-up": given_up(), "recent": recent()})


class FindAnswers(c.Command):
    show: AnswerList = "needed"
    limit: c.Count
    offset: c.Count = 0


class AnswerRow(NamedTuple):
    conversation_id: str
    version: int  # the event to link to
    agent: str
    since: int
    cause: Cause
    tries: int = 0  # the turns that have failed or died
    turn_id: str | None = None  # the last of them
    error: str | None = None


@dataclass(frozen=True)
class Answers:
    rows: list[AnswerRow]


@console_operation("reader", FindAnswers, Answers)
def list_answers(engine: Engine, context: Context, query: FindAnswers) -> Answers:
    tenant, report, page = context.caller.tenant, AgendaReport(engine.database), (query.limit, query.offset)
    if query.show == "needed":
        due = report.due(tenant, engine.rules.stale_after, *page)
        rows = [_needed(id, state.version, state.agenda or Agenda(), since) for since, (id, state, *_) in due]
    else:
        since = engine.database.estimate_now() - _RECENT
        places = report.give_ups(tenant, since, *page) if query.show == "recent" else report.given_up(tenant, *page)
        rows = [
            _given_up(id, event) for id, event in read_among(engine, tenant, places) if type(event) is ev.AnswerGivenUp
        ]
    return Answers(_with_last_errors(engine, tenant, rows))


def _needed(id: str, version: int, agenda: Agenda, since: int) -> AnswerRow:
    row, task = AnswerRow(id, version, agenda.due.agent if agenda.due else "", since, "input"), agenda.next_task
    if agenda.decided:
        return row._replace(cause="decision")
    if task is None:
        return row
    if not task.began_at:
        return row._replace(cause="decision" if task.at_once else "news")
    return row._replace(cause=task.stopped_by, tries=task.setbacks, turn_id=task.resumes)


def _given_up(id: str, event: ev.AnswerGivenUp) -> AnswerRow:
    cause: Cause = "death" if event.error is None else "failure"
    return AnswerRow(
        id, event.originator_version, event.agent, event.at, cause, event.tries, event.turn_id, event.error
    )


def _with_last_errors(engine: Engine, tenant: str, rows: list[AnswerRow]) -> list[AnswerRow]:
    """A turn that has failed left its error in the log, where a redaction reaches it. One that died left none."""
    turns = [(row.conversation_id, row.turn_id) for row in rows if row.turn_id and row.error is None]
    found = read_among(engine, tenant, AgendaReport(engine.database).failures(tenant, turns) if turns else [])
    errors: dict[tuple[str, str | None], str | None] = {
        (id, event.turn_id): event.error for id, event in found if type(event) is ev.TurnLeft
    }
    return [
        row._replace(cause="failure", error=error) if (error := errors.get((row.conversation_id, row.turn_id))) else row
        for row in rows
    ]
