"""A page of events as rows, with a lane beside them for each call's life."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, fields
from typing import Literal, NamedTuple

from turnlog.console.clipping import Clip, Clipped, clip_text
from turnlog.console.queries.excerpts import Excerpt, Logged
from turnlog.domain import events as ev
from turnlog.domain.tool_calls import CallRecord

LANES = 8  # more calls at once than this get their rows and no line
_NOT_FACTS = {"originator_id", "originator_version", "at", "key", "name", "turn_id", "response_id", "raw_usage"}
_FACT_CHARACTERS = 200
_SHORT = 300  # characters that a row shows at once


class Stroke(NamedTuple):
    """One lane's share of a row."""

    lane: int
    tone: str
    above: Literal["", "solid", "ghost"]  # a ghost leads from an abort to its late output or its settlement
    below: Literal["", "solid", "ghost"]


@dataclass
class TimelineRow:
    logged: Logged
    call: CallRecord | None
    content: Clipped
    is_rewound: bool
    is_redacted: bool
    in_place: Clipped | None  # what a guardrail put there, which has no clips if that is nothing
    hit: Clip | None  # the passage that a search found, unless that is all of a short message
    strokes: list[Stroke] = field(default_factory=list)
    lane: int | None = None  # of its own call
    tone: str = ""

    @property
    def title(self) -> str:
        """Name an event that has no wording of its own: `RecoveryDecided` is "Recovery decided"."""
        return re.sub(r"(?<=.)(?=[A-Z])", " ", self.logged.type).capitalize()

    @property
    def facts(self) -> list[tuple[str, str]]:
        event = self.logged.event
        if event is None:
            return []
        given = [(f.name, value) for f in fields(event) if (value := getattr(event, f.name)) != f.default]
        return [(name, _briefly(value)) for name, value in given if name not in _NOT_FACTS]


class TimelinePage(NamedTuple):
    rows: list[TimelineRow]
    lanes: int
    tails: list[Stroke]  # the calls that go on past the page


def draw_timeline(excerpt: Excerpt) -> TimelinePage:
    rows = [_row(logged, excerpt) for logged in excerpt.logged]

    ends: list[int] = []  # by lane, the last row that is taken
    tails = []
    events: dict[str, dict[type, int]] = {key: {} for key in excerpt.calls}
    for index, row in enumerate(rows):
        if row.call is not None:
            events[row.call.key][type(row.logged.event)] = index
            row.tone = tone_of(row.call, excerpt)
    for call in sorted(excerpt.calls.values()):
        first, closed, last = _life(call, events[call.key], rows)
        lane = next((lane for lane, end in enumerate(ends) if end < max(first, 0)), len(ends))
        if lane == LANES or last < 0:
            continue
        ends[lane : lane + 1] = [last]
        tone = tone_of(call, excerpt)
        for index in range(max(first, 0), min(last + 1, len(rows))):
            rows[index].strokes.append(
                Stroke(
                    lane,
                    tone,
                    "" if index == first else "solid" if index <= closed else "ghost",
                    "" if index == last else "solid" if index < closed else "ghost",
                )
            )
            if rows[index].call is call:
                rows[index].lane = lane
        if last == len(rows):
            tails.append(Stroke(lane, tone, "solid" if closed == last else "ghost", ""))
    return TimelinePage(rows, len(ends), tails)


def tone_of(call: CallRecord, excerpt: Excerpt) -> str:
    if call.key in excerpt.overdue:
        return "overdue"
    return {"issued": "working", "running": "working", "detached": "background"}.get(call.state, call.state)


def _row(logged: Logged, excerpt: Excerpt) -> TimelineRow:
    call = excerpt.calls.get(str(getattr(logged.event, "key", "")))
    # A call's arguments are stored in its message.
    source = logged.event.message_version if isinstance(logged.event, ev.ToolCallIssued) else logged.version
    stand_ins = excerpt.redacted.get(source, set())
    content, in_place = _content(logged, excerpt).marking(stand_ins), excerpt.in_place.get(logged.version)
    is_redacted = logged.version in excerpt.redacted or any(clip.marks for clip in content.clips)
    if logged.version in excerpt.withheld:  # its files' ids now lead to those of the replacement
        content = content.without_files()
    hit = excerpt.hit[1] if excerpt.hit and excerpt.hit[0] == logged.version else None
    if hit and [clip.text for clip in content.clips] == [hit.text] and len(hit.text) <= _SHORT:
        hit = None
    return TimelineRow(logged, call, content, _is_rewound(logged, call, excerpt), is_redacted, in_place, hit)


def _briefly(value: object) -> str:
    plain = round(value, 3) if isinstance(value, float) else value
    text = value if isinstance(value, str) else json.dumps(plain, ensure_ascii=False, default=str)
    return text if len(text) <= _FACT_CHARACTERS else text[:_FACT_CHARACTERS] + "…"


def _life(call: CallRecord, events: dict[type, int], rows: list[TimelineRow]) -> tuple[int, int, int]:
    """The rows on which a call begins, closes and is last heard of: -1 is before the page, `len(rows)` after it."""
    first = max(-1, call.version - rows[0].logged.version)
    closed = events.get(ev.ToolOutputRecorded, events.get(ev.ToolCallAborted))
    late = events.get(ev.LateOutputRecorded, events.get(ev.CallSettled))
    if closed is None:
        outlasts = call.closed_at is None or call.closed_at >= rows[-1].logged.at
        closed = len(rows) if late is None and (first >= 0 or outlasts) else -1
    if late is None and call.state == "aborted" and call.settled is not None and closed >= 0:
        late = len(rows)
    return first, closed, closed if late is None else late


def _is_rewound(logged: Logged, call: CallRecord | None, excerpt: Excerpt) -> bool:
    """Whatever becomes of a call goes with the message that made it, before a rewind or after."""
    if call is not None and logged.type != "CallLeftBehind":
        return call.message_version in excerpt.rewound
    return logged.type in ("MessageAppended", "Compacted", "CallLeftBehind") and logged.version in excerpt.rewound


def _content(logged: Logged, excerpt: Excerpt) -> Clipped:
    match logged.event:
        case ev.ToolCallAborted(text=text) | ev.Compacted(summary=text):
            return clip_text("text", text)
        case ev.TurnLeft(error=error) | ev.AnswerGivenUp(error=error):
            return clip_text("data", error or "")
        case ev.ToolCallIssued(key=key):
            return clip_text("data", excerpt.arguments.get(key, ""))
    return excerpt.contents.get(logged.version, Clipped([]))
