"""The Python face of one conversation, and of a turn in it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, Literal

from turnlog.client.conversation_base import ConversationBase, as_list
from turnlog.client.heartbeats import HeldLease
from turnlog.client.jobs import Job
from turnlog.client.streams import ChunkBuffer
from turnlog.client.tracing import turn_span
from turnlog.client.wakeups import wake_workers
from turnlog.domain import results as r
from turnlog.domain.commands import FormatName, OnBusy, TakeUp
from turnlog.domain.errors import NotFound, Unavailable
from turnlog.projections.messages.results import WaitingInput
from turnlog.services.operations import (
    approvals,
    details,
    drafts,
    edits,
    erasure,
    holds,
    inbox,
    reads,
    reports,
    streams,
    tool_calls,
    turns,
    work,
)
from turnlog.services.operations.base import Backend
from turnlog.services.operations.inbox import SendResult, WithdrawResult
from turnlog.storage.polling import Pauses

STREAM_PAUSE = 0.2  # the longest that a reader of chunks sleeps
logger = logging.getLogger("turnlog")


class Conversation(ConversationBase):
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
        agent: str | None = None,
        context: Any = None,
    ) -> Iterator[Turn]:
        """Hold the conversation's lease: repair what is stale, heartbeat, and repair this turn's calls on any exit.

        `messages`, in `format`, are appended in the commit that begins the turn. If it dies, a worker of `agent`
        resumes it, and gets its `context`.
        """
        with self._turn(
            lease_seconds=lease_seconds,
            on_busy=on_busy,
            wait_seconds=wait_seconds,
            claims=claims,
            resume=resume,
            resumable_for=resumable_for,
            messages=messages or [],
            format=format,
            agent=agent,
            context=context,
        ) as turn:
            yield turn

    def send(
        self,
        messages: Iterable[Any],
        format: FormatName,
        *,
        agent: str,
        mode: Literal["queue", "steer"] = "queue",
        context: Any = None,
        owner: str | None = None,
        client_id: str | None = None,
        rewind_before: str | None = None,
        idempotency_key: str | None = None,
    ) -> SendResult:
        """Store input, and ask an agent's worker for an answer. It never waits for a turn.

        Queued input gets a turn of its own, in order. Steering input reaches the live turn's next request.
        With `owner`, a new conversation gets that owner, and anyone else's raises `UnknownConversation`.
        With `rewind_before`, a message's id, the input edits that message, or regenerates it if it is empty.
        """
        sent = inbox.send(
            self._backend,
            self._at(None, idempotency_key),
            format=format,
            messages=as_list(messages),
            agent=agent,
            mode=mode,
            context=context,
            owner=owner,
            client_id=client_id,
            rewind_before=rewind_before,
        )
        wake_workers()
        return sent

    def inbox(self) -> list[WaitingInput]:
        """List what was sent and has not been taken up, in order."""
        return inbox.list_inbox(self._backend, self._at()).inputs

    def withdraw(self, id: str) -> WithdrawResult:
        """Take an input back. Raises `NotInInbox` if a turn has taken it up."""
        return inbox.withdraw(self._backend, self._at(id))

    def waiting_calls(self) -> list[r.Call]:
        """List the calls that wait for a person or a client: this conversation's, and its sub-agents'."""
        return approvals.list_waiting_calls(self._backend, self._at()).calls

    def approve(self, call: str, *, idempotency_key: str | None = None) -> r.Call:
        """Let a waiting call run, also a sub-agent's. A worker runs it. A second decision raises a `Conflict`."""
        approved = approvals.approve(self._backend, self._at(call, idempotency_key))
        wake_workers()
        return approved

    def deny(self, call: str, note: str | None = None, *, idempotency_key: str | None = None) -> r.Call:
        """Refuse a waiting call, also a sub-agent's. A worker goes on without it, and the model reads the `note`."""
        denied = approvals.deny(self._backend, self._at(call, idempotency_key), note=note)
        wake_workers()
        return denied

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
        expires_at: datetime | Literal[""] | None = None,
    ) -> r.ConversationInfo:
        """Set what is given. An empty text clears a field. `metadata` is merged, and None removes a key of it.

        At `expires_at`, which only an admin may set, the reaper erases the conversation.
        """
        return details.update_conversation(
            self._backend, self._at(), owner=owner, title=title, metadata=metadata, parent=parent, expires_at=expires_at
        )

    def cancel(self) -> turns.CancelResult:
        """Stop the live turn, and those of the child conversations. Any process may do this.

        No worker goes on here until the next `send`.
        """
        return turns.cancel(self._backend, self._at())

    def stream(self, after: str | None = None) -> Iterator[streams.Chunk]:
        """Yield the chunks of the live, coming or last turn, or those after a chunk's id, until that turn ends."""
        pauses = Pauses(longest=STREAM_PAUSE)
        while True:
            page = self._read_chunks(after)
            yield from page.chunks
            if page.ended:
                return
            after = page.after
            if page.chunks:
                pauses.reset()
            time.sleep(pauses.next())

    def draft(self, after: str | None = None) -> drafts.ResponseDraft:
        """Get what has been streamed of the response under way, and is in no message yet. It never waits.

        With the `after` of an earlier draft, it gives only what is new.
        """
        return drafts.read_draft(self._backend, self._at(), after=after)

    def fork(self, target: str, *, at_version: int | None = None) -> Conversation:
        """Copy the conversation, up to a version, into a new one with the id `target`."""
        edits.fork(self._backend, self._at(), target=target, at_version=at_version)
        return Conversation(self._backend, target)

    def erase(self) -> r.Receipt:
        """Delete all that is stored of the conversation, and of its children that have no owner. Its forks stay."""
        return erasure.erase(self._backend, self._at())

    def hold(self, reason: str) -> r.ConversationInfo:
        """Keep the conversation and its children: an erasure or a redaction that would reach them raises `OnHold`."""
        return holds.hold(self._backend, self._at(), reason=reason)

    def lift_hold(self) -> r.ConversationInfo:
        """End the hold, and overwrite what `withhold(erase=True)` has left for now. It is safe to repeat."""
        return holds.lift_hold(self._backend, self._at())

    def settle(
        self, call: str, *, ran: bool, output: Any = None, note: str | None = None, correct: bool = False
    ) -> r.Call:
        """Record whether an aborted call's tool had run. The model reads that and `output`, but not `note`.

        With `correct`, this answer takes the place of an earlier one, and the model is told so.
        """
        at = self._at(call)
        return tool_calls.settle_call(self._backend, at, ran=ran, output=output, note=note, correct=correct)

    @contextmanager
    def job(self, call: str, *, lease_seconds: float = 30, resumable_for: float = 300) -> Iterator[Job]:
        """Claim a call for a queue's worker, and heartbeat for it. Raises a `Conflict` if it must not be run.

        An exception ends the lease, so that the queue's retry can claim the call within `resumable_for` seconds.
        A block that ends with no output will not be retried, so its call is repaired at once.
        """
        job = Job(self._backend, self._at(call), lease_seconds, resumable_for)
        failed = True
        try:
            yield job
            failed = False
        finally:
            job._leave(resumable=failed)

    def _read_chunks(self, after: str | None) -> streams.ChunkPage:
        return streams.read_chunks(self._backend, self._at(), after=after)

    @contextmanager
    def _turn(self, *, on_busy: OnBusy = "reject", wait_seconds: float = 30, **fields: Any) -> Iterator[Turn]:
        turn = turns.block_for_turn(partial(self._try_to_begin, on_busy, wait_seconds, **fields), on_busy, wait_seconds)
        with turn_span(self.id, turn.id):
            try:
                yield turn
            finally:
                turn._close()

    def _try_to_begin(self, on_busy: OnBusy, wait_seconds: float, **fields: Any) -> Turn:
        """Waiting is done by the client, so that no server has to hold a request."""
        fields |= {"on_busy": "reject" if on_busy == "wait" else on_busy, "wait_seconds": wait_seconds}
        return Turn(self._backend, self.id, turns.begin_turn(self._backend, self._at(), **fields))

    def _take_up(self, command: TakeUp) -> Turn | None:
        began = self._backend.run(work.take_up, self._at(), command).turn
        return None if began is None else Turn(self._backend, self.id, began)


class Turn(ConversationBase):
    """A conversation under a lease. `Conversation.turn` makes one."""

    _chunks: ChunkBuffer
    _lease: HeldLease

    def __init__(self, backend: Backend, conversation_id: str, began: r.TurnResult) -> None:
        super().__init__(backend, conversation_id, began.turn_id)
        self.id = began.turn_id
        self.conversation_id = conversation_id
        self.aborted = began.aborted  # by the repair that ran as the turn began
        self.open_calls = began.open_calls  # as the turn began: adopted, waiting, or someone else's
        self.resumes = began.resumes  # the turn that it goes on from, if any
        self.context = began.context
        self.leaving = False  # its worker is stopping, and would have it start nothing new
        self._began = began
        self._ended: r.TurnResult | None = None
        self._last_word: Callable[[], r.TurnResult] | None = None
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
        self._ended = ended = self._finish(turns.end_turn)
        return ended

    def leave(self, error: str | None = None, *, pause_seconds: float = 0.5) -> r.TurnResult:
        """Give the lease up at once, and leave the calls open for the turn that resumes this one.

        With an `error` this turn counts as failed, and is tried again after a pause that doubles each time.
        """
        self._last_word = partial(self._finish, turns.leave_turn, error=error, pause_seconds=pause_seconds)
        return self._last_word()  # `_close` repeats it if it fails, and so does not end the turn

    def give_up(self, error: str) -> r.TurnResult:
        """End an agent's turn, and put on record that it has no answer and is not to be tried again."""
        return self._finish(work.give_up, error=error)

    def claimed(self, call: str) -> r.StartedCall:
        """Get a running call that this turn has claimed or adopted, with its key. Else it raises a `Conflict`."""
        return reports.read_claim(self._backend, self._at(call), turn_id=self.id)

    def _finish(self, operation: Callable[..., r.TurnResult], **fields: Any) -> r.TurnResult:
        self._lease.release()
        self._flush()
        result = operation(self._backend, self._at(self.id), **fields)
        self._lease.has_ended = True
        return result

    def _close(self) -> None:
        try:
            if self._lease.has_ended:
                return
            if self._last_word is not None:
                self._last_word()
            elif self.leaving:  # its handler may have returned only because of that
                self._finish(turns.leave_turn, unless_finished=True)
            else:
                self.end()
        except (Unavailable, NotFound) as error:
            # All that the turn stored is safe, and its lease will run out. So this must not mask its own result.
            logger.warning("Turn %s could not be ended: %s", self.id, error.detail)
