"""Which call a key or a provider id names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from turnlog.domain.errors import AmbiguousCall, UnknownCall, quoted
from turnlog.domain.ids import minted_version
from turnlog.domain.ports import Past
from turnlog.domain.state import State
from turnlog.domain.tool_calls import CallRecord


class CallRef(NamedTuple):
    """How a caller names a call."""

    id: str  # its key, or its provider's id
    turn_id: str | None = None  # with `response_id`, what to prefer where an id is reused
    response_id: str | None = None
    name: str | None = None  # tells apart calls that have no id


class StoredCalls:
    """The stored calls of some provider ids, all fetched when the first is needed.

    With a query for each, an append of many late outputs would be so slow that it lost every race for the head.
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = ids
        self._by_id: dict[str, list[CallRecord]] | None = None

    def with_id(self, past: Past, stream: str, id: str) -> list[CallRecord]:
        if self._by_id is None:
            self._by_id = {}
            for call in past.calls_with_ids(stream, set(self._ids)):
                self._by_id.setdefault(call.call_id, []).append(call)
        return self._by_id.get(id, [])


class CallLookup(NamedTuple):
    stream: str
    state: State
    past: Past
    committed: int  # the version before the running command; a later call was issued by that command
    # An aborted call that closed after this time may still deliver its output. None unless an output is looked for.
    doubt_since: int | None

    def find(self, ref: CallRef, among: StoredCalls | None = None) -> CallRecord:
        """Find the call with this key, or else the newest with this provider id, preferring the turn or response.

        Two calls can share a provider id. If the older one could still deliver a result, turnlog cannot tell which
        an output is for, and refuses it.
        """
        if call := self._by_key(ref.id) or self._uncontested(ref):
            return call
        found = (among or StoredCalls([ref.id])).with_id(self.past, self.stream, ref.id)
        stored = {call.key: call for call in found if self._is_past(call)}
        calls = sorted(call for call in (stored | self.state.calls | self.state.recalled).values() if _bears(call, ref))
        if not calls:
            raise UnknownCall(
                f"No call of this conversation has the key or id {quoted(ref.id or ref.name or '')}. "
                "Append the model's message before its outputs."
            )
        chosen = _preferred(calls, ref)
        call = _newest(chosen or calls)
        if self._is_in_doubt and not chosen and call.version <= self.committed:
            rivals = [c.key for c in calls if c.response_id != call.response_id and self._may_still_answer(c)]
            if rivals:
                keys = [*rivals, call.key]
                raise AmbiguousCall(
                    f"The id {quoted(ref.id)} could mean any of the calls {', '.join(keys)}, as an aborted call may "
                    "still answer. Name the call by its key, or send its turn_id or response_id.",
                    keys=keys,
                )
        return call

    def _by_key(self, key: str) -> CallRecord | None:
        call = self.state.calls.get(key) or self.state.recalled.get(key)
        if call is None and (version := minted_version(key)):
            stored = self.past.call_at(self.stream, version)
            return stored if stored is not None and stored.key == key and self._is_past(stored) else None
        return call

    def _uncontested(self, ref: CallRef) -> CallRecord | None:
        """The usual case needs no look-up: an open call of the newest response."""
        for call in self.state.calls.values():
            if call.call_id == ref.id and call.response_id == self.state.last_response and _bears(call, ref):
                if call.version > self.committed:
                    return call
                unrivalled = (ref.turn_id is None and not self._is_in_doubt) or _preferred([call], ref)
                if ref.response_id in (None, call.response_id) and unrivalled:
                    return call
        return None

    def _is_past(self, call: CallRecord) -> bool:
        """A look-up can see further than the state does. Which calls are held, the state alone says."""
        return not call.is_held and call.version <= self.state.version

    @property
    def _is_in_doubt(self) -> bool:
        last = self.state.last_doubt_at
        return self.doubt_since is not None and last is not None and last > self.doubt_since

    def _may_still_answer(self, call: CallRecord) -> bool:
        recent = call.closed_at is not None and self.doubt_since is not None and call.closed_at > self.doubt_since
        return recent and call.outcome == "unknown" and call.digest is None


def _bears(call: CallRecord, ref: CallRef) -> bool:
    return call.call_id == ref.id and (bool(ref.id) or ref.name is None or call.name == ref.name)


def _preferred(calls: list[CallRecord], ref: CallRef) -> list[CallRecord]:
    of_response = [call for call in calls if call.response_id == ref.response_id]
    return of_response or [c for c in calls if ref.turn_id is not None and ref.turn_id in (c.turn_id, c.issued_in)]


def _newest(calls: list[CallRecord]) -> CallRecord:
    """Where one response repeats an id, its calls take their outputs in order."""
    siblings = [call for call in calls if call.response_id == calls[-1].response_id]
    unclosed = [call for call in siblings if call.closed_at is None]
    silent = [call for call in siblings if call.digest is None and call.message_version == calls[-1].message_version]
    return (unclosed or silent or calls[-1:])[0]
