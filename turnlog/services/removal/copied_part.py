"""What a fork loses when the person whose conversation it copied is erased."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.content import fields_of
from turnlog.domain.descent import Descent
from turnlog.domain.ids import minted_version
from turnlog.formats.redaction import Blanking
from turnlog.services.removal.redaction import Redaction, blanked

_BLANK = "[erased]"


class Loss(NamedTuple):
    """What other people have written in a fork's log."""

    spans: Sequence[range] = ()
    # Another's fork of the owner's conversation may have replaced the owner's messages, and been forked back.
    replaced: Mapping[int, int] = {}  # the version of the last such edit, by the message's
    overwritten: frozenset[int] = frozenset()  # those of the messages whose own events may hold the replacement

    @classmethod
    def of(cls, events: Iterable[ev.DomainEvent], borrowed: int, owner: str | None) -> Loss:
        """Find it in a whole log, which is a copy of somebody else's up to `borrowed`."""
        spans, edits, redacted = list[range](), list[ev.MessagesReplaced](), set[int]()
        start, writer = 1, None
        for event in events:
            if isinstance(event, ev.ConversationUpdated):
                writer = event.owner
            elif isinstance(event, ev.Forked) and event.originator_version <= borrowed + 1:
                # It ends the part that was written in one conversation. What the owner wrote further up stays.
                spans += [] if writer is not None and writer == owner else [range(start, event.originator_version)]
                start = event.originator_version
            elif isinstance(event, ev.MessagesReplaced) and event.cause == "withheld":
                edits.append(event)
            elif isinstance(event, ev.Redacted):
                redacted.update(event.versions)
        replaced = {
            one["version"]: edit.originator_version
            for edit in edits
            if edit.inherited or cls(spans).has(edit.originator_version)
            for one in edit.replacements
            if one["version"] <= borrowed and one["message"] is not None
        }
        return cls(spans, replaced, frozenset(redacted & replaced.keys()))

    def has(self, version: int) -> bool:
        return any(version in span for span in self.spans)

    def taken_from(self, edit: ev.MessagesReplaced, gone: Container[int] = ()) -> ev.MessagesReplaced:
        """Put nothing in the place of the messages that are `gone`, and of those that others have replaced."""

        def is_lost(version: int) -> bool:
            # An erasure overwrites earlier replacements too, and one for a provider is made from what stood there.
            last = self.replaced.get(version, 0)
            return version in gone or edit.originator_version <= last or (last > 0 and edit.cause == "rejected")

        kept = (one | {"message": None} if is_lost(one["version"]) else one for one in edit.replacements)
        return replace(edit, replacements=tuple(kept))


class CopiedPart(Redaction):
    """Blanks and withholds the events with some versions, and whatever later events have kept of them.

    The events themselves stay, since later ones go by their versions.
    """

    ends_any_turn = True

    def __init__(self, person: str, lost: Loss) -> None:
        super().__init__()
        self._blank = Blanking(_BLANK)
        self._person, self._lost = person, lost
        self._details = _Inheritance()
        self._annotations: dict[str, _Inheritance] = defaultdict(_Inheritance)  # by message

    def _overwritten(self, events: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        return list(map(self._event, events))

    def _event(self, event: ev.DomainEvent) -> ev.DomainEvent:
        is_lost = self._lost.has(event.originator_version)
        match event:
            case ev.ConversationUpdated():
                own = self._details.own({None: event.title, **(event.metadata or {})}, is_lost=is_lost)
                owner = None if event.owner == self._person else event.owner
                return replace(event, owner=owner, title=own.pop(None, None), metadata=own or None)
            case ev.MessageAnnotated():
                return replace(event, metadata=self._annotations[event.message_id].own(event.metadata, is_lost=is_lost))
            case ev.Relinked():
                return replace(event, **self._without_person(Descent.read(event.links, event.heir_of)).as_json())
            case ev.Compacted():  # it may repeat what is lost. Without it, the fork's own turns come back
                return ev.Redacted(
                    event.originator_id, event.originator_version, event.at, receipt_id="", actor=event.actor
                )
            case ev.MessagesReplaced():
                return replace(self._lost.taken_from(event, self.withheld), detail="" if is_lost else event.detail)
        if not is_lost and not self._is_lost_call(getattr(event, "key", None)):
            return blanked(event, self._blank) if event.originator_version in self._lost.overwritten else event
        if isinstance(event, ev.MessageAppended | ev.WithOutput) and event.message is not None:
            self.withheld[event.originator_version] = None
        return _emptied(blanked(event, self._blank))

    def answer(self, value: Any) -> Any:
        after = super().answer(value)
        return after | {"owner": None} if isinstance(after, dict) and after.get("owner") == self._person else after

    def _answer_field(self, holder: dict[str, Any], key: str) -> Any:
        """The answer to an update or an annotation repeats what was inherited, and is of no use without it."""
        if "key" in holder:
            return self._blank.payload(holder[key]) if self._is_lost_call(holder["key"]) else holder[key]
        return {"title": None, "metadata": {}}.get(key, holder[key])

    def _without_person(self, descent: Descent) -> Descent:
        links = tuple(link for link in descent.links if link[:2] != ("person", self._person))
        return Descent(links, None if descent.heir_of == self._person else descent.heir_of)

    def _is_lost_call(self, key: Any) -> bool:
        return isinstance(key, str) and self._lost.has(minted_version(key) or 0)


class _Inheritance:
    """Each update repeats all of a title and metadata. A value stays the copied one until an update changes it."""

    def __init__(self) -> None:
        self._copied: dict[Any, Any] = {}

    def own(self, values: dict[Any, Any], *, is_lost: bool) -> dict[Any, Any]:
        self._copied = {key: value for key, value in values.items() if is_lost or self._copied.get(key) == value}
        return {key: value for key, value in values.items() if key not in self._copied}


def _emptied(event: ev.DomainEvent) -> ev.DomainEvent:
    """Blanking keeps the shape of JSON, which a message needs. Elsewhere even its keys can go."""
    fields = {name: getattr(event, name) for name in fields_of(type(event)).content}
    empty: dict[str, Any] = {name: type(old)() for name, old in fields.items() if isinstance(old, dict | list | tuple)}
    return replace(event, **empty)
