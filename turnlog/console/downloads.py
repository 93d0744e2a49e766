"""A list of calls as a CSV file, in which users' text stays text when a spreadsheet opens it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable

from fastapi import Response

from turnlog.console.clipping import MOST_CHARACTERS
from turnlog.console.console_request import ConsoleRequest
from turnlog.console.queries.calls import ListedCall
from turnlog.console.queries.conversations import describe
from turnlog.domain import events as ev
from turnlog.domain.jsonio import without_surrogates
from turnlog.domain.times import to_datetime

DOWNLOAD_ROWS = 5000
_COLUMNS = ["idempotency_key", "conversation", "owner", "tool", "arguments", "status"]
_COLUMNS += ["issued_at", "aborted_at", "settled_at", "settled_by", "note"]
# Where a cell could begin as a formula. A spreadsheet that expects semicolons or tabs also starts a cell after those.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]{0,20}[=+\-@\uff1d\uff0b\uff0d\uff20])|^(?=\s)')
# What it would turn into a number, a date or a truth value, such as 007, 12e3, 3-4 or MAR1.
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CONVERTED = re.compile(
    rf"(?=\D*\d)(?:[\d\s.,:/%$€£()+-]|[ap]m|(?:{_MONTHS})[a-z]{{0,6}}+)++(?:e[+-]?\d+)?|true|false", re.IGNORECASE
)


def wants_download(page_request: ConsoleRequest) -> bool:
    return page_request.choice("format", ["csv"]) is not None


def download(page_request: ConsoleRequest, name: str, rows: list[ListedCall]) -> Response:
    summaries = page_request.run(describe, ids=[row.conversation_id for row in rows]).by_id
    owners = {id: summary.info.owner for id, summary in summaries.items()}
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    writer.writerows(_cells(row, owners.get(row.conversation_id)) for row in rows)
    headers = {"content-disposition": f'attachment; filename="{name}-calls.csv"'}
    # Without the mark, Excel reads it in the computer's own code page.
    return Response(without_surrogates(file.getvalue()).encode("utf-8-sig"), headers=headers, media_type="text/csv")


def as_text(value: str | None) -> str:
    text = (value or "").replace("\0", "\ufffd")
    return f"'{text}" if _CONVERTED.fullmatch(text) else _FORMULA.sub("'", text)


def _cells(row: ListedCall, owner: str | None) -> Iterable[str]:
    call, arguments = row.call, row.arguments or ""
    if len(arguments) > MOST_CHARACTERS:
        arguments = arguments[:MOST_CHARACTERS] + "…"
    by, note = (row.event.actor, row.event.note) if isinstance(row.event, ev.CallSettled) else (None, None)
    texts = (row.idempotency_key, row.conversation_id, owner, call.name, arguments, call.known or call.state)
    times = (call.issued_at, call.closed_at if call.reason else None, call.settled_at)
    yield from map(as_text, texts)
    yield from (to_datetime(at).strftime("%Y-%m-%dT%H:%M:%SZ") if at else "" for at in times)
    yield from map(as_text, (by, note))
