"""Appending messages."""

from __future__ import annotations

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.services.commit.pending_command import PendingCommand
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, planned_operation
from turnlog.services.operations.inputs import read_append
from turnlog.services.operations.presenters import (
    append_fields,
)


@planned_operation("POST", CONVERSATION + "/messages", "writer", c.Append, r.AppendResult)
def append(engine: Engine, context: Context, command: c.Append) -> PendingCommand[r.AppendResult]:
    """Append messages. They commit together, and the first append creates the conversation."""
    entries = read_append(engine, command.format, command.messages)

    def act(conversation: ConversationAggregate) -> r.AppendResult:
        return r.AppendResult(**append_fields(conversation, conversation.append(command, entries)))

    return PendingCommand(context, act, creates=True, shares=True)
