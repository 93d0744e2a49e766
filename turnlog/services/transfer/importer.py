"""Importing files: histories, which are repaired on the way in, session databases, and exported logs.

Each conversation is one commit. So an import may be stopped at any point, and run again.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from hashlib import blake2b
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any, Literal, NamedTuple, cast

from turnlog.doctor.files.diagnosis import (
    Diagnosis,
    DoctorOptions,
    Located,
    diagnose,
    display_name,
    in_provider_format,
    naming,
    torn_finding,
)
from turnlog.doctor.files.histories import Document, FileHistory, read_document
from turnlog.doctor.files.source import SQLITE, Source, open_input
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import Conflict, ConversationExists, InvalidRequest, NotFound, quoted
from turnlog.domain.limits import MOST_DEPTH, printable
from turnlog.formats import get_format
from turnlog.services.context import DEFAULT_TENANT, Context
from turnlog.services.engine import Engine
from turnlog.services.operations.inputs import read_entries
from turnlog.services.transfer import agents_sessions
from turnlog.services.transfer.event_lines import ExportedLog, is_export, read_logs
from turnlog.services.transfer.exporter import context_of
from turnlog.services.transfer.restore import restore_log

ImportStatus = Literal["imported", "repaired", "present", "conflict", "unreadable"]
_Stored = tuple[ImportStatus, str]


class ImportOutcome(NamedTuple):
    """What became of one conversation, or of a whole file that could not be read."""

    status: ImportStatus
    detail: str = ""


class _Found(NamedTuple):
    id: str | None
    tenant: str | None
    store: Callable[[Context], _Stored]
    fault: str | None = None


@dataclass
class Importer:
    engine: Engine
    tenant: str | None = None  # None leaves an exported log in its own tenant
    format: str | None = None
    id: str | None = None
    prefix: str = ""
    history_key: str | None = None
    _moved_tenant: str | None = None

    def import_file(self, path: str, stem: str | None) -> Iterator[ImportOutcome]:
        """Import each conversation of a file. `stem` names those that have no id. Only an outage stops it."""
        try:
            with naming(path), ExitStack() as stack:
                found = self._find(path, _seekable(stack, path))
                first = list(islice(found, 2))
                if self.id is not None and len(first) > 1:
                    raise InvalidRequest("--id names one conversation, and this file has several. Use --prefix.")
                for number, each in enumerate(chain(first, found), start=1):
                    if each.fault is not None:
                        whose = f"conversation {quoted(each.id)}: " if each.id else ""
                        yield ImportOutcome("unreadable", f"{display_name(path)}: {whose}{each.fault}")
                        continue
                    named = stem if stem is None or len(first) == 1 else f"{stem}-{number}"
                    if (id := self.id or each.id or named) is None:
                        raise InvalidRequest("It has no name of its own. Give the conversation an --id.")
                    yield self._import(display_name(path), self.prefix + id, each)
        except InvalidRequest as error:
            yield ImportOutcome("unreadable", error.detail)

    def _import(self, name: str, id: str, found: _Found) -> ImportOutcome:
        try:
            context = context_of(self.engine, self._tenant_for(found), id)
            status, detail = found.store(context)
        except ConversationExists as error:
            status, detail = "conflict", error.detail
        except (InvalidRequest, NotFound, Conflict) as error:
            status, detail = "unreadable", error.detail
        return ImportOutcome(status, detail and f"{name}: conversation {quoted(id)}: {detail}")

    def _tenant_for(self, found: _Found) -> str:
        if self.tenant is not None and found.tenant is not None:
            self._moved_tenant = self._moved_tenant or found.tenant
            if found.tenant != self._moved_tenant:
                raise InvalidRequest("--tenant would merge several tenants. Leave it out, and each keeps its own.")
        return self.tenant or found.tenant or DEFAULT_TENANT

    def _find(self, path: str, file: IO[bytes]) -> Iterator[_Found]:
        head = file.read(1024)
        file.seek(0)
        if is_export(head):
            for log in read_logs(file):
                yield _Found(log.conversation_id, log.tenant, partial(self._restore, log), log.fault)
        elif head.startswith(SQLITE) and file.name == path:
            for session in agents_sessions.read_sessions(path):
                history = FileHistory(session.items, format=agents_sessions.FORMAT)
                skipped = [(_unreadable_row(number), text) for number, text in session.unreadable.items()]
                yield _Found(session.id, None, partial(self._store, path, history, None, skipped))
        else:
            document = read_document(Source(file.read()), self.history_key)
            torn = [(torn_finding(document.torn), document.torn.text)] if document.torn else []
            for history in document.histories:
                skipped = torn if history is document.histories[-1] else []
                yield _Found(history.id, None, partial(self._store, path, history, document, skipped))

    def _restore(self, log: ExportedLog, context: Context) -> _Stored:
        return "imported" if restore_log(self.engine, context, log.events) else "present", ""

    def _store(
        self,
        path: str,
        history: FileHistory,
        document: Document | None,
        skipped: Sequence[tuple[Located, str]],
        context: Context,
    ) -> _Stored:
        repaired = diagnose(history, document, DoctorOptions(self.format if document else None), repair=True)
        diagnosis = in_provider_format(repaired)
        findings = [asdict(finding) for finding in diagnosis.findings]
        findings += [asdict(finding) | {"text": text} for finding, text in skipped]
        original = document.original(history) if document else history.messages
        if not import_history(self.engine, context, display_name(path), diagnosis, original, findings):
            return "present", ""
        if not skipped and repaired.messages == history.messages and diagnosis.findings == repaired.findings:
            return "imported", ""
        codes = dict.fromkeys(
            f["code"] + (f" at line {f['line']}" if "text" in f and f["line"] else "") for f in findings
        )
        return "repaired", f"Repaired {', '.join(codes)}."


def import_history(
    engine: Engine, context: Context, source: str, diagnosis: Diagnosis, original: Any, findings: Sequence[Any]
) -> bool:
    """Store a repaired history with its original, however long it is. Returns False if that was done before."""
    history, format = diagnosis.history, diagnosis.format
    jsonio.dumps_checked(original, MOST_DEPTH)
    digest = blake2b(jsonio.dumps([history.system, history.messages]), digest_size=16).hexdigest()
    messages = diagnosis.messages
    entries = read_entries(format, messages, engine.limits)
    if history.system is not None:
        entries[:0] = read_entries(format, [get_format(format).system_message(history.system)], engine.limits)
    for _, message in entries:
        engine.limits.check_size(len(message))
    command = c.Append.model_construct(format=cast("c.FormatName", format), messages=messages)

    def act(conversation: ConversationAggregate) -> bool:
        if conversation.version:
            first = engine.log.event_at(conversation.id, 1)
            if isinstance(first, ev.HistoryImported) and first.digest == digest:
                return False
            raise ConversationExists("It exists with another history. Import under another --id or --prefix.")
        conversation.emit(
            ev.HistoryImported,
            source=printable(source),
            format=format,
            digest=digest,
            original=original,
            findings=tuple(findings),
        )
        conversation.append(command, entries)
        return True

    return engine.decide(context, act, creates=True)


def _unreadable_row(number: int) -> Located:
    return Located("unreadable_row", "error", None, None, None, f"Row {number} is not JSON.", "Left the row out.")


def _seekable(stack: ExitStack, path: str) -> IO[bytes]:
    file = stack.enter_context(open_input(path))
    if path != "-" and file.seekable():
        return file
    copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy
