"""Importing files: histories, which are repaired on the way in, session databases, and exported logs.

Each conversation is one commit. So an import may be stopped at any point, and run again.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, chain, islice
from operator import getitem
from tempfile import TemporaryFile
from typing import IO, Any, Literal, NamedTuple

from turnlog.doctor.files.diagnosis import DoctorOptions, Located, diagnose, display_name, naming, torn_finding
from turnlog.doctor.files.histories import Document, FileHistory, read_document
from turnlog.doctor.files.source import SQLITE, Source, open_input
from turnlog.domain.commands import checked
from turnlog.domain.errors import Conflict, ConversationExists, InvalidRequest, NotFound, quoted
from turnlog.services.context import DEFAULT_TENANT, Context
from turnlog.services.engine import Engine
from turnlog.services.transfer import agents_sessions
from turnlog.services.transfer.event_lines import HEAD_BYTES, ExportedLog, ExportedReceipt, is_export, read_logs
from turnlog.services.transfer.exporter import context_of
from turnlog.services.transfer.fields import ImportFields
from turnlog.services.transfer.file_fields import find_fields
from turnlog.services.transfer.imported_history import ImportResult, Origin, store_history
from turnlog.services.transfer.line_extras import read_extras
from turnlog.services.transfer.receipts import restore_receipt
from turnlog.services.transfer.restore import mend_old_links, restore_log

ImportStatus = Literal[
    "imported", "repaired", "present", "updated", "conflict", "unreadable", "receipt", "known receipt"
]


class ImportOutcome(NamedTuple):
    """What became of one conversation or receipt, or of a whole file that could not be read."""

    status: ImportStatus
    detail: str = ""
    lacks_owner: bool = False


class _Found(NamedTuple):
    id: str | None
    tenant: str | None
    store: Callable[[Context], ImportOutcome]
    fault: str | None = None


@dataclass
class Importer:
    engine: Engine
    tenant: str | None = None  # None leaves an exported log in its own tenant
    format: str | None = None
    id: str | None = None
    prefix: str = ""
    history_key: str | None = None
    owner: str | None = None  # of the histories that name none
    keys: Mapping[str, str] = field(default_factory=dict)  # where the files keep a field, if not under its usual keys
    _moved_tenant: str | None = None
    _with_old_links: list[Context] = field(default_factory=list)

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

    def finish(self) -> None:
        """Call this after the last file, when it is known which conversations there are."""
        while self._with_old_links:
            mend_old_links(self.engine, self._with_old_links.pop())

    def _import(self, name: str, id: str, found: _Found) -> ImportOutcome:
        try:
            context = context_of(self.engine, self._tenant_for(found), id)
            outcome = found.store(context)
        except ConversationExists as error:
            outcome = ImportOutcome("conflict", error.detail)
        except (InvalidRequest, NotFound, Conflict) as error:
            outcome = ImportOutcome("unreadable", error.detail)
        return outcome._replace(detail=outcome.detail and f"{name}: conversation {quoted(id)}: {outcome.detail}")

    def _tenant_for(self, found: _Found) -> str:
        if self.tenant is not None and found.tenant is not None:
            self._moved_tenant = self._moved_tenant or found.tenant
            if found.tenant != self._moved_tenant:
                raise InvalidRequest("--tenant would merge several tenants. Leave it out, and each keeps its own.")
        return self.tenant or found.tenant or DEFAULT_TENANT

    def _find(self, path: str, file: IO[bytes]) -> Iterator[_Found]:
        head = file.read(HEAD_BYTES)
        file.seek(0)
        if is_export(head):
            if self.owner is not None or self.keys:
                raise InvalidRequest("Exported events are restored as they are, so --owner and --field do not apply.")
            for log in read_logs(file):
                if isinstance(log, ExportedLog):
                    yield _Found(log.conversation_id, log.tenant, partial(self._restore, log), log.fault)
                elif self.id is None:  # a receipt is about an id, and does not follow a conversation to another
                    yield _Found(log.conversation_id, log.tenant, partial(self._restore_receipt, log))
        elif head.startswith(SQLITE) and file.name == path:
            for session in agents_sessions.read_sessions(path):
                history = FileHistory(session.items, format=agents_sessions.FORMAT)
                skipped = [(_unreadable_row(number), text) for number, text in session.unreadable.items()]
                origin = Origin(display_name(path), session.items, skipped)
                yield _Found(session.id, None, partial(self._store, history, None, origin, [session.fields]))
        else:
            document = read_document(Source(file.read()), self.history_key)
            torn = [(torn_finding(document.torn), document.torn.text)] if document.torn else []
            for history in document.histories:
                skipped = torn if history is document.histories[-1] else []
                yield _Found(history.id, None, partial(self._store_from_document, path, history, document, skipped))

    def _restore(self, log: ExportedLog, context: Context) -> ImportOutcome:
        is_new = restore_log(self.engine, context, log.events, self.prefix)
        if log.is_old and any(event.type == "Forked" or event.data.get("parent") for event in log.events):
            self._with_old_links.append(context)
        return ImportOutcome("imported" if is_new else "present")

    def _restore_receipt(self, receipt: ExportedReceipt, context: Context) -> ImportOutcome:
        return ImportOutcome("receipt" if restore_receipt(self.engine, context, receipt.event) else "known receipt")

    def _store_from_document(
        self, path: str, history: FileHistory, document: Document, skipped: list[tuple[Located, str]], context: Context
    ) -> ImportOutcome:
        origin = Origin(display_name(path), document.original(history), skipped)
        around = list(accumulate(history.path, getitem, initial=origin.original)) if history.body else []
        return self._store(history, document, origin, around, context)

    def _store(
        self, history: FileHistory, document: Document | None, origin: Origin, around: list[Any], context: Context
    ) -> ImportOutcome:
        repaired = diagnose(history, document, DoctorOptions(self.format if document else None), repair=True)
        try:
            found = find_fields(around, history.messages, self.keys)
            fields = checked(ImportFields, found | {"owner": found["owner"] or self.owner})
            extras = read_extras(around[-1] if around else None, self.prefix)
        except InvalidRequest as error:
            raise InvalidRequest(
                f"line {document.line(history)}: {error.detail}" if document else error.detail
            ) from None
        result = store_history(self.engine, context, repaired, origin, fields, extras)
        lacks_owner = fields.owner is None and extras.parent is None and result.status in ("imported", "repaired")
        return ImportOutcome(result.status, _describe(result, origin.skipped), lacks_owner)


def _describe(result: ImportResult, skipped: Sequence[tuple[Located, str]]) -> str:
    lines = {finding.code: f" at line {finding.line}" for finding, _ in skipped if finding.line}
    sentences = {
        "Repaired {}.": [code + lines.get(code, "") for code in result.repairs],
        "It was there already, and now has its {}.": result.added,
        "It keeps the {} that it has. To take the file's, erase it and import again.": result.not_taken,
    }
    return " ".join(sentence.format(", ".join(names)) for sentence, names in sentences.items() if names)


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
