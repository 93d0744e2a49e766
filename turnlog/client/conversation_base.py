"""What a conversation and a turn have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields
from datetime import datetime
from functools import wraps
from typing import Any, Concatenate, Literal

from turnlog.client.heartbeats import HeldLease
from turnlog.client.streams import ChunkBuffer
from turnlog.client.threads import P, R
from turnlog.domain import results as r
from turnlog.domain.commands import FormatName
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.events import Disposition, FailureKind, Reason, Result
from turnlog.formats.rejections.refusals import read_refusal
from turnlog.history_sync.operation import sync
from turnlog.projections.messages.results import AnnotationResult, MessagePage
from turnlog.projections.transcript.result import Transcript
from turnlog.services.operations import (
    appends,
    details,
    edits,
    message_pages,
    reads,
    redaction,
    repair,
    reports,
    tool_calls,
    transcripts,
)
from turnlog.services.operations.base import Address, Backend, PlannedRequest
from turnlog.services.operations.rejections import RejectionResult, repair_rejection

_UNKNOWN = r.Usage()
_TOKENS = [field.name for field in fields(r.Usage)]
_MOST_CLAIMS = 1000  # that one handle remembers


def planned(plan: Callable[Concatenate[Any, P], PlannedRequest[R]]) -> Callable[Concatenate[Any, P], R]:
    """Make a method that sends the request which `plan` gives. Its async twin may queue that request instead."""

    @wraps(plan)
    def send(self: ConversationBase, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._backend.run(*plan(self, *args, **kwargs))

    return send


def as_list(messages: Iterable[Any]) -> Any:
    """What is no collection at all is left for the command to refuse."""
    if isinstance(messages, Mapping | str) or hasattr(messages, "model_dump"):
        raise InvalidRequest("messages must be a list. Put a single message in brackets.")
    return list(messages) if isinstance(messages, Iterable) else messages


class ConversationBase:
    """What can be done in a conversation, with or without a turn. `call` is a call's key or its provider id."""

    def __init__(self, backend: Backend, conversation_id: str, turn_id: str | None) -> None:
        if not isinstance(conversation_id, str):
            raise InvalidRequest(f"A conversation id is text, not {type(conversation_id).__name__}.")
        self.tenant = backend.tenant  # None on a server, where the key names it
        self._backend = backend
        self._conversation_id = conversation_id
        self._turn_id = turn_id
        self._claim_ids: dict[str, str | None] = {}  # of the calls that were claimed through this object
        # Only a turn has these.
        self._seen: int | None = None  # the version of the newest transcript that it has read
        self._seen_by_key: dict[str, int | None] = {}
        self._chunks: ChunkBuffer | None = None
        self._lease: HeldLease | None = None

    @planned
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
    ) -> PlannedRequest[r.AppendResult]:
        """Append the provider's own messages, as dicts or as its SDK's objects. They commit together."""
        messages = messages if type(messages) is list else as_list(messages)
        self._flush()
        return appends.append.request(
            self._at(None, idempotency_key),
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
        transcript = transcripts.read_transcript(
            self._backend, self._at(), format=format, profile=profile, last_turns=last_turns, max_tokens=max_tokens
        )
        self._has_seen(transcript.version)
        return transcript

    def sync(
        self, messages: Iterable[Any], format: FormatName, *, profile: str | None = None, based_on: int | None = None
    ) -> Transcript:
        """Store what is new in your list, once, and get the transcript to send, with what the list had lost.

        With `based_on`, the version of the transcript that the list grew from, an edit makes a branch. Without it
        nothing leaves the transcript, and an edit raises `Conflict`. A turn implies it. Raises `CallsOpen`, after
        storing, while a call has no output.
        """
        if isinstance(messages, Mapping | str) or hasattr(messages, "model_dump") or not isinstance(messages, Iterable):
            raise InvalidRequest("messages must be a list: all that your loop holds of the conversation.")
        self._flush()
        at = self._at()
        transcript = sync(
            self._backend,
            at,
            format=format,
            messages=list(messages),
            profile=profile,
            turn_id=self._turn_id,
            based_on=based_on,
            seen=self._seen,
        )
        self._has_seen(transcript.version)
        return transcript

    def start(
        self,
        call: str,
        *,
        lease_seconds: float | None = None,
        resumable_for: float = 0,
        unasked: bool = False,
        idempotency_key: str | None = None,
    ) -> r.StartedCall:
        """Claim a call. If this returns, the caller alone may run it; else it raises a `Conflict`.

        With `lease_seconds` the call is a job: it has a lease of its own, and outlives any turn. `unasked` says
        that no person has approved a waiting call.
        """
        started = tool_calls.start_call(
            self._backend,
            self._at(call, idempotency_key),
            turn_id=self._turn_id,
            lease_seconds=lease_seconds,
            resumable_for=resumable_for,
            unasked=unasked,
        )
        self._has_claimed([started])
        return started

    def release(self, call: str, *, claim_id: str | None = None) -> r.Call:
        """Give a claim back. The call then waits for a person or a client, and can be claimed again."""
        claim_id = claim_id or self._claim_ids.get(call)
        return tool_calls.release_call(self._backend, self._at(call), turn_id=self._turn_id, claim_id=claim_id)

    @planned
    def record_output(
        self,
        call: str,
        output: Any,
        *,
        is_error: bool = False,
        response_id: str | None = None,
        idempotency_key: str | None = None,
    ) -> PlannedRequest[r.OutputResult]:
        """Give a call its one output: text, the format's own parts, or any JSON."""
        return tool_calls.record_output.request(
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
        """Make the transcript what it was at a version, also on a branch that an earlier rewind left.

        The model gets a notice of each act that leaves, unless the version is 0, which starts over.
        """
        return edits.rewind(
            self._backend, self._at(), to_version=to_version, turn_id=self._turn_id, expected_version=expected_version
        )

    def redact(self, texts: Sequence[str], replacement: str = redaction.REPLACEMENT) -> redaction.RedactionReceipt:
        """Overwrite these texts wherever they are stored, in forks and children too. It ends any turn but this one."""
        self._flush()
        return redaction.redact(self._backend, self._at(), texts=texts, replacement=replacement, turn_id=self._turn_id)

    def withhold(
        self, replacements: Mapping[int, Any], *, erase: bool = False, expected_version: int | None = None
    ) -> r.EditResult:
        """Take the messages at these versions out of the transcript (None), or put others in their place.

        With `erase`, the originals are overwritten in the log too. Under a hold, that waits until it is lifted.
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

    def repair_rejection(
        self,
        error: object,
        format: FormatName,
        *,
        profile: str | None = None,
        last_turns: int | None = None,
        max_tokens: int | None = None,
        expected_version: int | None = None,
        idempotency_key: str | None = None,
    ) -> RejectionResult:
        """Set aside what a provider refused. `error` is its SDK's exception, or the error's body.

        Give the format, the profile and the window of the refused transcript, and send again only if `changed`.
        """
        return repair_rejection(
            self._backend,
            self._at(None, idempotency_key),
            error=read_refusal(error).as_body(),
            format=format,
            profile=profile,
            last_turns=last_turns,
            max_tokens=max_tokens,
            turn_id=self._turn_id,
            expected_version=expected_version,
        )

    def messages(
        self,
        *,
        limit: int = 50,
        before: str | None = None,
        after: str | None = None,
        around: str | None = None,
        branch: str | None = None,
    ) -> MessagePage:
        """Get a page of messages for people, in reading order: the newest, or those before, after or around a message.

        With `branch`, a message's id, they are those of that message's branch. Reading it changes nothing.
        """
        return message_pages.read_messages(
            self._backend, self._at(), limit=limit, before=before, after=after, around=around, branch=branch
        )

    def file(self, file_id: str) -> bytes:
        """Get the bytes of a `file` part, by its id."""
        return message_pages.read_file(self._backend, self._at(file_id)).data

    def annotate(self, message_id: str, metadata: Mapping[str, Any]) -> AnnotationResult:
        """Merge keys into a message's metadata, which no provider sees. A value of None removes its key."""
        return details.annotate(self._backend, self._at(message_id), metadata=metadata)

    def switch(self, message_id: str, *, expected_version: int | None = None) -> r.EditResult:
        """Make a message's branch the live one, as it was when it was last live."""
        return message_pages.switch(
            self._backend,
            self._at(),
            message_id=message_id,
            turn_id=self._turn_id,
            expected_version=expected_version,
        )

    def rewind_before(self, message_id: str, *, expected_version: int | None = None) -> r.EditResult:
        """Go back to just before a message, to edit or regenerate it. What is appended next becomes its sibling."""
        return message_pages.rewind_before(
            self._backend,
            self._at(),
            message_id=message_id,
            turn_id=self._turn_id,
            expected_version=expected_version,
        )

    def report_request(
        self,
        provider: str,
        model: str,
        *,
        outcome: Result = "ok",
        usage: r.Usage = _UNKNOWN,
        seconds: float | None = None,
        attempt: int = 1,
        finish_reason: str | None = None,
        error: str | None = None,
        partial_text: str | None = None,
        provider_response_id: str | None = None,
        raw_usage: Any = None,
        messages: Iterable[Any] = (),
        format: FormatName | None = None,
        waiting: Sequence[str] = (),
        detached: Sequence[str] = (),
        partial: bool = False,
        cut_off: Sequence[str] = (),
        start: Sequence[str] = (),
        ends_turn: bool = False,
        unless_unread: bool = False,
        idempotency_key: str | None = None,
    ) -> r.RequestResult:
        """Put a request to a provider on record. With `messages`, its response is appended in the same commit."""
        if not isinstance(usage, r.Usage):
            raise InvalidRequest("usage must be a `Usage`. Pass the provider's own object as raw_usage.")
        self._flush()
        with self._lease.ending() if ends_turn and self._lease else nullcontext():
            result = reports.report_request(
                self._backend,
                self._at(None, idempotency_key),
                provider=provider,
                model=model,
                outcome=outcome,
                seconds=seconds,
                attempt=attempt,
                turn_id=self._turn_id,
                finish_reason=finish_reason,
                error=error,
                partial_text=partial_text,
                provider_response_id=provider_response_id,
                raw_usage=raw_usage,
                messages=messages,
                format=format,
                based_on=self._answering(idempotency_key),
                waiting=waiting,
                detached=detached,
                partial=partial,
                cut_off=cut_off,
                start=start,
                ends_turn=ends_turn,
                unless_unread=unless_unread,
                **{name: getattr(usage, name) for name in _TOKENS},
            )
            if ends_turn and self._lease and not (unless_unread and result.unread):
                self._lease.note_end()
        self._has_claimed(result.started)
        return result

    def report_attempt(
        self,
        call: str,
        *,
        outcome: Result = "ok",
        seconds: float | None = None,
        attempt: int = 1,
        failure: FailureKind | None = None,
        disposition: Disposition | None = None,
        error: str | None = None,
        retry_in_seconds: float | None = None,
        output: Any = None,
        effect: str | None = None,
        effect_data: Any = None,
        idempotency_key: str | None = None,
    ) -> r.ReportResult:
        """Put one attempt of a tool on record, with the call's `output` or the time of its next attempt."""
        return reports.report_attempt(
            self._backend,
            self._at(call, idempotency_key),
            outcome=outcome,
            seconds=seconds,
            attempt=attempt,
            turn_id=self._turn_id,
            failure=failure,
            disposition=disposition,
            error=error,
            retry_in_seconds=retry_in_seconds,
            output=output,
            effect=effect,
            effect_data=effect_data,
        )

    def report_recovery(
        self,
        scenario: str,
        action: Literal["recover", "escalate"],
        *,
        attempts: int,
        reason: str,
        steps: Sequence[str] = (),
    ) -> r.ReportResult:
        """Put a decision to recover or to escalate on record."""
        return reports.report_recovery(
            self._backend,
            self._at(),
            scenario=scenario,
            action=action,
            attempts=attempts,
            reason=reason,
            steps=steps,
            turn_id=self._turn_id,
        )

    @property
    def _identity(self) -> tuple[Backend, str | None, str]:
        """The same through every view of a store, whatever its actor."""
        return self._backend.root, self.tenant, self._conversation_id

    def _at(self, target: str | None = None, idempotency_key: str | None = None) -> Address:
        return Address(self._conversation_id, target, idempotency_key)

    def _flush(self) -> None:
        """Store the chunks that a turn has published, before a message that they lead up to."""
        if self._chunks is not None:
            self._chunks.flush()

    def _answering(self, idempotency_key: str | None) -> int | None:
        """The transcript version that an appended response answers. Only a turn knows it."""
        if idempotency_key is None or self._turn_id is None:
            return self._seen
        # A repeated request must be the same request, whatever the turn has read since.
        return self._seen_by_key.setdefault(idempotency_key, self._seen)

    def _has_seen(self, version: int) -> None:
        if self._turn_id is not None:
            self._seen = max(version, self._seen or 0)

    def _has_claimed(self, calls: Iterable[r.StartedCall]) -> None:
        for call in calls:
            self._claim_ids[call.key] = self._claim_ids[call.call_id] = call.claim_id
        for oldest in list(self._claim_ids)[:-_MOST_CLAIMS]:
            self._claim_ids.pop(oldest, None)
