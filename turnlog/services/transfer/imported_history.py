"""Storing a history from elsewhere, repaired, with its owner and its dates. It is one commit, and safe to repeat.

The dates are the times of the events themselves. So lists, purges, rebuilds and exports need no rule for them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, cast

from turnlog.doctor.files.diagnosis import Diagnosis, Located, in_provider_format
from turnlog.domain import answering, jsonio
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import ConversationExists, InvalidRequest
from turnlog.domain.limits import MOST_DEPTH, printable
from turnlog.domain.messages import Entries
from turnlog.domain.state import Details
from turnlog.domain.times import SECOND, from_datetime
from turnlog.formats import get_format
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.details import UpdateConversation, find_parent, merged_metadata, refuse_a_cycle
from turnlog.services.operations.inputs import as_json, read_append, read_entries
from turnlog.services.transfer.fields import ImportFields
from turnlog.services.transfer.line_extras import Extras

_NO_EXTRAS = Extras()
_CLOCK_SKEW = 300 * SECOND  # a date this far ahead of the database's clock still counts as now


@dataclass(frozen=True, slots=True)
class ImportResult:
    """`present` means that the history was there already, and `updated` that it was, but lacked the fields `added`."""

    status: Literal["imported", "repaired", "present", "updated"]
    version: int
    repairs: list[str] = field(default_factory=list)  # the codes of the doctor's findings
    added: list[str] = field(default_factory=list)
    not_taken: list[str] = field(default_factory=list)  # the fields in which what was there differs, and stays


class Origin(NamedTuple):
    """What is kept on record of where a history came from."""

    source: str
    original: Any
    skipped: Sequence[tuple[Located, str]] = ()  # what could not be read, with its text


def store_history(
    engine: Engine,
    context: Context,
    repaired: Diagnosis,
    origin: Origin,
    fields: ImportFields,
    extras: Extras = _NO_EXTRAS,
) -> ImportResult:
    """Store a history, however many messages it has. If that was done before, add the details that it lacks."""
    history, diagnosis = repaired.history, in_provider_format(repaired)
    details = _details(engine, fields)._replace(parent=extras.parent)
    if extras.parent is not None:
        engine.limits.check_id("parent", extras.parent)
        refuse_a_cycle(engine, context, extras.parent)
    jsonio.dumps_checked(origin.original, MOST_DEPTH)
    whole = [history.system, history.messages, *([sent.agent, sent.context, sent.messages] for sent in extras.inbox)]
    digest = blake2b(jsonio.dumps(whole), digest_size=16).hexdigest()
    inbox = [(sent, read_append(engine, sent.format, sent.messages)) for sent in extras.inbox]
    entries = _entries(engine, diagnosis)
    command = c.Append.model_construct(format=cast("c.FormatName", diagnosis.format), messages=diagnosis.messages)
    findings = [asdict(finding) for finding in diagnosis.findings]
    findings += [asdict(finding) | {"text": text} for finding, text in origin.skipped]
    is_sound = not origin.skipped and repaired.messages == history.messages and diagnosis.findings == repaired.findings
    repairs = [] if is_sound else list(dict.fromkeys(finding["code"] for finding in findings))

    def act(conversation: ConversationAggregate) -> ImportResult:
        created_at, updated_at = _times(fields, conversation.now)
        if conversation.version:
            _require_same_history(engine, conversation, digest, details)
            return _complete(engine, context, conversation, details, fields)
        conversation.require_version(0)  # said outright, so that an erased id takes the history too
        last = _last_step(entries)
        with dated(conversation, created_at):
            conversation.emit(
                ev.HistoryImported,
                source=printable(origin.source),
                format=diagnosis.format,
                digest=digest,
                original=origin.original,
                findings=tuple(findings),
            )
            conversation.update(details, _parent_created_at(engine, context, conversation, details.parent))
            conversation.append(command, entries[:last])
        with dated(conversation, updated_at):
            conversation.append(command, entries[last:])
            for sent, queued in inbox:
                answering.send(conversation, sent, queued, engine.limits.max_bytes)
            answering.hold_imported(conversation)
            if conversation.state.updated_at != updated_at:  # it has no message to bear that date
                conversation.emit(ev.ConversationUpdated, **details._asdict(), actor=conversation.actor)
        return ImportResult("imported" if is_sound else "repaired", conversation.version, repairs)

    return engine.decide(context, act, creates=True)


def _details(engine: Engine, fields: ImportFields) -> Details:
    """Hold the fields to the limits of any update."""
    c.checked(UpdateConversation, {"title": fields.title})
    if fields.owner is not None:
        engine.limits.check_id("owner", fields.owner)
    return Details(fields.owner, fields.title, merged_metadata({}, as_json(engine, fields.metadata or {})) or None)


def _parent_created_at(engine: Engine, context: Context, child: ConversationAggregate, parent: str | None) -> int:
    return 0 if parent is None else find_parent(engine, context, child, parent)


def _entries(engine: Engine, diagnosis: Diagnosis) -> Entries:
    format, system = diagnosis.format, diagnosis.history.system
    entries = read_entries(format, diagnosis.messages, engine.limits)
    if system is not None:
        entries[:0] = read_entries(format, [get_format(format).system_message(system)], engine.limits)
    for _, message in entries:
        engine.limits.check_size(len(message))
    return entries


def _last_step(entries: Entries) -> int:
    """Find where the last message that is no output begins. A response of several messages counts as one."""
    roles = [entry.role for entry, _ in entries]
    last = max((index for index, role in enumerate(roles) if role != "output"), default=0)
    while last and roles[last - 1] == roles[last] == "model":
        last -= 1
    return last


def _times(fields: ImportFields, now: int) -> tuple[int, int]:
    """Either date stands in for the other."""
    times = []
    for name, moment in (("created_at", fields.created_at), ("updated_at", fields.updated_at)):
        if moment is not None:
            if from_datetime(moment) > now + _CLOCK_SKEW:
                raise InvalidRequest(f"{name}: {moment} lies in the future. A date with no zone is read as UTC.")
            times.append(min(from_datetime(moment), now))
    return (times[0], times[-1]) if times else (now, now)


@contextmanager
def dated(conversation: ConversationAggregate, time: int) -> Iterator[None]:
    """Date the events of the block. The commit's guard and its idempotency record still go by the real time."""
    now, conversation.now = conversation.now, time
    try:
        yield
    finally:
        conversation.now = now


def _require_same_history(engine: Engine, conversation: ConversationAggregate, digest: str, details: Details) -> None:
    first = engine.log.event_at(conversation.id, 1)
    if not isinstance(first, ev.HistoryImported) or first.digest != digest:
        has_owner = details.owner in (None, conversation.state.details.owner)
        consequence = "" if has_owner else ", and was not given this owner"
        raise ConversationExists(f"It exists with another history{consequence}. Import under another id, or erase it.")


def _complete(
    engine: Engine, context: Context, conversation: ConversationAggregate, details: Details, fields: ImportFields
) -> ImportResult:
    """Add the details that the conversation never had. What was changed or cleared since its import stays so."""
    state = conversation.state
    differing = {
        name: new for name, new in details._asdict().items() if new not in (None, getattr(state.details, name))
    }
    log = engine.log.read(conversation.id, until=state.version) if differing else []
    updates = [event for event in log if isinstance(event, ev.ConversationUpdated)]
    added, not_taken = {}, []
    for name, new in differing.items():
        had = [old for update in updates if (old := getattr(update, name)) is not None]
        if not had:
            added[name] = new
        elif new not in had:
            not_taken.append(name)
    if "owner" in not_taken:
        raise ConversationExists(
            "It exists with this history, but has had another owner, and was not given this one. Import under "
            "another id, or update its owner."
        )
    if fields.created_at or fields.updated_at:
        created_at, updated_at = _times(fields, conversation.now)
        if abs(created_at - state.created_at) > _CLOCK_SKEW or updated_at - state.updated_at > _CLOCK_SKEW:
            not_taken += ["created_at", "updated_at"]
    with dated(conversation, state.updated_at):  # this is no use of the conversation, so it puts off no purge
        parent_created_at = _parent_created_at(engine, context, conversation, added.get("parent"))
        conversation.update(state.details._replace(**added), parent_created_at)
    return ImportResult("updated" if added else "present", conversation.version, [], list(added), not_taken)
