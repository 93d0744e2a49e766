"""Streams that outlive their connection: a turn publishes chunks, and any process serves them again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog, InvalidRequest, quoted
from turnlog.domain.ids import minted_version
from turnlog.domain.limits import Limits
from turnlog.domain.times import SECOND
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, TURN, operation
from turnlog.storage.queries.chunks import ChunkQueries

MOST_CHUNKS = 1000
WAIT_FOR_A_WORKER = 60 * SECOND
_EVENTS_A_READ = 100
# The place of a reader that waits for a turn to begin: the version that it came at, and its deadline.
_COMING_TURN = re.compile(r"next_([0-9]{1,15}):([0-9]{1,18})")


class Publish(c.Command):
    chunks: Annotated[list[Any], Field(min_length=1, max_length=MOST_CHUNKS, description="Each is any JSON.")]
    after: c.Version | None = Field(
        None, description="How many chunks the turn has published before these. It makes a repeat harmless."
    )


class ReadChunks(c.Command):
    after: c.ShortText | None = Field(None, description="The id of the last chunk received.")


@dataclass(frozen=True, slots=True)
class Published:
    chunks: int  # how many the turn has published in all


@dataclass(frozen=True, slots=True)
class Chunk:
    id: str
    data: Any


@dataclass(frozen=True, slots=True)
class ChunkPage:
    chunks: list[Chunk]
    after: str | None  # pass it on to read what follows; None if the conversation has had no turn
    ended: bool  # the turn is over, and has no chunk behind these


def encode_chunks(limits: Limits, chunks: list[Any]) -> list[bytes]:
    encoded = [jsonio.dumps_result(chunk, limits.max_depth) for chunk in chunks]
    limits.check_size(sum(map(len, encoded)))
    return encoded


@operation("POST", TURN + "/stream", "writer", Publish, Published)
def publish(engine: Engine, context: Context, command: Publish) -> Published:
    """Add chunks to a turn's stream."""
    chunks = encode_chunks(engine.limits, command.chunks)
    queries, stream, turn_id, after = ChunkQueries(engine.database), context.stream, context.target, command.after
    head = engine.writer.heads.get(stream)
    if head and after is not None and queries.add_next(stream, head.state.version, turn_id, chunks, after):
        return Published(after + len(chunks))
    if (count := queries.add(stream, turn_id, chunks, after)) is None:
        engine.decide(context, lambda conversation: conversation.own_turn(context.target), dry_run=True)  # says why
        raise CorruptLog("The conversation's row does not match its state. Run `turnlog rebuild`.")
    return Published(count)


@operation("GET", CONVERSATION + "/chunks", "reader", ReadChunks, ChunkPage)
def read_chunks(engine: Engine, context: Context, query: ReadChunks) -> ChunkPage:
    """Get the next chunks of the live, coming or last turn, or those that follow `after`, without waiting."""
    # The head comes first: if the turn has ended by then, no chunk can follow those that are read next.
    conversation = engine.decide(context, lambda loaded: loaded, dry_run=True)
    if (after := query.after or _beginning(conversation)) is None:
        return ChunkPage([], None, True)
    if awaited := _COMING_TURN.fullmatch(after):
        if (turn_id := _first_turn_after(engine, conversation, int(awaited[1]))) is None:
            return ChunkPage([], after, not _has_a_turn_coming(conversation, int(awaited[2])))
        number = 0
    else:
        turn_id, number = _read_id(after)
    goes_on = _may_go_on(conversation, turn_id)
    if query.after and not goes_on:
        conversation.require_known_turn(turn_id)
    rows, more = ChunkQueries(engine.database).read(context.stream, turn_id, number)
    chunks = [Chunk(f"{turn_id}:{number}", jsonio.loads(data)) for number, data in rows]
    if not (goes_on or more) and (successor := _taken_over_by(engine, conversation, turn_id)) is not None:
        return ChunkPage(chunks, f"{successor}:0", False)
    return ChunkPage(chunks, chunks[-1].id if chunks else f"{turn_id}:{number}", not (goes_on or more))


def _beginning(conversation: ConversationAggregate) -> str | None:
    """Where a new reader starts. One that has just sent a message wants its answer, and not the one before."""
    state, deadline = conversation.state, conversation.now + WAIT_FOR_A_WORKER
    if state.turn is None and _has_a_turn_coming(conversation, deadline):
        return f"next_{state.version}:{deadline}"
    return state.last_turn and f"{state.last_turn}:0"


def _has_a_turn_coming(conversation: ConversationAggregate, deadline: int) -> bool:
    due = conversation.state.agenda and conversation.state.agenda.due
    return due is not None and max(due.at, conversation.now) < deadline


def _may_go_on(conversation: ConversationAggregate, turn_id: str) -> bool:
    """Say whether the turn may publish more, or a worker may yet take it over."""
    turn, task = conversation.state.turn, conversation.state.agenda and conversation.state.agenda.running
    if turn is None or turn.id != turn_id:
        return False
    # A late heartbeat still renews, so a turn that nobody has ended is given one lease more before it counts as dead.
    grace = max(turn.lease, WAIT_FOR_A_WORKER if task and task.stopped_by != "failure" else 0)
    return conversation.now < conversation.lease_until + grace


def _first_turn_after(engine: Engine, conversation: ConversationAggregate, version: int) -> str | None:
    events = _up_to_the_last_turn(engine, conversation, version)
    return next((event.turn_id for event in events if isinstance(event, ev.TurnBegan)), None)


def _taken_over_by(engine: Engine, conversation: ConversationAggregate, turn_id: str) -> str | None:
    """Name the agent's turn that has resumed this one, after a handover or a death."""
    if conversation.state.agenda is None:
        return None
    for event in _up_to_the_last_turn(engine, conversation, minted_version(turn_id) or 0):
        match event:
            case ev.TurnLeft() if event.error is not None:
                return None
            case ev.TurnEnded() if event.reason != "resumed":
                return None
            case ev.TurnBegan():
                return event.turn_id if event.agent is not None else None
    return None


def _up_to_the_last_turn(engine: Engine, conversation: ConversationAggregate, after: int) -> Iterator[ev.DomainEvent]:
    until = minted_version(conversation.state.last_turn or "") or 0
    for start in range(after, until, _EVENTS_A_READ):
        yield from engine.log.read(conversation.id, start, min(start + _EVENTS_A_READ, until), attachments=False)


class ChunkFeed:
    """One reader's place in a turn's stream. Each item is a chunk's data."""

    def __init__(self, engine: Engine, context: Context, after: str | None) -> None:
        engine.limits.check_id("conversation id", context.conversation_id)
        self._engine, self._context = engine, context
        if after:  # a bad one is refused before the response begins
            read_chunks.handler(engine, context, c.checked(ReadChunks, {"after": after}))
        self.cursor = after or engine.decide(context, _beginning, dry_run=True) or ""
        self.ended = not self.cursor

    def next_page(self) -> list[tuple[str, Any]]:
        if self.ended:
            return []
        page = read_chunks.handler(self._engine, self._context, ReadChunks(after=self.cursor))
        self.cursor, self.ended = page.after or "", page.ended
        return [(chunk.id, chunk.data) for chunk in page.chunks]


@operation("GET", CONVERSATION + "/stream", "reader", ReadChunks, ChunkFeed, routed=False)
def follow_stream(engine: Engine, context: Context, query: ReadChunks) -> ChunkFeed:
    """Stream the chunks of the live, coming or last turn, until that turn ends. Last-Event-ID overrides `after`."""
    return ChunkFeed(engine, context, context.target or query.after)


def _read_id(id: str) -> tuple[str, int]:
    found = re.fullmatch(r"(turn_\w+):([0-9]{1,9})", id)
    if found is None or minted_version(found[1]) is None:
        raise InvalidRequest(f"{quoted(id)} is not the id of a chunk. Pass one back as it came, or leave it out.")
    return found[1], int(found[2])
