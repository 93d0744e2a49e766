"""What a conversation and a turn have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from turnlog.client.messages import ShowingMessages
from turnlog.client.rejections import Rejections
from turnlog.client.reports import Reporter
from turnlog.client.sync import Syncing
from turnlog.domain import results as r
from turnlog.domain.commands import FormatName
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.events import Reason
from turnlog.projections.transcript.result import Transcript
from turnlog.services.operations import (
    appends,
    edits,
    reads,
    redaction,
    repair,
    tool_calls,
)
from turnlog.services.operations.base import Address, Backend

_MOST_CLAIMS = 1000  # that one handle remembers


class ConversationBase(Reporter, Syncing, Rejections, ShowingMessages):
    """What can be done in a conversation, with or without a turn. `call` is a call's key or its provider id."""

    def __init__(self, backend: Backend, conversation_id: str, turn_id: str | None) -> None:
        if not isinstance(conversation_id, str):
            raise InvalidRequest(f"A conversation id is text, not {type(conversation_id).__name__}.")
        self._backend = backend
        self._conversation_id = conversation_id
        self._turn_id = turn_id
        self._claim_ids: dict[str, str | None] = {}  # of the calls that were claimed through this object

    def append(
        self,
        messages: Iterable[Any],
        format: FormatName,
        *,
        response_id: str | None = None,
        based_on: int | None = None,
        expected_version: int | None = None,
        waiting: Sequence[str] = (),
        detached: Sequence[str] = (),
        expires_at: datetime | None = None,
        partial: bool = False,
        idempotency_key: str | None = None,
    ) -> r.AppendResult:
        """Append the provider's own messages, as dicts or as its SDK's objects. They commit together."""
        if type(messages) is not list:
            if isinstance(messages, Mapping | str) or hasattr(messages, "model_dump"):
                raise InvalidRequest("messages must be a list. Put a single message in brackets.")
            messages = list(messages) if isinstance(messages, Iterable) else messages
        self._flush()
        return appends.append(
            self._backend,
            Address(self._conversation_id, None, idempotency_key),
            format=format,
            messages=messages,
            response_id=response_id,
            turn_id=self._turn_id,
            expected_version=expected_version,
            based_on=self._answering(idempotency_key) if based_on is None else based_on,
            waiting=waiting,
            detached=detached,
            expires_at=expires_at,
            partial=partial,
        )

    def transcript(
        self,
        format: FormatName,
        *,
        profile: str | None = None,
        last_turns: int | None = None,
        max_tokens: int | None = None,
    ) -> Transcript:
        """Get the history to send to a provider. Raises `CallsOpen` while a call has no output."""
        transcript = reads.read_transcript(
            self._backend, self._at(), format=format, profile=profile, last_turns=last_turns, max_tokens=max_tokens
        )
        self._has_seen(transcript.version)
        return transcript

    def start(
        self,
        call: str,
        *,
        lease_seconds: float | None = None,
        resumable_for: float = 0,
        idempotency_key: str | None = None,
    ) -> r.StartedCall:
        """Claim a call. If this returns, the caller alone may run it; else it raises a `Conflict`.

        With `lease_seconds` the call is a job: it has a lease of its own, and outlives any turn.
        """
        started = tool_calls.start_call(
            self._backend,
            self._at(call, idempotency_key),
            turn_id=self._turn_id,
            lease_seconds=lease_seconds,
            resumable_for=resumable_for,
        )
        self._has_claimed([started])
        return started

    def release(self, call: str, *, claim_id: str | None = None) -> r.Call:
        """Give a claim back. The call then waits for a person or a client, and can be claimed again."""
        claim_id = claim_id or self._claim_ids.get(call)
        return tool_calls.release_call(self._backend, self._at(call), turn_id=self._turn_id, claim_id=claim_id)

    def record_output(
        self,
        call: str,
        output: Any,
        *,
        is_error: bool = False,
        response_id: str | None = None,
        idempotency_key: str | None = None,
    ) -> r.OutputResult:
        """Give a call its one output: text, the format's own parts, or any JSON."""
        return tool_calls.record_output(
            self._backend,
            self._at(call, idempotency_key),
            output=output,
            is_error=is_error,
            turn_id=self._turn_id,
            response_id=response_id,
        )

    def abort(
        self,
        call: str,
        reason: Reason,
        *,
        never_ran: bool = False,
        may_have_run: bool = False,
        note: str | None = None,
        claim_id: str | None = None,
    ) -> r.AbortedCall:
        """Abort one call. `note` is added to the text that the model gets.

        `never_ran` counts only from the call's owner. With no turn, that is the object that claimed the call, or
        whoever passes its `claim_id`.
        """
        return tool_calls.abort_call(
            self._backend,
            self._at(call),
            reason=reason,
            turn_id=self._turn_id,
            never_ran=never_ran,
            may_have_run=may_have_run,
            note=note,
            claim_id=claim_id or self._claim_ids.get(str(call)),
        )

    def repair(
        self, scope: Literal["own_turn", "stale"] = "stale", *, response_ids: Sequence[str] | None = None
    ) -> r.RepairResult:
        """Abort hanging calls: those that are stale, or at any age those of this turn or of these responses."""
        return repair.repair(self._backend, self._at(), scope=scope, response_ids=response_ids, turn_id=self._turn_id)

    def call(self, call: str) -> r.Call:
        """Get one call as it is now."""
        return reads.read_call(self._backend, self._at(call))

    def compact(self, summary: str, *, keep_last_turns: int = 1, expected_version: int | None = None) -> r.EditResult:
        """Let a summary stand in for all but the last turns, and for any earlier summary."""
        return edits.compact(
            self._backend,
            self._at(),
            summary=summary,
            keep_last_turns=keep_last_turns,
            turn_id=self._turn_id,
            expected_version=expected_version,
            based_on=self._answering(None),
        )

    def shorten(
        self, max_characters: int, *, keep_last_turns: int = 1, expected_version: int | None = None
    ) -> r.EditResult:
        """Cut the tool outputs of all but the last turns to a length."""
        return edits.shorten(
            self._backend,
            self._at(),
            max_characters=max_characters,
            keep_last_turns=keep_last_turns,
            turn_id=self._turn_id,
            expected_version=expected_version,
            based_on=self._answering(None),
        )

    def rewind(self, to_version: int, *, expected_version: int | None = None) -> r.EditResult:
        """Make the transcript what it was at a version, also on a branch that an earlier rewind left."""
        return edits.rewind(
            self._backend, self._at(), to_version=to_version, turn_id=self._turn_id, expected_version=expected_version
        )

    def withhold(
        self, replacements: Mapping[int, Any], *, erase: bool = False, expected_version: int | None = None
    ) -> r.EditResult:
        """Take the messages at these versions out of the transcript (None), or put others in their place.

        With `erase`, the originals are overwritten in the log too.
        """
        listed = [{"version": version, "message": message} for version, message in dict(replacements).items()]
        return redaction.withhold(
            self._backend,
            self._at(),
            replacements=listed,
            erase=erase,
            turn_id=self._turn_id,
            expected_version=expected_version,
        )

    def _has_claimed(self, calls: Iterable[r.StartedCall]) -> None:
        for call in calls:
            self._claim_ids[call.key] = self._claim_ids[call.call_id] = call.claim_id
        for oldest in list(self._claim_ids)[:-_MOST_CLAIMS]:
            self._claim_ids.pop(oldest, None)
