"""One agent's runs, kept in step with its conversation."""

from __future__ import annotations

import asyncio
import math
import re
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from strands import Agent
from strands.hooks import AfterModelCallEvent, AfterToolCallEvent, BeforeModelCallEvent, MessageAddedEvent
from strands.interrupt import InterruptException
from strands.middleware import (
    ExecuteToolContext,
    ExecuteToolStage,
    InvokeModelContext,
    InvokeModelStage,
    ModelStopReason,
    ToolResultEvent,
)
from strands.tools._tool_helpers import generate_missing_tool_result_content
from strands.types._events import ToolInterruptEvent
from strands.types.content import Message
from strands.types.event_loop import Usage
from strands.types.exceptions import EventLoopException

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.domain.errors import TurnEnded, TurnlogError, UnknownConversation
from turnlog.integrations._shared.adoption import refuse_a_workers_turn
from turnlog.integrations._shared.records import Records
from turnlog.integrations._shared.rejections import MOST_REPAIRS
from turnlog.integrations._shared.turns import (
    LeasedRun,
    TurnOptions,
    aholding,
    conversation,
    holding,
    off_loop,
    unleased,
)
from turnlog.integrations.strands._messages import StrandsMessages
from turnlog.integrations.strands._state import SavedAgent

_PLACE = re.compile(r"messages[\[./]\d")
_END = 8  # messages, among which the last answer still stands
_LAST = math.inf  # as a hook's order: after those of the application, which may redact


class AgentHooks:
    def __init__(
        self, store: Store | AsyncStore, conversation_id: str, options: TurnOptions, agent: Agent, records: Records
    ) -> None:
        self._store, self._id, self._options, self._agent = store, conversation_id, options, agent
        self._codec = StrandsMessages()
        self._saved = SavedAgent(records, agent, conversation_id)
        self._busy = self._stopped = False
        self._run: LeasedRun[Message] | None = None
        self._keys: dict[str, str] = {}  # of the calls that run, by their ids
        self._waits: set[asyncio.Timeout] = set()  # of the steps under way
        self._unstored = False  # a message has been added since the log last saw the history
        self._answered: list[Message] = []  # the answer that was last stored, after the message before it

    def attach(self) -> None:
        agent = self._agent
        log = unleased(self._store, self._id, self._codec)
        if not self._saved.load(log):
            agent.messages[:] = log.messages() or agent.messages
        self._drop_partial_results()
        agent.add_hook(self._message_added, MessageAddedEvent, order=_LAST)
        agent.add_hook(self._before_model, BeforeModelCallEvent, order=_LAST)
        agent.add_hook(self._after_model, AfterModelCallEvent, order=_LAST)
        agent.add_hook(self._after_tool, AfterToolCallEvent, order=_LAST)
        agent.add_middleware(InvokeModelStage, self._invoke_model)
        agent.add_middleware(ExecuteToolStage, self._execute_tool)
        # Strands acts on the prompt and the history before its first hook: it refuses a new message during an
        # interrupt, and answers hanging calls as failed. The lease and the repair have to come before that.
        stream = agent.stream_async
        agent.stream_async = lambda prompt=None, **more: self._stream(stream, prompt, more)  # type: ignore[method-assign]

    def save(self) -> None:
        """Store the messages and the state now."""
        with self._leased() as run:
            self._store_all(run)

    def redact(self, message: Message) -> None:
        """Overwrite the stored form of the last user message, or of the last results."""
        with self._leased() as run:
            run.amend([message])

    @contextmanager
    def _leased(self) -> Iterator[LeasedRun[Message]]:
        if self._run is not None:
            yield self._run
        else:
            with holding(self._store, self._id, self._codec, self._options) as run:
                self._saved.load_if_removed(run)
                yield run

    async def _stream(self, stream: Callable[..., Any], prompt: Any, options: dict[str, Any]) -> AsyncIterator[Any]:
        if self._busy:  # Strands has its own rules for a second call of one agent object
            async with aclosing(stream(prompt, **options)) as events:
                async for event in events:
                    yield event
            return
        refuse_a_workers_turn(conversation(self._store, self._id), "Strands")
        self._busy, self._stopped = True, False
        try:
            async with (
                aholding(self._store, self._id, self._codec, self._options) as run,
                run.calling_on_stop(self._stop),
            ):
                await off_loop(self._store, self._open, run, prompt)
                self._run = run
                try:
                    async with aclosing(stream(prompt, **options)) as events:
                        async for event in events:
                            run.streamed += [event["data"]] if "data" in event else []
                            yield event
                except BaseException as error:
                    with suppress(TurnlogError):
                        await off_loop(self._store, self._store_all, run)
                    if isinstance(error, EventLoopException) and isinstance(error.original_exception, TurnlogError):
                        raise error.original_exception from None
                    raise
                await off_loop(self._store, self._store_all, run)
        finally:
            self._busy, self._run = False, None
            self._keys.clear()

    def _stop(self) -> None:
        """Strands' own cancellation waits for a tool or a stalled model, so those are cut off too."""
        self._stopped = True
        self._agent.cancel()
        for wait in self._waits:
            wait.reschedule(0)

    async def _until_stopped(self, events: AsyncGenerator[Any, None], last: Any) -> AsyncGenerator[Any, None]:
        """Pass on a step's events. If the run is stopped meanwhile, cancel the step, and end with `last`."""
        async with aclosing(events):
            while True:
                try:
                    async with asyncio.timeout(None) as wait:
                        self._waits.add(wait)
                        event = await anext(events, None)
                except TimeoutError:
                    if not wait.expired():
                        raise
                    yield last
                    return
                finally:
                    self._waits.discard(wait)
                if event is None:
                    return
                yield event

    def _open(self, run: LeasedRun[Message], prompt: Any) -> None:
        run.on_redaction = self._saved.redact
        self._saved.load(run)
        self._name_messages()
        if _resumes(prompt):
            self._drop_partial_results()
        else:
            self._saved.withdraw_interrupts()
            run.tail.keep()
            self._adopt(run.open(self._agent.messages))

    def _store_all(self, run: LeasedRun[Message]) -> None:
        try:
            run.require_no_removal()
        except (TurnEnded, UnknownConversation):
            self._answered = []
            self._saved.discard_changes(run)
            raise
        run.tail.keep()
        self._follow_answer(run)
        self._name_messages()
        run.tail.keep()
        run.after_run(self._agent.messages)
        self._saved.save(run)

    def _follow_answer(self, run: LeasedRun[Message]) -> None:
        """An answer is stored at once, and a hook may still redact, replace or remove it as the invocation ends."""
        answered, self._answered = self._answered, []
        if len(answered) < 2:
            return
        end = {message.get("tracking_id"): message for message in self._agent.messages[-_END:]}
        before, answer = (end.get(message.get("tracking_id")) for message in answered)
        if answer is not None:
            run.amend([answer])
        elif before is not None:  # else a conversation manager may have dropped both
            run.amend([], answered[1:])

    async def _message_added(self, event: MessageAddedEvent) -> None:
        message, run = event.message, self._run
        if message["role"] != "assistant":
            self._unstored = True
            return
        if run is not None and self._stopped:  # Strands' "Cancelled by user". The log will say how the turn ended
            self._agent.messages.pop()
            return
        if run is not None:
            run.streamed.clear()
        calls = [block["toolUse"]["toolUseId"] for block in message["content"] if "toolUse" in block]
        if not calls:  # an answer, or the end of a direct call such as `agent.tool.lookup()`
            await off_loop(self._store, self.save)
            self._answered = self._agent.messages[-2:] if run is not None else []
        elif run is not None:
            if self._unstored:
                await off_loop(self._store, run.after_run, self._agent.messages[:-1])
            # Any call may be interrupted for a person. A background task starts its tool without a claim.
            watched = getattr(self._agent, "_background_tasks", True) is None  # if Strands renames it, assume so
            await off_loop(self._store, run.write_ahead, [message], calls, watched=watched)

    async def _before_model(self, event: BeforeModelCallEvent) -> None:
        def reconcile(run: LeasedRun[Message]) -> None:
            run.streamed.clear()  # of a try that failed
            self._follow_answer(run)
            self._adopt(run.before_model(self._agent.messages))
            self._unstored = False
            self._saved.save(run)

        if self._run is not None:
            await off_loop(self._store, reconcile, self._run)

    async def _after_model(self, event: AfterModelCallEvent) -> None:
        """If the provider has refused a part of the history, set that aside, and ask again."""
        error, agent = event.exception, self._agent
        if self._run is None or error is None or event.retry or event.attempt_count > MOST_REPAIRS:
            return
        # Bedrock counts from the start of what it was sent. Its error lacks the request, by which to correct that.
        if (
            agent.conversation_manager.removed_message_count
            and _PLACE.search(str(error))
            and not hasattr(error, "request")
        ):
            return
        if repaired := await off_loop(self._store, self._run.repair_rejection, error, agent.messages):
            self._adopt(repaired)
            event.retry = True

    def _invoke_model(self, context: InvokeModelContext, proceed: Any) -> AsyncGenerator[Any, None]:
        nothing: Message = {"role": "assistant", "content": []}
        usage: Usage = {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
        return self._until_stopped(proceed(context), ModelStopReason("cancelled", nothing, usage, {"latencyMs": 0}))

    async def _execute_tool(self, context: ExecuteToolContext, proceed: Any) -> AsyncGenerator[Any, None]:
        run, call_id, key = self._run, context.tool_use["toolUseId"], None
        # A direct call is in no response. A background task's call is answered already, and has a context of its own.
        if run is not None and type(context) is ExecuteToolContext and self._was_called(call_id):
            key, stored = await off_loop(self._store, run.claim, call_id, self._agent.messages)
            if stored is not None:
                yield ToolResultEvent(stored["content"][0]["toolResult"])
                return
            self._keys[call_id] = key
        paused, stand_in = False, ToolResultEvent(generate_missing_tool_result_content([call_id])[0]["toolResult"])
        try:
            async with aclosing(self._until_stopped(proceed(context), stand_in)) as events:
                async for event in events:
                    if event is stand_in:  # it is no result, so the turn's end aborts the call
                        self._keys.pop(call_id, None)
                    paused = isinstance(event, ToolInterruptEvent)
                    yield event
        except InterruptException:
            paused = True
            raise
        finally:
            if paused and run is not None and key is not None:
                run.pause(self._keys.pop(call_id))

    async def _after_tool(self, event: AfterToolCallEvent) -> None:
        if self._run is not None and not event.retry and (key := self._keys.pop(event.tool_use["toolUseId"], None)):
            output: Message = {"role": "user", "content": [{"toolResult": event.result}]}
            with suppress(TurnEnded):  # Strands would take it for the tool's error. The next step raises it again
                await off_loop(self._store, self._run.record, key, output)

    def _was_called(self, call_id: str) -> bool:
        response = next((message for message in reversed(self._agent.messages) if message["role"] == "assistant"), None)
        return response is not None and call_id in dict(self._codec.split(response)[0].calls)

    def _adopt(self, mended: Sequence[Message]) -> None:
        if mended is not self._agent.messages:
            self._agent.messages[:] = mended

    def _name_messages(self) -> None:
        """Give an id to the messages that the application has put at the end of the history."""
        for message in reversed(self._agent.messages):
            if "tracking_id" in message:
                break
            message["tracking_id"] = str(uuid.uuid4())

    def _drop_partial_results(self) -> None:
        """Strands resumes a response only if it is the last message. The log gives back its finished results."""
        groups = self._codec.group(self._codec.items(self._agent.messages[-2:]))
        if len(groups) == 1 and groups[0].outputs and groups[0].unanswered:
            self._agent.messages.pop()


def _resumes(prompt: Any) -> bool:
    """Say whether a prompt goes on with the last response: it is none, a checkpoint, or answers to interrupts."""
    if isinstance(prompt, list):
        return all(isinstance(block, dict) and "interruptResponse" in block for block in prompt)
    return not isinstance(prompt, str)
