"""The response under way: what has been streamed of it, and whether more is to come."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, Literal

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import jsonio
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.turns import read_stream
from turnlog.formats.display.parts import ReasoningPart, TextPart
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.streams import WAIT_FOR_A_WORKER
from turnlog.storage.queries.chunks import ChunkQueries

AnswerStatus = Literal["answering", "stopping", "due", "overdue", "waiting", "stopped", "given_up", "idle"]


class ReadDraft(c.Command):
    after: Annotated[str, Field(pattern=r"^\w{0,60}:[0-9]{1,15}:[0-9]{1,9}$")] | None = Field(
        None, description="What the last draft gave."
    )


@dataclass(frozen=True, slots=True)
class ResponseDraft:
    status: AnswerStatus
    parts: list[TextPart | ReasoningPart]  # what is new since `after`
    restarts: bool  # drop the parts that you hold: they were stored as a message, or the model began again
    after: str  # pass it on to read what follows
    version: int  # the conversation's. Once it has risen, `messages` may have more
    owner: str | None


@operation("GET", CONVERSATION + "/draft", "reader", ReadDraft, ResponseDraft)
def read_draft(engine: Engine, context: Context, query: ReadDraft) -> ResponseDraft:
    """Get what has been streamed of the response under way, and is in no message yet."""
    conversation = engine.decide(context, lambda loaded: loaded, dry_run=True)
    state = conversation.state
    turn_id = state.turn.id if state.turn else ""
    response = f"{turn_id}:{state.last_answer}"
    followed, _, count = (query.after or "").rpartition(":")
    number = int(count) if followed == response else 0
    queries = ChunkQueries(engine.database)
    rows = queries.read_between(context.stream, turn_id, number, state.last_answer, state.version) if turn_id else []
    restarts, pieces = read_stream(jsonio.loads(data) for _, data in rows)
    parts = [
        (TextPart if kind == "text" else ReasoningPart)(text="".join(text for _, text in run))
        for kind, run in groupby(pieces, lambda piece: piece[0])
    ]
    after = f"{response}:{rows[-1][0] if rows else number}"
    status = _status(conversation)
    return ResponseDraft(status, parts, restarts or followed != response, after, state.version, state.details.owner)


def _status(conversation: ConversationAggregate) -> AnswerStatus:
    state, agenda = conversation.state, conversation.state.agenda
    if (live := conversation.situation.live_turn) is not None:
        return "stopping" if live.cancelled else "answering"
    if state.turn is not None and state.turn.cancelled and not (agenda and agenda.due):
        return "stopped"
    calls = state.open_calls
    if state.turn is None and calls and all(call.state == "waiting" and not call.may_start for call in calls):
        return "waiting"
    if agenda is not None and agenda.due is not None:
        since = max(agenda.due.at, conversation.lease_until if state.turn else 0)
        return "due" if conversation.now < since + WAIT_FOR_A_WORKER else "overdue"
    if state.turn is not None:  # it is dead, and no agent's
        return "overdue"
    if agenda is not None and agenda.stopped:
        return "stopped"
    return "given_up" if agenda is not None and agenda.given_up_at else "idle"
