"""The OpenAI Agents SDK: a `Session`, and hooks that write ahead of it.

async with turn(store, "ticket-42") as t:
    await Runner.run(agent, text, session=t.session, hooks=t.hooks)
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require, require_private

require("openai-agents", "agents")
require_private(
    "openai-agents",
    "0.28",
    "agents:FunctionTool._is_agent_tool",
    "agents:Handoff._agent_ref",
    "agents:RunState._last_processed_response",
    "agents:SessionABC._take_history_window",
    "agents.memory.session:_CompactionSnapshot",
    "agents.run:set_default_agent_runner",
)

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Unpack

from agents import Agent, RunHooks, Runner, RunResult, RunResultStreaming, SessionSettings, StreamEvent

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.client.worker import handled_turn
from turnlog.integrations._shared.rejections import MOST_REPAIRS
from turnlog.integrations._shared.turns import TurnOptions, aholding
from turnlog.integrations.openai_agents import _replay
from turnlog.integrations.openai_agents._hooks import WriteAheadHooks
from turnlog.integrations.openai_agents._items import ItemCodec
from turnlog.integrations.openai_agents._runner import watch_resumed_runs
from turnlog.integrations.openai_agents._session import TurnlogSession

__all__ = ["AgentTurn", "TurnlogSession", "turn"]


@dataclass(frozen=True)
class AgentTurn:
    """Pass `session` and `hooks` to `Runner.run` or `Runner.run_streamed`, or let `run` do that."""

    session: TurnlogSession
    hooks: WriteAheadHooks

    async def run(self, agent: Agent[Any], input: Any = None, **options: Any) -> RunResult:
        """Call `Runner.run`. If the provider refuses a part of the history, set it aside and go on without it.

        With no `input`, it goes on from where the log stands, as a worker's handler does.
        """
        if input is None:
            if isinstance(caught_up := await self.catch_up(agent, **options), RunResult):
                return caught_up
            agent, input = caught_up, []
        for _ in range(MOST_REPAIRS):
            try:
                return await Runner.run(agent, input, session=self.session, hooks=self.hooks, **options)
            except Exception as error:
                if (asked := await self.hooks.repair_rejection(error)) is None:
                    raise
                agent, input = asked, []  # the session has the input, and all that the run has done
        return await Runner.run(agent, input, session=self.session, hooks=self.hooks, **options)

    async def catch_up(self, agent: Agent[Any], **options: Any) -> Agent[Any] | RunResult:
        """Run the calls that a worker's turn has found open. Gives the agent whose model is to be asked next.

        It gives a result instead if those calls have ended the run, or if some still wait for a person.
        """
        hooks = self.hooks
        agent = await hooks.in_store(_replay.agent_at_work, hooks._run, agent)
        items, approved = await hooks.in_store(_replay.take_open_calls, hooks._run)
        if not items:
            return agent
        options["run_config"] = _replay.answering_with(items, options.get("run_config"))
        try:
            with hooks.replaying():
                result = await Runner.run(agent, [], session=self.session, hooks=hooks, **options)
                if not any(asked.call_id in approved for asked in result.interruptions):
                    return result
                state = result.to_state()
                for asked in state.get_interruptions():
                    if asked.call_id in approved:
                        state.approve(asked)
                return await Runner.run(agent, state, session=self.session, hooks=hooks, **options)
        except _replay.CaughtUp as caught_up:
            return caught_up.agent

    async def stream_events(self, result: RunResultStreaming) -> AsyncIterator[StreamEvent]:
        """Yield a streamed run's events, and keep its partial text if the turn is cancelled. No hook sees that text."""
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                self.hooks.heard(result.current_agent, event.data.delta)
            yield event


@asynccontextmanager
async def turn(
    store: Store | AsyncStore,
    conversation_id: str,
    *,
    hooks: RunHooks[Any] | None = None,
    session_settings: SessionSettings | None = None,
    **options: Unpack[TurnOptions],
) -> AsyncIterator[AgentTurn]:
    """Hold a conversation's lease around a run. The SDK takes one set of hooks, so pass your own as `hooks`."""
    watch_resumed_runs()
    async with aholding(store, conversation_id, ItemCodec(), options, handled_turn.get()) as run:
        session = TurnlogSession(store, conversation_id, session_settings=session_settings)
        session._in_turn = run
        ahead = WriteAheadHooks(store, run, hooks)
        async with ahead.running():
            yield AgentTurn(session, ahead)
