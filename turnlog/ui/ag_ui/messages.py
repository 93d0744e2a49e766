"""Exchanges as AG-UI's messages. A response's id is its place, so it is the same as a draft and once it is stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ag_ui import core as ag

from turnlog.formats.display.parts import FilePart, ReasoningPart, TextPart
from turnlog.ui.scenes import PageCall, PageExchange, PagePart, PageQuestion, PageResponse
from turnlog.ui.watching import Watcher

_MEDIA: dict[str, Any] = {"image": ag.ImagePart, "audio": ag.AudioPart, "video": ag.VideoPart}


def ag_messages(watcher: Watcher, exchange: PageExchange) -> Iterator[ag.Message]:
    if exchange.question:
        yield _question(watcher, exchange.id, exchange.question)
    for place, response in enumerate(exchange.responses):
        yield from _response(watcher, f"{exchange.id}:{place}", response)


def _question(watcher: Watcher, id: str, question: PageQuestion) -> ag.UserMessage:
    parts = [ag.TextPart(text=one.text) if isinstance(one, TextPart) else _file(watcher, one) for one in question.parts]
    content: Any = parts[0].text if len(parts) == 1 and isinstance(parts[0], ag.TextPart) else [*filter(None, parts)]
    return ag.UserMessage(id=id, content=content, metadata={"waiting": True} if question.waits else None)


def _response(watcher: Watcher, id: str, response: PageResponse) -> Iterator[ag.Message]:
    if reasoning := _joined(response.parts, ReasoningPart):
        yield ag.ReasoningMessage(id=f"{id}:reasoning", content=reasoning)
    text, calls = _joined(response.parts, TextPart), [part for part in response.parts if isinstance(part, PageCall)]
    # An assistant's message has no place for a file.
    files = [file for part in response.parts if isinstance(part, FilePart) and (file := _file(watcher, part))]
    metadata: dict[str, Any] = {"partial": True} if response.partial else {}
    metadata |= {"files": [file.model_dump(by_alias=True) for file in files]} if files else {}
    if text or calls or metadata:
        made = [ag.ToolCall(id=c.id, function=ag.FunctionCall(name=c.name, arguments=c.arguments)) for c in calls]
        yield ag.AssistantMessage(id=id, content=text or None, tool_calls=made or None, metadata=metadata or None)
    for call in (call for call in calls if call.stage in ("denied", "failed", "done")):
        error = None if call.stage == "done" else call.output
        yield ag.ToolMessage(id=f"{call.id}:output", tool_call_id=call.id, content=call.output, error=error)


def _joined(parts: Sequence[PagePart], kind: type[TextPart | ReasoningPart]) -> str:
    return "".join(part.text for part in parts if isinstance(part, kind))


def _file(watcher: Watcher, file: FilePart) -> Any:
    if (url := watcher.url_of(file)) is None:
        return None
    kind = _MEDIA.get(file.media_type.partition("/")[0], ag.DocumentPart)
    return kind(
        source=ag.UrlSource(value=url, mime_type=file.media_type), metadata=file.name and {"filename": file.name}
    )
