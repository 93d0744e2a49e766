"""A reconciler behind an address."""

from __future__ import annotations

import secrets
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from pydantic import StrictBool

from turnlog.domain import jsonio
from turnlog.domain.commands import Command, checked
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.results import Call
from turnlog.domain.tool_calls import NotRun, Ran, Verdict
from turnlog.services.endpoints import Endpoint, RequestFailed
from turnlog.services.repair.reconcilers import questions
from turnlog.services.repair.reconcilers.questions import NoVerdict
from turnlog.storage.queries.reconcilers import ReconcilerRow


class _HttpAnswer(Command):
    ran: StrictBool | None  # null if it cannot say
    output: Any = None


async def ask_over_http(reconciler: ReconcilerRow, max_bytes: int, call: Call) -> Verdict:
    payload = {
        "type": "Reconcile",
        "timestamp": datetime.now(UTC),
        "data": asdict(call),
    }
    endpoint, seconds = Endpoint(reconciler.url, reconciler.secret), questions.ANSWER_SECONDS + 0.5
    try:
        body = await endpoint.post(f"msg_{secrets.token_hex(12)}", payload, seconds=seconds, max_bytes=max_bytes)
        answer = checked(_HttpAnswer, jsonio.parse(body))
    except RequestFailed as error:
        raise NoVerdict(str(error)) from None
    except InvalidRequest as error:
        expected = '{"ran": true, "output": …}, {"ran": false} or {"ran": null}'
        raise NoVerdict(f"its answer is not {expected}. {error.detail}") from None
    if answer.ran is None:
        return None
    return Ran(answer.output) if answer.ran else NotRun()
