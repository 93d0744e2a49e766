"""What a host can set of a runner: its hooks, and how it recovers."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from turnlog.client.async_conversation import AsyncTurn
from turnlog.domain.errors import ConfigurationError, quoted
from turnlog.domain.results import Call
from turnlog.runner.budgets import Budget
from turnlog.runner.providers.base import Provider, Request
from turnlog.runner.recovery_rules import NOTES, RECIPES, RecoveryDecision
from turnlog.runner.summary import excerpts
from turnlog.runner.tools import Tool
from turnlog.services.repair.reconcilers.questions import Questions, ReconcilerFunction

ACTIONS = ("retry_once", "refresh_runtime_profile", "reduce_prompt_budget", "compact_history", "repair_history")
RecoveryStep = str | Callable[[AsyncTurn, RecoveryDecision], Awaitable[str | None] | str | None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Hooks:
    """Each may be sync or async. An exception in one fails the turn, except in `on_effect`, where it is logged."""

    before_request: Callable[[Request], object] | None = None
    on_stream_event: Callable[[Any], object] | None = None  # the provider's raw event
    before_tool: Callable[[Call, dict[str, Any], Any], object] | None = None  # refuses by raising `ToolError`
    on_effect: Callable[[Call, str, Any], object] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Recovery:
    """`recipes` and `steps` add to the built-in ones, or replace them. An empty recipe escalates at once."""

    recipes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # A step is a note for the model, or a function that acts and may return a note.
    steps: Mapping[str, RecoveryStep] = field(default_factory=dict)
    summarize: Callable[[list[Any]], Awaitable[str] | str] = excerpts  # gets `openai-chat` messages
    context_window: int | None = None  # tokens; else it is learnt from the provider's first context error
    model_limits: Callable[[str], Awaitable[int | None] | int | None] | None = None  # a model's context window
    prompt_share: float = 0.8
    max_history_bytes: int | None = None
    longest_wait_seconds: float = 60  # a longer Retry-After escalates

    def __post_init__(self) -> None:
        if not 0 < self.prompt_share <= 1:
            raise ConfigurationError("prompt_share must be above 0, and 1 at most.")
        for scenario, steps in self.recipes.items():
            if isinstance(steps, str):
                raise ConfigurationError(f"The recipe for {quoted(scenario)} must be a list of steps.")
            if unknown := [step for step in steps if step not in (*ACTIONS, *NOTES, *self.steps)]:
                raise ConfigurationError(f"There is no recovery step {quoted(unknown[0])}. Add it to `steps`.")

    @property
    def all_recipes(self) -> Mapping[str, Sequence[str]]:
        return {**RECIPES, **self.recipes}


@dataclass(slots=True, kw_only=True)
class RunnerConfig:
    """What all runs of one runner share."""

    providers: Sequence[Provider]  # in the order in which a run tries them
    tools: Mapping[str, Tool]
    instructions: str | None
    budget: Budget
    hooks: Hooks
    recovery: Recovery
    streaming: bool
    parallel_tools: int
    client_wait_seconds: float
    publish: bool | None  # None leaves it to the kind of turn
    reconcilers: Mapping[str, ReconcilerFunction]  # by tool
    sleep: Callable[[float], Awaitable[object]]
    context_windows: dict[int, int] = field(default_factory=dict)  # as learnt, by the place of their provider
    # Threads are made as they are needed. A small pool would let hung tools hold up every other conversation.
    threads: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1024, "turnlog-tool"))
    questions: Questions = field(default_factory=Questions)
