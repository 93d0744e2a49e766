"""Mending a framework's history segment by segment.

A segment is as much of a framework's message as one OpenAI Chat message can say: a prompt, a response, or one tool
output. The doctor pairs the segments' calls and outputs as it does any history's. No provider's other rules apply,
since the framework builds the request.
"""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from turnlog.doctor.intake import unreadable, without_surrogates
from turnlog.doctor.mender import FinalCalls, mend
from turnlog.doctor.rejection import RejectionRepair
from turnlog.doctor.shapes.base import Shape, with_bystanders
from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidRequest
from turnlog.formats.conversion import Portable, joined_text
from turnlog.formats.findings import Finding
from turnlog.formats.ids import IdRule
from turnlog.formats.json_values import KEPT_FIELD, Json
from turnlog.formats.openai_chat import ChatFormat
from turnlog.formats.openai_chat.calls import read_call
from turnlog.formats.rendering import Draft, RenderedOutput, Renderer
from turnlog.formats.steps import Slot, Step, Stored

_ANY_ID = IdRule(re.compile(".+", re.DOTALL), unique=False)


@dataclass(frozen=True, slots=True, eq=False)
class ChatSegment:
    value: Any  # in the framework's own terms: a message, or a part of one
    chat: Json | None  # None for what the doctor need not see, which stays beside the segment before it
    index: int = 0  # of the message that it is from, or that it was made for
    block: int | None = None  # its place in that message, if it is a part
    call_blocks: Sequence[int] = ()  # the place of each call in that message, if not its place among the calls
    approved: Sequence[str] = ()  # the ids of calls that the framework will run when the history is next used
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Mended:
    """A segment's place in the mended history."""

    segment: ChatSegment
    value: Any
    made: bool = False  # it is an output that the doctor made, and `segment` is the response that it answers

    @property
    def is_output(self) -> bool:
        return self.made or (self.segment.chat is not None and self.segment.chat["role"] == "tool")

    @property
    def stands_among_outputs(self) -> bool:
        return self.is_output or (self.segment.chat is None and self.segment.block is not None)


class NewCall(NamedTuple):
    id: str
    name: str | None = None  # None leaves it as it is

    def written(self, call: Json, id_key: str, name_key: str) -> Json:
        return call | {id_key: self.id} | ({} if self.name is None else {name_key: self.name})


class SegmentShape(Shape):
    format = "openai-chat"

    @abstractmethod
    def split(self, message: Json) -> Iterable[ChatSegment]:
        """Raises `InvalidMessage` for a message that is not of this shape."""

    @abstractmethod
    def with_calls(self, response: ChatSegment, calls: Sequence[NewCall | None]) -> Any:
        """Return a response's value with its calls changed to these, and without each that is None."""

    @abstractmethod
    def with_output_id(self, output: ChatSegment, call_id: str) -> Any: ...

    @abstractmethod
    def failed_output(self, response: ChatSegment, call: CallSpec, text: str) -> Any: ...

    @abstractmethod
    def as_user_message(self, output: ChatSegment, text: str, message: Json) -> Json:
        """Make a whole user message of `text` and an output's files. `message` is the one that held the output."""

    @abstractmethod
    def join(self, group: list[Mended], message: Json) -> Json:
        """Write segments as one message, with the other fields of `message`."""

    def kept(self, segment: ChatSegment, message: Json) -> Json | None:
        """Return what this framework's integration keeps beside a stored message, if there is one."""
        return None

    def segments(self, messages: list[Json]) -> list[ChatSegment]:
        segments: list[ChatSegment] = []
        for index, message in enumerate(messages):
            try:
                segments += [replace(segment, index=index) for segment in self.split(message)]
            except InvalidRequest as error:
                raise unreadable(index, error.detail, self.name) from None
        return segments

    def convert(self, messages: list[Json]) -> list[Json]:
        converted = []
        for segment in self.segments(messages):
            if segment.chat is not None:
                kept = self.kept(segment, messages[segment.index])
                converted.append(segment.chat | {KEPT_FIELD: {"framework": self.name} | kept} if kept else segment.chat)
        return converted

    def repair(
        self, messages: list[Json], findings: list[Finding], allow_final_call: bool, rejection: RejectionRepair | None
    ) -> list[Json]:
        if rejection is not None:
            raise InvalidRequest(
                f"An error names places in the request that the framework built, not in its {self.name} history. "
                "Repair that request's messages, or leave the error out."
            )
        messages = [without_surrogates(message, index, findings) for index, message in enumerate(messages)]
        segments = self.segments(messages)
        shown = [segment for segment in segments if segment.chat is not None]
        responses = [segment for segment in shown if segment.chat and segment.chat["role"] == "assistant"]
        found: list[Finding] = []
        mended: list[Mended] = mend(
            [segment.chat for segment in shown],
            _SegmentFormat(self, shown, messages),
            None,
            found,
            FinalCalls(allow_final_call, responses[-1].approved if responses else ()),
        )
        if not found:
            return messages
        findings += [_located(finding, shown[finding.index]) for finding in found]
        return list(self._messages(_with_hidden(mended, segments), segments, messages))

    def _messages(self, mended: list[Mended], segments: list[ChatSegment], messages: list[Json]) -> Iterator[Json]:
        before = {index: list(own) for index, own in groupby(segments, lambda segment: segment.index)}
        for group in self.groups(mended):
            index = next((each for each in group if not each.made), group[0]).segment.index
            if isinstance(group[0].value, _UserMessage):
                yield group[0].value.message
            elif [each.segment for each in group] == before[index] and all(e.value is e.segment.value for e in group):
                yield messages[index]
            else:
                yield self.join(group, messages[index])

    def groups(self, mended: list[Mended]) -> Iterator[list[Mended]]:
        """Say which neighbours share a message: those that did before, and a made output with the outputs beside it."""
        group: list[Mended] = []
        for each in mended:
            if group and not _share_a_message(group, each):
                yield group
                group = []
            group.append(each)
        if group:
            yield group


@dataclass(frozen=True, slots=True)
class _UserMessage:
    message: Json


def _share_a_message(group: list[Mended], each: Mended) -> bool:
    if isinstance(group[-1].value, _UserMessage) or isinstance(each.value, _UserMessage):
        return False
    home = next((other for other in group if not other.made), None)
    if each.made:
        return group[-1].stands_among_outputs
    if home is None:
        return each.stands_among_outputs
    return each.segment.index == home.segment.index


def _with_hidden(mended: list[Mended], segments: list[ChatSegment]) -> list[Mended]:
    """Put back the segments that the doctor was not shown."""
    hidden = {segment for segment in segments if segment.chat is None}
    places: dict[object, Mended] = {object() if each.made else each.segment: each for each in mended}
    order = with_bystanders(places, segments, hidden)
    places |= {segment: Mended(segment, segment.value) for segment in hidden}
    return [places[key] for key in order]


def _located(finding: Finding, segment: ChatSegment) -> Finding:
    block = segment.block
    if finding.block is not None and segment.chat is not None and "tool_calls" in segment.chat:
        block = segment.call_blocks[finding.block] if segment.call_blocks else finding.block
    return replace(finding, index=segment.index, block=block)


class _SegmentFormat(ChatFormat):
    """OpenAI Chat, read with the segments' knowledge of errors, and rendered as segments."""

    def __init__(self, shape: SegmentShape, segments: list[ChatSegment], messages: list[Json]) -> None:
        self._sources = (shape, segments, messages)
        self._failed = {id(segment.chat) for segment in segments if segment.failed}

    def read(self, message: Any, *, lenient: bool = False) -> list[Entry]:
        entries = super().read(message, lenient=lenient)
        return [entry._replace(is_error=True) for entry in entries] if id(message) in self._failed else entries

    def renderer(self, profile: str | None, findings: list[Finding] | None = None) -> Renderer:
        return _SegmentRenderer(self, findings, *self._sources)


class _SegmentRenderer(Renderer):
    """Collects a `Mended` for each message that it is fed. A step's version is the number of its segment."""

    def __init__(
        self,
        format: ChatFormat,
        findings: list[Finding] | None,
        shape: SegmentShape,
        segments: list[ChatSegment],
        messages: list[Json],
    ) -> None:
        super().__init__(format, None, findings, _ANY_ID)
        self._shape, self._pieces, self._given = shape, segments, messages

    def add_input(self, role: Role, draft: Draft) -> None:
        segment = self._pieces[draft.source.version]
        self.messages.append(Mended(segment, segment.value))

    def add_response(self, drafts: list[Draft], step: Step) -> None:
        for draft in drafts:
            segment = self._pieces[draft.source.version]
            calls = [read_call(wire) for wire in draft.message.get("tool_calls", ())]
            new = [self._new_call(call, slot, draft) for call, slot in zip(calls, draft.slots, strict=True)]
            same = new == [NewCall(call.call_id) for call in calls]
            self.messages.append(Mended(segment, segment.value if same else self._shape.with_calls(segment, new)))

    def _new_call(self, call: CallSpec, slot: Slot, draft: Draft) -> NewCall | None:
        if slot.dropped:
            return None
        named = call if call.name else self.with_legal_name(call, draft, slot.position)
        return NewCall(self.admit(slot, named, draft, slot.position).call_id, None if call.name else named.name)

    def add_results(self, results: list[RenderedOutput], step: Step) -> None:
        for draft, call, _ in results:
            segment = self._pieces[draft.source.version]
            if draft.made:
                value = self._shape.failed_output(segment, call, draft.message["content"])
            elif draft.message["tool_call_id"] == call.call_id:
                value = segment.value
            else:
                value = self._shape.with_output_id(segment, call.call_id)
            self.messages.append(Mended(segment, value, draft.made))

    def say(self, parts: Sequence[Portable], source: Stored) -> None:
        segment = self._pieces[source.version]
        message = self._shape.as_user_message(segment, joined_text(parts), self._given[segment.index])
        self.messages.append(Mended(replace(segment, chat={"role": "user"}), _UserMessage(message)))


def with_calls_at(
    parts: list[Json], places: Sequence[int], calls: Sequence[NewCall | None], id_key: str, name_key: str
) -> list[Json]:
    """Change the calls at these places among the parts, and leave out each that is None."""
    changed: list[Json | None] = list(parts)
    for place, call in zip(places, calls, strict=True):
        changed[place] = call and call.written(parts[place], id_key, name_key)
    return [part for part in changed if part is not None]
