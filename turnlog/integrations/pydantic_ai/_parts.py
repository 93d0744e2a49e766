"""pydantic-ai's messages as the log's. One request holds many parts, and the log takes each on its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any

from pydantic_ai import messages as pm

from turnlog.domain import jsonio
from turnlog.domain.entries import Role
from turnlog.integrations._shared.codec import Codec, chat_response

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Piece:
    """A response, or one part of a request. An output's part may be followed by what its tool added."""

    message: pm.ModelMessage
    parts: tuple[Any, ...] = ()
    restored: bool = False


def split(messages: Sequence[pm.ModelMessage]) -> list[Piece]:
    pieces = []
    for message in messages:
        if isinstance(message, pm.ModelResponse):
            pieces.append(Piece(message))
        else:
            pieces += [Piece(message, (part,)) for part in message.parts]
    return pieces


def join(pieces: Sequence[Piece], conversation_id: str | None, run_id: str | None) -> list[pm.ModelMessage]:
    """Undo `split`. With a `run_id`, restored messages count as that run's, so `new_messages()` has them."""
    groups: list[list[Piece]] = []
    for piece in pieces:
        if piece.parts and groups and groups[-1][-1].parts and _share_a_request(groups[-1], piece):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    messages = []
    for group in groups:
        own = next((piece for piece in reversed(group) if not piece.restored), None)
        message = (own or group[0]).message
        if isinstance(message, pm.ModelRequest):
            parts = [piece.parts[0] for piece in group]
            said = [part.content for part in parts if isinstance(part, pm.UserPromptPart)]
            parts += [p for piece in group for p in piece.parts[1:] if getattr(p, "content", None) not in said]
            parts.sort(key=lambda part: not isinstance(part, pm.ToolReturnPart))
            if parts != list(message.parts):
                message = replace(message, parts=parts, state="complete")
        if own is None:
            message = replace(message, conversation_id=conversation_id, run_id=run_id or message.run_id)
        messages.append(message)
    return messages


def _share_a_request(group: list[Piece], piece: Piece) -> bool:
    if piece.message is group[-1].message or isinstance(piece.parts[0], pm.ToolReturnPart):
        return True
    return piece.restored and group[-1].restored


def output_piece(call: pm.ToolCallPart, result: Any) -> Piece:
    """What pydantic-ai will make of a tool's result, once every other tool has finished too."""
    returned = result if isinstance(result, pm.ToolReturn) else pm.ToolReturn(result)
    parts: list[Any] = [
        pm.ToolReturnPart(
            call.tool_name, returned.return_value, call.tool_call_id, metadata=returned.metadata,
            tool_kind=call.tool_kind, ui_visibility=call.ui_visibility,
        )
    ]  # fmt: skip
    if returned.content:
        parts.append(pm.UserPromptPart(returned.content))
    return Piece(pm.ModelRequest([]), tuple(parts))


class Pieces(Codec[Piece]):
    framework = "pydantic-ai"

    def role(self, message: Piece) -> Role:
        if not message.parts:
            return "model"
        if isinstance(message.parts[0], pm.ToolReturnPart):
            return "output"
        return "user" if isinstance(message.parts[0], pm.UserPromptPart | pm.RetryFeedbackPart) else "system"

    def id(self, message: Piece) -> str | None:
        # Its messages have no ids, but their times are to the microsecond.
        moment: datetime | None
        if isinstance(response := message.message, pm.ModelResponse):
            moment, kind = response.timestamp, response.provider_response_id
        else:
            moment, kind = getattr(message.parts[0], "timestamp", response.timestamp), message.parts[0].part_kind
        if moment is None:
            return None
        return blake2b(jsonio.dumps([moment.timestamp(), kind]), digest_size=12).hexdigest()

    def calls(self, message: Piece) -> list[tuple[str, str]]:
        if not isinstance(message.message, pm.ModelResponse):
            return []
        return [(call.tool_call_id, call.tool_name) for call in message.message.tool_calls]

    def answers(self, message: Piece) -> str:
        return str(message.parts[0].tool_call_id)

    def failed(self, message: Piece) -> bool:
        return bool(message.parts[0].outcome != "success")

    def is_stand_in(self, message: Piece) -> bool:
        return bool(message.parts[0].outcome == "interrupted")

    def to_chat(self, message: Piece) -> dict[str, Any]:
        if isinstance(response := message.message, pm.ModelResponse):
            calls = [(call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in response.tool_calls]
            return chat_response(response.text or "", calls)
        part = message.parts[0]
        if isinstance(part, pm.ToolReturnPart):
            text = part.model_response_str(wrap_if_error=False)
            return {"role": "tool", "tool_call_id": part.tool_call_id, "content": text}
        content = part.model_response() if isinstance(part, pm.RetryFeedbackPart) else getattr(part, "content", None)
        if isinstance(part, pm.UserPromptPart) and not isinstance(content, str):
            return {"role": "user", "content": [_chat_part(item) for item in part.content]}
        return {"role": self.role(message), "content": content if isinstance(content, str) else f"[{part.part_kind}]"}

    def from_chat(self, chat: dict[str, Any], id: str, name: str, failed: bool) -> Piece:
        # A time that is the same at each reading, so that the message is known again.
        moment = _EPOCH + timedelta(microseconds=int.from_bytes(blake2b(id.encode(), digest_size=4).digest()))
        content = chat.get("content") or ""
        items = [content] if isinstance(content, str) else [_user_content(part) for part in content]
        text = "\n".join(item for item in items if isinstance(item, str))
        part: Any
        if chat["role"] == "assistant":
            calls = [(call["id"], call.get("function") or call["custom"]) for call in chat.get("tool_calls") or []]
            parts: list[Any] = [pm.TextPart(text)] if text else []
            parts += [pm.ToolCallPart(call["name"], call.get("arguments"), call_id) for call_id, call in calls]
            return Piece(pm.ModelResponse(parts, timestamp=moment), restored=True)
        if chat["role"] == "tool":
            outcome: Any = "failed" if failed else "success"
            part = pm.ToolReturnPart(name, text, chat["tool_call_id"], outcome=outcome)
        elif chat["role"] == "user":
            part = pm.UserPromptPart(content if isinstance(content, str) else items, timestamp=moment)
        else:
            part = pm.SystemPromptPart(text, timestamp=moment)
        return Piece(pm.ModelRequest([part]), (part,), restored=True)

    def dump(self, message: Piece) -> Any:
        whole = message.message
        if isinstance(whole, pm.ModelRequest):
            whole = replace(whole, parts=message.parts, state="complete")
        return jsonio.parse(pm.ModelMessagesTypeAdapter.dump_json([whole], fallback=repr))[0]

    def load(self, dumped: Any, chat: dict[str, Any]) -> Piece:
        (message,) = pm.ModelMessagesTypeAdapter.validate_json(jsonio.dumps([dumped]))
        return Piece(message, tuple(message.parts) if isinstance(message, pm.ModelRequest) else (), restored=True)


def _chat_part(item: Any) -> dict[str, Any]:
    if isinstance(item, pm.ImageUrl):
        return {"type": "image_url", "image_url": {"url": item.url}}
    if isinstance(item, str | pm.TextContent):
        return {"type": "text", "text": item if isinstance(item, str) else item.content}
    return {"type": "text", "text": f"[{item.kind} {getattr(item, 'identifier', '')}]"}  # the file is stored once


def _user_content(part: dict[str, Any]) -> Any:
    if part.get("type") == "image_url":
        url = part["image_url"]["url"]
        return pm.BinaryContent.from_data_uri(url) if url.startswith("data:") else pm.ImageUrl(url)
    return part.get("text") or f"[{part.get('type')}]"
