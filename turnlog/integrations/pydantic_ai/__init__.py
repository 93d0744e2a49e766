"""pydantic-ai: a capability.

agent = Agent(model, capabilities=[TurnlogCapability(store)])
await agent.run(text, conversation_id="ticket-42")
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require

require("pydantic-ai", "pydantic_ai")

import asyncio
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from pydantic_ai import (
    AgentRunResult,
    DeferredToolRequests,
    DeferredToolResults,
    RetryModelRequest,
    RunContext,
    UserPromptNode,
)
from pydantic_ai import messages as pm
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ReinjectSystemPrompt
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    ToolFailed,
    ToolFailedError,
    ToolRetryError,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.client.worker import handled_turn
from turnlog.domain.commands import OnBusy
from turnlog.domain.errors import TurnEnded
from turnlog.integrations._shared.rejections import MOST_REPAIRS
from turnlog.integrations._shared.turns import LeasedRun, TurnOptions, aholding, off_loop, threads_of
from turnlog.integrations.pydantic_ai._parts import PartCodec, Portion, output_item, returned
from turnlog.projections.transcript.step_page import LoggedCall, LoggedStep

__all__ = ["TurnlogCapability"]

_FINAL = "Final result processed."  # pydantic-ai's output for the call that ends a run


@dataclass
class TurnlogCapability(AbstractCapability[Any]):
    """Makes each run a turn of the conversation that its `conversation_id` names. Any runs may share it."""

    store: Store | AsyncStore
    _: KW_ONLY
    lease_seconds: float = 30
    on_busy: OnBusy = "reject"
    wait_seconds: float = 30
    _run: LeasedRun[pm.ModelMessage] = field(init=False, repr=False, compare=False)
    _codec: PartCodec = field(init=False, repr=False, compare=False)
    _repairs: int = field(init=False, repr=False, compare=False, default=0)  # of the request under way
    _messages: list[pm.ModelMessage] = field(init=False, repr=False, compare=False, default_factory=list)
    _response: pm.ModelResponse | None = field(init=False, repr=False, compare=False, default=None)
    _output_calls: list[pm.ToolCallPart] = field(init=False, repr=False, compare=False, default_factory=list)
    _replayed: dict[str, LoggedCall] = field(init=False, repr=False, compare=False, default_factory=dict)
    _approved: set[str] = field(init=False, repr=False, compare=False, default_factory=set)
    _processed: set[str] = field(init=False, repr=False, compare=False, default_factory=set)  # by an output function
    _has_lost_output: bool = field(init=False, repr=False, compare=False, default=False)

    def __post_init__(self) -> None:
        threads_of(self.store)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        # It must see a history before any trimming, and a tool's result after any guard.
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return replace(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        options = TurnOptions(lease_seconds=self.lease_seconds, on_busy=self.on_busy, wait_seconds=self.wait_seconds)
        self._codec = PartCodec(ctx.conversation_id)
        id = ctx.conversation_id or ""
        async with aholding(self.store, id, self._codec, options, handled_turn.get()) as self._run:
            loop = asyncio.get_running_loop()
            self._run.on_stop(lambda: loop.call_soon_threadsafe(ctx.cancel))
            try:
                result: AgentRunResult[Any] = await handler()
            except BaseException:
                if self._messages and isinstance(last := self._messages[-1], pm.ModelResponse):
                    self._run.streamed = [last.text or ""] if last.state == "interrupted" else []
                raise
            await off_loop(self.store, self._end, result)
        if self._has_lost_output:
            await off_loop(self.store, self._run.turn.end)
            raise TurnEnded("The output function has answered in the turn that this one resumes. Its value is gone.")
        return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Restore before the first node, which refuses a new prompt after calls that have no outputs."""
        if isinstance(node, UserPromptNode):
            self._codec.run_id = ctx.run_id if ctx.messages else None
            prompted = node.user_prompt is not None or _ends_in_a_prompt(ctx.messages)
            if (prompted or self._run.adoption) and node.deferred_tool_results is None:
                mended = await off_loop(self.store, self._open, ctx.messages)
                if mended is not ctx.messages:
                    ctx.messages[:] = mended
            elif not ctx.messages:
                ctx.messages[:] = await off_loop(self.store, self._run.messages)
            self._codec.run_id = ctx.run_id
        return node

    async def process_history(self, ctx: RunContext[Any], messages: list[pm.ModelMessage]) -> list[pm.ModelMessage]:
        self._repairs, self._messages = 0, ctx.messages  # the run's own list, which `wrap_run` is not shown
        self._processed, self._has_lost_output = set(), False
        mended = await off_loop(self.store, self._run.before_model, messages)
        return messages if mended is messages else list(mended)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """pydantic-ai gives its `system_prompt` only to an empty history, which a worker's never is."""
        if self._run.adoption is None:
            return request_context
        return await ReinjectSystemPrompt[Any]().before_model_request(ctx, request_context)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """In a replayed response, answer for the calls that are approved, or closed already."""
        results = DeferredToolResults()
        for call in requests.approvals:
            if (logged := self._replayed_call(call)) and (logged.is_closed or logged.key in self._approved):
                results.approvals[call.tool_call_id] = True  # a closed one's claim gives its stored output
        for call in requests.calls:
            if (logged := self._replayed_call(call)) and logged.is_closed:
                _, stored = await off_loop(self.store, self._run.claim, call.tool_call_id, ctx.messages)
                assert stored is not None
                try:
                    results.calls[call.tool_call_id] = _result(stored)
                except ToolFailed as failure:
                    results.calls[call.tool_call_id] = failure
        return results if results.approvals or results.calls else None

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> pm.ModelResponse:
        if self._repairs < MOST_REPAIRS:
            repaired = await off_loop(self.store, self._run.repair_rejection, error, ctx.messages)
            if repaired is not None:
                self._repairs += 1
                ctx.messages[:] = repaired
                raise RetryModelRequest from error
        raise error

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Each attempt starts again from the messages of the first."""
        if not self._repairs:
            return request_context
        repaired = await off_loop(self.store, self._run.with_edits, request_context.messages)
        return replace(request_context, messages=list(repaired))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: pm.ModelResponse
    ) -> pm.ModelResponse:
        kinds = {tool.name: tool.kind for tool in request_context.model_request_parameters.function_tools}
        deferred = {call.tool_call_id: kinds.get(call.tool_name) for call in response.tool_calls}
        waiting = [id for id, kind in deferred.items() if kind in ("unapproved", "external")]
        watched = "external" not in deferred.values()  # those run elsewhere, with no claim
        finals = {tool.name for tool in request_context.model_request_parameters.output_tools}
        self._response = response
        self._output_calls = [call for call in response.tool_calls if call.tool_name in finals]
        started = self._processed  # `run_stream` calls an output function before its response comes here
        await off_loop(
            self.store, self._run.write_ahead, [response], waiting, approvals=waiting, started=started, watched=watched
        )
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: pm.ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        run, messages = self._run, self._history_with(call, ctx.messages)
        if messages is None:
            return await handler(args)  # a tool that another tool calls is part of that tool
        logged = self._replayed_call(call)
        if logged and logged.state == "waiting" and logged.claimed and not ctx.tool_call_approved:
            raise ApprovalRequired  # it has paused before, and must not begin again until that is decided
        key, stored = await off_loop(self.store, run.claim, call.tool_call_id, messages)
        if stored is not None:
            return _result(stored)
        try:
            result = await handler(args)
        except (ApprovalRequired, CallDeferred):
            run.pause(key)
            raise
        except (ToolRetryError, ToolFailedError) as error:
            part = error.tool_failed if isinstance(error, ToolFailedError) else error.tool_retry
            if isinstance(part, pm.ToolReturnPart):
                await off_loop(self.store, run.record, key, output_item(part))
            raise
        await off_loop(self.store, run.record, key, returned(call, result))
        return result

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        """An output function passes no tool hook, and must run only once too. Plain data is just read again."""
        run, call = self._run, output_context.tool_call
        if call is None or not output_context.has_function or call.tool_call_id in self._processed:
            return await handler(output)
        self._processed.add(call.tool_call_id)
        if (messages := self._history_with(call, ctx.messages)) is None:
            return await handler(output)
        key, stored = await off_loop(self.store, run.claim, call.tool_call_id, messages)
        if stored is not None and self._replayed_call(call):
            if not _is_final(stored):
                raise ModelRetry(str(getattr(stored.parts[0], "content", "")))
            self._has_lost_output = True
            return None
        result = await handler(output)
        if stored is None and not ctx.partial_output:
            await off_loop(self.store, run.record, key, returned(call, _FINAL))
        return result

    def _history_with(self, call: pm.ToolCallPart, messages: list[pm.ModelMessage]) -> list[pm.ModelMessage] | None:
        """Give the history up to the last response, unless that has not made the call."""
        issued = _last_response(messages)
        if self._response is not None and (issued is None or issued.timestamp != self._response.timestamp):
            # `run_stream` runs the tools of its last response before that is in the history.
            messages, issued = [*messages, self._response], self._response
        return messages if issued and call.tool_call_id in {part.tool_call_id for part in issued.tool_calls} else None

    def _open(self, messages: list[pm.ModelMessage]) -> Sequence[pm.ModelMessage]:
        run = self._run
        if run.adoption is None or (step := run.adoption.response(run.recorder) or self._final_response()) is None:
            return run.open(messages)
        self._replayed, self._approved = {call.call_id: call for call in run.tail.calls(step)}, run.adoption.approved
        return run.replay(messages) or run.up_to(messages, step)

    def _final_response(self) -> LoggedStep | None:
        """The response with whose output tool a turn had answered, before it was cut short."""
        run = self._run
        if run.turn.resumes is None or (last := next(run.tail.backwards(), None)) is None:
            return None
        return last if any(_is_final(item.value) for item in run.recorder.read(last)) else None

    def _replayed_call(self, call: pm.ToolCallPart) -> LoggedCall | None:
        """The call as it was when the run began, until the model has answered again."""
        return self._replayed.get(call.tool_call_id) if self._response is None else None

    def _end(self, result: AgentRunResult[Any]) -> None:
        run = self._run
        run.after_run(result.all_messages())
        open_calls = {call.call_id: call.key for call in run.tail.open_calls}
        if isinstance(result.output, DeferredToolRequests):
            for key in open_calls.values():
                run.pause(key)
        elif self._output_calls and (final := open_calls.get(self._output_calls[0].tool_call_id)):
            # `run_stream` answers its output tool only after the run has ended.
            run.record(final, returned(self._output_calls[0], _FINAL))


def _is_final(output: pm.ModelMessage | Portion) -> bool:
    return any(isinstance(part, pm.ToolReturnPart) and part.content == _FINAL for part in output.parts)


def _last_response(messages: list[pm.ModelMessage]) -> pm.ModelResponse | None:
    return next((message for message in reversed(messages) if isinstance(message, pm.ModelResponse)), None)


def _ends_in_a_prompt(messages: list[pm.ModelMessage]) -> bool:
    """A UI adapter puts the prompt in the history. What a tool added to a paused run only looks like one."""
    parts = messages[-1].parts if messages else ()
    if not parts or not isinstance(parts[-1], pm.UserPromptPart | pm.RetryFeedbackPart):
        return False
    response = _last_response(messages)
    return messages[-1].run_id is None or response is None or messages[-1].run_id != response.run_id


def _result(stored: pm.ModelMessage) -> pm.ToolReturn[Any]:
    part, *more = stored.parts
    assert isinstance(part, pm.ToolReturnPart)
    if part.outcome != "success":
        raise ToolFailed(part.model_response_str(wrap_if_error=False))
    content = next((extra.content for extra in more if isinstance(extra, pm.UserPromptPart)), None)
    return pm.ToolReturn(part.content, content=content, metadata=part.metadata)
