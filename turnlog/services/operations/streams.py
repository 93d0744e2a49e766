"""Streams that outlive their connection: a turn publishes chunks, and any process serves them again."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import jsonio
from turnlog.domain.errors import CorruptLog, InvalidRequest, quoted
from turnlog.domain.ids import minted_version
from turnlog.domain.limits import Limits
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, TURN, operation
from turnlog.storage.queries.chunks import ChunkQueries

MOST_CHUNKS = 1000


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
    """Get the next chunks of the live or last turn, or of the turn that `after` belongs to, without waiting."""
    # The head comes first: if the turn has ended by then, no chunk can follow those that are read next.
    conversation = engine.decide(context, lambda loaded: loaded, dry_run=True)
    turn_id, number = _read_id(query.after) if query.after else (conversation.state.last_turn, 0)
    if turn_id is None:
        return ChunkPage([], None, True)
    # A late heartbeat still renews, so a turn that nobody has ended is given one lease more before it counts as dead.
    turn = conversation.state.turn
    is_live = turn is not None and turn.id == turn_id and conversation.now < conversation.lease_until + turn.lease
    if query.after and not is_live:
        conversation.require_known_turn(turn_id)
    rows, more = ChunkQueries(engine.database).read(context.stream, turn_id, number)
    chunks = [Chunk(f"{turn_id}:{number}", jsonio.loads(data)) for number, data in rows]
    return ChunkPage(chunks, chunks[-1].id if chunks else f"{turn_id}:{number}", not (is_live or more))


class ChunkFeed:
    """One reader's place in a turn's stream. Each item is a chunk's data."""

    def __init__(self, engine: Engine, context: Context, after: str | None) -> None:
        engine.limits.check_id("conversation id", context.conversation_id)
        self._engine, self._context = engine, context
        first = read_chunks.handler(engine, context, c.checked(ReadChunks, {"after": after}))
        self.cursor = after or (f"{first.after.partition(':')[0]}:0" if first.after else "")
        self.ended = first.after is None

    def next_page(self) -> list[tuple[str, Any]]:
        if self.ended:
            return []
        page = read_chunks.handler(self._engine, self._context, ReadChunks(after=self.cursor))
        self.cursor, self.ended = page.after or "", page.ended
        return [(chunk.id, chunk.data) for chunk in page.chunks]


@operation("GET", CONVERSATION + "/stream", "reader", ReadChunks, ChunkFeed, routed=False)
def follow_stream(engine: Engine, context: Context, query: ReadChunks) -> ChunkFeed:
    """Stream the chunks of the live or last turn, until that turn ends. Last-Event-ID overrides `after`."""
    return ChunkFeed(engine, context, context.target or query.after)


def _read_id(id: str) -> tuple[str, int]:
    found = re.fullmatch(r"(turn_\w+):([0-9]{1,9})", id)
    if found is None or minted_version(found[1]) is None:
        raise InvalidRequest(f"{quoted(id)} is not the id of a chunk. Pass one back as it came, or leave it out.")
    return found[1], int(found[2])
