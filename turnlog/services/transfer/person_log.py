"""One log as a person gets it. What is not theirs to read is overwritten as a removal would do it, but only here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.errors import CorruptLog, quoted
from turnlog.services.reads.message_contents import replacements_in
from turnlog.services.removal.copied_part import CopiedPart, Loss
from turnlog.services.removal.redaction import MessageRedaction, Redaction
from turnlog.services.transfer.person_parts import Borrowed, Part
from turnlog.storage.codec import decode
from turnlog.storage.event_log import EventLog
from turnlog.storage.overwrite import by_response

_ACTOR = "export"


class PersonLog:
    """The log up to `version`. Where it differs from the stored one, events at its end put that on record."""

    def __init__(self, log: EventLog, part: Part, version: int, person: str, borrowed: Borrowed) -> None:
        self._log, self._stream, self._person = log, part.member.stream, person
        self.is_copy = bool(part.copied)
        self._end = part.copied + 1 if part.copied else version  # a copy ends with its `Forked`
        self._loss = self._written_by_others(borrowed, version)
        self.lost = self._loss.spans
        self._names_others = bool(self.lost or self._loss.replaced or borrowed.from_others)
        replacing = [at for at in log.replacing_versions(self._stream) if at <= version]
        found = log.events_at(self._stream, replacing) if replacing else []
        edits = [edit for edit in found if isinstance(edit, ev.MessagesReplaced)]
        # What somebody else's fork has put in the place of a copied message is theirs, so nothing stands there.
        self._later = [replacements_in([edit]) for edit in edits if edit.originator_version > self._end]
        self.withheld = replacements_in(
            self._loss.taken_from(edit) for edit in edits if edit.originator_version <= self._end
        )
        self.withheld |= {at: None for later in self._later for at in later if at <= self._end}
        self._hidden = list(self._withheld_from_them()) if self.withheld else []
        self._is_edited = bool(self._names_others or self._hidden or self.is_copy)
        self.last_version = self._end + self._is_edited + self.is_copy

    def is_lost(self, version: int) -> bool:
        return self._loss.has(version)

    def events(self, after: int) -> Iterator[ev.DomainEvent]:
        events: Iterator[ev.DomainEvent] = map(_without_retention, self._read(after, self._end, attachments=True))
        if not self._is_edited:
            return events
        before = self._read(0, min(after, self._end))  # an edit depends on these
        edited = self._edited(chain(before, events))
        return (event for event in edited if event.originator_version > after)

    def _edited(self, events: Iterable[ev.DomainEvent]) -> Iterator[ev.DomainEvent]:
        edits: list[Redaction] = []
        if self._hidden:
            in_place = {at: self.withheld.get(at) for at in (event.originator_version for event in self._hidden)}
            edits.append(MessageRedaction(self._hidden, in_place, None, "[withheld]"))
        if self.lost or self._loss.replaced:
            edits.append(CopiedPart("", self._loss))
        at, details = 0, ev.ConversationUpdated(originator_id=self._stream, originator_version=0, at=0, actor=_ACTOR)
        for response in by_response(events):
            for edit in edits:
                response = edit.events(response)
            for event in map(self._unnamed, response):
                at, details = event.at, event if isinstance(event, ev.ConversationUpdated) else details
                yield event
        # A copy ends before the events that may have withheld its messages.
        withheld = dict(self.withheld) if self.is_copy else {}
        for edit in edits:
            withheld |= edit.withheld
        yield _record(withheld, originator_id=self._stream, originator_version=self._end + 1, at=at, actor=_ACTOR)
        if self.is_copy:
            owned = replace(details, owner=self._person, parent=None, parent_created_at=0, actor=_ACTOR)
            yield replace(owned, originator_version=self._end + 2, at=at)

    def _unnamed(self, event: ev.DomainEvent) -> ev.DomainEvent:
        """Take out who the other people are."""
        version, names = event.originator_version, dict[str, Any]()
        if self._names_others and getattr(event, "owner", None) not in (None, self._person):
            names["owner"] = None
        if self._names_others and isinstance(event, ev.Relinked):
            names["links"] = tuple(one for one in event.links if one["kind"] != "person" or one["id"] == self._person)
            names["heir_of"] = event.heir_of if event.heir_of == self._person else None
        if hasattr(event, "actor") and (self.is_lost(version) or (self.is_copy and version == self._end)):
            names["actor"] = _ACTOR
        return replace(event, **names)

    def _written_by_others(self, borrowed: Borrowed, version: int) -> Loss:
        """A source that is nobody's counts as another person's if its log names one."""
        until = borrowed.from_others
        if borrowed.from_nobody > until:
            owners = (getattr(event, "owner", None) for event in self._read(0, borrowed.from_nobody))
            until = borrowed.from_nobody if any(owner not in (None, self._person) for owner in owners) else until
        return Loss.of(self._read(0, version), until, self._person) if until else Loss()

    def _withheld_from_them(self) -> Iterator[ev.DomainEvent]:
        """All that was withheld, but for their own words. A call that is left out takes its outputs with it."""
        calls = set[str]()
        for event in self._read(0, self._end):
            if isinstance(event, ev.ToolCallIssued) and self.withheld.get(event.message_version, "") is None:
                calls.add(event.key)
            elif isinstance(event, ev.WithMessage) and event.message is not None:
                is_withheld = event.originator_version in self.withheld or getattr(event, "key", None) in calls
                if is_withheld and not self._is_their_word(event):
                    yield event

    def _is_their_word(self, event: ev.WithMessage) -> bool:
        """A user's message is, unless somebody else's fork has overwritten it with one of its own."""
        if not isinstance(event, ev.MessageAppended) or event.role != "user" or event.message is None:
            return False
        in_place = filter(None, (later.get(event.originator_version) for later in self._later))
        return not any(one.items() <= jsonio.loads(event.message).items() for one in in_place)

    def _read(self, after: int, until: int, *, attachments: bool = False) -> Iterator[ev.DomainEvent]:
        rows = self._log.all_rows(self._stream, until, after=after, attachments=attachments)
        for version in range(after + 1, until + 1):
            if (row := next(rows, None)) is None or row.originator_version != version:
                raise CorruptLog(f"Event {version} of {quoted(self._stream)} is missing. Run `turnlog verify`.")
            yield decode(row)


def _without_retention(event: ev.DomainEvent) -> ev.DomainEvent:
    """A hold may be for an inquiry into the person. An expiry goes with it, or an import would erase what is held."""
    if not isinstance(event, ev.HoldPlaced | ev.HoldLifted | ev.ExpirySet):
        return event
    stream, version = event.originator_id, event.originator_version
    return ev.ExpirySet(originator_id=stream, originator_version=version, at=event.at, actor=_ACTOR)


def _record(withheld: dict[int, Any], **fields: Any) -> ev.DomainEvent:
    if not withheld:
        return ev.Redacted(receipt_id="", **fields)
    listed = tuple({"version": version, "message": withheld[version]} for version in sorted(withheld))
    return ev.MessagesReplaced(cause="withheld", replacements=listed, **fields)
