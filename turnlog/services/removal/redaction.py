"""What a redaction makes of one conversation. It goes by texts, or by the messages that were withheld."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.content import GIVEN_NAMES, IN_ANSWERS, fields_of
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.messages import message_fields
from turnlog.domain.settlements import found_at
from turnlog.domain.tool_calls import digest_of
from turnlog.formats import get_format
from turnlog.formats.json_values import KEPT_FIELD, child
from turnlog.formats.openai_responses.rendering import without_link
from turnlog.formats.redaction import Blanking, Replacing, ReplacingCopies, texts_in
from turnlog.formats.sealed import is_sealed, unsealed, without_compactions, without_sealed_parts
from turnlog.storage.overwrite import Overwrite

REPLACEMENT = "[redacted]"
_REPEATING = (ev.Compacted, ev.HistoryImported, ev.ModelRequestFinished)  # the events that may repeat messages
_READ = (ev.WithMessage, ev.Compacted, ev.MessagesReplaced)  # the events that may reach a model
_NO_REASONING = {"type": "reasoning", "summary": []}


class Redaction(Overwrite):
    """Once a model could have read the old text, whatever it has sealed may repeat that. So that goes too."""

    spares_own_response = False  # its reasoning stays, where a response is the first to hold the old text
    may_keep_summaries = False  # it overwrites the old text in them
    is_inherited = False  # it was asked of a conversation that this one is a fork of

    def __init__(self) -> None:
        self.withheld: dict[int, Any] = {}  # what is yet to be put on record, by version
        self._was_read = False
        self._first_turn: float = math.inf  # the version of the first message that a compaction could stand for
        self._reached: dict[int, tuple[str, bool]] = {}  # the format of each such response, and if its summary stays

    @abstractmethod
    def _overwritten(self, events: list[ev.DomainEvent]) -> list[ev.DomainEvent]: ...

    @abstractmethod
    def _answer_field(self, holder: dict[str, Any], key: str) -> Any: ...

    def events(self, before: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        after = self._overwritten(before)
        changed = [old for old, new in zip(before, after, strict=True) if old != new]
        is_read = any(isinstance(event, _READ) and not isinstance(event, ev.MessageQueued) for event in changed)
        if self._was_read or (is_read and not self.spares_own_response):
            after = self._without_sealed_reasoning(list(map(self._without_sealed_parts, after)))
        for event in before:
            self._note_turns(event)
        self._was_read |= is_read
        return after

    def answer(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.answer(item) for item in value]
        if isinstance(value, dict):
            return {k: self._answer_field(value, k) if k in IN_ANSWERS else self.answer(value[k]) for k in value}
        return value

    def record(self, conversation: ConversationAggregate) -> None:
        if self.withheld:
            conversation.replace_messages("withheld", self.withheld, inherited=self.is_inherited)

    def _note_turns(self, event: ev.DomainEvent) -> None:
        if isinstance(event, ev.MessageAppended) and event.role != "system" and not event.compacts:
            self._first_turn = min(self._first_turn, event.originator_version)
        elif isinstance(event, ev.Rewound) and event.to_version < self._first_turn:
            self._first_turn = math.inf

    def _without_sealed_parts(self, event: ev.DomainEvent) -> ev.DomainEvent:
        """A compaction's summary stays only where the log lacks the turns that it stands for."""

        def unsealed_at(version: int, message: Any) -> Any:
            if message is None or version not in self._reached:
                return message
            format, keeps_summary = self._reached[version]
            return without_sealed_parts(get_format(format), message, keeps_summary=keeps_summary)

        if isinstance(event, ev.MessagesReplaced):
            return _with_replacements(
                event, [unsealed_at(one["version"], one["message"]) for one in event.replacements]
            )
        if isinstance(event, ev.MessageAppended) and (event.role == "model" or event.compacts):
            keeps_summary = self.may_keep_summaries and self._first_turn == math.inf
            self._reached[event.originator_version] = (event.format, keeps_summary)
            return _with_message(event, unsealed_at(event.originator_version, _message_of(event)))
        return event

    def _without_sealed_reasoning(self, events: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        after, unlinked = [], False
        for event in events:
            if isinstance(event, ev.MessagesReplaced):
                event = _with_replacements(event, [_unsealed_or_none(one["message"]) for one in event.replacements])
            elif (
                isinstance(event, ev.MessageAppended) and event.role != "user"
            ):  # a framework's records are system text
                message = _message_of(event)
                if (rest := _unsealed_or_none(message)) is None:
                    self.withheld[event.originator_version] = None
                    rest, unlinked = (_NO_REASONING, True) if is_sealed(message) else (unsealed(message), unlinked)
                event = _with_message(event, without_link(rest) if unlinked else rest)
            after.append(event)
        return after


class TextRedaction(Redaction):
    ends_any_turn = may_keep_summaries = True

    def __init__(self, writer: Replacing, left_in: set[str]) -> None:
        """To `left_in` it adds the fields of structure, such as `call_id`, that hold one of the texts."""
        super().__init__()
        self._writer, self.replacement, self._left_in = writer, writer.replacement, left_in
        self._calls: set[str] = set()  # the ids and the tool names of the calls so far

    def _overwritten(self, events: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        for event in events:
            self._note_names(event)
        held = [_message_of(event) for event in events if _has_message(event)]
        messages = iter(self._writer.messages(held, self._calls))
        after = []
        for event in events:
            event = _with_fields(event, self._writer.payload)
            if isinstance(event, ev.MessagesReplaced):
                in_place = [one["message"] for one in event.replacements]
                event = _with_replacements(event, self._writer.messages(in_place, self._calls))
            after.append(_with_message(event, next(messages)) if _has_message(event) else event)
        return after

    def _note_names(self, event: ev.DomainEvent) -> None:
        if isinstance(event, ev.ToolCallIssued):
            self._calls |= {event.call_id, event.name}
        names = {name: getattr(event, name) for name in GIVEN_NAMES.intersection(fields_of(type(event)).structure)}
        if event.originator_version == 1:
            names["conversation_id"] = event.conversation_id
        self._left_in.update(field for field, name in names.items() if name and self._writer.is_in(name))

    def _answer_field(self, holder: dict[str, Any], key: str) -> Any:
        return self._writer.payload(holder[key])


class MessageRedaction(Redaction):
    """Overwrites messages with what stands in their place, and their texts where other events repeat them."""

    spares_own_response = True  # the caller has said what is to be left of it

    def __init__(
        self, originals: Sequence[ev.DomainEvent], replacements: Mapping[int, Any], forked_at: int | None, blank: str
    ) -> None:
        """A fork holds the messages before `forked_at`, under the same versions. `blank` stands for each text."""
        super().__init__()
        self._replacements = {v: message for v, message in replacements.items() if v < (forked_at or v + 1)}
        self.withheld |= self._replacements if forked_at else {}
        messages = [_message_of(event) for event in originals if _has_message(event)]
        self._queued = {event.queued_version for event in originals if isinstance(event, ev.MessageAppended)}
        self._forked_at, self.is_inherited = forked_at or math.inf, forked_at is not None
        self._findings = {(event.key, found_at(event)) for event in originals if isinstance(event, ev.WithOutput)}
        gone = texts_in(messages) - texts_in(list(replacements.values()))
        self._copies, self._blank = ReplacingCopies(gone, blank), Blanking(blank)
        self._calls: set[str] = set()  # the keys of those that the messages make
        self._first = min(self._replacements, default=math.inf)
        self.is_partial = len(self._replacements) < len(replacements)

    def to_defer(self, changed: Iterable[ev.DomainEvent]) -> tuple[int, ...]:
        """Given the events that it would change, name those from which `DeferredRedaction` can do so later.

        A fork may have a message only as it was sent, or only in an import's original.
        """
        kinds = {
            event.originator_version: isinstance(event, ev.MessageQueued | ev.HistoryImported) for event in changed
        }
        return tuple(sorted({*self._replacements, *(v for v, is_copy in kinds.items() if is_copy)})) if kinds else ()

    def _overwritten(self, events: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        return list(map(self._event, events))

    def _event(self, event: ev.DomainEvent) -> ev.DomainEvent:
        version = event.originator_version
        if isinstance(event, ev.ToolCallIssued) and event.message_version in self._replacements:
            self._calls.add(event.key)
        if isinstance(event, ev.MessageQueued) and version in self._queued and version < self._forked_at:
            return _with_message(event, self._blank.message(_message_of(event)))
        if version not in self._replacements and self._passes_an_output_on(event):
            self._replacements[version] = self.withheld[version] = None
        if isinstance(event, ev.MessagesReplaced):  # what stood in for the same messages before
            messages = [self._replacements.get(one["version"], one["message"]) for one in event.replacements]
            return _with_replacements(event, messages)
        if isinstance(event, ev.WithMessage) and version in self._replacements:
            if isinstance(event, ev.ToolCallAborted):
                event = replace(event, text=self._blank.payload(event.text))
            message = without_sealed_parts(get_format(event.format), _message_of(event), keeps_summary=False)
            return _with_message(event, self._in_place_of(message, self._replacements[version]))
        return _with_fields(event, self._copies.payload) if self._may_repeat(event) else event

    def _passes_an_output_on(self, event: ev.DomainEvent) -> bool:
        """Say whether it is a settlement by which a fork has learnt one of the erased outputs from its source."""
        is_copy = isinstance(event, ev.CallSettled) and (event.key, event.copy_of) in self._findings
        return is_copy and _has_message(event) and self._copies.message(_message_of(event)) != _message_of(event)

    def _may_repeat(self, event: ev.DomainEvent) -> bool:
        if isinstance(event, ev.HistoryImported):  # its original comes before the messages that it repeats
            return True
        return isinstance(event, _REPEATING) and self._first < event.originator_version

    def _in_place_of(self, message: Any, replacement: Any) -> Any:
        """A framework's id for the message stays, since by that id its own copy is found and changed."""
        blank = _NO_REASONING if is_sealed(message) else self._blank.message(unsealed(message))
        if replacement is None:
            return blank
        kept = child(blank, KEPT_FIELD)
        if KEPT_FIELD in replacement or not kept.get("id"):
            return replacement
        return replacement | {KEPT_FIELD: {"framework": kept.get("framework"), "id": kept["id"]}}

    def _answer_field(self, holder: dict[str, Any], key: str) -> Any:
        return self._blank.payload(holder[key]) if holder.get("key") in self._calls else holder[key]


class DeferredRedaction(MessageRedaction):
    """Overwrites what a hold had kept, by the conversation's own log."""

    def __init__(self, named: Sequence[ev.DomainEvent], in_place: Mapping[int, Any], partial: set[int]) -> None:
        """An import among the `partial` versions loses all of its original, as nothing tells what is meant."""
        versions = [event.originator_version for event in named if _has_message(event)]
        super().__init__(named, {version: in_place.get(version) for version in versions}, None, REPLACEMENT)
        self._imports = partial & {e.originator_version for e in named if isinstance(e, ev.HistoryImported)}

    def _event(self, event: ev.DomainEvent) -> ev.DomainEvent:
        return blanked(event, self._blank) if event.originator_version in self._imports else super()._event(event)


def blanked(event: ev.DomainEvent, blank: Blanking) -> ev.DomainEvent:
    event = _with_fields(event, blank.payload)
    return _with_message(event, blank.message(_message_of(event))) if _has_message(event) else event


def _has_message(event: ev.DomainEvent) -> TypeGuard[ev.WithMessage]:
    return isinstance(event, ev.WithMessage) and event.message is not None


def _message_of(event: ev.WithMessage) -> Any:
    return jsonio.loads(event.message or b"null")


def _unsealed_or_none(message: Any) -> Any:
    """None for a message that holds nothing but sealed reasoning."""
    if is_sealed(message):
        return None
    rest = unsealed(message)
    is_emptied = rest != message and any(rest.get(field) == [] != message[field] for field in ("content", "parts"))
    return None if is_emptied and not rest.get("tool_calls") else rest


def _with_fields(event: ev.DomainEvent, change: Callable[[Any], Any]) -> ev.DomainEvent:
    """Overwrite the content that is no message."""
    names = set(fields_of(type(event)).content) - {"message", "replacements"}
    if not names or (isinstance(event, ev.MessagesReplaced) and event.detail == ev.REVISION):  # our own word
        return event
    after = replace(event, **{name: change(getattr(event, name)) for name in names})
    if isinstance(after, ev.HistoryImported) and after != event:
        return replace(after, digest="", original=unsealed(without_compactions(after.original, keeps_summary=False)))
    return after


def _with_replacements(event: ev.MessagesReplaced, messages: list[Any]) -> ev.MessagesReplaced:
    pairs = zip(event.replacements, messages, strict=True)
    return replace(event, replacements=tuple(one | {"message": message} for one, message in pairs))


def _with_message(event: ev.WithMessage, message: Any) -> ev.WithMessage:
    """A digest is made anew, since a short secret could be guessed from the old one."""
    if message == _message_of(event):
        return event
    entry = get_format(event.format).read(message, lenient=True)[0]
    fields = message_fields(event.format, entry, jsonio.dumps(message))
    fields |= {"joins": event.joins, "images": event.images, "verbatim": event.verbatim and fields["verbatim"]}
    if isinstance(event, ev.CallSettled):
        fields["digest"] = digest_of(event.ran, entry.content)
    elif isinstance(event, ev.ToolOutputRecorded | ev.LateOutputRecorded):
        fields["digest"] = digest_of(entry.content, event.is_error)
    return replace(event, **fields)
