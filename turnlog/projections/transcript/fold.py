"""Folding the events of one branch into steps, whatever the format.

An output stands with the response that asked for it, however late it came. Input that landed while a model was
generating stands after that model's response. Edits change the steps in place. A rewind is no edit here: it makes
another branch, which is folded anew.

A fold may begin in the middle of a log. Its first steps may then lack something, so it keeps track of its
`foothold`: a response after which every step is what a fold of the whole log has there.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.formats import get_format
from turnlog.formats.parts import Setting
from turnlog.formats.steps import Output, Slot, Stored
from turnlog.projections.messages.marks import is_notice
from turnlog.projections.transcript import rewriting
from turnlog.projections.transcript.branch import Branch
from turnlog.projections.transcript.circumstances import Circumstances
from turnlog.projections.transcript.notices import Notices
from turnlog.projections.transcript.sequence import PlacedStep, StepSequence

STEP_BYTES = 700  # a rough weight of the Python objects around a message


@dataclass(slots=True)
class _HeldCall:
    slot: Slot
    step: PlacedStep
    background: bool = False  # its next output stands where it arrives
    outputs: list[int] = field(default_factory=list)  # their versions


class Fold:
    """The steps of `branch`. The events up to `after` need not be given, and those that are may have gaps."""

    def __init__(self, branch: Branch, after: int = 0) -> None:
        self.branch = branch
        self.after = after
        self.sequence = StepSequence()
        self.circumstances = Circumstances()
        self.size = 0
        self._notices = Notices()
        self._calls: dict[str, _HeldCall] = {}
        self._homes: dict[int, PlacedStep] = {}  # the step of each message and output, by version
        self._outputs: list[int] = []  # the versions of the outputs, in order
        self._awaited: dict[str, PlacedStep] = {}  # the calls whose output must follow their response, until it comes
        self._unsettled: set[str] = set()  # hosted calls that wait for a later response to bring their result
        self._results: dict[int, list[str]] = {}  # those whose result has come, by the version of its message
        self._cuts: dict[int, list[int]] = {}  # limits of format 1 for a step's outputs that are still to come
        self._response: tuple[PlacedStep, ev.MessageAppended] | None = None  # the newest, while it can still grow
        self._newest = (0, 0)  # the version of the newest live message, and of the last hosted result in it
        self._footholds: list[PlacedStep] = []
        self._doubt = after  # a step up to this version may stand elsewhere in the whole log
        self._parted = False  # no response from before `after` can go on

    @property
    def foothold(self) -> PlacedStep | None:
        return self._footholds[0] if self._footholds else None

    def knows(self, key: str) -> bool:
        return key in self._calls

    def apply(self, event: ev.DomainEvent) -> None:
        live = event.originator_version in self.branch
        if type(event) in Circumstances.FOLLOWS:
            self.circumstances.apply(event)
        match event:
            case ev.MessageAppended() if live:
                self._add_message(event)
            case ev.ToolCallIssued() if event.message_version in self.branch:
                self._add_call(event)
            case ev.WithOutput() if call := self._calls.get(event.key):
                (self._end_hosted if call.slot.hosted else self._add_output)(call, event)
            case ev.WithMessage():
                self.size += len(event.message or b"")
                self._notices.keep(event)
            case ev.CallLeftBehind() if live:
                self._add_notice(event)
            case ev.Compacted() if live:
                self.size += len(event.summary)
                summary = PlacedStep("summary", event.originator_version, label=event.label, text=event.summary)
                self.sequence.compact(event.through, summary)
                self._response = None
            case ev.OutputsShortened() if live:
                (self._shorten if event.since else self._shorten_from_start)(event)
                self._response = None
            case ev.MessagesReplaced() if live or event.cause == "withheld":
                self._unbind_for([replacement["version"] for replacement in event.replacements])
                for replacement in event.replacements:
                    self._replace(replacement["version"], replacement["message"])
                    if event.cause == "withheld":
                        for notice in self._notices.withhold(replacement["version"], replacement["message"]):
                            self.sequence.unbind_after(notice)
            case ev.Redacted() if event.versions:
                self.sequence.unbind_since(min(event.versions))
            case ev.Rewound():
                self._response = None

    # Messages, calls and outputs

    def _add_message(self, event: ev.MessageAppended) -> None:
        version = event.originator_version
        if self._response is not None and _continues(self._response[1], event):
            step = self._response[0]
            self.sequence.touch(step)
        else:
            step = PlacedStep(
                event.role,
                version,
                turn_id=event.turn_id,
                anchored_to=event.based_on,
                pinned=event.role == "system",
                topic=_topic(event) if event.role == "system" else None,
                notice=event.notice,
                note=not event.notice and is_notice(event),
                partial=event.partial,
                answers=event.role == "model" and not (event.partial and event.based_on is None),
            )
            leads = event.role == "system" and all(other.is_left_call for other in self.sequence.kept)
            self.sequence.add(step, 0 if leads else event.based_on)  # no notice stands before the system prompt
            if self.after and event.role == "model":
                is_whole = self._parted if event.based_on is None else event.based_on >= self._doubt
                self._footholds += [step] if is_whole else []
        step.messages.append(self._store(event, step))
        if event.compacts:
            self.sequence.note_compaction(step, event)
        self._newest = (version, version)
        if event.role == "model":
            self._response = (step, event)
            return
        self._give_up_unsettled()
        self._parted |= version > self.after
        if self._response is not None and self._response[1].based_on in (None, event.based_on):
            self._response = None

    def _add_call(self, event: ev.ToolCallIssued) -> None:
        slot = Slot(
            key=event.key,
            call_id=event.call_id,
            name=event.name,
            kind=event.kind,
            echo=event.echo,
            format=event.format,
            message_version=event.message_version,
            position=event.position,
            hosted=event.hosted,
            detached=event.state == "detached",
        )
        if (step := self._homes.get(event.message_version)) is None:  # its message is from before the fold began
            step = self._homes[event.message_version] = PlacedStep("model", event.message_version)
        step.calls.append(slot)
        self._calls[slot.key] = _HeldCall(slot, step, background=slot.detached and not slot.hosted)
        if not step.messages:
            return
        if not slot.detached:
            self._awaited[slot.key] = step
        elif slot.hosted:
            self._unsettled.add(slot.key)
            if step is not self.sequence.kept[-1]:  # input that the model had not seen stands after it
                self._give_up_unsettled()
        elif not any(other.key in self._awaited for other in step.calls):
            self._response = None  # a transcript may now be read, with a stand-in output after this call

    def _add_output(self, call: _HeldCall, event: ev.WithOutput) -> None:
        version, kept = event.originator_version, self.sequence.kept
        label = event.label if isinstance(event, ev.LateOutputRecorded | ev.CallSettled) else None
        awaiting = next(reversed(self._awaited.values()), None)
        self._awaited.pop(event.key, None)
        self._response = None
        self._parted |= version > self.after
        if label is None and not call.background:
            step = call.step
            self._reach_back(step)
        else:
            self._give_up_unsettled()
            self._doubt = self._doubt if self._footholds else max(self._doubt, version)
            if label is None and kept and awaiting is kept[-1]:
                step = kept[-1]  # among the outputs that it came between
            else:
                self.sequence.add(step := PlacedStep("output", version, label=label))
        self.sequence.touch(step)
        step.outputs.append(Output(call.slot, self._store(event, step), event.is_error, event.built))
        call.outputs.append(version)
        call.background |= isinstance(event, ev.ToolCallDetached)
        self._outputs.append(version)
        for limit in self._cuts.get(step.version, ()):
            self._cut(step, limit)

    def _add_notice(self, event: ev.CallLeftBehind) -> None:
        """It stands where it came, as a late output does."""
        version, step = event.originator_version, self._notices.step(event)
        self.size += STEP_BYTES + len(step.text or "")
        self._response = None
        self._parted |= version > self.after
        self._give_up_unsettled()
        self._doubt = self._doubt if self._footholds else max(self._doubt, version)
        self.sequence.add(step)

    def _store(self, event: ev.WithMessage, step: PlacedStep) -> Stored:
        assert event.message is not None
        self.size += STEP_BYTES + len(event.message)
        self._homes[event.originator_version] = step
        return Stored(event.format, event.message, event.originator_version, event.joins, event.verbatim)

    def _reach_back(self, step: PlacedStep) -> None:
        """What follows a step now depends on it, so a fold that has only a part of that step cannot be sure of it."""
        while self._footholds and self._footholds[-1].version > step.version:
            self._footholds.pop()

    # Calls that the provider runs

    def _end_hosted(self, call: _HeldCall, event: ev.WithOutput) -> None:
        self._reach_back(call.step)
        self._unsettled.discard(event.key)
        message, last = self._newest
        if isinstance(event, ev.ToolCallAborted) or event.originator_version != last + 1:
            self._give_up(call)  # it was aborted, or the response with its result is on another branch
        else:
            self._newest = (message, event.originator_version)
            self._results.setdefault(message, []).append(event.key)

    def _give_up_unsettled(self) -> None:
        """No input may stand between a hosted call and its result. Mostly an abort has seen to that already."""
        while self._unsettled:
            self._give_up(self._calls[self._unsettled.pop()])

    def _give_up(self, call: _HeldCall) -> None:
        if not call.slot.dropped:
            call.slot.dropped = True
            self._reach_back(call.step)
            self.sequence.unbind_after(call.step)  # within that step, the renderer knows where

    # Edits

    def _shorten(self, event: ev.OutputsShortened) -> None:
        first, end = bisect_left(self._outputs, event.since), bisect_right(self._outputs, event.through)
        steps = {step.version: step for version in self._outputs[first:end] if (step := self._homes.get(version))}
        for step in reversed(steps.values()):
            if not step.compacted:
                self._cut(step, event.max_characters, range(event.since, event.through + 1))
        self.sequence.unbind_since(event.since)

    def _shorten_from_start(self, event: ev.OutputsShortened) -> None:
        """An event of format 1 does not say where its first cut is, so only the whole log can tell."""
        self._footholds.clear()
        sequence = self.sequence
        for step in sequence.compacted + sequence.kept[: sequence.end_of(event.through)]:
            self._cut(step, event.max_characters)
            if any(slot.key in self._awaited for slot in step.calls):
                self._cuts.setdefault(step.version, []).append(event.max_characters)

    def _cut(self, step: PlacedStep, limit: int, versions: Container[int] | None = None) -> None:
        if rewriting.cut_outputs(step, limit, versions):
            self.sequence.unbind_after(step)

    def _unbind_for(self, replaced: list[int]) -> None:
        """Once for all of an edit's messages, since it may have thousands."""
        self.sequence.unbind_after(*(self._homes[version] for version in replaced if version in self._homes))
        if unseen := [version for version in replaced if version not in self._homes]:
            self.sequence.unbind_since(min(unseen))

    def _replace(self, version: int, message: Any) -> None:
        if (step := self._homes.get(version)) is None:
            return
        step.earlier.append(step.snapshot())
        step.topic = None
        if message is not None:
            self.size += len(data := jsonio.dumps(message))
        if any(output.message.version == version for output in step.outputs):
            if message is None:
                self._leave_out_output(version)
            else:
                rewriting.replace_output(step, version, data)
            return
        gone = rewriting.replace_message(step, version, None if message is None else data)
        for slot in gone:
            self._awaited.pop(slot.key, None)
            self._unsettled.discard(slot.key)
            for output in self._calls.pop(slot.key).outputs:
                self._leave_out_output(output)
        if all(held.version != version for held in step.messages):
            if self._response is not None and self._response[1].originator_version == version and not step.calls:
                self._response = None  # or its reasoning would pass for that of the next answer
            if not any(slot.message_version == version for slot in step.calls):
                del self._homes[version]
            for key in self._results.pop(version, ()):
                if call := self._calls.get(key):
                    self._give_up(call)
        self._tidy(step)

    def _leave_out_output(self, version: int) -> None:
        if (step := self._homes.pop(version, None)) is not None:
            self.sequence.touch(step)
            step.earlier += [] if step.earlier else [step.snapshot()]
            rewriting.remove_output(step, version)
            self._tidy(step)

    def _tidy(self, step: PlacedStep) -> None:
        """Draw the consequences if an edit has emptied a step, or changed its role."""
        if not step.messages:
            step.role = "output"  # at most, background outputs are left
            if not step.outputs:
                self.sequence.remove(step)
        if step.role != "system":
            self.sequence.unpin(step)
        if step.role != "model":
            step.answers = False
            self._footholds = [other for other in self._footholds if other is not step]
            if self._response is not None and self._response[0] is step:
                self._response = None


def _topic(event: ev.MessageAppended) -> str | None:
    parts = get_format(event.format).parts(jsonio.loads(event.message or b"{}"))
    return next((part.topic for part in parts if isinstance(part, Setting)), None)


def _continues(last: ev.MessageAppended, event: ev.MessageAppended) -> bool:
    same = (last.format, last.response_id, last.based_on) == (event.format, event.response_id, event.based_on)
    return same and event.role == "model" and get_format(event.format).spans_messages
