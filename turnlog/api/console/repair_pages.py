"""The pages that repair and abort: each shows a preview on GET, and does no more than it showed on POST."""

from __future__ import annotations

import json
import re
import secrets

from fastapi import Response
from fastapi.responses import RedirectResponse

from turnlog.api.console.queries import aborts, repairs
from turnlog.api.console.repair_runs import SILENT_AFTER
from turnlog.api.console.templating import url
from turnlog.api.console.visit import Visit
from turnlog.api.settings import parse_duration
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, Conflict, InvalidRequest, TurnInProgress, quoted

_UNIT_WORD = re.compile(r"(?<![a-z])(sec(ond)?|min(ute)?|h(ou)?r|day|week)s?\b")
_LONGEST_AGE = 365 * 86_400


def preview_repair(visit: Visit) -> Response:
    try:
        age = _age(visit)
    except InvalidRequest as error:
        return visit.page("repair.html", 422, preview=None, age_error=error.detail)
    preview = visit.run(repairs.preview_repair, conversation_id=visit.fields.get("id"), older_than_seconds=age)
    form = {
        "run": secrets.token_hex(16),
        "seen_at": preview.at,
        "named": json.dumps(preview.named, ensure_ascii=False),
        "conversations": preview.size.conversations,
        "calls": preview.size.calls,
    }
    return visit.page("repair.html", preview=preview, form=form, age_error=None)


def confirm_repair(visit: Visit) -> Response:
    get = visit.fields.get
    form = {name: get(name) for name in ("run", "seen_at", "named", "conversations", "calls")}
    run = visit.run(repairs.confirm_repair, conversation_id=get("id"), older_than_seconds=_age(visit), **form)
    return RedirectResponse(url("repaired", run=run), 303)


def show_repair(visit: Visit) -> Response:
    progress = visit.run(repairs.read_run, run=visit.required("run"))
    is_silent = not progress.finished and visit.engine.database.now() - progress.updated_at > SILENT_AFTER
    return visit.page("repaired.html", progress=progress, is_silent=is_silent)


def preview_abort(visit: Visit, refusal: str | None = None) -> Response:
    preview = visit.run(aborts.preview_abort, visit.required("id"), visit.required("call"))
    seen = json.dumps({reason: option.effect.names for reason, option in preview.options.items()})
    return visit.page("abort.html", 409 if refusal else 200, preview=preview, seen=seen, error=refusal)


def confirm_abort(visit: Visit) -> Response:
    id, choices = visit.required("id"), {name: visit.fields.get(name) for name in aborts.ConfirmAbort.model_fields}
    try:
        call = visit.run(aborts.confirm_abort, id, visit.required("call"), **choices)
    except TurnInProgress:
        return preview_abort(visit, "A live lease holds this call. Nothing was aborted.")
    except (AlreadyAborted, AlreadyAnswered):
        raise
    except Conflict as error:
        return preview_abort(visit, error.detail)
    return RedirectResponse(url("conversation", id=id, closed=call.key), 303)


def _age(visit: Visit) -> float | None:
    """Read the age field as people write it: `10m`, `10 min` or `2 hours`."""
    if not (text := visit.fields.get("older_than", "").strip()):
        return None
    try:
        seconds: float = parse_duration(_UNIT_WORD.sub(lambda word: word[0][0], text.lower()))
    except ValueError:
        raise InvalidRequest(f"{quoted(text)} is not an age. Write one such as 90s, 10 min or 2 hours.") from None
    if seconds > _LONGEST_AGE:
        raise InvalidRequest("The age can be a year at most.")
    return seconds
