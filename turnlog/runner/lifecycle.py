"""One turn of a runner from its beginning to its result, and the one way in which it ends."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.client.threads import uninterrupted
from turnlog.client.tracing import turn_span
from turnlog.domain.errors import ConfigurationError, TurnlogError
from turnlog.domain.results import Call
from turnlog.runner.call_outcomes import read_closed_calls
from turnlog.runner.children import ChildConversation
from turnlog.runner.client_events import error_fields
from turnlog.runner.config import RunnerConfig
from turnlog.runner.loop import run_rounds
from turnlog.runner.model_requests import keep_partial
from turnlog.runner.results import RunError, RunResult
from turnlog.runner.run_state import HandedOver, Run, StopLoop, notify
from turnlog.runner.sinks import Sink
from turnlog.runner.stopping import cancelled_once, until_stopped, was_cancelled

Begin = Callable[[AsyncExitStack], Awaitable[AsyncTurn | None]]  # it gives None if the conversation was stopped first
Start = Callable[[Run], Awaitable[Sequence[Call]]]


async def run_turn(
    config: RunnerConfig,
    chat: AsyncConversation,
    begin: Begin,
    start: Start,
    sink: Sink | None,
    context: Any,
    *,
    has_input: bool = False,
    is_workers: bool = False,
) -> RunResult:
    if not isinstance(chat, AsyncConversation):
        raise ConfigurationError("The runner needs a conversation of an async store: use `turnlog.aconnect`.")
    result, sink = RunResult(chat.id), sink or Sink()
    child = chat if isinstance(chat, ChildConversation) else None

    def new_run(turn: AsyncTurn) -> Run:
        return Run(
            config=config,
            chat=chat,
            turn=turn,
            sink=sink,
            result=result,
            context=turn.context if context is None else context,
            publishes=is_workers if config.publish is None else config.publish,  # nobody else sees a worker's turn
            worker_turn=turn if is_workers else child.worker_turn if child else None,
        )

    async def run_to_end() -> RunResult:
        run, failure = None, None
        try:
            async with AsyncExitStack() as stack:
                if (turn := await begin(stack)) is None:
                    result.finish_reason, result.stopped = "cancelled", True
                    return result
                result.turn_id, run = turn.id, new_run(turn)
                await _run_and_wind_up(run, start, has_input)
        except (Exception, asyncio.CancelledError) as error:
            _note_failure(result, failure := error)
            raise
        finally:
            if child is not None:
                child.interruption = failure
                child.waits_for = run.waits_for if run and result.finish_reason == "suspended" else None
            await uninterrupted(report_result(run, result, sink))
        return result

    return await cancelled_once(run_to_end())


async def _run_and_wind_up(run: Run, start: Start, has_input: bool) -> None:
    try:
        await _run_loop(run, start, has_input)
    except (Exception, asyncio.CancelledError):
        if (run.is_leaving or run.is_resumable_child) and not run.turn.cancelled:
            with suppress(TurnlogError):  # then its lease runs out
                await run.turn.leave()
        else:
            await keep_partial(run)
        raise
    await keep_partial(run)


async def _run_loop(run: Run, start: Start, has_input: bool) -> None:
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
            if not (run.is_leaving and result.finish_reason == "cancelled" and not result.stopped):
                await run.publish("finish", reason=result.finish_reason)
        span.finished(result.finish_reason, run.own_usage)
        if result.error is not None:
            span.failed(result.error.code)


def _note_failure(result: RunResult, error: BaseException) -> None:
    if isinstance(error, asyncio.CancelledError | HandedOver):
        result.finish_reason = "cancelled"
    else:
        cause = error if isinstance(error, TurnlogError) else TurnlogError(type(error).__name__)
        result.finish_reason, result.error = "error", RunError(cause.code, cause.detail)


async def report_result(run: Run | None, result: RunResult, sink: Sink) -> None:
    if run is not None:
        with suppress(TurnlogError):
            await read_closed_calls(run)  # ending the turn may have aborted some
            if result.finish_reason == "suspended" and not run.unclosed() and await was_cancelled(run):
                result.finish_reason, result.stopped = "cancelled", True  # just before a heartbeat could tell it
        progress = run.progress
        result.tools = [*run.calls.values(), *(call for call in run.waits_for if call.conversation_id is not None)]
        result.rounds, result.tool_calls = progress.rounds, progress.tool_calls
        result.usage, result.unknown_requests = progress.usage, progress.unknown_requests
    if result.error is not None:
        await notify(sink, "error", result.error)
    await notify(sink, "finish", result.finish_reason)
    await notify(sink, "done", result)
