"""The second half of a round: closing each of a response's calls, or finding that it must wait."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, AlreadyStarted, InvalidRequest, quoted
from turnlog.domain.results import Call
from turnlog.domain.texts import abort_text
from turnlog.runner.attempts import execute
from turnlog.runner.call_outcomes import abort, read_closed_calls, record_failure
from turnlog.runner.callbacks import call_back
from turnlog.runner.jobs import NOT_ENQUEUED
from turnlog.runner.reconcilers import close_adopted
from turnlog.runner.recovery import raise_scenario
from turnlog.runner.retries import Failure
from turnlog.runner.run_state import HandedOver, Run, StopLoop
from turnlog.runner.stopping import unless_leaving
from turnlog.runner.tools import ToolError

_FIRST_POLL, _LONGEST_POLL = 0.02, 0.25
_CUT_OFF = Failure("invalid_request", "The call was cut off.")


async def close_calls(run: Run, calls: Sequence[Call]) -> None:
    """Return once every call has closed. Suspends the turn if one needs a person, or its client takes too long."""
    ours = []
    for call in calls:
        run.opened(call)
        if call.state != "waiting":  # a waiting call is announced once its arguments and the policy are checked
            await run.announce(call.key)
        if call.state == "aborted":
            text = abort_text("invalid_arguments", "not_run")
            await run.closed(call.key, status="aborted", output=text, failure=_CUT_OFF)
        elif call.turn_id == run.turn.id or (call.state == "waiting" and call.approved):
            ours.append(call)
    if run.over_budget() is not None:
        for call in ours:
            await abort(run, call, "budget_exceeded")
        return
    for serial, group in groupby(ours, lambda call: getattr(run.config.tools.get(call.name), "serial", False)):
        await _dispatch_all(run, list(group), 1 if serial else run.config.parallel_tools)
    if run.unclosed():
        await _wait(run)


async def _dispatch_all(run: Run, calls: list[Call], limit: int) -> None:
    if limit == 1 or len(calls) == 1:
        for call in calls:
            await _dispatch(run, call)
        return
    room = asyncio.Semaphore(limit)

    async def dispatch(call: Call) -> None:
        async with room:
            await _dispatch(run, call)

    # One call's exception must not cancel the others: the store takes their outputs even if the turn has ended.
    for outcome in await asyncio.gather(*map(dispatch, calls), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def _dispatch(run: Run, call: Call) -> None:
    tool = run.config.tools.get(call.name)
    if tool is not None and call.key in run.started:
        return await execute(run, tool, *run.started.pop(call.key))
    adopted = call.state == "running"
    if adopted and not (tool and tool.on_client) and (tool is None or tool.retry.policy == "never"):
        return await close_adopted(run, call)
    if tool is None:
        if call.state == "issued":
            known = ", ".join(run.config.tools) or "none"
            text = f"There is no tool {quoted(call.name)}. The tools are: {known}."
            await record_failure(run, call, Failure("invalid_request", text))
        return None
    if (arguments := await _checked_arguments(run, call)) is None:
        return None
    await run.announce(call.key)
    if tool.enqueue is not None:  # it was not stored as detached, and cannot become so now
        return await abort(run, call, "cancelled", NOT_ENQUEUED)
    # A call that waits for a sub-agent is entered again, since only that one's run knows whether it can go on.
    if tool.on_client or (call.state == "waiting" and not (call.approved or call.children)):
        return None
    if run.is_leaving:
        raise HandedOver
    try:
        started = await (run.turn.claimed(call.key) if adopted else run.turn.start(call.key, unasked=not call.approved))
    except (AlreadyStarted, AlreadyAnswered, AlreadyAborted):
        return None  # another worker has it; its result is read from the log
    return await execute(run, tool, started, arguments)


async def _checked_arguments(run: Run, call: Call) -> dict[str, Any] | None:
    """Return the call's arguments if they are valid and the policy allows it. Else abort it."""
    try:
        arguments = run.config.tools[call.name]._read_arguments(call.arguments)
    except InvalidRequest as error:
        await abort(run, call, "invalid_arguments", Failure("invalid_request", error.detail))
        return None
    try:
        if (policy := run.config.hooks.before_tool) and await call_back(policy, call, arguments, run.context) is False:
            raise ToolError("A policy does not allow it.", kind="permission_denied")
    except ToolError as refusal:
        await raise_scenario(run, refusal.scenario, refusal.failure.message)
        await abort(run, call, "denied", refusal.failure)
        return None
    return arguments


async def _wait(run: Run) -> None:
    for key in run.unclosed():
        await run.announce(key)
    deadline, pause = time.monotonic() + run.config.client_wait_seconds, _FIRST_POLL
    while True:
        if any(run.calls[key].status == "pending" for key in run.unclosed()):
            await run.turn.repair("stale")  # someone else's call, whose worker may be dead
        await read_closed_calls(run)
        if not (left := [run.calls[key] for key in run.unclosed()]):
            return
        # An approval runs its tool under a lease of its own, so this turn must end and release its lease.
        needs_person = any(call.status == "waiting" and not call.on_client for call in left)
        # A client hears of a sub-agent's call only from the parent, once the sub-agent is suspended.
        needs_client = run.is_resumable_child and any(call.status == "waiting" for call in left)
        if needs_person or needs_client or time.monotonic() >= deadline:
            raise StopLoop("suspended")
        async with unless_leaving(run):
            await asyncio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_POLL)
