"""What a turn does when something goes wrong: one recipe for each scenario, and a limit on attempts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from turnlog.domain.texts import RECOVERY_NOTE

RECIPES: Mapping[str, tuple[str, ...]] = {
    "provider_degraded": ("retry_once",),
    "empty_model_response": ("retry_once",),
    "context_window": ("refresh_runtime_profile", "reduce_prompt_budget", "compact_history", "narrow_request"),
    "prompt_budget_pressure": ("reduce_prompt_budget",),
    "history_pressure": ("compact_history",),
    "tool_loop": ("stop_repeating_tool_pattern", "narrow_request"),
    "verification_failed": ("fix_verification_failure",),
    "policy_correction": ("self_correct_tool_selection",),
    "mcp_workspace_read_blocked": ("use_builtin_workspace_tools",),
    "current_plan_scope_blocked": ("stay_on_planned_files",),
    "recent_file_evidence_missing": ("inspect_target_file",),
    "exact_line_window_required": ("inspect_exact_line_window",),
    "broken_history": ("repair_history", "retry_once"),
    "rejected_history": ("retry_once",),
}
TRANSIENT = ("provider_degraded", "empty_model_response")  # these share one budget
TRANSIENT_RETRIES = 3
# Each provider has attempts of its own at these.
OF_A_PROVIDER = (*TRANSIENT, "context_window", "prompt_budget_pressure", "broken_history", "rejected_history")
NEXT_PROVIDER = "next_provider"  # the step that puts a `Fallback`'s switch on record. It is in no recipe
_ATTEMPTS = {"rejected_history": 3}  # a provider names one fault at a time. Any other scenario has one attempt
SAME_RESULTS, ERRORS_IN_A_ROW = 3, 4

# The steps that tell the model something. A note is sent as a user's message, so no tool's text goes into it.
NOTES: Mapping[str, str] = {
    "narrow_request": "Take one small step next, and ask tools only for what that step needs.",
    "stop_repeating_tool_pattern": (
        "The last tool calls repeated themselves or kept failing. Do not make them again: "
        "use what they returned, try another way, or say what is in the way."
    ),
    "fix_verification_failure": "A check of your work failed. Read its output, fix the cause, and run it again.",
    "self_correct_tool_selection": "A policy refused that tool call. Choose a tool and arguments that it allows.",
    "use_builtin_workspace_tools": "Workspace files cannot be read through MCP. Use the built-in workspace tools.",
    "stay_on_planned_files": "That file is outside the current plan. Work only on the files that the plan names.",
    "inspect_target_file": "You have not read that file lately. Read it before you change it.",
    "inspect_exact_line_window": "Read the exact lines that you mean to change, and then make the edit again.",
}


@dataclass(frozen=True, slots=True)
class RecoveryDecision:
    scenario: str
    action: Literal["recover", "escalate"]
    attempts: int  # made in this turn, this one included if it recovers
    reason: str
    steps: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.action == "recover":
            line = f"{self.scenario}: recover by {', '.join(self.steps)} (attempt {self.attempts}): {self.reason}"
        else:
            line = f"{self.scenario}: escalate after {self.attempts} attempt(s): {self.reason}"
        return " ".join(line.split())


def decide(
    recipes: Mapping[str, Sequence[str]],
    spent: Mapping[str, int],
    scenario: str,
    cause: str,
    *,
    retry_after: float | None = None,
    longest_wait: float = float("inf"),
) -> RecoveryDecision:
    """Decide from the attempts that the turn has `spent` on each scenario. Deciding spends nothing."""
    transient = scenario in TRANSIENT
    made = sum(spent.get(name, 0) for name in (TRANSIENT if transient else (scenario,)))
    if not (steps := tuple(recipes.get(scenario, ()))):
        why = "It has no recipe."
    elif made >= (TRANSIENT_RETRIES if transient else _ATTEMPTS.get(scenario, 1)):
        why = "The turn has no attempt left."
    elif retry_after is not None and retry_after > longest_wait:
        why = f"The provider asks for a wait of {retry_after:g} s, and the limit is {longest_wait:g} s."
    else:
        return RecoveryDecision(scenario, "recover", made + 1, cause, steps)
    return RecoveryDecision(scenario, "escalate", made, f"{why} {cause}".strip())


def note_text(scenario: str, notes: Sequence[str]) -> str:
    return f"{RECOVERY_NOTE}{scenario}] {' '.join(notes)}"


class LoopWatch:
    """Notices a model that goes round in circles."""

    def __init__(self) -> None:
        self._seen: Counter[Hashable] = Counter()
        self._errors = 0

    def see(self, call_and_result: Hashable, *, is_error: bool) -> str | None:
        """Take in a finished call. Returns the cause if it closes a loop, and then starts counting anew."""
        self._seen[call_and_result] += 1
        self._errors = self._errors + 1 if is_error else 0
        if self._seen[call_and_result] >= SAME_RESULTS:
            cause = f"The same call gave the same result {SAME_RESULTS} times."
        elif self._errors >= ERRORS_IN_A_ROW:
            cause = f"{ERRORS_IN_A_ROW} tool calls in a row failed."
        else:
            return None
        self._seen.clear()
        self._errors = 0
        return cause
