"""What a run tells its sink and its caller."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from turnlog.domain.results import Usage
from turnlog.runner.budgets import BudgetName
from turnlog.runner.recovery_rules import RecoveryDecision
from turnlog.runner.retries import Failure

FinishReason = Literal["stop", "length", "refusal", "budget_exceeded", "suspended", "cancelled", "error"]


@dataclass(frozen=True, slots=True)
class ToolActivity:
    """One call, as far as it has come."""

    key: str
    call_id: str
    name: str
    arguments: str  # as the model wrote them
    status: Literal["pending", "waiting", "detached", "ok", "error", "aborted"]
    on_client: bool = False
    needs_approval: bool = False
    output: Any = None  # what the model gets
    attempts: int = 0
    failure: Failure | None = None
    conversation_id: str | None = None  # of the sub-agent that waits for it, if it is not the run's own call


@dataclass(frozen=True, slots=True)
class RunError:
    code: str  # a scenario, `provider_error`, `nothing_to_answer`, or the code of a `TurnlogError`
    detail: str
    retrying: bool = False  # the turn goes on, and the text of the failed request is to be dropped
    decision: RecoveryDecision | None = None


@dataclass(slots=True)
class RunResult:
    """The counts and the usage include those of the turns that this one resumed."""

    conversation_id: str
    turn_id: str | None = None  # None if no turn could be begun
    finish_reason: FinishReason = "error"
    text: str = ""  # of the last response
    reasoning: str = ""
    partial: bool = False  # the text is what had come when its stream broke or was cancelled
    tools: list[ToolActivity] = field(default_factory=list)
    rounds: int = 0
    tool_calls: int = 0
    usage: Usage = field(default_factory=Usage)
    unknown_requests: int = 0  # those without usage, which `usage` leaves out
    budget: BudgetName | None = None  # the one that was exceeded
    recoveries: list[RecoveryDecision] = field(default_factory=list)
    error: RunError | None = None
    stopped: bool = False  # from outside: by `chat.cancel()`, by an interrupting turn, or by a repair of its lease
