"""The runner: the ways to start a turn's loop."""

from __future__ import annotations

import asyncio
import math
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.client.async_store import AsyncStore
from turnlog.client.reconciling import reconcile_first, register
from turnlog.client.worker import Worker
from turnlog.domain.commands import BeginTurn, OnBusy, checked
from turnlog.domain.errors import (
    ConfigurationError,
    InvalidRequest,
    TurnlogError,
    UnknownConversation,
    quoted,
)
from turnlog.domain.results import Call
from turnlog.runner import jobs
from turnlog.runner.beginning import Beginner, waiting_call
from turnlog.runner.budgets import Budget
from turnlog.runner.call_outcomes import read_closed_calls
from turnlog.runner.callbacks import one_line
from turnlog.runner.children import ChildConversation
from turnlog.runner.config import Hooks, Recovery, RunnerConfig
from turnlog.runner.lifecycle import report_result, run_turn
from turnlog.runner.messages import text_messages
from turnlog.runner.providers.base import Provider
from turnlog.runner.providers.fallback import Fallback, providers_of
from turnlog.runner.recovery_rules import TRANSIENT, RecoveryDecision, decide
from turnlog.runner.results import RunError, RunResult
from turnlog.runner.resume import last_turn, read_progress
from turnlog.runner.retries import Retry
from turnlog.runner.run_state import Run
from turnlog.runner.sinks import Sink
from turnlog.runner.sse import ModelSSESink, OnDisconnect, SSESink
from turnlog.runner.sub_agents import answer_of
from turnlog.runner.tools import Tool, ToolContext
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction

Message = str | Sequence[Any]
Decide = Callable[[Run, Call], Awaitable[None]]
_AFTER_AN_OUTAGE = 5  # seconds. The turn has just spent its own retries


class Runner:
    """Runs turns against a provider, or a `Fallback` of several. Any number of tasks may share it.

    A failure of the model or a tool is in the result. An error of the store or a hook is raised, after `done`.
    """

    def __init__(
        self,
        provider: Provider | Fallback,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        *,
        name: str | None = None,
        instructions: str | None = None,
        budget: Budget | None = None,
        hooks: Hooks | None = None,
        recovery: Recovery | None = None,
        streaming: bool = True,
        parallel_tools: int = 8,
        client_wait_seconds: float = 60,
        on_busy: OnBusy = "reject",
        wait_seconds: float = 3600,
        lease_seconds: float = 30,
        resumable_for: float = 120,
        publish: bool | None = None,
        sleep: Callable[[float], Awaitable[object]] = asyncio.sleep,
    ) -> None:
        listed = [tool if isinstance(tool, Tool) else Tool(tool) for tool in tools]
        if len(by_name := {tool.name: tool for tool in listed}) < len(listed):
            twice = next(tool.name for tool in listed if by_name[tool.name] is not tool or listed.count(tool) > 1)
            raise ConfigurationError(f"Two tools have the name {twice}. Give one another `name`.")
        for given, kind in ((budget, Budget), (hooks, Hooks), (recovery, Recovery)):
            if given is not None and not isinstance(given, kind):
                raise ConfigurationError(f"{kind.__name__.lower()} must be a {kind.__name__}(...), or None.")
        if parallel_tools < 1:
            raise ConfigurationError("parallel_tools must be 1 or more.")
        if not (isinstance(wait_seconds, int | float) and 0 <= wait_seconds < math.inf):
            raise ConfigurationError("wait_seconds must be a number, 0 or more.")
        self.name, self._wait_seconds = name, wait_seconds
        self._turn = checked(
            BeginTurn,
            {"agent": name, "lease_seconds": lease_seconds, "on_busy": on_busy, "resumable_for": resumable_for},
        )
        self._config = RunnerConfig(
            providers=providers_of(provider),
            tools=by_name,
            instructions=instructions,
            budget=budget or Budget(),
            hooks=hooks or Hooks(),
            recovery=recovery or Recovery(),
            streaming=streaming,
            parallel_tools=parallel_tools,
            client_wait_seconds=client_wait_seconds,
            # An interrupted turn can store nothing more, so only what it has published can be kept of its text.
            publish=True if publish is None and on_busy == "interrupt" else publish,
            reconcilers={tool.name: tool.reconcile for tool in listed if tool.reconcile is not None},
            sleep=sleep,
        )

    @property
    def reconcilers(self) -> dict[str, ReconcilerFunction]:
        """Those of its tools, by name. Pass them to `aconnect`, so that a reaper knows them before the first turn."""
        return dict(self._config.reconcilers)

    async def run(
        self, chat: AsyncConversation, message: Message = (), *, sink: Sink | None = None, context: Any = None
    ) -> RunResult:
        """Answer a user's text, or a list of messages in the first provider's format, or else the history as it is."""
        format = self._config.providers[0].format
        messages = text_messages(format, "user", message) if isinstance(message, str) else message
        if isinstance(chat, ChildConversation) and (task := chat.earlier_task(messages)) is not None:
            if task.is_resumable:
                return await self.resume(chat, task.turn_id, sink=sink, context=context)
            result = RunResult(chat.id, task.turn_id, task.finish_reason, task.text)
            await report_result(None, result, sink or Sink())
            return result
        begin = partial(self._beginner(chat, context).begin, messages=messages, wait_seconds=self._wait_seconds)
        return await run_turn(self._config, chat, begin, _open_calls, sink, context, has_input=bool(messages))

    def stream(
        self,
        chat: AsyncConversation,
        message: Message = (),
        *,
        context: Any = None,
        on_disconnect: OnDisconnect = "cancel",
    ) -> AsyncGenerator[bytes, None]:
        """Run a turn as server-sent events, for an `EventSourceResponse`."""
        sink = SSESink(on_disconnect=on_disconnect)
        return sink.stream(lambda sink: self.run(chat, message, sink=sink, context=context))

    async def resume(
        self, chat: AsyncConversation, turn_id: str | None = None, *, sink: Sink | None = None, context: Any = None
    ) -> RunResult:
        """Carry on a turn that died or was suspended, by default the newest. It waits for a lease to run out."""

        async def begin(stack: AsyncExitStack) -> AsyncTurn:
            return await self._beginner(chat, context).resume(stack, turn_id or await last_turn(chat))

        return await run_turn(self._config, chat, begin, _take_over, sink, context)

    async def approve(
        self, chat: AsyncConversation, call: str, *, sink: Sink | None = None, context: Any = None
    ) -> RunResult:
        """Run a call that waits for approval, also a sub-agent's, and resume its turn. A second raises a `Conflict`."""

        async def approve(run: Run, waiting: Call) -> None:
            tool = self._config.tools.get(waiting.name)
            if waiting.conversation_id == chat.id and (tool is None or tool.on_client):
                raise InvalidRequest(f"This runner does not run {quoted(waiting.name)}. Its client claims the call.")
            if not waiting.approved:
                await chat.approve(waiting.key)

        return await self._decide(chat, call, approve, sink, context)

    async def deny(
        self,
        chat: AsyncConversation,
        call: str,
        note: str | None = None,
        *,
        sink: Sink | None = None,
        context: Any = None,
    ) -> RunResult:
        """Refuse a call that waits, also a sub-agent's, and resume its turn. The model reads the `note`."""

        async def deny(run: Run, waiting: Call) -> None:
            await chat.deny(waiting.key, note)
            if waiting.conversation_id == chat.id:
                run.opened(waiting)
                await read_closed_calls(run)

        return await self._decide(chat, call, deny, sink, context)

    def worker(
        self,
        store: AsyncStore,
        *,
        concurrency: int = 16,
        resumable_for: float = 3600,
        max_tries: int = 5,
        drain_seconds: float = 20,
        all_tenants: bool = False,
    ) -> Worker:
        """While its `async with` block runs, answer what is sent to this runner's `name`, and resume its dead turns."""
        if self.name is None:
            raise ConfigurationError(
                'A worker needs to know which agent it is. Give the runner a name, as name="support".'
            )
        if not isinstance(store, AsyncStore):
            raise ConfigurationError("A worker needs an async store: use `turnlog.aconnect`.")
        if store._store is not None:  # so that giving a turn up can ask them too
            register(store, self._config.reconcilers, all_tenants=all_tenants)
        return store.worker(
            partial(self._answer, store),
            agent=self.name,
            concurrency=concurrency,
            lease_seconds=self._turn.lease_seconds,
            claims=True,
            resumable_for=resumable_for,
            max_tries=max_tries,
            resume_answered=True,  # the log tells the runner whether it had finished
            drain_seconds=drain_seconds,
            all_tenants=all_tenants,
        )

    def as_tool(self, name: str, description: str, *, needs_approval: bool = False, serial: bool = False) -> Tool:
        """Make this runner a sub-agent. Each call is a child conversation, which is resumed and never repeated."""

        async def give(task: str, context: ToolContext) -> str:
            child = await context.child()
            return await answer_of(child, await self.run(child, task, context=context.context))

        options: dict[str, Any] = {"needs_approval": needs_approval, "serial": serial, "timeout_seconds": None}
        return Tool(give, name=name, description=description, retry=Retry("idempotent"), **options)

    async def requeue(self, store: AsyncStore, *, older_than_seconds: float = 60) -> int:
        """Enqueue again the calls that no worker has claimed, in all conversations. Returns how many."""
        count = 0
        async for call in jobs.unclaimed(self._config, store, seconds=older_than_seconds):
            await jobs.enqueue(self._config, call)
            count += 1
        return count

    async def preview(self, chat: AsyncConversation, scenario: str, turn_id: str | None = None) -> RecoveryDecision:
        """Say what a turn, by default the newest, would decide on a scenario. It spends and stores nothing."""
        progress = await read_progress(chat, turn_id or await last_turn(chat), self._config.providers[0])
        return decide(self._config.recovery.all_recipes, progress.recoveries, scenario, "This is a preview.")

    async def _answer(self, store: AsyncStore, turn: AsyncTurn) -> None:
        """Nobody reads a worker's result, so a turn that ends without an answer must say so in the log."""
        chat = store.conversation(turn.conversation_id)

        async def begin(stack: AsyncExitStack) -> AsyncTurn:
            await reconcile_first(chat, self._config.reconcilers)
            return turn

        start = _take_over if turn.resumes else _open_calls
        result = await run_turn(self._config, chat, begin, start, None, None, is_workers=True)
        if (error := result.error) is not None and error.code != "nothing_to_answer":
            cause = one_line(f"{error.code}: {error.detail}")
            await (
                turn.leave(cause, pause_seconds=_AFTER_AN_OUTAGE) if error.code in TRANSIENT else turn.give_up(cause)
            )
        elif result.finish_reason == "budget_exceeded":
            await turn.give_up(f"budget_exceeded: {result.budget}")

    async def _decide(
        self, chat: AsyncConversation, call: str, record: Decide, sink: Sink | None, context: Any
    ) -> RunResult:
        async def start(run: Run) -> Sequence[Call]:
            try:
                await record(run, await waiting_call(chat, call))
            except TurnlogError:
                if self.name is not None:  # the turn has taken over what another decision had made due
                    run.turn._ask_to_leave()
                raise
            calls = [await chat.call(c.key) if c.state == "waiting" else c for c in await _take_over(run)]
            return [other for other in calls if other.closed_at is None]

        begin = partial(self._beginner(chat, context).resume_for_call, call=call)
        return await run_turn(self._config, chat, begin, start, sink, context)

    def _beginner(self, chat: AsyncConversation, context: Any) -> Beginner:
        return Beginner(self._config, self._turn, chat, context)


def stream_models(
    store: AsyncStore, conversation_id: str, message: Message, runners: Mapping[str, Runner], *, context: Any = None
) -> AsyncGenerator[bytes, None]:
    """Put one message to several models on one stream. Each works on a fork, whose id its chunks carry."""

    async def answer(shared: SSESink, model_display: str, runner: Runner) -> None:
        fork_id = f"{conversation_id[:150]}/{secrets.token_hex(8)}"
        sink = ModelSSESink(shared, model_display)
        try:
            with suppress(UnknownConversation):  # a new conversation has nothing to copy
                await store.conversation(conversation_id).fork(fork_id)
        except TurnlogError as error:
            await report_result(None, RunResult(fork_id, error=RunError(error.code, error.detail)), sink)
            raise
        await runner.run(store.conversation(fork_id), message, sink=sink, context=context)

    async def answer_all(shared: SSESink) -> None:
        answers = [answer(shared, name, runner) for name, runner in runners.items()]
        for outcome in await asyncio.gather(*answers, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    return SSESink().stream(answer_all)


async def _open_calls(run: Run) -> Sequence[Call]:
    return run.turn.open_calls


async def _take_over(run: Run) -> Sequence[Call]:
    run.progress = await read_progress(run.chat, run.turn.id, run.provider)
    return run.turn.open_calls
