"""The loop: ask the model, close its calls, and go round until it has finished or something ends the turn."""

from __future__ import annotations

from collections.abc import Sequence

from turnlog.domain.errors import TurnEnded
from turnlog.domain.finish_reasons import ending
from turnlog.domain.results import Call, CallsOpen
from turnlog.projections.transcript.result import Transcript
from turnlog.runner.dispatch import close_calls
from turnlog.runner.jobs import enqueue_left_over
from turnlog.runner.messages import is_answer, visible_text
from turnlog.runner.model_requests import ask_model
from turnlog.runner.providers.base import ProviderError
from turnlog.runner.recovery import add_note, recover_from_calls, recover_request, relieve_pressure
from turnlog.runner.results import FinishReason, RunError
from turnlog.runner.run_state import Run, StopLoop, notify


async def run_rounds(run: Run, calls: Sequence[Call], *, has_input: bool) -> FinishReason:
    """Returns why the model stopped, or raises `StopLoop`."""
    await enqueue_left_over(run)
    while True:
        await close_calls(run, calls)
        calls = ()
        # Checked here, so that no request is paid for whose response the store would refuse.
        if run.turn.cancelled or (run.had_late_output and (await run.chat.info()).turn_id != run.turn.id):
            raise TurnEnded(f"Turn {run.turn.id} was ended by someone else while its tools ran.")
        if has_input or run.calls:  # a resumed turn may be finished already, and then no budget applies
            await _check_budget(run)
        await recover_from_calls(run)
        try:
            transcript = await run.turn.transcript(run.provider.format, profile=run.provider.profile)
        except CallsOpen as blocked:
            calls = blocked.calls
            continue
        if not has_input:
            has_input = True
            if not run.progress.cut and await _had_finished(run, transcript):
                break
            await _check_budget(run)
            if run.turn.resumes and run.turn is run.worker_turn:
                await run.publish("reset")  # a reader may have half a response from the turn before
            if run.progress.cut:
                await add_note(run, "provider_degraded", ["Your last response was cut off. Go on from there."])
                continue
        if await relieve_pressure(run, transcript):
            continue
        try:
            if (asked := await ask_model(run, transcript)) is None:
                break
            calls = asked
        except ProviderError as error:
            await recover_request(run, error)
    ended = ending(run.progress.finish_reason)
    return "stop" if ended == "pause" else ended


async def _check_budget(run: Run) -> None:
    if (budget := run.over_budget()) is not None:
        run.result.budget = budget
        if budget == "max_rounds":
            await notify(run.sink, "round_limit", run.config.budget.rounds)
        raise StopLoop("budget_exceeded")


async def _had_finished(run: Run, transcript: Transcript) -> bool:
    """Without a new message, the history may have nothing left to answer."""
    messages, ended = transcript.messages, ending(run.progress.finish_reason)
    if messages and not is_answer(run.provider.format, messages[-1]):
        return ended == "refusal"  # a response that a filter stopped left no message
    if ended == "pause":
        return False
    if not messages or not run.progress.rounds:
        raise StopLoop("error", RunError("nothing_to_answer", "No message waits for an answer."))
    run.result.text = visible_text(run.provider.format, messages[-1])
    await notify(run.sink, "text", run.result.text)
    return True
