"""Single events, and calls' arguments, which are stored only in the messages that made the calls."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from turnlog.console.clipping import decoded, parts_of
from turnlog.domain.errors import CorruptLog
from turnlog.domain.events import DomainEvent
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats.display import find_call
from turnlog.formats.display.parts import ShownPart, ToolCallPart
from turnlog.services.engine import Engine
from turnlog.storage.codec import decode
from turnlog.storage.queries.events import EventQueries
from turnlog.storage.queries.lists import CallRow, by_message


def read_event(engine: Engine, stream: str, version: int) -> DomainEvent | None:
    """No page loads an attachment, so a reference stands in the place of each."""
    return next(iter(engine.log.events_at(stream, [version], attachments=False)), None)


def read_arguments(engine: Engine, tenant: str, calls: Iterable[CallRow]) -> dict[tuple[str, str], str]:
    """Read the messages together, without their attachments. Returns what was found, by conversation and key."""
    found: dict[tuple[str, str], str] = {}
    messages, groups = by_message(sorted(calls))
    rows = EventQueries(engine.database).among(tenant, messages, attachments=False)
    for (id, _), siblings, row in zip(messages, groups, rows, strict=True):
        with suppress(CorruptLog):  # one damaged message must not hide the rest of a list
            parts = parts_of(decode(row)) if row else []
            found |= {(id, key): text for key, text in arguments_in(parts, siblings).items()}
    return found


def arguments_in(parts: list[ShownPart], calls: Iterable[CallRecord]) -> dict[str, str]:
    """Each is cut one character past what a page shows, so that the page can tell."""
    found: dict[str, str] = {}
    for call in calls:
        index = find_call(parts, call.call_id, call.position)
        if index is not None and isinstance(part := parts[index], ToolCallPart):
            found[call.key] = decoded(part.arguments or "")
    return found
