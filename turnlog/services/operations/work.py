"""What a worker does besides its turns: finding and taking up what an agent owes, and giving it up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pydantic import Field

from turnlog.domain import answering
from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.services import sub_agents
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, TURN, operation
from turnlog.services.operations.cursors import cut_page, read_cursor
from turnlog.services.operations.presenters import show_conversation
from turnlog.services.operations.turns import begun_result, ending
from turnlog.storage.queries.agenda import AgendaQueries


class ListDue(c.Command):
    agent: str
    limit: c.PageSize
    cursor: str | None = None


class DueConversation(NamedTuple):
    tenant: str | None  # None in a list of the caller's own
    info: r.ConversationInfo


@dataclass(frozen=True, slots=True)
class DuePage:
    due: list[DueConversation]
    next_cursor: str | None


@operation("", "", "admin", ListDue, DuePage, routed=False)
def list_due_anywhere(engine: Engine, context: Context, query: ListDue) -> DuePage:
    """List what an agent owes in all tenants, the longest waiting first. It has no route: a key has one tenant."""
    at, tenant, id = read_cursor(query.cursor, 0, "", "")
    queries = AgendaQueries(engine.database)
    found = queries.due_anywhere(query.agent, (at, tenant, id), query.limit + 1, engine.rules.stale_after)
    rows, cursor = cut_page(found, query.limit, lambda entry: entry[0])
    return DuePage([DueConversation(place[1], show_conversation(row)) for place, row in rows], cursor)


@dataclass(frozen=True, slots=True)
class TakenUp:
    turn: r.TurnResult | None  # None if nothing is due for this agent, as when another worker came first


@operation("POST", CONVERSATION + "/take-up", "writer", c.TakeUp, TakenUp)
def take_up(engine: Engine, context: Context, command: c.TakeUp) -> TakenUp:
    """Begin the turn that an agent owes next: resume one that died, or append the inbox's first input."""
    has_decision = False

    def act(conversation: ConversationAggregate) -> TakenUp:
        nonlocal has_decision
        state = conversation.state
        has_decision = bool(state.agenda and state.agenda.decided)
        children = sub_agents.below(engine.log, conversation.id, state.open_calls)
        progressed_at = max((child.agenda.progressed_at for _, child in children if child.agenda), default=0)
        begun = answering.take_up(conversation, command, progressed_at)
        return TakenUp(begun and begun_result(conversation, begun))

    taken = engine.decide(context, act)
    if has_decision:
        sub_agents.pass_decision_on(engine, context)
    return taken


class GiveUp(c.Command):
    error: c.ShortText = Field(description="Why no answer can be given.")


@operation("POST", TURN + "/give-up", "writer", GiveUp, r.TurnResult)
def give_up(engine: Engine, context: Context, command: GiveUp) -> r.TurnResult:
    """End an agent's turn, and put on record that it has no answer and is not tried again."""
    return ending(engine, context, lambda conversation: answering.give_up(conversation, context.target, command.error))
