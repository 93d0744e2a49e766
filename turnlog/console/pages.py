"""The overview, and the pages of answers and of conversations. They only read."""

from __future__ import annotations

import json
import shlex
from dataclasses import asdict
from typing import get_args

from fastapi import Response

from turnlog.console.chart import draw_chart
from turnlog.console.console_request import ConsoleRequest
from turnlog.console.queries import calls
from turnlog.console.queries.answers import AnswerList, count_answers, list_answers
from turnlog.console.queries.conversations import describe, find_owners, newest_ids
from turnlog.console.queries.excerpts import PAGE, read_excerpt, read_whole_event
from turnlog.console.timeline import draw_timeline, tone_of
from turnlog.domain.errors import InvalidRequest, NotFound, Unavailable
from turnlog.domain.jsonio import without_surrogates
from turnlog.domain.limits import printable
from turnlog.domain.times import SECOND, micros
from turnlog.services.operations import reads
from turnlog.services.operations.message_pages import read_file
from turnlog.services.operations.search import search
from turnlog.services.reads.file_headers import file_headers
from turnlog.storage.queries.sweeps import SweepQueries

ROWS = 50
_OVERVIEW_ROWS = 8
_HITS = 20
_OWNERS = 20
_LONGEST_SEARCH = 500
_FIRST_MESSAGES = """{"format": "openai-chat", "messages": [
    {"role": "user", "content": "Refund order 7741."},
    {"role": "assistant", "tool_calls": [
      {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}]}]}"""


def overview(page_request: ConsoleRequest) -> Response:
    span = page_request.choice("span", calls.SPANS) or "24h"
    open_calls = page_request.run(calls.open_calls, limit=_OVERVIEW_ROWS)
    aborts = page_request.run(calls.count_aborts, span=span)
    overdue = open_calls.totals.by_tool("overdue")
    is_new = not open_calls.calls and not page_request.run(newest_ids, limit=1).ids
    return page_request.page(
        "overview.html",
        open=open_calls,
        summaries=page_request.run(describe, ids=[row.conversation_id for row in open_calls.calls]).by_id,
        unsettled=page_request.run(calls.unsettled_calls, limit=0).totals,
        answers=page_request.run(count_answers).by_list,
        sweep=SweepQueries(page_request.engine.database).last(),
        sweep_is_late_after=max(3 * micros(page_request.reap_every), 45 * SECOND),
        span=span,
        spans=calls.SPANS,
        chart=draw_chart(aborts),
        tools=(aborts.hanging_tools + overdue).most_common(6),
        overdue=overdue,
        first_request=_first_request(page_request) if is_new else None,
    )


def answers(page_request: ConsoleRequest) -> Response:
    show, offset = page_request.choice("show", get_args(AnswerList)) or "needed", page_request.number("offset") or 0
    rows = page_request.run(list_answers, show=show, limit=ROWS, offset=offset).rows
    return page_request.page(
        "answers.html",
        show=show,
        rows=rows,
        totals=page_request.run(count_answers).by_list,
        summaries=page_request.run(describe, ids=[row.conversation_id for row in rows]).by_id,
        offset=offset,
        limit=ROWS,
    )


def conversations(page_request: ConsoleRequest) -> Response:
    get = page_request.fields.get
    text, owner, state = (
        get("q", "").strip(),
        get("owner"),
        page_request.choice("state", ["open", "waiting", "on_hold"]),
    )
    if text:
        if state:
            raise InvalidRequest("A search covers conversations in any state. Leave the state out.")
        return _search(page_request, text, owner)
    if owner or state:
        which = {"on_hold": True} if state == "on_hold" else {"state": state, "order": "recent" if owner else "id"}
        page = page_request.run(reads.list_conversations, owner=owner, cursor=get("cursor"), limit=ROWS, **which)
        ids, cursor = [info.id for info in page.conversations], page.next_cursor
    else:
        newest = page_request.run(newest_ids, limit=ROWS, cursor=get("cursor"))
        ids, cursor = newest.ids, newest.next_cursor
    is_new = not (ids or owner or state or get("cursor"))
    return page_request.page(
        "conversations.html",
        summaries=page_request.run(describe, ids=ids).by_id,
        cursor=cursor,
        first_request=_first_request(page_request) if is_new else None,
    )


def conversation(page_request: ConsoleRequest) -> Response:
    id, closed = page_request.required("id"), page_request.fields.get("closed")
    until, around = page_request.number("until"), page_request.number("around")
    excerpt = page_request.run(read_excerpt, id, until=until, around=around, words=page_request.fields.get("q"))
    return page_request.page(
        "conversation.html",
        excerpt=excerpt,
        timeline=draw_timeline(excerpt),
        unsettled=page_request.run(calls.unsettled_calls, id, limit=0).totals.count(),
        word=page_request.run(calls.last_word, id, closed) if closed else None,
        pictures=page_request.number("pictures"),
        page=PAGE,
        offset=page_request.number("offset") or 0,
        limit=ROWS,
        tone_of=tone_of,
    )


def event(page_request: ConsoleRequest) -> Response:
    """One event as plain text, with a reference in the place of each attachment."""
    found = page_request.run(read_whole_event, page_request.required("id"), version=page_request.number("version"))
    shown = asdict(found) | {"at": found.at.isoformat()}
    return Response(without_surrogates(json.dumps(shown, indent=2, ensure_ascii=False)), media_type="text/plain")


def file(page_request: ConsoleRequest) -> Response:
    """The bytes of a message's file, which no page of another origin can embed."""
    found = page_request.run(read_file, page_request.required("id"), page_request.required("file"))
    return Response(found.data, headers=file_headers(found) | {"cross-origin-resource-policy": "same-origin"})


def missing(page_request: ConsoleRequest) -> Response:
    raise NotFound("The console has no page at this address.")


def _search(page_request: ConsoleRequest, text: str, owner: str | None) -> Response:
    """Look for idempotency keys, owners, ids and words at once. A later page of one list leaves the others out."""
    if len(text) > _LONGEST_SEARCH:
        raise InvalidRequest(f"A search can have {_LONGEST_SEARCH} characters at most.")
    run, text = page_request.run, " ".join(printable(word) for word in text.split())
    id_cursor, word_cursor = page_request.fields.get("cursor"), page_request.fields.get("hits")
    is_first, group = not (id_cursor or word_cursor), not page_request.choice("show", ["all"])
    keyed = run(calls.calls_by_key, text=text).calls if is_first else []
    owners = run(find_owners, text=text, limit=_OWNERS) if is_first and not owner else None
    found = None if word_cursor else run(newest_ids, text=text, owner=owner, limit=ROWS, cursor=id_cursor)
    hits, trouble = None, None
    try:
        if not id_cursor:
            hits = run(search, query=text, owner=owner, prefix=True, group=group, limit=_HITS, cursor=word_cursor)
    except Unavailable as error:
        trouble = error.detail
    if owner:
        callers = run(describe, ids=[row.conversation_id for row in keyed]).by_id
        keyed = [row for row in keyed if (one := callers.get(row.conversation_id)) and one.info.owner == owner]
    return page_request.page(
        "search.html",
        text=text,
        keyed=keyed,
        owners=owners,
        found=found,
        summaries=run(describe, ids=found.ids if found else []).by_id,
        hits=hits,
        trouble=trouble,
    )


def _first_request(page_request: ConsoleRequest) -> str:
    """A command that creates a conversation on this server, at the address by which the visitor reached it."""
    lines = [f"curl {shlex.quote(page_request.origin + '/v1/conversations/hello/messages')}"]
    lines += ['-H "Authorization: Bearer $TURNLOG_API_KEY"'] if page_request.keyring.required() else []
    return " \\\n  ".join([*lines, "-H 'Content-Type: application/json'", f"-d {shlex.quote(_FIRST_MESSAGES)}"])
