"""What an application keeps about a conversation and about its messages."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from turnlog.domain import commands as c
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import Forbidden, InvalidRequest, LimitExceeded, UnknownConversation, quoted
from turnlog.domain.times import from_datetime
from turnlog.projections.messages.marks import message_version
from turnlog.projections.messages.results import AnnotationResult
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.inputs import as_json
from turnlog.services.operations.message_pages import MESSAGE
from turnlog.services.operations.presenters import show_state
from turnlog.services.reads.message_contents import Contents
from turnlog.services.reads.message_tree import ask_for_message
from turnlog.services.sub_agents import MOST_ANCESTORS
from turnlog.storage.database import stream_id
from turnlog.storage.queries.erasure import ErasureQueries
from turnlog.storage.queries.families import Families
from turnlog.storage.queries.messages import MessageQueries


def _check_expiry(value: Any, as_moment: ValidatorFunctionWrapHandler) -> Any:
    """A number might be meant as a duration. As seconds since 1970, it would erase the conversation at once."""
    if isinstance(value, str) and not value:
        return value
    if not isinstance(value, datetime) and not (isinstance(value, str) and ":" in value):
        raise ValueError("it must be a date and time with a zone, or an empty text to clear it")
    return as_moment(value)


Expiry = Annotated[c.Moment, WrapValidator(_check_expiry, json_schema_input_type=datetime | Literal[""])]


class UpdateConversation(c.Command):
    """A field that is left out stays as it is, and an empty text clears one."""

    owner: str | None = Field(None, description="Whose conversation it is, such as a user's id.")
    title: Annotated[str, Field(max_length=1000)] | None = None
    metadata: dict[str, Any] | None = Field(None, description="Merged key by key. A null removes its key.")
    parent: str | None = Field(None, description="The conversation that this one works for.")
    expires_at: Expiry | None = Field(None, description="When the reaper is to erase it. Only for an admin's key.")


@operation("PATCH", CONVERSATION, "writer", UpdateConversation, r.ConversationInfo)
def update_conversation(engine: Engine, context: Context, command: UpdateConversation) -> r.ConversationInfo:
    """Set a conversation's owner, title, metadata, parent or expiry. It is created if it is new."""
    if command.expires_at is not None and context.caller.role != "admin":
        raise Forbidden("An expiry erases the conversation, so only a key with the role admin may set or clear one.")
    texts = {name: text for name in ("owner", "title", "parent") if (text := getattr(command, name)) is not None}
    for name in ("owner", "parent"):
        if texts.get(name):
            engine.limits.check_id(name, texts[name])
    patch = as_json(engine, command.metadata or {})
    if command.parent:
        refuse_a_cycle(engine, context, command.parent)

    def act(conversation: ConversationAggregate) -> r.ConversationInfo:
        before = conversation.state.details
        merged = merged_metadata(before.metadata or {}, patch)
        changed: dict[str, Any] = {name: text or None for name, text in texts.items()}
        parent_created_at = find_parent(engine, context, conversation, command.parent) if command.parent else 0
        conversation.update(before._replace(**changed, metadata=merged or None), parent_created_at)
        if command.expires_at is not None:
            conversation.expire_at(from_datetime(command.expires_at) if command.expires_at else None)
        return show_state(conversation.id, conversation.state, conversation.lease_until)

    return engine.decide(context, act, creates=True, shares=True)


def find_parent(engine: Engine, context: Context, child: ConversationAggregate, id: str) -> int:
    """Return when the parent was created, or 0 if it is yet to be."""
    stream = stream_id(context.caller.tenant, id)
    head, _ = engine.log.load(stream)
    if head.state.version:
        child.relies_on = stream, head
    elif ErasureQueries(engine.database).was_erased(stream):
        raise UnknownConversation(f"The parent {quoted(id)} was erased. To use its id again, start it afresh first.")
    return head.state.created_at


def refuse_a_cycle(engine: Engine, context: Context, parent: str) -> None:
    ancestor: str | None = parent
    for _ in range(MOST_ANCESTORS + 1):
        if ancestor is None:
            return
        if ancestor == context.conversation_id:
            raise InvalidRequest(f"With the parent {quoted(parent)}, the conversation would be its own ancestor.")
        ancestor = Families(engine.database).parent_of(stream_id(context.caller.tenant, ancestor))
    raise LimitExceeded(f"The conversation would have more than {MOST_ANCESTORS} ancestors.")


MOST_METADATA_BYTES = 4096


def merged_metadata(old: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """Each key of the patch replaces the one that is there, and None removes it."""
    merged = {key: value for key, value in (old | patch).items() if value is not None}
    if (size := len(jsonio.dumps(merged))) > MOST_METADATA_BYTES:
        raise LimitExceeded(f"The metadata would take {size} bytes as JSON. The limit is {MOST_METADATA_BYTES}.")
    return merged


class Annotate(c.Command):
    metadata: dict[str, Any] = Field(description="Each key replaces the one that is there, and null removes it.")


@operation("PATCH", MESSAGE, "writer", Annotate, AnnotationResult)
def annotate(engine: Engine, context: Context, command: Annotate) -> AnnotationResult:
    """Keep metadata with a message, such as feedback. No provider sees it, and a live turn does not hold it up."""
    given = as_json(engine, command.metadata)
    queries = MessageQueries(engine.database)

    def act(conversation: ConversationAggregate) -> AnnotationResult:
        asked = queries.marked_events(conversation.id, [[message_version(context.target) or 0]])
        version = ask_for_message(queries, conversation.id, context.target)(conversation.version)
        old = Contents(asked().events).metadata(version)
        merged = merged_metadata(old, given)
        if jsonio.dumps(merged) != jsonio.dumps(old):
            conversation.annotate(context.target, merged)
        return AnnotationResult(context.target, merged, conversation.version)

    return engine.decide(context, act)
