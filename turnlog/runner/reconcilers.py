"""Asking a tool's reconciler what became of a call whose worker died."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from functools import partial

from turnlog.client.async_store import AsyncConversation
from turnlog.client.reconciling import reconcile_first
from turnlog.domain.commands import OnBusy
from turnlog.domain.errors import AlreadyAnswered, InvalidRequest, TurnInProgress, UnknownConversation
from turnlog.domain.results import Call
from turnlog.domain.tool_calls import NotRun, Ran
from turnlog.runner.call_outcomes import abort, read_closed_calls
from turnlog.runner.logs import logger
from turnlog.runner.run_state import Run
from turnlog.services.reconcilers.questions import ReconcilerFunction


async def reconcile_before_turn(
    chat: AsyncConversation, reconcilers: Mapping[str, ReconcilerFunction], on_busy: OnBusy
) -> None:
    """Ask about the conversation's calls in doubt, as the last thing before a try to begin a turn."""
    if not reconcilers:
        return
    # A waiting turn tries often. It must not ask each time, nor begin unasked just as the other's lease runs out.
    if on_busy != "interrupt" and await _has_live_turn(chat):
        raise TurnInProgress("A turn holds this conversation's lease. Try later, or set on_busy to wait or interrupt.")
    await reconcile_first(chat, reconcilers)


async def _has_live_turn(chat: AsyncConversation) -> bool:
    """Only the database's clock can judge a lease, and it does so for whoever reads the end of a turn's stream."""
    try:
        if (turn_id := (await chat.info()).turn_id) is None:
            return False
        return not (await chat._threads.run(partial(chat._sync._chunks, f"{turn_id}:999999999"))).ended
    except UnknownConversation:
        return False


async def close_adopted(run: Run, call: Call) -> None:
    """Close a call that a dead turn had claimed, and that must not run again."""
    config, verdict = run.config, None
    if (reconciler := config.reconcilers.get(call.name)) is not None:
        config.questions.loop = loop = asyncio.get_running_loop()
        (verdict,) = await loop.run_in_executor(config.threads, partial(config.questions.ask, "", [(reconciler, call)]))
    if isinstance(verdict, Ran):
        try:
            await run.turn.record_output(call.key, verdict.output)
        except AlreadyAnswered:
            pass  # its worker was alive after all
        except InvalidRequest as error:
            logger.warning("What the reconciler found for call %s cannot be stored: %s", call.key, error.detail)
            return await abort(run, call, "hanging")
        return await read_closed_calls(run)
    return await abort(run, call, "hanging", never_ran=isinstance(verdict, NotRun))
