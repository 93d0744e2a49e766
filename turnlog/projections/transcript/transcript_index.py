"""An index of the few events that matter to a transcript from far away.

With it, a read can begin near the end of a log and step over abandoned branches. A plain message has no row.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

from turnlog.domain import events as ev
from turnlog.domain.state import State
from turnlog.projections.base import Projection, Row, Table

NEAR = 32  # the events of a call that come within this many versions of its message need no row

# | kind      | target                            | detail           |
# | system    |                                   |                  |
# | summary   | `through`                         |                  |
# | shortened | `through`                         | `max_characters` |
# | rewind    | `to_version`                      | `restores`       |
# | replaced  | the version of each original      |                  |
# | redacted  |                                   |                  |
# | detached  | the version of the call's message |                  |
# | far       | the version of the call's message |                  |
IndexKind = Literal["system", "summary", "shortened", "rewind", "replaced", "redacted", "detached", "far"]
TRANSCRIPT_INDEX = Table("turnlog_landmarks", ("kind", "version", "target", "detail"), key=3, keeps_first=True)


class TranscriptIndexProjection(Projection):
    table = TRANSCRIPT_INDEX
    follows = (
        ev.MessageAppended,
        ev.ToolCallIssued,
        ev.WithOutput,
        ev.Compacted,
        ev.OutputsShortened,
        ev.Rewound,
        ev.MessagesReplaced,
        ev.Redacted,
    )

    def rows(self, event: Any, state: State) -> Iterable[Row]:
        version = event.originator_version
        match event:
            case ev.MessageAppended():
                return [("system", version, 0, 0)] if event.role == "system" else []
            case ev.ToolCallDetached():
                return [("detached", version, state.call(event.key).message_version, 0)]
            case ev.ToolCallIssued() | ev.WithOutput():
                message = state.call(event.key).message_version
                return [("far", version, message, 0)] if version - message > NEAR else []
            case ev.Compacted():
                return [("summary", version, event.through, 0)]
            case ev.OutputsShortened():
                return [("shortened", version, event.through, event.max_characters)]
            case ev.Rewound():
                return [("rewind", version, event.to_version, int(event.restores))]
            case ev.MessagesReplaced():
                return [("replaced", version, replacement["version"], 0) for replacement in event.replacements]
            case _:
                return [("redacted", version, 0, 0)]
