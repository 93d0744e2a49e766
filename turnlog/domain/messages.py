"""Appending messages: what each kind of entry does to a conversation."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.call_lookup import find_call
from turnlog.domain.commands import Append
from turnlog.domain.decision import Decision
from turnlog.domain.entries import Entry
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.domain.limits import printable
from turnlog.domain.outputs import OutputStatus, record_output
from turnlog.domain.repair_scopes import abort, drop_hosted_calls, is_verbatim, repair_stale
from turnlog.domain.times import from_datetime
from turnlog.domain.tool_calls import changed

_NAME_LENGTH = 256


class Appended(NamedTuple):
    response_id: str | None  # of the last model response, if there was one
    outputs: list[OutputStatus]


def append(d: Decision, command: Append, entries: Sequence[tuple[Entry, bytes]]) -> Appended:
    """Append the command's messages, which a format has read into entries, each with its JSON."""
    d.require_version(command.expected_version)
    roles = {entry.role for entry, _ in entries}
    if "model" in roles:
        d.require_floor(command.turn_id, "a model response")
    elif command.turn_id is not None and roles != {"output"}:
        d.own_turn(command.turn_id)
    if command.based_on is not None and command.based_on > d.version:
        raise InvalidRequest(f"based_on is {command.based_on}, but the conversation is only at version {d.version}.")
    if command.waiting or command.detached or command.expires_at:
        _check_marks(command, entries)

    based_on = command.based_on if "model" in roles else None
    response_id, previous, outputs = None, None, []
    spared: list[str] = []
    for index, (entry, message) in enumerate(entries):
        if entry.role == "output":
            call = find_call(
                d, entry.call_id, turn_id=command.turn_id, response_id=command.response_id, name=entry.name,
                for_output=True,
            )  # fmt: skip
            outputs.append(record_output(d, call, command.format, entry, message))
        else:
            if entry.role == "user" and (d.calls or d.turn):
                spared += _make_way_for_user(d, command, entries[index:])
            elif entry.role == "system":
                drop_hosted_calls(d)
            elif entry.role == "model" and previous != "model":
                response_id = command.response_id or d.mint("resp")
            d.emit(
                ev.MessageAppended, format=command.format, message=message, role=entry.role, joins=entry.joins,
                verbatim=is_verbatim(entry.verbatim, message), turn_id=command.turn_id, based_on=based_on,
                response_id=command.response_id if entry.role == "model" else None,
            )  # fmt: skip
            if response_id is not None and (entry.calls or entry.settles):
                _issue_calls(d, command, entry, response_id)
        previous = entry.role
    if spared:  # where an id is reused, the output that a call was spared for may have gone to another
        _supersede(d, command, spare=d.calls.keys() - spared)
    return Appended(response_id, outputs)


def _make_way_for_user(d: Decision, command: Append, rest: Sequence[tuple[Entry, bytes]]) -> set[str]:
    """Abort what a new user message supersedes. Spares, and returns, the calls that the `rest` may answer."""
    answers = {entry.call_id or entry.name for entry, _ in rest if entry.role == "output"}
    spare = {call.key for call in d.calls.values() if answers & {call.key, call.call_id or call.name}}
    _supersede(d, command, spare)
    drop_hosted_calls(d)
    return spare


def _supersede(d: Decision, command: Append, spare: Collection[str]) -> None:
    repair_stale(d, caller=command.turn_id, spare=spare)
    for call in d.open_calls:
        if call.state == "waiting" and call.key not in spare:
            abort(d, call, "replaced", "user_message")


def _issue_calls(d: Decision, command: Append, entry: Entry, response_id: str) -> None:
    message_version = d.version
    for call in list(d.calls.values()):
        if call.hosted and call.call_id in entry.settles:
            d.emit(ev.ToolOutputRecorded, key=call.key, format=command.format)
    claims = command.turn_id is not None and d.own_turn(command.turn_id).claims
    for position, spec in enumerate(entry.calls):
        mark = spec.call_id or spec.name
        detached = spec.hosted or spec.background or mark in command.detached
        waiting = not spec.hosted and mark in command.waiting
        key = d.mint("tc")
        d.emit(
            ev.ToolCallIssued, key=key, call_id=spec.call_id, name=printable(spec.name[:_NAME_LENGTH]),
            format=command.format, response_id=response_id, message_version=message_version, position=position,
            state="waiting" if waiting else "detached" if detached else "issued",
            kind=spec.kind, echo=spec.echo, hosted=spec.hosted, turn_id=command.turn_id, claims=claims,
            expires_at=from_datetime(command.expires_at) if waiting and command.expires_at else None,
        )  # fmt: skip
        d.put(changed(d.calls[key], arguments=spec.arguments))


def _check_marks(command: Append, entries: Sequence[tuple[Entry, bytes]]) -> None:
    """`waiting` and `detached` name calls of this append: by id, or by name where a call has no id."""
    marks = {spec.call_id or spec.name for entry, _ in entries for spec in entry.calls}
    for field, listed in (("waiting", command.waiting), ("detached", command.detached)):
        for mark in listed:
            if mark not in marks:
                raise InvalidRequest(f"{field} lists {quoted(mark)}, but no call in these messages has that id.")
    if both := set(command.waiting) & set(command.detached):
        raise InvalidRequest(f"The call {quoted(min(both))} is listed as both waiting and detached. Choose one.")
    if command.expires_at and not command.waiting:
        raise InvalidRequest("expires_at applies to waiting calls, but waiting lists none.")
