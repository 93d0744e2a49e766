"""The OpenAI Agents SDK: a `Session`, and hooks that write ahead of it.

async with turn(store, "ticket-42") as t:
    await Runner.run(agent, text, session=t.session, hooks=t.hooks)
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require

require("openai-agents", "agents")

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Unpack

from agents import RunHooks, SessionSettings

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.integrations._shared.turns import TurnOptions, aholding
from turnlog.integrations.openai_agents._hooks import WriteAheadHooks
from turnlog.integrations.openai_agents._items import ItemCodec
from turnlog.integrations.openai_agents._session import TurnlogSession

__all__ = ["AgentTurn", "TurnlogSession", "turn"]


@dataclass(frozen=True)
class AgentTurn:
    """What to pass to `Runner.run` or `Runner.run_streamed`."""

    session: TurnlogSession
    hooks: RunHooks[Any]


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
    async with aholding(store, conversation_id, ItemCodec(), options) as run:
        session = TurnlogSession(store, conversation_id, session_settings=session_settings)
        session._in_turn = run
        ahead = WriteAheadHooks(store, run, hooks)
        async with ahead.running():
            yield AgentTurn(session, ahead)
