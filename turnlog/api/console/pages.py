"""The overview, and the pages of conversations. They only read."""

from __future__ import annotations

import json
import shlex
from dataclasses import asdict

from fastapi import Response

from turnlog.api.console.chart import draw_chart
from turnlog.api.console.queries import calls
from turnlog.api.console.queries.conversations import describe, newest_ids
from turnlog.api.console.queries.excerpts import PAGE, read_excerpt, read_whole_event
from turnlog.api.console.timeline import draw_timeline, tone_of
from turnlog.api.console.visit import Visit
from turnlog.domain.errors import InvalidRequest, NotFound, Unavailable
from turnlog.domain.jsonio import without_surrogates
from turnlog.domain.limits import printable
from turnlog.domain.times import SECOND, micros
from turnlog.services.operations import reads
from turnlog.services.operations.search import search
from turnlog.storage.queries.sweeps import SweepQueries

ROWS = 50
_OVERVIEW_ROWS = 8
_HITS = 20
_LONGEST_SEARCH = 500
_FIRST_MESSAGES = """{"format": "openai-chat", "messages": [
    {"role": "user", "content": "Refund order 7741."},
    {"role": "assistant", "tool_calls": [
      {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}]}]}"""


def overview(visit: Visit) -> Response:
    span = visit.choice("span", calls.SPANS) or "24h"
    open_calls = visit.run(calls.open_calls, limit=_OVERVIEW_ROWS)
    aborts = visit.run(calls.count_aborts, span=span)
    overdue = open_calls.totals.by_tool("overdue")
    is_new = not open_calls.calls and not visit.run(newest_ids, limit=1).ids
    return visit.page(
        "overview.html",
        open=open_calls,
        summaries=visit.run(describe, ids=[row.conversation_id for row in open_calls.calls]).by_id,
        unsettled=visit.run(calls.unsettled_calls, limit=0).totals,
        sweep=SweepQueries(visit.engine.database).last(),
        sweep_is_late_after=max(3 * micros(visit.reap_every), 45 * SECOND),
        span=span,
        spans=calls.SPANS,
        chart=draw_chart(aborts),
        tools=(aborts.hanging_tools + overdue).most_common(6),
        overdue=overdue,
        first_request=_first_request(visit) if is_new else None,
    )


def conversations(visit: Visit) -> Response:
    get = visit.fields.get
    text, owner, state = get("q", "").strip(), get("owner"), visit.choice("state", ["open", "waiting"])
    if text:
        if state:
            raise InvalidRequest("A search covers conversations in any state. Leave the state out.")
        return _search(visit, text, owner)
    if owner or state:
        order = "recent" if owner else "id"
        page = visit.run(
            reads.list_conversations, owner=owner, state=state, order=order, cursor=get("cursor"), limit=ROWS
        )
        ids, cursor = [info.id for info in page.conversations], page.next_cursor
    else:
        newest = visit.run(newest_ids, limit=ROWS, cursor=get("cursor"))
        ids, cursor = newest.ids, newest.next_cursor
    is_new = not (ids or owner or state or get("cursor"))
    return visit.page(
        "conversations.html",
        summaries=visit.run(describe, ids=ids).by_id,
        cursor=cursor,
        first_request=_first_request(visit) if is_new else None,
    )


def conversation(visit: Visit) -> Response:
    id, closed = visit.required("id"), visit.fields.get("closed")
    excerpt = visit.run(read_excerpt, id, until=visit.number("until"), around=visit.number("around"))
    return visit.page(
        "conversation.html",
        excerpt=excerpt,
        timeline=draw_timeline(excerpt),
        unsettled=visit.run(calls.unsettled_calls, id, limit=0).totals.count(),
        word=visit.run(calls.last_word, id, closed) if closed else None,
        page=PAGE,
        offset=visit.number("offset") or 0,
        limit=ROWS,
        tone_of=tone_of,
    )


def event(visit: Visit) -> Response:
    """One event as plain text, with a reference in the place of each attachment."""
    found = visit.run(read_whole_event, visit.required("id"), version=visit.number("version"))
    shown = asdict(found) | {"at": found.at.isoformat()}
    return Response(without_surrogates(json.dumps(shown, indent=2, ensure_ascii=False)), media_type="text/plain")


def missing(visit: Visit) -> Response:
    raise NotFound("The console has no page at this address.")


def _search(visit: Visit, text: str, owner: str | None) -> Response:
    """Look in ids and in words at once. A later page of either list leaves the other out."""
    if len(text) > _LONGEST_SEARCH:
        raise InvalidRequest(f"A search can have {_LONGEST_SEARCH} characters at most.")
    text = " ".join(printable(word) for word in text.split())
    id_cursor, word_cursor = visit.fields.get("cursor"), visit.fields.get("hits")
    found = None if owner or word_cursor else visit.run(newest_ids, text=text, limit=ROWS, cursor=id_cursor)
    hits, trouble = None, None
    try:
        hits = None if id_cursor else visit.run(search, query=text, owner=owner, limit=_HITS, cursor=word_cursor)
    except Unavailable as error:
        trouble = error.detail
    summaries = visit.run(describe, ids=found.ids if found else []).by_id
    return visit.page("search.html", text=text, found=found, summaries=summaries, hits=hits, trouble=trouble)


def _first_request(visit: Visit) -> str:
    """A command that creates a conversation on this server, at the address by which the visitor reached it."""
    lines = [f"curl {shlex.quote(visit.origin + '/v1/conversations/hello/messages')}"]
    lines += ['-H "Authorization: Bearer $TURNLOG_API_KEY"'] if visit.keyring.required() else []
    return " \\\n  ".join([*lines, "-H 'Content-Type: application/json'", f"-d {shlex.quote(_FIRST_MESSAGES)}"])
