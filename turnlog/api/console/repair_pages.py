"""The pages that mend: each shows a preview on GET, and does what it showed on POST."""

from __future__ import annotations

import json

from fastapi import Response
from fastapi.responses import RedirectResponse

from turnlog.api.console.queries import previews
from turnlog.api.console.templating import url
from turnlog.api.console.visit import Visit
from turnlog.api.settings import parse_duration
from turnlog.domain.errors import Conflict, InvalidRequest, TurnInProgress


def preview_repair(visit: Visit) -> Response:
    report = visit.run(previews.preview_repair, **_reach(visit))
    return visit.page("repair.html", report=report, seen=json.dumps(report.seen))


def confirm_repair(visit: Visit) -> Response:
    get = visit.fields.get
    report = visit.run(previews.confirm_repair, **_reach(visit), seen=get("seen"), seen_at=get("seen_at"))
    previewed = sum(map(len, json.loads(visit.fields["seen"]).values()))
    skipped = previewed - sum(len(effect.names) for effect in report.effects)
    return visit.page("repaired.html", report=report, skipped=skipped)


def preview_abort(visit: Visit, refusal: str | None = None) -> Response:
    get = visit.fields.get
    preview = visit.run(previews.preview_abort, get("id", ""), get("call", ""))
    status = 409 if refusal else 200
    return visit.page("abort.html", status, preview=preview, seen=json.dumps(preview.effect.names), error=refusal)


def confirm_abort(visit: Visit) -> Response:
    get = visit.fields.get
    choices = {name: get(name) for name in previews.ConfirmAbort.model_fields}
    try:
        effect = visit.run(previews.confirm_abort, get("id", ""), get("call", ""), **choices)
    except TurnInProgress:
        return preview_abort(visit, "A live turn is working on this call. Nothing was aborted.")
    except Conflict as error:
        return preview_abort(visit, error.detail)
    return RedirectResponse(url("conversation", id=effect.conversation_id) + f"#v{effect.version}", 303)


def _reach(visit: Visit) -> dict[str, object]:
    try:
        age = parse_duration(visit.fields.get("older_than"))
    except ValueError as error:
        raise InvalidRequest(f"The age {error}.") from None
    return {"conversation_id": visit.fields.get("id"), "older_than_seconds": age}
