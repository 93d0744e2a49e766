"""Gemini generateContent, in the wire's camelCase or the Python SDK's snake_case."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, ClassVar

from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import WRAPPED, as_object, read_arguments
from turnlog.formats.base import Answerable, read_id, read_name
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.blocks.rendering import BlockRenderer, Kept
from turnlog.formats.findings import Finding
from turnlog.formats.ids import STORABLE, IdRule
from turnlog.formats.parts import Json
from turnlog.formats.rendering import Draft, RenderedOutput, describe
from turnlog.formats.steps import Slot, Step, Stored

SKIP_SIGNATURE = "skip_thought_signature_validator"  # Google's own value, for calls that Gemini did not make
_IDS = IdRule(re.compile(f"{STORABLE}*"), unique=False)
_SNAKE_CASE = {
    name: re.sub("([A-Z])", r"_\1", name).lower()
    for name in (
        *("functionCall", "functionResponse", "thoughtSignature", "inlineData", "fileData", "mimeType", "fileUri"),
        *("toolCall", "toolResponse", "executableCode", "codeExecutionResult"),
    )
}
_SIGNATURE_KEYS = ("thoughtSignature", "thought_signature")
_SUFFIXES = {".png": "image/png", ".gif": "image/gif", ".webp": "image/webp"}
_HOSTED = ("toolCall", "toolResponse", "executableCode", "codeExecutionResult")


class GeminiFormat(BlockFormat):
    name = "gemini"
    profiles = ("gemini-3",)
    field = "parts"
    model_role = "model"
    # Older SDKs gave outputs the role "function" or "tool", and a content without a role is the user's.
    roles: ClassVar[dict[str | None, Role]] = {
        "user": "user", "model": "model", "system": "system", "function": "user", "tool": "user", None: "user",
    }  # fmt: skip

    def sort(self, block: Json, role: Role) -> Sort:
        if _get(block, "functionCall") is not None:
            return "call"
        return "output" if _get(block, "functionResponse") is not None else "text" if "text" in block else "other"

    def read_call(self, block: Json) -> CallSpec:
        call = p.child(block, _key(block, "functionCall"))
        return CallSpec(read_id(call, "id"), read_name(call), read_arguments(call.get("args")) or "{}")

    def read_output(self, block: Json, lenient: bool) -> Entry:
        output = _get(block, "functionResponse")
        if not isinstance(output, dict) or not (isinstance(output.get("name"), str) or output.get("id")):
            raise InvalidMessage("a functionResponse needs a name")
        output = p.filled(output, "response")
        content = _payload(output.get("response"))
        return Entry(
            "output", None, call_id=read_id(output, "id"), name=read_id(output, "name"),
            content=[content, output["parts"]] if output.get("parts") else content,
            is_error=bool(p.child(output, "response").get("error")),
        )  # fmt: skip

    def write_call(self, call: CallSpec) -> Json:
        return {"functionCall": _named(call) | {"args": as_object(call)}}

    def output_block(self, call: Answerable, output: Any, is_error: bool) -> Json:
        if _has_reference(output):
            output = p.as_text(output)
        if not isinstance(output, dict) or (is_error and not output.get("error")):
            output = {"error" if is_error else "output": output}
        return {"functionResponse": _named(call) | {"response": output}}

    def block_parts(self, block: Json, sort: Sort) -> Iterator[p.Part]:
        if sort == "output":
            output = p.filled(_get(block, "functionResponse"), "response")
            yield p.Text(read_arguments(_payload(output.get("response"))))
            attached = output.get("parts")
            yield from (
                (_part(part) for part in attached if isinstance(part, dict)) if isinstance(attached, list) else ()
            )
        elif block.get("thought"):
            yield p.REASONING
            return
        elif sort != "call" and any(value is not None for value in p.without(block, _SIGNATURE_KEYS).values()):
            yield _part(block)
        if _get(block, "thoughtSignature"):
            yield p.SIGNATURE

    def encode(self, part: p.Text | p.Media) -> Json | None:
        if isinstance(part, p.Text):
            return {"text": part.text}
        if part.url is None:
            return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
        suffix = "." + part.url.partition("?")[0].rpartition(".")[2].lower()
        stated = part.media_type if part.media_type != "image/*" else _SUFFIXES.get(suffix, "image/jpeg")
        return {"fileData": {"mimeType": stated, "fileUri": part.url}}

    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> GeminiRenderer:
        return GeminiRenderer(self, profile, findings)


class GeminiRenderer(BlockRenderer):
    system_anywhere = False

    def __init__(self, format: BlockFormat, profile: str | None, findings: list[Finding] | None) -> None:
        super().__init__(format, profile, findings, _IDS)
        self._model_run = 0  # how many model contents the transcript ends in
        self._unsigned: list[tuple[int, Kept]] = []  # the doctor's: first calls of the current turn, by message

    def is_blank(self, block: Json) -> bool:
        return block["text"] == "" and not any(block.values())  # a signature may sit on empty text

    def joins_outputs(self, blocks: list[Json], source: Stored) -> bool:
        if source.joins and any(block.get("text") for block in blocks):
            detail = "Text shares a content with function responses."
            self.found("misplaced_output", source, None, detail, "Moved the text to a content of its own.")
            return False
        return source.joins

    def add_input(self, role: Role, draft: Draft) -> None:
        before = self.tail
        super().add_input(role, draft)
        if self.tail is not before:
            self._unsigned.clear()  # a new turn begins

    def before_response(self, has_calls: bool, source: Stored) -> bool:
        """Calls must come straight after a user's content, so the chunks of a streamed answer are merged."""
        if self.tail is None or self.tail.role != "model":
            self._model_run = 0
        if has_calls and self._model_run == len(self.messages) + (self.tail is not None):
            self.add_filler("user", source, "A function call comes before any user turn.")
        elif has_calls and self._model_run > 1:
            self.seal()
            first, *rest = reversed([self.reopen() for _ in range(self._model_run)])
            tail = self.begin("model", first, source, made=False)
            for message in rest:
                tail.extend(message, message["parts"], made=False)
        return has_calls

    def add_model(self, draft: Draft, kept: list[Kept]) -> None:
        first = next((index for index, block in enumerate(kept) if block.sort == "call"), None)
        unsigned = first is not None and not _get(kept[first].block, "thoughtSignature")
        if first is not None and unsigned and self.findings is None and (draft.made or self.profile):
            # Only the current turn needs it, but a transcript may not change when the next turn begins.
            kept[first] = kept[first]._replace(block=_signed(kept[first].block))
        before = self.tail
        super().add_model(draft, kept)
        self._model_run += self.tail is not before
        if first is not None and unsigned and self.findings is not None:
            self._unsigned.append((len(self.messages), kept[first]))

    def finish(self) -> list[Json]:
        messages = super().finish()
        detail = "The first call of a step in the current turn has no thoughtSignature, which Gemini 3 requires."
        for at, call in self._unsigned:
            if self.profile is None:
                self.warn("missing_signature", call.source, call.place, detail)
                continue
            self.found("missing_signature", call.source, call.place, detail, f"Set it to {SKIP_SIGNATURE}.", "warning")
            parts = list(messages[at]["parts"])
            first = parts.index(call.block)
            parts[first] = _signed(call.block)
            messages[at] = messages[at] | {"parts": parts}
        return messages

    def mend_call(self, block: Json, call: CallSpec, slot: Slot, draft: Draft, index: int) -> Json:
        inner = block[key := _key(block, "functionCall")]
        if not isinstance(inner.get("args"), dict | None):
            self.found(
                "invalid_arguments", draft.source, index, f"The args of {describe(call)} are no object.", WRAPPED
            )
            inner = inner | {"args": as_object(call)}
        if not call.name:
            call = self.with_legal_name(call, draft, index)
        return block | {key: inner | _named(self.admit(slot, call, draft, index))}

    def add_results(self, results: list[RenderedOutput], step: Step) -> None:
        place = {slot.key: number for number, slot in enumerate(step.calls)}
        ordered = sorted(results, key=lambda result: place[result.slot.key])
        if moved := next((now for was, now in zip(results, ordered, strict=True) if was is not now), None):
            detail = "The function responses are not in the order of their calls."
            self.found("misplaced_output", moved.draft.source, None, detail, "Put them in that order.")
        super().add_results(ordered, step)

    def mend_output(self, block: Json, result: RenderedOutput) -> Json:
        source, call = result.draft.source, result.call
        inner = block[key := _key(block, "functionResponse")]
        if inner.get("name") != call.name:
            detail = f"The response to {describe(call)} bears another name."
            self.found("mismatched_id", source, None, detail, "Gave it the call's name.")
        inner = (p.without(inner, ("id",)) if inner.get("id") and not call.call_id else inner) | _named(call)
        inner = self.with_content(inner, "response", source)
        response = inner.get("response")
        if not isinstance(response, dict):
            self.found("invalid_output", source, None, "The response is not an object.", "Put it under output.")
            inner["response"] = {"output": p.as_text(response) if _has_reference(response) else response}
        elif not inner.get("parts") and _has_reference(response):
            self.found("invalid_output", source, None, "A $ref in the response refers to no part.", "Made it text.")
            inner["response"] = {"error" if response.get("error") else "output": p.as_text(response)}
        return block | {key: inner}

    def system_value(self, messages: list[Json]) -> Any:
        return {"parts": [part for message in messages for part in message["parts"]]}


def _key(holder: Json, name: str) -> str:
    return name if holder.get(name) is not None else _SNAKE_CASE[name]


def _get(holder: Json, name: str) -> Any:
    return holder.get(_key(holder, name))


def _named(call: Answerable) -> Json:
    return {"id": call.call_id, "name": call.name} if call.call_id else {"name": call.name}


def _signed(block: Json) -> Json:
    return block | {_SIGNATURE_KEYS["functionCall" not in block]: SKIP_SIGNATURE}


def _payload(response: Any) -> Any:
    """Unwrap what a response holds under the one key that says whether it failed."""
    wrapped = isinstance(response, dict) and len(response) == 1 and ("output" in response or "error" in response)
    return next(iter(response.values())) if wrapped else response


def _has_reference(value: Any) -> bool:
    if isinstance(value, dict):
        return "$ref" in value or any(map(_has_reference, value.values()))
    return isinstance(value, list) and any(map(_has_reference, value))


def _part(block: Json) -> p.Part:
    if block.get("text") is not None:
        return p.text_part(block["text"])
    if blob := p.child(block, _key(block, "inlineData")):
        return p.inline(_get(blob, "mimeType"), blob.get("data"))
    if file := p.child(block, _key(block, "fileData")):
        uri = _get(file, "fileUri")
        held = not isinstance(uri, str) or "generativelanguage.googleapis.com" in uri
        return p.HELD_FILE if held else p.linked(p.as_text(_get(file, "mimeType")), uri)
    name = next((name for name in _HOSTED if _get(block, name) is not None), None)
    return p.hosted(name) if name else p.unknown(next(iter(block), ""))
