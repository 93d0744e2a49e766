"""A session's last messages, read without a fold in the usual case that they stand as they were stored."""

from __future__ import annotations

from typing import Any

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.history_sync.store_client import StoreClient
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, Address, operation
from turnlog.storage.queries.transcript_index import RawEvent

_SLACK = 4  # further messages, since the first that is wanted may be in the middle of a response
_MOVE_NOTHING = (ev.TurnBegan, ev.TurnEnded, ev.ToolCallStarted, ev.ModelRequestFinished, ev.ToolAttemptFinished)


class _ReadLast(c.Command):
    format: str
    count: int


def last_as_stored(client: StoreClient, format: str, count: int) -> list[Any]:
    """Give the last `count` messages, or none if it takes a fold to tell which they are."""
    if client.engine is None:
        return []
    return _read_last(client.backend, Address(client.conversation_id), format=format, count=count)


@operation("GET", CONVERSATION, "reader", _ReadLast, list, routed=False)
def _read_last(engine: Engine, context: Context, query: _ReadLast) -> list[Any]:
    events = engine.transcripts.index.since_last_messages(context.stream, query.count + _SLACK)
    messages = _in_place(events, query.format)[-query.count :]
    return [jsonio.loads(message) for message in messages] if len(messages) == query.count else []


def _in_place(events: list[RawEvent], format: str) -> list[bytes]:
    """Give the last messages, as far back as each comes straight after what it answers and no edit is among them."""
    messages: list[bytes] = []
    newest, call = None, None  # the last message's version, and the key of the call that it made
    for version, kind, fields, message in events:
        if kind is ev.MessageAppended:
            has_read_all = "based_on" not in fields or (newest is not None and fields["based_on"] >= newest)
            stays = bool(messages) if fields.get("continues") else has_read_all
        elif kind is ev.ToolOutputRecorded:
            stays = bool(messages) and fields["key"] == call and not fields.get("built")
        elif kind is ev.ToolCallIssued and not fields.get("hosted"):
            call = fields["key"]
            continue
        elif kind in _MOVE_NOTHING:
            continue
        else:
            stays = False
        if stays and fields["format"] == format and message is not None:
            messages.append(message)
        else:
            messages = []
        newest, call = version, None
    return messages
