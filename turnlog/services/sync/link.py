"""The store's operations on one conversation, as one turn or as nobody's. They run embedded or remote alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turnlog.domain import results as r
from turnlog.domain.events import Reason
from turnlog.projections.transcript.result import Transcript
from turnlog.services.operations import edits, reads, repair, writes
from turnlog.services.operations.base import Address, Backend


@dataclass(frozen=True)
class Link:
    backend: Backend
    conversation_id: str
    turn_id: str | None = None

    def info(self) -> r.ConversationInfo:
        return reads.read_conversation(self.backend, self._at())

    def events(self, after: int) -> list[r.Event]:
        page = reads.read_events(self.backend, self._at(), after=after)
        events = page.events
        while page.next_cursor is not None:
            page = reads.read_events(self.backend, self._at(), cursor=page.next_cursor)
            events += page.events
        return events

    def call(self, call: str) -> r.Call:
        return reads.read_call(self.backend, self._at(call))

    def transcript(self, format: str, profile: str | None = None) -> Transcript:
        return reads.read_transcript(self.backend, self._at(), format=format, profile=profile)

    def append(self, messages: Sequence[Any], format: str, **options: Any) -> int:
        fields = {"format": format, "messages": messages, "turn_id": self.turn_id, **options}
        return writes.append(self.backend, self._at(), **fields).version

    def start(self, key: str) -> None:
        writes.start_call(self.backend, self._at(key), turn_id=self.turn_id)

    def abort(self, key: str, reason: Reason) -> None:
        writes.abort_call(self.backend, self._at(key), reason=reason, turn_id=self.turn_id)

    def repair(self) -> None:
        repair.repair(self.backend, self._at(), scope="stale", turn_id=self.turn_id)

    def rewind(self, to_version: int, expected_version: int | None = None) -> None:
        edits.rewind(
            self.backend, self._at(), to_version=to_version, turn_id=self.turn_id, expected_version=expected_version
        )

    def _at(self, target: str | None = None) -> Address:
        return Address(self.conversation_id, target)
