"""The pages that repair and abort: each shows a preview on GET, and does no more than it showed on POST."""

from __future__ import annotations

import json
import re
import secrets

from fastapi import Response
from fastapi.responses import RedirectResponse

from turnlog.console.console_request import ConsoleRequest
from turnlog.console.queries import aborts, repairs
from turnlog.console.repair_progress import SILENT_AFTER
from turnlog.console.templating import url
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, Conflict, InvalidRequest, TurnInProgress, quoted
from turnlog.domain.times import parse_duration

_UNIT_WORD = re.compile(r"(?<![a-z])(sec(ond)?|min(ute)?|h(ou)?r|day|week)s?\b")
_LONGEST_AGE = 365 * 86_400


def preview_repair(page_request: ConsoleRequest) -> Response:
    try:
        age = _age(page_request)
    except InvalidRequest as error:
        return page_request.page("repair.html", 422, preview=None, age_error=error.detail)
    preview = page_request.run(
        repairs.preview_repair, conversation_id=page_request.fields.get("id"), older_than_seconds=age
    )
    form = {
        "run": secrets.token_hex(16),
        "seen_at": preview.at,
        "named": json.dumps(preview.named, ensure_ascii=False),
        "conversations": preview.size.conversations,
        "calls": preview.size.calls,
    }
    return page_request.page("repair.html", preview=preview, form=form, age_error=None)


def confirm_repair(page_request: ConsoleRequest) -> Response:
    get = page_request.fields.get
    form = {name: get(name) for name in ("run", "seen_at", "named", "conversations", "calls")}
    run = page_request.run(
        repairs.confirm_repair, conversation_id=get("id"), older_than_seconds=_age(page_request), **form
    )
    return RedirectResponse(url("repaired", run=run), 303)


def show_repair(page_request: ConsoleRequest) -> Response:
    progress = page_request.run(repairs.read_run, run=page_request.required("run"))
    is_silent = not progress.finished and page_request.engine.database.now() - progress.updated_at > SILENT_AFTER
    in_doubt = page_request.run(repairs.still_in_doubt, progress=progress)
    return page_request.page("repaired.html", progress=progress, in_doubt=in_doubt, is_silent=is_silent)


def preview_abort(page_request: ConsoleRequest, refusal: str | None = None) -> Response:
    preview = page_request.run(aborts.preview_abort, page_request.required("id"), page_request.required("call"))
    seen = json.dumps({reason: option.effect.names for reason, option in preview.options.items()})
    return page_request.page("abort.html", 409 if refusal else 200, preview=preview, seen=seen, error=refusal)


def confirm_abort(page_request: ConsoleRequest) -> Response:
    id, get = page_request.required("id"), page_request.fields.get
    typed = page_request.typed.get(get("subject", ""), {})
    choices = {name: typed.get(name) for name in ("reason", "note", "override")} | {
        "state": get("state"),
        "seen": get("seen"),
    }
    try:
        call = page_request.run(aborts.confirm_abort, id, page_request.required("call"), **choices)
    except TurnInProgress:
        return preview_abort(page_request, "A live lease holds this call. Nothing was aborted.")
    except (AlreadyAborted, AlreadyAnswered):
        raise
    except Conflict as error:
        return preview_abort(page_request, error.detail)
    return RedirectResponse(url("conversation", id=id, closed=call.key), 303)


def _age(page_request: ConsoleRequest) -> float | None:
    """Read the age field as people write it: `10m`, `10 min` or `2 hours`."""
    if not (text := page_request.fields.get("older_than", "").strip()):
        return None
    try:
        seconds: float = parse_duration(_UNIT_WORD.sub(lambda word: word[0][0], text.lower()))
    except ValueError:
        raise InvalidRequest(f"{quoted(text)} is not an age. Write one such as 90s, 10 min or 2 hours.") from None
    if seconds > _LONGEST_AGE:
        raise InvalidRequest("The age can be a year at most.")
    return seconds
