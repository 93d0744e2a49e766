"""The lists of calls: open, aborted, unsettled and settled. Each is a page, or with `format=csv` a download."""

from __future__ import annotations

from typing import Any, get_args

from fastapi import Response

from turnlog.console.console_request import ConsoleRequest
from turnlog.console.downloads import DOWNLOAD_ROWS, download, wants_download
from turnlog.console.queries import calls as queries
from turnlog.console.queries.conversations import describe
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.tool_calls import Known, Settled, idempotency_key
from turnlog.storage.database import stream_id
from turnlog.storage.queries.console import STANDINGS

ROWS = 50
UNSETTLED_ROWS = 20


def calls(page_request: ConsoleRequest) -> Response:
    show = page_request.choice("show", ["open", *STANDINGS, "aborted"]) or "open"
    outcome, span = page_request.choice("outcome", get_args(Known)), page_request.choice("span", queries.SPANS)
    page = _slice(page_request, ROWS)
    found: queries.AbortedCalls | queries.OpenCalls
    if show == "aborted":
        group, found = outcome, page_request.run(queries.aborted_calls, span=span, outcome=outcome, **page)
    elif outcome or span:
        raise InvalidRequest("Only aborted calls have an outcome and a span. Add show=aborted, or leave those out.")
    else:
        group = None if show == "open" else show
        found = page_request.run(queries.open_calls, standing=group, **page)
    if wants_download(page_request):
        tenant = page_request.caller.tenant
        keys = [idempotency_key(stream_id(tenant, row.conversation_id), row.call) for row in found.calls]
        return download(page_request, show, page_request.run(queries.calls_by_key, text=" ".join(keys)).calls)
    return _page(
        page_request, "calls.html", found, show=show, group=group, span=span or "24h", spans=queries.SPANS, **page
    )


def unsettled(page_request: ConsoleRequest, status: int = 200, **result: Any) -> Response:
    """The queue. After a form, it begins with what became of that form's answers."""
    page = _slice(page_request, UNSETTLED_ROWS)
    found = page_request.run(queries.unsettled_calls, page_request.fields.get("within"), **page)
    if wants_download(page_request):
        return download(page_request, "unsettled", found.calls)
    return _page(page_request, "unsettled.html", found, status=status, **(result or _result(page_request)), **page)


def settled(page_request: ConsoleRequest) -> Response:
    page, outcome = _slice(page_request, ROWS), page_request.choice("outcome", get_args(Settled))
    found = page_request.run(queries.settled_calls, outcome=outcome, **page)
    if wants_download(page_request):
        return download(page_request, "settled", found.calls)
    return _page(page_request, "settled.html", found, outcome=outcome, **_result(page_request), **page)


def _slice(page_request: ConsoleRequest, rows: int) -> dict[str, Any]:
    limit = DOWNLOAD_ROWS if wants_download(page_request) else rows
    return {"tool": page_request.fields.get("tool"), "limit": limit, "offset": page_request.number("offset") or 0}


def _result(page_request: ConsoleRequest) -> dict[str, Any]:
    """What the address says of a saved form. Another tenant does not find its call, and is told nothing."""
    first = page_request.run(queries.calls_by_key, text=page_request.fields.get("saved", "")).calls[:1]
    counts = [page_request.number(name) or 0 for name in ("ran", "not_run")]
    return {"saved": (first[0], *counts) if first else None, "unsaved": []}


def _page(page_request: ConsoleRequest, template: str, found: Any, **values: Any) -> Response:
    summaries = page_request.run(describe, ids=[row.conversation_id for row in found.calls]).by_id
    return page_request.page(template, found=found, summaries=summaries, download_rows=DOWNLOAD_ROWS, **values)
