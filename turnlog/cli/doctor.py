"""What `turnlog check` and `turnlog repair` do and print."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from turnlog.cli.terminal import count, forgive_encoding, safe
from turnlog.doctor import check_options
from turnlog.doctor.files.diagnosis import (
    Diagnosis,
    DoctorOptions,
    Located,
    diagnose,
    display_name,
    naming,
    torn_finding,
)
from turnlog.doctor.files.histories import Document, read_document
from turnlog.doctor.files.output import json_line, same_file, write_json
from turnlog.doctor.files.rewrite import rewrite
from turnlog.doctor.files.source import Source, open_input
from turnlog.domain.errors import InvalidRequest


class _Examined(NamedTuple):
    name: str
    document: Document
    diagnoses: list[Diagnosis]
    findings: list[tuple[int | None, Located]]  # each with its conversation's place in the file

    def total(self, severity: str) -> int:
        return sum(finding.severity == severity for _, finding in self.findings)


def check(file: str, options: DoctorOptions, json: bool) -> int:
    """Print the report, and return the exit status."""
    examined = _examine(file, options, repair=False)
    errors = examined.total("error")
    if json:
        write_json(None, [json_line(_as_json(examined))])
    else:
        forgive_encoding()
        for line in _report(examined, with_actions=False):
            print(line)
        print(_summary(examined, "not sendable" if errors else "sendable"))
        if errors:
            print("`turnlog repair` writes a mended copy.")
    return 1 if errors else 0


def repair(file: str, options: DoctorOptions, output: str | None) -> None:
    examined = _examine(file, options, repair=True)
    document = examined.document
    changed = [diagnosis for diagnosis in examined.diagnoses if diagnosis.changed]
    in_place = same_file(output, file)
    for line in _report(examined, with_actions=True):
        print(line, file=sys.stderr)
    if note := examined.diagnoses[0].rejection_note:
        print(safe(f"{examined.name}: nothing was set aside for the error. {note}"), file=sys.stderr)
    if in_place and document.torn:  # no file will hold it afterwards
        print(f"The torn line was: {safe(document.torn.text)}", file=sys.stderr)
    if changed or document.torn or not in_place:
        write_json(output, rewrite(document, changed), document.source.encoding)
    print(_summary(examined, "repaired" if changed or document.torn else "unchanged"), file=sys.stderr)


def _examine(path: str, options: DoctorOptions, *, repair: bool) -> _Examined:
    check_options(options.format, options.profile)  # a wrong option is not the file's fault
    gc.disable()  # JSON has no cycles, and looking for them would take longer than reading it
    try:
        with naming(path):
            with open_input(path) as file:
                source = Source(file.read())
            document = read_document(source, options.history_key)
            if options.error is not None and len(document.histories) > 1:
                raise InvalidRequest("--error is about one request, and this file has several conversations.")
            diagnoses = [diagnose(history, document, options, repair=repair) for history in document.histories]
    finally:
        gc.enable()
    examined = _Examined(display_name(path), document, diagnoses, [])
    for place, diagnosis in enumerate(diagnoses):
        examined.findings.extend((place, finding) for finding in diagnosis.findings)
    if document.torn:
        examined.findings.append((None, torn_finding(document.torn)))
    return examined


def _report(examined: _Examined, *, with_actions: bool) -> Iterator[str]:
    for place, finding in examined.findings:
        places = {"message": finding.index, "block": finding.block}
        named = ", ".join(f"{name} {number}" for name, number in places.items() if number is not None)
        where = named and f" in {named}"
        if place is not None and len(examined.diagnoses) > 1:
            id = examined.diagnoses[place].history.id
            where += f" of conversation {place if id is None else repr(id)}"
        action = f" {finding.action}" if with_actions and finding.action else ""
        yield safe(
            f"{examined.name}:{finding.line}: {finding.severity} {finding.code}{where}: {finding.detail}{action}"
        )


def _summary(examined: _Examined, verdict: str) -> str:
    held = count(sum(len(d.history.messages) for d in examined.diagnoses), "message")
    if len(examined.diagnoses) > 1:
        held += f" in {count(len(examined.diagnoses), 'conversation')}"
    formats = ", ".join(dict.fromkeys(diagnosis.format for diagnosis in examined.diagnoses))
    found = [count(total, severity) for severity in ("error", "warning") if (total := examined.total(severity))]
    return safe(f"{examined.name}: {', '.join([verdict, *found])} ({held}; {formats}).")


def _as_json(examined: _Examined) -> dict[str, Any]:
    formats = {diagnosis.format for diagnosis in examined.diagnoses}
    return {
        "ok": not examined.total("error"),
        "format": formats.pop() if len(formats) == 1 else None,
        "conversations": len(examined.diagnoses),
        "findings": [asdict(finding) | {"conversation": place} for place, finding in examined.findings],
    }
