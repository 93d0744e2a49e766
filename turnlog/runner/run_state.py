"""One run's state, which the parts of the loop share."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.domain.errors import TurnEnded, TurnlogError
from turnlog.domain.results import Call, StartedCall, Usage
from turnlog.runner.budgets import BudgetName
from turnlog.runner.callbacks import call_back, logger
from turnlog.runner.children import ChildConversation
from turnlog.runner.client_events import tool_result_fields, tool_use_fields
from turnlog.runner.config import RunnerConfig
from turnlog.runner.progress import Progress
from turnlog.runner.providers.base import Provider, Request
from turnlog.runner.results import FinishReason, RunError, RunResult, ToolActivity
from turnlog.runner.sinks import Sink


class StopLoop(Exception):
    """Ends the loop from any depth."""

    def __init__(self, reason: FinishReason, error: RunError | None = None) -> None:
        self.reason = reason
        self.error = error


class HandedOver(Exception):
    """The run's worker is stopping, and no tool of the run is under way."""


async def notify(sink: Sink, method: str, *arguments: Any) -> None:
    try:
        await call_back(getattr(sink, method), *arguments)
    except Exception:
        logger.exception("The sink failed in %s", method)


def store_of(chat: AsyncConversation) -> AsyncStore:
    """Another handle on the open store that a conversation came from."""
    store = AsyncStore(lambda: Store(chat._sync._backend.scoped(chat.tenant, None)))
    store._store, store._threads = store._connect(), chat._threads
    return store


@dataclass(kw_only=True)
class Run:
    config: RunnerConfig
    chat: AsyncConversation
    turn: AsyncTurn
    sink: Sink
    result: RunResult
    context: Any
    publishes: bool
    worker_turn: AsyncTurn | None  # its own or an ancestor's, if it stops when that one's worker does
    progress: Progress = field(default_factory=Progress)
    provider_index: int = 0  # the providers before it were down
    own_usage: Usage = field(default_factory=Usage)  # without that of the turns which this one resumed
    calls: dict[str, ToolActivity] = field(default_factory=dict)
    started: dict[str, tuple[StartedCall, dict[str, Any]]] = field(default_factory=dict)  # with their response
    announced: set[str] = field(default_factory=set)
    request: Request | None = None  # the last one
    had_late_output: bool = False  # its call was aborted meanwhile, so someone may have ended the turn
    stream_failed: bool = False
    children: dict[str, ChildConversation] = field(default_factory=dict)  # that its tools have made, by id
    asked_below: dict[str, list[ToolActivity]] = field(default_factory=dict)  # what each call's sub-agents wait for

    @property
    def provider(self) -> Provider:
        return self.config.providers[self.provider_index]

    @property
    def is_leaving(self) -> bool:
        return self.worker_turn is not None and self.worker_turn.leaving

    @property
    def is_resumable_child(self) -> bool:
        """Say whether it is a sub-agent's run that its parent will come back to, unless the parent's call closes."""
        return isinstance(self.chat, ChildConversation) and self.chat.resumable

    @property
    def waits_for(self) -> list[ToolActivity]:
        """The calls that wait for a person or a client, here and in its sub-agents."""
        waiting = [call for call in self.calls.values() if call.status == "waiting"]
        return [inner for call in waiting for inner in self.asked_below.get(call.key, [call])]

    async def publish(self, type: str, **fields: Any) -> None:
        """Add a chunk to the turn's stream, if the runner keeps one. A stream that fails does not fail the turn."""
        if self.publishes and not self.stream_failed:
            try:
                await self.turn.publish({"type": type, **fields})
            except TurnEnded:
                pass  # the loop hears of it by itself
            except TurnlogError as error:
                self.stream_failed = True
                logger.warning("Turn %s publishes no more chunks: %s", self.turn.id, error.detail)

    def over_budget(self) -> BudgetName | None:
        return self.config.budget.exceeded(self.progress.rounds, self.progress.tool_calls, self.progress.usage)

    def opened(self, call: Call) -> None:
        if call.key in self.calls:
            return
        tool = self.config.tools.get(call.name)
        waits = call.state == "waiting" and not call.approved
        self.calls[call.key] = ToolActivity(
            call.key,
            call.call_id,
            call.name,
            call.arguments or "",
            "waiting" if waits else "detached" if call.state == "detached" else "pending",
            on_client=bool(tool and tool.on_client),
            needs_approval=bool(tool and tool.needs_approval),
        )

    async def announce(self, key: str) -> None:
        if key not in self.announced:
            self.announced.add(key)
            await self.tell_of(self.calls[key])

    async def tell_of(self, call: ToolActivity) -> None:
        await self.publish("tool_use", **tool_use_fields(call))
        await notify(self.sink, "tool_use", call)

    def unclosed(self) -> list[str]:
        return [key for key, call in self.calls.items() if call.status in ("pending", "waiting")]

    async def closed(self, key: str, **changes: Any) -> None:
        self.calls[key] = replace(self.calls[key], status="pending")
        await self.announce(key)
        self.calls[key] = call = replace(self.calls[key], **changes)
        failed = call.status == "error" or call.failure is not None
        if call.status != "aborted" or failed:
            self.progress.count_result(key, call.name, call.arguments, call.output, failed=failed)
        await self.publish("tool_result", **tool_result_fields(call))
        await notify(self.sink, "tool_result", call)
