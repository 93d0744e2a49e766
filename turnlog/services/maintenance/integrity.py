"""Verifying the log and its projections, and making the projections again. Both are safe beside live writers."""

from __future__ import annotations

from turnlog.domain import events as ev
from turnlog.domain.errors import CorruptLog
from turnlog.domain.state import State
from turnlog.projections.base import Row
from turnlog.projections.conversations import HEADS, read_snapshot
from turnlog.projections.transcript.result import Rendering
from turnlog.projections.transcript.saved import SavedRendering, WholeRendering
from turnlog.projections.transcript.timeline import Timeline
from turnlog.services.engine import Engine
from turnlog.services.maintenance.audit import audit
from turnlog.storage import rebuild as projections
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.renderings import rendered_formats, saved_renderings


def verify(engine: Engine, stream: str) -> list[str]:
    """Return each way in which a conversation breaks a promise, or its projections differ from its events."""
    try:
        with engine.database.transaction() as tx, projections.holding(tx, stream) as head:
            log = EventLog(tx)
            events, stored = log.read(stream), projections.stored_rows(tx, stream)
            tip = log.commit_id(stream, len(events))
            lost = log.missing_attachments(stream)
            targets = rendered_formats(tx, stream)
            saved = [row for target in targets for row in saved_renderings(tx, stream, *target, len(events))]
    except CorruptLog as error:
        return [error.detail]
    if faults := list(audit(events)):
        return faults
    if not events:
        return ["it has projections and no events"] if any(stored.values()) else []

    projected = projections.project(events)
    if lost:
        faults.append(f"{lost} of its attachments are missing")
    if head is None:
        faults.append(f"its row in {HEADS.name} is missing")
    elif head[0] > len(events):
        faults.append(f"its log ends at event {len(events)}, but once reached {head[0]}: events are lost")
    else:
        found_row, expected_row = _comparable(stored[HEADS][0]), _comparable(projected.rows[HEADS][0])
        cells = zip((*HEADS.columns, "tip"), (*found_row, head[1]), (*expected_row, tip), strict=True)
        if wrong := [name for name, found, expected in cells if found != expected]:
            faults.append(f"its row in {HEADS.name} differs from the events in: {', '.join(wrong)}")
    for table in [table for table in stored if table is not HEADS]:
        if differing := {row[: table.key] for row in set(projected.rows.get(table, [])) ^ set(stored[table])}:
            faults.append(f"{len(differing)} of its rows in {table.name} differ from the events")
    return faults + _transcript_faults(projected.state, events, saved)


def rebuild(engine: Engine, stream: str) -> None:
    """Replace a conversation's projections by what its events say. A live lease stays as it is."""
    with engine.database.transaction() as tx, projections.holding(tx, stream):
        events = EventLog(tx).read(stream)
        if fault := next(audit(events), None):
            raise CorruptLog(f"Its log is damaged, and was left alone: {fault}.")
        projections.store(tx, stream, projections.project(events))
    engine.forget(stream)


def _comparable(head: Row) -> Row:
    """A snapshot counts by what it says, since an earlier format may have written it with other fields."""
    *columns, snapshot = head
    try:
        return (*columns, read_snapshot(snapshot))
    except (ValueError, TypeError):
        return head


def _transcript_faults(state: State, events: list[ev.DomainEvent], saved: list[SavedRendering]) -> list[str]:
    """Render the transcript the long way, in the format of the newest message and in that of each saved rendering."""
    sent = [event for event in events if isinstance(event, ev.WithMessage) and event.message is not None]
    stored = {event.originator_version: event.message or b"" for event in sent}
    targets = {(row.format, row.profile or None) for row in saved}
    targets |= {(event.format, None) for event in sent[-1:] if not state.open_calls}
    try:
        sequence = Timeline(events).sequence
        rendered = {target: Rendering(*target).catch_up(sequence) for target in targets}
    except Exception as error:  # damage can take any shape, and must not stop the run
        return [f"its transcript cannot be rendered ({type(error).__name__})"]

    def is_right(row: SavedRendering) -> bool:
        target, runs = (row.format, row.profile or None), row.needed
        needed = {
            version: stored[version] for first, last in runs for version in stored.keys() & range(first, last + 1)
        }
        resumed = WholeRendering(*target)
        return resumed.resume(row, needed, sequence) and resumed.catch_up(sequence) == rendered[target]

    wrong = sorted({row.format for row in saved if not is_right(row)})
    return [f"its saved rendering for {format} differs from the events" for format in wrong]
