"""What an application keeps about a message."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import jsonio
from turnlog.domain.conversation import ConversationAggregate
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import operation
from turnlog.services.operations.inputs import as_json
from turnlog.services.operations.metadata import merged_metadata
from turnlog.services.operations.shown_messages import MESSAGE
from turnlog.services.shown.branches import MessageTree
from turnlog.services.shown.contents import Contents
from turnlog.services.shown.results import AnnotationResult
from turnlog.storage.queries.messages import MessageQueries


class Annotate(c.Command):
    metadata: dict[str, Any] = Field(description="Each key replaces the one that is there, and null removes it.")


@operation("PATCH", MESSAGE, "writer", Annotate, AnnotationResult)
def annotate(engine: Engine, context: Context, command: Annotate) -> AnnotationResult:
    """Keep metadata with a message, such as feedback. No provider sees it, and a live turn does not hold it up."""
    given = as_json(engine, command.metadata)
    queries = MessageQueries(engine.database)

    def act(conversation: ConversationAggregate) -> AnnotationResult:
        version = MessageTree(queries, conversation.id, conversation.version).find(context.target)
        old = Contents.read(queries, conversation.id, [version]).metadata(version)
        merged = merged_metadata(old, given)
        if jsonio.dumps(merged) != jsonio.dumps(old):
            conversation.annotate(context.target, merged)
        return AnnotationResult(context.target, merged, conversation.version)

    return engine.decide(context, act)
