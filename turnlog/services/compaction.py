"""Working out what a compaction or a shortening covers, from the end of a conversation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeVar

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.state import Head
from turnlog.formats.steps import Stored
from turnlog.projections.transcript.branch import Branch
from turnlog.projections.transcript.fold import Fold
from turnlog.projections.transcript.rewriting import has_longer_text, is_longer
from turnlog.projections.transcript.sequence import PlacedStep
from turnlog.projections.transcript.window import start_of_last, start_of_turns
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.reads.tail_reader import FoldedTail, Need, call_version
from turnlog.storage.as_of import AsOf
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.transcript_index import TranscriptIndexQueries

T = TypeVar("T")
_LONGEST_STEP = 256  # events


class CompactionPlan(NamedTuple):
    through: int  # see `Compacted.through`; 0 if there is nothing to compact
    first_kept: int  # a summary covers the responses before this version


class ShorteningPlan(NamedTuple):
    """See `OutputsShortened`."""

    since: int  # 0 if there is nothing to cut
    through: int


def plan_compaction(engine: Engine, context: Context, command: c.Compact) -> tuple[Head, CompactionPlan]:
    start = _start_of_kept(command, start_of_last)

    def plan(source: AsOf, tail: FoldedTail) -> CompactionPlan:
        steps, end = tail.sequence.kept, start(tail)
        through = next((step.version for step in reversed(steps[:end]) if not step.pinned), 0)
        responses = (step.version for step in steps[end:] if step.role == "model")
        return CompactionPlan(through, next(responses, source.head.state.version + 1))

    return _with_head(engine, context, Need.of_turns(command.keep_last_turns, start), plan)


def plan_shortening(engine: Engine, context: Context, command: c.Shorten) -> tuple[Head, ShorteningPlan]:
    start, limit = _start_of_kept(command, start_of_turns), command.max_characters

    def plan(source: AsOf, tail: FoldedTail) -> ShorteningPlan:
        steps, end = tail.sequence.kept, start(tail)
        spared = [output.message.version for step in steps[end:] for output in step.outputs]
        through = min(spared, default=source.head.state.version + 1) - 1
        old = [output for step in steps[tail.first : end] for output in step.outputs]
        long = [o.message.version for o in old if o.message.version <= through and is_longer(o, limit)]
        if not tail.is_whole:
            long += _first_uncut(source, tail.branch, min(through, steps[tail.first].version), limit)
        return ShorteningPlan(min(long, default=0), through)

    return _with_head(engine, context, Need.of_turns(command.keep_last_turns, start), plan)


def _with_head(engine: Engine, context: Context, need: Need, plan: Callable[[AsOf, FoldedTail], T]) -> tuple[Head, T]:
    def admit(source: AsOf) -> None:
        engine.admit(context, source.head)

    return engine.transcripts.use_tail(
        context.stream, need, admit, lambda source, tail: (source.head, plan(source, tail))
    )


def _start_of_kept(
    command: c.Compact | c.Shorten, start: Callable[[Sequence[PlacedStep], int, int], int]
) -> Callable[[FoldedTail], int]:
    """Turns are counted among the steps that the caller has read or written. All later steps are kept."""
    based_on, turn_id = command.based_on, command.turn_id

    def is_known(step: PlacedStep) -> bool:
        return based_on is None or step.version <= based_on or (turn_id is not None and step.turn_id == turn_id)

    def find(tail: FoldedTail) -> int:
        steps, first = tail.sequence.kept, tail.first
        if not tail.is_whole and based_on is not None and steps[first].version > based_on:
            return first  # the caller's reading ended before this tail
        return first + start(list(takewhile(is_known, steps[first:])), command.keep_last_turns, 0)

    return find


def _first_uncut(source: AsOf, branch: Branch, until: int, limit: int) -> list[int]:
    """Have the database find the first long output that no earlier edit covers. Returns its version, or nothing."""
    index, log = TranscriptIndexQueries(source), EventLog(source)
    stream, version = source.stream, source.head.state.version
    summary = index.last(stream, "summary", branch, version)
    edits = summary, index.last(stream, "shortened", branch, version, limit)
    after = max((edit.target for edit in edits if edit), default=0)
    while found := index.next_long_output(stream, after, until, limit):
        for event in log.read(stream, found - 1, found, attachments=False):
            if (
                isinstance(event, ev.WithOutput)
                and has_longer_text(Stored(event.format, event.message or b"", found), limit)
                and (call := log.call_at(stream, call_version(event)))
                and call.message_version in branch
                and not (summary and _is_in_step(log, stream, branch, summary.target, found))
            ):
                return [found]
        after = found
    return []


def _is_in_step(log: EventLog, stream: str, branch: Branch, step: int, output: int) -> bool:
    """A summary names the last step that it covers by its first message, so that step's outputs have later versions."""
    if output - step > _LONGEST_STEP:
        return False
    fold = Fold(branch)
    for event in log.read(stream, step - 1, output, attachments=False):
        fold.apply(event)
    return any(held.version == output for one in fold.sequence.said if one.version == step for held in one.stored)
