"""The Vercel AI SDK's two shapes: the `ModelMessage` that a model call takes, and the `UIMessage` that a chat saves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from turnlog.doctor.shapes.pieces import (
    ChatPiece,
    Mended,
    NewCall,
    PieceShape,
    chat_output,
    chat_response,
    objects_in,
    text_in,
    with_calls_at,
)
from turnlog.domain import texts
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidMessage, quoted
from turnlog.formats.arguments import read_arguments
from turnlog.formats.parts import PDF, Json, as_text, child, type_of, without

_DENIED = "The tool call was denied."
_OPEN_STATES = ("input-streaming", "input-available", "approval-requested", "approval-responded")
_CLOSED_STATES = ("output-available", "output-error", "output-denied")


class ModelMessageShape(PieceShape):
    name = "ai-sdk"

    def split(self, message: Json) -> Iterable[ChatPiece]:
        role = _role(message, ("system", "user", "assistant", "tool"))
        if isinstance(message.get("content"), str) and role != "tool":
            return [ChatPiece(message, {"role": role, "content": message["content"]})]
        parts = _parts(message, "content")
        if role == "tool":
            pieces = [_result(part, place) for place, part in enumerate(parts)]
            return pieces or [ChatPiece(message, None)]
        if role != "assistant":
            return [ChatPiece(message, {"role": role, "content": _chat_content(parts)})]
        hosted = {text_in(part, "toolCallId") for part in parts if type_of(part) == "tool-result"}
        places = [
            place
            for place, part in enumerate(parts)
            if type_of(part) == "tool-call"
            and not (part.get("providerExecuted") or text_in(part, "toolCallId") in hosted)
        ]
        return [ChatPiece(message, _response(parts, places), call_blocks=places)]

    def pieces(self, messages: list[Json]) -> list[ChatPiece]:
        """Add what only the whole history tells: the results of the provider's own tools, and what is approved."""
        pieces = super().pieces(messages)
        last = messages[-1]["content"] if messages and messages[-1]["role"] == "tool" else []
        answered = [part.get("approvalId") for part in last if type_of(part) == "tool-approval-response"]
        hosted: list[Any] = []
        for number, piece in enumerate(pieces):
            if piece.block is not None and piece.value.get("toolCallId") in hosted:
                pieces[number] = replace(piece, chat=None)
            elif piece.block is None and isinstance(parts := piece.value["content"], list):
                if piece.value["role"] == "assistant":
                    hosted = [part.get("toolCallId") for part in parts if part.get("providerExecuted")]
                approved = [as_text(p.get("toolCallId")) for p in parts if p.get("approvalId", "") in answered]
                pieces[number] = replace(piece, approved=approved)
        return pieces

    def with_calls(self, response: ChatPiece, calls: Sequence[NewCall | None]) -> Any:
        return response.value | {
            "content": with_calls_at(response.value["content"], response.call_blocks, calls, "toolCallId", "toolName")
        }

    def with_output_id(self, output: ChatPiece, call_id: str) -> Any:
        return output.value | {"toolCallId": call_id}

    def failed_output(self, response: ChatPiece, call: CallSpec, text: str) -> Json:
        part = {"type": "tool-result", "toolCallId": call.call_id, "toolName": call.name}
        if "args" in response.value["content"][response.call_blocks[0]]:  # version 4
            return part | {"result": text, "isError": True}
        return part | {"output": {"type": "error-text", "value": text}}

    def as_user_message(self, output: ChatPiece, text: str, message: Json) -> Json:
        files = [_as_user_part(item) for item in _content_items(output.value) if type_of(item) != "text"]
        return {"role": "user", "content": [{"type": "text", "text": text}, *files] if files else text}

    def join(self, group: list[Mended], message: Json) -> Any:
        if group[0].piece.block is None and not group[0].made:
            return group[0].value
        return (message if message["role"] == "tool" else {"role": "tool"}) | {"content": [e.value for e in group]}


class UiMessageShape(PieceShape):
    """An assistant's message has several steps, each a response. One part holds both a call and its output."""

    name = "ai-sdk-ui"

    def split(self, message: Json) -> Iterable[ChatPiece]:
        role, parts = _role(message, ("system", "user", "assistant")), _parts(message, "parts")
        if role != "assistant":
            return [ChatPiece(parts, {"role": role, "content": _chat_content(parts)})]
        starts = [place for place, part in enumerate(parts) if place and type_of(part) == "step-start"]
        return [piece for start, end in pairwise([0, *starts, len(parts)]) for piece in _step(parts[start:end], start)]

    def pieces(self, messages: list[Json]) -> list[ChatPiece]:
        """The SDK acts on the answers to approvals in the last step, when the chat goes on."""
        pieces = super().pieces(messages)
        steps = [number for number, piece in enumerate(pieces) if isinstance(piece.value, list) and piece.chat]
        if steps:
            last = pieces[steps[-1]]
            answered = [part for part in last.value if _is_call(part) and part["state"] == "approval-responded"]
            pieces[steps[-1]] = replace(last, approved=[part["toolCallId"] for part in answered])
        return pieces

    def with_calls(self, response: ChatPiece, calls: Sequence[NewCall | None]) -> list[Json]:
        places = [place - (response.block or 0) for place in response.call_blocks]
        return with_calls_at(response.value, places, calls, "toolCallId", "toolName")

    def with_output_id(self, output: ChatPiece, call_id: str) -> Any:
        return output.value  # it is the call's own part, which has the new id already

    def failed_output(self, response: ChatPiece, call: CallSpec, text: str) -> tuple[str, str]:
        return call.call_id, text

    def as_user_message(self, output: ChatPiece, text: str, message: Json) -> Json:
        raise AssertionError("An output is in its call's own part, and so never strays.")

    def groups(self, mended: list[Mended]) -> Iterator[list[Mended]]:
        in_order = sorted(mended, key=lambda each: each.piece.index)
        return (list(group) for _, group in groupby(in_order, lambda each: each.piece.index))

    def join(self, group: list[Mended], message: Json) -> Json:
        failures = {(each.piece, each.value[0]): each.value[1] for each in group if each.made}
        parts = []
        for step in (each for each in group if not each.is_output):
            for part in step.value:
                text = failures.get((step.piece, part["toolCallId"])) if _is_call(part) else None
                parts.append(part if text is None else _failed(part, text))
        return message | {"parts": parts}


def _role(message: Json, roles: tuple[str, ...]) -> str:
    if (role := message.get("role")) not in roles:
        raise InvalidMessage(f"the role {quoted(role)} is not one of {', '.join(roles)}")
    if message.get("tool_calls") or message.get("tool_call_id"):
        raise InvalidMessage("tool_calls and tool_call_id belong to openai-chat")
    return str(role)


def _parts(message: Json, key: str) -> list[Json]:
    parts = objects_in(message, key)
    for part in parts:
        if text_in(part, "type", required=True) in ("tool_use", "tool_result"):
            raise InvalidMessage(f"a {part['type']} block belongs to the anthropic format")
    return parts


def _response(parts: list[Json], places: Iterable[int]) -> Json:
    calls = []
    for part in (parts[place] for place in places):
        name = type_of(part).removeprefix("tool-") if "state" in part and part["type"] != "dynamic-tool" else None
        name = name or text_in(part, "toolName")
        arguments: Any = next((part[key] for key in ("input", "args", "rawInput") if part.get(key) is not None), {})
        calls.append((text_in(part, "toolCallId"), name, as_text(arguments)))
    return chat_response("".join(text_in(part, "text") for part in parts if type_of(part) == "text"), calls)


def _chat_content(parts: list[Json]) -> Any:
    if any("toolCallId" in part for part in parts):
        raise InvalidMessage("a user or system message cannot hold a tool's call or result")
    said = [_chat_part(part) for part in parts if not type_of(part).startswith(("data-", "step-"))]
    return said[0]["text"] if len(said) == 1 and "text" in said[0] else said or ""


def _chat_part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": text_in(part, "text", required=True)}
    media_type = text_in(part, "mediaType") or text_in(part, "mimeType")
    url = part.get("url") or part.get("image") or part.get("data")
    if isinstance(url, str) and media_type and not url.startswith(("data:", "http://", "https://")):
        url = f"data:{media_type};base64,{url}"
    if isinstance(url, str) and url.startswith(("data:", "http://", "https://")):
        if part["type"] == "image" or media_type.startswith("image/"):
            return {"type": "image_url", "image_url": {"url": url}}
        if url.startswith("data:"):
            name = part.get("filename") or ("document.pdf" if media_type == PDF else "file")
            return {"type": "file", "file": {"filename": name, "file_data": url}}
    return {"type": "text", "text": texts.LEFT_OUT}


def _result(part: Json, place: int) -> ChatPiece:
    """Read one part of a tool message."""
    if type_of(part) != "tool-result":
        return ChatPiece(part, None, block=place)
    output = child(part, "output")
    kind, value = type_of(output), output.get("value", part.get("output", part.get("result")))
    if kind == "execution-denied":
        value = output.get("reason") or _DENIED
    elif kind == "content":
        value = "\n".join(text_in(i, "text") if type_of(i) == "text" else texts.LEFT_OUT for i in _content_items(part))
    failed = kind.startswith(("error", "execution-denied")) or part.get("isError") is True
    return ChatPiece(part, chat_output(text_in(part, "toolCallId"), read_arguments(value)), block=place, failed=failed)


def _content_items(result: Json) -> list[Json]:
    output = child(result, "output")
    return objects_in(output, "value") if type_of(output) == "content" else []


def _as_user_part(item: Json) -> Json:
    if "data" in item and "mediaType" in item:
        return without(item, ("type",)) | {"type": "file"}
    if type_of(item) == "image-url":
        return {"type": "image", "image": item.get("url")}
    return {"type": "text", "text": as_text(item)}


def _is_call(part: Json) -> bool:
    """Say whether a UI part is a call that the application answers. The SDK does not send one that is half written."""
    if not (type_of(part).startswith("tool-") or type_of(part) == "dynamic-tool"):
        return False
    if part.get("state") not in _OPEN_STATES + _CLOSED_STATES:
        raise InvalidMessage(f"a tool part has the unknown state {quoted(part.get('state'))}")
    if not text_in(part, "toolCallId"):
        raise InvalidMessage("each tool part needs a toolCallId")
    return part["state"] != "input-streaming" and not part.get("providerExecuted")


def _step(parts: list[Json], start: int) -> Iterator[ChatPiece]:
    places = [place for place, part in enumerate(parts) if _is_call(part)]
    if len({parts[place]["toolCallId"] for place in places}) < len(places):
        # Calls that share an id take outputs in order, so those that have one must come first.
        places.sort(key=lambda place: parts[place]["state"] in _OPEN_STATES)
    chat = _response(parts, places)
    yield ChatPiece(
        parts, chat if places or chat["content"] else None, block=start, call_blocks=[start + p for p in places]
    )
    for place in places:
        part = parts[place]
        if part["state"] in _CLOSED_STATES:
            denial = child(part, "approval").get("reason") or _DENIED
            value = denial if part["state"] == "output-denied" else part.get("errorText", part.get("output"))
            chat = chat_output(part["toolCallId"], read_arguments(value))
            yield ChatPiece(part, chat, block=start + place, failed=part["state"] != "output-available")


def _failed(part: Json, text: str) -> Json:
    approved = child(part, "approval").get("approved")
    if approved is False:
        return part | {"state": "output-denied"}
    # The SDK refuses an approval that was not granted on a part that has an output.
    return (part if approved else without(part, ("approval",))) | {"state": "output-error", "errorText": text}
