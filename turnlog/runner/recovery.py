"""Deciding on a recovery, putting it on record, and taking its steps."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable

from turnlog.projections.transcript.result import Transcript
from turnlog.runner import compaction
from turnlog.runner.callbacks import call_back, logger, one_line
from turnlog.runner.history_recovery import repair_history, set_aside_rejected
from turnlog.runner.messages import text_messages
from turnlog.runner.providers.base import ProviderError
from turnlog.runner.recovery_rules import NEXT_PROVIDER, NOTES, TRANSIENT, RecoveryDecision, decide, note_text
from turnlog.runner.results import RunError
from turnlog.runner.retries import backoff
from turnlog.runner.run_state import Run, StopLoop, notify

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8


async def recover_request(run: Run, error: ProviderError) -> None:
    """Return if the request is to be made again, to this provider or to the next."""
    scenario = error.scenario
    is_unsolved = scenario is None or (scenario == "broken_history" and not _has_attempt(run, scenario))
    if is_unsolved and _has_attempt(run, "rejected_history") and await set_aside_rejected(run, error):
        scenario = "rejected_history"
    decision = _decide(run, scenario or "provider_error", error.detail, error.retry_after)
    gives_up = scenario is None or decision.action == "escalate"
    if gives_up and (error.down or scenario in TRANSIENT) and run.provider_index + 1 < len(run.config.providers):
        return await _go_to_next_provider(run, decision, decision.reason if scenario else error.detail)
    if scenario is None:
        raise StopLoop("error", RunError("provider_error", one_line(error.detail)))
    await _record(run, decision)
    if decision.action == "recover":
        await _drop_response(run, decision)
    return await _take_steps(run, scenario, error)


async def _go_to_next_provider(run: Run, last: RecoveryDecision, cause: str) -> None:
    down, following = [f"{p.name}/{p.model}" for p in run.config.providers[run.provider_index :][:2]]
    reason = one_line(f"{down} is down, so {following} takes over. {cause}")
    decision = RecoveryDecision(last.scenario, "recover", last.attempts + 1, reason, (NEXT_PROVIDER,))
    await _record(run, decision)
    # The turn may well succeed, and then nothing else would draw attention to a wrong key.
    logger.warning("Turn %s goes on with %s, as %s is down: %s", run.turn.id, following, down, last.scenario)
    await _drop_response(run, decision)
    run.provider_index += 1


async def _drop_response(run: Run, decision: RecoveryDecision) -> None:
    run.result.text, run.result.reasoning, run.result.partial = "", "", False
    await run.publish("reset")
    await notify(run.sink, "error", RunError(decision.scenario, decision.reason, retrying=True, decision=decision))


async def raise_scenario(run: Run, scenario: str | None, cause: str) -> None:
    """Decide on what a tool or a policy has raised. Do it before closing the call, or a crash may lose it."""
    if scenario is not None and scenario not in run.progress.pending_recoveries:
        await _record(run, _decide(run, scenario, cause))


async def recover_from_calls(run: Run) -> None:
    """Take the steps that the last calls asked for. A note is a user's message, so all calls must have closed."""
    progress = run.progress
    if (cause := progress.looping) is not None:
        progress.looping = None
        await raise_scenario(run, "tool_loop", cause)
    for scenario in list(progress.pending_recoveries):
        await _take_steps(run, scenario)


async def relieve_pressure(run: Run, transcript: Transcript) -> bool:
    """Act before the provider has to refuse. Returns True if the transcript may have changed."""
    for scenario, cause in compaction.pressures(run, transcript):
        if scenario not in run.progress.escalated:  # an estimate is no reason to fail a turn
            decision = _decide(run, scenario, cause)
            await _record(run, decision)
            if decision.action == "recover":
                await _take_steps(run, scenario)
                return True
            del run.progress.pending_recoveries[scenario]
    return False


async def add_note(run: Run, scenario: str, notes: list[str]) -> None:
    format = run.provider.format
    await run.turn.append(text_messages(format, "user", note_text(scenario, notes)), format)
    run.progress.count_input()


def _has_attempt(run: Run, scenario: str) -> bool:
    return _decide(run, scenario, "").action == "recover"


def _decide(run: Run, scenario: str, cause: str, retry_after: float | None = None) -> RecoveryDecision:
    recovery = run.config.recovery
    return decide(
        recovery.all_recipes,
        run.progress.recoveries,
        scenario,
        one_line(cause)[:800],
        retry_after=retry_after,
        longest_wait=recovery.longest_wait_seconds,
    )


async def _record(run: Run, decision: RecoveryDecision) -> None:
    run.progress.count_decision(decision)  # at once, since a parallel call may raise the same
    # On record before its steps, so that a step which kills the process is not tried for ever.
    await run.turn.report_recovery(
        decision.scenario, decision.action, attempts=decision.attempts, reason=decision.reason, steps=decision.steps
    )
    run.result.recoveries.append(decision)


async def _take_steps(run: Run, scenario: str, error: ProviderError | None = None) -> None:
    decision, notes_only = run.progress.pending_recoveries.pop(scenario)
    if decision.action == "escalate":
        raise StopLoop("error", RunError(scenario, decision.reason, decision=decision))
    notes = []
    for name in decision.steps:
        step = run.config.recovery.steps.get(name, NOTES.get(name))
        if isinstance(step, str):
            notes.append(step)
        elif notes_only:
            continue
        elif step is not None:
            if note := await call_back(step, run.turn, decision):
                notes.append(str(note))
        elif name in _ACTIONS:  # a resumed turn may name a step that only the earlier runner had
            await _ACTIONS[name](run, error)
    if any(notes):
        await add_note(run, scenario, notes)


async def _retry_once(run: Run, error: ProviderError | None) -> None:
    if error is not None and error.retry_after is not None:
        await run.config.sleep(error.retry_after)
    elif error is None or error.scenario == "provider_degraded":
        pause = backoff(max(1, run.progress.failures_in_a_row), _FIRST_PAUSE, _LONGEST_PAUSE)
        await run.config.sleep(random.uniform(pause / 2, pause))


_ACTIONS: dict[str, Callable[[Run, ProviderError | None], Awaitable[None]]] = {
    "retry_once": _retry_once,
    "refresh_runtime_profile": compaction.refresh_runtime_profile,
    "reduce_prompt_budget": compaction.reduce_prompt_budget,
    "compact_history": compaction.compact_history,
    "repair_history": repair_history,
}
