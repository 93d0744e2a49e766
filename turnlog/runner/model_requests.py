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
from turnlog.domain.finish_reasons import INTERRUPTED, MALFORMED, ending
from turnlog.domain.results import Call, Usage
from turnlog.formats import get_format
from turnlog.projections.transcript.result import Transcript
from turnlog.runner.budgets import add_usage
from turnlog.runner.callbacks import call_back, one_line
from turnlog.runner.history_recovery import mend
from turnlog.runner.jobs import calls_to_detach, hand_over, mark_of
from turnlog.runner.messages import text_messages
from turnlog.runner.providers.base import PolicyRefusal, ProviderError, Reply, Request, text_of
from turnlog.runner.providers.errors import DEGRADED
from turnlog.runner.providers.replies import cannot_store, plain_reply, require_reply
from turnlog.runner.run_state import HandedOver, Run, notify
from turnlog.runner.stopping import unless_leaving

PARTIAL_MARK = "[This response was cut off here.]"


class _StreamListener:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.usage = Usage()  # known once the response is whole

    async def __call__(self, event: Any, text: str = "", reasoning: str = "") -> None:
        if event is not None and (hook := self._run.config.hooks.on_stream_event) is not None:
            await call_back(hook, event)
        if reasoning:
            self.reasoning.append(reasoning)
            await self._run.publish("reasoning", text=reasoning)
            await notify(self._run.sink, "reasoning", reasoning)
        if text:
            self.text.append(text)
            await self._run.publish("text", text=text)
            await notify(self._run.sink, "text", text)


async def ask_model(run: Run, transcript: Transcript) -> list[Call] | None:
    """Return the calls to deal with, or None if nothing is left to answer. Raises `ProviderError`."""
    if run.is_leaving:
        raise HandedOver
    config, result = run.config, run.result
    provider, tools = run.provider, list(config.tools.values())
    request = run.request = Request(transcript, config.instructions, tools, config.streaming, provider)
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
        if isinstance(error, PolicyRefusal):
            await run.publish("reset")
        run.progress.count_request(listener.usage, None, stored=False)
        cancelled = isinstance(error, asyncio.CancelledError | HandedOver)
        detail = error.detail if isinstance(error, ProviderError) else type(error).__name__
        with suppress(TurnlogError):  # it would hide the request's own error, and the next write raises it anyway
            await report(
                outcome="cancelled" if cancelled else "error",
                seconds=time.perf_counter() - started,
                usage=listener.usage,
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
    pieces = [("reasoning", listener.reasoning, reply.reasoning), ("text", listener.text, reply.text)]
    unstreamed = [(kind, whole) for kind, heard, whole in pieces if whole and not heard]
    for kind, whole in unstreamed:  # before the commit: text that is published after it counts as the next response's
        await run.publish(kind, text=whole)
    open_calls = await _store(run, reply, report)
    for kind, whole in unstreamed:
        await notify(run.sink, kind, whole)
    return open_calls


async def keep_partial(run: Run) -> None:
    """If a turn ends on half an answer, store that text, since the user has read it."""
    result, format = run.result, run.provider.format
    if result.partial and result.text.strip():
        text = result.text if result.stopped else f"{result.text}\n{PARTIAL_MARK}"  # a stop has a notice of its own
        with suppress(TurnlogError):  # an interrupted turn can store nothing; the store has kept what it published
            await run.turn.append(text_messages(format, "model", text), format, partial=True)


async def _respond(run: Run, request: Request, listener: _StreamListener) -> Reply:
    provider = run.provider
    with RequestSpan(run.chat.id, provider.name, provider.model, stream=request.stream) as span:
        instructions = "\n\n".join(filter(None, (request.instructions, text_of(request.system))))
        span.sent(lambda: jsonio.parse(request.messages_json), provider.format, instructions)
        try:
            reply = await _checked_reply(run, request, listener)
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
    return reply


async def _checked_reply(run: Run, request: Request, listener: _StreamListener) -> Reply:
    async with unless_leaving(run):
        reply = require_reply(run.provider, await run.provider.respond(request, listener))
    listener.usage, run.own_usage = reply.usage, add_usage(run.own_usage, reply.usage)
    try:
        return plain_reply(run.provider, reply)
    except InvalidRequest as error:
        raise cannot_store(run.provider, error) from error


async def _store(run: Run, reply: Reply, report: partial[Any]) -> list[Call] | None:
    """Store a response. Commits are most of a round's cost, so this one also claims its calls or ends the turn."""
    format, ended = run.provider.format, ending(reply.finish_reason)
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
        if not reply.messages:
            await run.publish("reset")
        specs = [spec for spec in specs if not spec.hosted]
        is_last = ended == "refusal" or not (specs or ended == "pause")
        sound = [] if is_last else _sound_calls(run, reply, specs)
        ready, detached = _calls_to_claim(run, specs, sound), await calls_to_detach(run, sound)
        # A stream's last chunk says how the turn ended, so a turn that publishes ends in a commit of its own.
        ends_turn = is_last and not run.publishes
        stored = await report(
            messages=reply.messages,
            format=format,
            waiting=_calls_that_wait(run, specs),
            detached=detached,
            cut_off=[mark_of(spec) for spec in specs if mark_of(spec) in reply.cut_off],
            start=list(ready),
            ends_turn=ends_turn,
            unless_unread=ends_turn and ended != "refusal",
        )
    except (ProviderError, InvalidRequest, TurnEnded) as error:  # the tokens were spent all the same
        run.progress.count_request(reply.usage, None, stored=False)
        await report(
            outcome="error", error=one_line(error.detail), partial_text=run.result.text if run.result.partial else None
        )
        if isinstance(error, InvalidRequest):
            raise cannot_store(run.provider, error) from error
        raise
    run.progress.count_request(reply.usage, reply.finish_reason, stored=True)
    run.progress.tool_calls += len(specs)
    if is_last:
        return [] if stored.unread and ended != "refusal" else None  # a message has come meanwhile
    await hand_over(run, [call for call in stored.detached if mark_of(call) in detached])
    run.started = {call.key: (call, ready[call.call_id]) for call in stored.started}
    arguments = {mark_of(spec): spec.arguments for spec in specs}
    return [*stored.open_calls, *[replace(call, arguments=arguments.get(mark_of(call))) for call in stored.aborted]]


def _calls_that_wait(run: Run, specs: Sequence[CallSpec]) -> list[str]:
    tools = run.config.tools
    return [mark_of(s) for s in specs if (t := tools.get(s.name)) and (t.on_client or t.needs_approval)]


def _sound_calls(run: Run, reply: Reply, specs: Sequence[CallSpec]) -> list[CallSpec]:
    """The calls that the response's own commit may act on: within the budget, whole, and sharing no id."""
    progress, ids = run.progress, [spec.call_id for spec in specs]
    usage = add_usage(progress.usage, reply.usage)
    if run.config.budget.exceeded(progress.rounds + 1, progress.tool_calls + len(specs), usage):
        return []
    return [s for s in specs if (not s.call_id or ids.count(s.call_id) == 1) and mark_of(s) not in reply.cut_off]


def _calls_to_claim(run: Run, specs: Sequence[CallSpec], sound: Sequence[CallSpec]) -> dict[str, dict[str, Any]]:
    """The arguments of the calls that will run at once, by id. Others stay unclaimed, free to run after a crash."""
    config = run.config
    if config.hooks.before_tool:
        return {}
    ready: dict[str, dict[str, Any]] = {}
    for spec in specs[: config.parallel_tools]:
        tool = config.tools.get(spec.name)
        if spec not in sound or tool is None or tool.on_client or tool.needs_approval or tool.enqueue is not None:
            break
        if not spec.call_id or (tool.serial and ready):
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
