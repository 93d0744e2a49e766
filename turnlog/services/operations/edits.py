"""The operations that change what a model has already seen. Each is an event, and the log stays whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate, require_reached
from turnlog.domain.errors import Unavailable
from turnlog.domain.results import CallsOpen
from turnlog.domain.state import Head
from turnlog.projections.transcript.branch import Branch, Jump
from turnlog.services.compaction import CompactionPlan, ShorteningPlan, plan_compaction, plan_shortening
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.presenters import show_calls, show_left
from turnlog.services.repair.forks import tell_fork
from turnlog.storage.queries.messages import MessageQueries
from turnlog.storage.queries.transcript_index import TranscriptIndexQueries

Plan = TypeVar("Plan")
_PLANS = 20  # tries, each of which only another edit can spoil


class _PlanOutdated(Exception):
    """Another edit, or an erasure, has come between a plan and its commit."""


@operation("POST", CONVERSATION + "/compact", "writer", c.Compact, r.EditResult)
def compact(engine: Engine, context: Context, command: c.Compact) -> r.EditResult:
    """Let a summary stand in for all but the last turns, and for any earlier summary. System messages stay."""
    engine.limits.check_size(len(command.summary))

    def change(conversation: ConversationAggregate, plan: CompactionPlan) -> None:
        if not plan.through:
            return
        if waits_for := [call for call in conversation.state.open_calls if call.message_version < plan.first_kept]:
            raise CallsOpen(
                "The turns to compact hold open calls. Record their outputs, or keep more turns.",
                calls=show_calls(engine.log, conversation.id, waits_for),
            )
        conversation.compact(plan.through, command.summary)

    return _planned(engine, context, command, lambda: plan_compaction(engine, context, command), change)


@operation("POST", CONVERSATION + "/shorten", "writer", c.Shorten, r.EditResult)
def shorten(engine: Engine, context: Context, command: c.Shorten) -> r.EditResult:
    """Cut the tool outputs of all but the last turns to a length."""

    def change(conversation: ConversationAggregate, plan: ShorteningPlan) -> None:
        if plan.since:
            conversation.shorten(plan.through, command.max_characters, plan.since)

    return _planned(engine, context, command, lambda: plan_shortening(engine, context, command), change)


@operation("POST", CONVERSATION + "/rewind", "writer", c.Rewind, r.EditResult)
def rewind(engine: Engine, context: Context, command: c.Rewind) -> r.EditResult:
    """Make the transcript what it was at a version, and abort the open calls that this takes out of it."""
    to_version = command.to_version
    tells = to_version > 0 if command.tells is None else command.tells
    change = partial(rewind_to, engine, to_version=to_version, caller=command.turn_id, tells=tells)
    return edit(engine, context, command, change)


def rewind_to(
    engine: Engine, conversation: ConversationAggregate, to_version: int, caller: str | None, *, tells: bool = True
) -> None:
    conversation.rewind(to_version, _branch_at(engine, conversation, to_version), caller, tells=tells)


def _branch_at(engine: Engine, conversation: ConversationAggregate, version: int) -> Branch:
    """The branch that is live once the conversation has been rewound to a version."""
    jump = Jump(max(conversation.version, version) + 1, version, tells=True)
    return Branch([*TranscriptIndexQueries(engine.database).jumps(conversation.id, version), jump])


def _left_behind(engine: Engine, conversation: ConversationAggregate) -> list[r.LeftCall]:
    """List the finished calls that the pending rewind, if there is one, takes out of the transcript."""
    rewound = next((event for event in conversation.events if isinstance(event, ev.Rewound)), None)
    if rewound is None:
        return []
    stream, last = conversation.id, conversation.head.state.version
    before, after = engine.log.branch(stream, last), _branch_at(engine, conversation, rewound.to_version)
    live = (span for span, gap in before.split(0, last) if gap is None)
    cut = (part for span in live for part, gap in after.split(span.start - 1, span[-1]) if gap is not None)
    stored = (call for span in cut for call in MessageQueries(engine.database).calls(stream, span))
    calls = (conversation.state.recalled.get(call.key, call) for call in stored if call.message_version not in after)
    return show_left(engine.log, stream, [c for c in calls if c.is_act or (c.has_run and not c.hosted)])


@operation("POST", CONVERSATION + "/fork", "writer", c.Fork, r.EditResult)
def fork(engine: Engine, context: Context, command: c.Fork) -> r.EditResult:
    """Copy a conversation, up to a version, into a new one. Calls that are open there are aborted in the copy."""

    def act(conversation: ConversationAggregate) -> r.EditResult:
        head = engine.head(context)
        version = command.at_version or head.state.version
        require_reached(version, head.state.version)
        events = engine.log.read(context.stream, until=head.state.version)
        if not engine.log.holds(context.stream, head):
            raise context.unknown()
        conversation.relies_on = context.stream, head
        while version < len(events) and _belongs_to_the_last(events[version]):
            version += 1
        conversation.fork(context.conversation_id, events[:version])
        _carry_over(conversation, events[version:], version)
        conversation.update(
            conversation.state.details._replace(owner=head.state.details.owner)
        )  # it may have been set after that version
        return r.EditResult(conversation.version, conversation.state.epoch)

    forked = engine.decide(context._replace(conversation_id=command.target), act, creates=True)
    told = tell_fork(engine, context, command.target)  # of what was found out after that version, or meanwhile
    return told or forked


def edit(
    engine: Engine, context: Context, command: c.Edit, change: Callable[[ConversationAggregate], None]
) -> r.EditResult:
    def act(conversation: ConversationAggregate) -> r.EditResult:
        conversation.require_version(command.expected_version)
        conversation.require_floor(command.turn_id, "an edit")
        require_reached(command.based_on or 0, conversation.version)
        change(conversation)
        left_behind = _left_behind(engine, conversation)
        return r.EditResult(conversation.version, conversation.state.epoch, left_behind=left_behind)

    return engine.decide(context, act)


def _planned(
    engine: Engine,
    context: Context,
    command: c.Edit,
    make_plan: Callable[[], tuple[Head, Plan]],
    change: Callable[[ConversationAggregate, Plan], None],
) -> r.EditResult:
    """Read the transcript before queueing for the commit. A plan covers only old steps, so no append can spoil it."""

    def attempt(head: Head, plan: Plan) -> r.EditResult:
        def checked(conversation: ConversationAggregate) -> None:
            if conversation.state.epoch != head.state.epoch or not engine.log.holds(conversation.id, head):
                raise _PlanOutdated
            change(conversation, plan)

        return edit(engine, context, command, checked)

    for _ in range(_PLANS):
        with suppress(_PlanOutdated):
            return attempt(*make_plan())
    raise Unavailable("Other edits kept changing the conversation. Nothing was stored.")


def _belongs_to_the_last(event: ev.DomainEvent) -> bool:
    """Say whether the event only tells what the event before it holds or hides, so that no copy ends between them."""
    if isinstance(event, ev.ToolOutputRecorded):
        return event.message is None
    return isinstance(event, ev.ToolCallIssued | ev.CallLeftBehind)


def _carry_over(conversation: ConversationAggregate, later: Sequence[ev.DomainEvent], copied: int) -> None:
    """Repeat in a fork what no rewind undoes either: later redactions of its messages, and what was withheld."""
    for event in later:
        if isinstance(event, ev.MessagesReplaced) and event.cause == "withheld":
            if own := {item["version"]: item["message"] for item in event.replacements if item["version"] <= copied}:
                conversation.replace_messages(event.cause, own, event.detail, inherited=True)
        elif isinstance(event, ev.Redacted) and (versions := tuple(v for v in event.versions if v <= copied)):
            conversation.emit(
                ev.Redacted,
                receipt_id=event.receipt_id,
                versions=versions,
                actor=event.actor,
                replacement=event.replacement,
            )
        elif isinstance(event, ev.OverwriteDeferred) and (versions := tuple(v for v in event.versions if v <= copied)):
            is_partial = event.is_partial or versions != event.versions
            conversation.emit(ev.OverwriteDeferred, versions=versions, is_partial=is_partial, actor=event.actor)
        elif isinstance(event, ev.OverwriteCompleted) and conversation.state.retention.deferred:
            conversation.emit(ev.OverwriteCompleted, actor=event.actor)
