"""A sub-agent's conversation, as one attempt of a tool sees it.

A tool that may run again is entered again after a crash, a handover or an approval. It then finds the tasks that it had
given, and each `run` goes on with one of those in place of giving it anew.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.client.conversation import Conversation
from turnlog.domain import jsonio
from turnlog.domain.finish_reasons import ending
from turnlog.domain.results import Event
from turnlog.runner.messages import visible_text
from turnlog.runner.results import FinishReason, ToolActivity
from turnlog.services.operations.base import Address
from turnlog.services.operations.children import call_child


@dataclass
class GivenTask:
    """A chain of resumed turns in a child."""

    turn_id: str  # the newest
    messages: list[Any] = field(default_factory=list)  # that began it
    text: str = ""  # of its last response
    finish_reason: FinishReason = "error"
    has_asked: bool = False  # its model, so that what follows is not its input
    was_stopped: bool = False
    is_resumable: bool = False


class ChildConversation(AsyncConversation):
    """`ToolContext.child` gives one. The runs in it leave word here of how they ended, for the tool's own run."""

    def __init__(
        self, parent: AsyncTurn, id: str, *, call_key: str, attempt: int, resumable: bool, worker_turn: AsyncTurn | None
    ) -> None:
        super().__init__(Conversation(parent._sync._backend, id), parent._threads)
        self.call_key, self.called_by = call_key, parent.id
        self.resumable = resumable  # its tool may be entered again
        self.worker_turn = worker_turn if resumable else None  # whose handover it joins
        self.lease_seconds = parent._sync._began.lease_seconds  # with a longer one, it would outlive a dead parent
        self.waits_for: list[ToolActivity] | None = None  # the decisions that its last run was suspended for
        self.interruption: BaseException | None = None  # what its last run raised
        self._parent, self._attempt = parent, attempt
        self._given: list[GivenTask] = []

    async def link(self) -> None:
        at = Address(self._parent.conversation_id, self.call_key)
        info = await self._threads.run(
            partial(call_child, self._sync._backend, at, turn_id=self._parent.id, child=self.id)
        )
        if self.resumable and info.last_message_at is not None:
            self._given = _read_tasks(await self.events())

    def earlier_task(self, messages: Any) -> GivenTask | None:
        """Find the task that a `run` stands for. Its words may differ, unless a retry has had cause to change them."""
        plain = list(map(jsonio.plain, messages)) if isinstance(messages, list | tuple) else messages
        same = next((index for index, task in enumerate(self._given) if task.messages == plain), None)
        if same is None and (self._attempt > 1 or not self._given):
            self._given = []
            return None
        task, *self._given = self._given[same or 0 :]
        return task


def _read_tasks(events: list[Event]) -> list[GivenTask]:
    tasks: dict[str, GivenTask] = {}  # by each of their turns
    given: list[GivenTask] = []
    for event in events:
        data = event.data
        if event.type == "TurnBegan":
            if data["origin"] is None:
                given.append(GivenTask(data["turn_id"]))
            tasks[data["turn_id"]] = task = tasks.get(data["origin"], given[-1])
            task.turn_id, task.was_stopped = data["turn_id"], False
        elif event.type == "AnswerWaived" and data["reason"] == "stopped" and given:
            given[-1].was_stopped = True
        elif (found := tasks.get(data.get("turn_id", ""))) is not None:
            _note(found, event)
    for task in given:
        task.is_resumable = task is given[-1] and not task.was_stopped
        if task.was_stopped and task.finish_reason == "error":
            task.finish_reason = "cancelled"
    return given


def _note(task: GivenTask, event: Event) -> None:
    data = event.data
    if event.type == "MessageAppended" and data["role"] == "model":
        task.text = task.text * data["continues"] + visible_text(data["format"], data["message"])
        task.finish_reason = "error" if data["partial"] else "stop"
    elif event.type == "MessageAppended" and not task.has_asked:
        task.messages.append(data["message"])
    elif event.type == "ToolCallIssued" and not data["hosted"]:
        task.finish_reason = "error"
    elif event.type == "ModelRequestFinished":
        task.has_asked = True
        match ending(data["finish_reason"]):
            case "length" | "refusal" as ended:
                task.finish_reason = ended
