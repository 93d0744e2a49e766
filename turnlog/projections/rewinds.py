"""Where each rewind is, and where it leads. That is enough to follow a branch, and to find siblings."""

from __future__ import annotations

from collections.abc import Iterable

from turnlog.domain import events as ev
from turnlog.domain.state import State
from turnlog.projections.base import Projection, Row, Table


class RewindsProjection(Projection):
    table = Table("turnlog_rewinds", ("version", "to_version", "restores"))
    follows = (ev.Rewound,)

    def rows(self, event: ev.Rewound, state: State) -> Iterable[Row]:
        yield (event.originator_version, event.to_version, int(event.restores))
