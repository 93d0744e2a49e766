"""The rows from which usage and health are summed: one for each request, tool attempt and abort."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.times import micros

TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
ACTIVITY_COLUMNS = (
    "version", "at", "kind", "name", "model", "turn_id", "call_key", "attempt", "outcome", "latency", *TOKEN_COLUMNS,
)  # fmt: skip

_READ = frozenset({ev.ModelRequestFinished, ev.ToolAttemptFinished, ev.ToolCallAborted, ev.Forked})
_NO_TOKENS = (None,) * len(TOKEN_COLUMNS)


def activity_rows(conversation: ConversationAggregate, events: Iterable[ev.DomainEvent]) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []
    for e in events:
        if type(e) not in _READ:  # spares a plain append the match
            continue
        match e:
            case ev.Forked():
                rows.clear()  # what came before is the source's, and is counted there
            case ev.ModelRequestFinished():
                outcome = "aborted" if e.outcome == "cancelled" else e.outcome
                rows.append((
                    e.originator_version, e.at, "provider", e.provider, e.model, e.turn_id or "", "", e.attempt,
                    outcome, _latency(e.seconds), *[getattr(e, column) for column in TOKEN_COLUMNS],
                ))  # fmt: skip
            case ev.ToolAttemptFinished():
                rows.append(_tool_row(e, e.name, e.turn_id, e.attempt, e.outcome, e.seconds))
            case ev.ToolCallAborted() if e.scope != "fork":
                call = conversation.changed[e.key]
                rows.append(_tool_row(e, call.name, call.turn_id, 0, "aborted", None))
    return rows


def _tool_row(
    e: ev.ToolAttemptFinished | ev.ToolCallAborted,
    name: str,
    turn_id: str | None,
    attempt: int,
    outcome: str,
    seconds: float | None,
) -> tuple[Any, ...]:
    head = (e.originator_version, e.at, "tool", name, "", turn_id or "", e.key)
    return (*head, attempt, outcome, _latency(seconds), *_NO_TOKENS)


def _latency(seconds: float | None) -> int | None:
    return None if seconds is None else micros(seconds)
