"""What the console reads."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.base import Row
from turnlog.projections.calls import call_from_row
from turnlog.storage.codec import StoredRow
from turnlog.storage.database import Params, keys_of
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries import Later
from turnlog.storage.queries.lists import CallRow, ConversationRow, call_rows, conversation_rows
from turnlog.storage.queries.messages import MessageQueries

Standing = Literal["overdue", "working", "waiting", "background"]
STANDINGS: tuple[Standing, ...] = ("overdue", "working", "waiting", "background")  # the query numbers them so


class StaleAsOf(NamedTuple):
    """The moment at which a tenant's calls are judged."""

    tenant: str
    now: int
    age: int  # at which a call with no lease is stale

    @property
    def params(self) -> Params:
        return {"tenant": self.tenant, "now": self.now, "cutoff": self.now - self.age}


class CallSlice(NamedTuple):
    tool: str  # empty for all
    limit: int
    offset: int


class ToolTotal(NamedTuple):
    tool: str
    group: str  # a standing or an outcome
    calls: int
    oldest: int


class OpenCall(NamedTuple):
    conversation_id: str
    call: CallRecord
    standing: Standing


class StaleConversation(NamedTuple):
    id: str
    calls: int
    turns: int


class BacklogSize(NamedTuple):
    conversations: int
    calls: int
    turns: int


class AbortCount(NamedTuple):
    step: int
    reason: str
    tool: str  # empty unless the reason is `hanging`
    calls: int


class CreationPlace(NamedTuple):
    created_at: int
    conversation: str


class SizedRow(NamedTuple):
    version: int
    topic: str
    at: int
    size: int  # without its attachments
    row: StoredRow | None  # None if even its fields are too large. A large message alone may be missing too.


class ConsoleQueries(MessageQueries):
    def open_calls(
        self, as_of: StaleAsOf, standing: Standing | None, page: CallSlice
    ) -> tuple[list[OpenCall], list[ToolTotal]]:
        """A page of the unclosed calls, and the totals of all of them."""
        wanted = range(len(STANDINGS)) if standing is None else [STANDINGS.index(standing)]
        params = as_of.params | page._asdict() | {"least": wanted[0], "most": wanted[-1]}
        calls, totals = [], []
        for number, tool, count, since, conversation_id, *call in self.database.query("console_open_calls", params):
            if conversation_id is None:
                totals.append(ToolTotal(tool, STANDINGS[number], count, since))
            else:
                calls += [OpenCall(*row, STANDINGS[number]) for row in call_rows([(conversation_id, *call)])]
        return calls, totals

    def backlog(self, as_of: StaleAsOf, after: str, limit: int) -> list[StaleConversation]:
        rows = self.database.query("console_backlog", as_of.params | {"after": after, "limit": limit})
        return [StaleConversation(*row) for row in rows]

    def backlog_size(self, as_of: StaleAsOf) -> BacklogSize:
        return BacklogSize(*self.database.query("console_backlog_size", as_of.params | {"after": ""})[0])

    def overdue_among(self, as_of: StaleAsOf, ids: Collection[str]) -> Later[dict[str, int]]:
        return self._later("console_overdue_among", as_of.params | {"ids": json.dumps([*ids])}, dict)

    def abort_counts(self, tenant: str, start: int, step: int, steps: int) -> list[AbortCount]:
        params = {"tenant": tenant, "start": start, "end": start + steps * step, "step": step}
        return [AbortCount(*row) for row in self.database.query("console_abort_counts", params)]

    def abort_totals(self, tenant: str, start: int) -> Later[list[ToolTotal]]:
        return self._later("console_abort_totals", {"tenant": tenant, "start": start}, _totals)

    def aborted_calls(self, tenant: str, start: int, outcome: str, page: CallSlice) -> Later[list[CallRow]]:
        params = {"tenant": tenant, "start": start, "outcome": outcome} | page._asdict()
        return self._later("console_aborted_calls", params, call_rows)

    def unsettled_totals(self, tenant: str, ids: tuple[str, str]) -> Later[list[ToolTotal]]:
        return self._later("console_unsettled_totals", {"tenant": tenant, "first": ids[0], "last": ids[1]}, _totals)

    def unsettled_calls(self, tenant: str, ids: tuple[str, str], page: CallSlice) -> Later[list[CallRow]]:
        params = {"tenant": tenant, "first": ids[0], "last": ids[1]} | page._asdict()
        return self._later("console_unsettled_calls", params, call_rows)

    def unsettled_between(self, tenant: str, ids: tuple[str, str], span: tuple[int, int]) -> Counter[str]:
        """Count those that were aborted within a span of time, by tool."""
        params = {"tenant": tenant, "first": ids[0], "last": ids[1], "start": span[0], "end": span[1]}
        return Counter(dict(self.database.query("console_unsettled_between", params)))

    def settled_totals(self, tenant: str) -> Later[list[ToolTotal]]:
        return self._later("console_settled_totals", {"tenant": tenant}, _totals)

    def settled_calls(self, tenant: str, outcome: str, page: CallSlice) -> Later[list[CallRow]]:
        return self._later("console_settled_calls", {"tenant": tenant, "outcome": outcome} | page._asdict(), call_rows)

    def newest_ids(
        self, tenant: str, pieces: Sequence[str], before: CreationPlace, limit: int, stride: int
    ) -> list[CreationPlace]:
        """Look through `stride` conversations, newest first, for ids that hold these pieces in this order."""
        params = before._asdict() | {"tenant": tenant, "pattern": _holding(pieces), "limit": limit, "stride": stride}
        return [CreationPlace(*row) for row in self.database.query("console_newest_ids", params)]

    def owners_ids(
        self, tenant: str, owner: str, pieces: Sequence[str], before: CreationPlace, limit: int
    ) -> list[CreationPlace]:
        """The same, among all the conversations of one owner."""
        params = before._asdict() | {"tenant": tenant, "owner": owner, "pattern": _holding(pieces), "limit": limit}
        return [CreationPlace(*row) for row in self.database.query("console_owners_ids", params)]

    def owners(self, tenant: str, pieces: Sequence[str], limit: int) -> dict[str, int]:
        """The owners whose names hold these pieces, each with their number of conversations."""
        params = {"tenant": tenant, "pattern": _holding(pieces), "limit": limit}
        return {owner: count for owner, count in self.database.query("console_owners", params)}  # noqa: C416

    def stride_end(self, tenant: str, before: CreationPlace, stride: int) -> CreationPlace | None:
        rows = self.database.query("console_stride_end", before._asdict() | {"tenant": tenant, "stride": stride})
        return CreationPlace(*rows[0]) if rows else None

    def conversations_among(self, tenant: str, ids: Collection[str]) -> Later[list[ConversationRow]]:
        params = {"tenant": tenant, "ids": json.dumps([*ids])}
        return self._later("console_conversations_among", params, conversation_rows)

    def small_events(self, stream: str, after: int, until: int, most_bytes: int) -> list[SizedRow]:
        """Read events without their attachments, and without any payload above a size."""
        found = []
        params = keys_of(stream) | {"after": after, "until": until, "most": most_bytes}
        for version, topic, state, at, message, size in self.database.query("console_events", params):
            rows = [] if state is None else [StoredRow(stream, version, topic, state, at, message)]
            row = next(iter(EventLog(self.database).unmarked(rows, attachments=False)), None)
            found.append(SizedRow(version, topic, at, size, row))
        return found

    def calls_alive(self, stream: str, after: int, until: int, at: int, limit: int) -> Later[list[CallRecord]]:
        params = keys_of(stream) | {"after": after, "until": until, "at": at, "limit": limit}
        return self._later("console_calls_alive", params, lambda rows: [call_from_row(row) for row in rows])


def _holding(pieces: Sequence[str]) -> str:
    return "%".join(["", *(re.sub("[!%_]", r"!\g<0>", piece) for piece in pieces), ""])


def _totals(rows: list[Row]) -> list[ToolTotal]:
    return [ToolTotal(*row) for row in rows]
