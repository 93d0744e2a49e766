"""The rules of OpenAI Responses."""

from __future__ import annotations

import re
from hashlib import blake2b

from turnlog.domain import jsonio, texts
from turnlog.domain.entries import CallSpec, Role
from turnlog.domain.errors import quoted
from turnlog.formats.arguments import WRAPPED, are_cut, as_json_text
from turnlog.formats.base import Format
from turnlog.formats.findings import Finding
from turnlog.formats.ids import STORABLE, IdRule
from turnlog.formats.json_values import Json, are_typed, as_text, type_of, without
from turnlog.formats.openai_responses import kinds
from turnlog.formats.openai_responses.kinds import is_message
from turnlog.formats.openai_responses.limits import ID_PREFIXES, LONGEST_ID
from turnlog.formats.parts import Text
from turnlog.formats.rendering import Draft, RenderedOutput, Renderer, describe, dump
from turnlog.formats.steps import Step, Stored

NO_ID = "__fake_id__"  # what the Agents SDK gives each item that it makes of another provider's answer
_OPENAI_REASONING_ID = re.compile(r"rs_\w+")
_IDS = IdRule(re.compile(f"{STORABLE}{{1,{LONGEST_ID}}}"), unique=True)
_ID_IS_OPTIONAL = ("function_call", "custom_tool_call", "shell_call", "apply_patch_call")
_OUTPUT_SHAPES: dict[str, type] = {"shell": list, "computer": dict}


def mistyped(message: Json) -> list[int]:
    """Find the text parts of a message that have the other side's type, or that of OpenAI Chat."""
    content = message.get("content")
    wrong = ("text", "input_text" if message["role"] == "assistant" else "output_text")
    return [index for index, part in enumerate(content) if part["type"] in wrong] if isinstance(content, list) else []


def without_link(item: Json) -> Json:
    """Drop the id of an item whose reasoning has gone, by which the provider would ask for that."""
    return without(item, ("id",)) if is_message(item) or type_of(item) in _ID_IS_OPTIONAL else item


class ResponsesRenderer(Renderer):
    def __init__(self, format: Format, profile: str | None, findings: list[Finding] | None) -> None:
        super().__init__(format, profile, findings, _IDS)
        self._item_ids: set[str] = set()
        self._reasonings: set[tuple[str, str]] = set()  # by id and content, since xAI gives several one id
        self._reasons = False  # the history holds reasoning, so its model is one that needs it
        self._unreasoned: list[int] = []
        self._trigger: Stored | None = None  # the source of the last item, if that asks for a compaction

    def feed(self, step: Step) -> None:
        if self._trigger is not None:
            detail = "A compaction_trigger is taken only as the last item."
            self.remove("misplaced_compaction", "setting", self._trigger, None, detail)
            self.messages.pop()
            self._trigger = None
        super().feed(step)

    def fits(self, message: Json, call: CallSpec) -> bool:
        if call.kind == "tool_search" and message["type"] == "function_call_output":
            return True
        shaped = isinstance(message.get("output"), _OUTPUT_SHAPES.get(call.kind, object))
        return shaped and message["type"] == kinds.KINDS[call.kind].output

    def takes_text(self, call: CallSpec) -> bool:
        return kinds.KINDS[call.kind].takes_text

    def add_input(self, role: Role, draft: Draft) -> None:
        item, source = draft.message, draft.source
        if not is_message(item) and self._is_repeated(item):
            self.remove("reused_id", "setting", source, None, f"The item {quoted(item['id'])} is there twice.")
        elif self._has_content(draft):
            self._add(self._retyped(item, source) if is_message(item) else item, source)
            self._trigger = source if item.get("type") == kinds.TRIGGER else None

    def add_response(self, drafts: list[Draft], step: Step) -> None:
        held: list[Draft] = []  # reasoning, until the item that must follow it is there
        reasoned = unlinked = False
        for draft in drafts:
            item, source, name = draft.message, draft.source, type_of(draft.message)
            if any(slot.dropped for slot in draft.slots) or not self._has_content(draft):
                continue
            if name == "reasoning" and self._is_foreign(item, source):
                unlinked = unlinked or (not reasoned and not held)
                continue
            if item.get("id") == NO_ID:
                self.found("illegal_id", source, None, f"The item id {NO_ID} is no real one.", "Removed the item id.")
                item = without(item, ("id",))
            if self._is_repeated(item):
                kind = "reasoning" if name == "reasoning" else "hosted_tool"
                self.remove("reused_id", kind, source, None, f"The item {quoted(item['id'])} is there twice.")
                unlinked = unlinked or (name == "reasoning" and not reasoned and not held)
                continue
            if name == "reasoning":
                held.append(draft)
                continue
            if _has_open_check(draft, step):
                unlinked = unlinked or (bool(held) and not reasoned)
                self._strand(held)
                item = self._without_checks(item, source)
            for reasoning in held:
                self._add_reasoning(reasoning)
            reasoned, held = reasoned or bool(held), []
            if unlinked and not reasoned:
                item = without_link(item)
            if kind_of_call := kinds.call_kind(item):
                item = self._call(kind_of_call, item, draft)
                if self.findings is not None and not reasoned and name == "function_call" and item.get("id"):
                    self._unreasoned.append(source.version)
            elif is_message(item):
                item = self._retyped(item, source)
            self._add(item, source)
        self._strand(held)

    def add_results(self, results: list[RenderedOutput], step: Step) -> None:
        notes = []
        for (item, source, *_), call, _ in results:
            kind = kinds.KINDS[call.kind]
            if item.get(field := kinds.output_id_field(kind, item)) != call.call_id:
                item = item | {field: call.call_id}
            if kinds.NOTE in item:
                notes.append((f"{texts.note_label(call.name, call.call_id)}\n{item[kinds.NOTE]}", source))
                item = without(item, (kinds.NOTE,))
            if call.kind in ("function", "custom"):
                item = self.with_content(item, "output", source)
            output = item.get("output")
            if call.kind in ("function", "custom") and not isinstance(output, str) and not are_typed(output):
                self.found("invalid_output", source, None, "The output is neither text nor parts.", "Made it text.")
                item = item | {"output": "" if output is None else as_text(output)}
            if call.kind == "local_shell":
                self.emit(item)  # its `id` is the call's
            else:
                self._add(item, source)
        for note, source in notes:
            self.say([Text(note)], source)

    def finish(self) -> list[Json]:
        for index in self._unreasoned if self._reasons else ():
            detail = "The call has an item id but no reasoning before it, which a reasoning model may refuse."
            self.warn("missing_reasoning", Stored("", b"", index), None, detail)
        return super().finish()

    def _has_content(self, draft: Draft) -> bool:
        if empty := is_message(draft.message) and draft.message.get("content") in (None, []):
            self.found("empty_block", draft.source, None, "The message has no content.", "Removed it.")
        elif empty := draft.message.get("type") == "compaction" and not draft.message.get("encrypted_content"):
            self.remove("empty_block", "compaction", draft.source, None, "The compaction is empty.")
        return not empty

    def _without_checks(self, item: Json, source: Stored) -> Json:
        """Only a person may acknowledge a safety check. By the call's old id, OpenAI would find its own copy of it."""
        detail = "The call has a pending safety check, and no result that could acknowledge it."
        self.found("unacknowledged_check", source, None, detail, "Removed the check, and gave the item a new id.")
        self.omit("field", source, detail)
        digest = blake2b(dump(item), digest_size=12).hexdigest()
        return item | {"id": f"cu_{digest}", "pending_safety_checks": []}

    def _is_repeated(self, item: Json) -> bool:
        """Say whether this is a second copy of an item that cannot go without its id."""
        if is_message(item) or kinds.call_kind(item) or kinds.is_unprompted(item):
            return False
        if not isinstance(item_id := item.get("id"), str):
            return False
        if type_of(item) != "reasoning":
            return item_id in self._item_ids
        repeated = (mark := self._mark(item)) in self._reasonings
        self._reasonings.add(mark)
        return repeated

    def _mark(self, reasoning: Json) -> tuple[str, str]:
        content = None if may_be_openais(reasoning) else as_text(reasoning.get("encrypted_content"))
        return as_text(reasoning.get("id")), blake2b(jsonio.dumps(content), digest_size=12).hexdigest()

    def _is_foreign(self, reasoning: Json, source: Stored) -> bool:
        """Say whether a reasoning item must go because another provider wrote it."""
        is_plain = bool(reasoning.get("content")) and not reasoning.get("encrypted_content")
        detail = "The reasoning is another provider's, and OpenAI refuses it."
        if reasoning.get("id") == NO_ID or (self.profile and (is_plain or not may_be_openais(reasoning))):
            self.remove("unsigned_reasoning", "reasoning", source, None, detail)
            return True
        return False

    def _strand(self, held: list[Draft]) -> None:
        for draft in held:
            self._reasonings.discard(self._mark(draft.message))
            detail = "The reasoning item lacks the item that must follow it."
            self.remove("stranded_reasoning", "reasoning", draft.source, None, detail)
        held.clear()

    def _add_reasoning(self, draft: Draft) -> None:
        self._reasons = True
        if not draft.message.get("encrypted_content"):
            detail = "The reasoning has no encrypted_content, so OpenAI takes it only if it has stored it."
            self.warn("unsigned_reasoning", draft.source, None, detail)
        refused = ("status", "created_by") if may_be_openais(draft.message) else ()
        self.emit(self._without_fields(draft.message, draft.source, refused))

    def _call(self, kind: kinds.Kind, item: Json, draft: Draft) -> Json:
        call = kinds.read_call(kind, item)
        if kind.name == "function" and (not isinstance(item.get("arguments"), str) or are_cut(call)):
            detail = f"The arguments of {describe(call)} are cut off or not JSON text."
            self.found("invalid_arguments", draft.source, None, detail, WRAPPED)
            item = item | {"arguments": as_json_text(call)}
            call = kinds.read_call(kind, item)
        is_named = kind.name in ("function", "custom")
        if is_named and (shorter := self.shorter_arguments(call, draft, None)) is not None:
            item = item | {str(kind.arguments): shorter}
        if is_named or not call.name:
            call = self.with_legal_name(call, draft, None)
            item = item if call.name == item["name"] else item | {"name": call.name}
        call = self.admit(draft.slots[0], call, draft, None)
        field = kinds.call_id_field(kind)
        return item if item.get(field) == call.call_id else item | {field: call.call_id}

    def _retyped(self, item: Json, source: Stored) -> Json:
        if not (places := mistyped(item)):
            return item
        content = list(item["content"])
        for index in places:
            if item["role"] == "assistant":
                part = content[index] | {"type": "output_text", "annotations": []}
            else:
                part = without(content[index], ("annotations", "logprobs")) | {"type": "input_text"}
            detail = f"A part of the {item['role']} role has the type {content[index]['type']}."
            self.found("refused_field", source, index, detail, f"Made it {part['type']}.")
            content[index] = part
        return item | {"content": content}

    def _add(self, item: Json, source: Stored) -> None:
        if isinstance(item_id := item.get("id"), str):
            name = type_of(item)
            optional = is_message(item) or name in _ID_IS_OPTIONAL or kinds.output_kind(item) is not None
            prefix = ID_PREFIXES.get(name or "message", "")
            misnamed = not item_id.startswith(prefix)
            is_judged = self.profile is not None or name == "function_call"
            illegal = len(item_id) > LONGEST_ID or item_id == NO_ID or (misnamed and is_judged)
            if misnamed and not illegal:
                self.warn("illegal_id", source, None, f"OpenAI refuses an item id that does not begin with {prefix}.")
            if optional and (illegal or item_id in self._item_ids):
                detail = f"The item id {quoted(item_id)} is {'refused' if illegal else 'that of an earlier item'}."
                self.found("illegal_id" if illegal else "reused_id", source, None, detail, "Removed the item id.")
                item = without(item, ("id",))
            else:
                self._item_ids.add(item_id)
        self.emit(self._without_fields(item, source, ("created_by",)))

    def _without_fields(self, item: Json, source: Stored, fields: tuple[str, ...]) -> Json:
        if present := [field for field in fields if field in item]:
            self.found("refused_field", source, None, f"Only a response may hold {present[0]}.", "Removed the field.")
        return without(item, present) if present else item


def _has_open_check(draft: Draft, step: Step) -> bool:
    """Say whether it is a call with a pending safety check, which was aborted or has failed."""
    if not draft.slots or not draft.message.get("pending_safety_checks"):
        return False
    return any(output.call.key == draft.slots[0].key and output.is_error and output.built for output in step.outputs)


def may_be_openais(reasoning: Json) -> bool:
    item_id = reasoning.get("id")
    return not isinstance(item_id, str) or _OPENAI_REASONING_ID.fullmatch(item_id) is not None
