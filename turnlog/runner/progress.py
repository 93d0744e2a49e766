"""How far a chain of resumed turns has come."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnlog.domain import jsonio
from turnlog.domain.results import Usage
from turnlog.runner.budgets import add_usage
from turnlog.runner.recovery_rules import NEXT_PROVIDER, OF_A_PROVIDER, TRANSIENT, LoopWatch, RecoveryDecision


class FailedAttempt(NamedTuple):
    """A call's last failed attempt."""

    attempt: int
    message: str
    seconds_left: float = 0  # of the sleep before the next


class PendingRecovery(NamedTuple):
    """A decision that is on record, and has yet to be acted on."""

    decision: RecoveryDecision
    notes_only: bool = False  # its turn died, and a step may have run: only the notes are safe to repeat


@dataclass
class Progress:
    """A run updates it as it goes. A resumed run rebuilds it from the log, through the same methods."""

    rounds: int = 0
    tool_calls: int = 0
    usage: Usage = field(default_factory=Usage)
    unknown_requests: int = 0
    failures_in_a_row: int = 0  # failed requests since the last good one
    cut: bool = False  # a partial text was stored as the last response
    finish_reason: str | None = None  # of the last response
    turns: int = 1  # as `keep_last_turns` counts them: a recovery note after a response begins a new one
    rounds_at_input: int = 0  # `rounds` when the last user message or note was stored
    recoveries: Counter[str] = field(default_factory=Counter)
    escalated: set[str] = field(default_factory=set)
    pending_recoveries: dict[str, PendingRecovery] = field(default_factory=dict)  # by scenario
    mends_requests: bool = False  # after `repair_history`, each request goes through the doctor
    failed: dict[str, FailedAttempt] = field(default_factory=dict)  # by call key
    watch: LoopWatch = field(default_factory=LoopWatch)
    watched: set[str] = field(default_factory=set)  # the keys of the calls that `watch` has counted
    looping: str | None = None  # the cause of a tool loop that has no decision yet

    def count_request(self, usage: Usage, finish_reason: str | None, *, stored: bool) -> None:
        self.pending_recoveries.clear()
        self.usage = add_usage(self.usage, usage)
        self.unknown_requests += usage.input_tokens is None or usage.output_tokens is None
        self.failures_in_a_row = 0 if stored else self.failures_in_a_row + 1
        if stored:
            self.rounds += 1
            self.finish_reason, self.cut = finish_reason, False

    def count_input(self) -> None:
        self.turns += self.rounds > self.rounds_at_input
        self.rounds_at_input, self.cut = self.rounds, False

    def count_result(self, key: str, name: str, arguments: str, output: Any, *, failed: bool) -> None:
        if key not in self.watched:
            self.watched.add(key)
            text = output if isinstance(output, str) else jsonio.dumps(output).decode().lstrip()  # as it is stored
            seen = (name, hash("".join(arguments.split())), hash(text))
            self.looping = self.watch.see(seen, is_error=failed) or self.looping

    def count_decision(self, decision: RecoveryDecision) -> None:
        if NEXT_PROVIDER in decision.steps:
            self.renew_attempts(OF_A_PROVIDER)
            return
        self.pending_recoveries[decision.scenario] = PendingRecovery(decision)
        self.mends_requests |= "repair_history" in decision.steps
        if decision.scenario == "tool_loop":
            self.looping = None
        if decision.action == "recover":
            self.recoveries[decision.scenario] += 1
        elif decision.scenario in TRANSIENT:  # the turn ends here, and the outage may be over when it is resumed
            self.renew_attempts(TRANSIENT)
        else:
            self.escalated.add(decision.scenario)

    def renew_attempts(self, scenarios: Sequence[str]) -> None:
        self.failures_in_a_row = 0
        self.escalated.difference_update(scenarios)
        for scenario in scenarios:
            del self.recoveries[scenario]
