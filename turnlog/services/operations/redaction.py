"""Taking text out: of the log, with every copy of it, or only of what a model is sent."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field, StrictBool

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.chunks import answer_text
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.messages import message_fields
from turnlog.domain.times import to_datetime
from turnlog.domain.tool_calls import digest_of
from turnlog.formats import get_format
from turnlog.formats.redaction import Overwriter, blanking, replacing
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.writes import read_append
from turnlog.storage.database import stream_id
from turnlog.storage.overwrite import Overwrite, overwrite
from turnlog.storage.queries.details import DetailQueries

REPLACEMENT = "[redacted]"
# Besides messages, the fields of events that hold what somebody wrote.
_TEXT_FIELDS: dict[type[ev.DomainEvent], tuple[str, ...]] = {
    ev.ToolCallAborted: ("text",),
    ev.CallSettled: ("note",),
    ev.Compacted: ("summary",),
    ev.MessagesReplaced: ("detail",),
    ev.ConversationUpdated: ("title", "metadata"),
    ev.MessageAnnotated: ("metadata",),
    ev.HistoryImported: ("source", "original", "findings"),
    ev.ModelRequestFinished: ("error", "partial_text", "raw_usage"),
    ev.ToolAttemptFinished: ("error",),
    ev.EffectPublished: ("data",),
    ev.RecoveryDecided: ("reason",),
}
# The fields of a stored answer that can hold such text.
_ANSWER_FIELDS = ("arguments", "title", "metadata", "detail", "note")


class Redact(c.Command):
    texts: Annotated[list[Annotated[str, Field(pattern=r"\S", max_length=10_000)]], Field(min_length=1, max_length=100)]
    replacement: Annotated[str, Field(pattern=r"\S", max_length=200)] = REPLACEMENT


class Withheld(c.Command):
    version: Annotated[c.Version, Field(ge=1, description="Of the event that holds the message or the output.")]
    message: Any = Field(None, description="What stands in its place, with the same calls. Null leaves it out.")


class Withhold(c.Edit):
    replacements: Annotated[list[Withheld], Field(min_length=1, max_length=1000)]
    erase: StrictBool = Field(False, description="Overwrite the originals in the log too.")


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
    change = Overwrite(
        lambda event: _redacted(event, writer),
        lambda answer: _in_answer(answer, lambda holder, key: writer.payload(holder[key])),
        lambda chunks: any(writer.payload(text) != text for text in _streamed_texts(chunks)),
    )
    engine.head(context)
    tenant, actor, receipt_id = context.caller.tenant, context.caller.actor, secrets.token_hex(12)
    counts = []
    for id in DetailQueries(engine.database).family(tenant, context.conversation_id, forks=True):
        counts.append(_overwrite(engine, stream_id(tenant, id), change, receipt_id, actor))
    engine.database.scrub()
    now = to_datetime(engine.database.now())
    return RedactionReceipt(receipt_id, context.conversation_id, now, actor, len(counts), sum(counts))


@operation("POST", CONVERSATION + "/withhold", "writer", Withhold, r.EditResult)
def withhold(engine: Engine, context: Context, command: Withhold) -> r.EditResult:
    """Take messages out of the transcript, or put others in their place, as a guardrail or a filter does."""
    replacements = {one.version: jsonio.loads(jsonio.dumps(one.message)) for one in command.replacements}

    def act(conversation: ConversationAggregate) -> r.EditResult:
        conversation.require_version(command.expected_version)
        conversation.require_floor(command.turn_id, "an edit")
        originals = {e.originator_version: e for e in engine.log.events_at(conversation.id, replacements)}
        for version, message in replacements.items():
            _check_replacement(engine, version, originals.get(version), message)
        conversation.replace_messages("withheld", replacements)
        return r.EditResult(conversation.version, conversation.state.epoch)

    result = engine.decide(context, act)
    if not command.erase:
        return result
    _overwrite(engine, context.stream, _erasing(replacements), secrets.token_hex(12), context.caller.actor)
    engine.database.scrub()
    state = engine.head(context).state
    return r.EditResult(state.version, state.epoch)


def _overwrite(engine: Engine, stream: str, change: Overwrite, receipt_id: str, actor: str) -> int:
    changed = overwrite(engine.database, engine.app, stream, change, receipt_id, actor)
    engine.forget(stream)
    return changed or 0


def _redacted(event: ev.DomainEvent, writer: Overwriter) -> ev.DomainEvent:
    fields = {name: writer.payload(getattr(event, name)) for name in _TEXT_FIELDS.get(type(event), ())}
    if isinstance(event, ev.MessagesReplaced):
        fields["replacements"] = tuple(one | {"message": writer.message(one["message"])} for one in event.replacements)
    after = replace(event, **fields)
    if isinstance(after, ev.HistoryImported) and after != event:
        return replace(after, digest="")
    if isinstance(after, ev.WithMessage) and after.message is not None:
        return _with_message(after, writer.message(jsonio.loads(after.message)))
    return after


def _with_message(event: ev.WithMessage, message: Any) -> ev.WithMessage:
    """A digest is made anew, since a short secret could be guessed from the old one."""
    if message == jsonio.loads(event.message or b"null"):
        return event
    entry = get_format(event.format).read(message, lenient=True)[0]
    fields = message_fields(event.format, entry, jsonio.dumps(message))
    fields |= {"joins": event.joins, "verbatim": event.verbatim and fields["verbatim"]}
    if isinstance(event, ev.CallSettled):
        fields["digest"] = digest_of(event.ran, entry.content)
    elif isinstance(event, ev.ToolOutputRecorded | ev.LateOutputRecorded):
        fields["digest"] = digest_of(entry.content, event.is_error)
    return replace(event, **fields)


def _erasing(replacements: dict[int, Any]) -> Overwrite:
    blank, keys = blanking(REPLACEMENT), set[str]()

    def erased(event: ev.DomainEvent) -> ev.DomainEvent:
        if isinstance(event, ev.ToolCallIssued) and event.message_version in replacements:
            keys.add(event.key)
        if isinstance(event, ev.MessagesReplaced):  # what stood in for the same messages before
            listed = [one | {"message": replacements.get(one["version"], one["message"])} for one in event.replacements]
            return replace(event, replacements=tuple(listed))
        if not isinstance(event, ev.WithMessage) or event.originator_version not in replacements:
            return event
        if isinstance(event, ev.ToolCallAborted):
            event = replace(event, text=REPLACEMENT)
        original, message = jsonio.loads(event.message or b"null"), replacements[event.originator_version]
        return _with_message(event, message or blank.message(original))

    def in_answer(holder: dict[str, Any], key: str) -> Any:
        return blank.payload(holder[key]) if holder.get("key") in keys else holder[key]

    return Overwrite(erased, lambda answer: _in_answer(answer, in_answer), bool)


def _check_replacement(engine: Engine, version: int, original: ev.DomainEvent | None, message: Any) -> None:
    if not isinstance(original, ev.WithMessage) or original.message is None:
        raise InvalidRequest(f"The conversation has no message at version {version}.")
    if message is not None:
        before = get_format(original.format).read(jsonio.loads(original.message))
        after = [entry for entry, _ in read_append(engine, original.format, [message])]
        shapes = [[(e.role == "output", [call.call_id for call in e.calls]) for e in side] for side in (before, after)]
        if shapes[0] != shapes[1]:
            raise InvalidRequest(f"The replacement for version {version} must hold the same calls, or one output.")


def _in_answer(value: Any, change: Callable[[dict[str, Any], str], Any]) -> Any:
    if isinstance(value, list):
        return [_in_answer(item, change) for item in value]
    if isinstance(value, dict):
        return {key: change(value, key) if key in _ANSWER_FIELDS else _in_answer(value[key], change) for key in value}
    return value


def _streamed_texts(chunks: Collection[Any]) -> list[str]:
    """Join the values that stand at the same place in each chunk, as a reader would."""
    joined: dict[tuple[Any, ...], list[str]] = defaultdict(list)

    def walk(value: Any, place: tuple[Any, ...]) -> None:
        if isinstance(value, dict | list):
            for key, child in value.items() if isinstance(value, dict) else enumerate(value):
                joined[(*place, key, None)].append(str(key))
                walk(child, (*place, key))
        else:
            joined[place].append(str(value))

    for chunk in chunks:
        walk(chunk, (str(chunk.get("type")),) if isinstance(chunk, dict) else ())
    return [answer_text(chunks), *("".join(pieces) for pieces in joined.values())]
