"""The store's operations on one conversation, as one turn or as nobody's. They run embedded or remote alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from turnlog.domain import results as r
from turnlog.domain.errors import UnknownConversation
from turnlog.domain.events import Reason
from turnlog.projections.transcript.result import Transcript
from turnlog.projections.transcript.step_page import StepPage
from turnlog.services.operations import appends, edits, reads, redaction, repair, steps, tool_calls, transcripts
from turnlog.services.operations.base import Address, RunsOperations


@dataclass(frozen=True)
class StoreClient:
    backend: RunsOperations
    conversation_id: str
    turn_id: str | None = None

    def steps(self, last: int | None, *, covered: bool, abandoned_after: int | None = None) -> StepPage:
        """A conversation that does not exist reads as an empty one."""
        query = {"last": last, "covered": covered, "abandoned_after": abandoned_after}
        try:
            return steps.read_steps(self.backend, self._at(), turn_id=self.turn_id, **query)
        except UnknownConversation as error:
            return StepPage(erasures=error.fields.get("erasures", 0))

    def call(self, call: str) -> r.Call:
        return reads.read_call(self.backend, self._at(call))

    def transcript(self, format: str, profile: str | None = None) -> Transcript:
        return transcripts.read_transcript(self.backend, self._at(), format=format, profile=profile)

    def append(self, messages: Sequence[Any], format: str, **options: Any) -> r.AppendResult:
        fields = {"format": format, "messages": messages, "turn_id": self.turn_id, **options}
        return appends.append(self.backend, self._at(), **fields)

    def start(self, key: str, *, unasked: bool) -> r.StartedCall:
        return tool_calls.start_call(self.backend, self._at(key), turn_id=self.turn_id, unasked=unasked)

    def release(self, key: str) -> None:
        tool_calls.release_call(self.backend, self._at(key), turn_id=self.turn_id)

    def abort(self, key: str, reason: Reason, *, may_have_run: bool) -> None:
        tool_calls.abort_call(
            self.backend, self._at(key), reason=reason, turn_id=self.turn_id, may_have_run=may_have_run
        )

    def repair(self) -> None:
        repair.repair(self.backend, self._at(), scope="stale", turn_id=self.turn_id)

    def compact(self, summary: str, through: int) -> None:
        edits.compact(
            self.backend, self._at(), summary=summary, keep_last_turns=0, based_on=through, turn_id=self.turn_id
        )

    def rewind(self, to_version: int, expected_version: int | None = None, *, tells: bool) -> None:
        fields = {"to_version": to_version, "expected_version": expected_version, "tells": tells}
        edits.rewind(self.backend, self._at(), turn_id=self.turn_id, **fields)

    def replace(self, messages: Mapping[int, Any], *, erase: bool, revision: bool) -> int:
        listed = [{"version": version, "message": message} for version, message in messages.items()]
        return redaction.withhold(
            self.backend, self._at(), replacements=listed, erase=erase, revision=revision, turn_id=self.turn_id
        ).version

    def _at(self, target: str | None = None) -> Address:
        return Address(self.conversation_id, target)
