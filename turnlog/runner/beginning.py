"""The ways in which a runner gets its turn: at once, in its place in line, or by resuming one."""

from __future__ import annotations

from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn, wait_for_turn
from turnlog.client.conversation_base import as_list
from turnlog.domain.commands import BeginTurn, OnBusy, check_context
from turnlog.domain.errors import (
    AlreadyAborted,
    AlreadyAnswered,
    AlreadyStarted,
    Conflict,
    TurnEnded,
    TurnInProgress,
)
from turnlog.domain.results import Call
from turnlog.runner.children import ChildConversation
from turnlog.runner.config import RunnerConfig
from turnlog.runner.reconcilers import Doubts
from turnlog.runner.run_state import store_of
from turnlog.services.operations import approvals, inbox
from turnlog.services.operations.base import Address

_NOT_WAITING: dict[str, type[Conflict]] = {"answered": AlreadyAnswered, "aborted": AlreadyAborted}


@dataclass(frozen=True)
class Beginner:
    """Begins one run's turn. `options` has the runner's lease, name and way with a busy conversation."""

    config: RunnerConfig
    options: BeginTurn
    chat: AsyncConversation
    context: Any

    async def begin(self, stack: AsyncExitStack, messages: Any, wait_seconds: float) -> AsyncTurn | None:
        """Gives None if the conversation was stopped while the messages waited."""
        on_busy, doubts = self.options.on_busy, Doubts(self.chat, self.config.reconcilers)

        async def attempt(**fields: Any) -> AsyncTurn:
            await doubts.ask(on_busy)
            return await self._try(stack, "reject" if on_busy == "wait" else on_busy, **fields)

        first = {"messages": messages or [], "format": self.config.providers[0].format, "context": self._stored_context}
        # A sub-agent's task stays out of the inbox: its tool gives it again, if it comes to that.
        if on_busy != "wait" or not messages or isinstance(self.chat, ChildConversation):
            return await wait_for_turn(partial(attempt, **first), on_busy, self._outlasting_a_lease)
        try:
            return await attempt(**first, in_order=True)
        except TurnInProgress:
            sent = await self._attend(first | {"messages": as_list(messages)})
        try:
            return await wait_for_turn(partial(attempt, takes=sent.id), "wait", wait_seconds)
        except TurnEnded:
            return None
        except TurnInProgress:
            raise TurnInProgress(
                f"The conversation stayed busy for {wait_seconds:g} s. The message waits in its inbox as {sent.id}, "
                "so do not send it again."
            ) from None

    async def resume(self, stack: AsyncExitStack, turn_id: str) -> AsyncTurn:
        return await wait_for_turn(partial(self._resume, stack, turn_id), "wait", self._outlasting_a_lease)

    async def resume_for_call(self, stack: AsyncExitStack, call: str) -> AsyncTurn:
        """Resume a waiting call's turn. If two callers try, the second is refused once the first claims the call."""

        async def attempt() -> AsyncTurn:
            if (waiting := await waiting_call(self.chat, call)).conversation_id != self.chat.id:
                own = await store_of(self.chat).calls(state="open", conversation_id=self.chat.id, limit=1000)
                waiting = next((parent for parent in own.calls if parent.children), waiting)
            return await self._resume(stack, waiting.turn_id)

        return await wait_for_turn(attempt, "wait", self._outlasting_a_lease)

    async def _resume(self, stack: AsyncExitStack, turn_id: str | None) -> AsyncTurn:
        """It asks no reconciler first: the turn adopts the calls, and asks about those."""
        return await self._try(stack, "reject", resume=turn_id, context=self._stored_context)

    async def _try(self, stack: AsyncExitStack, on_busy: OnBusy, **fields: Any) -> AsyncTurn:
        chat, fields["lease_seconds"] = self.chat, self.options.lease_seconds
        if isinstance(chat, ChildConversation):
            fields |= {
                "lease_seconds": min(self.options.lease_seconds, chat.lease_seconds),
                "called_by": chat.called_by,
            }
        turn = chat._turn(
            on_busy=on_busy, claims=True, resumable_for=self.options.resumable_for, agent=self._agent, **fields
        )
        return await stack.enter_async_context(turn)

    async def _attend(self, fields: dict[str, Any]) -> inbox.SendResult:
        send = partial(inbox.send, self.chat._sync._backend, Address(self.chat.id), agent=self._agent, attended=True)
        return await self.chat._threads.run(partial(send, **fields))

    @property
    def _agent(self) -> str | None:
        """A sub-agent's turn is its parent's to resume."""
        return None if isinstance(self.chat, ChildConversation) else self.options.agent

    @property
    def _stored_context(self) -> Any:
        """A worker could not do without it, so the store refuses an agent's that is no JSON. Others keep theirs."""
        try:
            return self.context if self._agent or self.context is None else check_context(self.context)
        except ValueError:
            return None

    @property
    def _outlasting_a_lease(self) -> float:
        return min(self.options.lease_seconds + 30, 600)


async def waiting_call(chat: AsyncConversation, key: str) -> Call:
    """Find the call that a decision would be for, in a conversation or in its sub-agents."""
    call = await chat._threads.run(partial(approvals.read_decision, chat._sync._backend, Address(chat.id, key)))
    if call.state != "waiting":
        error = _NOT_WAITING.get(call.state, AlreadyStarted if call.state == "running" else Conflict)
        raise error(f"Call {call.key} is {call.state}, and does not wait for a decision.")
    return call
