"""The order in which a model meets a conversation, whatever the format.

An output stands with the response that asked for it, however late it came. Input that landed while a model
was generating stands after that model's response. Edits are kept apart from the steps and applied on the way
out, so that a rewind can undo them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.formats import get_format
from turnlog.formats.parts import joined_text
from turnlog.formats.rendering import load
from turnlog.formats.steps import Output, Slot, Step, Stored

_STEP_BYTES = 700  # a rough weight of the Python objects around a message


class _GivenUp(NamedTuple):
    """A hosted call left its response at this version."""

    key: str
    originator_version: int


class Timeline:
    def __init__(self, events: Iterable[ev.DomainEvent] = ()) -> None:
        self.size = 0
        self._steps: list[Step] = []
        self._edits: list[ev.Compacted | ev.OutputsShortened | _GivenUp] = []
        self._slots: dict[str, tuple[Slot, Step]] = {}
        self._background: set[str] = set()
        self._awaited: dict[str, Step] = {}  # the calls whose output must follow their response, until it comes
        self._settled_at: dict[str, int] = {}  # hosted calls whose result came in a later response
        self._unsettled: set[str] = set()  # and those that still wait for it
        self._anchored: set[int] = set()  # input that came with the response that answers it
        self._response: tuple[Step, ev.MessageAppended] | None = None  # the newest, while it can still grow
        self._newest: Step | None = None
        self._settled = 0  # the version up to which a reader has taken the steps
        self._disturbed = False
        for event in events:
            self.apply(event)

    def apply(self, event: ev.DomainEvent) -> None:
        if isinstance(event, ev.WithMessage):
            self.size += _STEP_BYTES + len(event.message or b"")
        match event:
            case ev.MessageAppended():
                self._add_message(event)
            case ev.ToolCallIssued():
                self._add_call(event)
            case ev.WithOutput():
                self._add_output(event)
            case ev.Compacted() | ev.OutputsShortened():
                self._edits.append(event)
                self._disturbed, self._response = True, None
            case ev.Rewound():
                self._rewind(event.to_version, event.originator_version)

    def settle(self, version: int) -> bool:
        """Mark the steps as read, and say whether those of the last reading are still as they were."""
        intact = not self._disturbed
        self._settled, self._disturbed = version, False
        return intact

    def steps(self) -> Sequence[Step]:
        """Return the steps with every edit applied. The caller must not change them."""
        steps = self._steps
        if not self._edits:
            return steps
        place = {step.version: index for index, step in enumerate(steps)}
        steps, summary, start = list(steps), [], 0
        for edit in self._edits:
            if isinstance(edit, ev.Compacted):
                changed = 0
                start = max(start, place[edit.through] + 1)
                summary = [Step("summary", edit.originator_version, label=edit.label, text=edit.summary)]
            elif isinstance(edit, ev.OutputsShortened):
                changed = _shorten(steps, place[edit.through] + 1, edit.max_characters)
            else:
                changed = place[self._slots[edit.key][1].version] + 1  # within that step, the renderer knows where
            for index in range(max(start, changed), len(steps)):
                if steps[index].role == "model" and steps[index].version < edit.originator_version:
                    steps[index] = replace(steps[index], unbound=True)
        return [step for step in steps[:start] if step.role == "system"] + summary + steps[start:]

    def _add_message(self, event: ev.MessageAppended) -> None:
        if event.role == "model" and self._response is not None and _continues(self._response[1], event):
            step = self._response[0]
            self._touch(step)
            step.messages.append(_stored(event))
        else:
            step = Step(event.role, event.originator_version, [_stored(event)])
            self._steps.insert(self._place(event.based_on), step)
            if event.based_on is not None and event.role != "model":
                self._anchored.add(step.version)
        self._newest = step
        if event.role != "model":
            self._give_up_unsettled(event.originator_version)
        if event.role == "model":
            self._response = (step, event)
        elif self._response is not None and self._response[1].based_on in (None, event.based_on):
            self._response = None

    def _place(self, based_on: int | None) -> int:
        """Find the place before the input that a response's model has not seen."""
        index = len(self._steps)
        floor = max((edit.through for edit in self._edits if isinstance(edit, ev.Compacted)), default=0)
        while based_on is not None and index:
            step = self._steps[index - 1]
            if step.role == "model" or step.version <= max(based_on, floor) or step.version in self._anchored:
                break
            self._touch(step)
            index -= 1
        return index

    def _add_call(self, event: ev.ToolCallIssued) -> None:
        assert self._newest is not None  # a call's event follows that of its message
        slot = Slot(
            event.key, event.call_id, event.name, event.kind, event.echo, event.format, event.message_version,
            event.position, event.hosted, detached=event.state == "detached",
        )  # fmt: skip
        self._newest.calls.append(slot)
        self._slots[slot.key] = (slot, self._newest)
        if not slot.detached:
            self._awaited[slot.key] = self._newest
        elif slot.hosted:
            self._unsettled.add(slot.key)
            if self._newest is not self._steps[-1]:  # input that the model had not seen stands after it
                self._give_up_unsettled(event.originator_version)
        else:
            self._background.add(slot.key)
            if not any(other.key in self._awaited for other in self._newest.calls):
                self._response = None  # a transcript may now be read, with a stand-in output after this call

    def _add_output(self, event: ev.WithOutput) -> None:
        if event.key not in self._slots:  # the call was rewound
            return
        slot, step = self._slots[event.key]
        if slot.hosted:
            if slot.dropped:
                return
            self._unsettled.discard(slot.key)
            if isinstance(event, ev.ToolCallAborted):
                self._give_up(slot, event.originator_version)
            else:
                assert self._newest is not None  # this event follows that of the message with the result
                self._settled_at[slot.key] = self._newest.messages[-1].version
            return
        self._response = None
        output = Output(slot, _stored(event), event.is_error, event.built)
        label = event.label if isinstance(event, ev.LateOutputRecorded) else None
        if label is not None or slot.key in self._background:
            self._give_up_unsettled(event.originator_version)
        awaiting = next(reversed(self._awaited.values()), None)
        self._awaited.pop(slot.key, None)
        if slot.key in self._background and awaiting is self._steps[-1] and label is None:
            awaiting.outputs.append(output)  # among the outputs that it came between
        elif label is not None or slot.key in self._background:
            self._steps.append(Step("output", event.originator_version, outputs=[output], label=label))
        else:
            self._touch(step)
            step.outputs.append(output)
        if isinstance(event, ev.ToolCallDetached):
            self._background.add(slot.key)

    def _give_up_unsettled(self, version: int) -> None:
        """No input may stand between a hosted call and its result. Mostly an abort has seen to that already."""
        while self._unsettled:
            self._give_up(self._slots[self._unsettled.pop()][0], version)

    def _give_up(self, slot: Slot, version: int) -> None:
        slot.dropped = self._disturbed = True
        self._edits.append(_GivenUp(slot.key, version))

    def _rewind(self, version: int, now: int) -> None:
        self._slots = {key: held for key, held in self._slots.items() if held[0].message_version <= version}
        for step in self._steps:
            step.messages = [message for message in step.messages if message.version <= version]
            step.calls = [slot for slot in step.calls if slot.key in self._slots]
            step.outputs = [output for output in step.outputs if output.call.key in self._slots]
        self._steps = [step for step in self._steps if step.messages or step.outputs]
        # A call that was given up stays so, as an abort is final.
        self._edits = [
            edit
            for edit in self._edits
            if (edit.key in self._slots if isinstance(edit, _GivenUp) else edit.originator_version <= version)
        ]
        self._unsettled &= self._slots.keys()
        self._awaited = {key: step for key, step in self._awaited.items() if key in self._slots}
        for key in [key for key, settled in self._settled_at.items() if settled > version]:
            del self._settled_at[key]
            if key in self._slots:  # its result went with the response that brought it
                self._give_up(self._slots[key][0], now)
        self._disturbed, self._response = True, None

    def _touch(self, step: Step) -> None:
        if step.version <= self._settled:
            self._disturbed = True


def _stored(event: ev.WithMessage) -> Stored:
    assert event.message is not None
    return Stored(event.format, event.message, event.originator_version, event.joins, event.verbatim)


def _continues(last: ev.MessageAppended, event: ev.MessageAppended) -> bool:
    same = (last.format, last.response_id, last.based_on) == (event.format, event.response_id, event.based_on)
    return same and get_format(event.format).spans_messages


def has_longer_output(step: Step, limit: int) -> bool:
    """Say whether a step has an output whose text, as it now renders, is longer than the limit."""
    return any(
        len(output.message.json) > limit
        and (output.max_characters is None or output.max_characters > limit)
        and len(joined_text(get_format(output.message.format).parts(load(output.message)))) > limit
        for output in step.outputs
    )


def _shorten(steps: list[Step], end: int, limit: int) -> int:
    """Cap the outputs of the first `end` steps. Returns the index of the first step that may follow a cut."""
    changed = len(steps)
    for index, step in enumerate(steps[:end]):
        if has_longer_output(step, limit):
            capped = [
                o._replace(max_characters=limit if o.max_characters is None else min(limit, o.max_characters))
                for o in step.outputs
            ]
            steps[index] = replace(step, outputs=capped)
            changed = min(changed, index + 1)
    return changed
