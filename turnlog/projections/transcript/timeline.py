"""The steps of a log that is in memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from turnlog.domain import events as ev
from turnlog.projections.transcript.branch import Branch, Jump
from turnlog.projections.transcript.fold import STEP_BYTES, Fold
from turnlog.projections.transcript.sequence import PlacedStep, StepSequence


class Timeline:
    """Takes a whole log, or its end. What an event says of a message or a call before that end is passed over."""

    def __init__(self, events: Iterable[ev.DomainEvent] = ()) -> None:
        self.size = 0
        self._events: list[ev.DomainEvent] = []
        self._fold: Fold | None = None
        for event in events:
            self.apply(event)

    def apply(self, event: ev.DomainEvent) -> None:
        self._events.append(event)
        if isinstance(event, ev.WithMessage):
            self.size += STEP_BYTES + len(event.message or b"")
        if isinstance(event, ev.Rewound):
            self._fold = None
        elif self._fold is not None:
            self._fold.apply(event)

    @property
    def sequence(self) -> StepSequence:
        if self._fold is None:
            fold = Fold(Branch(Jump.of(event) for event in self._events if isinstance(event, ev.Rewound)))
            for event in self._events:
                fold.apply(event)
            self._fold = fold
        return self._fold.sequence

    def steps(self) -> Sequence[PlacedStep]:
        """Return the steps with every edit applied. The caller must not change them, and a later event may."""
        return self.sequence.since()
