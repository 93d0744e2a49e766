"""The events of a run. What is added goes as events, and any other change as a snapshot."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import takewhile, zip_longest

from ag_ui import core as ag

from turnlog.ui.ag_ui.messages import ag_messages
from turnlog.ui.ag_ui.requests import ApprovalPayload
from turnlog.ui.scenes import OUR_ID, PageExchange, Scene
from turnlog.ui.watching import Watcher


async def stream_run(
    watcher: Watcher, run: ag.RunAgentInput, asked: str | None, *, has_acted: bool
) -> AsyncIterator[list[ag.BaseEvent]]:
    """Stream a snapshot, and then the answer to the exchange that was `asked`, or else all that are under way."""
    yield [ag.RunStartedEvent(thread_id=run.thread_id, run_id=run.run_id, protocol_version=ag.PROTOCOL_VERSION)]
    writer, scene = RunWriter(watcher, run.messages), await watcher.look()
    ids = [asked] if asked else [exchange.id for exchange in scene.unfinished]
    exchange = scene.find(ids[0]) if ids else None
    yield list(writer.begin(scene, exchange if has_acted else None))
    for id, following in zip_longest(ids, ids[1:]):
        async for scene, exchange in watcher.follow(id):  # noqa: B007
            yield list(writer.update(scene))
        if not scene.has_moved_on(exchange, following):
            break
    if ids and (failure := scene.failure(exchange)):
        yield [*writer.end_text(), failed(failure)]
    else:
        outcome = _outcome(scene)
        yield [*writer.end_text(), ag.RunFinishedEvent(thread_id=run.thread_id, run_id=run.run_id, outcome=outcome)]


def failed(text: str) -> ag.BaseEvent:
    return ag.RunErrorEvent(message=text)


def _outcome(scene: Scene) -> ag.RunFinishedOutcome:
    calls = scene.stored[-1].calls if scene.stored else []
    schema = ApprovalPayload.model_json_schema()
    if interrupts := [
        ag.Interrupt(id=call.id, reason="tool_call", tool_call_id=call.id, response_schema=schema)
        for call in calls
        if call.stage == "approval"
    ]:
        return ag.RunFinishedInterruptOutcome(interrupts=interrupts)
    if scene.status == "stopped":
        return ag.RunFinishedCancelledOutcome()
    return ag.RunFinishedSuccessOutcome(pending_tool_call_ids=[call.id for call in calls if call.stage == "client"])


class RunWriter:
    def __init__(self, watcher: Watcher, held: Sequence[ag.Message]) -> None:
        self._watcher = watcher
        # What the page has, in its order. An activity is the page's own, and no snapshot of ours touches it.
        self._held: dict[str, ag.Message] = {message.id: message for message in held if message.role != "activity"}
        self._text: ag.Message | None = None  # the message that is streaming
        self._written: dict[str, tuple[PageExchange, list[ag.Message]]] = {}  # so that a new word costs one exchange

    def begin(self, scene: Scene, answered: PageExchange | None) -> Iterator[ag.BaseEvent]:
        """What is new in the exchange that is `answered` is left to `update`, however fast its worker was."""
        new = (
            {one.id for one in self._messages_of(answered) if one.role != "user"} - self._held.keys()
            if answered
            else ()
        )
        yield from self._snapshot([message for message in self._messages(scene) if message.id not in new])

    def update(self, scene: Scene) -> Iterator[ag.BaseEvent]:
        messages = self._messages(scene)
        for message in messages:
            if (old := self._held.get(message.id)) is not message and old != message:
                yield from self._add(old, message)
        if list(self._held.values()) != messages:
            yield from self._snapshot(messages)

    def end_text(self) -> Iterator[ag.BaseEvent]:
        ended, self._text = self._text, None
        if isinstance(ended, ag.ReasoningMessage):
            yield ag.ReasoningMessageEndEvent(message_id=ended.id)
            yield ag.ReasoningEndEvent(message_id=ended.id)
        elif ended is not None:
            yield ag.TextMessageEndEvent(message_id=ended.id)

    def _messages_of(self, exchange: PageExchange) -> list[ag.Message]:
        if (written := self._written.get(exchange.id)) is None or written[0] is not exchange:
            written = self._written[exchange.id] = exchange, list(ag_messages(self._watcher, exchange))
        return written[1]

    def _messages(self, scene: Scene) -> list[ag.Message]:
        """A client keeps its reasoning through a snapshot that has none, so reasoning that was dropped is emptied."""
        messages = [message for exchange in scene.exchanges for message in self._messages_of(exchange)]
        if not any(message.role == "reasoning" for message in messages):
            for place, old in enumerate(self._held.values()):
                if old.role == "reasoning":
                    messages.insert(place, ag.ReasoningMessage(id=old.id, content=""))
        return messages

    def _add(self, old: ag.Message | None, new: ag.Message) -> Iterator[ag.BaseEvent]:
        """Send what a message has gained, and note what the page then holds."""
        if isinstance(new, ag.ToolMessage) and old is None:
            yield from self.end_text()
            yield ag.ToolCallResultEvent(
                message_id=new.id, tool_call_id=new.tool_call_id, content=new.content, role="tool"
            )
            self._held[new.id] = new.model_copy(update={"error": None})
        if not isinstance(new, ag.AssistantMessage | ag.ReasoningMessage) or not isinstance(old, type(new) | None):
            return
        had, text = (old.content if old else None) or "", new.content or ""
        if not text.startswith(had):
            return
        if text != had:
            yield from self._write_text(new, text[len(had) :])
        known = (old.tool_calls if isinstance(old, ag.AssistantMessage) else None) or []
        made = [call for call in getattr(new, "tool_calls", None) or () if call.id not in {one.id for one in known}]
        for call in made:
            yield from self.end_text()
            yield ag.ToolCallStartEvent(
                tool_call_id=call.id, tool_call_name=call.function.name, parent_message_id=new.id
            )
            yield ag.ToolCallArgsEvent(tool_call_id=call.id, delta=call.function.arguments)
            yield ag.ToolCallEndEvent(tool_call_id=call.id)
        if old or text or made:
            calls = {"tool_calls": [*known, *made] or None} if isinstance(new, ag.AssistantMessage) else {}
            self._held[new.id] = new.model_copy(update={"metadata": old and old.metadata} | calls)

    def _write_text(self, message: ag.Message, delta: str) -> Iterator[ag.BaseEvent]:
        is_reasoning = isinstance(message, ag.ReasoningMessage)
        if self._text is None or self._text.id != message.id:
            yield from self.end_text()
            self._text = message
            if is_reasoning:
                yield ag.ReasoningStartEvent(message_id=message.id)
                yield ag.ReasoningMessageStartEvent(message_id=message.id)
            else:
                yield ag.TextMessageStartEvent(message_id=message.id, role="assistant")
        content = ag.ReasoningMessageContentEvent if is_reasoning else ag.TextMessageContentEvent
        yield content(message_id=message.id, delta=delta)

    def _snapshot(self, messages: list[ag.Message]) -> Iterator[ag.BaseEvent]:
        """A client leaves the messages that it has where they are. So those that are out of place are dropped first."""
        yield from self.end_text()
        wanted = {message.id: message for message in messages}
        kept = [id for id in self._held if id in wanted]
        in_place = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(kept, wanted, strict=False))))
        if in_place < len(kept):
            # Only a snapshot that has reasoning drops any.
            reasons = any(message.role == "reasoning" for message in messages[in_place:])
            stand_in = [ag.ReasoningMessage(id=f"{OUR_ID}reasoning", content="")] if reasons else []
            yield ag.MessagesSnapshotEvent(messages=[*messages[:in_place], *stand_in])
        yield ag.MessagesSnapshotEvent(messages=messages)
        self._held = wanted
