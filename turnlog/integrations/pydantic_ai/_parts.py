"""pydantic-ai's messages as the log's. One request holds many parts, and the log takes each on its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any

from pydantic_ai import messages as pm

from turnlog.domain import jsonio
from turnlog.formats.frameworks.pydantic_ai import message_id, to_chat
from turnlog.history_sync import ChatCodec, HistoryItem

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Portion:
    """A response, or one part of a request. An output's part may be followed by what its tool added."""

    message: pm.ModelMessage
    parts: tuple[Any, ...] = ()
    restored: bool = False


class PartCodec(ChatCodec[pm.ModelMessage]):
    framework = "pydantic-ai"

    def __init__(self, conversation_id: str | None) -> None:
        self.conversation_id = conversation_id
        self.run_id: str | None = None  # restored messages count as this run's, so `new_messages()` has them

    def split(self, message: pm.ModelMessage) -> list[HistoryItem]:
        if isinstance(message, pm.ModelResponse):
            return [_item(Portion(message))]
        return [_item(Portion(message, (part,))) for part in message.parts]

    def join(self, items: Sequence[HistoryItem]) -> list[pm.ModelMessage]:
        groups: list[list[Portion]] = []
        for portion in (item.value for item in items):
            if portion.parts and groups and groups[-1][-1].parts and _share_a_request(groups[-1][-1], portion):
                groups[-1].append(portion)
            else:
                groups.append([portion])
        return [self._joined(group) for group in groups]

    def to_chat(self, item: HistoryItem) -> dict[str, Any]:
        chat = to_chat(self.dump(item))
        for place, image in _images(item.value.parts).items():
            chat["content"][place] = {"type": "image_url", "image_url": {"url": image.data_uri}}
        return chat

    def from_chat(self, chat: dict[str, Any], id: str, name: str, failed: bool) -> HistoryItem:
        # A time that is the same at each reading, so that the message is known again.
        moment = _EPOCH + timedelta(microseconds=int.from_bytes(blake2b(id.encode(), digest_size=4).digest()))
        content = chat.get("content") or ""
        said = [content] if isinstance(content, str) else [_user_content(part) for part in content]
        text = "\n".join(part for part in said if isinstance(part, str))
        part: Any
        if chat["role"] == "assistant":
            calls = [(call["id"], call.get("function") or call["custom"]) for call in chat.get("tool_calls") or []]
            parts: list[Any] = [pm.TextPart(text)] if text else []
            parts += [pm.ToolCallPart(call["name"], call.get("arguments"), call_id) for call_id, call in calls]
            return _item(Portion(pm.ModelResponse(parts, timestamp=moment), restored=True))
        if chat["role"] == "tool":
            outcome: Any = "failed" if failed else "success"
            part = pm.ToolReturnPart(name, text, chat["tool_call_id"], outcome=outcome)
        elif chat["role"] == "user":
            part = pm.UserPromptPart(content if isinstance(content, str) else said, timestamp=moment)
        else:
            part = pm.SystemPromptPart(text, timestamp=moment)
        return _item(Portion(pm.ModelRequest([part]), (part,), restored=True))

    def dump(self, item: HistoryItem) -> Any:
        whole = item.value.message
        if isinstance(whole, pm.ModelRequest):
            whole = replace(whole, parts=item.value.parts, state="complete")
        dumped = jsonio.parse(pm.ModelMessagesTypeAdapter.dump_json([whole], fallback=repr))[0]
        for place in _images(item.value.parts):
            dumped["parts"][0]["content"][place]["data"] = ""  # the Chat message has it
        return dumped

    def load(self, dumped: Any, chat: dict[str, Any]) -> HistoryItem:
        (message,) = pm.ModelMessagesTypeAdapter.validate_json(jsonio.dumps([dumped]))
        parts: tuple[Any, ...] = tuple(message.parts) if isinstance(message, pm.ModelRequest) else ()
        for place, image in _images(parts).items():
            if not image.data and isinstance(whole := _user_content(chat["content"][place]), pm.BinaryContent):
                image.data = whole.data
        return _item(Portion(message, parts, restored=True))

    def rebuild(self, chat: dict[str, Any], kept: dict[str, Any], name: str, failed: bool) -> HistoryItem:
        """A message is known by its time, so the old one stays."""
        (old,) = pm.ModelMessagesTypeAdapter.validate_json(jsonio.dumps([kept["message"]]))
        new = self.from_chat(chat, kept["id"], name, failed).value.message
        if isinstance(old, pm.ModelResponse):
            return _item(Portion(replace(old, parts=new.parts), restored=True))
        part = replace(new.parts[0], timestamp=getattr(old.parts[0], "timestamp", old.timestamp))
        return _item(Portion(replace(old, parts=[part]), (part,), restored=True))

    def _joined(self, group: list[Portion]) -> pm.ModelMessage:
        own = next((portion for portion in reversed(group) if not portion.restored), None)
        message = (own or group[0]).message
        if isinstance(message, pm.ModelRequest):
            parts = [portion.parts[0] for portion in group]
            said = [part.content for part in parts if isinstance(part, pm.UserPromptPart)]
            parts += [p for portion in group for p in portion.parts[1:] if getattr(p, "content", None) not in said]
            parts.sort(key=lambda part: not isinstance(part, pm.ToolReturnPart))
            if parts != list(message.parts):
                message = replace(message, parts=parts, state="complete")
        if own is None:
            message = replace(message, conversation_id=self.conversation_id, run_id=self.run_id or message.run_id)
        return message


def output_item(*parts: Any) -> HistoryItem:
    return _item(Portion(pm.ModelRequest([]), parts))


def returned(call: pm.ToolCallPart, result: Any) -> HistoryItem:
    """What pydantic-ai will make of a tool's result, once every other tool has finished too."""
    given = result if isinstance(result, pm.ToolReturn) else pm.ToolReturn(result)
    part = pm.ToolReturnPart(
        call.tool_name,
        given.return_value,
        call.tool_call_id,
        metadata=given.metadata,
        tool_kind=call.tool_kind,
        ui_visibility=call.ui_visibility,
    )
    return output_item(part, pm.UserPromptPart(given.content)) if given.content else output_item(part)


def _item(portion: Portion) -> HistoryItem:
    message = portion.message
    if isinstance(message, pm.ModelResponse):
        fields = {"timestamp": _text(message.timestamp), "provider_response_id": message.provider_response_id}
        calls = [(call.tool_call_id, call.tool_name) for call in message.tool_calls]
        return HistoryItem("model", portion, message_id({"kind": "response", **fields}), calls)
    part = portion.parts[0]
    fields = {"timestamp": _text(getattr(part, "timestamp", message.timestamp)), "part_kind": part.part_kind}
    id = message_id({"kind": "request", "parts": [fields]})
    if isinstance(part, pm.ToolReturnPart):
        failed, stand_in = part.outcome != "success", part.outcome == "interrupted"
        return HistoryItem("output", portion, id, answers=part.tool_call_id, failed=failed, stand_in=stand_in)
    return HistoryItem("user" if isinstance(part, pm.UserPromptPart | pm.RetryFeedbackPart) else "system", portion, id)


def _images(parts: Sequence[Any]) -> dict[int, pm.BinaryContent]:
    """The inline images of a user's prompt, by their places in it."""
    content = parts[0].content if parts and isinstance(parts[0], pm.UserPromptPart) else ()
    items = enumerate(() if isinstance(content, str) else content)
    return {place: item for place, item in items if isinstance(item, pm.BinaryContent) and item.is_image}


def _text(moment: datetime | None) -> str | None:
    return None if moment is None else moment.isoformat()


def _share_a_request(last: Portion, portion: Portion) -> bool:
    if portion.message is last.message or isinstance(portion.parts[0], pm.ToolReturnPart):
        return True
    return portion.restored and last.restored


def _user_content(part: dict[str, Any]) -> Any:
    if part.get("type") == "image_url":
        url = part["image_url"]["url"]
        return pm.BinaryContent.from_data_uri(url) if url.startswith("data:") else pm.ImageUrl(url)
    if part.get("type") == "file" and (data := part["file"].get("file_data") or "").startswith("data:"):
        return pm.BinaryContent.from_data_uri(data)
    return part.get("text") or f"[{part.get('type')}]"
