"""What one decision does to one conversation."""

from __future__ import annotations

from dataclasses import dataclass

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.tool_calls import CallRecord


@dataclass(frozen=True)
class RepairEffect:
    conversation_id: str
    aborted: list[CallRecord]
    reconciled: list[CallRecord]  # answered with what their reconcilers found
    ended_turn: str | None
    left_open: list[CallRecord]
    resumable_until: int  # up to when the reaper would have waited for the turn's worker

    @property
    def names(self) -> list[str]:
        """The keys of the calls and the id of the turn that it closes."""
        return [call.key for call in self.aborted + self.reconciled] + ([self.ended_turn] if self.ended_turn else [])


def effect_of(conversation: ConversationAggregate) -> RepairEffect:
    events, before = conversation.events, conversation.head
    return RepairEffect(
        conversation_id=conversation.id.partition("/")[2],
        aborted=conversation.aborted,
        reconciled=[conversation.state.call(event.key) for event in events if isinstance(event, ev.ToolOutputRecorded)],
        ended_turn=next((event.turn_id for event in events if isinstance(event, ev.TurnEnded)), None),
        left_open=conversation.state.open_calls,
        resumable_until=before.lease_until + before.state.turn.resumable_for if before.state.turn else 0,
    )
