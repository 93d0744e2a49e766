"""Finding and writing saved renderings."""

from __future__ import annotations

from turnlog.domain.state import Head
from turnlog.projections.transcript.saved import RENDERINGS, IndexedEdit, SavedRendering
from turnlog.storage.database import NO_LIMIT, Queryable, Question, Write, keys_of
from turnlog.storage.queries.transcript_index import TranscriptIndexQueries, ask_jumps


def ask_saved(stream: str, format: str, profile: str | None, until: int = NO_LIMIT) -> list[Question]:
    keys = keys_of(stream)
    return [
        ("select_renderings", keys | {"format": format, "profile": profile or ""}),
        ("select_edits", keys | {"until": until}),
        ask_jumps(stream, until),
    ]


def saved_renderings(
    source: Queryable, stream: str, format: str, profile: str | None, version: int
) -> list[SavedRendering]:
    """Return those that hold at a version, the one that reaches furthest first."""
    renderings, edits, _ = ask_saved(stream, format, profile, version)
    found = [saved for saved in map(SavedRendering._make, source.query(*renderings)) if saved.as_of <= version]
    if not found:
        return []
    jumps = TranscriptIndexQueries(source).jumps(stream, version)
    edited = [IndexedEdit(*row) for row in source.query(*edits)]
    return sorted((saved for saved in found if saved.holds(jumps, edited)), key=lambda saved: -saved.cut)


def rendered_formats(source: Queryable, stream: str) -> list[tuple[str, str | None]]:
    return [(format, profile or None) for format, profile in source.query("select_rendered_formats", keys_of(stream))]


def plan_save(stream: str, head: Head, saved: SavedRendering) -> Write:
    """`head` is what it was rendered from."""
    params = keys_of(stream) | {"version": head.state.version, "tip": head.tip}
    return Write("hold_unchanged", params, [(RENDERINGS, [saved])])
