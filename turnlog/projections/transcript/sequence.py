"""The steps of a conversation in the order in which a model meets them, and the changes that can be made to it."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from operator import attrgetter

from turnlog.domain import events as ev
from turnlog.formats.steps import Step


@dataclass(slots=True)
class PlacedStep(Step):
    """A step, with what decides where it stands and whether a history may be cut there."""

    turn_id: str | None = None
    anchored_to: int | None = None  # what its writer had read. That placed it, so nothing later may overtake it
    pinned: bool = False  # it was stored as system text and still is, so no window or summary drops it
    topic: str | None = None  # of a pinned setting, see `Setting.topic`
    notice: bool = False  # see `MessageAppended.notice`
    note: bool = False  # a runner's recovery note, which is stored as a user's message
    answers: bool = False  # its model is known to have seen every step before it
    compacted: bool = False
    partial: bool = False  # see `MessageAppended.partial`
    earlier: list[Step] = field(default_factory=list)  # what it was before each replacement, oldest first
    tokens: tuple[str, int] | None = None  # the estimate for a format, once a window has needed it

    def snapshot(self) -> Step:
        """Copy what the step holds now. Later events leave the copy alone."""
        calls = [replace(slot) for slot in self.calls]
        held = self.messages.copy(), calls, self.outputs.copy()
        return Step(self.role, self.version, *held, self.label, self.text, self.unbound)


class StepSequence:
    """Every change looks from the end, so it costs by how far back it reaches, and not by the length of the list."""

    def __init__(self) -> None:
        self.kept: list[PlacedStep] = []  # those that no summary stands in for
        self.compacted: list[PlacedStep] = []
        self.pinned: list[PlacedStep] = []  # from both lists, by version
        self.said: list[PlacedStep] = []  # all of them in order, with each summary and those that an edit took out
        self.summary: PlacedStep | None = None
        self.compactions: list[tuple[PlacedStep, ev.MessageAppended]] = []  # those of providers, as they came
        self._floor = 0  # nothing may overtake a step up to this version, which a summary covers
        self._settled = 0  # the version up to which a reader has taken the steps
        self._disturbed = False

    def since(self, start: int = 0) -> list[PlacedStep]:
        """Return the history that begins at `kept[start]`, behind the system text and the summary."""
        steps = self.kept[start:]
        inside = {step.version for step in steps} if start else None
        before = [step for step in self.pinned if (step.compacted if inside is None else step.version not in inside)]
        return [*without_outdated(before), *([self.summary] if self.summary else []), *steps]

    def settle(self, version: int) -> bool:
        """Mark the steps as read, and say whether those of the last reading are still as they were."""
        intact = not self._disturbed
        self._settled, self._disturbed = version, False
        return intact

    def touch(self, step: PlacedStep) -> None:
        """Note that a step changes or moves."""
        step.tokens = None
        self._disturbed |= step.version <= self._settled

    def add(self, step: PlacedStep, based_on: int | None = None) -> None:
        """Put a step at the end, or before the input that has come since its writer read."""
        index = len(self.kept)
        while based_on is not None and index:
            before = self.kept[index - 1]
            is_fixed = before.role == "model" or before.anchored_to is not None
            if is_fixed or before.version <= max(based_on, self._floor):
                break
            self.touch(before)
            index -= 1
        self._note_said(step, index)
        self.kept.insert(index, step)
        if step.pinned:
            self.pinned.append(step)

    def remove(self, step: PlacedStep) -> None:
        self.touch(step)
        self.unpin(step)
        if (index := self.index(step)) is not None:
            del self.kept[index]

    def unpin(self, step: PlacedStep) -> None:
        if step.pinned:
            step.pinned = False
            self.pinned = [other for other in self.pinned if other.pinned]

    def index(self, step: PlacedStep) -> int | None:
        """Find a step in `kept`. Few steps overtake others, so most are found by their version."""
        guess = bisect_left(self.kept, step.version, key=attrgetter("version"))
        if guess < len(self.kept) and self.kept[guess] is step:
            return guess
        places = () if step.compacted else reversed(range(len(self.kept)))
        return next((index for index in places if self.kept[index] is step), None)

    def end_of(self, through: int) -> int:
        """Count the kept steps up to the one with this version. If it is not among them, go by the older ones."""
        end = 0
        for index in reversed(range(len(self.kept))):
            if self.kept[index].version == through:
                return index + 1
            if self.kept[index].version < through:
                end = max(end, index + 1)
        return 0 if any(step.version == through for step in self.compacted) else end

    def compact(self, through: int, summary: PlacedStep) -> None:
        end = self.end_of(through)
        for step in self.kept[:end]:
            step.compacted = True
        self.compacted += self.kept[:end]
        del self.kept[:end]
        self._note_said(summary, 0)
        self.summary, self._floor, self._disturbed = summary, max(self._floor, through), True
        self.unbind_since(0)

    def note_compaction(self, step: PlacedStep, event: ev.MessageAppended) -> None:
        self.compactions.append((step, event))
        self._disturbed = True

    def unbind_after(self, *steps: PlacedStep) -> None:
        """Void the signed reasoning that stands after any of some steps, because those have changed."""
        ahead = set(map(id, steps))
        for step in steps:
            self.touch(step)
        for later in reversed(self.kept):
            ahead.discard(id(later))
            if not ahead:
                break
            self._unbind(later)

    def unbind_since(self, version: int) -> None:
        """Void the signed reasoning of the responses that were stored from a version on."""
        for step in reversed(self.kept):
            if step.role == "model" and step.messages[-1].version < version:
                break
            self._unbind(step)

    def said_from(self, step: PlacedStep) -> int:
        """Find a step in `said`."""
        return next(index for index in reversed(range(len(self.said))) if self.said[index] is step)

    def _note_said(self, step: PlacedStep, before: int) -> None:
        self.said.insert(self.said_from(self.kept[before]) if before < len(self.kept) else len(self.said), step)

    def _unbind(self, step: PlacedStep) -> None:
        if step.role == "model" and not step.unbound:
            step.unbound = True
            self._disturbed |= step.version <= self._settled


def without_outdated(pinned: list[PlacedStep]) -> list[PlacedStep]:
    """Keep the newest setting of each topic, since a reminder of the time may come with every turn."""
    newest = {step.topic: step for step in pinned}
    return [step for step in pinned if step.topic is None or step is newest[step.topic]]
