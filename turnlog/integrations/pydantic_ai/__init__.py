"""pydantic-ai: a capability.

agent = Agent(model, capabilities=[TurnlogCapability(store)])
await agent.run(text, conversation_id="ticket-42")
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require

require("pydantic-ai", "pydantic_ai")

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, UserPromptNode
from pydantic_ai import messages as pm
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed, ToolFailedError, ToolRetryError
from pydantic_ai.models import ModelRequestContext

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.domain.commands import OnBusy
from turnlog.integrations._shared.codec import CHAT
from turnlog.integrations._shared.history import FrameworkHistory
from turnlog.integrations._shared.turns import TurnOptions, access, aholding, off_loop
from turnlog.integrations.pydantic_ai._parts import Piece, Pieces, join, output_piece, split

__all__ = ["TurnlogCapability"]


@dataclass
class TurnlogCapability(AbstractCapability[Any]):
    """Makes each run a turn of the conversation that its `conversation_id` names. Any runs may share it."""

    store: Store | AsyncStore
    _: KW_ONLY
    lease_seconds: float = 30
    on_busy: OnBusy = "reject"
    wait_seconds: float = 30
    _history: FrameworkHistory[Piece] = field(init=False, repr=False, compare=False, default=None)  # type: ignore[arg-type]

    _response: pm.ModelResponse | None = field(init=False, repr=False, compare=False, default=None)
    _output_calls: list[pm.ToolCallPart] = field(init=False, repr=False, compare=False, default_factory=list)

    def __post_init__(self) -> None:
        access(self.store)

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
        async with aholding(self.store, ctx.conversation_id or "", CHAT, options) as journal:
            self._history = FrameworkHistory(journal, Pieces())
            result: AgentRunResult[Any] = await handler()
            await off_loop(self.store, self._end, result)
        return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Restore before the first node, which refuses a new prompt after calls that have no outputs."""
        if isinstance(node, UserPromptNode):
            pieces = split(ctx.messages)
            prompted = node.user_prompt is not None or _ends_in_a_prompt(pieces)
            closing = prompted and node.deferred_tool_results is None
            if closing or not pieces:
                mended = await off_loop(self.store, self._history.open, pieces, closing=closing)
                if mended != pieces:
                    ctx.messages[:] = join(mended, ctx.conversation_id, ctx.run_id if pieces else None)
        return node

    async def process_history(self, ctx: RunContext[Any], messages: list[pm.ModelMessage]) -> list[pm.ModelMessage]:
        pieces = split(messages)
        mended = await off_loop(self.store, self._history.before_model, pieces)
        return messages if mended == pieces else join(mended, ctx.conversation_id, ctx.run_id)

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
        started = [call.tool_call_id for call in self._output_calls]  # an output function passes no tool hook
        await off_loop(self.store, self._history.write_ahead, Piece(response), waiting, started, watched=watched)
        return response

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: pm.ToolCallPart, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        history = self._history
        responses = [message for message in ctx.messages if isinstance(message, pm.ModelResponse)]
        messages = ctx.messages
        if self._response is not None and all(r.timestamp != self._response.timestamp for r in responses[-1:]):
            # `run_stream` runs the tools of its last response before that is in the history.
            messages, responses = [*messages, self._response], [self._response]
        issued = responses[-1] if responses else None
        if issued is None or all(part.tool_call_id != call.tool_call_id for part in issued.tool_calls):
            return await handler(args)  # a tool that another tool calls is part of that tool
        key, stored = await off_loop(self.store, history.claim, split(messages), call.tool_call_id)
        if stored is not None:
            return _result(stored)
        try:
            result = await handler(args)
        except (ApprovalRequired, CallDeferred):
            history.journal.paused.add(key)
            raise
        except (ToolRetryError, ToolFailedError) as error:
            part = error.tool_failed if isinstance(error, ToolFailedError) else error.tool_retry
            if isinstance(part, pm.ToolReturnPart):
                await off_loop(self.store, history.record, key, Piece(pm.ModelRequest([]), (part,)))
            raise
        await off_loop(self.store, history.record, key, output_piece(call, result))
        return result

    def _end(self, result: AgentRunResult[Any]) -> None:
        history, journal = self._history, self._history.journal
        history.after_run(split(result.all_messages()))
        open_calls = {call.call_id: call.key for call in journal.view.state.open_calls}
        if isinstance(result.output, DeferredToolRequests):
            journal.paused.update(open_calls.values())
        elif self._output_calls and (key := open_calls.get(self._output_calls[0].tool_call_id)):
            # `run_stream` answers its output tool only after the run has ended.
            history.record(key, output_piece(self._output_calls[0], "Final result processed."))


def _ends_in_a_prompt(pieces: list[Piece]) -> bool:
    """A UI adapter puts the prompt in the history. What a tool added to a paused run only looks like one."""
    if not pieces or Pieces().role(pieces[-1]) != "user":
        return False
    runs = [piece.message.run_id for piece in pieces if not piece.parts]
    return pieces[-1].message.run_id is None or [pieces[-1].message.run_id] != runs[-1:]


def _result(stored: Piece) -> pm.ToolReturn[Any]:
    part, *more = stored.parts
    assert isinstance(part, pm.ToolReturnPart)
    if part.outcome != "success":
        raise ToolFailed(part.model_response_str(wrap_if_error=False))
    content = next((extra.content for extra in more if isinstance(extra, pm.UserPromptPart)), None)
    return pm.ToolReturn(part.content, content=content, metadata=part.metadata)
