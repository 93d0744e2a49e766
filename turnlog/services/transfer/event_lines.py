"""The export of events: JSON Lines, each line one event, with what it takes to notice a cut or a changed file.

A receipt of a removal is written as an event with the version 0, which is part of no log. So are the first and the
last line of a person's export, by which a missing conversation is noticed.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import IO, Any, NamedTuple

from turnlog.doctor.files.histories import EXPORT_MARK
from turnlog.doctor.files.output import json_line
from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.domain.results import Event

RECEIPT, BEGAN, ENDED = "Receipt", "ExportBegan", "ExportEnded"
PAGE_MARK = "turnlog export"  # the generator of a web page that holds such lines among its own
HEAD_BYTES = 4096  # enough to tell what a file is
_LAYOUT = 1
_FORMAT = 3  # of what is stored. The lines of earlier ones do not say
_FIELDS = {"tenant": str, "conversation_id": str, "version": int, "last_version": int, "type": str, "at": str}
_PAGE = re.compile(rf"""[\s\ufeff]*<.*<meta [^>]*content=["']{PAGE_MARK}["']""", re.DOTALL)
_SCRIPT_TAG = re.compile(r"(</?script\b[^>]*>)", re.IGNORECASE)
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
    return _begins_with(_START, head) or _begins_with(_PAGE, head)


def _begins_with(pattern: re.Pattern[str], head: bytes) -> bool:
    return pattern.match(head.decode(json.detect_encoding(head), "ignore")) is not None


def read_logs(file: IO[bytes]) -> Iterator[ExportedLog | ExportedReceipt]:
    """Yield each conversation and receipt of a seekable file, one at a time. Damage to one spares the others."""
    log: ExportedLog | None = None
    last_version = number = 0
    frame = _Frame(is_open=_begins_with(_PAGE, file.read(HEAD_BYTES)))
    for number, text in _scripts(_lines(file)) if frame.is_open else _lines(file):
        try:
            line = _read_line(text)
        except InvalidRequest as error:
            log = log or ExportedLog("", "", number, [])
            log = log._replace(fault=log.fault or f"line {number}: {error.detail}")
            continue
        if log is not None and (log[:2] != (line["tenant"], line["conversation_id"]) or line["version"] in (0, 1)):
            yield _unfinished(log, last_version)
            log = None
        if line["type"] in (BEGAN, ENDED) and line["version"] == 0:
            yield from frame.take(line, number)
            continue
        if line["type"] == RECEIPT and line["version"] == 0:
            yield _receipt(line, number)
            continue
        if log is None:
            log = ExportedLog(line["tenant"], line["conversation_id"], number, [], is_old="stored_format" not in line)
            last_version = line["last_version"]
            frame.logs += 1
        try:
            log.events.append(_event(line, len(log.events) + 1))
        except InvalidRequest as error:
            log = log._replace(fault=log.fault or f"line {number}: {error.detail}")
        if line["version"] == last_version:
            yield log
            log = None
    if log is not None:
        yield _unfinished(log, last_version)
    if frame.is_open:
        yield frame.cut_off(number)


@dataclass
class _Frame:
    """Counts the logs of a person's export. Several exports may follow each other in one file."""

    is_open: bool
    has_begun: bool = False
    logs: int = 0

    def take(self, line: dict[str, Any], number: int) -> Iterator[ExportedLog]:
        expected = line["data"].get("conversations")
        if line["type"] == BEGAN and self.has_begun:
            yield self.cut_off(number)
        elif line["type"] == ENDED and isinstance(expected, int) and self.logs < expected:
            fault = f"line {number}: The export had {expected} conversations, and the file has only {self.logs}."
            yield ExportedLog("", "", number, [], fault)
        self.is_open = self.has_begun = line["type"] == BEGAN
        self.logs = 0

    def cut_off(self, number: int) -> ExportedLog:
        fault = "The export's last line is missing, so conversations may be too. The file was cut off or rewritten."
        return ExportedLog("", "", number, [], fault)


def _scripts(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yield the JSON in a web page, however its lines have been broken. In users' text, each `<` is escaped."""
    held: list[str] | None = None
    for number, line in lines:
        for piece in _SCRIPT_TAG.split(line):
            if not _SCRIPT_TAG.fullmatch(piece):
                if held is not None:
                    held.append(piece)
                continue
            if held and EXPORT_MARK in (text := "".join(held)):  # a browser's extension may have added others
                yield number, text
            held = None if piece.startswith("</") else []


def _lines(file: IO[bytes]) -> Iterator[tuple[int, str]]:
    file.seek(0)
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
