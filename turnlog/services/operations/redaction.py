"""Taking text out: of the log, with every copy of it, or only of what a model is sent."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from pydantic import Field, StrictBool

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import InvalidRequest, OnHold
from turnlog.domain.times import to_datetime
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.formats.fingerprint import text_length
from turnlog.formats.redaction import replacing
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.inputs import read_append
from turnlog.services.operations.presenters import report_calls
from turnlog.services.removal.holds import defer, stopped_by
from turnlog.services.removal.reach import within_reach
from turnlog.services.removal.redaction import REPLACEMENT as REPLACEMENT
from turnlog.services.removal.redaction import MessageRedaction, TextRedaction
from turnlog.services.search.indexer import drop_deleted_terms
from turnlog.storage.overwrite import Overwrite, Redactor, overwrite
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.queries.holds import Holds, on_hold
from turnlog.storage.rebuild import holding

_LISTED = 1000


class Redact(c.Command):
    texts: Annotated[list[Annotated[str, Field(pattern=r"\S", max_length=10_000)]], Field(min_length=1, max_length=100)]
    replacement: Annotated[str, Field(pattern=r"\S", max_length=200)] = REPLACEMENT
    turn_id: c.Id | None = Field(None, description="The caller's own turn, which goes on. Any other is ended.")


class Withheld(c.Command):
    version: Annotated[c.Version, Field(ge=1, description="Of the event that holds the message or the output.")]
    message: Any = Field(None, description="What stands in its place, with the same calls. Null leaves it out.")


class Withhold(c.Edit):
    replacements: Annotated[list[Withheld], Field(min_length=1, max_length=1000)]
    erase: StrictBool = Field(
        False, description="Overwrite the originals in the log and in forks, once no hold covers them."
    )
    revision: StrictBool = Field(False, description="Their writer has changed them, so it may change them again.")


@dataclass(frozen=True, slots=True)
class RedactionReceipt:
    """Proof of a redaction. It holds nothing of the texts."""

    receipt_id: str
    conversation_id: str
    redacted_at: datetime
    actor: str
    conversations: int  # that were searched: this one, its forks, its children, and the state that they share
    events: int  # that were changed
    running: list[r.Call] = field(default_factory=list)  # whose outputs may yet repeat a text; the first 1,000
    left_in: list[str] = field(default_factory=list)  # the ids and names that still hold a text, such as `call_id`


@operation("POST", CONVERSATION + "/redact", "writer", Redact, RedactionReceipt)
def redact(engine: Engine, context: Context, command: Redact) -> RedactionReceipt:
    """Overwrite texts wherever they are stored, in forks and children too. It is safe to repeat.

    It keeps no idempotency record, since that would hold a digest of the texts.
    """
    writer = replacing(command.texts, command.replacement)
    by, family = Redactor(context.caller.actor, command.turn_id), Families(engine.database)
    conversations = events = 0
    running: list[r.Call] = []
    left_in: set[str] = set()
    if (holds := Holds(engine.database)).any_in(context.caller.tenant):
        holds.require_none(within_reach(family, context.stream))
    try:
        for member in within_reach(family, context.stream):
            if done := _overwrite(engine, member, TextRedaction(writer, left_in), by):
                conversations, events = conversations + 1, events + done.events
                calls = _still_running(engine, done.conversation)
                running += report_calls(member.stream, calls)[: _LISTED - len(running)]
    except OnHold as error:
        if conversations:
            raise stopped_by(engine, error, f"redacted {conversations} conversation(s)") from None
        raise
    drop_deleted_terms(engine.database)
    engine.database.scrub()
    now = to_datetime(engine.database.now())
    return RedactionReceipt(
        by.receipt_id, context.conversation_id, now, by.actor, conversations, events, running, sorted(left_in)
    )


@operation("POST", CONVERSATION + "/withhold", "writer", Withhold, r.EditResult)
def withhold(engine: Engine, context: Context, command: Withhold) -> r.EditResult:
    """Take messages out of the transcript, or put others in their place, as a guardrail or a filter does."""
    replacements = {one.version: jsonio.loads(jsonio.dumps(one.message)) for one in command.replacements}
    engine.limits.check_size(sum(len(jsonio.dumps(message)) for message in replacements.values()))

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
    _erase_originals(engine, context, replacements, Redactor(context.caller.actor, command.turn_id))
    state = engine.head(context).state
    return r.EditResult(state.version, state.epoch)


class _Overwritten(NamedTuple):
    events: int  # how many changed
    conversation: ConversationAggregate  # with the events that were added


def _overwrite(engine: Engine, member: Member, change: Overwrite, by: Redactor) -> _Overwritten | None:
    """Rewrite a conversation in a transaction of its own, unless it has been erased since it was found.

    A hold refuses a redaction of texts. That of messages can wait, since they are withheld meanwhile.
    """
    with engine.database.transaction() as tx, holding(tx, member.stream):
        conversation = engine.app.held(tx, member.stream, by.actor)
        if not conversation.version or conversation.state.created_at != member.created_at:
            return None
        events = 0
        if (held := Holds(tx).over(Member.of(member.stream, conversation.state))) is None:
            events = overwrite(engine.app, tx, conversation, change, by)
        elif isinstance(change, MessageRedaction):
            defer(engine, tx, conversation, change, by)
        else:
            raise on_hold(member.id, held)
    engine.note_commit(conversation)
    return _Overwritten(events, conversation)


def _still_running(engine: Engine, conversation: ConversationAggregate) -> list[CallRecord]:
    """The calls that await an output, and those that the redaction has aborted while their tools may be at work."""
    unclosed = [call for call in engine.log.unclosed_calls(conversation.id) if call.state != "waiting"]
    return sorted(unclosed + [call for call in conversation.aborted if call.outcome == "unknown"])


def _erase_originals(engine: Engine, context: Context, replacements: dict[int, Any], by: Redactor) -> None:
    """Forks go first, so that a repeat after a crash still finds the old texts in the conversation itself."""
    families, done = Families(engine.database), set[tuple[str, int]]()
    originals = engine.log.events_at(context.stream, replacements)

    def erase(member: Member, forked_at: int | None) -> None:
        if member[:2] not in done:
            done.add(member[:2])
            _overwrite(engine, member, MessageRedaction(originals, replacements, forked_at, REPLACEMENT), by)

    def erase_in_forks() -> None:
        for fork, forked_at in families.copies(context.stream):
            erase(fork, forked_at)

    erase_in_forks()
    if (source := families.member(context.stream)) is not None:
        erase(source, None)
    erase_in_forks()  # any that were made meanwhile
    engine.database.scrub()


def _checked_original(engine: Engine, version: int, original: ev.DomainEvent | None, message: Any) -> tuple[str, Any]:
    """Give the format and the message of an event, unless `message` cannot stand in its place."""
    if not isinstance(original, ev.WithMessage) or original.message is None:
        raise InvalidRequest(f"The conversation has no message at version {version}.")
    if isinstance(original, ev.MessageQueued):
        raise InvalidRequest(f"Version {version} is input as it was sent, and in no transcript. Withdraw or redact it.")
    if message is not None:
        before = get_format(original.format).read(jsonio.loads(original.message))
        after = [entry for entry, _ in read_append(engine, original.format, [message])]
        shapes = [[(e.role == "output", [call.call_id for call in e.calls]) for e in side] for side in (before, after)]
        if shapes[0] != shapes[1]:
            raise InvalidRequest(f"The replacement for version {version} must hold the same calls, or one output.")
    return original.format, jsonio.loads(original.message)
