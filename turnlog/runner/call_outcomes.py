"""The ways in which a run closes a call: with an output, with an abort, or by learning that someone else has."""

from __future__ import annotations

from typing import Any

from turnlog.client.threads import uninterrupted
from turnlog.domain.errors import AlreadyAnswered, Unavailable
from turnlog.domain.events import Reason
from turnlog.domain.ids import minted_version
from turnlog.domain.results import Call
from turnlog.domain.texts import abort_text
from turnlog.runner.callbacks import one_line
from turnlog.runner.resume import stored_output
from turnlog.runner.retries import Failure, backoff
from turnlog.runner.run_state import Run

_STORE_TRIES = 5


async def record_output(run: Run, call: Call, facts: dict[str, Any]) -> bool:
    """Store an output, which a short outage must not lose. Returns False if someone else's came first."""

    async def report() -> None:
        if (await run.turn.report_attempt(call.key, **facts)).status == "late":
            run.had_late_output = True

    async def again() -> None:
        for attempt in range(1, _STORE_TRIES):
            await run.config.sleep(backoff(attempt, 0.25, 2))
            try:
                return await report()
            except Unavailable:
                if attempt == _STORE_TRIES - 1:
                    raise

    try:
        try:
            await report()
        except Unavailable:
            await uninterrupted(again())
    except AlreadyAnswered:
        return False
    return True


async def record_failure(run: Run, call: Call, failure: Failure, **facts: Any) -> None:
    """Close a call with an error output."""
    text = error_text(failure)
    if await record_output(run, call, failure_facts(failure) | facts | {"output": text}):
        await run.closed(call.key, status="error", output=text, attempts=facts.get("attempt", 0), failure=failure)


async def abort(
    run: Run,
    call: Call,
    reason: Reason,
    failure: Failure | None = None,
    attempts: int = 0,
    *,
    never_ran: bool = False,
    note: str | None = None,
) -> None:
    note = note if failure is None else one_line(failure.message)
    try:
        aborted = await run.turn.abort(call.key, reason, note=note, never_ran=never_ran)
    except AlreadyAnswered:
        return await read_closed_calls(run)
    text = abort_text(aborted.reason or reason, aborted.outcome or "unknown", note)
    if run.calls[call.key].status in ("pending", "waiting", "detached"):
        await run.closed(call.key, status="aborted", output=text, attempts=attempts, failure=failure)
    return None


async def read_closed_calls(run: Run) -> None:
    """Read from the log how the calls that this run has not closed itself have fared."""
    if not (keys := run.unclosed()):
        return
    for event in await run.chat.events(after=min(minted_version(key) or 0 for key in keys)):
        data = event.data
        if data.get("key") not in keys:
            continue
        if event.type == "ToolCallAborted":
            await run.closed(data["key"], status="aborted", output=data["text"])
        elif event.type in ("ToolOutputRecorded", "ToolCallDetached"):
            keys.remove(data["key"])
            await run.closed(data["key"], status="error" if data["is_error"] else "ok", output=stored_output(data))


def failure_facts(failure: Failure) -> dict[str, Any]:
    detail = one_line(failure.message)
    return {"outcome": "error", "failure": failure.kind, "disposition": failure.disposition, "error": detail}


def error_text(failure: Failure) -> str:
    tried = f" It was tried {failure.attempts} time(s)." if failure.attempts else ""
    return f"Error ({failure.kind}): {failure.message}{tried}"
