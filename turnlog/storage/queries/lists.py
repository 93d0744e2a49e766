"""Lists of calls and of conversations. Each reads on from a place, in the order of an index."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from turnlog.domain.errors import CorruptLog
from turnlog.domain.state import State
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.base import Row
from turnlog.projections.calls import CALL_COLUMNS, call_from_row
from turnlog.projections.conversations import read_snapshot
from turnlog.storage.database import Database, Params, require_decrypted
from turnlog.storage.event_log import unreadable_state
from turnlog.storage.queries import Queries, T

logger = logging.getLogger("turnlog")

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
    """Leave out the damaged ones."""
    found = []
    for id, *call in rows:
        try:
            found.append(CallRow(id, call_from_row(call)))
        except CorruptLog as error:
            require_decrypted(id, call[len(CALL_COLUMNS) - 1])
            _warn_once(id, error.detail)
    return found


def by_message(rows: Iterable[CallRow]) -> tuple[list[tuple[str, int]], list[list[CallRecord]]]:
    """Group neighbours that one message made. Returns each message's conversation and version, and its calls."""
    runs = groupby(rows, key=lambda row: (row.conversation_id, row.call.message_version))
    groups = [(message, [row.call for row in run]) for message, run in runs]
    return [message for message, _ in groups], [calls for _, calls in groups]


def conversation_rows(rows: Sequence[Sequence[Any]]) -> list[ConversationRow]:
    return [found for _, found in placed_conversations(rows)]


def placed_conversations(rows: Sequence[Sequence[Any]]) -> list[tuple[Any, ConversationRow]]:
    """Give each with its row's columns up to its id, and leave out the damaged ones."""
    found = []
    for *place, id, lease_until, snapshot in rows:
        try:
            found.append(((*place, id), ConversationRow(id, *read_snapshot(snapshot), lease_until)))
        except (ValueError, TypeError):
            _warn_once(id, unreadable_state(id, snapshot).detail)
    return found


def full_page(database: Database, statement: str, params: Params, read: Callable[[list[Row]], list[T]]) -> list[T]:
    """Ask for more where `read` leaves rows out, since a short page passes for the end of its list."""
    limit = wanted = params["limit"]
    while True:
        found = read(rows := database.query(statement, {**params, "limit": limit}))
        if len(found) >= wanted or len(rows) < limit:
            return found[:wanted]
        limit *= 2


@lru_cache(1024)  # a worker meets it at every poll
def _warn_once(conversation_id: str, cause: str) -> None:
    logger.warning("Lists leave out the damaged conversation %r. %s", conversation_id, cause)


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
        return full_page(self.database, statement, where._asdict() | bounds, call_rows)

    def conversations(self, where: ListFilter, after_id: str, ids: tuple[str, str]) -> list[ConversationRow]:
        if where.state == "aborted":
            statement = "list_conversations_by_aborted_call"
        elif where.state in UNCLOSED:
            statement = "list_conversations_by_unclosed_call"
        else:
            statement = "list_conversations_by_call" if where.state or where.tool else "list_conversations"
        bounds = {"first": max(after_id, ids[0]), "last": ids[1], "after": after_id}
        return full_page(self.database, statement, where._asdict() | bounds, conversation_rows)

    def id_after(self, tenant: str, ids: tuple[str, str], steps: int) -> str | None:
        """Find the id that stands so many conversations after the first of `ids`, if that is within them."""
        rows = self.database.query(
            "select_stride_end", {"tenant": tenant, "first": ids[0], "last": ids[1], "skip": steps - 1}
        )
        return rows[0][0] if rows else None
