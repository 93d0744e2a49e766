"""Turning steps into one format's messages: the part that all formats share.

A foreign message is first rewritten in the target's format. From there it takes the same way as a native one,
through the rules of the format's own renderer. The doctor feeds the same renderers, and collects what they change.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from turnlog.domain import jsonio, texts
from turnlog.domain.entries import CallSpec, Role
from turnlog.domain.errors import quoted
from turnlog.formats.base import Format, Omission, Rendered, get_format
from turnlog.formats.findings import LEFT_ALONE, Code, Finding, Severity
from turnlog.formats.ids import IdRule, Ids, legal_name
from turnlog.formats.parts import Json, Lost, Media, Part, Text, Use, encodable, filled, joined_text
from turnlog.formats.steps import Output, Slot, Step, Stored

_ID_FAULTS = {
    "empty_id": "has no id",
    "illegal_id": "has an id that the provider refuses",
    "reused_id": "has the id of an earlier call",
}


class Draft(NamedTuple):
    """A message in the target's format, before that format's rules have been applied."""

    message: Json
    source: Stored
    made: bool = False  # turnlog wrote it, so its boundary means nothing
    slots: Sequence[Slot] = ()  # one for each call in it


class RenderedOutput(NamedTuple):
    draft: Draft
    call: CallSpec  # as it was sent
    slot: Slot


class Renderer(ABC):
    """Feeding it more only ever adds blocks at the end."""

    def __init__(self, format: Format, profile: str | None, findings: list[Finding] | None, ids: IdRule) -> None:
        self.format = format
        self.profile = profile
        self.findings = findings
        self.messages: list[Any] = []  # bytes for the store, and objects for the doctor
        self.ids = Ids(ids)
        self.sent: dict[str, CallSpec] = {}  # the calls of the newest response, by key
        self.background: dict[str, CallSpec] = {}  # calls that the provider lets a later request answer
        self._left_out: set[str] = set()
        self._omitted: list[Omission] = []

    @abstractmethod
    def add_input(self, role: Role, draft: Draft) -> None: ...

    @abstractmethod
    def add_response(self, drafts: list[Draft], step: Step) -> None:
        """Add a response's messages, passing each call through `admit`."""

    @abstractmethod
    def add_results(self, results: list[RenderedOutput], step: Step) -> None: ...

    def feed(self, step: Step) -> None:
        if self._is_verbatim(step):
            self.messages += [message.json for message in step.messages]
            self.messages += [output.message.json for output in step.outputs]
        elif step.role == "summary":
            self.say([Text(f"{step.label}\n{step.text}")], Stored("", b"", step.version))
        elif step.role in ("system", "user"):
            for draft in self._drafts(step.role, step):
                self.add_input(step.role, draft)
        else:
            self.sent = {}
            if step.messages:
                self.ids.begin_response()
                self.add_response(self._drafts("model", step), step)
            self._answer(step)

    def result(self) -> Rendered:
        """Return what has been fed so far. More may be fed afterwards."""
        return Rendered(self.messages, None, tuple(self._omitted))

    def finish(self) -> list[Json]:
        """Return the doctor's messages, after any check that needs the whole history."""
        return self.messages

    def emit(self, message: Json) -> None:
        self.messages.append(dump(message) if self.findings is None else message)

    def say(self, parts: Sequence[Part], source: Stored) -> None:
        """Add a user message of turnlog's own."""
        for message in self.format.compose("user", self._carried("user", parts, source)):
            self.add_input("user", Draft(message, source, made=True))

    def admit(self, slot: Slot, call: CallSpec, draft: Draft, block: int | None, *, longest: int = 200) -> CallSpec:
        """Give a call the id under which it is sent."""
        call_id, fault = self.ids.assign(call.call_id, call.name, longest=longest)
        if fault is not None:
            detail = f"The call {describe(call)} {_ID_FAULTS[fault]}."
            self.found(fault, draft.source, block, detail, f"Gave it and its output the id {call_id}.")
            call = call._replace(call_id=call_id)
        self.sent[slot.key] = call
        if call.background and slot.detached:
            self.background[slot.key] = call
        return call

    def with_legal_name(self, call: CallSpec, draft: Draft, block: int | None) -> CallSpec:
        if (name := legal_name(call.name)) != call.name:
            detail = f"The provider refuses the tool name {quoted(call.name)}."
            self.found("illegal_name", draft.source, block, detail, f"Renamed it {name}.")
        return call._replace(name=name)

    def with_content(self, output: Json, field: str, source: Stored) -> Json:
        if (mended := filled(output, field)) is not output:
            detail = f"The output is under {min(output.keys() - mended.keys())}, and not under {field}."
            self.found("invalid_output", source, None, detail, "Moved it there.")
        return mended

    def found(
        self, code: Code, source: Stored, block: int | None, detail: str, action: str, severity: Severity = "error"
    ) -> None:
        if self.findings is not None:
            block = source.block if block is None else block + (source.block or 0)
            self.findings.append(Finding(code, severity, source.version, block, detail, action))

    def warn(self, code: Code, source: Stored, block: int | None, detail: str) -> None:
        self.found(code, source, block, detail, LEFT_ALONE, "warning")

    def remove(self, code: Code, kind: str, source: Stored, block: int | None, detail: str) -> None:
        """Note that a rule takes something out: a finding for the doctor, and an omission for the store."""
        self.found(code, source, block, detail, "Removed it.")
        self.omit(kind, source, detail)

    def omit(self, kind: str, source: Stored, detail: str) -> None:
        if self.findings is None:
            self._omitted.append(Omission(source.version, kind, detail))

    def takes(self, role: Role, media: Media) -> bool:
        return role == "user" and self.format.encode(media) is not None

    def fits(self, message: Json, call: CallSpec) -> bool:
        """Say whether a native output is of the kind that answers this call."""
        return True

    def takes_text(self, call: CallSpec) -> bool:
        """Say whether text can answer this call. If not, text can only explain a refusal."""
        return True

    def _is_verbatim(self, step: Step) -> bool:
        if self.profile is not None or not step.messages:
            return False
        name = self.format.name
        return (
            all(message.verbatim and message.format == name for message in step.messages)
            and not any(slot.detached for slot in step.calls)
            and len(step.outputs) == len(step.calls)
            and all(o.message.verbatim and o.message.format == name and o.max_characters is None for o in step.outputs)
        )

    def _drafts(self, role: Role, step: Step) -> list[Draft]:
        slots: dict[int, list[Slot]] = {}
        for slot in step.calls:
            slots.setdefault(slot.message_version, []).append(slot)
        if step.messages[0].format == self.format.name:
            return [Draft(load(stored), stored, False, slots.get(stored.version, ())) for stored in step.messages]

        drafts: list[Draft] = []
        said: list[Text | Media | Use] = []
        uses: list[tuple[Use, Slot]] = []
        for stored in step.messages:
            for part in self._carried(role, get_format(stored.format).parts(load(stored)), stored):
                if isinstance(part, Use):
                    uses.append((part, slots[stored.version][part.position]))
                else:
                    said.append(part)
            # From its first call on, a response is one message. What came before may have been sent already.
            if (said and not uses) or (uses and stored is step.messages[-1]):
                waiting = (slot for _, slot in uses)
                for message in self.format.compose(role, [*said, *(use for use, _ in uses)]):
                    own = [next(waiting) for _ in self.format.read(message)[0].calls]
                    drafts.append(Draft(message, stored, True, own))
                said = []
        self._left_out |= {slot.key for slot in step.calls} - {slot.key for _, slot in uses}
        return drafts

    def _carried(self, role: Role, parts: Iterable[Part], source: Stored) -> list[Text | Media | Use]:
        """Keep the parts that the target has a place for, and list the others."""
        kept: list[Text | Media | Use] = []
        lost = False
        for part in parts:
            if isinstance(part, Media) and not self.takes(role, part):
                part = Lost("media", f"{'Linked' if part.url else 'Inline'} media of type {quoted(part.media_type)}")
            if isinstance(part, Lost):
                lost = True
                self.omit(
                    part.kind, source, f"{part.what} cannot be carried from {source.format} to {self.format.name}."
                )
            elif not isinstance(part, Text) or part.text:
                kept.append(part)
        return [Text(texts.LEFT_OUT)] if lost and not kept and role == "user" else kept

    def _answer(self, step: Step) -> None:
        """Add a step's outputs, and then as user text whatever cannot stand as an output."""
        results: list[RenderedOutput] = []
        asides: list[tuple[Sequence[Part], Stored]] = []
        stand_ins = list(self._stand_ins(step))
        awaited = {slot.key for slot in step.calls if not slot.detached and slot.key in self.sent}
        for output in step.outputs:
            key = output.call.key
            if key in self._left_out:
                self.omit("hosted_tool", output.message, f"The output for {describe(output.call)} goes with its call.")
            elif key in awaited:
                awaited.remove(key)
                results.append(self._result(output, self.sent[key], asides))
            elif key in self.background and step.label is None:
                results.append(self._result(output, self.background.pop(key), asides))
            else:
                label = step.label or texts.background_label(output.call.name, output.call.call_id)
                parts = _shortened(_parts(output), output.max_characters)
                others = [part for part in parts if not isinstance(part, Text)]
                asides.append(([Text(f"{label}\n{joined_text(parts)}"), *others], output.message))
        results += stand_ins
        if results:
            self.add_results(results, step)
        for aside, source in asides:
            self.say(aside, source)

    def _stand_ins(self, step: Step) -> Iterator[RenderedOutput]:
        """Answer each detached call that the provider would not let stay open."""
        for slot in step.calls:
            if slot.detached and slot.key in self.sent and slot.key not in self.background:
                call = self.sent[slot.key]
                message = self.format.output_message(call, texts.IN_BACKGROUND, not self.takes_text(call))
                yield RenderedOutput(Draft(message, step.messages[0], made=True), call, slot)

    def _result(self, output: Output, call: CallSpec, asides: list[tuple[Sequence[Part], Stored]]) -> RenderedOutput:
        source = output.message
        limit = output.max_characters if self.takes_text(call) else None
        if source.format == self.format.name and self.fits(message := load(source), call):
            if limit is None or len(joined_text(self.format.parts(message))) <= limit:
                return RenderedOutput(Draft(message, source, output.built), call, output.call)
        elif source.format == self.format.name:
            detail = f"The output for {describe(call)} is of the wrong type for that call."
            self.found("invalid_output", source, None, detail, "Rewrote it as the right type.")
        elif output.is_error and not output.built and not self.format.flags_errors:
            self.omit("error_flag", source, f"{self.format.name} cannot mark an output as an error. Its text is kept.")

        parts = self._carried("user", _shortened(_parts(output), limit), source)
        content: Any = joined_text(parts)
        if media := [part for part in parts if isinstance(part, Media)]:
            if self.format.media_in_outputs and call.kind in ("function", "custom"):
                content = [self.format.encode(part) for part in parts if not isinstance(part, Use)]
            else:
                asides.append(([Text(texts.attachment_label(call.name, call.call_id)), *media], source))
                content = content or texts.ATTACHED
        message = self.format.output_message(call, content, output.is_error or not self.takes_text(call))
        return RenderedOutput(Draft(message, source, made=True), call, output.call)


def load(stored: Stored) -> Json:
    return jsonio.loads(stored.json) if stored.value is None else stored.value  # type: ignore[no-any-return]


def dump(value: Any) -> bytes:
    data = jsonio.dumps(value)
    return jsonio.dumps(encodable(value)) if data[:1] == jsonio.EXACT else data


def describe(call: CallSpec | Slot) -> str:
    """Name a call in a finding, escaped and cut short."""
    return texts.describe_call(quoted(call.name), call.call_id and quoted(call.call_id))


def _parts(output: Output) -> list[Part]:
    return get_format(output.message.format).parts(load(output.message))


def _shortened(parts: list[Part], limit: int | None) -> list[Part]:
    if limit is None or len(text := joined_text(parts)) <= limit:
        return parts
    return [Text(f"{text[:limit]}\n{texts.SHORTENED}"), *(part for part in parts if not isinstance(part, Text))]
