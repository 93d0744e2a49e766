"""Files as parts of an OpenAI Chat message, for the frameworks that hold them as bytes."""

from __future__ import annotations

import base64
import re
from typing import Any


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
