"""What agents have been asked in a conversation, and how each event changes that.

An answer is *owed* when an agent's turn has died or was handed over, when a decision or a result has come for one of
its calls, or when input came too late for its last request. What is owed goes first, and then the inbox, in order.
`answering.py` has the commands.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.ids import minted_version
from turnlog.domain.times import SECOND, micros
from turnlog.domain.tool_calls import CallRecord

PATIENCE = 2 * SECOND  # for a caller that attends its input to take it up, once it could
LONGEST_PAUSE = 300 * SECOND  # before a failed turn is tried again
# Aborts that are an answer to a call. The others come from whoever has taken the conversation elsewhere.
_NEWS: frozenset[ev.Reason] = frozenset({"denied", "expired", "hanging", "cancelled"})


class Queued(NamedTuple):
    """An input in the inbox. Its messages and its context stay in the log."""

    version: int
    agent: str | None
    at: int
    messages: int
    size: int
    attended: bool


class Task(NamedTuple):
    """An answer that an agent is at work on, or owes."""

    agent: str
    context_version: int
    since: int  # no worker takes it up before this
    version: int = 0  # a response that was based on this version or a later one gives it
    resumes: str | None = None  # the turn that it goes on from
    at_once: bool = False  # it has calls to run, so open calls do not hold it up
    began_at: int = 0  # when that turn began, if it has not finished
    stopped_by: Literal["death", "failure", "handover"] = (
        "death"  # how it has ended, or will have if it does not finish
    )
    failures: int = 0  # in a row, with no progress
    deaths: int = 0  # those among them that took their process along, for all that is known
    setbacks: int = 0  # failures in all
    answered: bool = False  # that turn's last word was a whole response with no calls


class Due(NamedTuple):
    """Who is to take the conversation up next, once no turn is live."""

    agent: str
    at: int
    behind_calls: bool = False  # calls outside any turn must close first, or become stale


_PARTS: dict[str, Any] = {"running": Task, "owed": Task, "due": Due}


class Agenda(NamedTuple):
    """Only a conversation in which an agent has been at work, or was asked, has one."""

    inbox: tuple[Queued, ...] = ()
    running: Task | None = None  # that of the turn which has not ended
    owed: Task | None = None
    due: Due | None = None  # what `next_due` gave, for those who have the state without its calls
    free_since: int = 0  # when the last thing that held the next answer up went away
    stopped: int = 0  # the version of a stop that holds until the next input is sent
    given_up_at: int = 0  # until a response or a stop follows
    progressed_at: int = 0  # when a tool last gave an output

    # Of a sub-agent's conversation, whose turns are its parent's call's to begin:
    works_for: str | None = None  # that call's key
    called_by: str | None = None  # the turn that runs it
    top_agent: str | None = None
    decided: int = 0  # the version of a decision of which that call has not been told

    @classmethod
    def read(cls, fields: dict[str, Any]) -> Agenda:
        parts = {name: kind(**fields[name]) for name, kind in _PARTS.items() if name in fields}
        parts["inbox"] = tuple(Queued(*entry) for entry in fields.get("inbox", ()))
        return cls(**fields | parts)

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in self._asdict().items() if value}
        parts = {name: fields[name]._asdict() for name in _PARTS if name in fields}
        return fields | parts | ({"inbox": [list(entry) for entry in self.inbox]} if self.inbox else {})

    @property
    def next_task(self) -> Task | None:
        """What goes before the inbox, if the turn that has not ended turns out to be dead."""
        return self.owed if self.running is None else self._cut_short(self.running)

    @property
    def has_a_run_to_resume(self) -> bool:
        return self.next_task is not None and self.next_task.at_once

    @property
    def next_inputs(self) -> tuple[Queued, ...]:
        """The first input that names an agent, with those before it, which only their absent callers could answer."""
        first = next((index for index, entry in enumerate(self.inbox) if entry.agent is not None), -1)
        return () if self.stopped else self.inbox[: first + 1]

    def next_due(self, open_calls: Sequence[CallRecord]) -> Due | None:
        if self.decided and self.top_agent:
            return Due(self.top_agent, self.free_since)
        if (task := self.next_task) is not None and task.at_once:
            return Due(task.agent, task.since)
        if task is not None:
            agent, at = task.agent, max(task.since, self.free_since)
        elif inputs := self.next_inputs:
            agent, at = inputs[-1].agent or "", max(inputs[-1].at, self.free_since)
            at += PATIENCE * sum(entry.attended for entry in inputs)
        else:
            return None
        for call in open_calls:
            if call.state == "waiting":
                if call.expires_at is None:
                    return None
                at = max(at, call.expires_at + 1)
        return Due(agent, at, any(call.state != "waiting" and call.turn_id is None for call in open_calls))

    # Events

    def after(self, event: ev.DomainEvent, open_calls: Sequence[CallRecord], *, unread: bool) -> Agenda:
        """`unread` says that a user's message has come during the turn, and no response was based on it."""
        agenda = self._after(event, open_calls, unread)
        return agenda._replace(due=agenda.next_due(open_calls))

    def _after(self, event: ev.DomainEvent, open_calls: Sequence[CallRecord], unread: bool) -> Agenda:
        running = self.running
        match event:
            case ev.InputSent():
                return self._after_input(event, bool(open_calls))
            case ev.InputWithdrawn():
                return self._without([minted_version(event.input_id) or 0])
            case ev.TurnBegan() if event.agent is not None:
                return self._without(event.takes)._after_beginning(event, event.agent)
            case ev.TurnBegan():
                return self._without(event.takes)
            case ev.TurnLeft() if running is not None:
                pause = min(micros(event.pause_seconds) << min(running.failures, 16), LONGEST_PAUSE)
                backoff = 0 if event.error is None else pause
                how: Any = "handover" if event.error is None else "failure"
                return self._replace(running=running._replace(stopped_by=how, since=event.at + backoff))
            case ev.TurnEnded():
                return self._after_end(event, unread)
            case ev.MessageAppended():
                return self._after_message(event, unread)
            case ev.ToolCallIssued():
                return self._at_work(answered=False)
            case ev.ToolCallStarted() if running is not None and self.owed is not None and self.owed.at_once:
                return self if any(call.may_start for call in open_calls) else self._replace(owed=None)
            case ev.Rewound():
                keeps_an_approval = any(call.may_start for call in open_calls)
                return self._replace(owed=self.owed if keeps_an_approval else None)._at_work(answered=False)
            case ev.WorksForCall():
                return self._replace(
                    works_for=event.call_key, called_by=event.turn_id, top_agent=event.agent, stopped=0
                )
            case ev.AnswerGivenUp():
                owed = None if self.owed is None or self.owed.began_at else self.owed
                return self._replace(owed=owed, given_up_at=event.at)
            case ev.AnswerWaived(reason="passed_on"):
                return self._replace(decided=0)
            case ev.AnswerWaived(reason="answered"):
                return self._replace(owed=None)
            case ev.AnswerWaived():
                decided = self.decided if event.reason == "stopped" else 0  # or its parent would wait for ever
                return self._replace(
                    running=None, owed=None, decided=decided, given_up_at=0, stopped=event.originator_version
                )
        return self

    def after_news(self, call: CallRecord, event: ev.DomainEvent, open_calls: Sequence[CallRecord]) -> Agenda:
        """Take an approval, an output, an abort or a release. `call` is as it was before."""
        version = event.originator_version
        # A sub-agent's decision may have come while its call was still running, and for a turn that has died since.
        is_approval = isinstance(event, ev.CallApproved) or (isinstance(event, ev.ToolCallReleased) and call.may_start)
        agenda = self._replace(free_since=event.at) if is_approval or call.is_held else self
        if isinstance(event, ev.ToolOutputRecorded):
            agenda = agenda._replace(progressed_at=event.at)._at_work(failures=0, deaths=0)
        if not (is_approval or _is_awaited(call, event) or (self.works_for and _is_voided(call, event))):
            return agenda
        is_decision = is_approval or (isinstance(event, ev.ToolCallAborted) and event.reason == "denied")
        if call.version < self.stopped and not is_decision:
            return agenda
        in_background = call.state == "detached"
        if self.works_for and not in_background:
            return agenda._replace(decided=version)
        if call.agent is None:
            return agenda
        resumes = None if in_background else call.turn_id or call.issued_in
        at_once = not in_background and any(other.may_start for other in open_calls)
        task = Task(call.agent, call.context_version, event.at, version, resumes, at_once)
        return agenda._owing(task, bool(open_calls))

    def _after_input(self, event: ev.InputSent, has_open_calls: bool) -> Agenda:
        version = event.originator_version
        agenda = self._replace(stopped=0, free_since=event.at) if self.stopped else self
        if event.steers and event.agent is not None:
            source = 0 if event.context is None else version
            return agenda._owing(Task(event.agent, source, event.at, version), has_open_calls)
        entry = Queued(version, event.agent, event.at, event.messages, event.size, event.attended)
        return agenda._replace(inbox=(*self.inbox, entry))

    def _after_beginning(self, event: ev.TurnBegan, agent: str) -> Agenda:
        task = Task(agent, event.context_source, event.at, resumes=event.turn_id, at_once=True, began_at=event.at)
        return self._replace(
            running=task._replace(failures=event.failures, deaths=event.deaths, setbacks=event.setbacks),
            owed=None if self.owed is None or self.owed.agent == agent else self.owed,
            works_for=None,
            called_by=None,
            top_agent=None,
            decided=0,
        )

    def _after_end(self, event: ev.TurnEnded, unread: bool) -> Agenda:
        running, owed = self.running, self.owed
        if running is not None and event.reason in ("expired", "redacted"):
            running = running._replace(stopped_by="handover") if event.reason == "redacted" else running
            owed = self._cut_short(running)._replace(version=event.originator_version)
        elif running is not None and event.reason == "ended" and unread and owed is None:
            owed = Task(running.agent, running.context_version, event.at, event.originator_version)
        return self._replace(running=None, owed=owed, free_since=event.at)

    def _after_message(self, event: ev.MessageAppended, unread: bool) -> Agenda:
        if event.notice or event.partial or event.role == "system":
            return self
        if event.role == "user":
            owed = self.owed and self.owed._replace(answered=False)
            return self._replace(owed=owed)._at_work(answered=False)
        owed = self.owed if self.owed and not was_read(self.owed.version, event) else None
        return self._replace(owed=owed, given_up_at=0)._at_work(answered=not unread)

    def _cut_short(self, running: Task) -> Task:
        """What is owed if this task's turn does not finish. A handover is no setback, and news gets fresh tries."""
        if self.owed is not None:
            return running._replace(failures=0, deaths=0, setbacks=0, answered=False)
        setback = int(running.stopped_by != "handover")
        return running._replace(
            failures=running.failures + setback,
            deaths=running.deaths + (running.stopped_by == "death"),
            setbacks=running.setbacks + setback,
        )

    def _owing(self, task: Task, has_open_calls: bool) -> Agenda:
        """One turn gives all that is owed. It is that of the newest task, unless an older one has calls to run."""
        if (old := self.owed) is None:
            return self._replace(owed=task)
        if old.at_once and has_open_calls and not task.at_once:
            return self._replace(owed=Task(old.agent, old.context_version, old.since, task.version, old.resumes, True))
        return self._replace(owed=task._replace(since=min(old.since, task.since)))

    def _at_work(self, **changes: Any) -> Agenda:
        return self if self.running is None else self._replace(running=self.running._replace(**changes))

    def _without(self, versions: Sequence[int]) -> Agenda:
        return self._replace(inbox=tuple(entry for entry in self.inbox if entry.version not in versions))


def was_read(version: int, response: ev.MessageAppended) -> bool:
    """A response that does not say what it was based on counts as an answer to all before it, as in a transcript."""
    return response.based_on is None or response.based_on >= version


def _is_voided(call: CallRecord, event: ev.DomainEvent) -> bool:
    """Say whether a waiting call goes with no decision. If it is a sub-agent's, the parent must hear of that too."""
    return call.state == "waiting" and isinstance(event, ev.ToolCallAborted)


def _is_awaited(call: CallRecord, event: ev.DomainEvent) -> bool:
    """Say whether the event closes a call that no turn was running, so that nobody is there to go on."""
    if call.hosted or not (call.state in ("waiting", "detached") or call.turn_id is None):
        return False
    if isinstance(event, ev.ToolCallAborted):
        is_own = event.scope == "own_turn" and event.reason == "cancelled"
        return event.reason in _NEWS and event.scope not in ("rewind", "fork", "interrupt") and not is_own
    return isinstance(event, ev.ToolOutputRecorded) or (
        isinstance(event, ev.ToolCallDetached) and call.state != "detached"
    )
