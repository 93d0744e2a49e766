"""LangChain's messages as the log's."""

from __future__ import annotations

import json
from typing import Any, Literal

from langchain_core import messages as lc
from pydantic_core import to_json

from turnlog.domain.entries import Role
from turnlog.integrations._shared.codec import Codec, chat_response


class Messages(Codec[lc.BaseMessage]):
    framework = "langchain"

    def role(self, message: lc.BaseMessage) -> Role:
        if isinstance(message, lc.AIMessage):
            return "model"
        if isinstance(message, lc.ToolMessage):
            return "output"
        return "system" if isinstance(message, lc.SystemMessage) else "user"

    def id(self, message: lc.BaseMessage) -> str | None:
        return message.id

    def calls(self, message: lc.BaseMessage) -> list[tuple[str, str]]:
        return [(c["id"] or "", c["name"]) for c in message.tool_calls] if isinstance(message, lc.AIMessage) else []

    def answers(self, message: Any) -> str:
        return str(message.tool_call_id)

    def failed(self, message: Any) -> bool:
        return bool(message.status == "error")

    def is_stand_in(self, message: lc.BaseMessage) -> bool:
        # deepagents puts its patch ahead of any middleware of the user's, and marks it by nothing but its words.
        return self.failed(message) and f"with id {self.answers(message)} did not complete" in message.text

    def to_chat(self, message: lc.BaseMessage) -> dict[str, Any]:
        if isinstance(message, lc.AIMessage):
            calls = [(c["id"] or "", c["name"], json.dumps(_plain(c["args"]))) for c in message.tool_calls]
            return chat_response(str(message.text), calls)
        if isinstance(message, lc.ToolMessage):
            return {"role": "tool", "tool_call_id": message.tool_call_id, "content": str(message.text)}
        try:
            content = lc.convert_to_openai_messages([message])[0]["content"]
        except ValueError:  # a block that OpenAI Chat lacks
            content = _plain(message.content)
        return {"role": self.role(message), "content": content}

    def from_chat(self, chat: dict[str, Any], id: str, name: str, failed: bool) -> lc.BaseMessage:
        content = chat.get("content") or ""
        if chat["role"] == "tool":
            status: Literal["error", "success"] = "error" if failed else "success"
            return lc.ToolMessage(content, tool_call_id=chat["tool_call_id"], name=name, status=status, id=id)
        if chat["role"] == "assistant":
            return lc.AIMessage(content, additional_kwargs={"tool_calls": chat.get("tool_calls") or []}, id=id)
        return (lc.HumanMessage if chat["role"] == "user" else lc.SystemMessage)(content, id=id)

    def dump(self, message: lc.BaseMessage) -> Any:
        fields = {name: value for name, value in message if value is not None}
        if isinstance(message.content, str):
            fields.pop("content", None)  # the Chat message has it
        return _plain(fields)

    def load(self, dumped: Any, chat: dict[str, Any]) -> lc.BaseMessage:
        data = {"content": chat["content"] or ""} | dumped
        return lc.messages_from_dict([{"type": dumped["type"], "data": data}])[0]


def _plain(value: object) -> Any:
    """Any value as JSON. An artifact may be any object, and must not cost its tool's output."""
    if isinstance(value, dict):
        return {str(key): _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(child) for child in value]
    if value is None or isinstance(value, str | int):
        return value
    return json.loads(to_json(value, fallback=repr, bytes_mode="base64", inf_nan_mode="strings"))
