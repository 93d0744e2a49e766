"""Writing the OpenAI Chat messages and file parts in which the frameworks' messages are stored."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import Any

from turnlog.domain.errors import InvalidMessage, quoted
from turnlog.formats.json_values import Json


def chat_file(media_type: str, data: bytes, name: str | None = None) -> dict[str, Any]:
    url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": name or "file", "file_data": url}}


def data_in(part: dict[str, Any]) -> tuple[str, bytes] | None:
    """Undo `chat_file`: the media type and the bytes, if a part holds any."""
    url = part.get("image_url", {}).get("url") or part.get("file", {}).get("file_data") or ""
    found = re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL)
    return (found[1], base64.b64decode(found[2])) if found else None


def chat_content(parts: list[dict[str, Any]]) -> str | list[dict[str, Any]]:
    """A lone text is written as a string, which every server takes."""
    return parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts


def chat_response(text: str, calls: Sequence[tuple[str, str, str]]) -> Json:
    """Write an assistant message, from its text and each call's id, name and arguments."""
    if not calls:
        return {"role": "assistant", "content": text}
    listed = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for id, n, a in calls]
    return {"role": "assistant", "content": text or None, "tool_calls": listed}


def chat_output(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def text_in(holder: Json, key: str, *, required: bool = False) -> str:
    value = holder.get(key)
    if isinstance(value, str) or (value is None and not required):
        return value or ""
    raise InvalidMessage(f"{key} must be text, not {quoted(value)}")


def objects_in(holder: Json, key: str) -> list[Json]:
    listed = holder.get(key)
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        raise InvalidMessage(f"{key} must be a list of objects")
    return listed
