"""Reading a thread's checkpoints, and adding one, without the graph that wrote them.

`update_state` needs that graph: with a stand-in, it drops every key of the state that the stand-in does not declare.
So this goes one level lower, to the checkpointer's `get_tuple` and `put`.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, cast
from uuid import UUID

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels.binop import BinaryOperatorAggregate
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple, copy_checkpoint
from langgraph.checkpoint.serde.types import INTERRUPT, RESUME, TASKS, _DeltaSnapshot
from langgraph.graph.message import add_messages

from turnlog.domain.errors import quoted
from turnlog.integrations.langgraph._checkpointers import Checkpointer, UnreadableThread

_TRIGGER = "branch:to:"  # begins the name of the channel that starts a node
_DELTA_COUNTERS = "counters_since_delta_snapshot"


class SavedThread:
    """One graph's checkpoints in one thread. `key` is the key of the state that holds the messages."""

    def __init__(self, checkpointer: Checkpointer, thread_id: str, namespace: str, key: str) -> None:
        self._saver, self._unseal, self._key = checkpointer.saver, checkpointer.serializer.unseal, key
        head = self._saver.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}})
        if head is None:
            raise UnreadableThread("it was deleted meanwhile")
        self.head = head
        self._stored: dict[int, tuple[BaseMessage, Any]] = {}  # by `id` of a message, the form that it was read from

    @property
    def saved_at(self) -> float:
        return datetime.fromisoformat(self.head.checkpoint["ts"]).timestamp()

    @property
    def has_messages(self) -> bool:
        return self._key in self.head.checkpoint["channel_versions"]

    @property
    def next_nodes(self) -> set[str]:
        values = self.head.checkpoint["channel_values"]
        triggered = {name.removeprefix(_TRIGGER) for name in values if name.startswith(_TRIGGER)}
        return triggered | {send.node for send in self._unseal(values.get(TASKS) or [])}

    @property
    def step_began(self) -> bool:
        """Whether any task of the next step has left a result or an error."""
        return bool(self.head.pending_writes)

    @property
    def is_interrupted(self) -> bool:
        """Whether a task has called `interrupt()`, and has neither finished nor failed since."""
        writes = self.head.pending_writes or []
        over = {task for task, channel, _ in writes if channel not in (INTERRUPT, RESUME)}
        return any(channel == INTERRUPT and task not in over for task, channel, _ in writes)

    def history(self) -> Iterator[CheckpointTuple]:
        """The head, and then its ancestors."""
        saved: CheckpointTuple | None = self.head
        while saved is not None:
            yield saved
            saved = self._saver.get_tuple(saved.parent_config) if saved.parent_config else None

    def messages(self, saved: CheckpointTuple) -> list[BaseMessage]:
        values = saved.checkpoint["channel_values"]
        if self._key in values or self._key not in saved.checkpoint["channel_versions"]:
            return self._read(values.get(self._key, []))
        # A DeltaChannel, as in deepagents, stores only the writes since its last snapshot.
        deltas = self._saver.get_delta_channel_history(config=saved.config, channels=[self._key])[self._key]
        reducer: Any = add_messages
        channel = BinaryOperatorAggregate(list, reducer).from_checkpoint(self._read(deltas.get("seed", [])))
        for _, _, write in deltas["writes"]:
            channel.update([self._read(write) if isinstance(write, list) else self._unseal(write)])
        return list(channel.get())

    def pending_messages(self, saved: CheckpointTuple) -> Iterator[BaseMessage]:
        """What the finished tasks of a checkpoint's next step wrote."""
        for _, channel, write in saved.pending_writes or []:
            if channel == self._key and (isinstance(write, list) or isinstance(self._unseal(write), BaseMessage)):
                yield from self._read(write if isinstance(write, list) else [write])

    def replace_messages(self, messages: list[BaseMessage], *, drop_next_step: bool) -> None:
        """Add a checkpoint that differs from the head in its messages. Every other key stays as it is stored."""
        checkpoint = copy_checkpoint(self.head.checkpoint)
        values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
        stored = [self._stored[id(message)][1] if id(message) in self._stored else message for message in messages]
        values[self._key] = stored if isinstance(values.get(self._key), list) else _DeltaSnapshot(stored)
        dropped = [name for name in values if drop_next_step and (name.startswith(_TRIGGER) or name == TASKS)]
        for name in dropped:
            del values[name]
        changed = {name: self._saver.get_next_version(versions[name], None) for name in (self._key, *dropped)}
        versions.update(changed)
        # The checkpoint with the highest id is a thread's head. With the very next id, this one yields to any
        # that the application saves, even between our read and our write. So no lock is needed.
        checkpoint["id"] = str(UUID(int=UUID(checkpoint["id"]).int + 1))
        checkpoint["ts"] = datetime.now(UTC).isoformat()
        checkpoint["updated_channels"] = None
        self._saver.put(self.head.config, checkpoint, self._next_metadata(), changed)

    def _next_metadata(self) -> CheckpointMetadata:
        metadata: dict[str, Any] = {**self.head.metadata, "source": "update", "turnlog": "rescue"}
        metadata["step"] = metadata.get("step", -1) + 1
        metadata.pop("run_id", None)  # a run with the head's run id is taken as a resumption
        if counters := metadata.get(_DELTA_COUNTERS):
            metadata[_DELTA_COUNTERS] = {name: count for name, count in counters.items() if name != self._key}
        return cast(CheckpointMetadata, metadata)

    def _read(self, value: Any) -> list[BaseMessage]:
        items = value.value if isinstance(value, _DeltaSnapshot) else value
        try:
            if not isinstance(items, list):
                raise TypeError
            messages = convert_to_messages(self._unseal(items))
        except (ValueError, TypeError, KeyError, NotImplementedError):
            raise UnreadableThread(f"its key {quoted(self._key)} holds no list of messages") from None
        self._stored.update((id(message), (message, item)) for message, item in zip(messages, items, strict=True))
        return messages
