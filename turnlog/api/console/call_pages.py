"""The lists of calls, and settling."""

from __future__ import annotations

from typing import Any

from fastapi import Response
from fastapi.responses import RedirectResponse

from turnlog.api.console.queries import calls as queries
from turnlog.api.console.queries.conversations import describe
from turnlog.api.console.templating import url
from turnlog.api.console.visit import Visit
from turnlog.domain.errors import Conflict, InvalidRequest
from turnlog.services.operations.settling import settle_call
from turnlog.storage.queries.console import STANDINGS

ROWS = 50
UNSETTLED_ROWS = 20


def calls(visit: Visit) -> Response:
    show = visit.choice("show", ["open", *STANDINGS, "aborted"]) or "open"
    outcome, span = visit.choice("outcome", ["unknown", "not_run"]), visit.choice("span", queries.SPANS)
    page: dict[str, Any] = {"tool": visit.fields.get("tool"), "limit": ROWS, "offset": visit.number("offset") or 0}
    found: queries.AbortedCalls | queries.OpenCalls
    if show == "aborted":
        group, found = outcome, visit.run(queries.aborted_calls, span=span, outcome=outcome, **page)
    elif outcome or span:
        raise InvalidRequest("Only aborted calls have an outcome and a span. Add show=aborted, or leave those out.")
    else:
        group = None if show == "open" else show
        found = visit.run(queries.open_calls, standing=group, **page)
    summaries = visit.run(describe, ids=[row.conversation_id for row in found.calls]).by_id
    return visit.page(
        "calls.html",
        show=show,
        group=group,
        span=span or "24h",
        spans=queries.SPANS,
        found=found,
        summaries=summaries,
        **page,
    )


def unsettled(visit: Visit, refusal: str | None = None) -> Response:
    """The queue. After a form, it begins with what the log now says of that form's call."""
    get = visit.fields.get
    page: dict[str, Any] = {"tool": get("tool"), "limit": UNSETTLED_ROWS, "offset": visit.number("offset") or 0}
    word = visit.run(queries.last_word, visit.required("id"), get("call")) if "call" in visit.fields else None
    found = visit.run(queries.unsettled_calls, get("within"), **page)
    summaries = visit.run(describe, ids=[row.conversation_id for row in found.calls]).by_id
    status = 409 if refusal else 200
    return visit.page("unsettled.html", status, found=found, summaries=summaries, word=word, error=refusal, **page)


def settle(visit: Visit) -> Response:
    get = visit.fields.get
    id, key = visit.required("id"), visit.required("call")
    if (ran := visit.choice("ran", ["yes", "no"])) is None:
        raise InvalidRequest("Say whether the tool ran. Nothing was settled.")
    try:
        visit.run(settle_call, id, key, ran=ran == "yes", output=get("output"), note=get("note"))
    except Conflict as error:
        return unsettled(visit, f"This form changed nothing. {error.detail}")
    place = {name: get(name) for name in ("within", "tool", "offset")}
    return RedirectResponse(url("unsettled", **place, id=id, call=key), 303)
