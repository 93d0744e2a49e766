"""A graph as a worker's handler."""

from __future__ import annotations

import asyncio
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from turnlog.client.async_conversation import AsyncTurn
from turnlog.domain.errors import ConfigurationError
from turnlog.integrations.langgraph._runs import thread_of
from turnlog.integrations.langgraph._tools import tools_under_way

_MOST_PAUSES = 100  # between one response and its tools


async def answer(
    graph: Pregel[Any, Any, Any, Any],
    turn: AsyncTurn,
    input: Any = None,
    config: RunnableConfig | None = None,
    *,
    resume: Any = True,
    **options: Any,
) -> Any:
    """Run a graph on what the log holds, and resume the interrupts that stand before approved calls with `resume`.

    It takes the arguments of `ainvoke` and gives its result, or None if some calls still wait for their decisions.
    """
    waiting = [call for call in turn.open_calls if call.state == "waiting"]
    approved = [call.key for call in waiting if call.approved]
    if 0 < len(approved) < len(waiting):  # an interrupt does not say which calls it holds up
        return None
    if waiting and not graph.checkpointer:
        graph = graph.copy({"checkpointer": InMemorySaver()})
    config = {**(config or {})}
    config["configurable"] = {"thread_id": thread_of(turn), **config.get("configurable", {})}
    result = await _invoke(graph, {"messages": []} if input is None else input, config, options)
    for pause in range(_MOST_PAUSES):
        calls = [await turn.call(call.key) for call in waiting]
        if not (calls := [call for call in calls if call.state == "waiting"]):
            return result
        if not (state := await graph.aget_state(config)).next and not state.interrupts:
            break
        # A tool that interrupts has used its approval up by then, so that counts for its first pause alone.
        if not all(call.approved or (call.key in approved and not pause) for call in calls):
            return result
        values = {interrupt.id: _approving(interrupt, resume) for interrupt in state.interrupts}
        result = await _invoke(graph, Command(resume=values) if values else None, config, options)
    raise ConfigurationError(
        "The graph has not run the calls of its last response. An edge must lead from the model's node to the tools, "
        "and `resume` must let them through."
    )


async def _invoke(graph: Pregel[Any, Any, Any, Any], input: Any, config: RunnableConfig, options: Any) -> Any:
    """A graph returns as soon as one tool interrupts. The turn must not end while that tool's siblings run."""
    tools: set[asyncio.Future[None]] = set()
    token = tools_under_way.set(tools)
    try:
        result = await graph.ainvoke(input, config, **options)
    finally:
        tools_under_way.reset(token)
    if tools:
        await asyncio.wait(tools)
    return result


def _approving(interrupt: Interrupt, resume: Any) -> Any:
    """LangChain's `HumanInTheLoopMiddleware` takes a decision for each call. A denied one cannot be claimed anyway."""
    actions = interrupt.value.get("action_requests") if isinstance(interrupt.value, dict) else None
    return {"decisions": [{"type": "approve"} for _ in actions]} if actions and resume is True else resume
