"""Which call a key or a provider id names."""

from __future__ import annotations

from turnlog.domain.decision import Decision, minted_version
from turnlog.domain.errors import AmbiguousCall, UnknownCall, quoted
from turnlog.domain.tool_calls import CallRecord


def find_call(
    d: Decision,
    ref: str,
    *,
    turn_id: str | None = None,
    response_id: str | None = None,
    name: str | None = None,
    for_output: bool = False,
) -> CallRecord:
    """Find the call with this key, or else the newest with this provider id, preferring the turn or response.

    `name` tells apart calls that have no id. An output is refused where an older call could own it too.
    """
    if call := _by_key(d, ref):
        return call

    def bears(call: CallRecord) -> bool:
        return call.call_id == ref and (bool(ref) or name is None or call.name == name)

    def preferred(calls: list[CallRecord]) -> list[CallRecord]:
        return [c for c in calls if response_id is not None and c.response_id == response_id] or [
            c for c in calls if turn_id is not None and turn_id in (c.turn_id, c.issued_in)
        ]

    # The usual case needs no look-up: an open call of the newest response, which nothing can contest.
    doubt = for_output and d.last_doubt_at is not None and d.now - d.last_doubt_at < d.rules.stale_after
    for call in d.calls.values():
        if bears(call) and call.response_id == d.last_response:
            if _is_new(d, call):
                return call
            if response_id in (None, call.response_id) and (preferred([call]) or (turn_id is None and not doubt)):
                return call

    known = {call.key: call for call in d.rules.past.calls_with_id(d.stream, ref) if _is_past(d, call)}
    calls = sorted(filter(bears, (known | d.calls | d.changed).values()))
    if not calls:
        raise UnknownCall(
            f"No call of this conversation has the key or id {quoted(ref or name or '')}. "
            "Append the model's message before its outputs."
        )
    chosen = preferred(calls)
    call = _newest(chosen or calls)
    if doubt and not chosen and not _is_new(d, call):
        rivals = [c.key for c in calls if c.response_id != call.response_id and _may_still_answer(d, c)]
        if rivals:
            keys = [*rivals, call.key]
            raise AmbiguousCall(
                f"The id {quoted(ref)} could mean any of the calls {', '.join(keys)}, as an aborted call may still "
                "answer. Name the call by its key, or send its turn_id or response_id.",
                keys=keys,
            )
    return call


def _by_key(d: Decision, key: str) -> CallRecord | None:
    call = d.calls.get(key) or d.changed.get(key)
    if call is None and (version := minted_version(key)):
        stored = d.rules.past.call_at(d.stream, version)
        return stored if stored is not None and stored.key == key and _is_past(d, stored) else None
    return call


def _is_new(d: Decision, call: CallRecord) -> bool:
    """Say whether this very command issued the call."""
    return call.version > d.version - len(d.events)


def _is_past(d: Decision, call: CallRecord) -> bool:
    """A look-up can see further than the state does. What is open, the state alone says."""
    return call.closed_at is not None and call.version <= d.version


def _newest(calls: list[CallRecord]) -> CallRecord:
    """Where one response repeats an id, its calls take their outputs in order."""
    siblings = [call for call in calls if call.response_id == calls[-1].response_id]
    unclosed = [call for call in siblings if call.closed_at is None]
    silent = [call for call in siblings if call.digest is None and call.message_version == calls[-1].message_version]
    return (unclosed or silent or calls[-1:])[0]


def _may_still_answer(d: Decision, call: CallRecord) -> bool:
    recent = call.closed_at is not None and d.now - call.closed_at < d.rules.stale_after
    return recent and call.outcome == "unknown" and call.digest is None
