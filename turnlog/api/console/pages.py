"""The pages that only read."""

from __future__ import annotations

import json

from fastapi import Response

from turnlog.api.console.chart import draw_chart
from turnlog.api.console.queries import overview as glance
from turnlog.api.console.queries.excerpts import PAGE, read_excerpt
from turnlog.api.console.timeline import draw_timeline, tone_of
from turnlog.api.console.visit import Visit
from turnlog.domain.errors import InvalidRequest, NotFound
from turnlog.domain.jsonio import without_surrogates
from turnlog.services.operations import reads
from turnlog.storage.queries.sweeps import SweepQueries

ROWS = 50
_OVERVIEW_ROWS = 8


def overview(visit: Visit) -> Response:
    span = visit.fields.get("span", "24h")
    open_calls = visit.run(glance.open_calls, limit=_OVERVIEW_ROWS)
    aborts = visit.run(glance.count_aborts, span=span)
    is_new = not open_calls.calls and not visit.run(glance.newest_conversations, limit=1).conversations
    return visit.page(
        "overview.html",
        open=open_calls,
        sweep=SweepQueries(visit.engine.database).last(),
        span=span,
        spans=glance.SPANS,
        chart=draw_chart(aborts),
        tools=aborts.hanging_tools.most_common(6),
        is_new=is_new,
    )


def calls(visit: Visit) -> Response:
    get = visit.fields.get
    show, span, offset = get("show", "open"), get("span", "24h"), _number(visit, "offset", 0)
    page = {"limit": ROWS + 1, "offset": offset}
    if show == "aborted":
        found = visit.run(glance.aborted_calls, span=span, tool=get("tool"), **page).calls
        rows: list[object] = list(found)
    else:
        rows = list(visit.run(glance.open_calls, standing=None if show == "open" else show, **page).calls)
    return visit.page(
        "calls.html",
        show=show,
        span=span,
        spans=glance.SPANS,
        calls=rows[:ROWS],
        offset=offset,
        previous=max(0, offset - ROWS),
        next=offset + ROWS if len(rows) > ROWS else None,
    )


def conversations(visit: Visit) -> Response:
    get = visit.fields.get
    prefix, state = get("q"), get("state")
    if prefix or state:
        page = visit.run(reads.list_conversations, prefix=prefix, state=state, cursor=get("cursor"), limit=ROWS)
        found, more = page.conversations, page.next_cursor is not None
        cursor = page.next_cursor
    else:
        place = {"before": get("before"), "before_id": get("before_id")}
        found = visit.run(glance.newest_conversations, limit=ROWS + 1, **place).conversations
        cursor, more = None, len(found) > ROWS
    return visit.page("conversations.html", conversations=found[:ROWS], more=more, cursor=cursor)


def conversation(visit: Visit) -> Response:
    get = visit.fields.get
    excerpt = visit.run(read_excerpt, get("id", ""), until=get("until"), around=get("around"))
    return visit.page("conversation.html", excerpt=excerpt, timeline=draw_timeline(excerpt), page=PAGE, tone_of=tone_of)


def event(visit: Visit) -> Response:
    """One event whole, as plain text."""
    version = _number(visit, "version", 1)
    found = visit.run(reads.read_events, visit.fields.get("id", ""), after=max(0, version - 1), limit=1).events
    if not found or found[0].version != version:
        raise NotFound(f"The conversation has no event {version}.")
    shown = {"version": version, "type": found[0].type, "at": found[0].at.isoformat(), "data": found[0].data}
    return Response(without_surrogates(json.dumps(shown, indent=2, ensure_ascii=False)), media_type="text/plain")


def _number(visit: Visit, name: str, default: int) -> int:
    try:
        return int(visit.fields.get(name, default))
    except ValueError:
        raise InvalidRequest(f"The {name} must be a whole number.") from None
