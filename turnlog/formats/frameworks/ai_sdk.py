"""The parts of the Vercel AI SDK's messages, as those of OpenAI Chat messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from turnlog.domain import texts
from turnlog.domain.errors import InvalidMessage
from turnlog.formats.frameworks.chat import chat_response, text_in
from turnlog.formats.json_values import Json, as_text, type_of
from turnlog.formats.parts import PDF


def response_of(parts: list[Json], places: Iterable[int]) -> Json:
    calls = []
    for part in (parts[place] for place in places):
        name = type_of(part).removeprefix("tool-") if "state" in part and part["type"] != "dynamic-tool" else None
        name = name or text_in(part, "toolName")
        arguments: Any = next((part[key] for key in ("input", "args", "rawInput") if part.get(key) is not None), {})
        calls.append((text_in(part, "toolCallId"), name, as_text(arguments)))
    return chat_response("".join(text_in(part, "text") for part in parts if type_of(part) == "text"), calls)


def content_of(parts: list[Json]) -> Any:
    if any("toolCallId" in part for part in parts):
        raise InvalidMessage("a user or system message cannot hold a tool's call or result")
    said = [chat_part(part) for part in parts if not type_of(part).startswith(("data-", "step-"))]
    return said[0]["text"] if len(said) == 1 and "text" in said[0] else said or ""


def chat_part(part: Json) -> Json:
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
