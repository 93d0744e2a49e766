"""The end of a conversation, with its messages exactly as they were stored, which a transcript does not give.

A tail folds only the last events, and reads further back when it is asked for more. So a step of an agent costs
the same in a long conversation as in a short one. Reading further makes new objects: compare steps by version.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from turnlog.domain import events as ev
from turnlog.domain.errors import UnknownCall, UnknownConversation
from turnlog.domain.tool_calls import OPEN, CallState
from turnlog.formats.steps import Output, Step, Stored
from turnlog.history_sync.store_client import StoreClient
from turnlog.projections.transcript.timeline import Timeline

FIRST_READ = 32  # events
_ALL = 2**31
# These change what a model is shown, and leave alone what was said.
_EDITS = (ev.Compacted, ev.OutputsShortened, ev.MessagesReplaced)


@dataclass
class ViewedCall:
    """What the log says of a call that the application runs."""

    issued: ev.ToolCallIssued
    state: CallState
    turn_id: str | None
    claimed: bool = False
    has_result: bool = False  # its tool's own output is stored, in time or late
    outputs: list[Stored] = field(default_factory=list)  # interim, final, an abort's and a late one

    @property
    def key(self) -> str:
        return self.issued.key

    @property
    def call_id(self) -> str:
        """The provider's id, or the tool's name in a format that has none."""
        return self.issued.call_id or self.issued.name

    @property
    def is_closed(self) -> bool:
        return self.state in ("answered", "aborted")


class LogTail:
    def __init__(self, client: StoreClient) -> None:
        self.client = client
        self._begin(0)

    def _begin(self, after: int) -> None:
        self.version = self._after = after
        self.turn_id: str | None = None  # of the turn that has not ended
        self.cancelled: set[str] = set()  # the turns that were asked to stop
        self.redacted: set[int] = set()  # the versions in which text was overwritten
        self._withheld: set[int] = set()
        self.last_death = 0  # the version at which a turn last had to be ended by someone else
        self.last_message = 0  # the version of the last message that is no output
        self.last_speaker: str | None = None  # the last turn to append a message
        self._floor = after  # steps up to this version may lack something that was stored before the tail begins
        self._events: list[ev.DomainEvent] = []
        self._newest: ev.DomainEvent | None = None
        self._timeline = Timeline()
        self._unedited: Timeline | None = None  # made at the first edit
        self._summaries: dict[int, list[Step]] = {}  # by the version of the last step that they stand in for
        self._calls: dict[str, ViewedCall] = {}
        self._unclosed: dict[str, ViewedCall] = {}
        self._turn_marks: list[int] = []  # the versions at which turns began or ended
        self._changed()

    def _changed(self) -> None:
        self._steps: Sequence[Step] | None = None
        self._said: Sequence[Step] | None = None
        self._by_version: dict[int, Step] | None = None

    @property
    def size(self) -> int:
        return self._timeline.size

    @property
    def is_whole(self) -> bool:
        return self._after == 0

    def catch_up(self, first_read: int | None = FIRST_READ) -> None:
        """Read what is new. An empty tail begins with the last `first_read` events, or with all if that is None."""
        try:
            if self._newest is not None:
                events = self.client.events(self.version - 1)
                # Else it was erased and begun again, or its text was overwritten.
                if events[:1] == [self._newest] and not any(isinstance(event, ev.Redacted) for event in events):
                    floor = self._floor
                    self._fold(events[1:])
                    while self._floor > floor and self.extend():  # such as for the late output of an old call
                        pass
                    return
                first_read = None if self.is_whole else self.version - self._after + len(events)
            self._load(first_read)
        except UnknownConversation:
            self._begin(0)

    def extend(self, *, whole: bool = False) -> bool:
        """Read further back. Says whether there was more."""
        if self.is_whole:
            return False
        version, turn_id = self.version, self.turn_id
        after = 0 if whole else max(0, version - 3 * (version - self._after))
        events = self.client.events(after)
        self._begin(after)
        self.turn_id = turn_id
        self._fold(events[: version - after])
        return True

    @property
    def steps(self) -> Sequence[Step]:
        """The last steps, as a model is to meet them."""
        if self._steps is None:
            self._steps = self._trusted(self._timeline.steps())
        return self._steps

    @property
    def said(self) -> Sequence[Step]:
        """The last steps as they were stored, which a history may still hold. Each summary follows what it sums up."""
        if self._unedited is None:
            return self.steps
        if self._said is None:
            steps = self._trusted(self._unedited.steps())
            self._said = [each for step in steps for each in (step, *self._summaries.get(step.version, ()))]
        return self._said

    def current(self, step: Step) -> Step | None:
        """A step as it is now, or None if an edit has taken it out."""
        steps = self.steps
        for candidate in reversed(steps[-8:]):
            if candidate.version == step.version:
                return candidate
        if self._by_version is None:
            self._by_version = {candidate.version: candidate for candidate in steps}
        return self._by_version.get(step.version)

    def is_redacted(self, step: Step) -> bool:
        return any(message.version in self.redacted for message in step.messages)

    def is_erased(self, version: int) -> bool:
        """Say whether a message was withheld and overwritten, so that nothing shows what it said."""
        return version in self.redacted and version in self._withheld

    def backwards(self) -> Iterator[Step]:
        """Yield the steps from the newest, reading further back as needed."""
        given = 0
        while True:
            while given < len(self.steps):
                given += 1
                yield self.steps[-given]
            if not self.extend():
                return

    @property
    def open_calls(self) -> list[ViewedCall]:
        return [call for call in self._unclosed.values() if call.state in OPEN]

    def call(self, key: str) -> ViewedCall:
        if self._newest is None:
            self.catch_up()
        while key not in self._calls:
            if not self.extend():
                raise UnknownCall(f"The conversation has no call {key} any more. It was erased.")
        return self._calls[key]

    def calls(self, step: Step) -> list[ViewedCall]:
        """The calls of a step that the application runs, as they are now."""
        return [self.call(slot.key) for slot in step.calls if not slot.hosted]

    def step_of(self, key: str) -> Step | None:
        return next((step for step in self.backwards() if any(slot.key == key for slot in step.calls)), None)

    def outputs_as_sent(self, step: Step) -> list[Output]:
        """A framework sends the outputs of one turn in the order of their calls, whichever tool finished first."""
        places = {slot.key: place for place, slot in enumerate(step.calls)}
        if len(step.outputs) < 2 or not places or self.call(step.calls[0].key).issued.turn_id is None:
            return step.outputs
        return sorted(
            step.outputs,
            key=lambda output: (bisect(self._turn_marks, output.message.version), places.get(output.call.key, 0)),
        )

    def _load(self, count: int | None) -> None:
        end = self.client.last(count or _ALL)
        self._begin(end.events[0].originator_version - 1 if end.events else 0)
        self.turn_id = end.turn_id
        self._fold(end.events)
        while len(self.open_calls) < end.open_calls and self.extend():
            pass

    def _fold(self, events: list[ev.DomainEvent]) -> None:
        for event in events:
            self._apply(event)
        if events:
            self.version, self._newest = events[-1].originator_version, events[-1]
            self._changed()

    def _apply(self, event: ev.DomainEvent) -> None:
        version = event.originator_version
        if not self.is_whole and self._reaches_back(event):
            return
        if isinstance(event, _EDITS):
            self._unedited = self._unedited or Timeline(self._events)
            if isinstance(event, ev.Compacted):
                summary = Step("summary", version, label=event.label, text=event.summary)
                self._summaries.setdefault(event.through, []).append(summary)
        elif self._unedited is not None:
            self._unedited.apply(event)
        else:
            self._events.append(event)
        self._timeline.apply(event)
        self._follow(event)

    def _reaches_back(self, event: ev.DomainEvent) -> bool:
        """Say whether an event needs one from before the tail, and raise the floor where a step may suffer by it."""
        version = event.originator_version
        if isinstance(event, ev.Compacted | ev.OutputsShortened):
            return event.through <= self._floor
        if isinstance(event, ev.MessageAppended):
            if event.role == "model" and not self._timeline.size:  # its response may have begun earlier
                self._floor = version
            return False
        if isinstance(event, ev.ToolCallIssued):
            return not self._timeline.size
        if (key := getattr(event, "key", None)) is not None and key not in self._calls:
            self._floor = version
            return True
        return False

    def _follow(self, event: ev.DomainEvent) -> None:
        """Keep track of the turn and of each call's state."""
        match event:
            case ev.MessageAppended():
                self.last_message = event.originator_version
                self.last_speaker = event.turn_id or self.last_speaker
            case ev.ToolCallIssued():
                self._calls[event.key] = self._unclosed[event.key] = ViewedCall(event, event.state, event.turn_id)
            case ev.ToolCallStarted():
                call = self._calls[event.key]
                call.claimed, call.turn_id = True, event.turn_id
                call.state = "detached" if call.state == "detached" else "running"
            case ev.ToolCallReleased():
                self._calls[event.key].state = "waiting"
            case ev.Redacted():
                self.redacted.update(event.versions)
            case ev.MessagesReplaced(cause="withheld"):
                self._withheld.update(replacement["version"] for replacement in event.replacements)
            case ev.CancelRequested():
                self.cancelled.add(event.turn_id)
            case ev.WithOutput():
                self._follow_output(self._calls[event.key], event)
            case ev.TurnBegan():
                self.turn_id = event.turn_id
                self._turn_marks.append(event.originator_version)
                for key in self._calls.keys() & event.adopted:
                    self._calls[key].turn_id = event.turn_id
            case ev.TurnEnded():
                self.turn_id = None
                self._turn_marks.append(event.originator_version)
                if event.reason != "ended":
                    self.last_death = event.originator_version

    def _follow_output(self, call: ViewedCall, event: ev.WithOutput) -> None:
        if event.message is not None:
            call.outputs.append(Stored(event.format, event.message, event.originator_version))
        match event:
            case ev.ToolCallDetached():
                call.state = "detached"
            case ev.ToolOutputRecorded():
                call.state, call.has_result = "answered", True
            case ev.ToolCallAborted():
                call.state = "aborted"
            case ev.LateOutputRecorded():
                call.has_result = True
        if call.is_closed:
            self._unclosed.pop(call.key, None)

    def _trusted(self, steps: Sequence[Step]) -> Sequence[Step]:
        if self.is_whole:
            return steps
        for index in reversed(range(len(steps))):
            if steps[index].role == "summary":  # system messages from before the tail would stand before it
                return steps[index:]
            if steps[index].version <= self._floor:
                return steps[index + 1 :]
        return steps
