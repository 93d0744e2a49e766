"""Exchanges as UI messages: one for the question, and one for all of its responses, with a step for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.formats.display.parts import FilePart, TextPart
from turnlog.ui.scenes import PageCall, PageExchange, PagePart, PageResponse, Scene
from turnlog.ui.watching import Watcher

Json = dict[str, Any]
ANSWER = ":answer"  # an answer's id is its question's with this, so it is known before any of it is stored


def newest_messages(watcher: Watcher, scene: Scene) -> list[Json]:
    """The SDK sends decisions and outputs only from its last message, so an answer that asks for any goes last."""
    if scene.stored and scene.stored[-1].asks:
        *earlier, asking = ui_messages(watcher, scene.stored)
        return [*earlier, *ui_messages(watcher, scene.queued), asking]
    return list(ui_messages(watcher, scene.exchanges, scene.unfinished[:-1] if scene.is_busy else ()))


def ui_messages(
    watcher: Watcher, exchanges: Sequence[PageExchange], coming: Sequence[PageExchange] = ()
) -> Iterator[Json]:
    """An answer that is `coming` has its place already, so that its stream does not put it behind later questions."""
    for exchange in exchanges:
        if question := exchange.question:
            metadata = {"storedId": question.stored_id} | ({"waiting": True} if question.waits else {})
            parts = [part for one in question.parts for part in _ui_part(watcher, one, {})]
            yield {"id": exchange.id, "role": "user", "parts": parts, "metadata": metadata}
        steps = [[{"type": "step-start"}, *step_parts(watcher, response)] for response in exchange.responses]
        if steps or any(exchange is other for other in coming):
            parts = [part for step in steps for part in step] or [{"type": "step-start"}]
            yield {"id": exchange.id + ANSWER, "role": "assistant", "parts": parts, "metadata": metadata_of(exchange)}


def metadata_of(exchange: PageExchange) -> Json:
    stored = exchange.responses[0].id if exchange.responses else None
    return {"partial": exchange.is_partial} | ({"storedId": stored} if stored else {})


def step_parts(watcher: Watcher, response: PageResponse) -> list[Json]:
    parts = [part for one in response.parts for part in _ui_part(watcher, one, {"state": "done"})]
    if response.id is None:
        parts[-1]["state"] = "streaming"
    return parts


def _ui_part(watcher: Watcher, part: PagePart, state: Json) -> Iterator[Json]:
    if isinstance(part, PageCall):
        # The SDK leaves alone what it takes to be the provider's, so `onToolCall` hears only of the page's own calls.
        call = {"toolCallId": part.id, "input": _value(part.arguments), "providerExecuted": part.stage != "client"}
        yield {"type": f"tool-{part.name}"} | call | _call_state(part)
    elif isinstance(part, FilePart):
        if url := watcher.url_of(part):
            yield {"type": "file", "mediaType": part.media_type, "url": url} | (
                {"filename": part.name} if part.name else {}
            )
    else:
        yield {"type": part.type, "text": part.text} | state
        for cited in part.citations if isinstance(part, TextPart) else ():
            if cited.url:
                yield {"type": "source-url", "sourceId": cited.url, "url": cited.url, "title": cited.title or cited.url}


def _call_state(call: PageCall) -> Json:
    match call.stage:
        case "running" | "client" | "job":
            return {"state": "input-available"}
        case "approval":
            return {"state": "approval-requested", "approval": {"id": call.id}}
        case "denied":
            return {"state": "output-denied", "approval": {"id": call.id, "approved": False}}
        case "failed":
            return {"state": "output-error", "errorText": call.output}
        case "done":
            return {"state": "output-available", "output": _value(call.output)}


def _value(text: str) -> Any:
    """An object or a list is stored as its JSON."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(InvalidRequest):
            return jsonio.parse(text)
    return text
