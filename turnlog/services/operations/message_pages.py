"""The operations on messages for people: reading them and their files, and moving between their branches."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import UnknownFile, quoted
from turnlog.domain.results import EditResult
from turnlog.formats.display.files import UNKNOWN_TYPE, file_version
from turnlog.projections.messages.results import FileContent, MessagePage
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, Operation, operation
from turnlog.services.operations.edits import edit, rewind_to
from turnlog.services.reads.message_contents import Contents
from turnlog.services.reads.message_pages import read_page, read_page_around
from turnlog.services.reads.message_tree import MessageTree, ask_for_jumps, ask_for_message
from turnlog.storage.queries.messages import MessageQueries

MESSAGE = CONVERSATION + "/messages/{message}"
MessageId = Annotated[str, Field(min_length=1, max_length=200)]


class ReadMessages(c.Command):
    limit: c.PageSize = 50
    before: MessageId | None = Field(None, description="Only messages older than this one.")
    after: MessageId | None = Field(None, description="Only messages newer than this one, from the oldest of them.")
    around: MessageId | None = Field(None, description="This message, with those just before and after it.")
    branch: MessageId | None = Field(None, description="Read this message's branch, without switching to it.")

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.around and (self.before or self.after):
            raise ValueError("around cannot be given with before or after")
        return self


class MoveBranch(c.Edit):
    message_id: MessageId


@operation("GET", CONVERSATION + "/messages", "reader", ReadMessages, MessagePage)
def read_messages(engine: Engine, context: Context, query: ReadMessages) -> MessagePage:
    """Get a page of messages for people, the newest by default. Open calls do not hold it up."""
    queries, stream = MessageQueries(engine.database), context.stream
    asked, jumps = queries.state(stream), ask_for_jumps(queries, stream)
    ids = (query.before, query.after, query.around, query.branch)
    anchors = [ask_for_message(queries, stream, id) if id else None for id in ids]
    if (state := asked()) is None:
        raise engine.unknown(context)
    before, after, around, branch = (anchor(state.version) if anchor else None for anchor in anchors)
    tree = MessageTree(queries, stream, state.version, jumps)
    if on_branch := branch or around:
        tree.turn_to(on_branch)
    if around:
        return read_page_around(tree, state, query.limit, around)
    return read_page(tree, state, query.limit, before, after)


@operation("POST", CONVERSATION + "/switch", "writer", MoveBranch, EditResult)
def switch(engine: Engine, context: Context, command: MoveBranch) -> EditResult:
    """Make a message's branch the live one, as it was when it was last live."""

    def change(conversation: ConversationAggregate) -> None:
        tree = _tree_of(engine, conversation)
        rewind_to(engine, conversation, tree.latest_with(tree.find(command.message_id)), command.turn_id)

    return edit(engine, context, command, change)


@operation("POST", CONVERSATION + "/rewind-before", "writer", MoveBranch, EditResult)
def rewind_before(engine: Engine, context: Context, command: MoveBranch) -> EditResult:
    """Go back to just before a message, to edit or regenerate it. What is appended next becomes its sibling."""
    change = partial(go_back_before, engine, message_id=command.message_id, caller=command.turn_id)
    return edit(engine, context, command, change)


def go_back_before(engine: Engine, conversation: ConversationAggregate, message_id: str, caller: str | None) -> None:
    rewind_to(engine, conversation, _tree_of(engine, conversation).find(message_id) - 1, caller)


def _tree_of(engine: Engine, conversation: ConversationAggregate) -> MessageTree:
    return MessageTree(MessageQueries(engine.database), conversation.id, conversation.version)


def _read_file(engine: Engine, context: Context, query: c.Nothing) -> FileContent:
    """Get the bytes of a `file` part, by its id."""
    queries, version = MessageQueries(engine.database), file_version(context.target) or 0
    state, asked = queries.state(context.stream), queries.marked_events(context.stream, [[version]])
    if state() is None:
        raise engine.unknown(context)
    contents = Contents(asked().events)
    is_queued = isinstance(contents.events.get(version), ev.MessageQueued)
    shown = None if is_queued and queries.was_withheld_later(context.stream, version) else contents.displayed(version)
    if shown is None or (file := shown.files.get(context.target)) is None:
        raise UnknownFile(f"This conversation has no file {quoted(context.target)}. Use the id of a `file` part.")
    with suppress(KeyError, ValueError):
        apart = file.stored_apart
        data = engine.log.files(context.stream, [apart.digest])[apart.digest] if apart else file.content()
        return FileContent(file.part.name, file.part.media_type, data)
    raise UnknownFile(f"What was stored as the file {quoted(context.target)} is not valid base64.")


class _FileOperation(Operation[c.Nothing, FileContent]):
    """Its answer is the file itself, and not JSON. `api/files.py` serves it."""

    def decode(self, data: bytes) -> FileContent:
        return FileContent(None, UNKNOWN_TYPE, data)


read_file = _FileOperation(
    "read_file", "GET", CONVERSATION + "/files/{file}", "reader", c.Nothing, FileContent, _read_file
)
