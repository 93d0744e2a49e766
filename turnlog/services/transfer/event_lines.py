"""The export of events: JSON Lines, each line one event, with what it takes to notice a cut or a changed file.

A receipt of a removal is written as an event with the version 0, which is part of no log.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from datetime import datetime
from hashlib import blake2b
from typing import IO, Any, NamedTuple

from turnlog.doctor.files.histories import EXPORT_MARK
from turnlog.doctor.files.output import json_line
from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.domain.results import Event

RECEIPT = "Receipt"
_LAYOUT = 1
_FORMAT = 3  # of what is stored. The lines of earlier ones do not say
_FIELDS = {"tenant": str, "conversation_id": str, "version": int, "last_version": int, "type": str, "at": str}
_START = re.compile(rf'[\s\ufeff]*\{{\s*"{EXPORT_MARK}"')


class ExportedLog(NamedTuple):
    """One conversation's lines. With a `fault`, they must not be restored."""

    tenant: str
    conversation_id: str  # empty for lines too damaged to tell
    line: int
    events: list[Event]
    fault: str | None = None
    is_old: bool = False  # format 1 or 2 wrote it


class ExportedReceipt(NamedTuple):
    tenant: str
    conversation_id: str
    event: Event


def write_line(tenant: str, conversation_id: str, last_version: int, event: Event) -> bytes:
    line = {
        EXPORT_MARK: _LAYOUT,
        "stored_format": _FORMAT,
        "tenant": tenant,
        "conversation_id": conversation_id,
        "version": event.version,
        "last_version": last_version,
        "type": event.type,
        "at": event.at.isoformat(),
        "data": event.data,
    }
    return json_line(line | {"checksum": _checksum(line)})


def is_export(head: bytes) -> bool:
    return _START.match(head.decode(json.detect_encoding(head), "ignore")) is not None


def read_logs(file: IO[bytes]) -> Iterator[ExportedLog | ExportedReceipt]:
    """Yield each conversation and receipt of a seekable file, one at a time. Damage to one spares the others."""
    log: ExportedLog | None = None
    last_version = 0
    for number, text in _lines(file):
        try:
            line = _read_line(text)
        except InvalidRequest as error:
            log = log or ExportedLog("", "", number, [])
            log = log._replace(fault=log.fault or f"line {number}: {error.detail}")
            continue
        if log is not None and (log[:2] != (line["tenant"], line["conversation_id"]) or line["version"] in (0, 1)):
            yield _unfinished(log, last_version)
            log = None
        if line["type"] == RECEIPT and line["version"] == 0:
            yield _receipt(line, number)
            continue
        if log is None:
            log = ExportedLog(line["tenant"], line["conversation_id"], number, [], is_old="stored_format" not in line)
            last_version = line["last_version"]
        try:
            log.events.append(_event(line, len(log.events) + 1))
        except InvalidRequest as error:
            log = log._replace(fault=log.fault or f"line {number}: {error.detail}")
        if line["version"] == last_version:
            yield log
            log = None
    if log is not None:
        yield _unfinished(log, last_version)


def _lines(file: IO[bytes]) -> Iterator[tuple[int, str]]:
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    # A byte that was damaged into nonsense is replaced here, and then fails its line's checksum.
    text = io.TextIOWrapper(file, encoding, errors="replace")
    for number, line in enumerate(text, start=1):
        if line := line.strip(" \t\r\n\0\x1a\ufeff"):
            yield number, line


def _read_line(text: str) -> dict[str, Any]:
    line = jsonio.parse(text)
    if not isinstance(line, dict) or EXPORT_MARK not in line:
        raise InvalidRequest("This is not a line that `turnlog export --events` wrote.")
    if line[EXPORT_MARK] != _LAYOUT:
        raise InvalidRequest(f"This export has layout {quoted(line[EXPORT_MARK])}, which needs a newer turnlog.")
    for name, kind in (_FIELDS | {"data": dict}).items():
        if type(line.get(name)) is not kind:
            raise InvalidRequest(f"The field {name} is missing, or has the wrong type.")
    return line


def _event(line: dict[str, Any], expected: int) -> Event:
    if line["version"] != expected:
        raise InvalidRequest(f"Event {expected} should come next, not event {line['version']}.")
    if "checksum" in line and line["checksum"] != _checksum(line):
        raise InvalidRequest("The event was changed after its export. If that was meant, remove its checksum.")
    try:
        at = datetime.fromisoformat(line["at"])
    except ValueError:
        raise InvalidRequest(f"{quoted(line['at'])} is not a time.") from None
    return Event(line["version"], line["type"], at, line["data"])


def _receipt(line: dict[str, Any], number: int) -> ExportedLog | ExportedReceipt:
    names = line["tenant"], line["conversation_id"]
    try:
        return ExportedReceipt(*names, _event(line, 0))
    except InvalidRequest as error:
        return ExportedLog(*names, number, [], f"line {number}: {error.detail}")


def _unfinished(log: ExportedLog, last_version: int) -> ExportedLog:
    fault = f"line {log.line}: The log stops at event {len(log.events)} of {last_version}, so the file was cut off."
    return log._replace(fault=log.fault or fault)


def _checksum(line: dict[str, Any]) -> str:
    # The standard library writes the same text in every version. The names are left out, so they may be changed.
    text = json.dumps([line["version"], line["type"], line["at"], line["data"]], separators=(",", ":"))
    return blake2b(text.encode(), digest_size=8).hexdigest()
