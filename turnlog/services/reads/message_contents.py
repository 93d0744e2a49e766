"""What the events at some versions hold for people."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.formats.display import Displayed, display
from turnlog.projections.messages.marks import message_version
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.messages import MessageQueries, Outline


class Contents:
    """What was withheld is shown as it was replaced. What only a provider rejected is shown as it was written.

    `events` holds the newest that annotated or withheld each of its messages.
    """

    def __init__(self, events: dict[int, ev.DomainEvent]) -> None:
        self.events = events
        ordered = [events[version] for version in sorted(events)]
        self._withheld = replacements_in(ordered)
        self._notes = {message_version(e.message_id): e for e in ordered if isinstance(e, ev.MessageAnnotated)}

    @classmethod
    def read(cls, queries: MessageQueries, stream: str, versions: Collection[int]) -> Contents:
        return cls(queries.marked_events(stream, [versions])().events)

    def displayed(self, version: int) -> Displayed | None:
        """Read the message at a version. None if there is none, or if it was withheld with nothing in its place."""
        event = self.events.get(version)
        if not isinstance(event, ev.WithMessage):
            return None
        is_whole = version not in self._withheld
        message = jsonio.loads(event.message) if is_whole and event.message else self._withheld.get(version)
        return None if message is None else display(event.format, message, version)

    def metadata(self, version: int) -> dict[str, Any]:
        return note.metadata if (note := self._notes.get(version)) else {}


def hidden_versions(queries: MessageQueries, stream: str, outlines: Collection[Outline]) -> set[int]:
    """Find those for which `displayed` has nothing, without reading the messages."""
    edits = {outline.withheld_by for outline in outlines if outline.withheld_by}
    replaced = replacements_in(EventLog(queries.database).events_at(stream, edits, attachments=False)) if edits else {}
    return {o.version for o in outlines if (replaced.get(o.version) is None if o.withheld_by else not o.size)}


def replacements_in(events: Iterable[ev.DomainEvent]) -> dict[int, Any]:
    """What stands in the place of each withheld message after some events, which come oldest first."""
    edits = (event for event in events if isinstance(event, ev.MessagesReplaced) and event.cause == "withheld")
    return {one["version"]: one["message"] for edit in edits for one in edit.replacements}
