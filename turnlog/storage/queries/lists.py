"""Lists of calls and of conversations. Each reads on from a place, in the order of an index."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from turnlog.domain.state import State
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.calls import call_from_row
from turnlog.projections.conversations import read_snapshot
from turnlog.storage.event_log import unreadable_state
from turnlog.storage.queries import Queries

UNCLOSED = ("open", "issued", "running", "waiting", "detached")


class ListFilter(NamedTuple):
    tenant: str
    before: int  # a call's issue or claim, or a conversation's last event, is no later than this
    limit: int
    state: str = ""
    tool: str = ""
    outcome: str = ""
    unsettled: bool = False


class CallRow(NamedTuple):
    conversation_id: str
    call: CallRecord


class ConversationRow(NamedTuple):
    conversation_id: str
    state: State  # without its calls
    open_calls: int
    lease_until: int


def call_rows(rows: Sequence[Sequence[Any]]) -> list[CallRow]:
    return [CallRow(row[0], call_from_row(row[1:])) for row in rows]


def by_message(rows: Iterable[CallRow]) -> tuple[list[tuple[str, int]], list[list[CallRecord]]]:
    """Group neighbours that one message made. Returns each message's conversation and version, and its calls."""
    runs = groupby(rows, key=lambda row: (row.conversation_id, row.call.message_version))
    groups = [(message, [row.call for row in run]) for message, run in runs]
    return [message for message, _ in groups], [calls for _, calls in groups]


def conversation_rows(rows: Sequence[Sequence[Any]]) -> list[ConversationRow]:
    found = []
    for id, lease_until, snapshot in rows:
        try:
            found.append(ConversationRow(id, *read_snapshot(snapshot), lease_until))
        except (ValueError, TypeError):
            raise unreadable_state(id, snapshot) from None
    return found


class ListQueries(Queries):
    """The rare states have indexes of their own, and so statements of their own."""

    def calls(self, where: ListFilter, after: tuple[Any, ...], last_id: str) -> list[CallRow]:
        """`after` is a conversation's id and a call's version."""
        if where.unsettled:
            statement = "list_unsettled_calls"
        elif where.state == "aborted" or where.outcome:
            statement = "list_aborted_calls"
        else:
            statement = "list_unclosed_calls" if where.state in UNCLOSED else "list_calls"
        bounds = {"conversation": after[0], "version": after[1], "last": last_id}
        return call_rows(self.database.query(statement, where._asdict() | bounds))

    def conversations(self, where: ListFilter, after_id: str, ids: tuple[str, str]) -> list[ConversationRow]:
        if where.state == "aborted":
            statement = "list_conversations_by_aborted_call"
        elif where.state in UNCLOSED:
            statement = "list_conversations_by_unclosed_call"
        else:
            statement = "list_conversations_by_call" if where.state or where.tool else "list_conversations"
        bounds = {"first": max(after_id, ids[0]), "last": ids[1], "after": after_id}
        return conversation_rows(self.database.query(statement, where._asdict() | bounds))

    def id_after(self, tenant: str, ids: tuple[str, str], steps: int) -> str | None:
        """Find the id that stands so many conversations after the first of `ids`, if that is within them."""
        rows = self.database.query(
            "select_stride_end", {"tenant": tenant, "first": ids[0], "last": ids[1], "skip": steps - 1}
        )
        return rows[0][0] if rows else None
