"""LangChain's messages as the log's."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, Literal

from langchain_core import messages as lc
from pydantic_core import to_json

from turnlog.domain.texts import abort_text
from turnlog.formats.frameworks.langchain import to_chat
from turnlog.formats.steps import Output, Step
from turnlog.history_sync import ChatCodec, HistoryItem


class MessageCodec(ChatCodec[lc.BaseMessage]):
    framework = "langchain"

    def split(self, message: lc.BaseMessage) -> list[HistoryItem]:
        if isinstance(message, lc.AIMessage):
            return [HistoryItem("model", message, message.id, [(c["id"] or "", c["name"]) for c in message.tool_calls])]
        if isinstance(message, lc.ToolMessage):
            call_id, failed = message.tool_call_id, message.status == "error"
            patch = failed and _is_patch(message)
            return [HistoryItem("output", message, message.id, answers=call_id, failed=failed, stand_in=patch)]
        return [HistoryItem("system" if isinstance(message, lc.SystemMessage) else "user", message, message.id)]

    def join(self, items: Sequence[HistoryItem]) -> list[lc.BaseMessage]:
        return [item.value for item in items]

    def order(self, step: Step, as_sent: list[Output]) -> list[Output]:
        """LangGraph applies a step's writes in the order of its calls, also after an interrupt."""
        places = {slot.key: place for place, slot in enumerate(step.calls)}
        return sorted(as_sent, key=lambda output: places.get(output.call.key, len(places)))

    def to_chat(self, item: HistoryItem) -> dict[str, Any]:
        message = item.value
        fields = {name: getattr(message, name, None) for name in ("type", "content", "tool_calls", "tool_call_id")}
        return to_chat(_plain(fields))

    def from_chat(self, chat: dict[str, Any], id: str, name: str, failed: bool) -> HistoryItem:
        content = chat.get("content") or ""
        message: lc.BaseMessage
        if chat["role"] == "tool":
            status: Literal["error", "success"] = "error" if failed else "success"
            message = lc.ToolMessage(content, tool_call_id=chat["tool_call_id"], name=name, status=status, id=id)
        elif chat["role"] == "assistant":
            message = lc.AIMessage(content, additional_kwargs={"tool_calls": chat.get("tool_calls") or []}, id=id)
        else:
            message = (lc.HumanMessage if chat["role"] == "user" else lc.SystemMessage)(content, id=id)
        return self.split(message)[0]

    def dump(self, item: HistoryItem) -> Any:
        fields = {name: value for name, value in item.value if value is not None}
        if isinstance(content := item.value.content, str) or (content and content == self.to_chat(item)["content"]):
            fields.pop("content", None)  # the Chat message has it
        return _plain(fields)

    def load(self, dumped: Any, chat: dict[str, Any]) -> HistoryItem:
        data = {"content": chat["content"] or ""} | dumped
        return self.split(lc.messages_from_dict([{"type": dumped["type"], "data": data}])[0])[0]


def _is_patch(output: lc.ToolMessage) -> bool:
    """deepagents and `turnlog rescue` patch a hanging call without the log. Nothing but its words marks their patch."""
    if output.text == abort_text("hanging", "unknown"):
        return not (output.id or "").startswith("turnlog-")  # else it is the log's own abort
    return f"with id {output.tool_call_id} did not complete" in output.text


def _plain(value: object) -> Any:
    """Any value as JSON. An artifact may be any object, and must not cost its tool's output."""
    if isinstance(value, dict):
        return {str(key): _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(child) for child in value]
    if value is None or isinstance(value, str | int):
        return value
    return json.loads(to_json(value, fallback=repr, bytes_mode="base64", inf_nan_mode="strings"))
