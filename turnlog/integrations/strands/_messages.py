"""Strands' messages as the log's."""

from __future__ import annotations

import json
import mimetypes
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, cast

from strands.tools._tool_helpers import generate_missing_tool_result_content
from strands.types.content import Message
from strands.types.session import decode_bytes_values, encode_bytes_values

from turnlog.domain.texts import LEFT_OUT
from turnlog.formats.frameworks.chat import chat_content, chat_file, chat_output, chat_response, data_in
from turnlog.history_sync import ChatCodec, HistoryItem

_Json = dict[str, Any]


class _Blocks(NamedTuple):
    """An item's value: some of a message's content."""

    message: _Json
    content: list[_Json]


class StrandsMessages(ChatCodec[Message]):
    framework = "strands"

    def split(self, message: Message) -> list[HistoryItem]:
        whole = cast(_Json, message)
        results = [[block] for block in whole["content"] if "toolResult" in block]
        others = [block for block in whole["content"] if "toolResult" not in block]
        return [_item(_Blocks(whole, content)) for content in (results + [others] * bool(others or not results))]

    def join(self, items: Sequence[HistoryItem]) -> list[Message]:
        """The results of one response stand in one message. A message that is left whole is the same object."""
        messages: list[Any] = []
        for _, run in groupby(items, key=lambda item: item.role == "output" or item):
            shares: list[_Blocks] = [item.value for item in run]
            first, content = shares[0].message, [block for share in shares for block in share.content]
            messages.append(first if first["content"] == content else first | {"content": content})
        return messages

    def to_chat(self, item: HistoryItem) -> _Json:
        content = item.value.content
        if item.role == "output":
            return chat_output(item.answers, "\n".join(map(_result_text, content[0]["toolResult"]["content"])))
        if item.role == "user":
            parts = [part for block in content if (part := _chat_part(block))]
            return {"role": "user", "content": chat_content(parts) or ""}
        uses = [block["toolUse"] for block in content if "toolUse" in block]
        calls = [(use["toolUseId"], use["name"], _json(use["input"])) for use in uses]
        return chat_response("".join(block.get("text", "") for block in content), calls)

    def from_chat(self, chat: _Json, id: str, name: str, failed: bool) -> HistoryItem:
        said = chat.get("content") or []
        content: list[_Json] = [{"text": said}] if isinstance(said, str) else [_block(part) for part in said]
        if chat["role"] == "tool":
            status = "error" if failed else "success"
            content = [{"toolResult": {"toolUseId": chat["tool_call_id"], "status": status, "content": content}}]
        for call in chat.get("tool_calls") or ():
            use = {"toolUseId": call["id"], "name": call["function"]["name"]}
            content.append({"toolUse": use | {"input": json.loads(call["function"]["arguments"])}})
        role = "assistant" if chat["role"] == "assistant" else "user"
        return _item(_Blocks({"role": role, "content": content, "tracking_id": id}, content))

    def dump(self, item: HistoryItem) -> Any:
        return json.loads(_json(item.value.message | {"content": item.value.content}))

    def load(self, dumped: Any, chat: _Json) -> HistoryItem:
        message = decode_bytes_values(dumped)
        return _item(_Blocks(message, message["content"]))


def _item(share: _Blocks) -> HistoryItem:
    id = share.message.get("tracking_id")
    if share.content and (result := share.content[0].get("toolResult")):
        call_id, failed = result["toolUseId"], result.get("status") == "error"
        stand_in = share.content == generate_missing_tool_result_content([call_id])
        return HistoryItem("output", share, id, answers=call_id, failed=failed, stand_in=stand_in)
    uses = [block["toolUse"] for block in share.content if "toolUse" in block]
    role = "model" if share.message["role"] == "assistant" else "user"
    return HistoryItem(cast(Any, role), share, id, [(use["toolUseId"], use["name"]) for use in uses])


def _result_text(block: _Json) -> str:
    if "json" in block:
        return _json(block["json"])
    return str(block.get("text", LEFT_OUT))  # of the transcript only: the kept message has it


def _chat_part(block: _Json) -> _Json | None:
    if "text" in block:
        return {"type": "text", "text": block["text"]}
    for kind in ("image", "document", "video", "audio"):
        if data := block.get(kind, {}).get("source", {}).get("bytes"):
            format = block[kind]["format"]
            media_type = mimetypes.types_map.get(f".{format}") if kind == "document" else f"{kind}/{format}"
            return chat_file(media_type or "application/octet-stream", data, block[kind].get("name"))
    return None if "cachePoint" in block else {"type": "text", "text": _json(block)}


def _block(part: _Json) -> _Json:
    match data_in(part):
        case (media_type, data) if media_type.startswith("image/"):
            return {"image": {"format": media_type.removeprefix("image/"), "source": {"bytes": data}}}
        case (media_type, data):
            format = (mimetypes.guess_extension(media_type) or ".txt")[1:]
            return {"document": {"format": format, "name": "file", "source": {"bytes": data}}}
    return {"text": part["text"] if "text" in part else _json(part)}


def _json(value: Any) -> str:
    return json.dumps(encode_bytes_values(value), ensure_ascii=False, default=repr)
