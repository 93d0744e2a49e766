"""The rules of OpenAI Chat and its profiles. The default profile changes nothing that `read` calls verbatim."""

from __future__ import annotations

from turnlog.domain import texts
from turnlog.domain.entries import Role
from turnlog.domain.errors import quoted
from turnlog.formats.arguments import WRAPPED, are_cut, as_json_text
from turnlog.formats.base import Format
from turnlog.formats.findings import Finding
from turnlog.formats.ids import legal_name
from turnlog.formats.openai_chat.calls import KEPT_FIELD, lacks_content, read_call, write_function_call
from turnlog.formats.openai_chat.profiles import PROFILES, Profile
from turnlog.formats.parts import Json, Media, Text, are_typed, as_text, joined_text, without
from turnlog.formats.rendering import Draft, RenderedOutput, Renderer, describe
from turnlog.formats.steps import Slot, Step, Stored

_LONGEST_ID = 40  # on some of OpenAI's routes only, so a native id may be longer
_REASONING_FIELDS = ("reasoning_content", "reasoning_details")


class ChatRenderer(Renderer):
    def __init__(self, format: Format, profile: str | None, findings: list[Finding] | None) -> None:
        self._rules = PROFILES[profile] if profile else Profile()
        super().__init__(format, profile, findings, self._rules.ids)
        self._last_role = ""
        self._used: set[str] = set()

    def takes(self, role: Role, media: Media) -> bool:
        return super().takes(role, media) and (media.is_image or self.profile is None)

    def add_input(self, role: Role, draft: Draft) -> None:
        message, source = draft.message, draft.source
        if message.get("content") == [] or (message.get("content") is None and message["role"] != "function"):
            self.found("empty_block", source, None, "The message has no content.", "Made it empty text.")
            message = message | {"content": ""}
        if self.profile is not None and message["role"] not in ("user", "system"):
            self.found("refused_field", source, None, f"The role {message['role']} is refused.", f"Made it {role}.")
            content = joined_text(self.format.parts(message)) if role == "user" else message["content"]
            message = message | {"role": role, "content": content}
        if self._rules.strict_order and self._last_role in ("tool", "assistant"):
            if role == "system":
                detail = f"A system message cannot follow the {self._last_role} role."
                self.found("misplaced_system", source, None, detail, "Made it labelled user text.")
                return self.say([Text(f"{texts.SYSTEM_LABEL}\n{joined_text(self.format.parts(message))}")], source)
            if self._last_role == "tool":
                detail = "A user message follows a tool output directly."
                self.found("missing_turn", source, None, detail, "Put a labelled assistant turn between them.")
                self._add({"role": "assistant", "content": texts.NO_REPLY}, source)
        self._add(message, source)

    def add_response(self, drafts: list[Draft], step: Step) -> None:
        for draft in drafts:
            message, source = draft.message, draft.source
            listed = message.get("tool_calls")
            slots = zip(listed or (), draft.slots, strict=True)
            calls = [self._call(wire, slot, draft) for wire, slot in slots if not slot.dropped]
            if listed == []:
                self.found("empty_block", source, None, "tool_calls is an empty list.", "Removed the field.")
                message = without(message, ("tool_calls",))
            elif listed and calls != listed:
                message = message | {"tool_calls": calls}
            if self.profile is not None and not calls and not message.get("content"):
                if not isinstance(message.get("refusal"), str) or not message["refusal"]:
                    self.found("empty_block", source, None, "The assistant message is empty.", "Removed it.")
                    continue
                self.found("empty_block", source, None, "A refusal has no content.", "Made its text the content.")
                message = message | {"content": message["refusal"]}
            elif lacks_content(message):
                self.found("empty_block", source, None, "The assistant message has no content.", "Gave it empty text.")
                message = message | {"content": ""}
            self._add_assistant(message, source, draft.made)

    def add_results(self, results: list[RenderedOutput], step: Step) -> None:
        for (message, source, *_), call, slot in results:
            if message.get("tool_call_id") != call.call_id:
                message = message | {"tool_call_id": call.call_id}
            message = self.with_content(message, "content", source)
            content = message.get("content")
            if content is None or content == []:
                self.found("empty_block", source, None, "The tool message has no content.", "Gave it empty text.")
                message = message | {"content": ""}
            elif are_typed(content):
                if any(part["type"] != "text" for part in content):
                    self.warn("invalid_output", source, None, "OpenAI takes only text in a tool message.")
            elif not isinstance(content, str):
                self.found("invalid_output", source, None, "The content is neither text nor parts.", "Made it text.")
                message = message | {"content": as_text(content)}
            name = message.get("name")
            is_judged = self._rules.fields is not None or not slot.name
            if is_judged and isinstance(name, str) and legal_name(name) != name:
                self.found("illegal_name", source, None, f"The tool name {quoted(name)} is refused.", "Removed it.")
                message = without(message, ("name",))
            self._add(message, source)

    def _call(self, wire: Json, slot: Slot, draft: Draft) -> Json:
        call, source, block = read_call(wire), draft.source, slot.position
        if call.kind == "custom" and self.profile is not None:
            self.found("refused_field", source, block, "Custom tool calls are refused.", "Made it a function call.")
            call = read_call(wire := write_function_call(call))
        if call.kind == "function":
            given = wire["function"].get("arguments")
            if not isinstance(given, str) or are_cut(call) or (not given and self.profile is not None):
                detail = f"The arguments of {describe(call)} are cut off or not JSON text."
                self.found("invalid_arguments", source, block, detail, WRAPPED)
                wire = wire | {"function": wire["function"] | {"arguments": as_json_text(call)}}
        if not call.name:
            call = self.with_legal_name(call, draft, block)
            wire = wire | {call.kind: wire[call.kind] | {"name": call.name}}
        if self._rules.fields is not None:
            call = self.with_legal_name(call, draft, block)
            plain = write_function_call(call._replace(arguments=wire["function"]["arguments"]))
            if extra := {*wire, *wire["function"]} - {*plain, *plain["function"]}:
                self.remove(
                    "refused_field", "field", source, block, f"The call's field {quoted(min(extra))} is refused."
                )
            if extra or call.name != wire["function"]["name"]:
                wire = plain
        call = self.admit(slot, call, draft, block, longest=_LONGEST_ID if draft.made and not self.profile else 200)
        if self.findings is not None and self.profile is None:
            if call.call_id in self._used:
                self.warn("reused_id", source, block, f"The call {describe(call)} has the id of an earlier turn's.")
            elif len(call.call_id) > _LONGEST_ID:
                self.warn("illegal_id", source, block, f"Some routes refuse an id of over {_LONGEST_ID} characters.")
            self._used.add(call.call_id)
        return wire if wire.get("id") == call.call_id else wire | {"id": call.call_id}

    def _add_assistant(self, message: Json, source: Stored, foreign: bool) -> None:
        # Foreign text may be the first part of a response whose calls are yet to come.
        on_tool_turn = foreign or bool(message.get("tool_calls")) or self._last_role == "tool"
        if self._rules.needs_reasoning and on_tool_turn and message.get("reasoning_content") is None:
            self.found(
                "missing_reasoning", source, None, "A tool turn has no reasoning_content.", "Added an empty one."
            )
            message = message | {"reasoning_content": ""}
        if self._rules.strict_order and message.get("tool_calls") and message.get("content"):
            detail = "Text beside tool calls is refused."
            self.found("refused_field", source, None, detail, "Moved the text to a message before the calls.")
            self._add({"role": "assistant", "content": message["content"]}, source)
            message = message | {"content": None}
        self._add(message, source)

    def _add(self, message: Json, source: Stored) -> None:
        if self.findings is None and KEPT_FIELD in message:
            message = without(message, (KEPT_FIELD,))
        refused = [field for field in _REASONING_FIELDS if field in message] if self._rules.refuses_reasoning else []
        if self._rules.fields is not None:
            refused = [field for field in message if field not in self._rules.fields[message["role"]]]
        for field in refused:
            detail = f"The field {quoted(field)} is refused."
            self.found("refused_field", source, None, detail, "Removed it.")
            if message[field]:
                self.omit("reasoning" if field in _REASONING_FIELDS else "field", source, detail)
        self._last_role = message["role"]
        self.emit(without(message, refused) if refused else message)
