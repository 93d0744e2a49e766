"""The operations that change what a model has already seen. Each is an event, and the log stays whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate, require_reached
from turnlog.domain.errors import CallsOpen
from turnlog.formats.steps import Step
from turnlog.projections.transcript.timeline import Timeline, has_longer_output
from turnlog.projections.transcript.window import start_of_last
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.presenters import (
    show_calls,
)


@operation("POST", CONVERSATION + "/compact", "writer", c.Compact, r.EditResult)
def compact(engine: Engine, context: Context, command: c.Compact) -> r.EditResult:
    """Let a summary stand in for all but the last turns, and for any earlier summary. System messages stay."""
    engine.limits.check_size(len(command.summary))

    def act(d: ConversationAggregate) -> None:
        old = [
            step for step in _old_steps(engine, d, command.keep_last_turns) if step.role not in ("system", "summary")
        ]
        if waits_for := [
            d.state.calls[s.key] for step in old for s in step.calls if d.state.calls.get(s.key) in d.state.open_calls
        ]:
            raise CallsOpen(
                "The turns to compact hold open calls. Record their outputs, or keep more turns.",
                calls=show_calls(engine.log, d.id, waits_for),
            )
        if old:
            d.compact(old[-1].version, command.summary)

    return _edit(engine, context, command, act)


@operation("POST", CONVERSATION + "/shorten", "writer", c.Shorten, r.EditResult)
def shorten(engine: Engine, context: Context, command: c.Shorten) -> r.EditResult:
    """Cut the tool outputs of all but the last turns to a length."""
    limit = command.max_characters

    def act(d: ConversationAggregate) -> None:
        long = [step for step in _old_steps(engine, d, command.keep_last_turns) if has_longer_output(step, limit)]
        if long:
            d.shorten(long[-1].version, limit)

    return _edit(engine, context, command, act)


@operation("POST", CONVERSATION + "/rewind", "writer", c.Rewind, r.EditResult)
def rewind(engine: Engine, context: Context, command: c.Rewind) -> r.EditResult:
    """Take the messages after a version out of the transcript, aborting their open calls."""
    return _edit(engine, context, command, lambda d: d.rewind(command.to_version))


@operation("POST", CONVERSATION + "/fork", "writer", c.Fork, r.EditResult)
def fork(engine: Engine, context: Context, command: c.Fork) -> r.EditResult:
    """Copy a conversation, up to a version, into a new one. Calls that are open there are aborted in the copy."""

    def act(d: ConversationAggregate) -> r.EditResult:
        head = engine.head(context)
        version = command.at_version or head.state.version
        require_reached(version, head.state.version)
        events = engine.log.read(context.stream, until=head.state.version)
        if not engine.log.holds(context.stream, head):
            raise engine.unknown(context)
        while version < len(events) and _belongs_to_its_message(events[version]):
            version += 1
        d.fork(context.conversation_id, events[:version])
        return r.EditResult(d.version, d.state.epoch)

    return engine.decide(context._replace(conversation_id=command.target), act, creates=True)


def _edit(
    engine: Engine, context: Context, command: c.Edit, change: Callable[[ConversationAggregate], None]
) -> r.EditResult:
    def act(d: ConversationAggregate) -> r.EditResult:
        d.require_version(command.expected_version)
        d.require_floor(command.turn_id, "an edit")
        change(d)
        return r.EditResult(d.version, d.state.epoch)

    return engine.decide(context, act)


def _old_steps(engine: Engine, d: ConversationAggregate, keep_last_turns: int) -> Sequence[Step]:
    steps = Timeline(engine.log.read(d.id, until=d.version)).steps()
    return steps[: start_of_last(steps, keep_last_turns)]


def _belongs_to_its_message(event: ev.DomainEvent) -> bool:
    """Say whether the event only tells what the message before it holds, so that no copy may end between them."""
    return isinstance(event, ev.ToolCallIssued) or (isinstance(event, ev.ToolOutputRecorded) and event.message is None)
