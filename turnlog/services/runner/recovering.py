"""Deciding on a recovery, putting it on record, and taking its steps."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable

from turnlog.domain.recovery import NOTES, RecoveryDecision, decide, note_text
from turnlog.domain.retries import backoff
from turnlog.projections.transcript import Transcript
from turnlog.services.runner import shrinking
from turnlog.services.runner.calling import brief, resolve
from turnlog.services.runner.mending import repair_history
from turnlog.services.runner.providers.base import ProviderError
from turnlog.services.runner.results import RunError
from turnlog.services.runner.run import Run, Stop, tell

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8


async def recover_request(run: Run, error: ProviderError) -> None:
    """Return if the request is to be made again."""
    if error.scenario is None:
        raise Stop("error", RunError("provider_error", brief(error.detail)))
    decision = await _decide(run, error.scenario, error.detail, error.retry_after)
    if decision.action == "escalate":
        raise _escalation(decision)
    run.result.text, run.result.reasoning, run.result.partial = "", "", False
    await tell(run.sink, "error", RunError(error.scenario, decision.reason, retrying=True, decision=decision))
    await _take_steps(run, decision, error)


async def recover_signals(run: Run) -> None:
    """Follow what tools and policies have raised. A note is a user's message, so it must wait for every call."""
    signals, run.signals = run.signals, {}
    for scenario, cause in signals.items():
        decision = await _decide(run, scenario, cause)
        if decision.action == "escalate":
            raise _escalation(decision)
        await _take_steps(run, decision, None)


async def relieve_pressure(run: Run, transcript: Transcript) -> bool:
    """Act before the provider has to refuse. Returns True if the transcript may have changed."""
    for scenario, cause in shrinking.pressures(run, transcript):
        if scenario not in run.progress.escalated:  # an estimate is no reason to fail a turn
            decision = await _decide(run, scenario, cause)
            if decision.action == "recover":
                await _take_steps(run, decision, None)
                return True
    return False


async def add_note(run: Run, scenario: str, notes: list[str]) -> None:
    await run.turn.append([{"role": "user", "content": note_text(scenario, notes)}], run.config.provider.format)
    run.progress.count_input()


async def _decide(run: Run, scenario: str, cause: str, retry_after: float | None = None) -> RecoveryDecision:
    recovery = run.config.recovery
    decision = decide(
        recovery.all_recipes, run.progress.recoveries, scenario, brief(cause)[:800], retry_after=retry_after,
        longest_wait=recovery.longest_wait_seconds,
    )  # fmt: skip
    # On record before its steps, so that a step which kills the process is not tried for ever.
    await run.turn.report_recovery(
        scenario, decision.action, attempts=decision.attempts, reason=decision.reason, steps=decision.steps
    )
    run.progress.count_decision(scenario, decision.action)
    run.result.recoveries.append(decision)
    return decision


def _escalation(decision: RecoveryDecision) -> Stop:
    return Stop("error", RunError(decision.scenario, decision.reason, decision=decision))


async def _take_steps(run: Run, decision: RecoveryDecision, error: ProviderError | None) -> None:
    notes = []
    for name in decision.steps:
        step = run.config.recovery.steps.get(name, NOTES.get(name))
        if step is None:
            await _ACTIONS[name](run, error)
        elif note := step if isinstance(step, str) else await resolve(step, run.turn, decision):
            notes.append(str(note))
    if notes:
        await add_note(run, decision.scenario, notes)


async def _retry_once(run: Run, error: ProviderError | None) -> None:
    if error is not None and error.retry_after is not None:
        await run.config.sleep(error.retry_after)
    elif error is None or error.scenario == "provider_degraded":
        pause = backoff(max(1, run.progress.failures_in_a_row), _FIRST_PAUSE, _LONGEST_PAUSE)
        await run.config.sleep(random.uniform(pause / 2, pause))


_ACTIONS: dict[str, Callable[[Run, ProviderError | None], Awaitable[None]]] = {
    "retry_once": _retry_once,
    "refresh_runtime_profile": shrinking.refresh_runtime_profile,
    "reduce_prompt_budget": shrinking.reduce_prompt_budget,
    "compact_history": shrinking.compact_history,
    "repair_history": repair_history,
}
