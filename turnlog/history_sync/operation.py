"""Keeping a caller's own list of messages in step with a conversation."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain.errors import Unavailable, VersionConflict
from turnlog.formats import get_format
from turnlog.formats.base import Rendered
from turnlog.history_sync import ProviderCodec, view_cache
from turnlog.history_sync.history import HeldHistory
from turnlog.history_sync.log_tail import LogTail
from turnlog.history_sync.recorder import HistoryRecorder
from turnlog.history_sync.store_client import StoreClient
from turnlog.projections.transcript.result import Transcript
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, Address, Operation, R, operation
from turnlog.services.operations.inputs import read_entries

_TRIES = 20


class SyncMessages(c.Command):
    format: c.FormatName
    messages: Annotated[list[Any], Field(description="The caller's whole list, in the provider's own JSON.")]
    profile: c.ShortText | None = None
    turn_id: c.Id | None = None
    based_on: c.Version | None = Field(None, description="The transcript version that a new response answers.")


@operation("POST", CONVERSATION + "/sync", "writer", SyncMessages, Transcript)
def sync(engine: Engine, context: Context, command: SyncMessages) -> Transcript:
    """Store what is new in a list, once, and get the transcript, with what the list had lost.

    A list that was edited makes a branch. Sending it again changes nothing, so it needs no idempotency key.
    """
    # It may take several commits, so whatever can be refused is refused before the first.
    read_entries(command.format, command.messages, engine.limits)
    get_format(command.format).renderer(command.profile)
    client = StoreClient(_AsCaller(engine, context.caller), context.conversation_id, command.turn_id)
    tail = view_cache.borrow(client) or LogTail(client)
    for _ in range(_TRIES):
        with suppress(VersionConflict):
            tail.catch_up(None)
            recorder = HistoryRecorder(tail, ProviderCodec(command.format))
            recorder.require_turn()
            HeldHistory(recorder).sync(command.messages, command.profile, command.based_on)
            if not tail.version:
                return Transcript(0, 0, Rendered([]))
            view_cache.give_back(tail)
            return client.transcript(command.format, command.profile)
    raise Unavailable("Other writers kept adding messages to the conversation. Send the list again.")


@dataclass(frozen=True)
class _AsCaller:
    """Runs further operations with the rights of the request's caller."""

    engine: Engine
    caller: Caller

    def run(self, operation: Operation[c.C, R], address: Address, command: c.C) -> R:
        return operation.run(self.engine, self.caller, address, command)

    def close(self) -> None:
        """The engine is not this object's to close."""
