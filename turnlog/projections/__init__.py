"""Read models: tables that are made from the events, in the commit that stores those events.

A commit, `rebuild`, `verify`, a fork, an erasure and a migration all go by the list below. To add a projection,
write its file (`base.py` has the protocol), add it to the list, and create its table in a migration.

The transcript is a read model too. `transcript/` folds it when it is read, and its table is only an index.
"""

from turnlog.projections.activity import ActivityProjection
from turnlog.projections.agenda import AgendaProjection
from turnlog.projections.base import Projection
from turnlog.projections.calls import CallsProjection
from turnlog.projections.conversations import ConversationsProjection
from turnlog.projections.details import DetailsProjection
from turnlog.projections.links import LinksProjection
from turnlog.projections.messages.marks import MessageMarksProjection, RewindsProjection
from turnlog.projections.retention import RetentionProjection
from turnlog.projections.transcript.transcript_index import TranscriptIndexProjection

PROJECTIONS: list[Projection] = [
    ConversationsProjection(),
    CallsProjection(),
    ActivityProjection(),
    DetailsProjection(),
    LinksProjection(),
    AgendaProjection(),
    RetentionProjection(),
    RewindsProjection(),
    MessageMarksProjection(),
    TranscriptIndexProjection(),
]
