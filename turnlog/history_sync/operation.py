"""Keeping a caller's own list of messages in step with a conversation."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain.errors import NotFound, Unavailable, VersionConflict
from turnlog.domain.ids import minted_version
from turnlog.formats import get_format
from turnlog.formats.base import Rendered
from turnlog.history_sync.list_sync import ListSync
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.matching import Reading
from turnlog.history_sync.provider_codec import ProviderCodec
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.history_sync.store_client import StoreClient
from turnlog.projections.transcript.result import Transcript
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, Address, Operation, R, operation
from turnlog.services.operations.inputs import read_entries
from turnlog.services.operations.transcripts import TRANSCRIPT

_TRIES = 20


class SyncMessages(c.Command):
    format: c.FormatName
    messages: Annotated[list[Any], Field(description="The caller's whole list, in the provider's own JSON.")]
    profile: c.ShortText | None = None
    turn_id: c.Id | None = None
    based_on: c.Version | None = Field(
        None, description="The version of the transcript that the list grew from. With it, an edit makes a branch."
    )
    seen: c.Version | None = Field(None, description="In a turn: the version of the last transcript that it read.")


@operation("POST", CONVERSATION + "/sync", "writer", SyncMessages, Transcript, wire=TRANSCRIPT)
def sync(engine: Engine, context: Context, command: SyncMessages) -> Transcript:
    """Store what is new in a list, once, and get the transcript, with what the list had lost.

    A list takes away only what its caller has read. Sending it again changes nothing, so it needs no
    idempotency key.
    """
    # It may take several commits, so whatever can be refused is refused before the first.
    get_format(command.format).renderer(command.profile)
    client = StoreClient(_AsCaller(engine, context.caller), context.conversation_id, command.turn_id)

    @cache
    def stored() -> list[Any]:
        with suppress(NotFound):
            return client.transcript(command.format, command.profile).messages
        return []

    read_entries(command.format, command.messages, engine.limits, lambda message: message in stored())
    for _ in range(_TRIES):
        with suppress(VersionConflict):
            recorder = HistoryRecorder(LogTail(client), ProviderCodec(command.format, command.profile))
            recorder.tail.said(None if command.messages else 1)
            recorder.check_turn()
            is_new = not recorder.tail.version
            ListSync(recorder, command.messages, _reading(command)).run()
            if is_new and not recorder.tail.version:
                return Transcript(0, 0, Rendered([]))
            return client.transcript(command.format, command.profile)
    raise Unavailable("Other writers kept adding messages to the conversation. Send the list again.")


def _reading(command: SyncMessages) -> Reading:
    if command.based_on is not None or command.turn_id is None:
        return Reading(command.based_on, is_stated=command.based_on is not None)
    # A turn holds the lease, so until it has read a transcript it answers for all that was stored as it began.
    began = minted_version(command.turn_id) or 0
    return Reading(began, is_read=False) if command.seen is None else Reading(command.seen, began=began)


@dataclass(frozen=True)
class _AsCaller:
    """Runs further operations with the rights of the request's caller."""

    engine: Engine
    caller: Caller

    def run(self, operation: Operation[c.C, R], address: Address, command: c.C) -> R:
        return operation.run(self.engine, self.caller, address, command)
