"""Mending the stuck threads of a LangGraph checkpointer in place. `turnlog rescue langgraph` runs this."""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require, require_private

require("langgraph", "langgraph")
require_private("langgraph", "1.3", "langgraph.checkpoint.serde.types:_DeltaSnapshot")
require("langgraph", "langgraph.checkpoint.postgres")
require("langgraph", "langgraph.checkpoint.sqlite")

import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from turnlog.doctor import repair
from turnlog.domain.errors import InvalidRequest
from turnlog.integrations.langgraph._checkpointers import Checkpointer, UnreadableThread, open_checkpointer
from turnlog.integrations.langgraph._threads import SavedThread

__all__ = ["Rescuer", "ThreadReport", "open_checkpointer"]

ThreadStatus = Literal["mended", "unreadable", "waiting", "recent", "sound", "no messages"]
_STATUSES: list[ThreadStatus] = ["mended", "unreadable", "waiting", "recent", "sound", "no messages"]  # by weight
# The faults for which every provider rejects a history. A thread with none of them is not touched.
_STUCK = {"unanswered_call", "orphan_output", "duplicate_output", "misplaced_output"}


@dataclass(frozen=True)
class ThreadReport:
    status: ThreadStatus
    kept: tuple[str, ...] = ()  # the tools whose results were found among the pending writes
    unknown: tuple[str, ...] = ()  # the tools whose calls were closed with an unknown outcome
    other_faults: tuple[str, ...] = ()  # the doctor's codes
    maybe_paused_before: tuple[str, ...] = ()  # the next nodes, if nothing shows that they began
    cause: str = ""  # why it is unreadable


@dataclass(frozen=True)
class Rescuer:
    checkpointer: Checkpointer
    older_than_seconds: float = 600
    key: str = "messages"
    interrupt_before: Collection[str] = ()  # a static interrupt leaves no mark in a checkpoint
    dry_run: bool = False
    clock: Callable[[], float] = time.time

    def rescue(self, thread_id: str) -> ThreadReport:
        """Mend a thread's own messages, and those of each subgraph that keeps its state between runs."""
        namespaces = self.checkpointer.namespaces(thread_id)
        lasting = [namespace for namespace in namespaces if ":" not in namespace]  # the others name one task
        if not lasting:
            return ThreadReport("no messages")
        try:
            saved = {
                namespace: SavedThread(self.checkpointer, thread_id, namespace, self.key)
                for namespace in dict.fromkeys([namespaces[0], *lasting])
            }
            hold = self._reason_to_hold(saved[namespaces[0]], saved.get(""))
            reports = [self._mend(saved[namespace], hold) for namespace in lasting]
        except (UnreadableThread, InvalidRequest, ValueError) as error:
            return ThreadReport("unreadable", cause=str(error).rstrip("."))
        return ThreadReport(
            min((report.status for report in reports), key=_STATUSES.index),
            kept=tuple(name for report in reports for name in report.kept),
            unknown=tuple(name for report in reports for name in report.unknown),
            other_faults=tuple(code for report in reports for code in report.other_faults),
            maybe_paused_before=tuple(node for report in reports for node in report.maybe_paused_before),
        )

    def _reason_to_hold(self, newest: SavedThread, root: SavedThread | None) -> ThreadStatus | None:
        for thread in (newest, root or newest):
            if thread.is_interrupted or (not thread.step_began and thread.next_nodes & set(self.interrupt_before)):
                return "waiting"
        return "recent" if self.clock() - newest.saved_at < self.older_than_seconds else None

    def _mend(self, thread: SavedThread, hold: ThreadStatus | None) -> ThreadReport:
        if not thread.has_messages:
            return ThreadReport("no messages")
        messages = thread.messages(thread.head)
        faults = _STUCK & {finding.code for finding in repair(messages, "langchain").findings}
        if not faults:
            return ThreadReport("sound")
        if hold:
            return ThreadReport(hold)

        hanging = _hanging_calls(messages)
        found = _finished_results(thread, messages, hanging)
        completed: list[BaseMessage] = []
        for index, message in enumerate(messages):
            completed += [message, *(found[index, id] for id in hanging.get(index, ()) if (index, id) in found)]
        # The step that was to run these calls must not run them now. A step that the model's refusal stopped may.
        ends_hanging = bool(hanging) and all(isinstance(m, ToolMessage) for m in messages[max(hanging) + 1 :])
        if not self.dry_run:
            thread.replace_messages(repair(completed, "langchain").messages, drop_next_step=ends_hanging)
        calls = [(name, (index, id) in found) for index, named in hanging.items() for id, name in named.items()]
        return ThreadReport(
            "mended",
            kept=tuple(name for name, kept in calls if kept),
            unknown=tuple(name for name, kept in calls if not kept),
            other_faults=tuple(sorted(faults - {"unanswered_call"} if calls else faults)),
            maybe_paused_before=tuple(sorted(thread.next_nodes)) if ends_hanging and not thread.step_began else (),
        )


def _hanging_calls(messages: list[BaseMessage]) -> dict[int, dict[str, str]]:
    """The name of each call without an output, by the index of its response and then by its id."""
    hanging: dict[int, dict[str, str]] = {}
    outputs = Counter[str]()
    for index, message in reversed(list(enumerate(messages))):
        if isinstance(message, ToolMessage):
            outputs[message.tool_call_id] += 1
        elif isinstance(message, AIMessage):
            listed = (*message.tool_calls, *message.invalid_tool_calls)
            calls = {call["id"] or "": call["name"] or "" for call in listed}
            if unanswered := {id: name for id, name in calls.items() if not outputs.pop(id, 0)}:
                hanging[index] = unanswered
    return dict(sorted(hanging.items()))


def _finished_results(
    thread: SavedThread, messages: list[BaseMessage], hanging: dict[int, dict[str, str]]
) -> dict[tuple[int, str], ToolMessage]:
    """Find the results that tools wrote in a step that never ended. A later message leaves them on an ancestor."""
    found: dict[tuple[int, str], ToolMessage] = {}
    for saved in thread.history() if hanging else ():
        then = messages if saved is thread.head else thread.messages(saved)
        responses = [(place, message) for place, message in enumerate(then) if isinstance(message, AIMessage)]
        if not any(_same((index, messages[index]), response) for index in hanging for response in responses):
            break
        # Providers reuse ids, so a result counts only for the response that its step was running.
        for index in (index for index in hanging if _same((index, messages[index]), responses[-1])):
            for result in thread.pending_messages(saved):
                if isinstance(result, ToolMessage) and result.tool_call_id in hanging[index]:
                    found.setdefault((index, result.tool_call_id), result)
    return found


def _same(one: tuple[int, BaseMessage], other: tuple[int, BaseMessage]) -> bool:
    """Compare messages of two checkpoints, each with its index. `==` ignores generated ids, and some have no id."""
    return one[1] == other[1] if one[0] == other[0] else one[1].id is not None and one[1].id == other[1].id
