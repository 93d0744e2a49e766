"""Asking a tool's reconciler what became of a call whose worker died."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from turnlog.client.async_conversation import AsyncConversation
from turnlog.client.reconciling import reconcile_first
from turnlog.domain.commands import OnBusy
from turnlog.domain.errors import AlreadyAnswered, InvalidRequest, TurnInProgress, UnknownConversation
from turnlog.domain.results import Call
from turnlog.domain.tool_calls import NotRun, Ran
from turnlog.runner.call_outcomes import abort, read_closed_calls
from turnlog.runner.callbacks import logger
from turnlog.runner.run_state import Run, store_of
from turnlog.runner.sub_agents import finished_in
from turnlog.services.operations.base import Address
from turnlog.services.operations.verdicts import find_doubts
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction
from turnlog.services.served_tenant import in_served_tenant


class Doubts:
    """The calls to ask about before one turn begins. A turn that waits tries often, and asks about each call once."""

    def __init__(self, chat: AsyncConversation, reconcilers: Mapping[str, ReconcilerFunction]) -> None:
        self._chat, self._reconcilers = chat, reconcilers
        self._asked: set[str] | None = None

    async def ask(self, on_busy: OnBusy) -> None:
        """Call this just before each try."""
        if not self._reconcilers:
            return
        chat, running, doubts = self._chat, set(), set()
        with suppress(UnknownConversation):
            if on_busy != "interrupt" and (turn_id := (await chat.info()).turn_id) is not None:
                page = await store_of(chat).calls(state="running", conversation_id=chat.id)
                running = {c.key for c in page.calls if c.turn_id == turn_id and c.name in self._reconcilers}
            find = partial(find_doubts, chat._sync._backend, Address(chat.id), tools=list(self._reconcilers))
            doubts = {call.key for call in (await chat._threads.run(find)).calls}
        if running - doubts:  # their lease is live. If it ran out before the try, they would be aborted unasked
            raise TurnInProgress("A turn is running a tool. Try later, or set on_busy to wait or interrupt.")
        if self._asked is None or doubts - self._asked:
            self._asked = doubts
            await reconcile_first(chat, self._reconcilers)


async def close_adopted(run: Run, call: Call) -> None:
    """Close a call that a dead turn had claimed, and that must not run again."""
    config, verdict = run.config, None
    if (reconciler := config.reconcilers.get(call.name)) is not None:
        config.questions.loop = loop = asyncio.get_running_loop()
        ask = partial(config.questions.ask, call.tenant, [(reconciler, call)])
        (verdict,) = await loop.run_in_executor(config.threads, in_served_tenant(ask))
    if isinstance(verdict, Ran):
        try:
            await run.turn.record_output(call.key, verdict.output)
        except AlreadyAnswered:
            pass  # its worker was alive after all
        except InvalidRequest as error:
            logger.warning("What the reconciler found for call %s cannot be stored: %s", call.key, error.detail)
            return await abort(run, call, "hanging")
        return await read_closed_calls(run)
    did = await finished_in(run.chat, call.children)
    return await abort(run, call, "hanging", never_ran=isinstance(verdict, NotRun), note=did)
