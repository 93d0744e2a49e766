"""The runner: the ways to start a turn's loop, and the one way in which it ends."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from turnlog.client.async_store import AsyncConversation, AsyncStore, AsyncTurn, wait_for_turn
from turnlog.client.tracing import turn_span
from turnlog.domain.commands import BeginTurn, OnBusy, checked
from turnlog.domain.errors import (
    AlreadyAborted,
    AlreadyAnswered,
    AlreadyStarted,
    ConfigurationError,
    Conflict,
    InvalidRequest,
    TurnlogError,
    UnknownConversation,
    quoted,
)
from turnlog.domain.results import Call
from turnlog.runner import jobs
from turnlog.runner.budgets import Budget
from turnlog.runner.call_outcomes import read_closed_calls
from turnlog.runner.client_events import error_fields
from turnlog.runner.config import Hooks, Recovery, RunnerConfig
from turnlog.runner.loop import run_rounds
from turnlog.runner.messages import text_messages
from turnlog.runner.model_requests import keep_partial
from turnlog.runner.providers.base import Provider
from turnlog.runner.providers.fallback import Fallback, providers_of
from turnlog.runner.reconcilers import Doubts
from turnlog.runner.recovery_rules import RecoveryDecision, decide
from turnlog.runner.results import RunError, RunResult
from turnlog.runner.resume import last_turn, read_progress
from turnlog.runner.run_state import Run, StopLoop, notify
from turnlog.runner.sinks import Sink
from turnlog.runner.sse import ModelSSESink, OnDisconnect, SSESink
from turnlog.runner.stopping import cancelled_once, uninterrupted, until_stopped, was_cancelled
from turnlog.runner.tools import Tool
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction

Message = str | Sequence[Any]
_NOT_WAITING: dict[str, type[Conflict]] = {"answered": AlreadyAnswered, "aborted": AlreadyAborted}


class Runner:
    """Runs turns against a provider, or a `Fallback` of several. Any number of tasks may share it.

    A failure of the model or a tool is in the result. An error of the store or a hook is raised, after `done`.
    """

    def __init__(
        self,
        provider: Provider | Fallback,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        *,
        instructions: str | None = None,
        budget: Budget | None = None,
        hooks: Hooks | None = None,
        recovery: Recovery | None = None,
        streaming: bool = True,
        parallel_tools: int = 8,
        client_wait_seconds: float = 60,
        on_busy: OnBusy = "reject",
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
        self._turn = checked(
            BeginTurn, {"lease_seconds": lease_seconds, "on_busy": on_busy, "resumable_for": resumable_for}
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
            publish=on_busy == "interrupt" if publish is None else publish,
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

        async def start(run: Run) -> Sequence[Call]:
            return run.turn.open_calls

        def begin(stack: AsyncExitStack) -> Awaitable[AsyncTurn]:
            return self._begin(stack, chat, self._turn.on_busy, None, messages or None)

        return await self._run_turn(chat, begin, start, sink, context, has_input=bool(messages))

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
            return await self._begin(stack, chat, "wait", turn_id or await last_turn(chat))

        return await self._run_turn(chat, begin, _take_over, sink, context)

    async def approve(
        self, chat: AsyncConversation, call: str, *, sink: Sink | None = None, context: Any = None
    ) -> RunResult:
        """Run a call that waits for approval, and resume its turn. A second approval raises a `Conflict`."""

        async def start(run: Run) -> Sequence[Call]:
            waiting = await _waiting_call(chat, call)
            if (tool := self._config.tools.get(waiting.name)) is None or tool.on_client:
                raise InvalidRequest(f"This runner does not run {quoted(waiting.name)}. Its client claims the call.")
            run.approved = waiting.key
            return await _take_over(run)

        return await self._run_turn(chat, lambda stack: self._resume_for_call(stack, chat, call), start, sink, context)

    async def deny(
        self,
        chat: AsyncConversation,
        call: str,
        note: str | None = None,
        *,
        sink: Sink | None = None,
        context: Any = None,
    ) -> RunResult:
        """Refuse a call that waits, and resume its turn. The model reads the `note`."""

        async def start(run: Run) -> Sequence[Call]:
            waiting = await _waiting_call(chat, call)
            run.opened(waiting)
            await run.turn.abort(waiting.key, "denied", note=note)
            await read_closed_calls(run)
            return [other for other in await _take_over(run) if other.key != waiting.key]

        return await self._run_turn(chat, lambda stack: self._resume_for_call(stack, chat, call), start, sink, context)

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

    async def _begin(
        self, stack: AsyncExitStack, chat: AsyncConversation, on_busy: OnBusy, resume: str | None, messages: Any = None
    ) -> AsyncTurn:
        doubts = Doubts(chat, {} if resume else self._config.reconcilers)  # a resumed turn adopts the calls, and asks

        async def begin() -> AsyncTurn:
            await doubts.ask(on_busy)
            turn = chat.turn(
                lease_seconds=self._turn.lease_seconds,
                on_busy="reject" if on_busy == "wait" else on_busy,
                claims=True,
                resume=resume,
                resumable_for=self._turn.resumable_for,
                messages=messages,
                format=self._config.providers[0].format,
            )
            return await stack.enter_async_context(turn)

        return await wait_for_turn(begin, on_busy, self._wait_seconds)

    async def _resume_for_call(self, stack: AsyncExitStack, chat: AsyncConversation, call: str) -> AsyncTurn:
        """Resume a waiting call's turn. If two callers try, the second is refused once the first claims the call."""

        async def begin() -> AsyncTurn:
            return await self._begin(stack, chat, "reject", (await _waiting_call(chat, call)).turn_id)

        return await wait_for_turn(begin, "wait", self._wait_seconds)

    @property
    def _wait_seconds(self) -> float:
        return min(self._turn.lease_seconds + 30, 600)  # long enough for a dead turn's lease to run out

    async def _run_turn(
        self,
        chat: AsyncConversation,
        begin: Callable[[AsyncExitStack], Awaitable[AsyncTurn]],
        start: Callable[[Run], Awaitable[Sequence[Call]]],
        sink: Sink | None,
        context: Any,
        *,
        has_input: bool = False,
    ) -> RunResult:
        if not isinstance(chat, AsyncConversation):
            raise ConfigurationError("The runner needs a conversation of an async store: use `turnlog.aconnect`.")
        result, sink = RunResult(chat.id), sink or Sink()

        async def run_to_end() -> RunResult:
            run = None
            try:
                async with AsyncExitStack() as stack:
                    turn = await begin(stack)
                    result.turn_id = turn.id
                    run = Run(config=self._config, chat=chat, turn=turn, sink=sink, result=result, context=context)
                    stack.push_async_callback(keep_partial, run)
                    await _run_loop(run, start, has_input)
            except (Exception, asyncio.CancelledError) as error:
                _note_failure(result, error)
                raise
            finally:
                await uninterrupted(_report_result(run, result, sink))
            return result

        return await cancelled_once(run_to_end())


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
            await _report_result(None, RunResult(fork_id, error=RunError(error.code, error.detail)), sink)
            raise
        await runner.run(store.conversation(fork_id), message, sink=sink, context=context)

    async def answer_all(shared: SSESink) -> None:
        answers = [answer(shared, name, runner) for name, runner in runners.items()]
        for outcome in await asyncio.gather(*answers, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    return SSESink().stream(answer_all)


async def _run_loop(run: Run, start: Callable[[Run], Awaitable[Sequence[Call]]], has_input: bool) -> None:
    result = run.result
    with turn_span(run.chat.id, run.turn.id) as span:
        await run.publish("began", turn_id=run.turn.id)
        await notify(run.sink, "began", run.chat.id, run.turn.id)
        try:
            async with until_stopped(run):
                result.finish_reason = await run_rounds(run, await start(run), has_input=has_input)
        except StopLoop as stop:
            result.finish_reason, result.error = stop.reason, stop.error
        except (Exception, asyncio.CancelledError) as error:
            _note_failure(result, error)
            raise
        finally:
            if result.error is not None:
                await run.publish("error", **error_fields(result.error))
            await run.publish("finish", reason=result.finish_reason)
        span.finished(result.finish_reason, run.own_usage)
        if result.error is not None:
            span.failed(result.error.code)


def _note_failure(result: RunResult, error: BaseException) -> None:
    if isinstance(error, asyncio.CancelledError):
        result.finish_reason = "cancelled"
    else:
        cause = error if isinstance(error, TurnlogError) else TurnlogError(type(error).__name__)
        result.finish_reason, result.error = "error", RunError(cause.code, cause.detail)


async def _take_over(run: Run) -> Sequence[Call]:
    run.progress = await read_progress(run.chat, run.turn.id, run.provider)
    return run.turn.open_calls


async def _waiting_call(chat: AsyncConversation, key: str) -> Call:
    call = await chat.call(key)
    if call.state != "waiting":
        error = _NOT_WAITING.get(call.state, AlreadyStarted if call.state == "running" else Conflict)
        raise error(f"Call {call.key} is {call.state}, and does not wait for a decision.")
    return call


async def _report_result(run: Run | None, result: RunResult, sink: Sink) -> None:
    if run is not None:
        with suppress(TurnlogError):
            await read_closed_calls(run)  # ending the turn may have aborted some
            if result.finish_reason == "suspended" and not run.unclosed() and await was_cancelled(run):
                result.finish_reason, result.stopped = "cancelled", True  # just before a heartbeat could tell it
        progress = run.progress
        result.tools, result.rounds, result.tool_calls = list(run.calls.values()), progress.rounds, progress.tool_calls
        result.usage, result.unknown_requests = progress.usage, progress.unknown_requests
    if result.error is not None:
        await notify(sink, "error", result.error)
    await notify(sink, "finish", result.finish_reason)
    await notify(sink, "done", result)
