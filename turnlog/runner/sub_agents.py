"""What a call does about its sub-agents: it waits while they do, and stops those that it leaves unfinished."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from turnlog.client.async_conversation import AsyncConversation
from turnlog.domain.errors import Conflict, TurnEnded, TurnInProgress, Unavailable, UnknownConversation
from turnlog.domain.results import Call
from turnlog.runner.children import ChildConversation
from turnlog.runner.recovery_rules import TRANSIENT
from turnlog.runner.results import RunResult
from turnlog.runner.run_state import HandedOver, Run, store_of
from turnlog.runner.tools import ToolError

_MOST_NAMED = 20


async def waits_for_children(run: Run, call: Call, children: Collection[ChildConversation]) -> bool:
    """Call this once a tool that may run again has ended. Its outcome does not count if a sub-agent has yet to finish.

    What has cut a sub-agent's run short, and is no fault of the tool, is raised here, so that both can be resumed.
    """
    resumable = [child for child in children if child.resumable]
    for error in (child.interruption for child in resumable):
        if isinstance(error, HandedOver | Unavailable | TurnInProgress):
            raise error
        if isinstance(error, TurnEnded):
            await run.turn.claimed(call.key)  # it raises if another worker has taken both over
    if all(child.waits_for is None for child in resumable):
        return False
    try:
        await run.turn.release(call.key)
    except TurnEnded:
        raise
    except Conflict:
        return True  # it was closed meanwhile
    run.calls[call.key] = replace(run.calls[call.key], status="waiting")
    run.asked_below[call.key] = asked = [
        replace(inner, conversation_id=inner.conversation_id or child.id)
        for child in resumable
        for inner in child.waits_for or ()
    ]
    for inner in asked:
        await run.tell_of(inner)
    return True


async def stop_unfinished(children: Collection[ChildConversation], *, failed: bool) -> None:
    """Call this before a call gets its output. A tool that succeeds has taken charge of its sub-agent's approvals."""
    for child in children:
        if child.interruption is not None or (failed and child.waits_for is not None):
            with suppress(UnknownConversation):
                await child.cancel()


async def finished_in(chat: AsyncConversation, children: Sequence[str]) -> str | None:
    """Say what some sub-agents have done. A model that knew only that they failed would give the whole task again."""
    names = []
    for child in children[:_MOST_NAMED]:
        page = await store_of(chat).calls(conversation_id=child, state="answered", limit=_MOST_NAMED)
        names += [inner.name for inner in page.calls]
    return f"The sub-agent had finished calls of these tools: {', '.join(names[:_MOST_NAMED])}." if names else None


async def answer_of(child: AsyncConversation, result: RunResult) -> str:
    """Give a sub-agent's result as its tool's. After an outage, the tool's retry resumes it."""
    if result.finish_reason == "stop":
        return result.text
    cause = result.error.code if result.error else result.finish_reason
    said = f"Its last words: {result.text}" if result.text else None
    did = await finished_in(child, [child.id])
    raise ToolError(" ".join(filter(None, (f"The sub-agent ended with {cause}.", did, said))), safe=cause in TRANSIENT)
