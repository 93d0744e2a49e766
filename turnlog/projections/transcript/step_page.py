"""The end of a conversation as steps and calls, with each message exactly as it was stored, and its form over HTTP."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, cast

from turnlog.domain import jsonio
from turnlog.domain.events import Outcome, Reason
from turnlog.domain.tool_calls import CallState, Settled
from turnlog.formats.steps import Output, Slot, Step, Stored


@dataclass(frozen=True, slots=True)
class Closing:
    reason: Reason
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class LoggedCall:
    """A call as it is now, with what the repair scopes let the reader do to it."""

    key: str
    call_id: str  # the provider's, or the tool's name in a format that has none
    name: str
    kind: str
    state: CallState
    response_id: str
    message_version: int
    issued_in: str | None  # the turn
    claimed: bool  # now or ever
    has_result: bool  # its tool's own output is stored, in time or late
    reason: Reason | None
    settled: Settled | None
    if_left_behind: Closing | None  # how it ends if the reader's turn moves on
    if_passed_over: Closing | None  # how it ends if a list holds it, and goes on without its output

    @property
    def is_closed(self) -> bool:
        return self.state in ("answered", "aborted")


@dataclass(frozen=True, slots=True)
class StepFacts:
    shown: bool = True  # a transcript has it. Else a summary covers it, or an edit took it out
    turn_id: str | None = None
    notice: bool = False  # turnlog wrote it
    partial: bool = False  # the model was stopped in the middle of it
    # The places of its outputs in the order of their calls, those of one turn together. Frameworks send them so.
    order: tuple[int, ...] = ()
    superseded_in: str | None = None  # the format whose provider is sent a compaction in its place
    note: bool = False  # a runner's recovery note, which is stored as a user's message


@dataclass(slots=True)
class LoggedStep(Step):
    facts: StepFacts = StepFacts()
    earlier: list[Step] = field(default_factory=list)  # what it was before each replacement, oldest first

    @property
    def original(self) -> Step:
        return self.earlier[0] if self.earlier else self

    def slot_of(self, key: str) -> Slot:
        """Find a call that it has or had. A response may have gained it after an edit."""
        return next(slot for form in (*self.earlier, self) for slot in form.calls if slot.key == key)

    @property
    def is_spoken(self) -> bool:
        """Say whether a transcript has it as a user's or a model's own message."""
        return self.facts.shown and self.role in ("user", "model") and not self.facts.notice

    @property
    def versions(self) -> set[int]:
        """Those of all that it holds, or once held."""
        held = (
            stored for form in (*self.earlier, self) for stored in (*form.messages, *(o.message for o in form.outputs))
        )
        return {self.version, *(stored.version for stored in held)}


@dataclass(frozen=True, kw_only=True)
class PageFacts:
    version: int = 0  # 0 if there is no such conversation
    epoch: int = 0
    erasures: int = 0  # how often the id has been erased. It tells a conversation from an earlier one with that id
    erased_version: int = 0  # the highest that any of those had reached
    turn_id: str | None = None  # of the turn that has not ended
    has_messages: bool = False  # on any branch
    redacted_turns: int = 0  # the version at which a redaction last ended a turn
    reach: Literal["end", "transcript", "branch"] = "branch"  # how much `steps` has: "branch" is with what is covered
    calls: list[LoggedCall] = field(default_factory=list)  # of these steps, and all that are open
    last_rewind: int = 0  # the version of the last one that left something behind
    # The rest is known for as far back as the steps go. See `Circumstances`.
    last_death: int = 0
    cancelled: list[str] = field(default_factory=list)
    overwritten: dict[int, int] = field(default_factory=dict)
    replacements: dict[int, list[str]] = field(default_factory=dict)
    protected: dict[int, int] = field(default_factory=dict)
    lengths: dict[int, int] = field(default_factory=dict)

    @property
    def was_erased(self) -> bool:
        return self.erasures > 0

    @property
    def last_redaction(self) -> int:
        """The version at which text was last overwritten, or a turn was ended for that."""
        return max([self.redacted_turns, *self.overwritten.values()])


@dataclass(frozen=True, kw_only=True)
class StepPage(PageFacts):
    steps: list[LoggedStep] = field(default_factory=list)
    abandoned: list[list[LoggedStep]] = field(default_factory=list)  # if asked for: each run that a rewind has left


@dataclass(frozen=True)
class StoredBody:
    version: int
    format: str
    message: Any
    joins: bool
    verbatim: bool


@dataclass(frozen=True)
class OutputBody:
    call: Slot
    stored: StoredBody
    is_error: bool
    built: bool
    max_characters: int | None


@dataclass(frozen=True)
class FormBody:
    """An input, a response with its calls and outputs, an output that stands apart, or a summary."""

    role: Literal["system", "user", "model", "output", "summary"]
    version: int
    messages: list[StoredBody]
    calls: list[Slot]
    outputs: list[OutputBody]
    label: str | None
    text: str | None
    unbound: bool


@dataclass(frozen=True)
class StepBody(FormBody):
    facts: StepFacts
    earlier: list[FormBody]


@dataclass(frozen=True, kw_only=True)
class StepPageBody(PageFacts):
    steps: list[StepBody]
    abandoned: list[list[StepBody]]


def to_body(page: StepPage) -> StepPageBody:
    def stored(held: Stored) -> StoredBody:
        return StoredBody(held.version, held.format, jsonio.loads(held.json), held.joins, held.verbatim)

    def form(step: Step) -> tuple[Any, ...]:
        outputs = [OutputBody(o.call, stored(o.message), o.is_error, o.built, o.max_characters) for o in step.outputs]
        messages = [*map(stored, step.messages)]
        return step.role, step.version, messages, step.calls, outputs, step.label, step.text, step.unbound

    def bodies(steps: list[LoggedStep]) -> list[StepBody]:
        return [StepBody(*form(s), s.facts, [FormBody(*form(e)) for e in s.earlier]) for s in steps]  # type: ignore[call-arg]

    fields = {n: {str(k): v for k, v in f.items()} if type(f) is dict else f for n, f in vars(page).items()}
    fields |= {"steps": bodies(page.steps), "abandoned": [*map(bodies, page.abandoned)]}
    return StepPageBody(**cast("dict[str, Any]", fields))


def from_body(body: StepPageBody) -> StepPage:
    def stored(held: StoredBody) -> Stored:
        return Stored(held.format, jsonio.dumps(held.message), held.version, held.joins, held.verbatim)

    def form(step: FormBody) -> tuple[Any, ...]:
        outputs = [Output(o.call, stored(o.stored), o.is_error, o.built, o.max_characters) for o in step.outputs]
        messages = [*map(stored, step.messages)]
        return step.role, step.version, messages, step.calls, outputs, step.label, step.text, step.unbound

    def steps(bodies: list[StepBody]) -> list[LoggedStep]:
        return [LoggedStep(*form(b), facts=b.facts, earlier=[Step(*form(e)) for e in b.earlier]) for b in bodies]  # type: ignore[misc]

    fields: dict[str, Any] = {"steps": steps(body.steps), "abandoned": [*map(steps, body.abandoned)]}
    return StepPage(**vars(body) | fields)
