"""Reading a conversation as steps and calls. History sync, the integrations and the TypeScript client all do."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import repair_scopes
from turnlog.domain.errors import UnknownConversation
from turnlog.domain.ids import minted_version
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.base import Row
from turnlog.projections.calls import call_from_row
from turnlog.projections.transcript import step_page
from turnlog.projections.transcript.provider_compactions import Usable, newest_with_covers
from turnlog.projections.transcript.sequence import PlacedStep, StepSequence
from turnlog.projections.transcript.step_page import Closing, LoggedCall, LoggedStep, StepFacts, StepPage
from turnlog.projections.transcript.timeline import Timeline
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, Wire, operation
from turnlog.services.reads.tail_reader import FoldedTail, Need
from turnlog.storage.as_of import AsOf
from turnlog.storage.database import NO_LIMIT, Question, keys_of
from turnlog.storage.event_log import EventLog, ask_events

_WIRE = Wire(step_page.StepPageBody, step_page.to_body, step_page.from_body)
# How many of the newest calls are read with the head. Any others that the steps name take one more round trip.
_CALLS_A_STEP, _CALLS_OF_A_TRANSCRIPT = 3, 256
# Nobody changes a page, so its steps share what they can. In a long one, that halves the objects to collect.
_NONE: list[Any] = []
_facts = lru_cache(maxsize=64)(StepFacts)


class ReadSteps(c.Command):
    last: Annotated[int, Field(ge=1)] | None = Field(None, description="How many steps. Without it, all.")
    covered: bool = Field(False, description="Also the steps that a summary stands in for.")
    abandoned_after: c.Count | None = Field(None, description="Also what rewinds have left after this version.")
    turn_id: c.Id | None = Field(None, description="The reader's turn, for what it may do to each call.")


@operation("GET", CONVERSATION + "/steps", "reader", ReadSteps, StepPage, wire=_WIRE)
def read_steps(engine: Engine, context: Context, query: ReadSteps) -> StepPage:
    """Get the last steps, with their messages as stored and each call's state. It works while calls are open."""
    need = Need(covered=query.covered) if query.last is None else Need.of_steps(query.last, covered=query.covered)
    erasures: Question = "count_erasures", keys_of(context.stream)
    most = _CALLS_A_STEP * query.last if query.last else NO_LIMIT if query.covered else _CALLS_OF_A_TRANSCRIPT
    newest_calls: Question = "select_newest_calls", keys_of(context.stream) | {"limit": min(most, NO_LIMIT)}

    def admit(source: AsOf) -> None:
        try:
            engine.admit(context, source.head)
        except UnknownConversation as error:
            raise UnknownConversation(error.detail, erasures=source.query(*erasures)[0][0]) from None

    def show(source: AsOf, tail: FoldedTail) -> StepPage:
        source.expect([erasures, newest_calls])
        page, state, after = _page(tail, query), source.head.state, query.abandoned_after
        calls = _calls(source, source.query(*newest_calls), page.steps)
        return replace(
            page,
            version=state.version,
            epoch=state.epoch,
            erasures=source.query(*erasures)[0][0],
            erased_version=source.query(*erasures)[0][1],
            turn_id=state.turn.id if state.turn and not state.turn.was_left else None,
            has_messages=state.format is not None,
            redacted_turns=state.redacted_turns,
            calls=[_logged_call(call, query.turn_id) for call in calls],
            abandoned=[]
            if after is None
            else _abandoned(source, [gap for gap in tail.branch.gaps if gap.stop > after]),
        )

    return engine.transcripts.use_tail(context.stream, need, admit, show, [erasures, newest_calls])


def _page(tail: FoldedTail, query: ReadSteps) -> StepPage:
    """Copy what is wanted out of the fold, which the next reader may change."""
    sequence, noted = tail.sequence, tail.circumstances
    steps, page = sequence.said, StepPage()
    if not tail.is_whole:
        steps, page = steps[sequence.said_from(sequence.kept[tail.first]) :], StepPage(reach="end")
    elif sequence.summary is not None and not query.covered:
        before = [step for step in sequence.pinned if step.compacted]
        steps, page = before + steps[sequence.said_from(sequence.summary) :], StepPage(reach="transcript")
    if query.last is not None and len(steps) > query.last:
        steps, page = steps[-query.last :], StepPage(reach="end")
    compaction = newest_with_covers(sequence)
    return replace(
        page,
        steps=[_logged(step, sequence, noted.turn_marks, compaction) for step in steps],
        last_rewind=max((gap.stop for gap in tail.branch.gaps[-1:]), default=0),
        last_death=noted.last_death,
        cancelled=noted.cancelled.copy(),
        overwritten=noted.overwritten.copy(),
        replacements=noted.replacements.copy(),
        protected=noted.protected.copy(),
        lengths=noted.lengths.copy(),
    )


def _logged(
    step: PlacedStep, sequence: StepSequence, turn_marks: list[int], compaction: Usable | None = None
) -> LoggedStep:
    if step.role == "summary":
        shown = step is sequence.summary
    else:
        shown = bool(step.messages or step.outputs or step.is_left_call) and (step.pinned or not step.compacted)
    order, superseded_in = _order(step, turn_marks) if step.outputs else (), None
    if compaction and step is not compaction.step and compaction.covers(step):
        superseded_in = compaction.message.format
    facts = _facts(shown, step.turn_id, step.notice, step.partial, order, superseded_in, step.note)
    calls = [replace(slot) for slot in step.calls] if step.calls else _NONE
    outputs, earlier = step.outputs[:] if step.outputs else _NONE, step.earlier[:] if step.earlier else _NONE
    return LoggedStep(
        step.role, step.version, step.messages[:], calls, outputs, step.label, step.text, step.unbound, facts, earlier
    )


def _order(step: PlacedStep, turn_marks: list[int]) -> tuple[int, ...]:
    order, places = range(len(step.outputs)), {slot.key: place for place, slot in enumerate(step.calls)}

    def as_sent(index: int) -> tuple[int, int]:
        output = step.outputs[index]
        return bisect(turn_marks, output.message.version), places.get(output.call.key, 0)

    return tuple(sorted(order, key=as_sent) if places and step.turn_id is not None else order)


def _calls(source: AsOf, newest: list[Row], steps: Iterable[LoggedStep]) -> list[CallRecord]:
    """The head has the calls that are open. Of those in the projection, a later commit may have closed one."""
    held, forms = source.head.state.calls, [form for step in steps for form in (*step.earlier, step)]
    keys = {slot.key for form in forms for slot in (*form.calls, *(output.call for output in form.outputs))}
    wanted = {minted_version(key) or 0 for key in keys - held.keys()}
    stored = [call_from_row(row) for row in newest if row[0] in wanted]
    stored += EventLog(source).calls_at(source.stream, sorted(wanted - {call.version for call in stored}))
    return sorted(call for call in (*stored, *held.values()) if not call.hosted)


def _logged_call(call: CallRecord, turn_id: str | None) -> LoggedCall:
    left, passed = repair_scopes.left_behind(call, turn_id), repair_scopes.passed_over(call)
    return LoggedCall(
        key=call.key,
        call_id=call.call_id or call.name,
        name=call.name,
        kind=call.kind,
        state=call.state,
        response_id=call.response_id,
        message_version=call.message_version,
        issued_in=call.issued_in,
        claimed=call.claimed or call.released,
        has_result=call.digest is not None,
        reason=call.reason,
        settled=call.settled,
        if_left_behind=left and Closing(left.reason, left.outcome),
        if_passed_over=passed and Closing(passed.reason, passed.outcome),
    )


def _abandoned(source: AsOf, gaps: list[range]) -> list[list[LoggedStep]]:
    """Fold each run of abandoned versions as if it were all one branch."""
    source.expect(ask_events(source.stream, gap.start - 1, gap[-1]) for gap in gaps)
    runs = (EventLog(source).read(source.stream, gap.start - 1, gap[-1]) for gap in gaps)
    sequences = (Timeline(event for event in run if not isinstance(event, ev.Rewound)).sequence for run in runs)
    return [[_logged(step, sequence, []) for step in sequence.said] for sequence in sequences]
