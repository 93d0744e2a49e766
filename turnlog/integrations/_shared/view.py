"""A conversation's messages exactly as they were stored, which a transcript does not give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from turnlog.client.store import Conversation
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.conversation import ConversationAggregate as Aggregate
from turnlog.domain.conversation import State
from turnlog.domain.errors import UnknownConversation
from turnlog.domain.results import Event
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.formats.steps import Output, Step
from turnlog.projections.transcript.timeline import Timeline
from turnlog.services.operations.presenters import read_event


class View:
    """The store's own two folds, run here over `events()`. It reads only the events that it has not seen."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.state = Aggregate(State())
        self.timeline = Timeline()
        self.last_death = 0  # the version at which a turn last had to be ended by someone else
        self.last_speaker: str | None = None  # the last turn to append a message
        self._newest: Event | None = None

    def catch_up(self, chat: Conversation) -> None:
        try:
            events = chat.events(after=max(self.state.version - 1, 0))
        except UnknownConversation:
            self._reset()
            return
        if self._newest is not None and events[:1] != [self._newest]:  # erased, and begun again
            self._reset()
            events = chat.events()
        for shown in events:
            if shown.version > self.state.version:
                event = read_event(shown)
                self.state.evolve(event)
                self.timeline.apply(event)
                self._newest = shown
                if isinstance(event, ev.TurnEnded) and event.reason != "ended":
                    self.last_death = shown.version
                elif isinstance(event, ev.MessageAppended) and event.turn_id is not None:
                    self.last_speaker = event.turn_id

    @property
    def steps(self) -> Sequence[Step]:
        return self.timeline.steps()

    def calls(self, step: Step) -> list[CallRecord]:
        """The calls of a step that the application runs, as they are now."""
        return [self.state.changed[slot.key] for slot in step.calls if not slot.hosted]

    def step_of(self, key: str) -> Step | None:
        return next((step for step in reversed(self.steps) if any(slot.key == key for slot in step.calls)), None)

    def output_of(self, key: str) -> Output | None:
        step = self.step_of(key)
        return next((output for output in step.outputs if output.call.key == key), None) if step else None


def stored(step: Step) -> list[Any]:
    """A step's messages and then its outputs, as they were appended."""
    return [jsonio.loads(message.json) for message in (*step.messages, *(output.message for output in step.outputs))]


def shown(step: Step, format: str) -> list[Any]:
    """A step in a format: exactly as stored where that says it all, and else as a transcript renders it."""
    messages = (*step.messages, *(output.message for output in step.outputs))
    edited = any(output.max_characters is not None for output in step.outputs) or any(s.dropped for s in step.calls)
    # Some kinds of output have no place for an abort's text, which then renders as a message of its own.
    edited = edited or any(output.built and output.call.kind != "function" for output in step.outputs)
    if step.label is None and not edited and all(message.format == format for message in messages):
        return stored(step)
    renderer = get_format(format).renderer(None)
    renderer.feed(step)
    return [jsonio.loads(message) for message in renderer.result().messages]
