"""Taking text out: of the log, with every copy of it, or only of what a model is sent."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, StrictBool

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.times import to_datetime
from turnlog.formats import get_format
from turnlog.formats.fingerprint import text_length
from turnlog.formats.redaction import replacing
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.inputs import read_append
from turnlog.services.removal.redaction import MessageRedaction, TextRedaction
from turnlog.storage.database import NO_LIMIT, stream_id
from turnlog.storage.overwrite import Overwrite, overwrite
from turnlog.storage.queries.details import DetailQueries

REPLACEMENT = "[redacted]"


class Redact(c.Command):
    texts: Annotated[list[Annotated[str, Field(pattern=r"\S", max_length=10_000)]], Field(min_length=1, max_length=100)]
    replacement: Annotated[str, Field(pattern=r"\S", max_length=200)] = REPLACEMENT


class Withheld(c.Command):
    version: Annotated[c.Version, Field(ge=1, description="Of the event that holds the message or the output.")]
    message: Any = Field(None, description="What stands in its place, with the same calls. Null leaves it out.")


class Withhold(c.Edit):
    replacements: Annotated[list[Withheld], Field(min_length=1, max_length=1000)]
    erase: StrictBool = Field(False, description="Overwrite the originals in the log too, and in forks.")
    revision: StrictBool = Field(False, description="Their writer has changed them, so it may change them again.")


@dataclass(frozen=True, slots=True)
class RedactionReceipt:
    """Proof of a redaction. It holds nothing of the texts."""

    receipt_id: str
    conversation_id: str
    redacted_at: datetime
    actor: str
    conversations: int  # that were searched: this one, its forks and its children
    events: int  # that were changed


@operation("POST", CONVERSATION + "/redact", "writer", Redact, RedactionReceipt)
def redact(engine: Engine, context: Context, command: Redact) -> RedactionReceipt:
    """Overwrite texts wherever they are stored, in forks and children too. It is safe to repeat.

    It keeps no idempotency record, since that would hold a digest of the texts.
    """
    writer = replacing(command.texts, command.replacement)
    engine.head(context)
    family = DetailQueries(engine.database).family(context.caller.tenant, context.conversation_id, forks=True)
    return _overwrite(engine, context, ((id, TextRedaction(writer, command.replacement)) for id in family))


@operation("POST", CONVERSATION + "/withhold", "writer", Withhold, r.EditResult)
def withhold(engine: Engine, context: Context, command: Withhold) -> r.EditResult:
    """Take messages out of the transcript, or put others in their place, as a guardrail or a filter does."""
    replacements = {one.version: jsonio.loads(jsonio.dumps(one.message)) for one in command.replacements}

    def act(conversation: ConversationAggregate) -> r.EditResult:
        conversation.require_version(command.expected_version)
        conversation.require_floor(command.turn_id, "an edit")
        originals = {e.originator_version: e for e in engine.log.events_at(conversation.id, replacements)}
        lengths = {}
        for version, message in replacements.items():
            format, original = _checked_original(engine, version, originals.get(version), message)
            if command.erase and (length := text_length(get_format(format).parts(original))) is not None:
                lengths[version] = length
        conversation.replace_messages("withheld", replacements, ev.REVISION if command.revision else "", lengths)
        return r.EditResult(conversation.version, conversation.state.epoch)

    result = engine.decide(context, act)
    if not command.erase:
        return result
    _overwrite(engine, context, _erasing(engine, context, replacements))
    state = engine.head(context).state
    return r.EditResult(state.version, state.epoch)


def _overwrite(engine: Engine, context: Context, changes: Iterable[tuple[str, Overwrite]]) -> RedactionReceipt:
    """Rewrite each of some conversations, by id, in a transaction of its own."""
    caller, receipt_id, counts = context.caller, secrets.token_hex(12), []
    for id, change in changes:
        stream = stream_id(caller.tenant, id)
        counts.append(overwrite(engine.database, engine.app, stream, change, receipt_id, caller.actor))
        engine.forget(stream)
    engine.database.scrub()
    now = to_datetime(engine.database.now())
    return RedactionReceipt(receipt_id, context.conversation_id, now, caller.actor, len(counts), sum(counts))


def _erasing(engine: Engine, context: Context, replacements: dict[int, Any]) -> Iterator[tuple[str, Overwrite]]:
    """Yield each fork, and then the conversation, so that a repeat after a crash still finds the old texts there."""
    tenant, queries = context.caller.tenant, DetailQueries(engine.database)
    originals = engine.log.events_at(context.stream, replacements)
    found, forked_at = [context.conversation_id], {context.conversation_id: NO_LIMIT}
    for id in found:  # the list grows meanwhile
        for fork in set(queries.forks(tenant, id)) - forked_at.keys():
            forked_at[fork] = min(forked_at[id], engine.log.load(stream_id(tenant, fork))[0].state.forked_at)
            found.append(fork)
    for id in reversed(found):
        yield id, MessageRedaction(originals, replacements, forked_at[id] if id != found[0] else None, REPLACEMENT)


def _checked_original(engine: Engine, version: int, original: ev.DomainEvent | None, message: Any) -> tuple[str, Any]:
    """Give the format and the message of an event, unless `message` cannot stand in its place."""
    if not isinstance(original, ev.WithMessage) or original.message is None:
        raise InvalidRequest(f"The conversation has no message at version {version}.")
    if message is not None:
        before = get_format(original.format).read(jsonio.loads(original.message))
        after = [entry for entry, _ in read_append(engine, original.format, [message])]
        shapes = [[(e.role == "output", [call.call_id for call in e.calls]) for e in side] for side in (before, after)]
        if shapes[0] != shapes[1]:
            raise InvalidRequest(f"The replacement for version {version} must hold the same calls, or one output.")
    return original.format, jsonio.loads(original.message)
