"""Running a claimed call: its attempts, the sleeps between them, and its one output."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import json
import random
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from turnlog.client.threads import is_cancelling
from turnlog.client.tracing import ToolSpan
from turnlog.domain.errors import Conflict, InvalidRequest, TurnEnded, TurnlogError
from turnlog.domain.events import Reason
from turnlog.domain.results import Call, StartedCall
from turnlog.runner.call_outcomes import abort, error_text, failure_facts, record_failure, record_output
from turnlog.runner.callbacks import call_back, logger, one_line
from turnlog.runner.children import ChildConversation
from turnlog.runner.progress import FailedAttempt
from turnlog.runner.recovery import raise_scenario
from turnlog.runner.retries import Failure, after_failure, allowed_attempts
from turnlog.runner.run_state import Run
from turnlog.runner.stopping import unless_leaving
from turnlog.runner.sub_agents import stop_unfinished, waits_for_children
from turnlog.runner.tools import Tool, ToolContext, ToolError

_UNEXPECTED = Failure("internal", "The tool failed with an internal error.")


async def execute(run: Run, tool: Tool, call: StartedCall, arguments: dict[str, Any]) -> None:
    failed = run.progress.failed.get(call.key)  # set if this run resumes a turn that died between attempts
    while True:
        if failed is not None and not await _wait_for_retry(run, call, failed):
            return
        attempt = _Attempt(run, tool, call, arguments, 1 if failed is None else failed.attempt + 1)
        if (failure := await attempt.make()) is None:
            return
        verdict = after_failure(tool.retry, failure, attempt.number, call.idempotency_key, random.random())
        if isinstance(verdict, Failure):
            return await attempt.fail(verdict)
        try:
            await run.turn.report_attempt(call.key, retry_in_seconds=verdict, **attempt.facts(failure))
        except TurnEnded:
            raise
        except Conflict:
            return  # it was closed meanwhile
        except TurnlogError as error:
            logger.error("The retry of call %s could not be recorded: %s", call.key, error.detail)
            return await attempt.fail(Failure("internal", f"{failure.message} Its retry could not be recorded."))
        except asyncio.CancelledError:
            await _abort_between_attempts(run, call, failure.message)
            raise
        failed = FailedAttempt(attempt.number, failure.message, verdict)


class _Attempt:
    def __init__(self, run: Run, tool: Tool, call: StartedCall, arguments: dict[str, Any], number: int) -> None:
        self._run, self._tool, self._call, self._arguments = run, tool, call, arguments
        self.number = number
        self._started = time.perf_counter()
        self._thread: Future[Any] | None = None
        self._scenario: str | None = None
        self._children: dict[str, ChildConversation] = {}

    async def make(self) -> Failure | None:
        """Run the tool once. A success or a wait for a sub-agent is recorded here; a failure is returned."""
        run, call = self._run, self._call
        arguments = run.calls[call.key].arguments
        with ToolSpan(
            run.chat.id, call.name, call_id=call.call_id, key=call.key, arguments=arguments, attempt=self.number
        ) as span:
            if (failure := await self._run_tool(span)) is not None:
                span.failed(failure.kind)
        return failure

    async def _run_tool(self, span: ToolSpan) -> Failure | None:
        try:
            async with asyncio.timeout(self._tool.timeout_seconds) as limit:
                value = await self._invoke()
        except (Exception, asyncio.CancelledError) as error:
            if is_cancelling():
                await self._cancelled()
                raise asyncio.CancelledError from None
            if limit.expired():
                text = f"The tool gave no result within {self._tool.timeout_seconds:g} s. It may have had its effect."
                return Failure("timeout", text, "safe")
            self._thread = None
            return None if await self._waits_for_children() else self._failure(error)
        if await self._waits_for_children():
            return None
        await stop_unfinished(self._children.values(), failed=False)
        failure = await self._succeed(value, span)
        if is_cancelling():  # the tool caught the cancellation, and returned
            raise asyncio.CancelledError
        return failure

    def facts(self, failure: Failure | None = None) -> dict[str, Any]:
        facts = {"attempt": self.number, "seconds": time.perf_counter() - self._started}
        return facts if failure is None else facts | failure_facts(failure)

    async def fail(self, failure: Failure) -> None:
        run, call = self._run, self._call
        await stop_unfinished(self._children.values(), failed=True)
        if self._record_when_thread_ends(self._record_after_timeout):
            # The thread may still return. An aborted call accepts a late output, and an answered one does not.
            await run.turn.report_attempt(call.key, **self.facts(failure))
            await abort(run, call, "cancelled", failure, self.number)
            return
        facts = self.facts()
        try:
            await raise_scenario(run, self._scenario, failure.message)
        finally:
            await record_failure(run, call, failure, **facts)

    async def _child(self, id: str) -> ChildConversation:
        run, resumable = self._run, self._tool.retry.policy != "never"
        if (child := self._children.get(id)) is None:
            child = run.children[id] = ChildConversation(
                run.turn,
                id,
                call_key=self._call.key,
                attempt=self.number,
                resumable=resumable,
                worker_turn=run.worker_turn,
            )
            try:
                await child.link()
            except TurnlogError as error:
                child.interruption = error
                raise
            finally:
                child = self._children.setdefault(id, child)
        return child

    async def _waits_for_children(self) -> bool:
        return await waits_for_children(self._run, self._call, self._children.values())

    async def _invoke(self) -> Any:
        run, call, function = self._run, self._call, self._tool.function
        most = max(self.number, allowed_attempts(self._tool.retry, call.idempotency_key))
        context = ToolContext(
            run.chat.id,
            run.turn.id,
            call.key,
            self.number,
            most,
            call.idempotency_key,
            run.context,
            run.turn,
            self._child,
        )
        bound = partial(function, **self._tool._bind(self._arguments, context))
        if inspect.iscoroutinefunction(function):
            return await bound()
        self._thread = run.config.threads.submit(contextvars.copy_context().run, _in_thread, bound)
        value = await asyncio.wrap_future(self._thread)
        self._thread = None
        return await value if inspect.isawaitable(value) else value

    async def _succeed(self, value: Any, span: ToolSpan) -> Failure | None:
        run, call = self._run, self._call
        try:
            facts = self._success_facts(value)
        except Exception as error:
            logger.error("The result of the tool %s cannot be stored", call.name, exc_info=error)
            return Failure("internal", "The tool ran, but its result could not be stored.")
        span.returned(facts["output"])
        try:
            recorded = await record_output(run, call, facts)
        except InvalidRequest as error:
            return Failure("resource_limit", f"The tool ran, but its result could not be stored. {error.detail}")
        if recorded:
            await run.closed(call.key, status="ok", output=facts["output"], attempts=self.number)
            if "effect" in facts and (hook := run.config.hooks.on_effect) is not None:
                try:
                    await call_back(hook, call, facts["effect"], facts["effect_data"])
                except Exception:
                    logger.exception("The hook on_effect failed for call %s", call.key)
        return None

    def _success_facts(self, value: Any) -> dict[str, Any]:
        output = _as_json(value)
        facts = self.facts() | {"output": "null" if output is None else output}  # None would report no output
        if (effect := self._tool.effect) is not None:
            try:
                data = self._arguments if effect.data is None else effect.data(self._arguments, value)
                facts |= {"effect": effect.name, "effect_data": _as_json(data)}
            except Exception:  # the tool's output is stored all the same
                logger.exception("The effect %s of call %s has no data, and is left out", effect.name, self._call.key)
        return facts

    def _failure(self, error: BaseException) -> Failure:
        if isinstance(error, ToolError):
            self._scenario = error.scenario
            return error.failure
        logger.error("The tool %s failed in call %s", self._call.name, self._call.key, exc_info=error)
        return _UNEXPECTED

    async def _cancelled(self) -> None:
        if self._record_when_thread_ends(partial(self._run.turn._sync.report_attempt, self._call.key)):
            return
        with suppress(TurnlogError):
            await self._run.turn.report_attempt(self._call.key, outcome="cancelled", **self.facts())

    def _record_when_thread_ends(self, record: Callable[..., object]) -> bool:
        """A thread cannot be stopped, so have it store its own result. Returns False if no thread is running."""
        if self._thread is None or self._thread.cancelled():
            return False
        self._thread.add_done_callback(partial(self._record_late, record))
        return True

    def _record_after_timeout(self, **facts: Any) -> None:
        """The attempt is on record as a timeout. It is reported again only to publish its effect."""
        turn, key = self._run.turn._sync, self._call.key
        if "effect" in facts:
            turn.report_attempt(key, **facts)
        else:
            turn.record_output(key, facts["output"], is_error="failure" in facts)

    def _record_late(self, record: Callable[..., object], thread: Future[Any]) -> None:
        try:
            if (error := thread.exception()) is None:
                facts = self._success_facts(thread.result())
            else:
                facts = self.facts(failure := self._failure(error)) | {"output": error_text(failure)}
            record(**facts)
        except Exception as error:
            logger.warning("The late output of call %s could not be stored: %s", self._call.key, one_line(str(error)))


async def _wait_for_retry(run: Run, call: Call, failed: FailedAttempt) -> bool:
    """Sleep until the next attempt is due, and say whether the call is still this turn's to run."""
    try:
        if failed.seconds_left > 0:
            async with unless_leaving(run):
                await run.config.sleep(failed.seconds_left)
        await run.turn.claimed(call.key)
    except asyncio.CancelledError:
        await _abort_between_attempts(run, call, failed.message)
        raise
    except TurnEnded:
        raise
    except Conflict:
        return False
    return True


async def _abort_between_attempts(run: Run, call: Call, message: str) -> None:
    if run.is_resumable_child:
        return
    with suppress(TurnlogError):
        reason: Reason = "stopped" if run.turn.cancelled else "cancelled"
        await run.turn.abort(call.key, reason, note=one_line(f"Its last attempt had failed: {message}"))


def _in_thread(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except (StopIteration, SystemExit) as error:  # an asyncio future cannot pass these on
        raise RuntimeError(f"The tool raised {type(error).__name__}") from error


def _as_json(value: Any) -> Any:
    if isinstance(value, str):
        return value
    return json.loads(json.dumps(to_jsonable_python(value, bytes_mode="base64")), parse_constant=str)  # "NaN", not null
