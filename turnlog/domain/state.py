"""A conversation's state, and how each event changes it.

The state holds no message, no closed call and no plain background call, so its size does not grow with the
conversation.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain import turns
from turnlog.domain.agenda import Agenda, was_read
from turnlog.domain.descent import Descent, Link
from turnlog.domain.retention import RETENTION_EVENTS, Retention
from turnlog.domain.tool_calls import OPEN, CallRecord, evolve_call, issued
from turnlog.domain.turns import TurnRecord

SMALLEST_BATCH = 10  # of the images that a transcript leaves out at once, when it has too many
_OF_REMOVALS = frozenset(
    {ev.Relinked, ev.Redacted, ev.MessagesReplaced, ev.TurnEnded, ev.ToolCallAborted, *RETENTION_EVENTS}
)
_NEWS = (ev.WithOutput, ev.CallApproved, ev.ToolCallReleased)
_OF_AGENTS = frozenset({ev.InputSent, ev.WorksForCall, ev.TurnBegan})


class Details(NamedTuple):
    """What an application says about a conversation."""

    owner: str | None = None
    title: str | None = None
    metadata: Any = None
    parent: str | None = None


@dataclass
class State:
    """Stored by field name. A new field needs a migration that rebuilds those in which it is not its default."""

    version: int = 0
    created_at: int = 0
    updated_at: int = 0  # when it was last used, which a purge goes by. A removal or a hold is no use
    epoch: int = 0
    turn: TurnRecord | None = None
    details: Details = Details()  # noqa: RUF009  (a tuple)
    format: str | None = None  # of the newest message
    last_message_at: int = 0  # or its creation, while it has no message
    last_answer: int = 0  # the version of the newest message of a model
    last_response: str | None = None  # the id of the newest response that made a call
    last_doubt_at: int | None = None  # when a call was last aborted with an unknown outcome
    last_turn: str | None = None  # the id of the newest turn, whether or not it has ended
    run_goes_on: bool = False  # that turn was one step of a run, which nobody has cancelled
    redacted_turns: int = 0  # the version at which a redaction last ended a turn
    last_compaction: int = 0  # the version of the newest message that came with a provider's compaction
    images: int = 0  # in all messages and outputs
    descent: Descent = Descent()  # noqa: RUF009
    unread: int = 0  # the version of a user's message that came from outside the turn, until a response has met it
    agenda: Agenda | None = None
    retention: Retention = Retention()  # noqa: RUF009

    # The calls that are held, by key, oldest first. They are stored in the projection of calls.
    calls: dict[str, CallRecord] = field(default_factory=dict)
    # The other calls that this copy has met, in an event or by looking them up. They are not stored with it.
    recalled: dict[str, CallRecord] = field(default_factory=dict)

    @classmethod
    def replay(cls, events: Iterable[ev.DomainEvent]) -> State:
        state = cls()
        for event in events:
            state.evolve(event)
        return state

    def copy(self) -> State:
        twin = object.__new__(State)
        twin.__dict__ = vars(self).copy()
        twin.calls, twin.recalled = self.calls.copy(), {}
        return twin

    @property
    def open_calls(self) -> list[CallRecord]:
        return [call for call in self.calls.values() if call.state in OPEN]

    def running_in(self, turn_id: str) -> list[CallRecord]:
        return [call for call in self.calls.values() if call.state == "running" and call.turn_id == turn_id]

    def call(self, key: str) -> CallRecord:
        return self.calls.get(key) or self.recalled[key]

    def was_stopped(self, call: CallRecord) -> bool:
        """Say whether a call is to be aborted as its cancelled turn ends."""
        turn = self.turn
        return turn is not None and turn.cancelled and call.turn_id == turn.id and call.state != "detached"

    def put(self, call: CallRecord) -> None:
        home, other = (self.calls, self.recalled) if call.is_held else (self.recalled, self.calls)
        other.pop(call.key, None)
        home[call.key] = call

    def evolve(self, event: ev.DomainEvent) -> None:
        if self.version == 0:
            self.created_at = self.last_message_at = event.at
        self.version = event.originator_version
        if type(event) not in _OF_REMOVALS or _is_use(event):
            self.updated_at = event.at
        match event:
            case ev.MessageAppended():
                self._note_message(event)
            case ev.WithOutput():
                self._note_output(event)
            case ev.ToolCallIssued():
                self._note_call(event)
            case ev.ToolCallStarted() | ev.ToolCallReleased() | ev.RetryScheduled() | ev.EffectPublished():
                self._evolve_call(event.key, event)
            case ev.TurnBegan():
                self.turn, self.last_turn, self.run_goes_on = turns.began(event), event.turn_id, event.is_step
                for key in event.adopted:
                    self.put(evolve_call(self.calls[key], event))
            case ev.CallApproved() | ev.ChildCalled():
                self._evolve_call(event.key, event)
            case ev.TurnLeft():
                self.turn = self.turn and self.turn._replace(lease=0)
                for call in self.running_in(event.turn_id):
                    self.put(call._replace(left_at=event.at))
            case ev.CancelRequested():
                self.turn, self.run_goes_on = self.turn and self.turn.as_cancelled(), False
            case ev.TurnEnded():
                self.turn = None
                self.redacted_turns = self.version if event.reason == "redacted" else self.redacted_turns
            case ev.Compacted() | ev.OutputsShortened() | ev.Rewound() | ev.MessagesReplaced() | ev.Redacted():
                self._note_edit()
            case ev.RenderingUpgraded():
                self.epoch = event.epoch or self.epoch + 1
            case ev.ConversationUpdated():
                if event.parent != self.details.parent or event.parent_created_at:
                    self.descent = self.descent.with_parent(event.parent, event.parent_created_at)
                self.details = Details(event.owner, event.title, event.metadata, event.parent)
            case ev.Relinked():
                self.descent = Descent.read(event.links, event.heir_of)
            case ev.Forked():
                copied, self.run_goes_on = self.version - 1, False
                self.descent = Descent((Link("origin", event.source, self.created_at, copied, copied),))
                self.details = self.details._replace(parent=event.source)
                for call in [*self.calls.values(), *self.recalled.values()]:
                    self.put(call._replace(inherited=True, agent=None, context_version=0, children=()))
                self.agenda = None  # what was asked of the source is answered there
                self.retention = self.retention.after(event)
            case _ if type(event) in RETENTION_EVENTS:
                self.retention = self.retention.after(event)
        if self.agenda is not None or type(event) in _OF_AGENTS:
            self._note_agenda(event)
        if self.turn is None:
            self.unread = 0

    def _note_agenda(self, event: ev.DomainEvent) -> None:
        if self.agenda is not None or not isinstance(event, ev.TurnBegan) or event.agent is not None:
            agenda = self.agenda or Agenda()
            self.agenda = agenda.after(event, self.open_calls, unread=bool(self.unread))

    def _note_call(self, event: ev.ToolCallIssued) -> None:
        call, task = issued(event), self.agenda and self.agenda.running
        if task and event.turn_id is not None:
            call = call._replace(agent=task.agent, context_version=task.context_version)
        self.put(call)
        self.last_response = event.response_id

    def _evolve_call(self, key: str, event: ev.DomainEvent) -> CallRecord:
        """Returns the call as it was."""
        before = self.call(key)
        self.put(evolve_call(before, event))
        if self.agenda is not None and isinstance(event, _NEWS) and not self.was_stopped(before):
            self.agenda = self.agenda.after_news(before, event, self.open_calls)
        return before

    def _note_edit(self) -> None:
        """A transcript adds one to the epoch for each batch of images that it has left out. An edit passes them all."""
        self.epoch += max(1, (self.images - 1) // SMALLEST_BATCH)

    def _note_message(self, event: ev.MessageAppended) -> None:
        self.images += event.images
        self.format = event.format
        if event.compacts:
            self.last_compaction = self.version
            self._note_edit()
        if not event.notice:
            self.last_message_at = event.at
        if event.role == "model":
            self.last_answer = self.version
            if self.unread and not event.partial and was_read(self.unread, event):
                self.unread = 0
        elif event.role == "user" and event.turn_id is None and not event.notice:
            self.unread = self.version

    def _note_output(self, event: ev.WithOutput) -> None:
        before = self._evolve_call(event.key, event)
        self.images += event.images
        if isinstance(event, ev.ToolCallAborted):
            if before.hosted:
                self.epoch += 1  # the call leaves the message that made it
            elif event.outcome == "unknown":
                self.last_doubt_at = event.at


def _is_use(event: ev.DomainEvent) -> bool:
    """Judge an event of a kind that removals add. Removing some data must not make the rest live longer."""
    match event:
        case ev.MessagesReplaced():
            return event.cause != "withheld" or event.detail == ev.REVISION
        case ev.TurnEnded():
            return event.reason != "redacted"
        case ev.ToolCallAborted():
            return event.scope != "interrupt"  # where a new turn interrupts, its own events count
    return False


class Head(NamedTuple):
    """Where a conversation's log ends. Its state is shared, so nobody changes it: a command works on a copy."""

    state: State = State()
    tip: int = 0  # the random id of the last commit
    lease_until: int = 0  # the turn's; a heartbeat elsewhere may since have moved it later
    renewals: int = 0  # counts the heartbeats of jobs
    is_first: bool = False  # it is known that no conversation was erased under its id
