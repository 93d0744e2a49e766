"""How far a chain of resumed turns has come."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnlog.domain import jsonio
from turnlog.domain.results import Usage
from turnlog.runner.budgets import add_usage
from turnlog.runner.recovery_rules import LoopWatch, RecoveryDecision


class Failed(NamedTuple):
    """A call's last failed attempt."""

    attempt: int
    message: str
    seconds_left: float = 0  # of the sleep before the next


class Owed(NamedTuple):
    """A decision that is on record, and has yet to be acted on."""

    decision: RecoveryDecision
    notes_only: bool = False  # its turn died when its steps may have acted, and none may act twice


@dataclass
class Progress:
    """A run keeps it up as it goes, and a resumed one folds it from the log by the same methods."""

    rounds: int = 0
    tool_calls: int = 0
    usage: Usage = field(default_factory=Usage)
    unknown_requests: int = 0
    failures_in_a_row: int = 0  # of requests
    cut: bool = False  # a partial text was stored as the last response
    finish_reason: str | None = None  # of the last response
    turns: int = 1  # as an edit counts them: a note after a response begins another
    rounds_at_input: int = 0
    recoveries: Counter[str] = field(default_factory=Counter)
    escalated: set[str] = field(default_factory=set)
    owed: dict[str, Owed] = field(default_factory=dict)  # by scenario
    mends_requests: bool = False
    failed: dict[str, Failed] = field(default_factory=dict)
    watch: LoopWatch = field(default_factory=LoopWatch)
    watched: set[str] = field(default_factory=set)  # the keys of the calls that it has seen
    looping: str | None = None  # the cause of a tool loop that has no decision yet

    def count_request(self, usage: Usage, finish_reason: str | None, *, stored: bool) -> None:
        self.owed.clear()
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
        self.owed[decision.scenario] = Owed(decision)
        self.mends_requests |= "repair_history" in decision.steps
        if decision.scenario == "tool_loop":
            self.looping = None
        if decision.action == "recover":
            self.recoveries[decision.scenario] += 1
        else:
            self.escalated.add(decision.scenario)
