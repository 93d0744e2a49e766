"""Claiming a call, and giving it its one output."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any, Literal

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.decision import Decision
from turnlog.domain.entries import Entry
from turnlog.domain.errors import AlreadyAnswered, CallExpired, InvalidRequest
from turnlog.domain.repair_scopes import drop_hosted_calls, has_expired, is_verbatim
from turnlog.domain.texts import late_label
from turnlog.domain.tool_calls import CallRecord, next_state, refusal

OutputStatus = Literal["recorded", "duplicate", "late"]


def claim(d: Decision, call: CallRecord, turn_id: str | None) -> CallRecord:
    """Give the call to one worker. For a waiting call, that is its approval."""
    next_state(call, ev.ToolCallStarted)
    _refuse_hosted(call)
    if has_expired(d, call):
        raise CallExpired(f"Call {call.key} waited past its expires_at. Do not run it.")
    d.emit(ev.ToolCallStarted, key=call.key, actor=d.actor, turn_id=turn_id)
    return d.changed[call.key]


def idempotency_key(stream: str, call: CallRecord) -> str:
    """The key for a tool to pass on: the same on every attempt, in every process."""
    return blake2b(jsonio.dumps([stream, call.key, call.name]), digest_size=16).hexdigest()


def record_output(
    d: Decision, call: CallRecord, format: str, entry: Entry, message: bytes, *, built: bool = False
) -> OutputStatus:
    _refuse_hosted(call)
    fields: dict[str, Any] = {
        "key": call.key,
        "format": format,
        "message": message,
        "joins": entry.joins,
        "verbatim": is_verbatim(entry.verbatim and entry.call_id == call.call_id, message),
        "is_error": entry.is_error,
        "built": built,
    }
    if call.state == "detached":
        drop_hosted_calls(d)  # its output reaches the model as a new message
    if entry.interim:
        if call.closed_at is not None:
            return "duplicate"  # word that a closed call is running tells nobody anything
        d.emit(ev.ToolCallDetached, **fields)
        return "recorded"

    digest = blake2b(jsonio.dumps([entry.content, entry.is_error]), digest_size=12).hexdigest()
    if call.closed_at is None:
        d.emit(ev.ToolOutputRecorded, digest=digest, **fields)
        return "recorded"
    if call.digest == digest:
        return "duplicate"
    if call.state == "answered" or call.digest is not None:
        raise refusal(call, AlreadyAnswered)
    drop_hosted_calls(d)
    d.put(call)
    d.emit(
        ev.LateOutputRecorded,
        digest=digest,
        label=late_label(call.name, call.call_id, is_error=entry.is_error),
        **fields,
    )
    return "late"


def record_bare_output(d: Decision, call: CallRecord, output: Any, *, is_error: bool) -> OutputStatus:
    """Record text, parts or any JSON, in a message of the call's own format."""
    entry = d.rules.write_output(call, output, is_error)
    return record_output(d, call, call.format, entry, jsonio.dumps(entry.message), built=True)


def closes_its_response(d: Decision, call: CallRecord) -> bool:
    """Say whether this command closed the last open call of the call's response, so that the model can go on."""
    closed_now = any(isinstance(e, ev.ToolOutputRecorded | ev.ToolCallAborted) and e.key == call.key for e in d.events)
    return closed_now and not any(other.response_id == call.response_id for other in d.open_calls)


def _refuse_hosted(call: CallRecord) -> None:
    if call.hosted:
        raise InvalidRequest(f"Call {call.key} is run by the provider, whose own response must bring its result.")
