"""Handing a call to a queue, whose worker takes it with `chat.job`.

The log is the outbox. A call is checked, then stored as detached, and only then enqueued. So a detached call that no
worker has claimed can always be enqueued again, and since a call has one claim at a time, that does no harm.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from turnlog.client.async_store import AsyncStore
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidRequest, TurnEnded, TurnInProgress
from turnlog.domain.results import Call
from turnlog.runner.call_outcomes import abort
from turnlog.runner.callbacks import call_back, logger
from turnlog.runner.config import RunnerConfig
from turnlog.runner.retries import Failure
from turnlog.runner.run_state import Run, store_of
from turnlog.runner.stopping import was_cancelled
from turnlog.runner.tools import ToolError
from turnlog.services.served_tenant import in_served_tenant

NOT_ENQUEUED = Failure("unavailable", "It could not be handed to its queue.")


async def calls_to_detach(run: Run, specs: Sequence[CallSpec]) -> list[str]:
    """The marks of a response's calls that go to a queue. One that fails a check is left for dispatch to refuse."""
    passed = []
    for spec in specs:
        if (tool := run.config.tools.get(spec.name)) is None or tool.enqueue is None:
            continue
        with suppress(InvalidRequest, ToolError):
            arguments, policy = tool._read_arguments(spec.arguments), run.config.hooks.before_tool
            if policy is None or await call_back(policy, _unstored(run, spec), arguments, run.context) is not False:
                passed.append(mark_of(spec))
    marks = [mark_of(spec) for spec in specs]
    return [mark for mark in dict.fromkeys(passed) if passed.count(mark) == marks.count(mark)]


def mark_of(call: CallSpec | Call) -> str:
    """How a response's commit names a call. Gemini's may have no id, and then one mark stands for all of a tool's."""
    return call.call_id or call.name


async def hand_over(run: Run, calls: Sequence[Call]) -> None:
    """Enqueue calls that have just been stored. One that the queue does not take is aborted, so the model knows."""
    for call in calls:
        run.opened(call)
        await run.announce(call.key)
    if calls and await was_cancelled(run):  # no heartbeat has said so yet, and a job would outlive the stop
        for call in calls:
            await abort(run, call, "stopped")
        raise TurnEnded(f"Turn {run.turn.id} was cancelled, so it may start no job.")
    for call in calls:
        await _enqueue_or_abort(run, call)


async def _enqueue_or_abort(run: Run, call: Call) -> None:
    try:
        await enqueue(run.config, call)
    except Exception:
        logger.exception("Call %s could not be enqueued", call.key)
        with suppress(TurnInProgress):  # the queue took it after all, and a worker has it
            await abort(run, call, "cancelled", NOT_ENQUEUED)


async def enqueue_left_over(run: Run) -> None:
    """Enqueue again what an earlier turn of the conversation may have died with."""
    async for call in unclaimed(run.config, store_of(run.chat), conversation_id=run.chat.id):
        try:
            await enqueue(run.config, call)
        except Exception:  # it stays as it is, since its first message may be in the queue
            logger.exception("Call %s could not be enqueued again", call.key)
            return


async def enqueue(config: RunnerConfig, call: Call) -> None:
    tool = config.tools[call.name]
    assert tool.enqueue is not None
    async with asyncio.timeout(tool.timeout_seconds):
        # An async function only makes its coroutine on the thread, and runs here.
        # uvloop's `run_in_executor` would refuse it.
        sent = await asyncio.wrap_future(config.threads.submit(in_served_tenant(partial(tool.enqueue, call))))
        if inspect.isawaitable(sent):
            await sent


async def unclaimed(
    config: RunnerConfig, store: AsyncStore, *, conversation_id: str | None = None, seconds: float | None = None
) -> AsyncIterator[Call]:
    """Yield the detached calls of the tools with a queue that no worker has claimed, of an age of `seconds` or more."""
    for name in [tool.name for tool in config.tools.values() if tool.enqueue is not None]:
        cursor = None
        while True:
            page = await store.calls(
                state="detached", tool=name, conversation_id=conversation_id, older_than_seconds=seconds, cursor=cursor
            )
            for call in page.calls:
                if call.started_at is None:
                    yield call
            if (cursor := page.next_cursor) is None:
                break


def _unstored(run: Run, spec: CallSpec) -> Call:
    """A call as a policy sees it before its commit, which gives it its keys."""
    return Call(
        key="",
        call_id=spec.call_id,
        conversation_id=run.chat.id,
        name=spec.name,
        state="issued",
        arguments=spec.arguments,
        response_id="",
        turn_id=run.turn.id,
        issued_at=datetime.now(UTC),
        started_at=None,
        expires_at=None,
        closed_at=None,
        reason=None,
        outcome=None,
        tenant=run.chat.tenant or "",
    )
