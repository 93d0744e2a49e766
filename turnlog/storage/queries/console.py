"""What the console reads."""

from __future__ import annotations

from typing import Literal, NamedTuple

from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.calls import call_from_row
from turnlog.storage.codec import StoredRow
from turnlog.storage.database import keys_of
from turnlog.storage.event_log import EventLog, whole_size
from turnlog.storage.queries import Queries
from turnlog.storage.queries.lists import CallRow, ConversationRow, call_rows, conversation_rows

Standing = Literal["overdue", "working", "waiting"]
STANDINGS: tuple[Standing, ...] = ("overdue", "working", "waiting")  # numbered in this order by the query


class OpenCall(NamedTuple):
    standing: Standing
    since: int
    conversation_id: str
    version: int
    name: str
    state: str
    turn_id: str | None
    due_at: int | None


class OpenCalls(NamedTuple):
    calls: list[OpenCall]
    counts: dict[Standing, int]
    oldest: dict[Standing, int]


class AbortCount(NamedTuple):
    step: int
    reason: str
    tool: str  # empty unless the reason is `hanging`
    calls: int


class SizedRow(NamedTuple):
    version: int
    topic: str
    at: int
    size: int
    row: StoredRow | None  # None if even its fields are too large. A large message alone may be missing too.


class ConsoleQueries(Queries):
    def open_calls(self, tenant: str, age: int, standing: Standing | None, limit: int, offset: int) -> OpenCalls:
        now = self.database.now()
        wanted = range(len(STANDINGS)) if standing is None else [STANDINGS.index(standing)]
        params = {"tenant": tenant, "now": now, "cutoff": now - age, "limit": limit, "offset": offset}
        found = OpenCalls([], dict.fromkeys(STANDINGS, 0), {})
        for number, *fields in self.database.query(
            "console_open_calls", params | {"least": wanted[0], "most": wanted[-1]}
        ):
            row = OpenCall(STANDINGS[number], *fields)
            if row.conversation_id:
                found.calls.append(row)
            else:
                found.counts[row.standing], found.oldest[row.standing] = row.version, row.since
        return found

    def abort_counts(self, tenant: str, start: int, step: int, steps: int) -> list[AbortCount]:
        params = {"tenant": tenant, "start": start, "end": start + steps * step, "step": step}
        return [AbortCount(*row) for row in self.database.query("console_abort_counts", params)]

    def aborted_calls(self, tenant: str, start: int, tool: str, limit: int, offset: int) -> list[CallRow]:
        params = {"tenant": tenant, "start": start, "tool": tool, "limit": limit, "offset": offset}
        return call_rows(self.database.query("console_aborted_calls", params))

    def newest_conversations(self, tenant: str, before: int, before_id: str, limit: int) -> list[ConversationRow]:
        params = {"tenant": tenant, "created_at": before, "conversation": before_id, "limit": limit}
        return conversation_rows(self.database.query("console_newest_conversations", params))

    def small_events(self, stream: str, after: int, until: int, most_bytes: int) -> list[SizedRow]:
        """Read events without their attachments, and without any payload above a size."""
        found = []
        params = keys_of(stream) | {"after": after, "until": until, "most": most_bytes}
        for version, topic, state, at, message, size in self.database.query("console_events", params):
            rows = [] if state is None else [StoredRow(stream, version, topic, state, at, message)]
            size = max([size, *map(whole_size, rows)])
            row = next(iter(EventLog(self.database).unmarked(rows, attachments=False)), None)
            found.append(SizedRow(version, topic, at, size, row))
        return found

    def calls_alive(self, stream: str, after: int, until: int, at: int, limit: int) -> list[CallRecord]:
        params = keys_of(stream) | {"after": after, "until": until, "at": at, "limit": limit}
        return [call_from_row(row) for row in self.database.query("console_calls_alive", params)]
