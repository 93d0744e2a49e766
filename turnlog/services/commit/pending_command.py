"""A command that waits to be run, and the commands of one conversation that commit as one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.state import Head
from turnlog.domain.tool_calls import CallRecord, Verdict
from turnlog.services.context import Context
from turnlog.storage.commit import Answer, head_after
from turnlog.storage.group_commit import Ticket

R = TypeVar("R")
MOST_BYTES = 1024 * 1024  # of messages; a commit takes no further command once it has this much


@dataclass(slots=True)
class PendingCommand(Generic[R]):
    """A command. `act` may be called several times, and on another thread."""

    context: Context
    act: Callable[[ConversationAggregate], R]
    creates: bool = False
    # It reads the log only through the aggregate's rules, so it can be decided behind others in one commit.
    shares: bool = False
    on_replay: Callable[[ConversationAggregate, R], None] | None = None
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    asked_about: tuple[CallRecord, ...] = ()  # the calls of those verdicts, as they were then
    # Sending it again is harmless, so it fails if its findings do not reach the forks. Others only log that.
    awaits_forks: bool = False
    findings: Collection[str] | None = ()  # set as it is decided: keys for `repair/forks.py`, or None for any
    # These too, for `sub_agents.py`:
    orphaned: Collection[CallRecord] = ()
    has_decision: bool = False

    @property
    def has_findings(self) -> bool:
        return self.findings is None or bool(self.findings)

    @property
    def reaches_others(self) -> bool:
        """Say whether other conversations are to hear of its commit."""
        return self.has_findings or self.has_decision or bool(self.orphaned)

    def verdicts_for(self, calls: Mapping[str, CallRecord]) -> dict[str, Verdict]:
        """A verdict says nothing of a worker that has claimed the call since it was asked for."""
        asked = {call.key: call for call in self.asked_about}
        moved = {key for key, was in asked.items() if calls.get(key, was).since != was.since}
        return {key: verdict for key, verdict in self.verdicts.items() if key not in moved}


class MustAsk(Exception):
    """A command would abort calls whose reconcilers have not been asked."""

    def __init__(self, calls: list[CallRecord]) -> None:
        self.calls = calls


class Commit:
    """Commands of one conversation, each decided on the head that the one before it left."""

    def __init__(self, stream: str, head: Head, *, cached: bool) -> None:
        self.stream = stream
        self.head = head  # as it will be
        self.cached = cached  # the head that it began with, and so the time, may be out of date
        self.outcomes: list[tuple[Ticket[PendingCommand[Any]], Any]] = []
        self.conversations: list[ConversationAggregate] = []
        self.answers: list[Answer] = []
        self.size = 0

    def admits(self, work: PendingCommand[Any]) -> bool:
        """Say whether a command may join those that are here."""
        key = work.context.replay and work.context.replay.key
        return work.shares and self.size < MOST_BYTES and all(answer.key != key for answer in self.answers)

    def add(self, ticket: Ticket[PendingCommand[Any]], conversation: ConversationAggregate, result: object) -> None:
        if (answer := ticket.work.context.answer(result, conversation.now)) is not None:
            self.answers.append(answer)
        self.outcomes.append((ticket, result))
        self.conversations.append(conversation)
        self.head = head_after(conversation)
        for event in conversation.events:
            self.size += len(getattr(event, "message", None) or b"")
