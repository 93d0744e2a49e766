"""Finding the events that a transcript needs. `transcript_index.py` in the projections says what the index holds."""

from __future__ import annotations

import json
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.projections.transcript.branch import Branch, Jump
from turnlog.projections.transcript.transcript_index import NEAR, IndexKind, jump_in
from turnlog.storage.codec import stored_topics
from turnlog.storage.database import NO_LIMIT, Queryable, Question, keys_of


def _topics(*bases: type[ev.DomainEvent]) -> str:
    names = [name for name, event_type in ev.EVENT_TYPES.items() if issubclass(event_type, bases)]
    return json.dumps([topic for name in names for topic in stored_topics(name)])


_OUTPUTS, _CALLS_AND_OUTPUTS = _topics(ev.WithOutput), _topics(ev.WithOutput, ev.ToolCallIssued)


class IndexedEvent(NamedTuple):
    version: int
    target: int
    detail: int


def ask_jumps(stream: str, until: int) -> Question:
    return "select_rewinds", keys_of(stream) | {"until": until}


def ask_last(stream: str, kind: IndexKind, until: int, max_detail: int = NO_LIMIT) -> Question:
    return "select_last_landmark", keys_of(stream) | {"kind": kind, "detail": max_detail, "until": until}


def ask_system_text(stream: str, until: int) -> Question:
    return "select_system_landmarks", keys_of(stream) | {"until": until}


def ask_reaching_out(stream: str, gap: range) -> Question:
    bounds = {"after": gap.start - 1, "until": gap[-1], "near": min(gap[-1], gap.start + NEAR)}
    return "select_reaching_out_of_gap", keys_of(stream) | bounds | {"topics": _CALLS_AND_OUTPUTS}


class TranscriptIndexQueries:
    def __init__(self, source: Queryable) -> None:
        self._query = source.query

    def jumps(self, stream: str, until: int) -> list[Jump]:
        """Return the rewinds up to a version, oldest first."""
        rows = self._query(*ask_jumps(stream, until))
        return [jump_in(*row) for row in rows]

    def last(
        self, stream: str, kind: IndexKind, branch: Branch, until: int, max_detail: int = NO_LIMIT
    ) -> IndexedEvent | None:
        """Find the newest indexed event of a kind on a branch."""
        while rows := self._query(*ask_last(stream, kind, until, max_detail)):
            if (gap := branch.gap_at(rows[0][0])) is None:
                return IndexedEvent(*rows[0])
            until = gap.start - 1
        return None

    def compactions(self, stream: str, branch: Branch, until: int) -> list[IndexedEvent]:
        """Return the messages of a branch that came with a provider's compaction, the newest first."""
        rows = self._query("select_landmarks", keys_of(stream) | {"kind": "compaction"})
        return [IndexedEvent(*row) for row in reversed(rows) if row[0] <= until and row[0] in branch]

    def redactions(self, stream: str) -> list[int]:
        return [version for version, _, _ in self._query("select_landmarks", keys_of(stream) | {"kind": "redacted"})]

    def system_text(self, stream: str, branch: Branch, until: int) -> list[int]:
        """Return the versions of a branch's system messages, and of the edits that replace them."""
        rows = self._query(*ask_system_text(stream, until))
        return [version for version, message in rows if message in branch]

    def changing_calls_of(self, stream: str, message: int, until: int) -> list[int]:
        """Return the versions of the events that replace a message, or that detach one of its calls."""
        params = keys_of(stream) | {"target": message, "until": until}
        return [version for (version,) in self._query("select_landmarks_of_message", params)]

    def reaching_out(self, stream: str, branch: Branch, gap: range) -> list[int]:
        """Return those of the abandoned versions whose events may still matter to the branch."""
        rows = self._query(*ask_reaching_out(stream, gap))
        return [version for version, message in rows if message is None or message in branch]

    def next_long_output(self, stream: str, after: int, until: int, length: int) -> int | None:
        """Find the first output whose JSON, without its attachments, has more bytes than `length`."""
        params = keys_of(stream) | {"after": after, "until": until, "length": length, "topics": _OUTPUTS}
        rows = self._query("select_long_outputs", params)
        return rows[0][0] if rows else None
