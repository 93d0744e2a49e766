"""Settling: from the queue, against an export, and as a correction. All three forms are sent to `settle`."""

from __future__ import annotations

from hashlib import blake2b
from typing import Any, NamedTuple

from fastapi import Response
from fastapi.responses import RedirectResponse

from turnlog.console import call_pages
from turnlog.console.console_request import ConsoleRequest
from turnlog.console.queries.calls import ListedCall, calls_by_key
from turnlog.console.queries.conversations import describe
from turnlog.console.templating import url
from turnlog.domain.errors import InvalidRequest, NotFound, TooLarge
from turnlog.services.operations.base import require_role
from turnlog.services.operations.settlements import AnswerResult, compare_export, settle_calls
from turnlog.services.settling.matching import EVIDENCE, Evidence, Match

MOST_PREVIEWED = 1000  # calls to settle. Each takes a commit while the browser waits
_MOST_ON_RECORD = 200
_EXPORT = "export"  # the subject of the fields that are about no single call


class Group(NamedTuple):
    """Calls of which an export shows the same, and which get one answer."""

    subject: str  # other calls would give another one, so a browser cannot refill their answer with this one
    evidence: Evidence
    matches: list[Match]


def export_form(page_request: ConsoleRequest, status: int = 200, error: str | None = None) -> Response:
    require_role(page_request.caller, compare_export)
    return page_request.page("export.html", status, error=error)


def preview_export(page_request: ConsoleRequest) -> Response:
    try:
        found = page_request.run(compare_export, export=_export(page_request))
    except (InvalidRequest, TooLarge) as error:
        return export_form(page_request, error.status, error.detail)
    unsettled = [match for match in found.calls if match.call.is_unsettled]
    others = [match for match in found.calls if not match.call.is_unsettled and match.call.state != "answered"]
    others.sort(key=lambda match: match.call.known == "ran")  # the others may contradict the export
    offered, on_record = unsettled[:MOST_PREVIEWED], others[:_MOST_ON_RECORD]
    rows = _by_key(page_request, [match.idempotency_key for match in offered + on_record])
    return page_request.page(
        "export_preview.html",
        found=found,
        groups=_groups([match for match in offered if match.idempotency_key in rows]),
        on_record=[match for match in on_record if match.idempotency_key in rows],
        rows=rows,
        summaries=page_request.run(describe, ids=[row.conversation_id for row in rows.values()]).by_id,
        matched=sum(bool(match.lines) for match in unsettled),
        unsettled=len(unsettled),
        beyond=len(unsettled) - len(offered),
        others=len(others),
        answered=len(found.calls) - len(unsettled) - len(others),
        evidence=EVIDENCE,
    )


def correction_form(page_request: ConsoleRequest, status: int = 200, why: str | None = None) -> Response:
    if not (rows := page_request.run(calls_by_key, text=page_request.required("key")).calls):
        raise NotFound("No call of this tenant has that idempotency key.")
    summaries = page_request.run(describe, ids=[rows[0].conversation_id]).by_id
    return page_request.page("correct.html", status, row=rows[0], summaries=summaries, why=why)


def settle(page_request: ConsoleRequest) -> Response:
    answers, unsaved = _answers(page_request)
    results = page_request.run(settle_calls, answers=answers).each
    ran = [answer["ran"] for answer, result in zip(answers, results, strict=True) if result.status == "saved"]
    first = next((result.idempotency_key for result in results if result.status == "saved"), "")
    unsaved += [result for result in results if result.status != "saved"]
    is_correction = "replaces" in page_request.fields
    if first and not unsaved:
        place = {name: page_request.fields.get(name) for name in ("within", "tool", "offset")}
        address = url(
            "settled" if is_correction else "unsettled", **place, saved=first, ran=sum(ran), not_run=ran.count(False)
        )
        return RedirectResponse(address, 303)
    if not unsaved:
        raise InvalidRequest("No call was given an answer. Go back, and say whether its tool ran.")
    status = 503 if any(result.status == "unsure" for result in unsaved) else 409 if answers else 422
    if is_correction and status != 503:
        return correction_form(page_request, status, unsaved[0].why)
    rows = _by_key(page_request, [first, *(result.idempotency_key for result in unsaved)])
    return call_pages.unsettled(
        page_request,
        status,
        saved=(rows[first], sum(ran), ran.count(False)) if first in rows else None,
        unsaved=[(result, rows.get(result.idempotency_key)) for result in unsaved],
    )


def _export(page_request: ConsoleRequest) -> bytes:
    pasted, file = page_request.typed.get(_EXPORT, {}).get("pasted", ""), page_request.files.get("file")
    if bool(pasted.strip()) == (file is not None):
        raise InvalidRequest("Either choose a file or paste its text.")
    return pasted.encode() if file is None else file


def _groups(matches: list[Match]) -> list[Group]:
    """An export is one service's, so that a call is not in it means something only for that service's tool."""
    sorted_out: dict[tuple[Evidence, str], list[Match]] = {}
    for match in matches:
        sorted_out.setdefault((match.evidence, "" if match.lines else match.call.name), []).append(match)
    groups, order = [], list(EVIDENCE)
    for (evidence, _), members in sorted(sorted_out.items(), key=lambda item: (order.index(item[0][0]), item[0][1])):
        digest = blake2b("".join(match.idempotency_key for match in members).encode(), digest_size=8).hexdigest()
        groups.append(Group(f"{evidence}-{digest}", evidence, members))
    return groups


def _answers(page_request: ConsoleRequest) -> tuple[list[dict[str, Any]], list[AnswerResult]]:
    """A ticked call takes its group's answer. Text that was typed beside no answer is refused, and so given back."""
    typed, answers, unanswered = page_request.typed, [], []
    for subject, own in typed.items():
        if "tick" in own:
            given = {"ran": typed.get(own["tick"], {}).get("all"), "note": typed.get(_EXPORT, {}).get("remark")}
        else:
            given = {name: own.get(name) for name in ("ran", "output", "note")}
        if given["ran"] in ("yes", "no"):
            replaces = page_request.number("replaces")
            answers.append({**given, "idempotency_key": subject, "ran": given["ran"] == "yes", "replaces": replaces})
        elif "tick" not in own and any(given.values()):
            unanswered.append(AnswerResult(subject, "refused", "Say whether the tool ran."))
    return answers, unanswered


def _by_key(page_request: ConsoleRequest, keys: list[str]) -> dict[str, ListedCall]:
    return {row.idempotency_key: row for row in page_request.run(calls_by_key, text=" ".join(keys)).calls}
