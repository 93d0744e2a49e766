"""The Python face of a store, whether it is embedded or remote."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, Self

from turnlog.client.heartbeats import HeldLease
from turnlog.client.messages import Searching, ShowingMessages
from turnlog.client.reaping import Reaping
from turnlog.client.rejections import Rejections
from turnlog.client.reports import Reporter
from turnlog.client.settling import Settling
from turnlog.client.streams import ChunkBuffer
from turnlog.client.sync import Syncing
from turnlog.client.tracing import turn_span
from turnlog.client.using import Using
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.commands import DAY, FormatName, OnBusy, StateFilter
from turnlog.domain.errors import InvalidRequest, NotFound, Unavailable
from turnlog.domain.events import Outcome, Reason
from turnlog.domain.limits import MOST_DEPTH, check_printable
from turnlog.projections.transcript.result import Transcript
from turnlog.services.operations import (
    cancellation,
    details,
    edits,
    erasure,
    feeds,
    reads,
    redaction,
    repair,
    reports,
    streams,
    usage,
    writes,
)
from turnlog.services.operations.base import Address, Backend
from turnlog.storage.polling import Pauses

STREAM_PAUSE = 0.2  # the longest that a reader of chunks sleeps
_MOST_CLAIMS = 1000  # that one handle remembers
logger = logging.getLogger("turnlog")


class Store(Searching, Reaping, Using):
    """A connection to turnlog, which threads may share. `turnlog.connect` makes one."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def conversation(self, id: str) -> Conversation:
        """Name a conversation. Nothing is read or written yet; the first write creates it."""
        return Conversation(self._backend, id)

    def conversations(
        self,
        *,
        prefix: str = "",
        state: StateFilter | None = None,
        tool: str | None = None,
        older_than_seconds: float | None = None,
        owner: str | None = None,
        parent: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        order: Literal["id", "recent"] = "id",
        limit: int = 100,
        cursor: str | None = None,
    ) -> r.ConversationPage:
        """List conversations, by id or by their last message.

        `state` and `tool` select those with such a call, `older_than_seconds` those that have been idle for that
        long, and `metadata` those that have all its pairs.
        """
        return reads.list_conversations(
            self._backend,
            Address(),
            prefix=prefix,
            owner=owner,
            parent=parent,
            metadata=None if metadata is None else jsonio.dumps_result(metadata, MOST_DEPTH).decode(),
            order=order,
            state=state,
            tool=tool,
            older_than_seconds=older_than_seconds,
            limit=limit,
            cursor=cursor,
        )

    def calls(
        self,
        *,
        state: StateFilter | None = None,
        tool: str | None = None,
        older_than_seconds: float | None = None,
        conversation_id: str | None = None,
        outcome: Outcome | None = None,
        unsettled: bool = False,
        limit: int = 100,
        cursor: str | None = None,
    ) -> r.CallPage:
        """List calls by conversation id, and within a conversation oldest first.

        The `unsettled` ones were aborted though their tool may have run, and nobody has found out since.
        """
        return reads.list_calls(
            self._backend,
            Address(),
            state=state,
            tool=tool,
            older_than_seconds=older_than_seconds,
            conversation_id=conversation_id,
            outcome=outcome,
            unsettled=unsettled,
            limit=limit,
            cursor=cursor,
        )

    def events(self, after: int = 0, limit: int = 100) -> r.LogPage:
        """Read the events of all conversations that follow a position in the log. An empty page is the end."""
        return feeds.read_log(self._backend, Address(), after=after, limit=limit)

    def follow(self, after: int = 0) -> Iterator[r.LogEvent]:
        """Yield the events that follow a position in the log, and wait for more."""
        pauses = Pauses()
        while True:
            page = self.events(after, 1000)
            yield from page.events
            after = page.position
            if page.events:
                pauses.reset()
            else:
                time.sleep(pauses.next())

    def repair(
        self, *, conversation_id: str | None = None, older_than_seconds: float | None = None, dry_run: bool = False
    ) -> r.SweepResult:
        """Run stale repair as an admin, on one conversation or on all."""
        return repair.admin_repair(
            self._backend,
            Address(),
            conversation_id=conversation_id,
            older_than_seconds=older_than_seconds,
            dry_run=dry_run,
        )

    def usage(
        self,
        *,
        by: Literal["model", "conversation", "turn"] = "model",
        conversation_id: str | None = None,
        since_seconds: float | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> r.UsagePage:
        """Sum the tokens of the reported requests."""
        return usage.read_usage(
            self._backend,
            Address(),
            by=by,
            conversation_id=conversation_id,
            since_seconds=since_seconds,
            limit=limit,
            cursor=cursor,
        )

    def health(self, *, since_seconds: float = DAY) -> r.Health:
        """Get the calls, errors, aborts, retries and latencies of each tool and provider."""
        return usage.read_health(self._backend, Address(), since_seconds=since_seconds)

    def erase(self, *, owner: str) -> erasure.OwnerReceipt:
        """Erase a person's conversations, with their forks and children."""
        return erasure.erase_owner(self._backend, Address(check_printable("owner", owner)))

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Participant(Reporter, Syncing, Rejections, ShowingMessages):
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
        return writes.append(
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
        started = writes.start_call(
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
        return writes.release_call(self._backend, self._at(call), turn_id=self._turn_id, claim_id=claim_id)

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
        return writes.record_output(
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
        return writes.abort_call(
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


class Conversation(Participant, Settling):
    """One conversation. Making one costs nothing, so make as many as is handy."""

    def __init__(self, backend: Backend, id: str) -> None:
        super().__init__(backend, id, None)
        self.id = id

    @contextmanager
    def turn(
        self,
        *,
        lease_seconds: float = 30,
        on_busy: OnBusy = "reject",
        wait_seconds: float = 30,
        claims: bool = False,
        resume: str | None = None,
        resumable_for: float = 0,
        messages: Sequence[Any] | None = None,
        format: FormatName | None = None,
    ) -> Iterator[Turn]:
        """Hold the conversation's lease: repair what is stale, heartbeat, and repair this turn's calls on any exit.

        `messages`, in `format`, are appended in the commit that begins the turn.
        """
        begin = self._beginning(lease_seconds, on_busy, wait_seconds, claims, resume, resumable_for, messages, format)
        turn = writes.block_for_turn(begin, on_busy, wait_seconds)
        with turn_span(self.id, turn.id):
            try:
                yield turn
            finally:
                turn._leave()

    def info(self) -> r.ConversationInfo:
        """Get the conversation's version, times and turn."""
        return reads.read_conversation(self._backend, self._at())

    def events(self, *, after: int = 0, before: int | None = None) -> list[r.Event]:
        """Get every event with a version above `after`, and below `before`."""
        page = reads.read_events(self._backend, self._at(), after=after, before=before)
        events = page.events
        while page.next_cursor is not None:
            page = reads.read_events(self._backend, self._at(), cursor=page.next_cursor, before=before)
            events += page.events
        return events

    def update(
        self,
        *,
        owner: str | None = None,
        title: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        parent: str | None = None,
    ) -> r.ConversationInfo:
        """Set what is given. An empty text clears a field. `metadata` is merged, and None removes a key of it."""
        return details.update_conversation(
            self._backend, self._at(), owner=owner, title=title, metadata=metadata, parent=parent
        )

    def cancel(self) -> cancellation.CancelResult:
        """Stop the live turn, and those of the child conversations. Any process may do this."""
        return cancellation.cancel(self._backend, self._at())

    def stream(self, after: str | None = None) -> Iterator[streams.Chunk]:
        """Yield the chunks of the live or last turn, or those after a chunk's id, until that turn ends."""
        pauses = Pauses(longest=STREAM_PAUSE)
        while True:
            page = self._chunks(after)
            yield from page.chunks
            if page.ended:
                return
            after = page.after
            if page.chunks:
                pauses.reset()
            time.sleep(pauses.next())

    def redact(self, texts: Sequence[str], replacement: str = redaction.REPLACEMENT) -> redaction.RedactionReceipt:
        """Overwrite these texts wherever they are stored, in forks and children too."""
        return redaction.redact(self._backend, self._at(), texts=texts, replacement=replacement)

    def fork(self, target: str, *, at_version: int | None = None) -> Conversation:
        """Copy the conversation, up to a version, into a new one with the id `target`."""
        edits.fork(self._backend, self._at(), target=target, at_version=at_version)
        return Conversation(self._backend, target)

    def erase(self) -> r.Receipt:
        """Delete all that is stored of the conversation. Its forks are conversations of their own, and stay."""
        return erasure.erase(self._backend, self._at())

    def _chunks(self, after: str | None) -> streams.ChunkPage:
        return streams.read_chunks(self._backend, self._at(), after=after)

    def _beginning(
        self,
        lease_seconds: float,
        on_busy: OnBusy,
        wait_seconds: float,
        claims: bool,
        resume: str | None,
        resumable_for: float,
        messages: Sequence[Any] | None = None,
        format: FormatName | None = None,
    ) -> Callable[[], Turn]:
        """Return one try at beginning a turn. Waiting is done here, so that no server has to hold a request."""

        def begin() -> Turn:
            began = writes.begin_turn(
                self._backend,
                self._at(),
                lease_seconds=lease_seconds,
                wait_seconds=wait_seconds,
                claims=claims,
                on_busy="reject" if on_busy == "wait" else on_busy,
                resume=resume,
                resumable_for=resumable_for,
                messages=messages or [],
                format=format,
            )
            return Turn(self._backend, self.id, began)

        return begin


class Turn(Participant):
    """A conversation under a lease. `Conversation.turn` makes one."""

    def __init__(self, backend: Backend, conversation_id: str, began: r.TurnResult) -> None:
        super().__init__(backend, conversation_id, began.turn_id)
        self.id = began.turn_id
        self.conversation_id = conversation_id
        self.aborted = began.aborted  # by the repair that ran as the turn began
        self.open_calls = began.open_calls  # as the turn began: adopted, waiting, or someone else's
        self._seen: int | None = None
        self._seen_by_key: dict[str, int | None] = {}
        self._ended = False
        self._chunks = ChunkBuffer(backend, self._at(self.id))
        self._lease = HeldLease(backend, conversation_id, self.id, began.lease_seconds)

    @property
    def cancelled(self) -> bool:
        """Whether the turn should stop: it was cancelled, or somebody else has ended it. It knows within a second."""
        return self._lease.lost

    def on_cancel(self, callback: Callable[[], object]) -> None:
        """Call this once `cancelled` is true. It runs on the store's heartbeat thread, so it must not block."""
        self._lease.when_lost(callback)

    def publish(self, data: Any) -> None:
        """Add a chunk, of any JSON, to the turn's stream. It is stored within moments, with those that follow it."""
        self._chunks.add(data)

    def end(self) -> r.TurnResult:
        """End the turn before its block does, and see what that aborted."""
        self._lease.release()
        self._flush()
        ended = writes.end_turn(self._backend, self._at(self.id))
        self._ended = True
        return ended

    def claimed(self, call: str) -> r.StartedCall:
        """Get a running call that this turn has claimed or adopted, with its key. Else it raises a `Conflict`."""
        return reports.read_claim(self._backend, self._at(call), turn_id=self.id)

    def _flush(self) -> None:
        self._chunks.flush()

    @contextmanager
    def _ending(self) -> Iterator[None]:
        self._lease.is_ending = True
        try:
            yield
            self._lease.release()
        finally:
            self._lease.is_ending = False
        self._ended = True

    def _leave(self) -> None:
        try:
            if not self._ended:
                self.end()
        except (Unavailable, NotFound) as error:
            # All that the turn stored is safe, and its lease will run out. So this must not mask its own result.
            logger.warning("Turn %s could not be ended: %s", self.id, error.detail)

    def _answering(self, idempotency_key: str | None) -> int | None:
        # A repeated request must be the same request, whatever the turn has read since.
        return self._seen if idempotency_key is None else self._seen_by_key.setdefault(idempotency_key, self._seen)

    def _has_seen(self, version: int) -> None:
        self._seen = max(version, self._seen or 0)
