"""The rows from which usage and health are summed: one for each request, tool attempt and abort.

An agent's failed turns and give-ups have rows too, so that an operator finds them after the conversation has gone on.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import get_args

from turnlog.domain import events as ev
from turnlog.domain.state import State
from turnlog.domain.times import micros
from turnlog.projections.base import Projection, Row, Table

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
_COLUMNS = ("version", "at", "kind", "name", "model", "turn_id", "call_key", "attempt", "outcome", "latency", *_TOKENS)
_Activity = ev.ModelRequestFinished | ev.ToolAttemptFinished | ev.ToolCallAborted | ev.TurnLeft | ev.AnswerGivenUp


class ActivityProjection(Projection):
    table = Table("turnlog_activity", _COLUMNS)
    follows = get_args(_Activity)
    copied_by_forks = False  # the source has counted it

    def rows(self, event: _Activity, state: State) -> Iterable[Row]:
        when, tokens = (event.originator_version, event.at), [getattr(event, name, None) for name in _TOKENS]
        match event:
            case ev.ModelRequestFinished():
                outcome = "aborted" if event.outcome == "cancelled" else event.outcome
                what = ("provider", event.provider, event.model, event.turn_id or "", "")
                yield (*when, *what, event.attempt, outcome, _latency(event.seconds), *tokens)
            case ev.ToolAttemptFinished():
                what = ("tool", event.name, "", event.turn_id or "", event.key)
                yield (*when, *what, event.attempt, event.outcome, _latency(event.seconds), *tokens)
            case ev.ToolCallAborted() if event.scope != "fork":
                call = state.call(event.key)
                yield (*when, "tool", call.name, "", call.turn_id or "", call.key, 0, "aborted", None, *tokens)
            case ev.TurnLeft() if event.error is not None:
                yield (*when, "agent", "", "", event.turn_id, "", 0, "error", None, *tokens)
            case ev.AnswerGivenUp():
                yield (*when, "agent", event.agent, "", event.turn_id, "", event.tries, "given_up", None, *tokens)


def _latency(seconds: float | None) -> int | None:
    return None if seconds is None else micros(seconds)
