"""Exporting all that is stored of a person, a page at a time. The cursor holds all that the next page needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from hashlib import blake2b
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain.errors import CorruptLog, InvalidRequest, NotFound, quoted
from turnlog.domain.results import Event
from turnlog.domain.times import to_datetime
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import operation
from turnlog.services.operations.cursors import read_cursor, write_cursor
from turnlog.services.operations.presenters import show_event
from turnlog.services.transfer.event_lines import BEGAN, ENDED, write_line
from turnlog.services.transfer.person_document import EventLines, WebPage
from turnlog.services.transfer.person_log import PersonLog
from turnlog.services.transfer.person_parts import Part, PersonParts, changed
from turnlog.storage.event_log import PAGE_BYTES
from turnlog.storage.queries.families import Member

ExportForm = Literal["html", "events"]
_WRITTEN_AT_ONCE, _CHECKED_AT_ONCE = 100, 500  # conversations


class ExportOwner(c.Command):
    form: ExportForm = Field("html", description="A web page that holds the event lines, or those lines alone.")
    cursor: Annotated[str, Field(max_length=4000)] | None = None


@dataclass(frozen=True, slots=True)
class ExportPage:
    """The next piece of one file. The file is whole only once a page has no cursor."""

    text: str  # it may be empty
    conversations: int  # written so far
    conversation_ids: list[str]  # those that this piece was read from
    next_cursor: str | None


@dataclass
class _Place:
    request: int = 0  # a digest of the owner and the form
    began_at: int = 0
    is_checking: bool = False
    id: str = ""  # the conversation that was reached last
    written: int = 0  # its last event that was written; 0 once all are
    version: int = 0  # its head, when its first event was written
    tip: int = 0
    edits: int = 0  # a digest of what is left out of it
    conversations: int = 0
    balance: int = 0  # the digests of the parts that were written, less those that were found again


@operation("GET", "/v1/owners/{owner}/export", "admin", ExportOwner, ExportPage)
def export_owner(engine: Engine, context: Context, query: ExportOwner) -> ExportPage:
    """Get the next piece of a file with all that is stored of an owner, which `turnlog import` takes back."""
    return _Export(engine, context, query).page()


class _Export:
    """It goes through the person's parts twice: to write them, and to check that it finds the same ones again.

    A part can move behind the cursor, as a fork does when its source is erased. The second pass notices that.
    """

    def __init__(self, engine: Engine, context: Context, query: ExportOwner) -> None:
        self._engine, self._tenant, self._person = engine, context.caller.tenant, context.conversation_id
        self._parts = PersonParts(engine.database, self._tenant, self._person)
        self._form = WebPage() if query.form == "html" else EventLines()
        self._text, self._ids = bytearray(), list[str]()
        request = _digest(self._tenant, self._person, query.form)
        self._place = _Place(*read_cursor(query.cursor, *astuple(_Place(request))))
        if self._place.request != request:
            raise InvalidRequest("The cursor is from the export of another owner, or in another form.")
        if not query.cursor:
            self._place.began_at = engine.database.now()
            self._text += self._form.opening(self._person, self._frame(BEGAN, owner=self._person))

    def page(self) -> ExportPage:
        place = self._place
        if not place.is_checking and self._write():
            if not place.conversations:
                raise NotFound(f"Nothing is stored for the owner {quoted(self._person)} in this tenant.")
            place.is_checking, place.id = True, ""
        if is_whole := place.is_checking and self._check():
            self._text += self._form.closing(place.conversations, self._frame(ENDED, conversations=place.conversations))
        cursor = None if is_whole else write_cursor(*astuple(place))
        return ExportPage(self._text.decode(), place.conversations, self._ids, cursor)

    def _rest(self) -> Iterator[Part]:
        last = self._parts.find(self._place.id) if self._place.id else None
        if last is not None and self._place.written:
            yield last
        yield from self._parts.after(last)

    def _write(self) -> bool:
        """Returns whether all are written."""
        for count, part in enumerate(self._rest(), 1):
            self._write_part(part)
            self._ids.append(part.member.id)
            if count == _WRITTEN_AT_ONCE or len(self._text) >= PAGE_BYTES:
                return False
        return True

    def _check(self) -> bool:
        """Returns whether all are checked."""
        for part in (parts := list(islice(self._rest(), _CHECKED_AT_ONCE))):
            self._count(part)
        if (is_done := len(parts) < _CHECKED_AT_ONCE) and self._place.balance:
            raise changed()
        return is_done

    def _count(self, part: Part) -> None:
        self._place.id = part.member.id
        if part.member.created_at <= self._place.began_at:  # one that began later may be left out
            self._place.balance ^= _digest(part.member.id, part.member.created_at, part.copied)

    def _write_part(self, part: Part) -> None:
        place, stream = self._place, part.member.stream
        title = parent = None
        if not place.written:
            head, _ = self._engine.log.load(stream)
            if not head.state.version or Member.of(stream, head.state)[:4] != part.member[:4]:
                raise changed()
            place.version, place.tip = head.state.version, head.tip
            _, title, _, parent = head.state.details
            place.conversations += 1
            self._count(part)
        try:
            self._write_events(part, title, parent)
        except CorruptLog:
            if self._engine.log.is_unchanged(stream, place.version, place.tip):
                raise
            raise changed() from None
        if not self._engine.log.is_unchanged(stream, place.version, place.tip):
            raise changed()

    def _write_events(self, part: Part, title: str | None, parent: str | None) -> None:
        place = self._place
        log = PersonLog(self._engine.log, part, place.version, self._person, self._parts.borrowed(part))
        # The id of somebody else's fork is theirs, and an import must not take the copy for that fork.
        id = f"copy-{_digest(part.member.id):014x}" if part.copied else part.member.id
        edits = _digest(log.lost, part.copied)
        if not place.written:
            place.edits = edits
            self._text += self._form.heading(id, log, None if log.lost else title, None if log.lost else parent)
        elif place.edits != edits:
            raise changed()
        for event in log.events(place.written):
            line = write_line(self._tenant, id, log.last_version, show_event(event))
            self._text += self._form.event(event, log, line)
            place.written = event.originator_version % log.last_version
            if len(self._text) >= PAGE_BYTES:
                return

    def _frame(self, type: str, **data: object) -> bytes:
        return write_line(self._tenant, "", 0, Event(0, type, to_datetime(self._engine.database.now()), data))


def _digest(*values: object) -> int:
    return int.from_bytes(blake2b(ascii(values).encode(), digest_size=7).digest())
