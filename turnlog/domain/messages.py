"""The messages of an append: what is stored of each, and what the append may say about its calls."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.commands import Append
from turnlog.domain.entries import CallSpec, Entry
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.domain.limits import printable
from turnlog.domain.state import State
from turnlog.domain.times import from_datetime
from turnlog.domain.tool_calls import CallRecord, OutputStatus

Entries = Sequence[tuple[Entry, bytes]]  # messages as a format has read them, each with its JSON
_NAME_LENGTH = 256


class Appended(NamedTuple):
    response_id: str | None  # of the last model response, if there was one
    outputs: list[OutputStatus]
    messages: list[ev.MessageAppended]  # the caller's own, without any that a repair has added


def message_fields(format: str, entry: Entry, message: bytes) -> dict[str, Any]:
    """The fields that every event with a message has."""
    # A message that needed exact JSON may hold a lone surrogate, which rendering replaces.
    verbatim = entry.verbatim and message[:1] != jsonio.EXACT
    return {"format": format, "message": message, "joins": entry.joins, "verbatim": verbatim, "images": entry.images}


def output_fields(call: CallRecord, format: str, entry: Entry, message: bytes | None = None) -> dict[str, Any]:
    """The fields of an event with a call's output. Without a `message`, turnlog has built the entry's."""
    fields = message_fields(format, entry, jsonio.dumps(entry.message) if message is None else message)
    fields["verbatim"] &= entry.call_id == call.call_id
    fields["key"], fields["is_error"], fields["built"] = call.key, entry.is_error, message is None
    return fields


def call_fields(command: Append, spec: CallSpec) -> dict[str, Any]:
    """The fields of the event that issues a call, as far as the message and the append's marks decide them."""
    mark = spec.call_id or spec.name
    waiting = not spec.hosted and mark in command.waiting
    detached = spec.hosted or spec.background or mark in command.detached
    expires = waiting if command.waiting else not spec.hosted and mark in command.detached
    return {
        "call_id": spec.call_id,
        "name": printable(spec.name[:_NAME_LENGTH]),
        "format": command.format,
        "state": "waiting" if waiting else "detached" if detached else "issued",
        "kind": spec.kind,
        "echo": spec.echo,
        "namespace": namespace_of(spec),
        "hosted": spec.hosted,
        "turn_id": command.turn_id,
        "expires_at": from_datetime(command.expires_at) if expires and command.expires_at else None,
    }


def namespace_of(spec: CallSpec) -> str | None:
    return spec.namespace and printable(spec.namespace[:_NAME_LENGTH])


def answered_by(state: State, entries: Entries) -> set[str]:
    """The keys of the calls that these entries may answer."""
    answers = {entry.call_id or entry.name for entry, _ in entries if entry.role == "output"}
    return {call.key for call in state.calls.values() if call.key in answers or (call.call_id or call.name) in answers}


def check_append(command: Append, entries: Entries, version: int) -> None:
    if command.based_on is not None and command.based_on > version:
        raise InvalidRequest(f"based_on is {command.based_on}, but the conversation is only at version {version}.")
    if command.covers and not any(entry.compacts for entry, _ in entries):
        raise InvalidRequest("covers says what a provider's compaction stands for, but these messages hold none.")
    if command.covers and not all(first <= last <= version for first, last in command.covers):
        raise InvalidRequest(f"Each pair in covers is a first and a last version, up to {version}.")
    if not (command.waiting or command.detached or command.expires_at):
        return
    specs = [spec for entry, _ in entries for spec in entry.calls]
    check_marks("waiting", command.waiting, specs)
    check_marks("detached", command.detached, specs)
    if both := set(command.waiting) & set(command.detached):
        raise InvalidRequest(f"The call {quoted(min(both))} is listed as both waiting and detached. Choose one.")
    if not (command.waiting or command.detached):
        raise InvalidRequest("expires_at applies to waiting calls, or else to detached ones, but both lists are empty.")


def check_marks(field: str, marks: Collection[str], calls: Iterable[CallSpec | CallRecord]) -> None:
    """A list such as `waiting` names calls of its own append: by id, or by name where a call has no id."""
    if unknown := set(marks) - {call.call_id or call.name for call in calls}:
        raise InvalidRequest(f"{field} lists {quoted(min(unknown))}, but no call in these messages has that id.")
