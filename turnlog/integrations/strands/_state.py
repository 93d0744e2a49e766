"""What an agent holds beside its messages: its state, an open interrupt, and which messages it has dropped."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import Any

from strands import Agent, Snapshot
from strands.types.content import Message
from strands.types.session import decode_bytes_values, encode_bytes_values

from turnlog.history_sync import HistorySync
from turnlog.integrations._shared.records import Records

_FIELDS: Any = ["state", "conversation_manager_state", "interrupt_state", "model_state"]


class SavedAgent:
    """Keeps one agent's snapshots, without their messages, as records. The newest counts."""

    def __init__(self, records: Records, agent: Agent, conversation_id: str) -> None:
        self._records, self._agent, self._conversation_id = records, agent, conversation_id
        self._version = 0
        self._saved = self._record()  # an agent that changes nothing needs no record

    def load(self, log: HistorySync[Message]) -> bool:
        """Give the agent the newest snapshot and its messages, if another has saved one. Says whether."""
        newest = self._records.newest()
        if newest is None or newest.version == self._version:
            self._version = newest.version if newest else 0
            return False
        agent, saved = self._agent, decode_bytes_values(newest.data)
        data = dict(saved["snapshot"])
        summary = agent.conversation_manager.restore_from_session(data.pop("conversation_manager_state")) or []
        summary_ids = [message.get("tracking_id") for message in summary]
        agent.load_snapshot(replace(agent.take_snapshot(include=_FIELDS), data=data))
        agent.messages[:] = [*summary, *_window(log, [id for id in saved["kept"] if id not in summary_ids])]
        self._version, self._saved = newest.version, newest.data
        return True

    def save(self) -> None:
        if (record := self._record()) != self._saved:
            if not self._version:
                self._records.belong_to(parent=self._conversation_id)
            self._version, self._saved = self._records.append([record]), record

    def withdraw_interrupts(self) -> None:
        snapshot: Snapshot = self._agent.take_snapshot(include=["interrupt_state"])
        if snapshot.data["interrupt_state"]["activated"]:
            none = {"interrupts": {}, "context": {}, "activated": False}
            self._agent.load_snapshot(replace(snapshot, data={"interrupt_state": none}))

    def _record(self) -> Any:
        agent = self._agent
        trimmed = agent.conversation_manager.removed_message_count > 0
        kept = [message.get("tracking_id") for message in agent.messages if not _is_results(message)] if trimmed else []
        return encode_bytes_values({"snapshot": agent.take_snapshot(include=_FIELDS).data, "kept": kept})


def _window(log: HistorySync[Message], kept: list[str]) -> list[Message]:
    """The messages that a conversation manager kept, with their results, and all that have followed."""
    wanted, limit = set(kept), 2 * len(kept) + 16
    while True:
        messages = log.messages(limit if kept else None)
        found = [place for place, message in enumerate(messages) if message.get("tracking_id") in wanted]
        if not kept or len(messages) < limit or len(found) >= len(wanted):
            break
        limit *= 4
    if not found:
        return messages
    window: list[Message] = []
    for place in found[:-1]:
        window += [messages[place], *takewhile(_is_results, messages[place + 1 : place + 2])]
    return window + messages[found[-1] :]


def _is_results(message: Message) -> bool:
    return bool(message["content"]) and all("toolResult" in block for block in message["content"])
