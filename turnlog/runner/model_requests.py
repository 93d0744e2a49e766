"""The first half of a round: asking the model, and storing what came of it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from turnlog.client.tracing import RequestSpan
from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidRequest, TurnEnded, TurnlogError
from turnlog.domain.results import Call, Usage
from turnlog.formats import get_format
from turnlog.projections.transcript.result import Transcript
from turnlog.runner.budgets import add_usage
from turnlog.runner.callbacks import call_back
from turnlog.runner.history_recovery import mend
from turnlog.runner.logs import one_line
from turnlog.runner.providers.base import (
    INTERRUPTED,
    MALFORMED,
    PolicyRefusal,
    ProviderError,
    Reply,
    Request,
    ending,
    text_of,
)
from turnlog.runner.providers.errors import DEGRADED
from turnlog.runner.run_state import Run, notify

PARTIAL_MARK = "[This response was cut off here.]"


class _StreamListener:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.text: list[str] = []
        self.reasoning: list[str] = []

    async def __call__(self, event: Any, text: str = "", reasoning: str = "") -> None:
        if event is not None and (hook := self._run.config.hooks.on_stream_event) is not None:
            await call_back(hook, event)
        if reasoning:
            self.reasoning.append(reasoning)
            await notify(self._run.sink, "reasoning", reasoning)
        if text:
            self.text.append(text)
            await notify(self._run.sink, "text", text)


async def ask_model(run: Run, transcript: Transcript) -> list[Call] | None:
    """Return the calls to deal with, or None if the model has finished. Raises `ProviderError`."""
    config, result = run.config, run.result
    provider = config.provider
    request = run.request = Request(transcript, config.instructions, list(config.tools.values()), config.streaming)
    if config.hooks.before_request is not None:
        await call_back(config.hooks.before_request, request)
    if run.progress.mends_requests and "repair_history" not in config.recovery.steps:
        mend(request, provider)

    report = partial(run.turn.report_request, provider.name, provider.model, attempt=run.progress.failures_in_a_row + 1)
    listener, started = _StreamListener(run), time.perf_counter()
    try:
        reply = await _respond(run, request, listener)
    except (Exception, asyncio.CancelledError) as error:
        result.text, result.reasoning = map(_joined, (listener.text, listener.reasoning))
        result.partial = bool(result.text) and not isinstance(error, PolicyRefusal)
        run.progress.count_request(Usage(), None, stored=False)
        cancelled = isinstance(error, asyncio.CancelledError)
        detail = error.detail if isinstance(error, ProviderError) else type(error).__name__
        with suppress(TurnlogError):  # it would hide the request's own error, and the next write raises it anyway
            await report(
                outcome="cancelled" if cancelled else "error",
                seconds=time.perf_counter() - started,
                error=None if cancelled else one_line(detail),
                partial_text=result.text or None,
            )
        raise
    report = partial(
        report,
        seconds=time.perf_counter() - started,
        usage=reply.usage,
        raw_usage=reply.raw_usage,
        finish_reason=_label(reply.finish_reason),
        provider_response_id=_label(reply.id),
    )
    result.text, result.reasoning = _joined([reply.text]), _joined([reply.reasoning])
    result.partial = bool(result.text) and reply.finish_reason in INTERRUPTED
    open_calls = await _store(run, reply, report)
    await listener(None, "" if listener.text else reply.text, "" if listener.reasoning else reply.reasoning)
    return open_calls


async def keep_partial(run: Run) -> None:
    """If a turn ends on half an answer, store that text with a mark, since the user has read it."""
    if run.result.partial and run.result.text.strip():
        message = {"role": "assistant", "content": f"{run.result.text}\n{PARTIAL_MARK}"}
        with suppress(TurnlogError):
            await run.turn.append([message], run.config.provider.format)


async def _respond(run: Run, request: Request, listener: _StreamListener) -> Reply:
    provider = run.config.provider
    with RequestSpan(run.chat.id, provider.name, provider.model, stream=request.stream) as span:
        instructions = "\n\n".join(filter(None, (request.instructions, text_of(request.system))))
        span.sent(lambda: jsonio.parse(request.messages_json), provider.format, instructions)
        try:
            reply = await provider.respond(request, listener)
        except ProviderError as error:
            span.failed(error.scenario or "provider_error")
            raise
        span.answered(
            usage=reply.usage,
            finish_reason=_label(reply.finish_reason),
            response_id=_label(reply.id),
            messages=reply.messages,
            format=provider.format,
        )
    run.own_usage = add_usage(run.own_usage, reply.usage)
    return reply


async def _store(run: Run, reply: Reply, report: partial[Any]) -> list[Call] | None:
    """Store a response. Commits are most of a round's cost, so this one also claims its calls or ends the turn."""
    format, ended = run.config.provider.format, ending(reply.finish_reason)
    try:
        if reply.finish_reason in (*INTERRUPTED, *MALFORMED):
            raise ProviderError(f"The response ended with the finish reason `{reply.finish_reason}`.", DEGRADED)
        # The format alone says which calls count. It leaves out those of a model that declined and was replaced.
        read = get_format(format).read
        specs = [call for message in reply.messages for entry in read(message) for call in entry.calls]
        if not (specs or reply.text.strip() or ended == "pause"):
            if ended != "refusal":
                raise ProviderError("The response has no text and no calls.", "empty_model_response")
            reply = replace(reply, messages=[])
        specs = [spec for spec in specs if not spec.hosted]
        is_last = ended == "refusal" or not (specs or ended == "pause")
        ready = {} if is_last else _calls_to_claim(run, reply, specs)
        stored = await report(
            messages=reply.messages,
            format=format,
            waiting=_calls_that_wait(run, specs),
            cut_off=[spec.call_id for spec in specs if spec.call_id in reply.cut_off],
            start=list(ready),
            ends_turn=is_last,
        )
    except (ProviderError, InvalidRequest, TurnEnded) as error:  # the tokens were spent all the same
        run.progress.count_request(reply.usage, None, stored=False)
        await report(
            outcome="error", error=one_line(error.detail), partial_text=run.result.text if run.result.partial else None
        )
        if isinstance(error, InvalidRequest):
            raise ProviderError(f"The response cannot be stored: {error.detail}", DEGRADED) from error
        raise
    run.progress.count_request(reply.usage, reply.finish_reason, stored=True)
    run.progress.tool_calls += len(specs)
    if is_last:
        return None
    run.started = {call.key: (call, ready[call.call_id]) for call in stored.started}
    arguments = {spec.call_id: spec.arguments for spec in specs}
    return [*stored.open_calls, *[replace(call, arguments=arguments.get(call.call_id)) for call in stored.aborted]]


def _calls_that_wait(run: Run, specs: Sequence[CallSpec]) -> list[str]:
    tools = run.config.tools
    return [s.call_id or s.name for s in specs if (t := tools.get(s.name)) and (t.on_client or t.needs_approval)]


def _calls_to_claim(run: Run, reply: Reply, specs: Sequence[CallSpec]) -> dict[str, dict[str, Any]]:
    """The arguments of the calls that will run at once, by id. Others stay unclaimed, free to run after a crash."""
    config, progress, ids = run.config, run.progress, [spec.call_id for spec in specs]
    usage = add_usage(progress.usage, reply.usage)
    if config.hooks.before_tool or config.budget.exceeded(progress.rounds + 1, progress.tool_calls + len(specs), usage):
        return {}
    ready: dict[str, dict[str, Any]] = {}
    for spec in specs[: config.parallel_tools]:
        tool = config.tools.get(spec.name)
        if tool is None or tool.on_client or tool.needs_approval or (tool.serial and ready):
            break
        if not spec.call_id or ids.count(spec.call_id) > 1 or spec.call_id in reply.cut_off:
            break
        try:
            ready[spec.call_id] = tool._read_arguments(spec.arguments)
        except Exception:  # dispatch reports it, after the response has been stored
            break
        if tool.serial:
            break
    return ready


def _joined(pieces: list[str]) -> str:
    return jsonio.without_surrogates("".join(pieces))


def _label(value: object) -> str | None:
    return None if value is None else one_line(str(value))
