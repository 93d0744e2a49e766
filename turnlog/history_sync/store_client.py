"""The store's operations on one conversation, as one turn or as nobody's. They run embedded or remote alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.events import DomainEvent, Reason
from turnlog.projections.transcript.result import Transcript
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations import appends, edits, reads, redaction, repair, tool_calls
from turnlog.services.operations.base import CONVERSATION, Address, Backend, operation
from turnlog.services.operations.presenters import read_event


class LogEnd(NamedTuple):
    """A conversation's last events, and what only the earlier ones could tell."""

    events: list[DomainEvent]
    turn_id: str | None
    open_calls: int


class _ReadEnd(c.Command):
    after: int  # below 0, it counts from the end


@operation("GET", CONVERSATION, "reader", _ReadEnd, LogEnd, routed=False)
def _read_end(engine: Engine, context: Context, query: _ReadEnd) -> LogEnd:
    state = engine.head(context).state
    events = engine.log.read(context.stream, _start(query.after, state.version), state.version)
    return LogEnd(events, state.turn.id if state.turn else None, len(state.open_calls))


@dataclass(frozen=True)
class StoreClient:
    backend: Backend
    conversation_id: str
    turn_id: str | None = None

    @property
    def engine(self) -> Engine | None:
        """None for a remote store."""
        return getattr(self.backend, "engine", None)

    def last(self, count: int) -> LogEnd:
        if self.engine is not None:
            return _read_end(self.backend, self._at(), after=-count)
        info = reads.read_conversation(self.backend, self._at())
        events = self.events(_start(-count, info.version))
        return LogEnd([e for e in events if e.originator_version <= info.version], info.turn_id, info.open_calls)

    def events(self, after: int) -> list[DomainEvent]:
        if self.engine is not None:  # they need not become JSON and back
            return _read_end(self.backend, self._at(), after=after).events
        page = reads.read_events(self.backend, self._at(), after=after)
        events = page.events
        while page.next_cursor is not None:
            page = reads.read_events(self.backend, self._at(), cursor=page.next_cursor)
            events += page.events
        return [read_event(event) for event in events]

    def call(self, call: str) -> r.Call:
        return reads.read_call(self.backend, self._at(call))

    def transcript(self, format: str, profile: str | None = None) -> Transcript:
        return reads.read_transcript(self.backend, self._at(), format=format, profile=profile)

    def append(self, messages: Sequence[Any], format: str, **options: Any) -> int:
        fields = {"format": format, "messages": messages, "turn_id": self.turn_id, **options}
        return appends.append(self.backend, self._at(), **fields).version

    def start(self, key: str) -> None:
        tool_calls.start_call(self.backend, self._at(key), turn_id=self.turn_id)

    def release(self, key: str) -> None:
        tool_calls.release_call(self.backend, self._at(key), turn_id=self.turn_id)

    def abort(self, key: str, reason: Reason, *, may_have_run: bool) -> None:
        tool_calls.abort_call(
            self.backend, self._at(key), reason=reason, turn_id=self.turn_id, may_have_run=may_have_run
        )

    def repair(self) -> None:
        repair.repair(self.backend, self._at(), scope="stale", turn_id=self.turn_id)

    def rewind(self, to_version: int, expected_version: int | None = None) -> None:
        edits.rewind(
            self.backend, self._at(), to_version=to_version, turn_id=self.turn_id, expected_version=expected_version
        )

    def replace(self, messages: Mapping[int, Any], *, erase: bool) -> None:
        listed = [{"version": version, "message": message} for version, message in messages.items()]
        redaction.withhold(self.backend, self._at(), replacements=listed, erase=erase, turn_id=self.turn_id)

    def _at(self, target: str | None = None) -> Address:
        return Address(self.conversation_id, target)


def _start(after: int, version: int) -> int:
    return after if after >= 0 else max(version + after, 0)
