"""Run hooks that store each call before its tool runs, and each output as soon as its tool ends."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any, Literal, ParamSpec, TypeVar

from agents import (
    AgentsException,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    ItemHelpers,
    LocalShellTool,
    ModelResponse,
    OutputGuardrailTripwireTriggered,
    RunHooks,
    RunState,
    ShellTool,
    Tool,
    handoff,
)
from agents.lifecycle import RunHooksBase
from agents.tool_context import ToolContext

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.client.tracing import RequestSpan, ToolSpan
from turnlog.domain.errors import TurnlogError
from turnlog.domain.results import Usage
from turnlog.integrations._shared.rejections import repair_rejection
from turnlog.integrations._shared.turns import LeasedRun, off_loop
from turnlog.integrations.openai_agents import _items
from turnlog.integrations.openai_agents._replay import CaughtUp

P = ParamSpec("P")
R = TypeVar("R")
# The hooks of these tools are not told the call's id.
_KINDS = {ShellTool: "shell", LocalShellTool: "local_shell", ApplyPatchTool: "apply_patch", ComputerTool: "computer"}


class WriteAheadHooks(RunHooksBase[Any, Any]):
    def __init__(self, store: Store | AsyncStore, run: LeasedRun[Any], inner: RunHooks[Any] | None) -> None:
        if not isinstance(inner, RunHooksBase | None):
            raise TypeError(f"hooks must be RunHooks, not {type(inner).__name__}.")
        self._store = store
        self._run = run
        self._inner = inner or RunHooks[Any]()
        self._tools: dict[str, tuple[str, ToolSpan]] = {}  # those that are running, with their keys, by call id
        self._asking: Any = None  # the agent whose request is under way
        self._request: RequestSpan | None = None
        self._judged: Any = None  # the agent whose last response has come before a handoff's filter or a guardrail
        self._is_final = False
        self._holds_removed_text = False  # the SDK's own copy of the input may, from which it makes each request
        self._replay: Literal["due", "given"] | None = None  # how far a stored response is, if one stands in
        run.on_redaction = self._note_redaction

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """After any other error than a guardrail's, what the SDK did not add was lost and not withheld."""
        try:
            async with self._run.stopping():
                yield
        except BaseException as error:
            self._end_spans(error)
            if isinstance(error, OutputGuardrailTripwireTriggered):
                await self.in_store(self._run.withhold, held=True, erase=True)
            elif isinstance(error, Exception):
                await self.repair_rejection(error)  # for the next run's sake
            raise
        self._end_spans(None)
        await self.in_store(self._withhold)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """Stand around a run whose response comes from the log. In place of a second request it raises `CaughtUp`."""
        self._replay = "due"
        try:
            yield
        finally:
            self._replay = None

    async def repair_rejection(self, error: Exception) -> Any:
        """Set aside what the provider refused in the last request. If that changed anything, give its agent."""
        agent, self._asking = self._asking, None
        if agent is None or not await self.in_store(repair_rejection, self._run.turn, error):
            return None
        self._end_spans(error)
        return agent

    def resume(self, state: RunState[Any, Any]) -> None:
        """Check a saved run against the log, before the SDK goes on with it."""
        _items.refuse_an_erased_run(self._run, [i for r in state._model_responses[-1:] for i in r.to_input_items()])
        with self._run.lock:
            self._run.tail.shown()
            page = self._run.tail.page
        if page.protected:  # a redaction or a guardrail may have come while it was paused
            self._holds_removed_text = True
        self._claim_agent_tools(state)

    def _claim_agent_tools(self, state: RunState[Any, Any]) -> None:
        """Claim the calls of the agents that a saved run is about to resume. Raises if one has been resumed before."""
        paused = state._last_processed_response
        outputs = (item.to_input_item() for item in state._generated_items if item.type == "tool_call_output_item")
        answered = {output.get("call_id") for output in outputs}
        for made in paused.functions if paused else ():
            call = made.tool_call
            if made.function_tool._is_agent_tool and call.call_id not in answered:
                item = {
                    "type": "function_call",
                    "call_id": call.call_id,
                    "name": call.name,
                    "arguments": call.arguments,
                }
                if (key := _items.claim_again(self._run, item)) is not None:
                    span = ToolSpan(
                        self._run.turn.conversation_id,
                        call.name,
                        call_id=call.call_id,
                        key=key,
                        arguments=call.arguments,
                    )
                    self._tools[call.call_id] = key, span

    def heard(self, agent: Any, text: str) -> None:
        """The reader of a stream may lag behind the run. No guardrail ever passes a text that was cut off."""
        if self._asking is not None and not agent.output_guardrails:
            self._run.streamed.append(text)

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: str | None, input_items: Any) -> None:
        if self._replay == "due":
            return
        await self.in_store(self._before_model)
        if self._replay == "given":
            raise CaughtUp(agent)
        _items.drop_first_try(self._run, input_items)  # it is the list that the SDK is about to send
        if self._holds_removed_text:
            input_items[:] = await self.in_store(_items.without_removed_text, self._run, input_items)
        await self._inner.on_llm_start(context, agent, system_prompt, input_items)
        self._end_spans(None)
        self._asking = agent
        self._request = RequestSpan(self._run.turn.conversation_id, *_provider_and_model(agent))
        self._request.sent(lambda: input_items, self._run.codec.format, system_prompt)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        if self._replay is not None:
            self._replay = "given"
            return
        items, (span, self._request) = response.to_input_items(), (self._request, None)
        self._asking = None
        self._run.streamed.clear()
        if span is not None:
            format = self._run.codec.format
            span.answered(usage=_usage(response), response_id=response.response_id, messages=items, format=format)
            span.end()
        await self._inner.on_llm_end(context, agent, response)
        direct = {tool.name for tool in agent.tools if getattr(tool, "needs_approval", False) is False}
        named = {tool.name for tool in agent.tools}
        # A handoff's callback runs with no claim.
        handoffs = bool(agent.handoffs) and any(
            item.type == "function_call" and item.name not in named for item in response.output
        )
        await self.in_store(_items.write_ahead, self._run, items, direct, handoffs)

    async def on_tool_start(self, context: Any, agent: Any, tool: Tool) -> None:
        await self._inner.on_tool_start(context, agent, tool)  # first, so that a tool it stops is known as not run
        if isinstance(context, ToolContext) and isinstance(tool, FunctionTool | CustomTool):
            approved = tool.needs_approval is True or bool(context.is_tool_approved(tool.name, context.tool_call_id))
            key = await self.in_store(_items.claim, self._run, _call_item(context, tool), approved=approved)
            id, call_id = self._run.turn.conversation_id, context.tool_call_id
            span = ToolSpan(id, tool.name, call_id=call_id, key=key, arguments=context.tool_arguments)
            self._tools[call_id] = key, span
            if getattr(tool, "_is_agent_tool", False) or _awaits_guardrail(agent, tool):
                self._run.pause(key)
        elif kind := next((kind for cls, kind in _KINDS.items() if isinstance(tool, cls)), None):
            await self.in_store(
                _items.claim_kind, self._run, kind, approved=bool(getattr(tool, "needs_approval", False))
            )

    async def on_tool_end(self, context: Any, agent: Any, tool: Tool, result: object) -> None:
        if isinstance(context, ToolContext) and context.tool_call_id in self._tools:
            key, span = self._tools.pop(context.tool_call_id)
            if _awaits_guardrail(agent, tool):
                span.end()
            else:
                span.returned(result)
                span.end()
                await self.in_store(self._run.record, key, _output_item(context, tool, result))
        await self._inner.on_tool_end(context, agent, tool, result)

    async def on_agent_start(self, context: Any, agent: Any) -> None:
        await self._inner.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Any, output: Any) -> None:
        self._judged, self._is_final = agent, True
        await self._inner.on_agent_end(context, agent, output)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        # An input filter may keep this output from the session, and the call would then be aborted.
        offered = [entry if isinstance(entry, Handoff) else handoff(entry) for entry in from_agent.handoffs]
        outputs = {entry.tool_name: entry.get_transfer_message(to_agent) for entry in offered}
        await self.in_store(_items.record_first, self._run, outputs)
        self._judged, self._is_final = from_agent, False
        await self._inner.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    def _end_spans(self, error: BaseException | None) -> None:
        """No hook hears of a request or a tool that fails."""
        spans = [self._request, *(span for _, span in self._tools.values())]
        self._request, self._tools = None, {}
        for span in filter(None, spans):
            span.end(error)

    def _note_redaction(self, _: object) -> None:
        self._holds_removed_text = True

    def _before_model(self) -> None:
        self._run.require_no_removal()
        self._withhold()
        self._run.require_running()
        self._run.recorder.require_uncancelled()
        self._run.before_request()

    def _withhold(self) -> None:
        """The SDK has added all that it means to keep of the last response."""
        agent, self._judged = self._judged, None
        if agent is not None:
            held = bool(agent.output_guardrails) and agent.tool_use_behavior != "run_llm_again"
            self._run.withhold(held=held, erase=self._is_final)
        self._run.settle()

    async def in_store(self, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return await off_loop(self._store, work, *args, **kwargs)
        except TurnlogError as error:
            raise _passable(error.code)(error.detail, **error.fields) from error


@cache
def _passable(code: str) -> type[TurnlogError]:
    """The SDK turns any exception of a tool hook into a `UserError`, unless it is one of its own."""
    error = TurnlogError.by_code.get(code, TurnlogError)
    return type(error.__name__, (error, AgentsException), {"__module__": "turnlog"})


def _provider_and_model(agent: Any) -> tuple[str, str | None]:
    """A hook sees only the agent's own model, and not one that the run's configuration puts in its place."""
    name = getattr(agent.model, "model", agent.model)
    is_openais = isinstance(agent.model, str | None) or type(agent.model).__name__.startswith("OpenAI")
    return "openai" if is_openais else "unknown", name if isinstance(name, str) else None


def _usage(response: ModelResponse) -> Usage:
    used = response.usage
    if not used.requests:
        return Usage()
    cached, reasoning = used.input_tokens_details.cached_tokens, used.output_tokens_details.reasoning_tokens
    return Usage(used.input_tokens, used.output_tokens, cached, reasoning_tokens=reasoning)


def _awaits_guardrail(agent: Any, tool: Any) -> bool:
    """A tool's result can be the run's final output, which must not be stored before its guardrails pass it."""
    behavior = agent.tool_use_behavior
    final = tool.name in behavior["stop_at_tool_names"] if isinstance(behavior, dict) else behavior != "run_llm_again"
    return final and bool(agent.output_guardrails)


def _call_item(context: ToolContext[Any], tool: Any) -> dict[str, Any]:
    item = {"call_id": context.tool_call_id, "name": context.tool_name}
    if isinstance(tool, CustomTool):
        return item | {"type": "custom_tool_call", "input": context.tool_arguments}
    return item | {"type": "function_call", "arguments": context.tool_arguments}


def _output_item(context: ToolContext[Any], tool: Any, result: object) -> Any:
    if isinstance(tool, CustomTool) or context.tool_call is None:
        return {"type": "custom_tool_call_output", "call_id": context.tool_call_id, "output": result}
    try:
        return ItemHelpers.tool_call_output_item(context.tool_call, result, output_json_schema=tool.output_json_schema)
    except (AgentsException, ValueError):  # the text of an error, which no schema describes
        return ItemHelpers.tool_call_output_item(context.tool_call, result)
